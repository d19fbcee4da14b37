//! Making ensembles: fitting, growing, merging, and their files.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use netbag::Result;
use netbag::ensemble::{Ensemble, TableInput, Tables};
use netbag::job::{FloatMode, Job};
use serde::de::DeserializeOwned;

use crate::data::{netbag_data, with_fit_data};
use crate::error::{netbag_error, netbag_status};
use crate::ffi;
use crate::fit::{self, Handle, deliver};
use crate::guard::guard;
use crate::progress::{netbag_monitor, watched};
use crate::text::new_json;

/// A fitted ensemble.
///
/// Owner: the caller, until netbag_ensemble_free.
/// Lifetime: independent of the data, and of any ensemble that it was grown or merged from.
/// Threads: it never changes, so any number of threads may use it at once.
pub struct netbag_ensemble(pub Ensemble);

impl Handle for netbag_ensemble {
    type Data = Tables;

    const NAME: &'static str = "ensemble";

    fn new(fit: Ensemble) -> Self {
        Self(fit)
    }

    fn fit(&self) -> &Ensemble {
        &self.0
    }
}

/// # Safety
/// As for [`ffi::json`].
unsafe fn with_input<O: DeserializeOwned + Default, T>(
    (data, ahead): (Option<&netbag_data>, Option<&netbag_data>),
    (json, name): (*const c_char, &str),
    (monitor, mode): (Option<&netbag_monitor>, &FloatMode),
    work: impl FnOnce(TableInput, &O, Job) -> Result<T>,
) -> Result<T> {
    // SAFETY: promised by the caller.
    let options = unsafe { ffi::json(json, name) }?;
    with_fit_data(data, ahead, |data, ahead| {
        watched(monitor, mode, |job| work(TableInput { ahead, ..data.into() }, &options, job))
    })
}

/// Fits an ensemble. Without a `seed` in the options, the seed is 0. Several fits may run at once.
///
/// `ahead` is NULL, or the rows to predict when `control.keep` is "predictions".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_ensemble_fit(
    data: Option<&netbag_data>,
    ahead: Option<&netbag_data>,
    options: *const c_char,
    monitor: Option<&netbag_monitor>,
    ensemble: Option<&mut MaybeUninit<*mut netbag_ensemble>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    let fit = |input: TableInput, options: &_, job: Job| Ensemble::fit(input, options, 0, job);
    guard(error, |mode| {
        // SAFETY: the header's contract.
        let fit = || unsafe { with_input((data, ahead), (options, "options"), (monitor, mode), fit) };
        deliver(ensemble, "ensemble", fit)
    })
}

/// The workers, micro-batches and bytes that the same netbag_ensemble_fit would use, as a JSON object.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_ensemble_plan(
    data: Option<&netbag_data>,
    ahead: Option<&netbag_data>,
    options: *const c_char,
    monitor: Option<&netbag_monitor>,
    json: Option<&mut MaybeUninit<*mut c_char>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    guard(error, |mode| {
        // SAFETY: the header's contract.
        let plan = || unsafe {
            with_input((data, ahead), (options, "options"), (monitor, mode), |input, options, job| {
                Ensemble::plan(input, options, job)
            })
        };
        ffi::deliver(json, "json", || new_json(&plan()?))
    })
}

/// Makes a new ensemble with `times` more members. `data` and `ahead` must be those of the fit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_ensemble_grow(
    ensemble: *const netbag_ensemble,
    data: Option<&netbag_data>,
    ahead: Option<&netbag_data>,
    times: usize,
    control: *const c_char,
    monitor: Option<&netbag_monitor>,
    grown: Option<&mut MaybeUninit<*mut netbag_ensemble>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    guard(error, |mode| {
        // SAFETY: the header's contract.
        deliver(grown, "grown", || unsafe {
            let ensemble = ffi::hold(ensemble, "ensemble")?;
            with_input((data, ahead), (control, "control"), (monitor, mode), |input, control, job| {
                ensemble.0.grow(input, times, control, job)
            })
        })
    })
}

/// Joins `count` fits of the same data and options. They must differ in `seed` or `first_member`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_ensemble_merge(
    parts: *const *const netbag_ensemble,
    count: usize,
    merged: Option<&mut MaybeUninit<*mut netbag_ensemble>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    // SAFETY: the header's contract.
    guard(error, |_| unsafe { fit::merge(parts, count, merged) })
}

/// Writes a model file, which R reads too. A failure leaves any old file whole.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_ensemble_save(
    ensemble: *const netbag_ensemble,
    path: *const c_char,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    // SAFETY: the header's contract.
    guard(error, |_| unsafe { fit::save(ensemble, path) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_ensemble_load(
    path: *const c_char,
    ensemble: Option<&mut MaybeUninit<*mut netbag_ensemble>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    // SAFETY: the header's contract.
    guard(error, |_| unsafe { fit::load(path, ensemble) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_ensemble_free(ensemble: *mut netbag_ensemble) {
    // SAFETY: the header's contract.
    unsafe { ffi::free_handle(ensemble) }
}
