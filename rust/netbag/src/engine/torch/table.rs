//! The C functions that the engine's library exports. Both sides are compiled from this definition.
//!
//! No function keeps a pointer that it is given, and none unwinds. A model may move between threads,
//! but takes one call at a time.

use std::ffi::{CStr, c_char, c_void};
use std::path::PathBuf;
use std::ptr::null;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use serde::{Deserialize, Serialize};

use crate::data::Batch;
use crate::engine::sequences::{MicroBatch, Outputs};
use crate::engine::stack::Call;
use crate::engine::{Noise, Pass, Slot};
use crate::network::Graph;
use crate::optim::Update;

/// The one exported symbol, a [`Table`].
pub const SYMBOL: &CStr = c"NETBAG_TORCH_TABLE";

/// The runtime's version, and a number to raise with any change to the table or to what crosses it.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (table 6)\0");

/// Null for success. Otherwise an [`crate::Error`] as JSON, valid until the thread's next call.
pub type Failure = *const c_char;

pub type Handle = *mut c_void;

/// One micro-batch, and what to compute on it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Forward {
    /// The inputs, row by row, `stride` floats apart.
    pub values: *const f32,
    pub rows: usize,
    pub stride: usize,
    /// Null outside training.
    pub noise: *const Noise,
    /// Packed weights to use in place of the model's own, or null.
    pub lent: *const f32,
    /// Receives the reports, row by row.
    pub reports: *mut f32,
}

impl Forward {
    /// Points into its arguments, having checked their sizes.
    pub fn new(graph: &Graph, batch: &Batch, pass: &Pass, reports: &mut [f32]) -> Self {
        assert!(batch.width() == graph.inputs() && reports.len() == batch.rows() * graph.report_width());
        let (noise, lent) = match pass {
            Pass::Train(noise) => (std::ptr::from_ref(noise), null()),
            Pass::Evaluate | Pass::Anchor => (null(), null()),
            Pass::Lent(weights) => (null(), weights[..graph.parameter_count()].as_ptr()),
        };
        let (values, reports) = (batch.values().as_ptr(), reports.as_mut_ptr());
        Self { values, rows: batch.rows(), stride: batch.stride(), noise, lent, reports }
    }

    /// The inputs, the pass and the reports.
    ///
    /// # Safety
    /// The graph must be the one given to [`Self::new`], whose other arguments must be left alone for `'a`.
    pub unsafe fn slices<'a>(&self, graph: &Graph) -> (&'a [f32], Pass<'a>, &'a mut [f32]) {
        // SAFETY: the caller's promise.
        unsafe {
            let pass = match self.noise.as_ref() {
                Some(&noise) => Pass::Train(noise),
                None if self.lent.is_null() => Pass::Evaluate,
                None => Pass::Lent(from_raw_parts(self.lent, graph.parameter_count())),
            };
            let reports = from_raw_parts_mut(self.reports, self.rows * graph.report_width());
            (from_raw_parts(self.values, self.rows * self.stride), pass, reports)
        }
    }
}

/// Operations on tensors; copies from the host; and copies to it, each of which waits for the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Counts {
    pub operations: u64,
    pub uploads: u64,
    pub waits: u64,
}

/// The functions follow the methods of [`crate::engine::Model`]. Vectors of parameters are packed.
#[repr(C)]
pub struct Table {
    /// [`VERSION`]. It comes first in every version, and nothing else is read unless it matches.
    pub version: *const c_char,
    /// The first call. Hands back a [`Libtorch`] as JSON, valid until the thread's next call.
    pub start: unsafe extern "C" fn(json: *mut *const c_char) -> Failure,
    /// The memory that a CUDA device has free.
    pub free_bytes: unsafe extern "C" fn(device: *const c_char, &mut usize) -> Failure,
    pub counts: extern "C" fn() -> Counts,
    /// Takes a [`crate::engine::stack::StackSpec`] as JSON.
    pub create_stack: unsafe extern "C" fn(spec: *const c_char, stack: *mut Handle) -> Failure,
    pub destroy_stack: unsafe extern "C" fn(Handle),
    pub call_stack: unsafe extern "C" fn(Handle, Call) -> Failure,
    /// Takes a [`crate::engine::Spec`] as JSON.
    pub create: unsafe extern "C" fn(spec: *const c_char, model: *mut Handle) -> Failure,
    /// The only function that may run on the host's thread.
    pub destroy: unsafe extern "C" fn(Handle),
    pub forward: unsafe extern "C" fn(Handle, &Forward) -> Failure,
    pub backward: unsafe extern "C" fn(
        Handle,
        output_gradient: *const f32,
        rows: usize,
        accumulate: bool,
        then: Option<&Update>,
    ) -> Failure,
    pub sequences: unsafe extern "C" fn(Handle, &MicroBatch, Outputs) -> Failure,
    pub gradient_norm: unsafe extern "C" fn(Handle, &mut f64) -> Failure,
    pub update: unsafe extern "C" fn(Handle, &Update) -> Failure,
    pub read: unsafe extern "C" fn(Handle, Slot, values: *mut f32) -> Failure,
    /// Null clears the slot.
    pub write: unsafe extern "C" fn(Handle, Slot, values: *const f32) -> Failure,
    pub take_snapshot: unsafe extern "C" fn(Handle) -> Failure,
    pub release_batch: unsafe extern "C" fn(Handle),
}

// SAFETY: the table and the text that it points to are constants.
unsafe impl Sync for Table {}

/// What the dynamic linker bound the engine to, which may not be what it was built against.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Libtorch {
    pub path: Option<PathBuf>,
    pub version: String,
    /// The library whose matrix product libtorch calls.
    pub blas: Option<PathBuf>,
    pub cuda_devices: usize,
}
