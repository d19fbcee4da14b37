//! R's sources of sequences: `list(kind, files)`, `list(texts)`, or `list(source, target, max_length)`.
//!
//! A source in R is plain data, so each call copies it, or finds its cache again.

use std::sync::Arc;

use netbag::data::sequences::{DEFAULT_MAX_LENGTH, Example, FileOptions, Pairs, Source, Texts};
use netbag::job::{Job, Monitor};
use netbag::{Result, bail, ensure, memory};

use crate::json::parse;
use crate::view::{Elements, NA_INTEGER, View};

pub enum GivenSource {
    Held(Source),
    TextFiles(FileOptions),
    PairFiles(FileOptions),
}

arguments!(list, name: GivenSource => Self::of(list.get(name)););

impl GivenSource {
    fn of(list: View) -> Result<Self> {
        let is_texts = list.text("kind")? == "texts";
        Ok(match list.get("files").given().map(parse).transpose()? {
            Some(options) if is_texts => Self::TextFiles(options),
            Some(options) => Self::PairFiles(options),
            None if is_texts => Self::Held(Source::Texts(texts(list.get("texts"))?)),
            None => Self::Held(Source::Pairs(pairs(list)?)),
        })
    }

    pub fn open(self, monitor: &Arc<Monitor>) -> Result<Source> {
        let job = Job { monitor: monitor.clone(), on_progress: None };
        match self {
            Self::Held(source) => Ok(source),
            Self::TextFiles(options) => Texts::open(&options, job).map(Source::Texts),
            Self::PairFiles(options) => Pairs::open(&options, job).map(Source::Pairs),
        }
    }
}

fn texts(strings: View) -> Result<Texts> {
    let texts = memory::collect(strings.texts())?;
    if let Some(at) = texts.iter().position(Option::is_none) {
        bail!(Data, "text {} is NA", at + 1);
    }
    Texts::from_strs(texts.iter().flatten().map(String::as_str))
}

/// Without a `target`, each example's is empty.
fn pairs(list: View) -> Result<Pairs> {
    let limited = list.get("max_length").given().is_some();
    let max_length = if limited { list.count("max_length")? } else { DEFAULT_MAX_LENGTH };
    let (sources, mut targets) = (list.get("source"), list.get("target").items());
    let width = sources.items().next().and_then(View::shape).map_or(0, |(_, columns)| columns);
    let examples = sources.items().map(|source| {
        let target = targets.next().map_or(Ok(Vec::new()), |target| ids(target, "target"))?;
        Ok(match source.shape() {
            None => Example { ids: ids(source, "source")?, target, ..Example::default() },
            Some((positions, columns)) => {
                ensure!(
                    columns == width || width == 0,
                    Data,
                    "the source has {columns} columns, and the first one has {width}"
                );
                let values = numbers(source, "source")?;
                let by_position =
                    (0..values.len()).map(|at| values[at % columns * positions + at / columns] as f32);
                Example { vectors: memory::collect(by_position)?, target, ..Example::default() }
            }
        })
    });
    Pairs::from_examples(examples, width, max_length)
}

fn ids(vector: View, side: &str) -> Result<Vec<u32>> {
    ensure!(vector.dim().len() <= 1, Data, "the {side} is an array, where a vector of ids is expected");
    Example::ids_from(numbers(vector, side)?.into_iter(), side)
}

fn numbers(vector: View, side: &str) -> Result<Vec<f64>> {
    ensure!(
        !vector.inherits("factor"),
        Data,
        "the {side} is a factor: give its ids, by as.integer() on shared levels"
    );
    vector.check_is_plain(side)?;
    match vector.elements() {
        Elements::Null => Ok(Vec::new()),
        Elements::Doubles(values) => memory::collect(values.iter().copied()),
        Elements::Integers(values) => memory::collect(
            values.iter().map(|&value| if value == NA_INTEGER { f64::NAN } else { value.into() }),
        ),
        _ => bail!(Data, "the {side} must be a numeric vector or matrix"),
    }
}
