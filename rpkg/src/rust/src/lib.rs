//! The R binding of netbag. R names a verb and passes a list; `R/runtime.R` is the other half.
//!
//! Nothing here raises an R error or calls R code. A failure comes back as a value.

#[macro_use]
mod request;

mod ensemble;
mod fit;
mod frame;
mod json;
mod reply;
mod sequence;
mod source;
mod task;
mod trainer;
mod view;

use std::path::PathBuf;
use std::time::Duration;

use extendr_api::prelude::{ExternalPtr, Robj, extendr, extendr_module};
use netbag::config::Control;
use netbag::engine::torch;
use netbag::ensemble::Tables;
use netbag::job::{Verdict, default_threads};
use netbag::network::Block;
use netbag::sequence::Sequences;
use netbag::store::{Contents, contents_of, file_size};
use netbag::{Result, bail, kernels, memory};
use serde_json::json;

use ensemble::EnsembleRequest;
use fit::{DataInR, FitRequest};
use reply::{Payload, Reply, guarded};
use request::{Argument, Raw};
use sequence::SequenceRequest;
use task::{Task, Work};
use view::View;

fn work_for<'a>(verb: &str, arguments: View<'a>) -> Result<Work<'a>> {
    if let Some(request) = EnsembleRequest::read(verb, arguments)? {
        return Ok(Work::new(request.is_short(), |job| request.run(job)));
    }
    if let Some(work) = trainer::work_for(verb, arguments)? {
        return Ok(work);
    }
    if let Some(request) = SequenceRequest::read(verb, arguments)? {
        return Ok(Work::new(false, |job| request.run(job)));
    }
    if let Some(request) = FitRequest::read(verb, arguments)? {
        let model = Raw::of(arguments.get("models").items().next().unwrap_or(arguments.get("model")));
        let holds_sequences = model.is_ok_and(|model| contents_of(model.0) == Some(Contents::SequenceModel));
        return match holds_sequences || arguments.get("source").given().is_some() {
            true => fit_work::<Sequences>(request, arguments),
            false => fit_work::<Tables>(request, arguments),
        };
    }
    let reply = short_reply(verb, arguments)?;
    Ok(Work::new(true, |_| Ok(reply)))
}

fn fit_work<'a, D: DataInR + 'a>(request: FitRequest<'a>, arguments: View<'a>) -> Result<Work<'a>> {
    let data = request.read_data::<D>(arguments)?;
    Ok(Work::new(false, |job| request.run::<D>(data, job)))
}

fn short_reply(verb: &str, arguments: View) -> Result<Reply> {
    match verb {
        "info" => Reply::of(
            &json!({ "version": netbag::VERSION, "instruction_set": kernels::instruction_set(), "torch": torch::info() }),
        ),
        "check_control" => Reply::of(&json::parse::<Control>(arguments)?.check()?),
        "check_network" => json::parse::<Block>(arguments).and_then(|_| Reply::of(&())),
        "memory" => {
            let reply = Reply::of(&json!({ "usage": memory::usage(), "resident": memory::resident_bytes() }));
            arguments.get("reset_peak").flag().then(memory::reset_peak);
            reply
        }
        "read" => {
            let path = PathBuf::read(arguments, "path")?;
            Reply::with(&(), Payload::Stored(path.clone(), file_size(&path)?))
        }
        _ => bail!(Internal, "there is no verb `{verb}`"),
    }
}

#[extendr]
fn on_load() {
    netbag::error::silence_panics();
    netbag::job::note_process();
}

#[extendr]
fn usable_threads() -> f64 {
    default_threads() as f64
}

#[extendr]
fn live_bytes() -> f64 {
    memory::usage().live_bytes as f64
}

/// The positions, from 1, of the columns that are not plain numbers. R is slow to tell for thousands of them.
#[extendr]
fn odd_columns(columns: Robj) -> Vec<f64> {
    let is_plain = |column: View| {
        column.is_numeric() && column.class().given().is_none() && column.dim().given().is_none()
    };
    let columns = (1..).zip(View::of(&columns).items());
    columns.filter(|&(_, column)| !is_plain(column)).map(|(position, _)| f64::from(position)).collect()
}

#[extendr]
fn task_new() -> ExternalPtr<Task> {
    ExternalPtr::new(Task::default())
}

#[extendr]
fn task_start(mut task: ExternalPtr<Task>, verb: &str, arguments: Robj) -> Robj {
    guarded(|| task.start(arguments, |arguments| work_for(verb, arguments)).map(Robj::from))
}

/// NULL once the work is over, and its progress if `seconds` pass first.
#[extendr]
fn task_wait(mut task: ExternalPtr<Task>, seconds: f64) -> Robj {
    if task.wait(Duration::from_secs_f64(seconds)) {
        return ().into();
    }
    let progress = task.monitor.progress();
    vec![progress.fraction, progress.members_finished as f64, progress.members as f64].into()
}

/// Asks a fit to stop with the members that have finished.
#[extendr]
fn task_finish(task: ExternalPtr<Task>) {
    task.monitor.tell(Verdict::Finish);
}

#[extendr]
fn task_reply(mut task: ExternalPtr<Task>) -> Robj {
    guarded(|| task.reply())
}

/// Moves the reply's payload into a vector that R has just allocated for it.
#[extendr]
fn task_fill(mut task: ExternalPtr<Task>, mut vector: Robj) -> Robj {
    guarded(|| task.fill(&mut vector).map(Robj::from))
}

#[extendr]
fn task_close(mut task: ExternalPtr<Task>) {
    task.close();
}

extendr_module! {
    mod netbag;
    fn on_load;
    fn usable_threads;
    fn live_bytes;
    fn odd_columns;
    fn task_new;
    fn task_start;
    fn task_wait;
    fn task_finish;
    fn task_reply;
    fn task_fill;
    fn task_close;
}
