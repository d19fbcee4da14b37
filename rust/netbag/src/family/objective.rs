//! A family's loss over the rows of a batch.

use serde::{Deserialize, Serialize};

use super::{Context, Readout, Targets};
use crate::formula::Formula;

/// Lets a loss depend on the whole batch: each row's variance factor comes from the weighted mean of a statistic.
/// Outside training, the mean is over the training rows.
pub trait BatchHook: Send + Sync {
    fn statistic(&self, report: &[f32]) -> f64;

    fn variance_factor(&self, mean: f64) -> f64;

    /// Returns the weighted sum of the batch's losses, and writes its gradient.
    fn score(&self, objective: &Objective, reports: &[f32], gradient: &mut [f32]) -> f64;

    /// The same, for an engine that computes the loss itself.
    fn recorded(&self) -> HeldMean;
}

/// The variance factor is `target` over the weighted mean of a statistic of one output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldMean {
    pub target: f64,
    pub output: usize,
    /// From that output to the statistic and its derivative.
    pub statistic: Formula,
}

impl HeldMean {
    /// 2^-511, whose square is still a normal number.
    pub const LEAST_DIVISOR: f64 = f64::from_bits(512 << 52);
}

/// Some rows of a table of targets, with their weights.
pub struct Objective<'a> {
    pub readout: &'a Readout,
    pub targets: &'a Targets,
    /// One for each row of `targets`.
    pub weights: &'a [f32],
    /// None stands for all the rows.
    pub rows: Option<&'a [u32]>,
}

impl<'a> Objective<'a> {
    pub fn of_all(readout: &'a Readout, targets: &'a Targets, weights: &'a [f32]) -> Self {
        Self { readout, targets, weights, rows: None }
    }

    #[inline(always)]
    fn row(&self, at: usize) -> usize {
        self.rows.map_or(at, |rows| rows[at] as usize)
    }

    /// For the rows from `first` on, adds the weighted losses to `sum`, one by one so that splitting
    /// changes no bit, and writes their weighted gradients.
    pub fn score(&self, first: usize, reports: &[f32], anchors: &[f64], gradient: &mut [f32], sum: &mut f64) {
        // The usual shape gets a loop of its own, in which every width is a constant.
        *sum = match (self.readout.report_width(), self.readout.outputs, self.targets.width) {
            (1, 1, 1) => self.score_rows(first, reports, anchors, gradient, *sum, (1, 1, 1)),
            widths => self.score_rows(first, reports, anchors, gradient, *sum, widths),
        };
    }

    #[inline(always)]
    fn score_rows(
        &self,
        first: usize,
        reports: &[f32],
        anchors: &[f64],
        gradient: &mut [f32],
        mut sum: f64,
        (report_width, outputs, target_width): (usize, usize, usize),
    ) -> f64 {
        let (outcome, Targets { values, shifts, .. }, variance_factor) =
            (&self.readout.outcome, self.targets, anchors[0]);
        for (at, (report, gradient)) in
            (first..).zip(reports.chunks_exact(report_width).zip(gradient.chunks_exact_mut(outputs)))
        {
            let row = self.row(at);
            let (weight, context) =
                (self.weights[row], Context { shift: shifts[row].into(), variance_factor });
            if weight == 0.0 {
                gradient.fill(0.0);
                continue;
            }
            sum += f64::from(weight)
                * outcome.loss(
                    &report[..outputs],
                    &values[row * target_width..][..target_width],
                    context,
                    gradient,
                );
            gradient.iter_mut().for_each(|slope| *slope *= weight);
        }
        sum
    }

    pub fn weight(&self, at: usize) -> f64 {
        self.weights[self.row(at)].into()
    }
}
