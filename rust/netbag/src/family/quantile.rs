//! The pinball loss at several levels. The middle output is a quantile and the others are positive gaps, so
//! quantiles never cross.

use super::row::NumericRow;
use super::rules::{Link, Rules, Scoring, Takes, Traits, Widths};
use super::{Context, Number, Outcome, Row};

/// Makes neighbouring quantiles start about a third of a deviation apart.
const GAP_SHIFT: f64 = -1.0;

pub struct Quantile;

impl Rules for Quantile {
    const TRAITS: Traits =
        Traits { takes: Takes::OneNumber, link: Link::Identity, is_robust: true, fits_deviation: false };

    fn objection(_: f64) -> Option<&'static str> {
        None
    }

    fn widths(outcome: &Outcome) -> Widths {
        let middle = middle_level(outcome);
        Widths { points: middle..middle + 1, ..Widths::all(outcome.likelihood.quantile_levels.len()) }
    }

    #[inline]
    fn loss<R: Row>(outcome: &Outcome, row: &mut R) -> R::Number {
        let (levels, middle) = (&outcome.likelihood.quantile_levels, middle_level(outcome));
        put_quantiles(row, middle);
        let mut loss = row.shift().constant(0.0);
        for (at, &level) in levels.iter().enumerate() {
            let residual = row.gradient(at) - row.target(0);
            let slope = (residual.if_above(0.0, || loss.constant(1.0), loss.constant(0.0)) - level)
                / levels.len() as f64;
            loss = loss + slope * residual;
            row.set_gradient(at, slope);
        }
        // A gap moves every quantile beyond it, and the middle output moves them all.
        (middle + 1..levels.len())
            .rev()
            .for_each(|at| row.set_gradient(at - 1, row.gradient(at - 1) + row.gradient(at)));
        (0..middle).for_each(|at| row.set_gradient(at + 1, row.gradient(at + 1) + row.gradient(at)));
        for at in (0..levels.len()).filter(|&at| at != middle) {
            let widening = (row.output(at) + GAP_SHIFT).single_sigmoid();
            row.set_gradient(at, row.gradient(at) * if at > middle { widening } else { -widening });
        }
        loss
    }

    #[inline]
    fn respond(outcome: &Outcome, outputs: &[f32], context: Context, responses: &mut [f32]) {
        put_quantiles(
            &mut NumericRow { outputs, target: &[], context, gradient: responses },
            middle_level(outcome),
        );
    }

    fn unscale(outcome: &Outcome, responses: &mut [f64]) {
        responses
            .iter_mut()
            .for_each(|response| *response = outcome.centre[0] + outcome.scale[0] * *response);
    }

    fn spread(responses: &[f64]) -> f64 {
        if let [lowest, .., highest] = responses { highest - lowest } else { 1.0 }
    }

    fn scoring(_: &Outcome) -> Scoring {
        Scoring::Residuals
    }
}

/// The level nearest the median.
fn middle_level(outcome: &Outcome) -> usize {
    let distances = outcome.likelihood.quantile_levels.iter().map(|level| (level - 0.5).abs());
    distances.enumerate().min_by(|left, right| left.1.total_cmp(&right.1)).map_or(0, |(at, _)| at)
}

/// Writes the quantiles where the gradient goes.
fn put_quantiles<R: Row>(row: &mut R, middle: usize) {
    let gap = |row: &R, at: usize| (row.output(at) + GAP_SHIFT).softplus().0.single();
    row.set_gradient(middle, row.output(middle) + row.shift());
    (middle + 1..row.outputs()).for_each(|at| row.set_gradient(at, row.gradient(at - 1) + gap(row, at)));
    (0..middle).rev().for_each(|at| row.set_gradient(at, row.gradient(at + 1) - gap(row, at)));
}
