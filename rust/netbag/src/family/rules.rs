//! What every family must say. No rule has a default, so a family that leaves one out does not compile.

use std::ops::Range;

use super::{Context, Outcome, Row};

pub trait Rules {
    const TRAITS: Traits;

    /// What a numeric outcome must be, if `value` is not that.
    fn objection(value: f64) -> Option<&'static str>;

    fn widths(outcome: &Outcome) -> Widths;

    /// Returns the loss of one row of standardised numbers, and sets its gradient with respect to the outputs.
    fn loss<R: Row>(outcome: &Outcome, row: &mut R) -> R::Number;

    /// The inverse link: writes a row's standardised responses, which are what members average.
    fn respond(outcome: &Outcome, outputs: &[f32], context: Context, responses: &mut [f32]);

    /// Brings those to the host's units.
    fn unscale(outcome: &Outcome, responses: &mut [f64]);

    /// How the outcome's deviation varies with a row's responses, up to a constant.
    fn spread(responses: &[f64]) -> f64;

    fn scoring(outcome: &Outcome) -> Scoring;
}

#[derive(Clone, Copy, Debug)]
pub struct Traits {
    pub takes: Takes,
    pub link: Link,
    /// Whether its loss grows only linearly far out, so that an outlier has no more say than any other row.
    pub is_robust: bool,
    /// Whether its spread is the outcome's deviation itself.
    pub fits_deviation: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    OneNumber,
    AnyNumbers,
    OneNumberOrTwoClasses,
    Classes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Identity,
    Log,
    Logit,
    Softmax,
}

impl Link {
    /// The least and the greatest mean.
    pub fn bounds(self) -> (f64, f64) {
        match self {
            Self::Identity => (f64::NEG_INFINITY, f64::INFINITY),
            Self::Log => (0.0, f64::INFINITY),
            Self::Logit | Self::Softmax => (0.0, 1.0),
        }
    }
}

pub struct Widths {
    /// The network's outputs that depend on the row, and further ones that do not, such as a dispersion.
    pub outputs: usize,
    pub constants: usize,
    pub responses: usize,
    /// The responses that predict the outcome itself: its means, or the probabilities of its classes.
    pub points: Range<usize>,
}

impl Widths {
    /// For a family with one output for each response, all of which are points.
    #[inline(always)]
    pub fn all(count: usize) -> Self {
        Self { outputs: count, constants: 0, responses: count, points: 0..count }
    }
}

/// The out-of-bag metrics that suit an outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scoring {
    /// RMSE, MAE and R², with conformal intervals.
    Residuals,
    /// Accuracy, Brier score and log loss.
    Probabilities,
}
