//! Half the Poisson deviance, for counts, on the log of the mean.

use super::rules::{Link, Rules, Scoring, Takes, Traits, Widths};
use super::{Context, Number, Outcome, Row};

pub struct Poisson;

impl Rules for Poisson {
    const TRAITS: Traits =
        Traits { takes: Takes::OneNumber, link: Link::Log, is_robust: false, fits_deviation: false };

    fn objection(value: f64) -> Option<&'static str> {
        (value < 0.0 || value.fract() != 0.0).then_some("a whole number of at least 0")
    }

    fn widths(_: &Outcome) -> Widths {
        Widths::all(1)
    }

    #[inline]
    fn loss<R: Row>(_: &Outcome, row: &mut R) -> R::Number {
        let (eta, y) = (row.eta(), row.target(0));
        let excess = eta.exp() - y;
        row.set_gradient(0, excess);
        excess + y.if_above(0.0, || y * (y.ln() - eta), y.constant(0.0))
    }

    #[inline]
    fn respond(_: &Outcome, outputs: &[f32], context: Context, responses: &mut [f32]) {
        responses[0] = (f64::from(outputs[0]) + context.shift).exp() as f32;
    }

    fn unscale(outcome: &Outcome, responses: &mut [f64]) {
        responses[0] *= outcome.scale[0];
    }

    fn spread(responses: &[f64]) -> f64 {
        responses[0].sqrt()
    }

    fn scoring(_: &Outcome) -> Scoring {
        Scoring::Residuals
    }
}
