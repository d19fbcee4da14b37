//! The table of C functions, with every cast of a pointer from the runtime and the guard against panics.
//!
//! The functions are sound when called as `netbag::engine::torch::table` starts.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::ptr::null;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use netbag::Result;
use netbag::engine::Slot;
use netbag::engine::sequences::{MicroBatch, Outputs};
use netbag::engine::stack::Call;
use netbag::engine::torch::table::{Failure, Forward, Handle, Table, VERSION};
use netbag::error::{catch_panic, silence_panics};
use netbag::optim::Update;
use serde::de::DeserializeOwned;

use crate::failure::unmasked;
use crate::model::TorchModel;
use crate::process;
use crate::stack::TorchStack;

#[unsafe(no_mangle)]
pub static NETBAG_TORCH_TABLE: Table = Table {
    version: VERSION.as_ptr().cast(),
    start,
    free_bytes,
    counts: process::counts,
    create_stack,
    destroy_stack: destroy::<TorchStack>,
    call_stack,
    create,
    destroy: destroy::<TorchModel>,
    forward,
    backward,
    sequences,
    gradient_norm,
    update,
    read,
    write,
    take_snapshot,
    release_batch,
};

/// Keeps `json` until the thread's next reply.
fn reply(json: serde_json::Result<String>) -> *const c_char {
    thread_local!(static REPLY: RefCell<CString> = RefCell::default());
    REPLY.with_borrow_mut(|reply| {
        *reply = json.ok().and_then(|json| CString::new(json).ok()).unwrap_or_default();
        reply.as_ptr()
    })
}

fn guarded(work: impl FnOnce() -> Result<()>) -> Failure {
    silence_panics();
    catch_panic(work).map_err(unmasked).map_or_else(|error| reply(serde_json::to_string(&error)), |()| null())
}

fn with_model(handle: Handle, work: impl FnOnce(&mut TorchModel) -> Result<()>) -> Failure {
    // SAFETY: the handle came from `create`, and the runtime makes one call on it at a time.
    let model = unsafe { &mut *handle.cast::<TorchModel>() };
    guarded(|| {
        process::use_threads(model.spec.threads);
        work(model)
    })
}

unsafe extern "C" fn start(json: *mut *const c_char) -> Failure {
    guarded(|| {
        let libtorch = reply(serde_json::to_string(&process::start()?));
        // SAFETY: the runtime gives a place for the reply.
        unsafe { json.write(libtorch) };
        Ok(())
    })
}

unsafe extern "C" fn free_bytes(device: *const c_char, bytes: &mut usize) -> Failure {
    // SAFETY: the runtime gives a C string.
    let device = unsafe { CStr::from_ptr(device) }.to_string_lossy();
    guarded(|| process::free_bytes(&device).map(|free| *bytes = free))
}

unsafe extern "C" fn create(spec: *const c_char, model: *mut Handle) -> Failure {
    // SAFETY: the arguments are passed on as they came.
    unsafe { create_by(TorchModel::new, spec, model) }
}

unsafe extern "C" fn create_stack(spec: *const c_char, stack: *mut Handle) -> Failure {
    // SAFETY: the arguments are passed on as they came.
    unsafe { create_by(TorchStack::new, spec, stack) }
}

unsafe fn create_by<S: DeserializeOwned, M>(
    new: fn(S) -> Result<M>,
    spec: *const c_char,
    model: *mut Handle,
) -> Failure {
    guarded(|| {
        // SAFETY: the runtime gives a C string.
        let spec = serde_json::from_slice(unsafe { CStr::from_ptr(spec) }.to_bytes()).map_err(|cause| {
            error!(
                Engine,
                "the torch engine cannot read this network ({cause}): build it again with this netbag"
            )
        })?;
        let made = Box::new(new(spec)?);
        // SAFETY: the runtime gives a place for the handle.
        unsafe { model.write(Box::into_raw(made).cast()) };
        Ok(())
    })
}

unsafe extern "C" fn destroy<M>(handle: Handle) {
    // SAFETY: the handle came from creating an `M`, and the runtime does not use it again.
    let model = unsafe { Box::from_raw(handle.cast::<M>()) };
    let _ = catch_panic(|| {
        drop(model);
        process::return_memory();
        Ok(())
    });
}

unsafe extern "C" fn call_stack(handle: Handle, call: Call) -> Failure {
    // SAFETY: the handle came from `create_stack`, and the runtime makes one call on it at a time.
    let stack = unsafe { &mut *handle.cast::<TorchStack>() };
    guarded(|| catch_panic(|| stack.call(call)).inspect_err(|_| process::return_memory()))
}

unsafe extern "C" fn forward(handle: Handle, micro_batch: &Forward) -> Failure {
    with_model(handle, |model| {
        // SAFETY: the runtime sized each buffer from the same graph.
        let (values, pass, reports) = unsafe { micro_batch.slices(&model.spec.graph) };
        model.forward(values, micro_batch.stride, pass, reports)
    })
}

unsafe extern "C" fn backward(
    handle: Handle,
    output_gradient: *const f32,
    rows: usize,
    accumulate: bool,
    then: Option<&Update>,
) -> Failure {
    with_model(handle, |model| {
        // SAFETY: the runtime sized the gradient from the same graph.
        let gradient = unsafe { from_raw_parts(output_gradient, rows * model.spec.graph.outputs()) };
        model.backward(gradient, accumulate, then)
    })
}

unsafe extern "C" fn sequences(handle: Handle, micro_batch: &MicroBatch, outputs: Outputs) -> Failure {
    with_model(handle, |model| model.sequences(micro_batch, outputs))
}

unsafe extern "C" fn gradient_norm(handle: Handle, norm: &mut f64) -> Failure {
    with_model(handle, |model| model.gradient_norm().map(|value| *norm = value))
}

unsafe extern "C" fn update(handle: Handle, update: &Update) -> Failure {
    with_model(handle, |model| model.update(update))
}

unsafe extern "C" fn read(handle: Handle, slot: Slot, values: *mut f32) -> Failure {
    with_model(handle, |model| {
        // SAFETY: the runtime gives room for every parameter.
        model.read(slot, unsafe { from_raw_parts_mut(values, model.spec.graph.parameter_count()) })
    })
}

unsafe extern "C" fn write(handle: Handle, slot: Slot, values: *const f32) -> Failure {
    with_model(handle, |model| {
        let count = model.spec.graph.parameter_count();
        // SAFETY: the runtime gives null or every parameter.
        model.write(slot, (!values.is_null()).then(|| unsafe { from_raw_parts(values, count) }))
    })
}

unsafe extern "C" fn take_snapshot(handle: Handle) -> Failure {
    with_model(handle, TorchModel::take_snapshot)
}

unsafe extern "C" fn release_batch(handle: Handle) {
    with_model(handle, |model| {
        model.release_batch();
        Ok(())
    });
}
