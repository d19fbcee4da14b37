//! Log loss on a logit, for two classes or a share.

use super::multinomial::Multinomial;
use super::rules::{Link, Rules, Scoring, Takes, Traits, Widths};
use super::{Context, Number, Outcome, Row};

pub struct Binomial;

impl Rules for Binomial {
    const TRAITS: Traits = Traits {
        takes: Takes::OneNumberOrTwoClasses,
        link: Link::Logit,
        is_robust: false,
        fits_deviation: false,
    };

    fn objection(value: f64) -> Option<&'static str> {
        (!(0.0..=1.0).contains(&value)).then_some("from 0 to 1")
    }

    fn widths(outcome: &Outcome) -> Widths {
        Widths { outputs: 1, constants: 0, responses: 2, points: usize::from(outcome.classes.is_none())..2 }
    }

    #[inline]
    fn loss<R: Row>(_: &Outcome, row: &mut R) -> R::Number {
        let (eta, y) = (row.eta(), row.target(0));
        let (log_total, probability) = eta.softplus();
        row.set_gradient(0, probability - y);
        log_total - y * eta
    }

    #[inline]
    fn respond(_: &Outcome, outputs: &[f32], context: Context, responses: &mut [f32]) {
        let odds = (f64::from(outputs[0]) + context.shift).exp();
        responses.copy_from_slice(&[(1.0 + odds).recip() as f32, (1.0 + odds.recip()).recip() as f32]);
    }

    fn unscale(outcome: &Outcome, responses: &mut [f64]) {
        Multinomial::unscale(outcome, responses)
    }

    fn spread(_: &[f64]) -> f64 {
        1.0
    }

    fn scoring(outcome: &Outcome) -> Scoring {
        if outcome.classes.is_some() { Scoring::Probabilities } else { Scoring::Residuals }
    }
}
