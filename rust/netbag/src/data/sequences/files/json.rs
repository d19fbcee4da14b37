//! Named fields of one line of JSON. The other fields are checked but never built.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{Error as _, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::input::as_text;
use crate::data::sequences::Example;
use crate::{Error, Result};

/// The most names that a message lists.
const LISTED: usize = 12;

#[derive(Deserialize)]
#[serde(transparent)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

pub fn text<'a>(line: &'a [u8], field: &str) -> Result<Cow<'a, str>> {
    fields(line, [field]).map(|[Text(text)]| text)
}

/// An example, with the width of its vectors, or zero for ids.
pub fn example(line: &[u8], names: [&str; 2]) -> Result<(Example, usize)> {
    let [source, target]: [&RawValue; 2] = fields(line, names)?;
    let mut example = Example::default();
    let is_nested = source.get().strip_prefix('[').is_some_and(|inside| inside.trim_start().starts_with('['));
    let mut width = 0;
    if is_nested {
        let vectors: Vec<Vec<f32>> = array(source, names[0])?;
        width = vectors[0].len();
        if let Some(at) = vectors.iter().position(|vector| vector.len() != width) {
            bail!(
                Data,
                "the source's vector {} has {} numbers, and its first has {width}",
                at + 1,
                vectors[at].len()
            );
        }
        example.vectors = vectors.concat();
    } else {
        example.ids = Example::ids_from(array::<f64>(source, names[0])?.into_iter(), "source")?;
    }
    example.target = Example::ids_from(array::<f64>(target, names[1])?.into_iter(), "target")?;
    Ok((example, width))
}

fn array<'a, T: Deserialize<'a>>(json: &'a RawValue, name: &str) -> Result<Vec<T>> {
    serde_json::from_str(json.get()).map_err(|cause| error!(Data, "the field `{name}`: {}", plainly(&cause)))
}

fn fields<'a, T: Deserialize<'a>, const N: usize>(line: &'a [u8], names: [&str; N]) -> Result<[T; N]> {
    let mut reader = serde_json::Deserializer::from_slice(line);
    let mut reading = None;
    let picked = reader.deserialize_map(Picker { names, reading: &mut reading, value: PhantomData });
    let picked = picked.and_then(|values| reader.end().map(|()| values));
    let values = picked.map_err(|cause| explain(&cause, line, reading.map(|at| names[at])))?;
    match values.iter().position(Option::is_none) {
        Some(at) => Err(missing(line, names[at])),
        None => Ok(values.map(|value| value.expect("none is missing"))),
    }
}

struct Picker<'a, T, const N: usize> {
    names: [&'a str; N],
    /// Which of the names is being read, for an error's message.
    reading: &'a mut Option<usize>,
    value: PhantomData<T>,
}

impl<'de, T: Deserialize<'de>, const N: usize> Visitor<'de> for Picker<'_, T, N> {
    type Value = [Option<T>; N];

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> std::result::Result<Self::Value, A::Error> {
        let mut values = [const { None }; N];
        while let Some(Text(key)) = map.next_key()? {
            *self.reading = self.names.iter().position(|&name| name == key);
            match *self.reading {
                Some(at) if values[at].is_some() => return Err(A::Error::custom("it is given twice")),
                Some(at) => values[at] = Some(map.next_value()?),
                None => drop(map.next_value::<IgnoredAny>()?),
            }
            *self.reading = None;
        }
        Ok(values)
    }
}

#[cold]
fn explain(cause: &serde_json::Error, line: &[u8], field: Option<&str>) -> Error {
    if let Err(not_text) = as_text(line) {
        return not_text;
    }
    let is_at = |word: &str| {
        line.get(cause.column().saturating_sub(1)..).is_some_and(|rest| rest.starts_with(word.as_bytes()))
    };
    let line = line.trim_ascii();
    match field {
        Some(field) if cause.is_data() => error!(Data, "the field `{field}`: {}", plainly(cause)),
        _ if !line.starts_with(b"{") || line == b"{" => {
            error!(Data, "the line is not a JSON object. JSON Lines has one whole object on each line")
        }
        _ if is_at("NaN") || is_at("Infinity") => error!(
            Data,
            "JSON has no NaN or Infinity. Write a finite number in a source, and null in a field that is not read; \
             or set `skip_bad_lines` to leave such lines out"
        ),
        _ => error!(Data, "the JSON is malformed at byte {}: {}", cause.column(), plainly(cause)),
    }
}

/// The cause without its place, which is always line 1, and without Rust's words.
fn plainly(cause: &serde_json::Error) -> String {
    let text = cause.to_string();
    let text = text.rsplit_once(" at line ").map_or(text.as_str(), |parts| parts.0);
    let Some((found, expected)) =
        text.strip_prefix("invalid type: ").and_then(|text| text.rsplit_once(", expected "))
    else {
        return text.replace("EOF", "the line ends");
    };
    let plain = |words| match words {
        "f32" | "f64" => "a number",
        "sequence" | "a sequence" => "an array",
        "map" => "an object",
        words if words.starts_with("string ") => "a string",
        words => words,
    };
    format!("expected {}, not {}", plain(expected), plain(found))
}

#[cold]
fn missing(line: &[u8], name: &str) -> Error {
    let object: std::collections::BTreeMap<String, IgnoredAny> =
        serde_json::from_slice(line).unwrap_or_default();
    error!(Data, "there is no field `{name}`. The fields are: {}", listed(object.keys().map(String::as_str)))
}

/// The first few names, each cut short, for a message.
pub fn listed<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let mut shown: Vec<_> = names.by_ref().take(LISTED).map(|name| format!("`{name:.60}`")).collect();
    shown.extend(names.next().map(|_| "and more".into()));
    if shown.is_empty() { "none".into() } else { shown.join(", ") }
}
