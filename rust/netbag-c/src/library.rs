//! The library as a whole: its version, what it runs on, and the memory that it holds.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use netbag::{engine, job, memory};

use crate::abi_version::NETBAG_ABI_VERSION;
use crate::error::{netbag_error, netbag_status};
use crate::ffi;
use crate::guard::guard;
use crate::text::new_json;

/// The NETBAG_ABI_VERSION that the library was built with.
#[unsafe(no_mangle)]
pub extern "C" fn netbag_abi_version() -> u32 {
    NETBAG_ABI_VERSION
}

/// A JSON object: `version`, `instruction_set`, the default `threads`, and the state of the `torch` engine.
#[unsafe(no_mangle)]
pub extern "C" fn netbag_info(
    json: Option<&mut MaybeUninit<*mut c_char>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    guard(error, |_| {
        ffi::deliver(json, "json", || {
            new_json(&serde_json::json!({
                "version": netbag::VERSION,
                "instruction_set": netbag::kernels::instruction_set(),
                "threads": job::default_threads(),
                "torch": engine::torch::info(),
            }))
        })
    })
}

/// What all of the process's fits, ensembles, trainers and snapshots hold in arrays. A plain value.
#[repr(C)]
pub struct netbag_memory {
    live_tensors: usize,
    live_bytes: usize,
    peak_bytes: usize,
}

#[unsafe(no_mangle)]
pub extern "C" fn netbag_memory_usage(
    usage: Option<&mut MaybeUninit<netbag_memory>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    let memory::Usage { live_tensors, live_bytes, peak_bytes } = memory::usage();
    guard(error, |_| {
        ffi::deliver(usage, "usage", || Ok(netbag_memory { live_tensors, live_bytes, peak_bytes }))
    })
}

/// Lowers `peak_bytes` to `live_bytes`.
#[unsafe(no_mangle)]
pub extern "C" fn netbag_memory_reset_peak() {
    memory::reset_peak();
}
