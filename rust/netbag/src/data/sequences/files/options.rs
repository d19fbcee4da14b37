//! Which files to read, and how.

use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8};
use serde::{Deserialize, Serialize};

use super::input::Input;
use crate::Result;
use crate::job::Monitor;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Jsonl,
    Csv,
    Tsv,
    Text,
}

/// What is serialised names a cache, so it leaves out what cannot change the content.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FileOptions {
    #[serde(skip_serializing)]
    pub path: Vec<PathBuf>,
    /// By default, each file's extension gives it.
    pub format: Option<Format>,
    pub field: Option<String>,
    pub delimiter: Option<char>,
    pub quote: Option<bool>,
    pub source_field: Option<String>,
    pub target_field: Option<String>,
    pub max_length: Option<usize>,
    /// For files that have no byte order mark and are not UTF-8.
    pub encoding: Option<String>,
    pub skip_bad_lines: bool,
    #[serde(skip_serializing)]
    pub cache: Option<PathBuf>,
    #[serde(skip_serializing)]
    pub threads: Option<usize>,
}

impl FileOptions {
    pub(super) fn check_for_texts(&self) -> Result<()> {
        let formats = self.formats()?;
        let has_table = formats.iter().any(|format| matches!(format, Format::Csv | Format::Tsv));
        refuse(
            self.field.is_some() && formats.iter().all(|&format| format == Format::Text),
            "field",
            "plain text, where each line is a document. If the file is not plain text, give its `format`",
        )?;
        refuse(self.delimiter.is_some() && !has_table, "delimiter", "a file that is not CSV or TSV")?;
        refuse(self.quote.is_some() && !has_table, "quote", "a file that is not CSV or TSV")?;
        ensure!(
            self.delimiter.is_none_or(|delimiter| delimiter.is_ascii() && !"\"\r\n".contains(delimiter)),
            Option,
            "`delimiter` must be one ASCII character, and not a quote or a line's end"
        );
        refuse(self.source_field.is_some(), "source_field", "texts")?;
        refuse(self.target_field.is_some(), "target_field", "texts")?;
        refuse(self.max_length.is_some(), "max_length", "texts")
    }

    pub(super) fn check_for_pairs(&self) -> Result<()> {
        ensure!(
            self.formats()?.iter().all(|&format| format == Format::Jsonl),
            Option,
            "pairs are read from JSON Lines only. If the file is that, set `format` to \"jsonl\""
        );
        ensure!(self.max_length != Some(0), Option, "`max_length` must be at least 1");
        refuse(self.field.is_some(), "field", "pairs")?;
        refuse(self.delimiter.is_some(), "delimiter", "pairs")?;
        refuse(self.quote.is_some(), "quote", "pairs")
    }

    pub(super) fn formats(&self) -> Result<Vec<Format>> {
        ensure!(!self.path.is_empty(), Option, "`path` must name at least one file");
        self.path.iter().map(|path| self.format.map_or_else(|| format_by_extension(path), Ok)).collect()
    }

    /// Opens the files in turn.
    pub(super) fn each_input(
        &self,
        monitor: &Monitor,
        mut read: impl FnMut(Format, Input) -> Result<()>,
    ) -> Result<()> {
        // UTF-8 is checked rather than decoded, which would replace what is wrong with it.
        let encoding =
            self.encoding.as_deref().map(encoding_named).transpose()?.filter(|&named| named != UTF_8);
        let mut files = self.path.iter().zip(self.formats()?);
        files.try_for_each(|(path, format)| read(format, Input::open(path, encoding, monitor)?))
    }
}

fn refuse(given: bool, option: &str, what: &str) -> Result<()> {
    ensure!(!given, Option, "`{option}` does not apply to {what}");
    Ok(())
}

fn encoding_named(label: &str) -> Result<&'static Encoding> {
    let unknown = || {
        error!(Option, "`encoding` is \"{label}\", which is unknown: try \"windows-1252\" or \"utf-16le\"")
    };
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(unknown)
}

fn format_by_extension(path: &Path) -> Result<Format> {
    let name = path.to_string_lossy().to_lowercase();
    Ok(match name.trim_end_matches(".gz").rsplit_once('.').map(|parts| parts.1) {
        Some("jsonl" | "ndjson" | "json") => Format::Jsonl,
        Some("csv") => Format::Csv,
        Some("tsv" | "tab") => Format::Tsv,
        Some("txt" | "text") => Format::Text,
        _ => {
            super::input::regular_file(path)?;
            bail!(
                Option,
                "the name of `{}` does not tell its format: set `format` to \"jsonl\", \"csv\", \"tsv\" or \"text\". \
                 Of compressed files, only gzip is read",
                path.display()
            )
        }
    })
}
