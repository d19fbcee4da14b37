//! The verbs that ensembles and sequence models both have.

use std::path::PathBuf;

use netbag::config::{Control, Options};
use netbag::ensemble::Transformation;
use netbag::fit::{Data, Fit, HISTORY_COLUMNS};
use netbag::job::Job;
use netbag::store::Trust;
use netbag::{Result, memory};
use serde::Serialize;

use crate::reply::{Payload, Reply};
use crate::request::{Argument, Raw};
use crate::view::View;

/// A kind of data, as R gives it and is told of it.
pub trait DataInR: Data {
    /// It is read from the whole list of arguments.
    type Given<'a>: Argument<'a> + Send;

    fn lend<T>(
        given: Self::Given<'_>,
        job: Job,
        work: impl FnOnce(Self::Input<'_>, Job) -> Result<T>,
    ) -> Result<T>;

    /// What R keeps beside a model's bytes, so as not to open them for small questions.
    fn outline(fit: &Fit<Self>) -> impl Serialize;

    fn summary(fit: &Fit<Self>) -> impl Serialize;

    fn note_transformation(_: &mut Fit<Self>, _: Option<Transformation>) {}
}

requests!(FitRequest {
    "fit" => Fit { options: Options, default_seed: usize },
    "plan" => Plan { options: Options },
    /// The value is the number of members to train.
    "begin" => Begin { options: Options, default_seed: usize },
    "grow" => Grow { times: usize, control: Control, model: Raw<'a> },
    /// Works out what joining cannot without the data.
    "complete" => Complete { control: Control, model: Raw<'a> },
    "lacking" => Lacking { times: usize, model: Raw<'a> },
    "emptied" => Emptied { index: usize, model: Raw<'a> },
    "merge" => Merge { models: Vec<Raw<'a>> },
    "gather" => Gather { models: Vec<Raw<'a>>, interrupted: bool },
    "summary" => Summary { model: Raw<'a> },
    "history" => History { model: Raw<'a> },
    "save" => Save { model: Raw<'a>, host: Raw<'a>, path: PathBuf, transformation: Option<Transformation> },
    /// The payload is the host's part of the bytes.
    "verify" => Verify { model: Raw<'a>, origin: String },
});

/// The fit must not outlive the task. R passes as verified only what it has had verified, or the runtime wrote.
pub fn open<D: Data>(model: Raw, trust: Trust) -> Result<Fit<D>> {
    // SAFETY: a fit ends with its request or, as a writer, with its reply. `ensemble.rs` explains its exception.
    Fit::from_bytes(unsafe { model.shared() }, trust)
}

/// The fit is dropped here, so the writer frees each array as it moves into R.
fn model_reply<D: DataInR>(fit: Fit<D>) -> Result<Reply> {
    Reply::with(&D::outline(&fit), Payload::File(fit.writer()?))
}

impl<'a> FitRequest<'a> {
    pub fn read_data<D: DataInR>(&self, arguments: View<'a>) -> Result<Option<D::Given<'a>>> {
        let needs_data = matches!(
            self,
            Self::Fit { .. }
                | Self::Plan { .. }
                | Self::Begin { .. }
                | Self::Grow { .. }
                | Self::Complete { .. }
        );
        needs_data.then(|| Argument::read(arguments, "source")).transpose()
    }

    pub fn run<D: DataInR>(self, data: Option<D::Given<'a>>, job: Job) -> Result<Reply> {
        let verified = |model| open::<D>(model, Trust::Verified);
        let all = |models: Vec<_>| models.into_iter().map(verified).collect::<Result<Vec<_>>>();
        let with_data = |work: &dyn Fn(D::Input<'_>, Job) -> Result<Reply>| {
            D::lend(data.expect("`read_data` lists this verb"), job, work)
        };
        match self {
            Self::Fit { options, default_seed } => {
                with_data(&|data, job| model_reply(Fit::<D>::fit(data, &options, default_seed as u64, job)?))
            }
            Self::Plan { options } => {
                with_data(&|data, job| Reply::of(&Fit::<D>::plan(data, &options, job)?))
            }
            Self::Begin { options, default_seed } => with_data(&|data, job| {
                let (fit, times) = Fit::<D>::begin(data, &options, default_seed as u64, job)?;
                Reply::with(&times, Payload::File(fit.writer()?))
            }),
            Self::Grow { times, control, model } => {
                with_data(&|data, job| model_reply(verified(model)?.grow(data, times, &control, job)?))
            }
            Self::Complete { control, model } => {
                with_data(&|data, job| model_reply(verified(model)?.complete(data, 0, &control, job)?))
            }
            Self::Lacking { times, model } => Reply::of(&verified(model)?.lacking(times)?),
            Self::Emptied { index, model } => model_reply(verified(model)?.emptied(index as u64)),
            Self::Merge { models } => model_reply(Fit::merge(&Vec::from_iter(&all(models)?))?),
            Self::Gather { models, interrupted } => {
                model_reply(Fit::gather(&Vec::from_iter(&all(models)?), interrupted)?)
            }
            Self::Summary { model } => Reply::of(&D::summary(&verified(model)?)),
            Self::History { model } => {
                let fit = verified(model)?;
                let mut numbers = memory::with_capacity(fit.history().count() * HISTORY_COLUMNS.len())?;
                (0..HISTORY_COLUMNS.len()).for_each(|at| numbers.extend(fit.history().map(|row| row[at])));
                Reply::with(&HISTORY_COLUMNS, Payload::with_nan_as_na(numbers))
            }
            Self::Save { model, host, path, transformation } => {
                // Damage would otherwise get a fresh checksum.
                let mut fit = open::<D>(model, Trust::Verify)?;
                D::note_transformation(&mut fit, transformation);
                fit.host = memory::collect(host.0.iter().copied())?.into();
                Reply::of(&fit.save(&path)?)
            }
            Self::Verify { model, origin } => {
                let fit = open::<D>(model, Trust::Verify).map_err(|error| error.within(origin))?;
                Reply::with(&D::outline(&fit), Payload::Bytes(fit.host.to_vec()))
            }
        }
    }
}
