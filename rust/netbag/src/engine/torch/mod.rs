//! The runtime's side of the torch engine, which is a shared library of its own (`rust/netbag-torch`).

mod footprint;
mod loader;
mod process;
mod proxy;
mod segments;
mod sequence_footprint;
pub mod table;

pub use footprint::footprint;
pub use loader::{ENGINE_VARIABLE, Info, info};
pub use process::library_holding;
pub use segments::Segments;
pub use table::Libtorch;

use std::ffi::CString;

use super::stack::{Stack, StackSpec};
use super::{Model, Spec};
use crate::Result;
use crate::job::Job;

/// Loads the engine, if this is its first use. Never call it on the host's thread.
pub fn model(spec: &Spec) -> Result<Box<dyn Model>> {
    Ok(Box::new(proxy::Proxy::new(loader::table()?, spec)?))
}

/// As [`model`]. A stack stays on the thread that made it.
pub fn stack(spec: &StackSpec) -> Result<Box<dyn Stack>> {
    Ok(Box::new(proxy::StackProxy::new(loader::table()?, spec)?))
}

/// What libtorch has done for all threads since the first time that this was asked. Tests read it.
pub fn counts() -> Result<table::Counts> {
    Ok((loader::table()?.counts)())
}

/// The memory that a CUDA device has free, or the reason that it cannot be used.
pub fn free_bytes(device: &str) -> Result<usize> {
    let device = CString::new(device).map_err(|_| error!(Option, "`device` has a zero byte"))?;
    Job::default().run(1, |_| {
        let mut bytes = 0;
        // SAFETY: the name is a C string.
        unsafe { proxy::outcome((loader::table()?.free_bytes)(device.as_ptr(), &mut bytes)) }.map(|()| bytes)
    })
}
