//! Builds or reuses the cache of some files, perhaps trains on it, and prints what it found as JSON.
//!
//! `corpus texts|pairs FILE_OPTIONS [FIT_OPTIONS]`, with the options as JSON.

use std::time::Instant;

use netbag::config::parse;
use netbag::data::sequences::{Pairs, Source, Texts};
use netbag::job::Job;
use netbag::{Result, bail};
use serde_json::json;

fn main() -> Result<()> {
    let (arguments, start) = (Vec::from_iter(std::env::args().skip(1)), Instant::now());
    let source = match arguments.as_slice() {
        [kind, files, ..] if kind == "texts" => Source::Texts(Texts::open(&parse(files)?, Job::default())?),
        [kind, files, ..] if kind == "pairs" => Source::Pairs(Pairs::open(&parse(files)?, Job::default())?),
        _ => bail!(Argument, "usage: corpus texts|pairs FILE_OPTIONS [FIT_OPTIONS]"),
    };
    let mut report = json!({ "source": source.summary(), "seconds": start.elapsed().as_secs_f64() });
    if let Some(options) = arguments.get(2) {
        report["fit"] = json!(
            netbag::sequence::SequenceModel::fit(&source, &parse(options)?, 0, Job::default())?.summary()
        );
    }
    println!("{report}");
    Ok(())
}
