//! The verbs that only sources and sequence models have.

use netbag::Result;
use netbag::config::Control;
use netbag::job::Job;
use netbag::sequence::{Decoding, SequenceModel, Sequences, Summary};
use netbag::store::Trust;
use serde::Serialize;

use crate::fit::{DataInR, open};
use crate::reply::{Payload, Reply};
use crate::request::Raw;
use crate::source::GivenSource;

#[derive(Serialize)]
struct Outline {
    sequences: bool,
    members: usize,
    diverged: usize,
    salvaged: usize,
    interrupted: bool,
}

impl DataInR for Sequences {
    type Given<'a> = GivenSource;

    fn lend<T>(
        given: Self::Given<'_>,
        job: Job,
        work: impl FnOnce(Self::Input<'_>, Job) -> Result<T>,
    ) -> Result<T> {
        work(&given.open(&job.monitor)?, job)
    }

    fn outline(fit: &SequenceModel) -> impl Serialize {
        let Summary { members, diverged, salvaged, interrupted, .. } = fit.summary();
        Outline { sequences: true, members: members.len(), diverged, salvaged, interrupted }
    }

    fn summary(fit: &SequenceModel) -> impl Serialize {
        fit.summary()
    }
}

requests!(SequenceRequest {
    "sequence_source" => Describe { source: GivenSource },
    "sequence_evaluate" => Evaluate { model: Raw<'a>, control: Control, source: GivenSource },
    /// Row by row. The value is the number of rows.
    "sequence_embed" => Embed { model: Raw<'a>, control: Control, source: GivenSource },
    "sequence_generate" => Generate { decoding: Decoding, model: Raw<'a>, control: Control, source: GivenSource },
});

impl SequenceRequest<'_> {
    pub fn run(self, job: Job) -> Result<Reply> {
        let verified = |model| open::<Sequences>(model, Trust::Verified);
        match self {
            Self::Describe { source } => Reply::of(&source.open(&job.monitor)?.summary()),
            Self::Evaluate { model, control, source } => {
                Reply::of(&verified(model)?.evaluate(&source.open(&job.monitor)?, &control, job)?)
            }
            Self::Embed { model, control, source } => {
                let source = source.open(&job.monitor)?;
                Reply::with(
                    &source.count(),
                    Payload::Numbers(verified(model)?.embed(&source, &control, job)?),
                )
            }
            Self::Generate { decoding, model, control, source } => Reply::of_generated(
                verified(model)?.generate(&source.open(&job.monitor)?, &decoding, &control, job)?,
            ),
        }
    }
}
