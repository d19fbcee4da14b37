//! Squared error, for the mean of one outcome or several.

use super::rules::{Link, Rules, Scoring, Takes, Traits, Widths};
use super::{Context, Outcome, Row};

pub struct Gaussian;

impl Rules for Gaussian {
    const TRAITS: Traits =
        Traits { takes: Takes::AnyNumbers, link: Link::Identity, is_robust: false, fits_deviation: false };

    fn objection(_: f64) -> Option<&'static str> {
        None
    }

    fn widths(outcome: &Outcome) -> Widths {
        Widths::all(outcome.names.len())
    }

    #[inline(always)]
    fn loss<R: Row>(_: &Outcome, row: &mut R) -> R::Number {
        row.mean_over_residuals(|residual| (residual * residual, residual * 2.0))
    }

    #[inline]
    fn respond(_: &Outcome, outputs: &[f32], context: Context, responses: &mut [f32]) {
        responses[0] = (f64::from(outputs[0]) + context.shift) as f32;
        responses[1..].iter_mut().zip(&outputs[1..]).for_each(|(response, &output)| *response = output);
    }

    fn unscale(outcome: &Outcome, responses: &mut [f64]) {
        for (at, response) in responses.iter_mut().enumerate() {
            *response = outcome.centre[at] + outcome.scale[at] * *response;
        }
    }

    fn spread(_: &[f64]) -> f64 {
        1.0
    }

    fn scoring(_: &Outcome) -> Scoring {
        Scoring::Residuals
    }
}
