//! The negative log likelihood of a count with mean mu and variance mu + mu^2 / size. All rows share the size.

use super::poisson::Poisson;
use super::rules::{Link, Rules, Scoring, Takes, Traits, Widths};
use super::{Context, Number, Outcome, Row};

/// The log of the dispersion, 1 / size, stays within this of 0, where the terms are accurate.
const BOUND: f64 = 15.0;

pub struct NegativeBinomial;

impl Rules for NegativeBinomial {
    const TRAITS: Traits =
        Traits { takes: Takes::OneNumber, link: Link::Log, is_robust: false, fits_deviation: false };

    fn objection(value: f64) -> Option<&'static str> {
        Poisson::objection(value)
    }

    fn widths(_: &Outcome) -> Widths {
        Widths { outputs: 1, constants: 1, responses: 2, points: 0..1 }
    }

    #[inline]
    fn loss<R: Row>(outcome: &Outcome, row: &mut R) -> R::Number {
        let count = (row.target(0) * outcome.scale[0]).round();
        let log_size = -row.output(1).within(-BOUND, BOUND);
        let size = log_size.exp();
        let odds = row.eta() + outcome.scale[0].ln() - log_size;
        let (log_total, share) = odds.softplus();
        let (choices, by_size) = count.log_choices(size);
        let slope = (size + count) * share - count;
        row.set_gradient(0, slope);
        let while_free = || slope - size * (log_total - by_size);
        row.set_gradient(1, (-log_size.abs()).if_above(-BOUND, while_free, slope.constant(0.0)));
        (size + count) * log_total - count * odds - choices
    }

    #[inline]
    fn respond(outcome: &Outcome, outputs: &[f32], context: Context, responses: &mut [f32]) {
        Poisson::respond(outcome, outputs, context, responses);
        responses[1] = f64::from(outputs[1]).clamp(-BOUND, BOUND).exp() as f32;
    }

    fn unscale(outcome: &Outcome, responses: &mut [f64]) {
        Poisson::unscale(outcome, responses)
    }

    fn spread(responses: &[f64]) -> f64 {
        (responses[0] + responses[1] * responses[0].powi(2)).sqrt()
    }

    fn scoring(_: &Outcome) -> Scoring {
        Scoring::Residuals
    }
}
