//! The Gaussian negative log likelihood, less its constant, with a mean and a variance for each row.

use super::rules::{Link, Rules, Scoring, Takes, Traits, Widths};
use super::{Context, Number, Outcome, Row};

/// Keeps a variance, as a share of the outcome's, away from zero.
const VARIANCE_FLOOR: f64 = 1e-8;

/// softplus of this is 1, so that an output of 0 means the outcome's own deviation.
const UNIT_SOFTPLUS: f64 = 0.541_324_854_612_918;

pub struct Heteroscedastic;

impl Rules for Heteroscedastic {
    const TRAITS: Traits =
        Traits { takes: Takes::OneNumber, link: Link::Identity, is_robust: false, fits_deviation: true };

    fn objection(_: f64) -> Option<&'static str> {
        None
    }

    fn widths(_: &Outcome) -> Widths {
        Widths { points: 0..1, ..Widths::all(2) }
    }

    #[inline]
    fn loss<R: Row>(_: &Outcome, row: &mut R) -> R::Number {
        let (relative, derivative) = relative_variance(row.output(1));
        let variance = row.variance_factor() * relative + VARIANCE_FLOOR;
        let residual = row.eta() - row.target(0);
        let squared = residual * residual / variance;
        row.set_gradient(0, residual / variance);
        row.set_gradient(1, (-squared + 1.0) / (variance * 2.0) * row.variance_factor() * derivative);
        (variance.ln() + squared) / 2.0
    }

    #[inline]
    fn respond(_: &Outcome, outputs: &[f32], context: Context, responses: &mut [f32]) {
        let variance = context.variance_factor * relative_variance(f64::from(outputs[1])).0 + VARIANCE_FLOOR;
        responses.copy_from_slice(&[(f64::from(outputs[0]) + context.shift) as f32, variance as f32]);
    }

    fn unscale(outcome: &Outcome, responses: &mut [f64]) {
        let (centre, scale) = (outcome.centre[0], outcome.scale[0]);
        responses.copy_from_slice(&[centre + scale * responses[0], scale * scale * responses[1]]);
    }

    fn spread(responses: &[f64]) -> f64 {
        responses[1].sqrt()
    }

    fn scoring(_: &Outcome) -> Scoring {
        Scoring::Residuals
    }
}

/// The variance that an output stands for before the variance factor, and its derivative.
#[inline]
pub fn relative_variance<N: Number>(output: N) -> (N, N) {
    let (deviation, slope) = (output + UNIT_SOFTPLUS).softplus();
    (deviation * deviation + f64::MIN_POSITIVE.sqrt(), deviation * 2.0 * slope)
}
