//! What ensembles and sequence models both do. Each `unsafe` function here relies on the header's contract.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use netbag::fit::{Data, Fit, HISTORY_COLUMNS};
use netbag::{Result, memory};

use crate::ffi;

pub type Place<'a, H> = Option<&'a mut MaybeUninit<*mut H>>;

/// The type of a handle to a fit.
pub trait Handle: Sized {
    type Data: Data;

    /// What the header calls the argument.
    const NAME: &'static str;

    fn new(fit: Fit<Self::Data>) -> Self;

    fn fit(&self) -> &Fit<Self::Data>;
}

pub fn deliver<H: Handle>(
    place: Place<H>,
    name: &str,
    make: impl FnOnce() -> Result<Fit<H::Data>>,
) -> Result<()> {
    ffi::deliver(place, name, || make().map(H::new).map(ffi::new_handle))
}

pub unsafe fn merge<H: Handle>(parts: *const *const H, count: usize, merged: Place<H>) -> Result<()> {
    // SAFETY: the contract, and an optional reference is laid out as a pointer.
    let parts = unsafe { ffi::array(parts.cast::<Option<&H>>(), count, "parts") }?;
    let parts =
        parts.iter().enumerate().map(|(at, &part)| ffi::required(part, &format!("parts[{at}]")).map(H::fit));
    let parts = memory::try_collect(parts)?;
    deliver(merged, "merged", || Fit::merge(&parts))
}

pub unsafe fn save<H: Handle>(handle: *const H, path: *const c_char) -> Result<()> {
    // SAFETY: the contract.
    unsafe { ffi::hold(handle, H::NAME)?.fit().save(ffi::path(path)?) }
}

pub unsafe fn load<H: Handle>(path: *const c_char, place: Place<H>) -> Result<()> {
    // SAFETY: the contract.
    deliver(place, H::NAME, || Fit::load(unsafe { ffi::path(path) }?))
}

pub unsafe fn history<H: Handle>(handle: *const H, output: *mut f64, length: usize) -> Result<()> {
    // SAFETY: the contract.
    let (handle, output) = unsafe { (ffi::hold(handle, H::NAME)?, ffi::buffer(output, length)?) };
    let output = ffi::room_for(output, handle.fit().history().count() * HISTORY_COLUMNS.len())?;
    output.iter_mut().zip(handle.fit().history().flatten()).for_each(|(slot, value)| *slot = value);
    Ok(())
}
