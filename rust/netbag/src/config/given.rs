//! Options as a host gives them, and reading them into types. An error names the option, in a user's words.

use std::fmt;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Expected, IntoDeserializer, MapAccess, SeqAccess, Unexpected,
    Visitor,
};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::hints;
use crate::Result;

/// The deepest that objects and arrays may lie inside each other. Reading them takes stack, which may be the host's.
const MOST_NESTING: usize = 64;

/// JSON that keeps a repeated key, so that it can be refused.
pub enum Given {
    Scalar(Value),
    Array(Vec<Given>),
    Object(Vec<(String, Given)>),
}

/// Parses a JSON object of options.
pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    ensure!(json.trim_start().starts_with('{'), Option, "options must be one JSON object");
    let mut reader = serde_json::Deserializer::from_str(json);
    match AtDepth(0).deserialize(&mut reader).and_then(|given| reader.end().map(|()| given)) {
        Ok(given) => given.read(),
        Err(cause) if cause.is_data() => Err(too_deep()),
        Err(cause) => bail!(Option, "the options are not valid JSON: {cause}"),
    }
}

impl Given {
    pub fn check_depth(depth: usize) -> Result<()> {
        if depth > MOST_NESTING { Err(too_deep()) } else { Ok(()) }
    }

    pub fn read<T: DeserializeOwned>(self) -> Result<T> {
        serde_path_to_error::deserialize(self).map_err(|failure| match (failure.path(), failure.inner()) {
            (path, fault)
                if path.iter().len() == 0 || fault.0.starts_with(&format!("unknown option `{path}`")) =>
            {
                error!(Option, "{fault}")
            }
            (path, fault) => error!(Option, "`{path}`: {fault}"),
        })
    }
}

fn too_deep() -> crate::Error {
    error!(
        Option,
        "the options are nested more than {MOST_NESTING} deep, which is about 20 residual blocks inside each other: \
         put blocks side by side in a sequential one"
    )
}

/// R has no scalars, so one value may stand for a vector of one. [`Given`] sees to that, except inside a tagged enum,
/// where serde hides the field's type from it. There, a vector needs `deserialize_with = "one_or_more"`.
pub fn one_or_more<'de, D: Deserializer<'de>, T: Deserialize<'de>>(source: D) -> Result<T, D::Error> {
    T::deserialize(AtDepth(0).deserialize(source)?).map_err(de::Error::custom)
}

#[derive(Clone, Copy)]
struct AtDepth(usize);

impl AtDepth {
    fn inner<E: de::Error>(self) -> Result<Self, E> {
        Given::check_depth(self.0 + 1).map(|()| Self(self.0 + 1)).map_err(E::custom)
    }
}

impl<'de> DeserializeSeed<'de> for AtDepth {
    type Value = Given;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Given, D::Error> {
        source.deserialize_any(self)
    }
}

macro_rules! visit_scalars {
    ($($method:ident $type:ty),+) => {
        $(fn $method<E>(self, value: $type) -> Result<Given, E> { Ok(Given::Scalar(value.into())) })+
    };
}

impl<'de> Visitor<'de> for AtDepth {
    type Value = Given;

    visit_scalars!(visit_bool bool, visit_i64 i64, visit_u64 u64, visit_f64 f64, visit_str &str);

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Given, E> {
        Ok(Given::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Given, A::Error> {
        let inner = self.inner()?;
        std::iter::from_fn(|| items.next_element_seed(inner).transpose())
            .collect::<Result<_, _>>()
            .map(Given::Array)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Given, A::Error> {
        let inner = self.inner()?;
        let field = || fields.next_entry_seed(std::marker::PhantomData, inner).transpose();
        std::iter::from_fn(field).collect::<Result<_, _>>().map(Given::Object)
    }
}

impl<'de> Deserializer<'de> for Given {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self {
            Self::Array(items) => SeqDeserializer::new(items.into_iter()).deserialize_any(visitor),
            Self::Object(fields) => MapDeserializer::new(fields.into_iter()).deserialize_any(visitor),
            Self::Scalar(Value::Bool(flag)) => visitor.visit_bool(flag),
            Self::Scalar(Value::String(text)) => visitor.visit_string(text),
            Self::Scalar(scalar) => match (scalar.as_u64(), scalar.as_i64(), scalar.as_f64()) {
                (Some(number), ..) => visitor.visit_u64(number),
                (_, Some(number), _) => visitor.visit_i64(number),
                (.., Some(number)) => visitor.visit_f64(number),
                _ => visitor.visit_unit(),
            },
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if let Self::Scalar(Value::Null) = self { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if let Self::Scalar(_) = self { Self::Array(vec![self]) } else { self }.deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Fault> {
        let Self::Scalar(Value::String(choice)) = self else {
            return Err(Fault("expected one string".to_owned()));
        };
        visitor.visit_enum(choice.into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct
        tuple tuple_struct map struct identifier ignored_any
    }
}

impl IntoDeserializer<'_, Fault> for Given {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

#[derive(Debug)]
pub struct Fault(String);

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Fault {}

impl de::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(message.to_string())
    }

    fn invalid_type(given: Unexpected, wanted: &dyn Expected) -> Self {
        let given = if given == Unexpected::Unit { Unexpected::Other("null") } else { given };
        Self(format!("invalid type: {given}, expected {}", in_words(&wanted.to_string())))
    }

    fn invalid_value(given: Unexpected, wanted: &dyn Expected) -> Self {
        Self(format!("invalid value: {given}, expected {}", in_words(&wanted.to_string())))
    }

    fn unknown_field(given: &str, known: &[&str]) -> Self {
        Self(format!("unknown option `{given}`{}", hints::advice(given, known)))
    }

    fn unknown_variant(given: &str, known: &[&str]) -> Self {
        Self(format!("unknown choice `{given}`{}", hints::advice(given, known)))
    }
}

/// Rust's types would mean nothing to a user.
fn in_words(wanted: &str) -> &str {
    match wanted {
        "usize" | "u64" | "u32" => "a whole number of at least 0",
        "i64" => "a whole number",
        "f64" => "a finite number",
        "variant identifier" => r#"one block: put several in a "sequential" one"#,
        other => other,
    }
}
