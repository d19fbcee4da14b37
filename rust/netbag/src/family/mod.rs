//! The kinds of outcome. Each family is one file that implements [`Rules`], and one line below.

mod calibration;
mod number;
mod objective;
mod outcome;
mod readout;
mod row;
mod rules;
mod softmax;

use serde::{Deserialize, Serialize};

pub use calibration::ClassCalibration;
pub use heteroscedastic::relative_variance;
pub use number::Number;
pub use objective::{BatchHook, HeldMean, Objective};
pub use outcome::{Outcome, Targets};
pub use readout::Readout;
pub use row::{Context, Loss};
pub use rules::{Link, Scoring};

use self::row::Row;
use self::rules::{Rules, Traits, Widths};

/// Declares each family's module and its variant of [`Family`], and a way to reach its rules.
macro_rules! families {
    ($($module:ident::$family:ident,)+) => {
        $(mod $module;)+

        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Family {
            $($family,)+
        }

        macro_rules! with_rules {
            ($which:expr, $rules:ident => $use:expr) => {
                match $which {
                    $(Family::$family => { type $rules = $module::$family; $use })+
                }
            };
        }
    };
}

families! {
    gaussian::Gaussian,
    laplace::Laplace,
    huber::Huber,
    quantile::Quantile,
    binomial::Binomial,
    multinomial::Multinomial,
    poisson::Poisson,
    negative_binomial::NegativeBinomial,
    gamma::Gamma,
    heteroscedastic::Heteroscedastic,
}

/// A family with its settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Likelihood {
    pub family: Family,
    /// Increasing levels, for the quantile family.
    pub quantile_levels: Vec<f64>,
    /// Where Huber's loss turns linear, in standard deviations of the outcome without its outliers.
    pub huber_delta: f64,
}

impl Family {
    #[inline(always)]
    pub fn traits(self) -> Traits {
        with_rules!(self, Of => Of::TRAITS)
    }

    fn objection(self, value: f64) -> Option<&'static str> {
        with_rules!(self, Of => Of::objection(value))
    }

    pub fn spread(self, responses: &[f64]) -> f64 {
        with_rules!(self, Of => Of::spread(responses))
    }
}

impl Outcome {
    #[inline(always)]
    fn widths(&self) -> Widths {
        with_rules!(self.family(), Of => Of::widths(self))
    }

    pub fn scoring(&self) -> Scoring {
        with_rules!(self.family(), Of => Of::scoring(self))
    }

    #[inline(always)]
    fn loss_of<R: Row>(&self, row: &mut R) -> R::Number {
        with_rules!(self.family(), Of => Of::loss(self, row))
    }

    #[inline(always)]
    pub fn respond(&self, outputs: &[f32], context: Context, responses: &mut [f32]) {
        with_rules!(self.family(), Of => Of::respond(self, outputs, context, responses))
    }

    #[inline(always)]
    pub fn unscale(&self, responses: &mut [f64]) {
        with_rules!(self.family(), Of => Of::unscale(self, responses))
    }
}
