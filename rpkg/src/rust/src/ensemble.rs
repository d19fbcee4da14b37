//! The verbs on ensembles. Each reads its arguments on R's thread, and returns work that needs no R.
//!
//! `model` is a fit's bytes, `data` is `list(x, y, weights, offset)`, and `rows` is `list(x, offset)`.

use std::cell::RefCell;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use extendr_api::CanBeNA;
use netbag::config::{Control, Options};
use netbag::ensemble::{
    self, EffectsQuery, Ensemble, HISTORY_COLUMNS, ImportanceQuery, NewRows, Output, Query, Request, Source,
    Transformation,
};
use netbag::job::Job;
use netbag::network::Block;
use netbag::store::Trust;
use netbag::{Bytes, Result, bail, memory};
use serde_json::{Value, json};

use crate::frame::{Data, Rows, Vector};
use crate::json::parse;
use crate::task::{Payload, Reply, Work};
use crate::view::View;

pub fn work_for(verb: &str, arguments: View) -> Result<Work> {
    match verb {
        "fit" => with_request(arguments, |request, job| model_reply(ensemble::fit(request, job)?)),
        "plan" => with_request(arguments, |request, job| Reply::of(&ensemble::plan(request, job)?)),
        "grow" => grow(arguments),
        "merge" => with_models(arguments, Ensemble::merge),
        "check_network" => parse::<Block>(arguments).map(|_| Work::short(|_| Reply::of(&()))),
        "begin" => with_request(arguments, |request, job| {
            let (model, times) = ensemble::begin(request, job)?;
            Reply::with(&times, Payload::File(model.writer()?))
        }),
        "lacking" => {
            let times = arguments.count("times")?;
            with_model(arguments, move |model, _| Reply::of(&model.lacking(times)?))
        }
        "emptied" => {
            let index = arguments.count("index")? as u64;
            with_model(arguments, move |model, _| model_reply(model.emptied(index)?))
        }
        "gather" => {
            let interrupted = arguments.get("interrupted").flag();
            with_models(arguments, move |parts| Ensemble::gather(parts, interrupted))
        }
        "predict" => predict(arguments),
        "importance" => importance(arguments),
        "effects" => effects(arguments),
        "error_curve" => with_model(arguments, |model, _| {
            let point = |(members, metrics)| json!({ "members": members, "metrics": metrics });
            Reply::of(&Vec::from_iter(model.error_curve()?.into_iter().map(point)))
        }),
        "summary" => with_model(arguments, |model, _| Reply::of(&model.summary())),
        "history" => with_model(arguments, |model, _| history_reply(|| model.history())),
        // Row by row.
        "observed" => with_model(arguments, |model, _| Reply::with(&(), numbers_for_r(model.observed()?))),
        "case_weights" => {
            with_model(arguments, |model, _| Reply::with(&(), numbers_for_r(model.case_weights()?)))
        }
        "save" => save(arguments),
        "verify" => verify(arguments),
        _ => bail!(Internal, "there is no verb `{verb}`"),
    }
}

/// R passes only bytes that it has had verified, or that the runtime wrote.
fn open(bytes: Bytes) -> Result<Ensemble> {
    Ensemble::from_bytes(bytes, Trust::Verified)
}

/// As [`open`], but remembers the last fit, since parsing it takes far longer than predicting a row.
///
/// The ensemble borrows bytes that R may have freed since. It is used again only for bytes at the same
/// place, which end in the same checksum.
fn open_again(bytes: Bytes) -> Result<Arc<Ensemble>> {
    type Key = (Range<*const u8>, Option<[u8; 8]>);
    thread_local!(static LAST: RefCell<Option<(Key, Arc<Ensemble>)>> = const { RefCell::new(None) });
    let key = (bytes.as_ptr_range(), bytes.last_chunk().copied());
    LAST.with_borrow_mut(|last| {
        let model = last
            .take()
            .filter(|last| last.0 == key)
            .map_or_else(|| open(bytes).map(Arc::new), |last| Ok(last.1))?;
        Ok(last.insert((key, model)).1.clone())
    })
}

fn with_model(
    arguments: View,
    work: impl FnOnce(Ensemble, Job) -> Result<Reply> + Send + 'static,
) -> Result<Work> {
    let bytes = arguments.get("model").bytes()?;
    Ok(Work::long(move |job| work(open(bytes)?, job)))
}

/// `data`, `options`, `default_seed`, and perhaps `rows` and `outcome_seen_by`.
fn with_request(arguments: View, work: fn(Request, Job) -> Result<Reply>) -> Result<Work> {
    let options: Options = parse(arguments.get("options"))?;
    let (data, rows) = (Data::read(arguments.get("data"))?, Rows::optional(arguments.get("rows"))?);
    let default_seed = arguments.count("default_seed")? as u64;
    let outcome_seen_by = arguments.get("outcome_seen_by").texts().flatten().next();
    Ok(Work::long(move |job| {
        let (data, outcome_seen_by) = (&data.dataset()?, outcome_seen_by.as_deref());
        Rows::lend(rows.as_ref(), |ahead| {
            work(Request { ahead, default_seed, outcome_seen_by, ..Request::new(data, &options) }, job)
        })
    }))
}

/// What R keeps beside a model's bytes, so as not to open them for small questions.
fn about(model: &Ensemble) -> Value {
    let summary = model.summary();
    json!({
        "family": summary.family,
        "outcomes": summary.outcomes,
        "classes": summary.classes,
        "members": summary.members.len(),
        "diverged": summary.diverged,
        "missing_outcomes": summary.missing_outcomes,
        "interrupted": summary.interrupted,
        "keep": summary.keep,
    })
}

/// The ensemble is dropped here, so the writer frees each array as it moves into R.
fn model_reply(model: Ensemble) -> Result<Reply> {
    Reply::with(&about(&model), Payload::File(model.writer()?))
}

pub fn history_reply<I: Iterator<Item = [f64; HISTORY_COLUMNS.len()]>>(
    rows: impl Fn() -> I,
) -> Result<Reply> {
    let mut numbers = memory::with_capacity(rows().count() * HISTORY_COLUMNS.len())?;
    (0..HISTORY_COLUMNS.len()).for_each(|at| numbers.extend(rows().map(|row| row[at])));
    Reply::with(&HISTORY_COLUMNS, numbers_for_r(numbers))
}

fn numbers_for_r(mut numbers: Vec<f64>) -> Payload {
    numbers.iter_mut().filter(|number| number.is_nan()).for_each(|number| *number = f64::na());
    Payload::Numbers(numbers)
}

/// `model`, `data`, `times`, `control`, and perhaps `rows`.
fn grow(arguments: View) -> Result<Work> {
    let (times, control): (_, Control) = (arguments.count("times")?, parse(arguments.get("control"))?);
    let (data, rows) = (Data::read(arguments.get("data"))?, Rows::optional(arguments.get("rows"))?);
    with_model(arguments, move |model, job| {
        Rows::lend(rows.as_ref(), |ahead| {
            model_reply(model.grow(&data.dataset()?, ahead, times, &control, job)?)
        })
    })
}

/// `models`, a list of fits' bytes.
fn with_models(
    arguments: View,
    join: impl FnOnce(&[&Ensemble]) -> Result<Ensemble> + Send + 'static,
) -> Result<Work> {
    let models = arguments.get("models").items().map(View::bytes).collect::<Result<Vec<_>>>()?;
    Ok(Work::long(move |_| {
        let parts = models.into_iter().map(open).collect::<Result<Vec<_>>>()?;
        model_reply(join(&Vec::from_iter(&parts))?)
    }))
}

/// `model`, `query`, and either `rows` or `kept = TRUE`. With neither, the answer is out of bag.
fn predict(arguments: View) -> Result<Work> {
    let query: Query = parse(arguments.get("query"))?;
    let rows = Rows::optional(arguments.get("rows"))?;
    let recalled = if arguments.get("kept").flag() { Source::Kept } else { Source::OutOfBag };
    let model = open_again(arguments.get("model").bytes()?)?;
    let is_short = rows.as_ref().is_some_and(|rows| model.is_short(rows.x.rows(), &query.control));
    Ok(Work::new(is_short, move |job| {
        Rows::lend(rows.as_ref(), |rows| {
            let (source, columns) = (rows.map_or(recalled, Source::New), model.column_names(&query)?);
            let mut numbers = memory::filled(model.rows(source).saturating_mul(columns.len()), 0.0)?;
            let warnings = model.predict(source, &query, Output::ColumnMajor(&mut numbers), job);
            model.release_workspace();
            let warnings = warnings?;
            Reply::with(&json!({ "columns": columns, "warnings": warnings }), numbers_for_r(numbers))
        })
    }))
}

/// `model`, `data` and `query`.
fn importance(arguments: View) -> Result<Work> {
    let (query, data): (ImportanceQuery, _) =
        (parse(arguments.get("query"))?, Data::read(arguments.get("data"))?);
    with_model(arguments, move |model, job| Reply::of(&model.importance(&data.dataset()?, &query, job)?))
}

/// `model`, `rows`, `query`, and perhaps `weights`.
fn effects(arguments: View) -> Result<Work> {
    let (query, rows): (EffectsQuery, _) =
        (parse(arguments.get("query"))?, Rows::read(arguments.get("rows"))?);
    let weights = Vector::optional(arguments, "weights")?;
    with_model(arguments, move |model, job| {
        let new = NewRows { x: &rows.x.table()?, offset: rows.offset() };
        let (effects, warnings) = model.effects(new, weights.as_ref().map(Vector::values), &query, job)?;
        Reply::of(&json!({ "effects": effects, "warnings": warnings }))
    })
}

/// `model`, `host`, `path` and perhaps `transformation`. The bytes are verified, or damage would get a fresh checksum.
fn save(arguments: View) -> Result<Work> {
    let (bytes, host) = (arguments.get("model").bytes()?, arguments.get("host").bytes()?);
    let path = PathBuf::from(arguments.text("path")?);
    let transformation = match arguments.get("transformation").texts().flatten().next().as_deref() {
        Some("recipe") => Some(Transformation::Recipe),
        other => other.map(|_| Transformation::Formula),
    };
    Ok(Work::long(move |_| {
        let mut model = Ensemble::from_bytes(bytes, Trust::Verify)?;
        model.set_transformation(transformation);
        model.host = memory::Array::from_bytes(host)?;
        Reply::of(&model.save(&path)?)
    }))
}

/// `model`, the bytes of what `origin` names. The payload is the host's part of them.
fn verify(arguments: View) -> Result<Work> {
    let (bytes, origin) = (arguments.get("model").bytes()?, arguments.text("origin")?);
    Ok(Work::long(move |_| {
        let model = Ensemble::from_bytes(bytes, Trust::Verify).map_err(|error| error.within(origin))?;
        Reply::with(&about(&model), Payload::Bytes(model.host.to_vec()))
    }))
}
