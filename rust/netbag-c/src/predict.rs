//! An ensemble's predictions, and their columns.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use netbag::Result;
use netbag::ensemble::{Output, RowsAsked};
use netbag::job::Job;

use crate::data::netbag_data;
use crate::ensemble::netbag_ensemble;
use crate::error::{netbag_error, netbag_status};
use crate::ffi;
use crate::guard::guard;
use crate::progress::{netbag_monitor, watched};
use crate::text::new_json;

/// # Safety
/// The header's contract.
unsafe fn answer(
    ensemble: *const netbag_ensemble,
    source: RowsAsked,
    query: *const c_char,
    (output, length): (*mut f64, usize),
    job: Job,
) -> Result<Vec<String>> {
    // SAFETY: promised by the caller.
    let (ensemble, query, output) = unsafe {
        (ffi::hold(ensemble, "ensemble")?, ffi::json(query, "query")?, ffi::buffer(output, length)?)
    };
    ensemble.0.predict(source, &query, Output::RowMajor(output), job)
}

/// Predicts new rows, and writes netbag_ensemble_width numbers for each, row by row.
///
/// The default `query` gives the mean of each outcome, or the position of the likeliest class, from 0.
/// `warnings` may be NULL. It gets NULL, or a JSON array of sentences, such as for levels new to the model.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_ensemble_predict(
    ensemble: *const netbag_ensemble,
    rows: Option<&netbag_data>,
    query: *const c_char,
    monitor: Option<&netbag_monitor>,
    output: *mut f64,
    length: usize,
    warnings: Option<&mut MaybeUninit<*mut c_char>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    guard(error, |mode| {
        let sentences = ffi::required(rows, "rows")?.with_rows(|rows| {
            // SAFETY: the header's contract.
            watched(monitor, mode, |job| unsafe {
                answer(ensemble, RowsAsked::New(rows), query, (output, length), job)
            })
        })?;
        if let Some(warnings) = warnings {
            warnings.write(if sentences.is_empty() { std::ptr::null_mut() } else { new_json(&sentences)? });
        }
        Ok(())
    })
}

/// Predicts each row of the training data from the members that left it out, or gives NaN if none did.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_ensemble_predict_out_of_bag(
    ensemble: *const netbag_ensemble,
    query: *const c_char,
    output: *mut f64,
    length: usize,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    guard(error, |_| {
        // SAFETY: the header's contract.
        unsafe { answer(ensemble, RowsAsked::OutOfBag, query, (output, length), Job::default()) }.map(drop)
    })
}

/// Predicts the rows that the fit was given as `ahead`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_ensemble_predict_kept(
    ensemble: *const netbag_ensemble,
    query: *const c_char,
    output: *mut f64,
    length: usize,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    guard(error, |_| {
        // SAFETY: the header's contract.
        unsafe { answer(ensemble, RowsAsked::Kept, query, (output, length), Job::default()) }.map(drop)
    })
}

/// The number of columns in the answer to a query.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_ensemble_width(
    ensemble: *const netbag_ensemble,
    query: *const c_char,
    width: Option<&mut MaybeUninit<usize>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    // SAFETY: the header's contract.
    let count = || unsafe { ffi::hold(ensemble, "ensemble")?.0.width(&ffi::json(query, "query")?) };
    guard(error, |_| ffi::deliver(width, "width", count))
}

/// The names of those columns, as a JSON array.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_ensemble_column_names(
    ensemble: *const netbag_ensemble,
    query: *const c_char,
    json: Option<&mut MaybeUninit<*mut c_char>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    // SAFETY: the header's contract.
    let names = || unsafe { ffi::hold(ensemble, "ensemble")?.0.column_names(&ffi::json(query, "query")?) };
    guard(error, |_| ffi::deliver(json, "json", || new_json(&names()?)))
}
