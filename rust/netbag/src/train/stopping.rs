//! Early stopping, and the choice of the epoch at which each half of the out-of-bag rows is recorded.

use serde::{Deserialize, Serialize};

use crate::stats;

/// A member is overfitting once this many validation losses have at least this correlation with time, and all
/// exceed the best by this share. A loss that is only noisy or flat does not do that.
const CLIMB_LOSSES: usize = 8;
const CLIMB_CORRELATION: f64 = 0.9;
const CLIMB_MARGIN: f64 = 0.01;

/// `later` are the validation losses since the best, which had `earlier` before it.
pub fn is_overfitting(
    earlier: usize,
    best: f64,
    later: impl DoubleEndedIterator<Item = f64> + ExactSizeIterator,
) -> bool {
    if later.len() < CLIMB_LOSSES.max(earlier / 2) {
        return false;
    }
    let newest_first = Vec::from_iter(later.rev().take(CLIMB_LOSSES));
    let (mean, deviation) = stats::moments(newest_first.iter().map(|&loss| (loss, 1.0)));
    let (mean_age, age_deviation) = stats::moments((0..CLIMB_LOSSES).map(|age| (age as f64, 1.0)));
    let products = newest_first.iter().enumerate().map(|(age, loss)| (mean_age - age as f64) * (loss - mean));
    stats::mean(products) > CLIMB_CORRELATION * deviation * age_deviation
        && newest_first.iter().all(|loss| loss - best > CLIMB_MARGIN * best.abs())
}

/// A weighted sum of losses.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct LossSum {
    pub sum: f64,
    pub weight: f64,
}

impl LossSum {
    pub fn plus(self, other: Self) -> Self {
        Self { sum: self.sum + other.sum, weight: self.weight + other.weight }
    }

    /// NaN when empty.
    pub fn mean(self) -> f64 {
        self.sum / self.weight
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stopper {
    pub best: Option<f64>,
    best_of_half: [Option<f64>; 2],
    /// The step of the last gain above `tol`.
    pub last_gain: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Decision {
    /// These are the best weights so far.
    pub snapshot: bool,
    /// For each half, whether the other half prefers this moment to all before it.
    pub record: [bool; 2],
}

impl Stopper {
    pub fn judge(&mut self, halves: [LossSum; 2], step: u64, tol: f64) -> Decision {
        let loss = halves[0].plus(halves[1]).mean();
        if self.best.is_none_or(|best| best - loss > tol * best.abs()) {
            self.last_gain = step;
        }
        let improves = |best: &mut Option<f64>, loss: f64| {
            let improved = best.is_none_or(|best| loss < best);
            // An empty half has no loss, and so always prefers the latest.
            if improved && !loss.is_nan() {
                *best = Some(loss);
            }
            improved
        };
        let [first, second] = [0, 1].map(|half| improves(&mut self.best_of_half[half], halves[half].mean()));
        Decision { snapshot: improves(&mut self.best, loss), record: [second, first] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn halves(first: f64, second: f64) -> [LossSum; 2] {
        [first, second].map(|sum| LossSum { sum, weight: 1.0 })
    }

    #[test]
    fn a_small_gain_is_kept_but_does_not_reset_the_count() {
        for start in [10.0, -10.0] {
            let mut stopper = Stopper::default();
            stopper.judge(halves(start, start), 1, 0.1);
            assert!(stopper.judge(halves(start - 0.5, start - 0.5), 2, 0.1).snapshot);
            assert_eq!(stopper.last_gain, 1);
            stopper.judge(halves(start - 2.0, start - 2.0), 3, 0.1);
            assert_eq!((stopper.last_gain, stopper.best), (3, Some(start - 2.0)));
        }
    }

    #[test]
    fn only_a_steady_climb_is_overfitting() {
        let after = |earlier, count: u32, loss: fn(f64) -> f64| {
            is_overfitting(earlier, 1.0, (1..count + 1).map(f64::from).map(loss))
        };
        assert!(after(2, 8, |epoch| 1.0 + 0.02 * epoch));
        assert!(!after(2, 7, |epoch| 1.0 + 0.02 * epoch));
        assert!(!after(40, 8, |epoch| 1.0 + 0.02 * epoch));
        assert!(!after(2, 8, |epoch| 1.0 + 0.001 * epoch));
        assert!(!after(2, 30, |epoch| 1.5 + 0.3 * (epoch % 2.0)));
        assert!(!after(2, 30, |epoch| 2.0 - 0.02 * epoch));
        assert!(!after(2, 30, |_| 1.5));
    }

    #[test]
    fn a_half_is_recorded_when_the_other_improves() {
        let mut stopper = Stopper::default();
        stopper.judge(halves(1.0, 1.0), 1, 0.0);
        assert_eq!(
            stopper.judge(halves(0.5, 2.0), 2, 0.0),
            Decision { snapshot: false, record: [false, true] }
        );
    }
}
