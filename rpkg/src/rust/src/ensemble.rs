//! The verbs that only ensembles have.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use netbag::config::Keep;
use netbag::ensemble::{
    Effect, EffectsQuery, Ensemble, ImportanceQuery, Metrics, Output, Query, RowsAsked, TableInput, Tables,
    Transformation, Type,
};
use netbag::family::Family;
use netbag::job::Job;
use netbag::store::Trust;
use netbag::{Result, memory};
use serde::Serialize;

use crate::fit::{DataInR, open};
use crate::frame::{Data, Predictors, Vector};
use crate::reply::{Payload, Reply};
use crate::request::{Argument, Raw};

/// `data`, and perhaps `rows` to predict and `outcome_seen_by`.
pub struct GivenTable<'a>(Data<'a>, Option<Predictors<'a>>, Option<String>);

arguments! {
    list, _name:
    GivenTable<'a> => Ok(Self(Argument::read(list, "data")?, Argument::read(list, "rows")?, Argument::read(list, "outcome_seen_by")?));
    Arc<Ensemble> => open_again(Argument::read(list, "model")?);
}

#[derive(Serialize)]
struct Outline<'a> {
    family: Family,
    outcomes: &'a [String],
    classes: Option<&'a [String]>,
    members: usize,
    diverged: usize,
    missing_outcomes: usize,
    interrupted: bool,
    keep: &'a Keep,
}

impl DataInR for Tables {
    type Given<'a> = GivenTable<'a>;

    fn lend<T>(
        given: Self::Given<'_>,
        job: Job,
        work: impl FnOnce(Self::Input<'_>, Job) -> Result<T>,
    ) -> Result<T> {
        let (data, outcome_seen_by) = (&given.0.dataset()?, given.2.as_deref());
        Predictors::lend(given.1.as_ref(), |ahead| work(TableInput { data, ahead, outcome_seen_by }, job))
    }

    fn outline(fit: &Ensemble) -> impl Serialize {
        let netbag::ensemble::Summary {
            family,
            outcomes,
            classes,
            diverged,
            missing_outcomes,
            interrupted,
            keep,
            ..
        } = fit.summary();
        Outline {
            family,
            outcomes,
            classes,
            members: fit.members().len(),
            diverged,
            missing_outcomes,
            interrupted,
            keep,
        }
    }

    fn summary(fit: &Ensemble) -> impl Serialize {
        fit.summary()
    }

    fn note_transformation(fit: &mut Ensemble, transformation: Option<Transformation>) {
        fit.set_transformation(transformation);
    }
}

/// Remembers the last fit, since parsing it takes far longer than predicting a row.
///
/// That ensemble borrows bytes that R may have freed since. It is used again only for bytes at the same
/// place, which end in the same checksum.
fn open_again(model: Raw) -> Result<Arc<Ensemble>> {
    type Key = (Range<*const u8>, Option<[u8; 8]>);
    thread_local!(static LAST: RefCell<Option<(Key, Arc<Ensemble>)>> = const { RefCell::new(None) });
    let key = (model.0.as_ptr_range(), model.0.last_chunk().copied());
    LAST.with_borrow_mut(|last| {
        let known = last.take().filter(|last| last.0 == key);
        let fit = known.map_or_else(|| open(model, Trust::Verified).map(Arc::new), |last| Ok(last.1))?;
        Ok(last.insert((key, fit)).1.clone())
    })
}

requests!(EnsembleRequest {
    /// Without `rows`, it answers for those given at fit time if `kept`, and otherwise out of bag.
    "predict" => Predict { query: Query, rows: Option<Predictors<'a>>, kept: bool, model: Arc<Ensemble> },
    "importance" => Importance { query: ImportanceQuery, data: Data<'a>, model: Raw<'a> },
    "effects" => Effects { query: EffectsQuery, rows: Predictors<'a>, weights: Option<Vector<'a>>, model: Raw<'a> },
    "error_curve" => ErrorCurve { model: Raw<'a> },
    /// Row by row.
    "observed" => Observed { model: Raw<'a> },
    "case_weights" => CaseWeights { model: Raw<'a> },
});

/// The payload is the numbers, column by column.
#[derive(Serialize)]
struct Predicted {
    columns: Vec<String>,
    quantile_levels: Option<Vec<f64>>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Effects {
    effects: Vec<Effect>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct CurvePoint {
    members: usize,
    metrics: Metrics,
}

impl EnsembleRequest<'_> {
    pub fn is_short(&self) -> bool {
        matches!(self, Self::Predict { query, rows: Some(rows), model, .. } if model.is_short(rows.x.rows(), &query.control))
    }

    pub fn run(self, job: Job) -> Result<Reply> {
        let verified = |model| open::<Tables>(model, Trust::Verified);
        match self {
            Self::Predict { query, rows, kept, model } => Predictors::lend(rows.as_ref(), |rows| {
                let source =
                    rows.map_or(if kept { RowsAsked::Kept } else { RowsAsked::OutOfBag }, RowsAsked::New);
                let columns = model.column_names(&query)?;
                let quantile_levels = (query.r#type == Some(Type::Quantile))
                    .then(|| model.quantile_levels(&query))
                    .transpose()?;
                let mut numbers = memory::filled(model.rows(source).saturating_mul(columns.len()), 0.0)?;
                let warnings = model.predict(source, &query, Output::ColumnMajor(&mut numbers), job);
                model.release_workspace();
                Reply::with(
                    &Predicted { columns, quantile_levels, warnings: warnings? },
                    Payload::with_nan_as_na(numbers),
                )
            }),
            Self::Importance { query, data, model } => {
                Reply::of(&verified(model)?.importance(&data.dataset()?, &query, job)?)
            }
            Self::Effects { query, rows, weights, model } => {
                let new = netbag::ensemble::NewRows { x: &rows.x.table()?, offset: rows.offset() };
                let (effects, warnings) =
                    verified(model)?.effects(new, weights.as_ref().map(Vector::values), &query, job)?;
                Reply::of(&Effects { effects, warnings })
            }
            Self::ErrorCurve { model } => {
                let points = verified(model)?.error_curve()?.into_iter();
                Reply::of(&Vec::from_iter(points.map(|(members, metrics)| CurvePoint { members, metrics })))
            }
            Self::Observed { model } => {
                Reply::with(&(), Payload::with_nan_as_na(verified(model)?.observed()?))
            }
            Self::CaseWeights { model } => {
                Reply::with(&(), Payload::with_nan_as_na(verified(model)?.case_weights()?))
            }
        }
    }
}
