//! Descriptive statistics that several modules share.

use std::sync::OnceLock;

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::{Result, memory};

/// The mean of (value, weight) pairs; NaN when there are none.
pub fn weighted_mean(pairs: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (sum, total) =
        pairs.fold((0.0, 0.0), |(sum, total), (value, weight)| (sum + weight * value, total + weight));
    sum / total
}

pub fn mean(values: impl Iterator<Item = f64>) -> f64 {
    weighted_mean(values.map(|value| (value, 1.0)))
}

/// The mean and the standard deviation, with the total weight as divisor, so that a weight of two
/// is the same as a repeated row.
pub fn moments(pairs: impl Iterator<Item = (f64, f64)> + Clone) -> (f64, f64) {
    // Squares of values such as 1e200 or 1e-200 would leave the range of f64.
    let size = pairs
        .clone()
        .fold(f64::MIN_POSITIVE, |size, (value, _)| if value.abs() > size { value.abs() } else { size });
    let shrink = size.recip().max(f64::MIN_POSITIVE);
    let mean = weighted_mean(pairs.clone().map(|(value, weight)| (value * shrink, weight)));
    let squares = pairs.map(|(value, weight)| ((value * shrink - mean).powi(2), weight));
    (mean / shrink, weighted_mean(squares).sqrt() / shrink)
}

/// Whether a deviation is only the rounding of values near `mean`.
pub fn is_rounding(mean: f64, deviation: f64) -> bool {
    deviation <= 16.0 * f64::EPSILON * mean.abs()
}

/// The least value with at least `level` of the weight at or below it, from pairs sorted by value.
pub fn weighted_quantile(sorted: &[(f64, f64)], level: f64) -> f64 {
    let mut wanted = level * sorted.iter().map(|pair| pair.1).sum::<f64>();
    let reached = sorted.iter().find(|pair| {
        wanted -= pair.1;
        wanted <= 0.0
    });
    reached.or(sorted.last()).map_or(f64::NAN, |pair| pair.0)
}

/// The three quartiles of (value, weight) pairs, as [`weighted_quantile`] has them. It reorders the pairs.
pub fn quartiles(pairs: &mut [(f64, f64)]) -> [f64; 3] {
    let by_value = |left: &(f64, f64), right: &(f64, f64)| left.0.total_cmp(&right.0);
    if pairs.len() < 4 || pairs.iter().any(|pair| pair.1 != 1.0) {
        pairs.sort_unstable_by(by_value);
        return [0.25, 0.5, 0.75].map(|level| weighted_quantile(pairs, level));
    }
    // Without weights they are ranks, which need no sorting.
    let [lower, middle, upper] = [1, 2, 3].map(|quarters| (quarters * pairs.len()).div_ceil(4) - 1);
    let (below, median, above) = pairs.select_nth_unstable_by(middle, by_value);
    let ranked = |pairs: &mut [(f64, f64)], rank| pairs.select_nth_unstable_by(rank, by_value).1.0;
    [ranked(below, lower), median.0, ranked(above, upper - middle - 1)]
}

/// The [`moments`] of the values that lie within ten robust deviations of the median. On most data that is all of them.
pub fn moments_without_outliers(pairs: impl Iterator<Item = (f64, f64)> + Clone) -> Result<(f64, f64)> {
    /// Ten times what takes the median absolute deviation to a normal's standard deviation.
    const REACH: f64 = 14.826;
    let mut scratch = memory::collect(pairs.clone())?;
    let median = quartiles(&mut scratch)[1];
    // Where most rows share one value, only the others say how far is usual.
    scratch.retain(|pair| pair.0 != median);
    scratch.iter_mut().for_each(|pair| pair.0 = (pair.0 - median).abs());
    let reach = if scratch.is_empty() { 0.0 } else { REACH * quartiles(&mut scratch)[1] };
    Ok(moments(pairs.filter(move |pair| (pair.0 - median).abs() <= reach)))
}

/// As many equally weighted values as there are sorted pairs, with the same quantiles. Equal weights change nothing.
pub fn equally_weighted(sorted: &[(f64, f64)]) -> impl Iterator<Item = f64> {
    let mean_weight = mean(sorted.iter().map(|pair| pair.1));
    let (mut at, mut below) = (0, 0.0);
    (0..sorted.len()).map(move |rank| {
        while at + 1 < sorted.len() && below + sorted[at].1 < (rank as f64 + 0.5) * mean_weight {
            below += sorted[at].1;
            at += 1;
        }
        sorted[at].0
    })
}

/// The multiple of a deviation, estimated from `count` values, that spans a central `level`.
fn student_multiplier(level: f64, count: usize) -> f64 {
    let student = StudentsT::new(0.0, 1.0, count as f64 - 1.0);
    student.map_or(f64::NAN, |student| student.inverse_cdf(0.5 + level / 2.0))
}

/// A mean across members, with the band that their spread gives it.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Band {
    pub estimate: f64,
    pub lower: f64,
    pub upper: f64,
}

impl Band {
    pub fn within(self, (least, most): (f64, f64)) -> Self {
        Self { lower: self.lower.clamp(least, most), upper: self.upper.clamp(least, most), ..self }
    }
}

/// The running mean and spread of values that arrive one at a time, by Welford's method.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Spread {
    count: f64,
    mean: f64,
    squares: f64,
}

impl Spread {
    #[inline]
    pub fn add(&mut self, value: f64) {
        self.count += 1.0;
        let step = value - self.mean;
        self.mean += step / self.count;
        self.squares += step * (value - self.mean);
    }
}

/// Makes bands at one level.
pub struct Bands {
    level: f64,
    /// Student's multiplier for each count of values, worked out when first needed.
    multipliers: Vec<OnceLock<f64>>,
}

impl Bands {
    pub fn new(level: f64, most_values: usize) -> Self {
        Self { level, multipliers: vec![OnceLock::new(); most_values + 1] }
    }

    #[inline]
    pub fn around(&self, spread: &Spread) -> Band {
        let count = (spread.count as usize).min(self.multipliers.len() - 1);
        let multiplier = self.multipliers[count].get_or_init(|| student_multiplier(self.level, count));
        let reach = multiplier * (spread.squares / (spread.count - 1.0)).sqrt();
        let estimate = if count == 0 { f64::NAN } else { spread.mean };
        Band { estimate, lower: estimate - reach, upper: estimate + reach }
    }

    pub fn of(&self, values: impl Iterator<Item = f64>) -> Band {
        let mut spread = Spread::default();
        values.for_each(|value| spread.add(value));
        self.around(&spread)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quartiles_by_rank_are_those_by_weight() {
        for count in 1..40 {
            let weighing = |weight| Vec::from_iter((0..count).map(|at| (f64::from(at * 17 % 41), weight)));
            assert_eq!(quartiles(&mut weighing(1.0)), quartiles(&mut weighing(2.0)), "{count}");
        }
    }
}
