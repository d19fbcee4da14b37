//! Trains bootstrapped ensembles of neural networks for host languages.
//!
//! A host lends plain arrays ([`data::Table`]) and gets back plain numbers. Each module uses only
//! those declared before it; `docs/architecture.md` says what each is for.

#[macro_use]
pub mod error;

pub mod rng;

mod processor;

pub mod memory;

pub mod stats;

pub mod job;

pub mod store;

pub mod data;

pub mod resample;

pub mod network;

#[macro_use]
pub mod formula;

pub mod family;

pub mod optim;

pub mod config;

mod migrate;

pub mod kernels;

pub mod engine;

pub mod train;

pub mod fit;

pub mod ensemble;

pub mod sequence;

pub use bytes::Bytes;
pub use error::{Error, Kind, Result};

/// The version of the runtime.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
