//! Combining the members' readouts for a row, always in member order, into a row of the answer.

use super::Ensemble;
use super::query::{Across, Answer, Asked};
use crate::stats::{Bands, Spread};

/// How a row's running totals are laid out, in `width` numbers that start at `empty`.
pub struct Aggregator<'a> {
    ensemble: &'a Ensemble,
    asked: &'a Asked,
    pub width: usize,
    pub empty: f64,
    bands: Option<Bands>,
    /// For each outcome in turn, its conformal quantiles.
    quantiles: Vec<f64>,
}

impl<'a> Aggregator<'a> {
    pub fn new(ensemble: &'a Ensemble, asked: &'a Asked) -> Self {
        let (mut empty, mut bands, mut quantiles) = (0.0, None, Vec::new());
        if let Answer::Conformal(levels) = &asked.answer {
            for at in 0..ensemble.outcome().names.len() {
                quantiles
                    .extend(levels.iter().map(|&level| conformal_quantile(ensemble.scores_of(at), level)));
            }
        }
        let width = match &asked.answer {
            Answer::Columns(_, Across::Members) | Answer::Embedding(_) => {
                empty = f64::NAN;
                asked.width
            }
            Answer::Columns(columns, Across::Band) => {
                bands = Some(Bands::new(asked.level, ensemble.members.len()));
                columns.len() * size_of::<Spread>() / size_of::<f64>()
            }
            // The sum of each column of the readout, and then the count.
            _ => ensemble.data.readout.width() + 1,
        };
        Self { ensemble, asked, width, empty, bands, quantiles }
    }

    /// Adds the member at this position to some rows' totals, from its readouts in the host's units.
    #[inline(always)]
    pub fn add(&self, totals: &mut [f64], member: usize, readouts: &[f64]) {
        let (width, members) = (self.ensemble.data.readout.width(), self.ensemble.members.len());
        let rows = totals.chunks_exact_mut(self.width).zip(readouts.chunks_exact(width));
        match &self.asked.answer {
            Answer::Columns(columns, Across::Members) => rows.for_each(|(row_totals, readout)| {
                (0..)
                    .zip(columns)
                    .for_each(|(at, &column)| row_totals[at * members + member] = readout[column])
            }),
            Answer::Columns(columns, Across::Band) => rows.for_each(|(row_totals, readout)| {
                let spreads: &mut [Spread] = bytemuck::cast_slice_mut(row_totals);
                spreads.iter_mut().zip(columns).for_each(|(spread, &column)| spread.add(readout[column]));
            }),
            _ if width == 1 => {
                for ([sum, count], value) in totals.as_chunks_mut().0.iter_mut().zip(readouts) {
                    (*sum, *count) = (*sum + value, *count + 1.0);
                }
            }
            _ => rows.for_each(|(row_totals, readout)| {
                row_totals.iter_mut().zip(readout).for_each(|(sum, value)| *sum += value);
                row_totals[width] += 1.0;
            }),
        }
    }

    /// Hands each column of the answer to `put`. A row that no member has is NaN throughout.
    #[inline(always)]
    pub fn finish(&self, row_totals: &mut [f64], mut put: impl FnMut(usize, f64)) {
        let (ensemble, outcome) = (self.ensemble, self.ensemble.outcome());
        let (least, most) = outcome.link().bounds();
        match &self.asked.answer {
            Answer::Columns(_, Across::Members) | Answer::Embedding(_) => {
                row_totals.iter().enumerate().for_each(|(at, &value)| put(at, value))
            }
            Answer::Columns(columns, Across::Band) => {
                for (at, (spread, column)) in
                    bytemuck::cast_slice::<_, Spread>(row_totals).iter().zip(columns).enumerate()
                {
                    let band = self.bands.as_ref().expect("a band has its multipliers").around(spread);
                    let band =
                        if outcome.points().contains(column) { band.within((least, most)) } else { band };
                    put(2 * at, band.lower);
                    put(2 * at + 1, band.upper);
                }
            }
            Answer::Columns(columns, Across::Mean) => {
                let means = ensemble.means(row_totals);
                columns.iter().enumerate().for_each(|(at, &column)| put(at, means[column]));
            }
            Answer::Class => put(0, most_likely(&ensemble.means(row_totals)[outcome.points()])),
            Answer::Conformal(levels) => {
                let means = ensemble.means(row_totals);
                let (points, spread) = (&means[outcome.points()], ensemble.spread(means));
                for (at, quantile) in self.quantiles.iter().enumerate() {
                    put(at, (points[at / levels.len()] + spread * quantile).clamp(least, most));
                }
            }
            Answer::Density => {
                let means = ensemble.means(row_totals);
                for (at, &point) in means[outcome.points()].iter().enumerate() {
                    let typical_score = if outcome.family().traits().fits_deviation {
                        1.0
                    } else {
                        ensemble.data.about.metrics.score_sd.get(at).map_or(f64::NAN, |&sd| sd)
                    };
                    put(2 * at, point);
                    put(
                        2 * at + 1,
                        if point.is_nan() { point } else { typical_score * ensemble.spread(means) },
                    );
                }
            }
        }
    }
}

impl Ensemble {
    /// Turns a row's sums, which end with their count, into means, with any variance calibrated.
    #[inline(always)]
    pub(super) fn means<'a>(&self, row_totals: &'a mut [f64]) -> &'a [f64] {
        let (count, means) = row_totals.split_last_mut().expect("a row of totals ends with its count");
        means.iter_mut().for_each(|sum| *sum /= *count);
        if let Some(density) = &self.data.about.density {
            density.adjust(means);
        }
        means
    }

    /// What a row's residual is measured in.
    pub(super) fn spread(&self, means: &[f64]) -> f64 {
        let outcome = self.outcome();
        outcome.family().spread(&means[..outcome.responses()]).max(f64::MIN_POSITIVE.sqrt())
    }

    fn scores_of(&self, outcome: usize) -> &[f64] {
        let each = self.data.scores.len() / self.outcome().names.len();
        &self.data.scores[outcome * each..][..each]
    }
}

/// The position of the first greatest probability, or NaN if there are none.
pub fn most_likely(probabilities: &[f64]) -> f64 {
    let top = probabilities.iter().copied().fold(f64::NAN, f64::max);
    probabilities.iter().position(|&probability| probability == top).map_or(f64::NAN, |class| class as f64)
}

/// The score of rank `level * (n + 1)`, rounded away from the middle. Too few scores give infinity.
fn conformal_quantile(sorted: &[f64], level: f64) -> f64 {
    // Without the nudge, 0.5 - 0.9 / 2 would fall just short of a whole rank.
    let rank = level * (sorted.len() + 1) as f64;
    let rank = if level < 0.5 { (rank + 1e-9).floor() } else { (rank - 1e-9).ceil() } as usize;
    rank.checked_sub(1).map_or(f64::NEG_INFINITY, |at| sorted.get(at).copied().unwrap_or(f64::INFINITY))
}
