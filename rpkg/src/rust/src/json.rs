//! R's lists as the runtime's JSON, and back.

use extendr_api::prelude::{Attributes, List, Rbool, Robj, Rstr, Strings};
use extendr_api::{CanBeNA, Logicals};
use netbag::config::Given;
use netbag::{Error, Kind, Result, bail, ensure, error, memory};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::view::{Elements, NA_INTEGER, View};

/// Reads options from a named list, in which NULL means absent. A matrix is an array of its columns.
pub fn parse<T: DeserializeOwned>(list: View) -> Result<T> {
    object(list, 0)?.read()
}

fn object(list: View, depth: usize) -> Result<Given> {
    let fields = list.names().texts().zip(list.items()).filter(|(_, value)| value.given().is_some());
    let field = |(key, value): (Option<String>, _)| {
        let key = key.unwrap_or_default();
        given(value, &key, depth + 1).map(|value| (key, value))
    };
    fields.map(field).collect::<Result<_>>().map(Given::Object)
}

fn given(value: View, key: &str, depth: usize) -> Result<Given> {
    Given::check_depth(depth)?;
    ensure!(!value.inherits("factor"), Option, "`{key}` cannot be a factor: use as.character() or a number");
    value.check_is_plain(key).map_err(|error| Error::new(Kind::Option, error.message))?;
    let elements = value.elements();
    match elements {
        Elements::List if value.names().given().is_some() => return object(value, depth),
        Elements::List => {
            return memory::try_collect(value.items().map(|item| given(item, "", depth + 1)))
                .map(Given::Array);
        }
        Elements::Null | Elements::Bytes(_) | Elements::Other => {
            bail!(Option, "`{key}` must hold numbers, strings or lists")
        }
        _ => {}
    }
    let texts: Vec<_> = value.texts().collect();
    let scalar = |at: usize| {
        let scalar = match elements {
            Elements::Logicals(values) => (values[at] != NA_INTEGER).then(|| Value::from(values[at] != 0)),
            Elements::Integers(values) => (values[at] != NA_INTEGER).then(|| Value::from(values[at])),
            Elements::Doubles(values) => number(values[at]),
            _ => texts[at].as_deref().map(Value::from),
        };
        scalar.map(Given::Scalar).ok_or_else(|| error!(Option, "`{key}` cannot be NA"))
    };
    let array = |run: std::ops::Range<usize>| memory::try_collect(run.map(scalar)).map(Given::Array);
    match value.shape() {
        Some((rows, columns)) => {
            memory::try_collect((0..columns).map(|at| array(at * rows..(at + 1) * rows))).map(Given::Array)
        }
        None if value.len() == 1 => scalar(0),
        None => array(0..value.len()),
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
