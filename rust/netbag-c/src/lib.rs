//! The C ABI: a thin layer over the runtime, with one module for each object.
//!
//! The doc comments of exported items become `include/netbag.h`. That header's opening comment, kept
//! in `header/cbindgen.toml`, is the contract that every `unsafe` function here relies on.

#![expect(non_camel_case_types, reason = "types have the names that C sees")]

#[macro_use]
extern crate netbag;

mod abi_version;
mod ffi;
mod fit;
mod guard;

mod error;

mod text;

mod library;

mod data;

mod progress;

mod ensemble;

mod predict;

mod report;

mod trainer;

mod step;

mod weights;

mod source;

mod generated;

mod sequence_model;

mod sequence_step;
