//! What a fit makes of new sequences: their loss, their embedding, and what follows them.

use super::{Decoding, Evaluation, Generated, SequenceModel};
use crate::config::Control;
use crate::data::sequences::{Source, Subset};
use crate::engine::Slot;
use crate::job::{Job, Workers};
use crate::network::sequence::Reads;
use crate::train::sequences::{embed, evaluate, generate, longest, reading_plan};
use crate::train::{Member, Runner};
use crate::{Result, memory};

impl SequenceModel {
    /// The loss of the members' mean probability, with each sequence read from its start.
    pub fn evaluate(&self, source: &Source, control: &Control, job: Job) -> Result<Evaluation> {
        run(source, control, job, |workers| {
            self.score(source, &Subset::all(source.count()), control, workers)
        })
    }

    pub(super) fn score(
        &self,
        source: &Source,
        subset: &Subset,
        control: &Control,
        workers: &Workers,
    ) -> Result<Evaluation> {
        let mut members = self.runners(longest(source, &self.graph)?, control)?;
        evaluate(&mut members, (source, subset), &self.data.coding, workers, |done| {
            workers.monitor.advance(done)
        })
    }

    /// Continues each prompt, or decodes the source of each pair.
    pub fn generate(
        &self,
        source: &Source,
        decoding: &Decoding,
        control: &Control,
        job: Job,
    ) -> Result<Generated> {
        run(source, control, job, |workers| {
            let coding = &self.data.coding;
            let mut members = self.runners(decoding.longest(source, &self.graph, coding)?, control)?;
            generate(&mut members, source, coding, decoding, workers)
        })
    }

    /// The numbers in a text's embedding: those of each member in turn. A Transformer has none.
    pub fn embedding_width(&self) -> Result<usize> {
        let Some(Reads::Texts { units, .. }) = self.graph.reads() else {
            bail!(Argument, "only an mlstm gives an embedding: a transformer generates and evaluates")
        };
        Ok(units * self.members.len())
    }

    /// Each text's embedding, row by row.
    pub fn embed(&self, source: &Source, control: &Control, job: Job) -> Result<Vec<f64>> {
        let width = self.embedding_width()?;
        let (bytes, limit) =
            (source.count().saturating_mul(width * size_of::<f64>()), control.memory_limit());
        ensure!(
            bytes <= limit,
            Memory,
            "the embeddings need {}, and `memory_limit` is {}: embed fewer texts at a time",
            memory::describe(bytes),
            memory::describe(limit)
        );
        run(source, control, job, |workers| {
            let mut members = self.runners(longest(source, &self.graph)?, control)?;
            let mut means = memory::filled(source.count() * width, 0.0)?;
            embed(&mut members, source, &mut means, workers).map(|()| means)
        })
    }

    fn runners(&self, longest: usize, control: &Control) -> Result<Vec<Runner>> {
        self.require_members()?;
        let plan = reading_plan(&self.graph, self.members.len(), longest, control)?;
        let runner = |member: &Member| {
            let mut runner = Runner::new(&plan.spec, plan.piece_rows)?;
            runner.model.write(Slot::Weights, Some(&member.weights)).map(|()| runner)
        };
        self.members.iter().map(runner).collect()
    }
}

fn run<T: Send>(
    source: &Source,
    control: &Control,
    job: Job,
    work: impl FnOnce(&Workers) -> Result<T> + Send,
) -> Result<T> {
    control.check()?;
    job.run(control.threads(), |workers| {
        workers.monitor.expect(source.count() as u64, 0);
        work(workers)
    })
}
