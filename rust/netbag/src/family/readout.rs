//! From what one member's network reports for a row to the numbers that members average.
//!
//! A row's readout is its responses and then, for an additive network, its terms and an intercept.
//! Some of it depends on means over the training rows. Those are a member's anchors: they are fixed
//! with its weights, so that a prediction never depends on the rows that are predicted with it.

use std::ops::Range;
use std::sync::Arc;

use super::rules::Takes;
use super::softmax::exponentials;
use super::{BatchHook, ClassCalibration, Context, Link, Outcome};
use crate::network::{Graph, Role, Term};

/// The numbers that are read out at once.
const RUN_NUMBERS: usize = 1024;

#[derive(Clone)]
pub struct Readout {
    pub outcome: Outcome,
    pub terms: Vec<Term>,
    pub hook: Option<Arc<dyn BatchHook>>,
    pub calibration: Option<ClassCalibration>,
    /// The numbers in a row of a report that are outputs. Its terms follow them.
    pub outputs: usize,
    responses: usize,
}

impl Readout {
    pub fn new(outcome: Outcome, graph: &Graph) -> Self {
        Self {
            responses: outcome.responses(),
            outcome,
            terms: graph.terms.clone(),
            hook: None,
            calibration: None,
            outputs: graph.outputs(),
        }
    }

    pub fn report_width(&self) -> usize {
        self.outputs + self.terms.len()
    }

    pub fn width(&self) -> usize {
        self.term_columns().end
    }

    /// Where the terms lie in a readout, with the intercept last.
    pub fn term_columns(&self) -> Range<usize> {
        self.responses..self.responses + self.terms.len() + usize::from(!self.terms.is_empty())
    }

    /// Anchors that change nothing: the variance factor, and then one for each term.
    pub fn neutral_anchors(&self) -> Vec<f64> {
        vec![1.0; 1 + self.terms.len()]
    }

    pub fn has_anchors(&self) -> bool {
        self.hook.is_some() || !self.terms.is_empty()
    }

    /// Adds one row, times its share of the total weight, to the means that anchors are made from.
    pub fn gather_anchors(&self, report: &[f32], share: f64, means: &mut [f64]) {
        if let Some(hook) = &self.hook {
            means[0] += share * hook.statistic(report);
        }
        means[1..]
            .iter_mut()
            .zip(&report[self.outputs..])
            .for_each(|(mean, &term)| *mean += share * f64::from(term));
    }

    pub fn finish_anchors(&self, means: &mut [f64]) {
        means[0] = self.hook.as_ref().map_or(1.0, |hook| hook.variance_factor(means[0]));
    }

    #[inline(always)]
    pub fn loss(
        &self,
        report: &[f32],
        anchors: &[f64],
        target: &[f32],
        shift: f32,
        gradient: &mut [f32],
    ) -> f64 {
        self.outcome.loss(
            &report[..self.outputs],
            target,
            Context { shift: shift.into(), variance_factor: anchors[0] },
            gradient,
        )
    }

    /// Writes a row's standardised readout.
    ///
    /// Terms are identified alike in every member: over the training rows, a component has mean 0 and
    /// a coefficient has mean 1. A state takes the scale that its coefficient gives up.
    #[inline(always)]
    pub fn read(&self, report: &[f32], anchors: &[f64], shift: f32, readout: &mut [f32]) {
        let (responses, terms) = readout.split_at_mut(self.responses);
        self.outcome.respond(
            &report[..self.outputs],
            Context { shift: shift.into(), variance_factor: anchors[0] },
            responses,
        );
        let Some((intercept, terms)) = terms.split_last_mut() else { return };
        let (means, mut taken) = (&anchors[1..], 0.0);
        for (at, (term, &value)) in self.terms.iter().zip(&report[self.outputs..]).enumerate() {
            terms[at] = match term.role {
                Role::Component => {
                    taken += means[at];
                    f64::from(value) - means[at]
                }
                Role::State => f64::from(value) * means[at + 1],
                Role::Coefficient => f64::from(value) / means[at].max(f64::MIN_POSITIVE),
            } as f32;
        }
        *intercept = taken as f32;
    }

    /// Hands `each` the readouts of `reports` in the host's units, a run of rows at a time, with the
    /// position of its first. The usual shapes get loops that the compiler can vectorise.
    #[inline(always)]
    pub fn each_unscaled(
        &self,
        reports: &[f32],
        anchors: &[f64],
        shifts: &[f32],
        mut each: impl FnMut(usize, &[f64]),
    ) {
        let (width, report_width) = (self.width(), self.report_width());
        let run = (RUN_NUMBERS / width).min(reports.len() / report_width).max(1);
        let (mut readouts, mut unscaled) = (vec![0.0; run * width], vec![0.0; run * width]);
        for (first, reports) in (0..).step_by(run).zip(reports.chunks(run * report_width)) {
            let (len, shifts) = (reports.len() / report_width * width, &shifts[first..]);
            let (readouts, unscaled) = (&mut readouts[..len], &mut unscaled[..len]);
            match self.outcome.family().traits() {
                traits if traits.takes == Takes::AnyNumbers && width == 1 => {
                    let (centre, scale) = self.outcome.link_units();
                    for ((unscaled, &report), &shift) in unscaled.iter_mut().zip(reports).zip(shifts) {
                        *unscaled = centre + scale * f64::from(report + shift);
                    }
                }
                traits if traits.link == Link::Softmax => {
                    exponentials(reports, width, readouts);
                    for (row, unscaled) in readouts.chunks_exact(width).zip(unscaled.chunks_exact_mut(width))
                    {
                        let share = row.iter().map(|&odds| f64::from(odds)).sum::<f64>().recip();
                        unscaled.iter_mut().zip(row).for_each(|(to, &odds)| *to = share * f64::from(odds));
                        self.calibrate(unscaled);
                    }
                }
                _ => {
                    let rows = reports.chunks_exact(report_width).zip(unscaled.chunks_exact_mut(width));
                    for ((report, unscaled), &shift) in rows.zip(shifts) {
                        self.read(report, anchors, shift, &mut readouts[..width]);
                        self.unscale(&readouts[..width], unscaled);
                    }
                }
            }
            each(first, unscaled);
        }
    }

    #[inline(always)]
    fn calibrate(&self, probabilities: &mut [f64]) {
        if let Some(calibration) = &self.calibration {
            calibration.adjust(probabilities);
        }
    }

    /// Brings a readout to the host's units. Terms are on the scale of the link.
    #[inline(always)]
    pub fn unscale(&self, readout: &[f32], unscaled: &mut [f64]) {
        unscaled.iter_mut().zip(readout).for_each(|(to, &from)| *to = from.into());
        let (responses, terms) = unscaled.split_at_mut(self.responses);
        self.outcome.unscale(responses);
        self.calibrate(responses);
        let Some((intercept, terms)) = terms.split_last_mut() else { return };
        let (constant, factor) = self.outcome.link_units();
        *intercept = constant + factor * *intercept;
        terms
            .iter_mut()
            .zip(&self.terms)
            .filter(|(_, term)| term.role != Role::Coefficient)
            .for_each(|(value, _)| *value *= factor);
    }
}
