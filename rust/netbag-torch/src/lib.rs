//! netbag's torch engine: the only code that links libtorch.
//!
//! The runtime loads this library on first use, and calls it through [`exports::NETBAG_TORCH_TABLE`].
//! Activations are stored feature by feature, as (width, rows), which is how dropout masks are drawn.
//! A stack's have the shape (members, width, rows).

#[macro_use]
extern crate netbag;

mod allocator;
mod dropout;
mod exports;
mod failure;
mod formula;
mod host;
mod low_rank;
mod model;
mod operations;
mod passes;
mod precision;
mod process;
mod sequence;
mod slots;
mod stack;
mod update;
