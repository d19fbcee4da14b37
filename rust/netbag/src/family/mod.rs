//! The kinds of outcome: for each, its range, its link, its loss and what it predicts.

mod loss;
mod outcome;
mod readout;
mod softmax;

use serde::{Deserialize, Serialize};

pub use loss::{Context, relative_variance};
pub use outcome::{Outcome, Targets};
pub use readout::Readout;

/// A family with its settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Likelihood {
    pub family: Family,
    /// Increasing levels, for the quantile family.
    pub quantile_levels: Vec<f64>,
    /// Where Huber's loss turns linear, in standard deviations of the outcome without its outliers.
    pub huber_delta: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Family {
    Gaussian,
    Laplace,
    Huber,
    Quantile,
    Binomial,
    Multinomial,
    Poisson,
    NegativeBinomial,
    Gamma,
    Heteroscedastic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Identity,
    Log,
    Logit,
    Softmax,
}

impl Family {
    pub fn link(self) -> Link {
        match self {
            Self::Gaussian | Self::Laplace | Self::Huber | Self::Quantile | Self::Heteroscedastic => {
                Link::Identity
            }
            Self::Poisson | Self::NegativeBinomial | Self::Gamma => Link::Log,
            Self::Binomial => Link::Logit,
            Self::Multinomial => Link::Softmax,
        }
    }

    /// Whether one network can fit several outcomes.
    pub fn takes_several(self) -> bool {
        matches!(self, Self::Gaussian | Self::Laplace | Self::Huber)
    }

    /// Whether its loss grows only linearly far out, so that an outlier has no more say than any other row.
    pub fn is_robust(self) -> bool {
        matches!(self, Self::Laplace | Self::Huber | Self::Quantile)
    }

    /// What a numeric outcome must be, if `value` is not that.
    fn objection(self, value: f64) -> Option<&'static str> {
        let (holds, range) = match self {
            Self::Poisson | Self::NegativeBinomial => {
                (value >= 0.0 && value.fract() == 0.0, "a whole number of at least 0")
            }
            Self::Gamma => (value > 0.0, "above 0"),
            Self::Binomial => ((0.0..=1.0).contains(&value), "from 0 to 1"),
            _ => return None,
        };
        (!holds).then_some(range)
    }

    /// The least and the greatest mean.
    pub fn bounds(self) -> (f64, f64) {
        match self.link() {
            Link::Identity => (f64::NEG_INFINITY, f64::INFINITY),
            Link::Log => (0.0, f64::INFINITY),
            Link::Logit | Link::Softmax => (0.0, 1.0),
        }
    }

    /// How an outcome's deviation varies with a row's responses, up to a constant.
    pub fn spread(self, responses: &[f64]) -> f64 {
        match self {
            Self::Heteroscedastic => responses[1].sqrt(),
            Self::Quantile if responses.len() > 1 => responses[responses.len() - 1] - responses[0],
            Self::Poisson => responses[0].sqrt(),
            Self::NegativeBinomial => (responses[0] + responses[1] * responses[0].powi(2)).sqrt(),
            Self::Gamma => responses[0],
            _ => 1.0,
        }
    }
}
