//! Feeding rows to a model a micro-batch at a time, and halving the micro-batches when memory runs out.

use std::ops::Range;

use super::plan::halved;
use crate::data::{Batch, Rows};
use crate::engine::stack::{Stack, StackSpec};
use crate::engine::{Model, Noise, Pass, Spec};
use crate::job::Workers;
use crate::{Error, Kind, Result, memory};

/// Has `attempt` work from a position, and say where it got to, until it reaches `count`. An attempt that runs out
/// of memory must have changed nothing: `shrink` makes the next one smaller, or says why it cannot.
pub(super) fn with_retries<S>(
    state: &mut S,
    count: usize,
    workers: &Workers,
    mut attempt: impl FnMut(&mut S, usize) -> Result<usize>,
    mut shrink: impl FnMut(&mut S, usize, Error) -> Result<()>,
) -> Result<()> {
    let mut start = 0;
    while start < count {
        workers.monitor.check()?;
        match attempt(state, start) {
            Ok(end) => start = end,
            Err(error) if error.kind == Kind::Memory => shrink(state, start, error)?,
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// The rows to try after a micro-batch of `rows` ran out of memory. With `whole`, the batch cannot be split.
fn smaller_micro_batch(spec: &Spec, rows: usize, whole: bool, error: Error) -> Result<usize> {
    if let Some(node) = spec.graph.coupling_node().filter(|_| whole) {
        bail!(
            Memory,
            "{error}. Block `{}` couples rows, so this batch of {rows} cannot be split: lower `batch_size`",
            node.block
        );
    }
    halved(rows, spec.footprint().least_piece_rows)
        .ok_or_else(|| error!(Memory, "{error}, even for the smallest micro-batch ({rows} rows)"))
}

pub struct Runner {
    pub spec: Spec,
    pub model: Box<dyn Model>,
    /// The micro-batch last loaded.
    pub(super) batch: Batch,
    pub piece_rows: usize,
    /// How often an allocation has failed and the micro-batches have been halved.
    pub retries: usize,
}

impl Runner {
    pub fn new(spec: &Spec, piece_rows: usize) -> Result<Self> {
        Ok(Self {
            model: spec.model()?,
            batch: Batch::new(spec.graph.inputs()),
            spec: spec.clone(),
            piece_rows,
            retries: 0,
        })
    }

    /// Calls `work` with each micro-batch of `rows` loaded. If it runs out of memory it must have changed
    /// nothing, and is called again on less. With `whole`, there is one micro-batch or an error.
    pub(super) fn each_micro_batch(
        &mut self,
        rows: &dyn Rows,
        whole: bool,
        workers: &Workers,
        mut work: impl FnMut(&mut dyn Model, &Batch, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let count = rows.count();
        let micro_batch =
            |this: &Self, start: usize| start..if whole { count } else { count.min(start + this.piece_rows) };
        let attempt = |this: &mut Self, start| {
            let micro_batch = micro_batch(this, start);
            this.load(rows, micro_batch.clone())?;
            work(this.model.as_mut(), &this.batch, micro_batch.clone()).map(|()| micro_batch.end)
        };
        with_retries(self, count, workers, attempt, |this, start, error| {
            this.shrink(micro_batch(this, start).len(), whole, error)
        })
    }

    #[inline]
    fn load(&mut self, rows: &dyn Rows, micro_batch: Range<usize>) -> Result<()> {
        if rows.repeats_last_pass()
            && micro_batch.len() == rows.count()
            && micro_batch.len() == self.batch.rows()
        {
            self.batch.repeat();
            return Ok(());
        }
        self.batch.resize(micro_batch.len()).map_err(|error| error.within("block `input`, forward pass"))?;
        rows.load(micro_batch, &mut self.batch)
    }

    #[cold]
    fn shrink(&mut self, rows: usize, whole: bool, error: Error) -> Result<()> {
        self.model.release_batch();
        self.batch = Batch::new(self.batch.width());
        memory::return_free_pages();
        (self.piece_rows, self.retries) =
            (smaller_micro_batch(&self.spec, rows, whole, error)?, self.retries + 1);
        Ok(())
    }

    /// Whether a batch must stay in one micro-batch for this pass.
    pub(super) fn keeps_whole(&self, pass: Pass) -> bool {
        matches!(pass, Pass::Train(_)) && self.spec.graph.coupling_node().is_some()
    }

    /// Runs a forward pass, and hands `each` the reports of each micro-batch with the position of its first row.
    pub fn forward(
        &mut self,
        rows: &dyn Rows,
        pass: Pass,
        workers: &Workers,
        mut each: impl FnMut(usize, &[f32]),
    ) -> Result<()> {
        self.each_micro_batch(rows, self.keeps_whole(pass), workers, |model, batch, micro_batch| {
            each(
                micro_batch.start,
                model.forward(batch, from_row(pass, micro_batch.start), workers.threads_each())?,
            );
            Ok(())
        })
    }

    /// Runs a forward pass, and leaves all the reports in `reports`.
    pub fn collect(
        &mut self,
        rows: &dyn Rows,
        pass: Pass,
        workers: &Workers,
        reports: &mut Vec<f32>,
    ) -> Result<()> {
        reports.clear();
        memory::reserve(reports, rows.count().saturating_mul(self.spec.graph.report_width()))?;
        self.forward(rows, pass, workers, |_, micro_batch| reports.extend_from_slice(micro_batch))
    }
}

/// The same pass, for a micro-batch that starts `row` rows into its batch.
pub(super) fn from_row(pass: Pass, row: usize) -> Pass {
    match pass {
        Pass::Train(noise) => Pass::Train(Noise { first_row: noise.first_row + row as u64, ..noise }),
        other => other,
    }
}

/// The same for a stack, which splits its batches itself.
pub struct StackRunner {
    pub stack: Box<dyn Stack>,
    spec: Spec,
    pub piece_rows: usize,
    pub retries: usize,
}

impl StackRunner {
    pub fn new(spec: &StackSpec) -> Result<Self> {
        Ok(Self { stack: spec.stack()?, spec: spec.spec.clone(), piece_rows: spec.piece_rows, retries: 0 })
    }

    /// Calls `work`, which is on `rows` rows for each member, with the most rows of a micro-batch until that fits.
    pub fn in_micro_batches(
        &mut self,
        rows: usize,
        trains: bool,
        workers: &Workers,
        mut work: impl FnMut(&mut dyn Stack, usize) -> Result<()>,
    ) -> Result<()> {
        let attempt = |this: &mut Self, _| work(this.stack.as_mut(), this.piece_rows).map(|()| 1);
        with_retries(self, 1, workers, attempt, |this, _, error| {
            this.retries += 1;
            smaller_micro_batch(&this.spec, rows.min(this.piece_rows), trains, error)
                .map(|rows| this.piece_rows = rows)
        })
    }
}
