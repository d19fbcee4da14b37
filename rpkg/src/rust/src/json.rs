//! R's lists as the runtime's JSON, and back.

use extendr_api::prelude::{Attributes, List, Rbool, Robj, Rstr, Strings};
use extendr_api::{CanBeNA, Logicals};
use netbag::{Error, Kind, Result, bail, config, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::view::{Elements, NA_INTEGER, View};

/// R has no scalars, so these are the keys whose value is an array even when it has one element.
const ARRAYS: [&str; 10] = [
    "coefficient",
    "coefficient_units",
    "columns",
    "groups",
    "head",
    "hidden_units",
    "proportions",
    "quantile_levels",
    "shared",
    "variables",
];

/// Reads options from a named list, in which NULL means absent. A matrix is an array of its columns.
pub fn parse<T: DeserializeOwned>(list: View) -> Result<T> {
    let mut json = String::new();
    write_object(list, 0, &mut json)?;
    config::parse(&json)
}

fn write_object(list: View, depth: usize, json: &mut String) -> Result<()> {
    let fields = list.names().texts().zip(list.items()).filter(|(_, value)| value.given().is_some());
    // An mLSTM has one layer, so its `hidden_units` is one number.
    let has_arrays = list.get("type").texts().next().flatten().as_deref() != Some("mlstm");
    write_all(fields, ['{', '}'], json, |(key, value), json| {
        let key = key.unwrap_or_default();
        json.push_str(&format!("{}:", Value::from(key.as_str())));
        write(value, &key, has_arrays && ARRAYS.contains(&key.as_str()), depth + 1, json)
    })
}

fn write_all<T>(
    items: impl Iterator<Item = T>,
    [open, close]: [char; 2],
    json: &mut String,
    mut write_one: impl FnMut(T, &mut String) -> Result<()>,
) -> Result<()> {
    json.push(open);
    for (at, item) in items.enumerate() {
        json.push_str(if at > 0 { "," } else { "" });
        write_one(item, json)?;
    }
    json.push(close);
    Ok(())
}

fn write(value: View, key: &str, is_array: bool, depth: usize, json: &mut String) -> Result<()> {
    ensure!(depth <= config::MOST_NESTING, Option, "{}", config::too_deep());
    ensure!(!value.inherits("factor"), Option, "`{key}` cannot be a factor: use as.character() or a number");
    value.check_is_plain(key).map_err(|error| Error::new(Kind::Option, error.message))?;
    let elements = value.elements();
    match elements {
        Elements::List if value.names().given().is_some() => return write_object(value, depth, json),
        Elements::List => {
            return write_all(value.items(), ['[', ']'], json, |item, json| {
                write(item, "", false, depth + 1, json)
            });
        }
        Elements::Null | Elements::Bytes(_) | Elements::Other => {
            bail!(Option, "`{key}` must hold numbers, strings or lists")
        }
        _ => {}
    }
    let texts: Vec<_> = value.texts().collect();
    let write_scalar = |at: usize, json: &mut String| {
        let scalar = match elements {
            Elements::Logicals(values) => (values[at] != NA_INTEGER).then(|| Value::from(values[at] != 0)),
            Elements::Integers(values) => (values[at] != NA_INTEGER).then(|| Value::from(values[at])),
            Elements::Doubles(values) => number(values[at]),
            _ => texts[at].as_deref().map(Value::from),
        };
        let Some(scalar) = scalar else { bail!(Option, "`{key}` cannot be NA") };
        json.push_str(&scalar.to_string());
        Ok(())
    };
    let write_run =
        |run: std::ops::Range<usize>, json: &mut String| write_all(run, ['[', ']'], json, write_scalar);
    match value.shape() {
        Some((rows, columns)) => {
            write_all(0..columns, ['[', ']'], json, |at, json| write_run(at * rows..(at + 1) * rows, json))
        }
        None if value.len() == 1 && !is_array => write_scalar(0, json),
        None => write_run(0..value.len(), json),
    }
}

/// R writes whole numbers as doubles, and JSON has no infinity.
fn number(value: f64) -> Option<Value> {
    match value {
        _ if value.is_nan() => None,
        f64::INFINITY => Some("Inf".into()),
        f64::NEG_INFINITY => Some("-Inf".into()),
        _ if value as i64 as f64 == value => Some((value as i64).into()),
        _ => Some(value.into()),
    }
}

/// An array of scalars becomes a vector, with NA for null, and an array of objects a list of columns.
pub fn to_r(value: &Value) -> Robj {
    match value {
        Value::Null => ().into(),
        Value::Object(fields) => named(fields, |_, value| to_r(value)),
        Value::Array(items) => array_to_r(&Vec::from_iter(items)),
        scalar => array_to_r(&[scalar]),
    }
}

fn named(fields: &Map<String, Value>, convert: impl Fn(&str, &Value) -> Robj) -> Robj {
    let mut list = List::from_values(fields.iter().map(|(key, value)| convert(key, value)));
    list.set_names(fields.keys().map(String::as_str)).expect("there is a name for each element");
    list.into()
}

fn array_to_r(items: &[&Value]) -> Robj {
    let all = |is: fn(&Value) -> bool| items.iter().all(|item| item.is_null() || is(item));
    if all(Value::is_number) {
        return Vec::from_iter(items.iter().map(|item| item.as_f64().unwrap_or(f64::na()))).into();
    }
    if all(Value::is_boolean) {
        return Logicals::from_values(
            items.iter().map(|item| item.as_bool().map_or(Rbool::na(), Rbool::from)),
        )
        .into();
    }
    if all(Value::is_string) {
        // R's strings cannot hold a zero, which a name from another host may.
        let text = |item: &&Value| item.as_str().map(|text| text.replace('\0', "<00>"));
        return Strings::from_values(items.iter().map(|item| text(item).map_or(Rstr::na(), Rstr::from)))
            .into();
    }
    match items[0].as_object() {
        Some(first)
            if items.iter().all(|item| item.as_object().is_some_and(|item| item.keys().eq(first.keys()))) =>
        {
            named(first, |key, _| array_to_r(&Vec::from_iter(items.iter().map(|item| &item[key]))))
        }
        _ => List::from_values(items.iter().map(|item| to_r(item))).into(),
    }
}
