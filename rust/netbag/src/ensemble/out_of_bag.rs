//! What the cross-fitted out-of-bag predictions say of an ensemble: its error, and its calibration.

use serde::{Deserialize, Serialize};

use super::Ensemble;
use super::aggregate::most_likely;
use crate::family::Scoring;
use crate::train::Member;
use crate::{Result, memory, stats};

/// Out-of-bag errors, weighted by the case weights. With several outcomes, each is the mean over them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    /// The individuals that were out of bag at least once.
    pub rows: usize,
    pub rmse: Option<f64>,
    pub mae: Option<f64>,
    pub r_squared: Option<f64>,
    pub accuracy: Option<f64>,
    /// Half the sum over classes of the squared error of the probability, as in yardstick.
    pub brier: Option<f64>,
    pub log_loss: Option<f64>,
    /// For each numeric outcome, the root mean square of its residuals over their spreads.
    pub score_sd: Vec<f64>,
}

/// A row with an out-of-bag result.
#[derive(Clone, Copy)]
pub struct Scored<'a> {
    pub means: &'a [f64],
    pub observed: &'a [f64],
    pub weight: f64,
}

impl Ensemble {
    /// Hands `add` each of a member's out-of-bag rows, as a position among the usable rows, with its readout.
    pub(super) fn each_out_of_bag(&self, member: &Member, mut add: impl FnMut(usize, &[f64])) {
        let mut unscaled = vec![0.0; self.data.readout.width()];
        for (&row, readout) in member.oob_rows.iter().zip(member.oob.chunks_exact(self.data.readout.width()))
        {
            self.data.readout.unscale(readout, &mut unscaled);
            add(row as usize, &unscaled);
        }
    }

    /// Adds a member to each usable row's sums, which end with their count.
    fn add_out_of_bag(&self, member: &Member, sums: &mut [f64]) {
        self.each_out_of_bag(member, |row, readout| {
            let sums = &mut sums[row * (readout.len() + 1)..][..readout.len() + 1];
            sums.iter_mut().zip(readout.iter().chain(&[1.0])).for_each(|(sum, value)| *sum += value);
        });
    }

    fn scored<'a>(&'a self, means: &'a [f64]) -> impl Iterator<Item = Scored<'a>> + Clone {
        let rows = means
            .chunks_exact(self.data.readout.width() + 1)
            .zip(self.data.training.observed.chunks_exact(self.outcome().names.len()));
        let rows = rows.zip(self.data.training.weights.iter()).map(|((means, observed), &weight)| Scored {
            means,
            observed,
            weight,
        });
        rows.filter(|row| row.means.last() != Some(&0.0))
    }

    fn means_of(&self, sums: &[f64]) -> Result<Vec<f64>> {
        let mut means = memory::collect(sums.iter().copied())?;
        means.chunks_exact_mut(self.data.readout.width() + 1).for_each(|row| _ = self.means(row));
        Ok(means)
    }

    fn no_sums(&self) -> Result<Vec<f64>> {
        memory::filled(self.data.training.rows.len() * (self.data.readout.width() + 1), 0.0)
    }

    /// Works out all that depends on the whole set of members.
    pub(super) fn assess(&mut self) -> Result<()> {
        if !self.is_honest_out_of_bag() {
            (self.data.about.metrics, self.data.scores) = Default::default();
            return Ok(());
        }
        if let Some(classes) = self.data.readout.calibration.take().map(|earlier| earlier.shifts.len()) {
            self.data.about.class_calibration = Some(self.class_calibration(classes)?);
            self.data.readout.calibration = self.data.about.class_calibration.clone();
        }
        let mut sums = self.no_sums()?;
        self.members.iter().for_each(|member| self.add_out_of_bag(member, &mut sums));
        if let Some(density) = self.data.about.density.take() {
            self.data.about.density = Some(density.calibrated(self.scored(&self.means_of(&sums)?)));
        }
        sums.chunks_exact_mut(self.data.readout.width() + 1).for_each(|row| _ = self.means(row));
        let (rows, outcome) = (self.scored(&sums), self.outcome());
        let mut metrics = self.metrics(rows.clone());
        let numeric = if outcome.scoring() != Scoring::Residuals || metrics.rows == 0 {
            0..0
        } else {
            outcome.points()
        };
        let mut scores = memory::with_capacity(metrics.rows * numeric.len())?;
        for (at, point) in numeric.enumerate() {
            let score =
                |row: Scored| ((row.observed[at] - row.means[point]) / self.spread(row.means), row.weight);
            let mut weighted = memory::collect(rows.clone().map(score))?;
            let (mean, deviation) = stats::moments(weighted.iter().copied());
            metrics.score_sd.push(mean.hypot(deviation).min(f64::MAX));
            weighted.sort_unstable_by(|left, right| left.0.total_cmp(&right.0));
            scores.extend(stats::equally_weighted(&weighted));
        }
        drop(rows);
        (self.data.about.metrics, self.data.scores) = (metrics, scores.into());
        Ok(())
    }

    fn metrics<'a>(&self, rows: impl Iterator<Item = Scored<'a>> + Clone) -> Metrics {
        let (points, finite) =
            (self.outcome().points(), |value: f64| Some(value).filter(|value| value.is_finite()));
        let mean_of =
            |of: &dyn Fn(Scored) -> f64| stats::weighted_mean(rows.clone().map(|row| (of(row), row.weight)));
        let counted = Metrics { rows: rows.clone().count(), ..Metrics::default() };
        if self.outcome().scoring() == Scoring::Probabilities {
            let squared_error = |row: Scored| {
                let errors = row.means[points.clone()]
                    .iter()
                    .enumerate()
                    .map(|(class, p)| p - f64::from(class as f64 == row.observed[0]));
                errors.map(|error| error * error / 2.0).sum()
            };
            return Metrics {
                accuracy: finite(mean_of(&|row| {
                    f64::from(most_likely(&row.means[points.clone()]) == row.observed[0])
                })),
                brier: finite(mean_of(&squared_error)),
                log_loss: finite(mean_of(&|row| -row.means[row.observed[0] as usize].max(f64::EPSILON).ln())),
                ..counted
            };
        }
        let over_outcomes = |of: &dyn Fn(usize) -> f64| finite(stats::mean((0..points.len()).map(of)));
        let residual = |row: Scored, at: usize| row.observed[at] - row.means[points.start + at];
        let rmse = |at: usize| {
            let scale = self.outcome().scale[at];
            scale * mean_of(&|row| (residual(row, at) / scale).powi(2)).sqrt()
        };
        let deviation = |at: usize| stats::moments(rows.clone().map(|row| (row.observed[at], row.weight))).1;
        Metrics {
            rmse: over_outcomes(&rmse),
            mae: over_outcomes(&|at| mean_of(&|row| residual(row, at).abs())),
            r_squared: over_outcomes(&|at| 1.0 - (rmse(at) / deviation(at)).powi(2)),
            ..counted
        }
    }

    /// The out-of-bag metrics of the first 1, 2, ... members, at up to about a hundred sizes.
    pub fn error_curve(&self) -> Result<Vec<(usize, Metrics)>> {
        self.require_honest_out_of_bag()?;
        let _mode = crate::job::FloatMode::enter();
        let (mut sums, mut curve, mut next) = (self.no_sums()?, Vec::new(), 1);
        for (size, member) in (1..).zip(&self.members) {
            self.add_out_of_bag(member, &mut sums);
            if size >= next || size == self.members.len() {
                curve.push((size, self.metrics(self.scored(&self.means_of(&sums)?))));
                next = size + 1 + size / 20;
            }
        }
        Ok(curve)
    }
}
