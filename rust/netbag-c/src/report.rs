//! What an ensemble says of itself: sizes, summary, history and explanations.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use netbag::ensemble::RowsAsked;
use netbag::fit::HISTORY_COLUMNS;

use crate::data::netbag_data;
use crate::ensemble::netbag_ensemble;
use crate::error::{netbag_error, netbag_status};
use crate::guard::guard;
use crate::progress::{netbag_monitor, watched};
use crate::text::new_json;
use crate::{ffi, fit};

/// A row of history is: member (from 1), epoch, step, training loss, validation loss.
pub const NETBAG_HISTORY_COLUMNS: usize = 5;
const _: () = assert!(NETBAG_HISTORY_COLUMNS == HISTORY_COLUMNS.len());

/// The counts that size an ensemble's outputs. A plain value.
#[repr(C)]
pub struct netbag_sizes {
    /// Without those that diverged.
    members: usize,
    predictors: usize,
    /// Of the training data, and so of an out-of-bag prediction.
    rows: usize,
    kept_rows: usize,
    history_rows: usize,
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_ensemble_sizes(
    ensemble: *const netbag_ensemble,
    sizes: Option<&mut MaybeUninit<netbag_sizes>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    guard(error, |_| {
        // SAFETY: the header's contract.
        let ensemble = &unsafe { ffi::hold(ensemble, "ensemble") }?.0;
        ffi::deliver(sizes, "sizes", || {
            Ok(netbag_sizes {
                members: ensemble.members().len(),
                predictors: ensemble.schema().predictors().len(),
                rows: ensemble.rows(RowsAsked::OutOfBag),
                kept_rows: ensemble.rows(RowsAsked::Kept),
                history_rows: ensemble.history().count(),
            })
        })
    })
}

/// Writes a row of NETBAG_HISTORY_COLUMNS numbers for each validation of each member.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_ensemble_history(
    ensemble: *const netbag_ensemble,
    output: *mut f64,
    length: usize,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    // SAFETY: the header's contract.
    guard(error, |_| unsafe { fit::history(ensemble, output, length) })
}

/// A JSON object with the settings, predictors, classes, layers, members and `out_of_bag` metrics. It also
/// counts the members that `diverged` and the rows dropped for `missing_outcomes`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_ensemble_summary(
    ensemble: *const netbag_ensemble,
    json: Option<&mut MaybeUninit<*mut c_char>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    // SAFETY: the header's contract.
    let summary = || new_json(&unsafe { ffi::hold(ensemble, "ensemble") }?.0.summary());
    guard(error, |_| ffi::deliver(json, "json", summary))
}

/// Out-of-bag error against ensemble size, as a JSON array of `[members, metrics]`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_ensemble_error_curve(
    ensemble: *const netbag_ensemble,
    json: Option<&mut MaybeUninit<*mut c_char>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    // SAFETY: the header's contract.
    let curve = || new_json(&unsafe { ffi::hold(ensemble, "ensemble") }?.0.error_curve()?);
    guard(error, |_| ffi::deliver(json, "json", curve))
}

/// Out-of-bag permutation importance, as a JSON array with the most important variable first.
/// `data` must be that of the fit. `query` takes `groups`, `level` and `control`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_ensemble_importance(
    ensemble: *const netbag_ensemble,
    data: Option<&netbag_data>,
    query: *const c_char,
    monitor: Option<&netbag_monitor>,
    json: Option<&mut MaybeUninit<*mut c_char>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    guard(error, |mode| {
        // SAFETY: the header's contract.
        let (ensemble, query) = unsafe { (ffi::hold(ensemble, "ensemble")?, ffi::json(query, "query")?) };
        ffi::deliver(json, "json", || {
            let data = ffi::required(data, "data")?;
            new_json(&data.with_dataset(|data| {
                watched(monitor, mode, |job| ensemble.0.importance(data, &query, job))
            })?)
        })
    })
}

#[derive(serde::Serialize)]
struct Point<'a> {
    #[serde(flatten)]
    effect: &'a netbag::ensemble::Effect,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [String],
}

/// Effects averaged over `rows` by their `weights`, as a JSON array of points with their bands. If the rows
/// have levels that training did not, the first point also has `warnings`. `query` takes `variables`,
/// `method` ("pdp", "ale" or "ame"), `grid_size`, `sample_rows`, `level` and `control`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_ensemble_effects(
    ensemble: *const netbag_ensemble,
    rows: Option<&netbag_data>,
    query: *const c_char,
    monitor: Option<&netbag_monitor>,
    json: Option<&mut MaybeUninit<*mut c_char>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    guard(error, |mode| {
        // SAFETY: the header's contract.
        let (ensemble, query) = unsafe { (ffi::hold(ensemble, "ensemble")?, ffi::json(query, "query")?) };
        ffi::deliver(json, "json", || {
            let rows = ffi::required(rows, "rows")?;
            let (effects, warnings) = rows.with_rows(|new| {
                watched(monitor, mode, |job| ensemble.0.effects(new, rows.case_weights()?, &query, job))
            })?;
            let points = effects.iter().enumerate();
            new_json(&Vec::from_iter(
                points.map(|(at, effect)| Point { effect, warnings: if at == 0 { &warnings } else { &[] } }),
            ))
        })
    })
}
