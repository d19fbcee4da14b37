//! A verb and R's list of arguments, as a typed request. It is read on R's thread, and needs no R to run.

use std::path::PathBuf;

use netbag::config::{Control, Options};
use netbag::ensemble::{EffectsQuery, ImportanceQuery, Query, Transformation};
use netbag::sequence::Decoding;
use netbag::{Bytes, Result, bail};

use crate::json::parse;
use crate::view::{Elements, View};

pub trait Argument<'a>: Sized {
    /// Reads the element of this name in a list.
    fn read(list: View<'a>, name: &str) -> Result<Self>;
}

/// Defines an enum with a variant for each verb. Each field is the argument of its name.
macro_rules! requests {
    ($name:ident { $($(#[$doc:meta])* $verb:literal => $variant:ident { $($field:ident: $type:ty),* $(,)? },)+ }) => {
        #[allow(clippy::large_enum_variant)]
        pub enum $name<'a> {
            $($(#[$doc])* $variant { $($field: $type),* },)+
        }

        impl<'a> $name<'a> {
            /// None for a verb that is not among these.
            pub fn read(verb: &str, list: crate::view::View<'a>) -> netbag::Result<Option<Self>> {
                Ok(Some(match verb {
                    $($verb => Self::$variant { $($field: crate::request::Argument::read(list, stringify!($field))?),* },)+
                    _ => return Ok(None),
                }))
            }
        }
    };
}

/// Says how some types are read from the element of a name in a list.
macro_rules! arguments {
    ($list:ident, $name:ident: $($($type:ty),+ => $read:expr;)+) => {$($(
        impl<'a> crate::request::Argument<'a> for $type {
            fn read($list: crate::view::View<'a>, $name: &str) -> netbag::Result<Self> {
                $read
            }
        }
    )+)+};
}

arguments! {
    list, name:
    bool => Ok(list.get(name).flag());
    usize => list.count(name);
    f64 => list.number(name);
    String => list.text(name);
    PathBuf => list.text(name).map(PathBuf::from);
    Transformation => netbag::config::Given::Scalar(list.text(name)?.into()).read();
    Options, Control, Query, EffectsQuery, ImportanceQuery, Decoding => parse(list.get(name));
    Raw<'a> => Raw::of(list.get(name));
    Vec<Raw<'a>> => list.get(name).items().map(Raw::of).collect();
}

impl<'a, T: Argument<'a>> Argument<'a> for Option<T> {
    fn read(list: View<'a>, name: &str) -> Result<Self> {
        list.get(name).given().map(|_| T::read(list, name)).transpose()
    }
}

/// A raw vector that holds a model.
#[derive(Clone, Copy)]
pub struct Raw<'a>(pub &'a [u8]);

impl<'a> Raw<'a> {
    pub fn of(vector: View<'a>) -> Result<Self> {
        let Elements::Bytes(bytes) = vector.elements() else {
            bail!(Format, "the object is damaged: it does not hold a model's bytes")
        };
        Ok(Self(bytes))
    }

    /// The bytes without a copy, for a model's arrays to share.
    ///
    /// # Safety
    /// Nothing may read them after `'a`. A reply may hold them, since its task holds the arguments as long.
    pub unsafe fn shared(self) -> Bytes {
        // SAFETY: the caller's promise.
        Bytes::from_static(unsafe { &*std::ptr::from_ref(self.0) })
    }
}
