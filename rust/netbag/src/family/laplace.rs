//! Absolute error, for the median.

use super::gaussian::Gaussian;
use super::rules::{Link, Rules, Scoring, Takes, Traits, Widths};
use super::{Context, Number, Outcome, Row};

pub struct Laplace;

impl Rules for Laplace {
    const TRAITS: Traits =
        Traits { takes: Takes::AnyNumbers, link: Link::Identity, is_robust: true, fits_deviation: false };

    fn objection(_: f64) -> Option<&'static str> {
        None
    }

    fn widths(outcome: &Outcome) -> Widths {
        Widths::all(outcome.names.len())
    }

    #[inline(always)]
    fn loss<R: Row>(_: &Outcome, row: &mut R) -> R::Number {
        row.mean_over_residuals(|residual| {
            let unless_positive =
                (-residual).if_above(0.0, || residual.constant(-1.0), residual.constant(0.0));
            (residual.abs(), residual.if_above(0.0, || residual.constant(1.0), unless_positive))
        })
    }

    #[inline]
    fn respond(outcome: &Outcome, outputs: &[f32], context: Context, responses: &mut [f32]) {
        Gaussian::respond(outcome, outputs, context, responses)
    }

    fn unscale(outcome: &Outcome, responses: &mut [f64]) {
        Gaussian::unscale(outcome, responses)
    }

    fn spread(_: &[f64]) -> f64 {
        1.0
    }

    fn scoring(_: &Outcome) -> Scoring {
        Scoring::Residuals
    }
}
