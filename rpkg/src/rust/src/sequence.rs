//! The verbs on sources and sequence models. `source` is as `source.rs` reads it, and `model` is a fit's bytes.

use std::path::PathBuf;

use netbag::config::{Control, Options};
use netbag::data::sequences::Source;
use netbag::job::Job;
use netbag::sequence::{self, Decoding, Fit, Generated};
use netbag::store::{Contents, Trust, contents_of};
use netbag::{Result, bail, memory};
use serde_json::{Value, json};

use crate::ensemble::history_reply;
use crate::json::parse;
use crate::source::Given;
use crate::task::{Payload, Reply, Work};
use crate::view::View;

pub fn work_for(verb: &str, arguments: View) -> Result<Work> {
    match verb {
        "source" => with_source(arguments, |source, _| Reply::of(&source.summary())),
        "fit" => {
            let (options, seed): (Options, _) =
                (parse(arguments.get("options"))?, arguments.count("default_seed")? as u64);
            with_source(arguments, move |source, job| {
                let fit = sequence::fit(source, &options, seed, job)?;
                Reply::with(&about(&fit), Payload::File(fit.writer()?))
            })
        }
        "plan" => {
            let options: Options = parse(arguments.get("options"))?;
            with_source(arguments, move |source, job| Reply::of(&sequence::plan(source, &options, job)?))
        }
        "evaluate" => {
            reading(arguments, |fit, source, control, job| Reply::of(&fit.evaluate(source, control, job)?))
        }
        // Row by row.
        "embed" => reading(arguments, |fit, source, control, job| {
            Reply::with(&source.count(), Payload::Numbers(fit.embed(source, control, job)?))
        }),
        "generate" => {
            let decoding: Decoding = parse(arguments.get("decoding"))?;
            reading(arguments, move |fit, source, control, job| {
                generated_reply(fit.generate(source, &decoding, control, job)?)
            })
        }
        "summary" => with_fit(arguments, Trust::Verified, |fit| Reply::of(&fit?.summary())),
        "history" => {
            with_fit(arguments, Trust::Verified, |fit| fit.and_then(|fit| history_reply(|| fit.history())))
        }
        "save" => {
            let (host, path) = (arguments.get("host").bytes()?, PathBuf::from(arguments.text("path")?));
            with_fit(arguments, Trust::Verify, move |fit| {
                let mut fit = fit?;
                fit.host = memory::Array::from_bytes(host)?;
                Reply::of(&fit.save(&path)?)
            })
        }
        "verify" => {
            let origin = arguments.text("origin")?;
            with_fit(arguments, Trust::Verify, move |fit| {
                Reply::of(&about(&fit.map_err(|error| error.within(origin))?))
            })
        }
        _ => bail!(Internal, "there is no verb `sequence_{verb}`"),
    }
}

/// Whether a verb that both kinds of fit have is here meant for a sequence model.
pub fn claims(verb: &str, arguments: View) -> bool {
    let holds_one = |bytes: netbag::Bytes| contents_of(&bytes) == Some(Contents::SequenceModel);
    matches!(verb, "summary" | "history" | "save" | "verify")
        && arguments.get("model").bytes().is_ok_and(holds_one)
}

fn with_source(
    arguments: View,
    work: impl FnOnce(&Source, Job) -> Result<Reply> + Send + 'static,
) -> Result<Work> {
    let given = Given::read(arguments.get("source"))?;
    Ok(Work::long(move |job| work(&given.open(&job.monitor)?, job)))
}

fn with_fit(
    arguments: View,
    trust: Trust,
    work: impl FnOnce(Result<Fit>) -> Result<Reply> + Send + 'static,
) -> Result<Work> {
    let bytes = arguments.get("model").bytes()?;
    Ok(Work::long(move |_| work(Fit::from_bytes(bytes, trust))))
}

/// `model`, `source` and `control`.
fn reading(
    arguments: View,
    work: impl FnOnce(&Fit, &Source, &Control, Job) -> Result<Reply> + Send + 'static,
) -> Result<Work> {
    let (bytes, control) = (arguments.get("model").bytes()?, parse(arguments.get("control"))?);
    with_source(arguments, move |source, job| {
        work(&Fit::from_bytes(bytes, Trust::Verified)?, source, &control, job)
    })
}

/// What R keeps beside a model's bytes.
fn about(fit: &Fit) -> Value {
    let summary = fit.summary();
    json!({
        "sequences": true,
        "members": summary.members.len(),
        "diverged": summary.diverged,
        "salvaged": summary.salvaged,
        "interrupted": summary.interrupted,
    })
}

/// Texts are the value. Tokens are the payload, end to end, with their lengths as the value.
pub fn generated_reply(generated: Generated) -> Result<Reply> {
    match generated {
        Generated::Texts(texts) => Reply::of(&texts),
        Generated::Tokens(rows) => {
            let lengths = memory::collect(rows.iter().map(Vec::len))?;
            let mut tokens = memory::with_capacity(lengths.iter().sum())?;
            tokens.extend(rows.into_iter().flatten().map(f64::from));
            Reply::with(&lengths, Payload::Numbers(tokens))
        }
    }
}
