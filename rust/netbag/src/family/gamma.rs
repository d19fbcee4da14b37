//! Half the gamma deviance, for positive numbers, on the log of the mean.

use super::poisson::Poisson;
use super::rules::{Link, Rules, Scoring, Takes, Traits, Widths};
use super::{Context, Number, Outcome, Row};

pub struct Gamma;

impl Rules for Gamma {
    const TRAITS: Traits =
        Traits { takes: Takes::OneNumber, link: Link::Log, is_robust: false, fits_deviation: false };

    fn objection(value: f64) -> Option<&'static str> {
        (value <= 0.0).then_some("above 0")
    }

    fn widths(_: &Outcome) -> Widths {
        Widths::all(1)
    }

    #[inline]
    fn loss<R: Row>(_: &Outcome, row: &mut R) -> R::Number {
        let ratio = row.target(0).within(f32::MIN_POSITIVE.into(), f64::MAX) * (-row.eta()).exp();
        row.set_gradient(0, -ratio + 1.0);
        ratio - ratio.ln() - 1.0
    }

    #[inline]
    fn respond(outcome: &Outcome, outputs: &[f32], context: Context, responses: &mut [f32]) {
        Poisson::respond(outcome, outputs, context, responses)
    }

    fn unscale(outcome: &Outcome, responses: &mut [f64]) {
        Poisson::unscale(outcome, responses)
    }

    fn spread(responses: &[f64]) -> f64 {
        responses[0]
    }

    fn scoring(_: &Outcome) -> Scoring {
        Scoring::Residuals
    }
}
