//! Many members on a table: their out-of-bag results, and all that they predict.

mod aggregate;
mod calibration;
mod density;
mod effects;
mod explain;
mod importance;
mod out_of_bag;
mod predict;
mod prepare;
mod preprocessing;
mod query;
mod summary;
mod tables;

pub use effects::{Effect, EffectsQuery, Method};
pub use importance::{Importance, ImportanceQuery, VariableGroup};
pub use out_of_bag::Metrics;
pub use predict::{NewRows, Output, RowsAsked};
pub use preprocessing::Transformation;
pub use query::{Across, Query, Type};
pub use summary::Summary;
pub use tables::{TableInput, Tables};

use crate::data::Schema;
use crate::family::Outcome;

pub type Ensemble = crate::fit::Fit<Tables>;

impl Ensemble {
    pub fn schema(&self) -> &Schema {
        &self.data.about.schema
    }

    pub fn outcome(&self) -> &Outcome {
        &self.data.readout.outcome
    }
}
