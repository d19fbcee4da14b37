//! Fitting the calibration of class probabilities to the out-of-bag results.
//!
//! Each member's log probabilities gain a (log p - log base rate) + b log base rate. The two numbers maximise the
//! likelihood of the members' mean, under a prior that keeps them near zero when rows are few.

use super::Ensemble;
use crate::family::ClassCalibration;
use crate::rng::{MemberId, Purpose};
use crate::{Result, memory};

/// The prior's standard deviation is a quarter.
const PRIOR_PRECISION: f64 = 16.0;
const BOUNDS: [(f64, f64); 2] = [(-0.75, 1.0), (-1.0, 1.0)];
const ITERATIONS: usize = 10;

/// Two numbers need no more members than this, nor more rows times classes.
const MOST_MEMBERS: usize = 50;
const MOST_CELLS: usize = 40_000;

impl Ensemble {
    /// The readout must have no calibration meanwhile.
    pub(super) fn class_calibration(&self, classes: usize) -> Result<ClassCalibration> {
        let training = &self.data.training;
        let mut totals = memory::filled(classes, 0.5)?;
        training
            .observed
            .iter()
            .zip(training.weights.iter())
            .for_each(|(&class, weight)| totals[class as usize] += weight);
        let total: f64 = totals.iter().sum();
        let log_rates = Vec::from_iter(totals.iter().map(|own| (own / total).ln()));
        let calibration = |[a, b]: [f64; 2]| ClassCalibration {
            slope: 1.0 + a,
            shifts: log_rates.iter().map(|rate| (b - a) * rate).collect(),
        };

        let mut numbers = [0.0; 2];
        for _ in 0..ITERATIONS {
            // A Newton step, with the outer products of the rows' gradients for the curvature.
            let mut gradient = numbers.map(|number| -PRIOR_PRECISION * number);
            let [mut aa, mut ab, mut bb] = [PRIOR_PRECISION, 0.0, PRIOR_PRECISION];
            for (weight, [a, b]) in self.likelihood_gradients(&calibration(numbers), &log_rates)? {
                gradient = [gradient[0] + weight * a, gradient[1] + weight * b];
                [aa, ab, bb] = [aa + weight * a * a, ab + weight * a * b, bb + weight * b * b];
            }
            let step = [bb * gradient[0] - ab * gradient[1], aa * gradient[1] - ab * gradient[0]];
            numbers = [0, 1]
                .map(|at| (numbers[at] + step[at] / (aa * bb - ab * ab)).clamp(BOUNDS[at].0, BOUNDS[at].1));
        }
        Ok(Some(calibration(numbers))
            .filter(|fitted| fitted.suits(classes))
            .unwrap_or_else(|| ClassCalibration::neutral(classes)))
    }

    /// For a sample of the out-of-bag rows: the case weight, and the gradient of the log probability of the row's class.
    fn likelihood_gradients(
        &self,
        calibration: &ClassCalibration,
        log_rates: &[f64],
    ) -> Result<impl Iterator<Item = (f64, [f64; 2])>> {
        let (training, classes) = (&self.data.training, log_rates.len());
        let count = training.rows.len();
        let sampled = Vec::from_iter(
            MemberId::default().stream(Purpose::Sample, 0).sample(0..count, (MOST_CELLS / classes).max(1000)),
        );
        let mut places = memory::filled(count, u32::MAX)?;
        sampled.iter().zip(0..).for_each(|(&row, place)| places[row] = place);
        // Over the members: the probability, and its two derivatives.
        let (mut sums, mut adjusted) = (vec![[0.0; 3]; sampled.len()], vec![0.0; classes]);
        for member in self.members.iter().take(MOST_MEMBERS) {
            self.each_out_of_bag(member, |row, raw| {
                let Some(sums) = sums.get_mut(places[row] as usize) else { return };
                adjusted.copy_from_slice(raw);
                calibration.adjust(&mut adjusted);
                let (observed, mut slopes) = (training.observed[row] as usize, [0.0; 2]);
                for (class, (&raw, &rate)) in raw.iter().zip(log_rates).enumerate() {
                    let residual = f64::from(class == observed) - adjusted[class];
                    slopes = [
                        slopes[0] + residual * (ClassCalibration::log(raw) - rate),
                        slopes[1] + residual * rate,
                    ];
                }
                sums.iter_mut()
                    .zip([1.0, slopes[0], slopes[1]])
                    .for_each(|(sum, factor)| *sum += adjusted[observed] * factor);
            });
        }
        let scored = sampled.into_iter().zip(sums).filter(|(_, [probability, ..])| *probability > 0.0);
        Ok(scored
            .map(|(row, [probability, a, b])| (training.weights[row], [a / probability, b / probability])))
    }
}
