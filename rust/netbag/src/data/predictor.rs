//! Learning one predictor's encoding from the training rows.

use super::{Column, Encoding, Predictor, Usable, level_code};
use crate::{Result, memory, stats};

/// A number with fewer knots than this gains nothing from a rank.
const LEAST_KNOTS: usize = 5;

/// Among more levels than this, those of a single row share one input. Two rows can already tell a level's effect.
const MANY_LEVELS: usize = 100;

/// The ends of a predictor's range, and the distinct weighted quantiles between them.
fn knots(pairs: &mut [(f64, f64)], (low, high): (f64, f64), bins: usize) -> Vec<f64> {
    pairs.sort_unstable_by(|left, right| left.0.total_cmp(&right.0));
    let bin_weight = pairs.iter().map(|pair| pair.1).sum::<f64>() / bins as f64;
    let (mut knots, mut weight_below) = (vec![low], 0.0);
    for ties in pairs.chunk_by(|left, right| left.0 == right.0) {
        weight_below += ties.iter().map(|pair| pair.1).sum::<f64>();
        let (value, last) = (ties[0].0, knots[knots.len() - 1]);
        if weight_below >= bin_weight || value == low {
            let is_apart = |from: f64| !stats::is_rounding(value, (value - from).abs());
            knots.extend((is_apart(last) && is_apart(high)).then_some(value));
            weight_below = 0.0;
        }
    }
    knots.truncate(bins);
    knots.push(high);
    if knots.len() < LEAST_KNOTS { Vec::new() } else { knots }
}

impl Predictor {
    pub(super) fn learn_numeric(
        &mut self,
        column: &Column,
        usable: &Usable,
        quartile_rows: Option<&Vec<usize>>,
        bins: usize,
    ) -> Result<()> {
        let (mut low, mut high, mut present) = (f64::INFINITY, f64::NEG_INFINITY, 0);
        for &row in &usable.rows {
            let value = column.values.get(row as usize);
            ensure!(!value.is_infinite(), Data, "column `{}` is infinite in row {}", self.name, row + 1);
            if !value.is_nan() {
                (low, high) =
                    (if value < low { value } else { low }, if value > high { value } else { high });
                present += 1;
            }
        }
        self.marks_missing = present > 0 && present < usable.rows.len();
        if present == 0 || stats::is_rounding(high, high - low) {
            return Ok(());
        }
        let moments = || stats::moments(usable.pairs(column.values));
        let (centre, scale) = if let Some(sample) = quartile_rows {
            let pair = |&at: &usize| (column.values.get(usable.rows[at] as usize), usable.weights[at]);
            let mut pairs = memory::collect(sample.iter().map(pair))?;
            pairs.retain(|pair| !pair.0.is_nan());
            let [lower, median, upper] = stats::quartiles(&mut pairs);
            if bins > 0 {
                self.knots = knots(&mut pairs, (low, high), bins);
            }
            // Where most rows share one value, the quartiles say nothing of the rest.
            if upper > lower && !stats::is_rounding(median, upper - lower) {
                (median, upper - lower)
            } else {
                let (mean, deviation) = moments();
                (mean, 2.0 * deviation)
            }
        } else {
            moments()
        };
        ensure!(scale.is_normal(), Data, "column `{}` has values too large or too small to scale", self.name);
        self.encoding = Encoding::Numeric { centre, scale };
        Ok(())
    }

    pub(super) fn learn_factor(
        &mut self,
        column: &Column,
        levels: &[String],
        usable: &Usable,
        pools_rare_levels: bool,
    ) -> Result<()> {
        let (mut totals, mut rows) = (memory::filled(levels.len(), 0.0)?, memory::filled(levels.len(), 0)?);
        let mut missing = false;
        for (&row, weight) in usable.rows.iter().zip(&usable.weights) {
            match level_code(column.values.get(row as usize), levels.len(), &self.name, row as usize)? {
                Some(level) => (totals[level], rows[level]) = (totals[level] + weight, rows[level] + 1),
                None => missing = true,
            }
        }
        let seen: Vec<_> = (0..levels.len()).filter(|&level| totals[level] > 0.0).collect();
        self.levels = Some(levels.to_vec());
        self.marks_missing = missing && !seen.is_empty();
        let pools = pools_rare_levels && seen.len() > MANY_LEVELS;
        let (pooled, seen): (Vec<_>, Vec<_>) = seen.into_iter().partition(|&level| pools && rows[level] == 1);
        let (total, of_pooled): (f64, f64) =
            (totals.iter().sum(), pooled.iter().map(|&level| totals[level]).sum());
        let own = seen.iter().map(|&level| totals[level]).chain((!pooled.is_empty()).then_some(of_pooled));
        let shares = Vec::from_iter(own.map(|own| (own / total) as f32));
        if shares.len() > 1 {
            self.encoding = Encoding::Factor { seen, shares, pooled };
        }
        Ok(())
    }
}
