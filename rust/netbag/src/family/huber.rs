//! Huber's loss: half the squared error up to `huber_delta`, and linear beyond.

use super::gaussian::Gaussian;
use super::rules::{Link, Rules, Scoring, Takes, Traits, Widths};
use super::{Context, Number, Outcome, Row};

pub struct Huber;

impl Rules for Huber {
    const TRAITS: Traits =
        Traits { takes: Takes::AnyNumbers, link: Link::Identity, is_robust: true, fits_deviation: false };

    fn objection(_: f64) -> Option<&'static str> {
        None
    }

    fn widths(outcome: &Outcome) -> Widths {
        Widths::all(outcome.names.len())
    }

    #[inline(always)]
    fn loss<R: Row>(outcome: &Outcome, row: &mut R) -> R::Number {
        let delta = outcome.likelihood.huber_delta;
        row.mean_over_residuals(|residual| {
            let slope = residual.within(-delta, delta);
            (slope * (residual - slope / 2.0), slope)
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
