//! Sharpening or flattening class probabilities, so that they mean what they say.

use serde::{Deserialize, Serialize};

/// Class k's probability p becomes proportional to p^slope exp(shifts[k]).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClassCalibration {
    pub slope: f64,
    pub shifts: Vec<f64>,
}

impl ClassCalibration {
    pub fn neutral(classes: usize) -> Self {
        Self { slope: 1.0, shifts: vec![0.0; classes] }
    }

    pub fn suits(&self, classes: usize) -> bool {
        self.shifts.len() == classes
            && (0.1..=4.0).contains(&self.slope)
            && self.shifts.iter().all(|shift| shift.abs() < 200.0)
    }

    /// A probability of zero counts as the least that a member can store.
    #[inline(always)]
    pub fn log(probability: f64) -> f64 {
        // NaN must stay NaN, which `max` would not let it.
        (if probability < f32::MIN_POSITIVE.into() { f32::MIN_POSITIVE.into() } else { probability }).ln()
    }

    #[inline(always)]
    pub fn adjust(&self, probabilities: &mut [f64]) {
        let mut total = 0.0;
        for (probability, shift) in probabilities.iter_mut().zip(&self.shifts) {
            *probability = (self.slope * Self::log(*probability) + shift).exp();
            total += *probability;
        }
        probabilities.iter_mut().for_each(|probability| *probability /= total);
    }
}
