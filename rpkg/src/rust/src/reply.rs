//! What a request gives back: a small value, and perhaps a large payload.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use extendr_api::CanBeNA;
use extendr_api::prelude::Robj;
use netbag::error::catch_panic;
use netbag::sequence::Generated;
use netbag::store::Writer;
use netbag::train::Trainer;
use netbag::{Result, error, memory};
use serde::Serialize;
use serde_json::{Value, json};

use crate::json::to_r;

pub type SharedTrainer = Arc<Mutex<Trainer>>;

/// R allocates a payload's vector, since that can fail with a jump.
pub enum Payload {
    File(Writer),
    /// A file and its size. It is read straight into R, so that it is in memory once.
    Stored(PathBuf, usize),
    Bytes(Vec<u8>),
    Numbers(Vec<f64>),
    Trainer(SharedTrainer),
}

impl Payload {
    pub fn with_nan_as_na(mut numbers: Vec<f64>) -> Self {
        numbers.iter_mut().filter(|number| number.is_nan()).for_each(|number| *number = f64::na());
        Self::Numbers(numbers)
    }
}

pub struct Reply {
    pub value: Value,
    pub payload: Option<Payload>,
}

impl Reply {
    pub fn of(value: &impl Serialize) -> Result<Self> {
        let value = serde_json::to_value(value).map_err(|cause| error!(Internal, "{cause}"))?;
        Ok(Self { value, payload: None })
    }

    pub fn with(value: &impl Serialize, payload: Payload) -> Result<Self> {
        Ok(Self { payload: Some(payload), ..Self::of(value)? })
    }

    /// Texts are the value. Tokens are the payload, end to end, with their lengths as the value.
    pub fn of_generated(generated: Generated) -> Result<Self> {
        match generated {
            Generated::Texts(texts) => Self::of(&texts),
            Generated::Tokens(rows) => {
                let lengths = memory::collect(rows.iter().map(Vec::len))?;
                let mut tokens = memory::with_capacity(lengths.iter().sum())?;
                tokens.extend(rows.into_iter().flatten().map(f64::from));
                Self::with(&lengths, Payload::Numbers(tokens))
            }
        }
    }
}

/// Runs `work`, and gives R its value or a description of its failure.
pub fn guarded(work: impl FnOnce() -> Result<Robj>) -> Robj {
    catch_panic(work).unwrap_or_else(|error| to_r(&json!({ "failure": error })))
}
