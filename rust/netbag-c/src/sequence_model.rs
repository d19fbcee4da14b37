//! A fitted Transformer or mLSTM: making it, its file, and what it says of itself and of a source.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use netbag::Result;
use netbag::data::sequences::Source;
use netbag::job::{FloatMode, Job};
use netbag::sequence::{SequenceModel, Sequences};
use serde::de::DeserializeOwned;

use crate::error::{netbag_error, netbag_status};
use crate::ffi;
use crate::fit::{self, Handle, deliver};
use crate::generated::{self, netbag_generated};
use crate::guard::guard;
use crate::progress::{netbag_monitor, watched};
use crate::source::netbag_source;
use crate::text::new_json;

/// A fitted Transformer or mLSTM. Fitting and running one need the torch engine.
///
/// Owner: the caller, until netbag_sequence_model_free.
/// Lifetime: independent of its source.
/// Threads: it never changes, so any number of threads may use it at once.
pub struct netbag_sequence_model(SequenceModel);

impl Handle for netbag_sequence_model {
    type Data = Sequences;

    const NAME: &'static str = "model";

    fn new(fit: SequenceModel) -> Self {
        Self(fit)
    }

    fn fit(&self) -> &SequenceModel {
        &self.0
    }
}

/// Runs a job on a source, with the JSON argument of the given name.
///
/// # Safety
/// The header's contract.
unsafe fn with_source<O: DeserializeOwned + Default, T>(
    source: *const netbag_source,
    (json, name): (*const c_char, &str),
    (monitor, mode): (Option<&netbag_monitor>, &FloatMode),
    work: impl FnOnce(&Source, &O, Job) -> Result<T>,
) -> Result<T> {
    // SAFETY: promised by the caller.
    let (source, options) = unsafe { (ffi::hold(source, "source")?, ffi::json(json, name)?) };
    watched(monitor, mode, |job| work(&source.0, &options, job))
}

/// Fits the `network` in the options: by default a Transformer for pairs, and an mLSTM for texts. Without a
/// `seed`, the seed is 0. NETBAG_FINISH keeps the best weights so far.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_sequence_model_fit(
    source: *const netbag_source,
    options: *const c_char,
    monitor: Option<&netbag_monitor>,
    model: Option<&mut MaybeUninit<*mut netbag_sequence_model>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    let fit = |source: &_, options: &_, job: Job| SequenceModel::fit(source, options, 0, job);
    guard(error, |mode| {
        // SAFETY: the header's contract.
        deliver(model, "model", || unsafe { with_source(source, (options, "options"), (monitor, mode), fit) })
    })
}

/// The micro-batches and bytes that the same fit would use, as a JSON object. Its rows are positions in a sequence.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_sequence_model_plan(
    source: *const netbag_source,
    options: *const c_char,
    monitor: Option<&netbag_monitor>,
    json: Option<&mut MaybeUninit<*mut c_char>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    guard(error, |mode| {
        // SAFETY: the header's contract.
        let plan = || unsafe {
            with_source(source, (options, "options"), (monitor, mode), |source, options, job| {
                SequenceModel::plan(source, options, job)
            })
        };
        ffi::deliver(json, "json", || new_json(&plan()?))
    })
}

/// Makes a new model with `times` more members. `source` must be that of the fit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_sequence_model_grow(
    model: *const netbag_sequence_model,
    source: *const netbag_source,
    times: usize,
    control: *const c_char,
    monitor: Option<&netbag_monitor>,
    grown: Option<&mut MaybeUninit<*mut netbag_sequence_model>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    guard(error, |mode| {
        // SAFETY: the header's contract.
        deliver(grown, "grown", || unsafe {
            let model = ffi::hold(model, "model")?;
            with_source(source, (control, "control"), (monitor, mode), |source, control, job| {
                model.0.grow(source, times, control, job)
            })
        })
    })
}

/// Joins `count` fits of the same source and options. They must differ in `seed` or `first_member`. The result has
/// no `test` evaluation, since that needs the source.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_sequence_model_merge(
    parts: *const *const netbag_sequence_model,
    count: usize,
    merged: Option<&mut MaybeUninit<*mut netbag_sequence_model>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    // SAFETY: the header's contract.
    guard(error, |_| unsafe { fit::merge(parts, count, merged) })
}

/// How well a model predicts a source. A plain value.
#[repr(C)]
pub struct netbag_evaluation {
    /// The mean negative log probability of a token, in nats. The end of a sequence is a token.
    loss: f64,
    /// The same in bits for texts, and NaN for pairs.
    bits_per_byte: f64,
    tokens: u64,
}

/// Reads each sequence from its start, without dropout.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_sequence_model_evaluate(
    model: *const netbag_sequence_model,
    source: *const netbag_source,
    control: *const c_char,
    monitor: Option<&netbag_monitor>,
    evaluation: Option<&mut MaybeUninit<netbag_evaluation>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    guard(error, |mode| {
        // SAFETY: the header's contract.
        ffi::deliver(evaluation, "evaluation", || unsafe {
            let model = ffi::hold(model, "model")?;
            let found =
                with_source(source, (control, "control"), (monitor, mode), |source, control, job| {
                    model.0.evaluate(source, control, job)
                })?;
            let bits_per_byte = found.bits_per_byte.unwrap_or(f64::NAN);
            Ok(netbag_evaluation { loss: found.loss, bits_per_byte, tokens: found.tokens })
        })
    })
}

/// Decodes the source of each pair, or continues each text. `decoding` is NULL for the likeliest tokens, or a JSON
/// object with any of `max_length`, `temperature`, `top_k` and `seed`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_sequence_model_generate(
    model: *const netbag_sequence_model,
    source: *const netbag_source,
    decoding: *const c_char,
    control: *const c_char,
    monitor: Option<&netbag_monitor>,
    generated: Option<&mut MaybeUninit<*mut netbag_generated>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    guard(error, |mode| {
        // SAFETY: the header's contract.
        generated::deliver(generated, || unsafe {
            let (model, decoding) = (ffi::hold(model, "model")?, ffi::json(decoding, "decoding")?);
            with_source(source, (control, "control"), (monitor, mode), |source, control, job| {
                model.0.generate(source, &decoding, control, job)
            })
        })
    })
}

/// Writes `embedding_width` numbers (see netbag_sequence_sizes) for each text, row by row.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_sequence_model_embed(
    model: *const netbag_sequence_model,
    source: *const netbag_source,
    control: *const c_char,
    monitor: Option<&netbag_monitor>,
    output: *mut f64,
    length: usize,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    // SAFETY: the header's contract.
    guard(error, |mode| unsafe {
        let (model, output) = (ffi::hold(model, "model")?, ffi::buffer(output, length)?);
        with_source(source, (control, "control"), (monitor, mode), |source, control, job| {
            let output = ffi::room_for(output, source.count().saturating_mul(model.0.embedding_width()?))?;
            model.0.embed(source, control, job).map(|means| output.copy_from_slice(&means))
        })
    })
}

/// The counts that size a sequence model's outputs. A plain value.
#[repr(C)]
pub struct netbag_sequence_sizes {
    /// Without those that diverged.
    members: usize,
    history_rows: usize,
    /// 0 for a Transformer.
    embedding_width: usize,
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_sequence_model_sizes(
    model: *const netbag_sequence_model,
    sizes: Option<&mut MaybeUninit<netbag_sequence_sizes>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    guard(error, |_| {
        // SAFETY: the header's contract.
        let fit = &unsafe { ffi::hold(model, "model") }?.0;
        let (members, history_rows) = (fit.members().len(), fit.history().count());
        let embedding_width = fit.embedding_width().unwrap_or(0);
        ffi::deliver(sizes, "sizes", || Ok(netbag_sequence_sizes { members, history_rows, embedding_width }))
    })
}

/// Writes a row of NETBAG_HISTORY_COLUMNS numbers for each step, or each few. Between validations, their loss is NaN.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_sequence_model_history(
    model: *const netbag_sequence_model,
    output: *mut f64,
    length: usize,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    // SAFETY: the header's contract.
    guard(error, |_| unsafe { fit::history(model, output, length) })
}

/// A JSON object with the settings, layers, members and `split`, the `valid_loss`, and the `test` part's evaluation.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_sequence_model_summary(
    model: *const netbag_sequence_model,
    json: Option<&mut MaybeUninit<*mut c_char>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    guard(error, |_| {
        // SAFETY: the header's contract.
        ffi::deliver(json, "json", || new_json(&unsafe { ffi::hold(model, "model") }?.0.summary()))
    })
}

/// Writes a model file, which R reads too. A failure leaves any old file whole.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_sequence_model_save(
    model: *const netbag_sequence_model,
    path: *const c_char,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    // SAFETY: the header's contract.
    guard(error, |_| unsafe { fit::save(model, path) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_sequence_model_load(
    path: *const c_char,
    model: Option<&mut MaybeUninit<*mut netbag_sequence_model>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    // SAFETY: the header's contract.
    guard(error, |_| unsafe { fit::load(path, model) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_sequence_model_free(model: *mut netbag_sequence_model) {
    // SAFETY: the header's contract.
    unsafe { ffi::free_handle(model) }
}
