//! Log loss on a softmax, for any number of classes.

use super::rules::{Link, Rules, Scoring, Takes, Traits, Widths};
use super::softmax::softmax;
use super::{Context, Outcome, Row};

pub struct Multinomial;

impl Rules for Multinomial {
    const TRAITS: Traits =
        Traits { takes: Takes::Classes, link: Link::Softmax, is_robust: false, fits_deviation: false };

    fn objection(_: f64) -> Option<&'static str> {
        None
    }

    fn widths(outcome: &Outcome) -> Widths {
        Widths::all(outcome.classes.as_ref().map_or(0, Vec::len))
    }

    #[inline]
    fn loss<R: Row>(_: &Outcome, row: &mut R) -> R::Number {
        row.softmax_loss()
    }

    #[inline]
    fn respond(_: &Outcome, outputs: &[f32], _: Context, responses: &mut [f32]) {
        softmax(outputs, responses);
    }

    fn unscale(_: &Outcome, responses: &mut [f64]) {
        let total: f64 = responses.iter().sum();
        responses.iter_mut().for_each(|probability| *probability /= total);
    }

    fn spread(_: &[f64]) -> f64 {
        1.0
    }

    fn scoring(_: &Outcome) -> Scoring {
        Scoring::Probabilities
    }
}
