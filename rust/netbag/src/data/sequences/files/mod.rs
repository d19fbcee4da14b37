//! Reading texts and pairs from files, in one pass, into a cache. `docs/corpora.md` describes both.

mod cache;
mod input;
mod json;
mod lines;
mod options;
mod sink;
mod table;

use std::sync::Mutex;

pub use options::{FileOptions, Format};

use super::pairs::DEFAULT_MAX_LENGTH;
use super::records::Pile;
use super::{Notes, Pairs, Texts};
use crate::Result;
use crate::job::{Job, lock};

impl Texts {
    /// The documents in JSON Lines, CSV, TSV or plain text files, from their cache.
    pub fn open(options: &FileOptions, job: Job) -> Result<Self> {
        options.check_for_texts()?;
        let field = options.field.as_deref().unwrap_or("text");
        let (records, notes) = cache::open(options, "texts", job, |workers, sink| {
            options.each_input(workers.monitor, |format, input| match format {
                Format::Jsonl => lines::read(input, workers, sink, |line, pile| {
                    pile.push(json::text(line, field)?.as_bytes())
                }),
                Format::Text => {
                    lines::read(input, workers, sink, |line, pile| pile.push(input::as_text(line)?))
                }
                Format::Csv | Format::Tsv => table::read(input, format, field, options, sink),
            })?;
            Ok(Notes::default())
        })?;
        Ok(Self { records, notes })
    }
}

impl Pairs {
    /// The examples in JSON Lines files, from their cache.
    pub fn open(options: &FileOptions, job: Job) -> Result<Self> {
        options.check_for_pairs()?;
        let source = options.source_field.as_deref().unwrap_or("source");
        let fields = [source, options.target_field.as_deref().unwrap_or("target")];
        ensure!(fields[0] != fields[1], Option, "`source_field` and `target_field` are both `{source}`");
        let max_length = options.max_length.unwrap_or(DEFAULT_MAX_LENGTH);
        let (records, notes) = cache::open(options, "pairs", job, |workers, sink| {
            let notes = Mutex::new(Notes::default());
            let parse = |line: &[u8], pile: &mut Pile| {
                let (example, vector_width) = json::example(line, fields)?;
                lock(&notes).admit_like_the_first(&example, vector_width, max_length, pile)
            };
            options.each_input(workers.monitor, |_, input| lines::read(input, workers, sink, parse))?;
            Ok(lock(&notes).clone())
        })?;
        Self::from_records(records, notes)
    }
}
