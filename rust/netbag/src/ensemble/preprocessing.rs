//! What a host did to the columns before the runtime saw them, and what that rules out.

use serde::{Deserialize, Serialize};

use super::Ensemble;
use crate::Result;
use crate::data::{Matched, Table};

/// Code of the host's that makes the predictors from the user's columns. The runtime cannot run it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Transformation {
    /// It names what it makes, as in `log(x)`, so a raw column cannot pass for that by name.
    Formula,
    Recipe,
}

impl Ensemble {
    /// For a host that is about to save the model for others.
    pub fn set_transformation(&mut self, transformation: Option<Transformation>) {
        self.data.about.transformation = transformation;
    }

    /// Matches new rows to the predictors. `prepared` is the caller's word that they are as the model takes them.
    pub(super) fn match_new_rows<'a>(&'a self, x: &'a Table, prepared: bool) -> Result<Matched<'a>> {
        let is_named = || x.columns().iter().all(|column| column.name.is_some());
        let unmet = match self.data.about.transformation.filter(|_| !prepared) {
            Some(Transformation::Recipe) => Some("recipe"),
            Some(Transformation::Formula) if !is_named() => Some("formula"),
            _ => None,
        };
        if let Some(transformation) = unmet {
            bail!(
                Data,
                "this model's {transformation} transforms its columns in R. Give the transformed columns, which its \
                 summary lists as `predictors`, and set `prepared` to true in the query"
            );
        }
        self.schema().match_table(x, prepared)
    }

    /// Whether no predictor was made from the outcome of a row that it is scored on.
    pub(super) fn is_honest_out_of_bag(&self) -> bool {
        self.data.about.outcome_seen_by.is_none()
    }

    pub(super) fn require_honest_out_of_bag(&self) -> Result<()> {
        let Some(step) = &self.data.about.outcome_seen_by else { return Ok(()) };
        bail!(
            Option,
            "this fit has no out-of-bag results or intervals, because {step} saw the outcome of every training row, and \
             they would flatter it. Judge it on rows that were set aside, or fit without {step}"
        )
    }
}
