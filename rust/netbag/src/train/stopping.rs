//! Early stopping, and the choice of the epoch at which each half of the out-of-bag rows is recorded.

use serde::{Deserialize, Serialize};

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
    fn a_half_is_recorded_when_the_other_improves() {
        let mut stopper = Stopper::default();
        stopper.judge(halves(1.0, 1.0), 1, 0.0);
        assert_eq!(
            stopper.judge(halves(0.5, 2.0), 2, 0.0),
            Decision { snapshot: false, record: [false, true] }
        );
    }
}
