//! Running rows of any lengths in micro-batches that fit the plan, and in smaller ones when memory runs out.

use std::ops::Range;

use super::rows::Row;
use crate::engine::sequences::{MicroBatch, Outputs, PADDING, Task};
use crate::engine::{Model, Noise, Span, SpanMut, Spec};
use crate::job::Workers;
use crate::network::Graph;
use crate::network::sequence::Reads;
use crate::train::runner::with_retries;
use crate::train::stopping::LossSum;
use crate::train::{Learner, Runner};
use crate::{Result, memory};

/// Rows padded to the longest of them.
pub(super) struct Padded {
    source_lengths: Vec<i64>,
    source_ids: Vec<i64>,
    source_vectors: Vec<f32>,
    lengths: Vec<i64>,
    pub inputs: Vec<i64>,
    targets: Vec<i64>,
}

fn padded<'a, T: Copy + 'a, U: Copy + From<T>>(
    rows: impl ExactSizeIterator<Item = &'a [T]> + Clone,
    padding: U,
) -> Result<Vec<U>> {
    let longest = rows.clone().map(<[T]>::len).max().unwrap_or(0);
    let mut all = memory::filled(rows.len() * longest, padding)?;
    for (slots, row) in all.chunks_mut(longest.max(1)).zip(rows) {
        slots.iter_mut().zip(row).for_each(|(slot, &value)| *slot = value.into());
    }
    Ok(all)
}

impl Padded {
    pub fn of(rows: &[Row]) -> Result<Self> {
        Ok(Self {
            source_lengths: memory::collect(rows.iter().map(|row| row.source_length as i64))?,
            source_ids: padded(rows.iter().map(|row| &row.ids[..]), 0)?,
            source_vectors: padded(rows.iter().map(|row| &row.vectors[..]), 0.0)?,
            lengths: memory::collect(rows.iter().map(|row| row.inputs() as i64))?,
            inputs: padded(rows.iter().map(|row| &row.tokens[..row.inputs()]), 0)?,
            targets: padded(rows.iter().map(|row| &row.tokens[1..]), PADDING)?,
        })
    }

    pub fn micro_batch<'a>(&'a self, task: Task, workers: &'a Workers) -> MicroBatch<'a> {
        MicroBatch {
            task,
            source_lengths: Span::of(&self.source_lengths),
            source_ids: Span::of(&self.source_ids),
            source_vectors: Span::of(&self.source_vectors),
            lengths: Span::of(&self.lengths),
            inputs: Span::of(&self.inputs),
            targets: Span::of(&self.targets),
            noise: Noise { key: 0, first_row: 0 },
            accumulate: false,
            recompute: false,
            capacity: 0,
            verdict: workers.monitor.verdict(),
        }
    }

    /// Runs a micro-batch of these rows, and returns the log probability of each real target, row by row.
    fn score(&self, model: &mut dyn Model, micro_batch: &MicroBatch, state: &mut [f32]) -> Result<Vec<f32>> {
        let mut scores = results(model, micro_batch, state, self.targets.len())?;
        let mut targets = self.targets.iter();
        scores.retain(|_| targets.next() != Some(&PADDING));
        Ok(scores)
    }
}

/// Runs a micro-batch that gives `count` numbers.
fn results(
    model: &mut dyn Model,
    micro_batch: &MicroBatch,
    state: &mut [f32],
    count: usize,
) -> Result<Vec<f32>> {
    let mut results = memory::filled(count, 0.0)?;
    model
        .sequences(micro_batch, Outputs { state: SpanMut::of(state), results: SpanMut::of(&mut results) })?;
    Ok(results)
}

/// The numbers that a row carries from one window to the next.
pub(super) fn state_width(graph: &Graph) -> usize {
    if let Some(Reads::Texts { units, .. }) = graph.reads() { 2 * units } else { 0 }
}

impl Runner {
    /// The most positions that a micro-batch may have and keep its activations. The plan's micro-batch has more only
    /// if it recomputes, which shorter rows need not pay for.
    fn kept_positions(&self) -> usize {
        let per_position = |recompute| {
            let footprint = Spec { recompute, ..self.spec.clone() }.footprint();
            footprint.forward.iter().chain(&footprint.backward).map(|node| node.per_row).sum::<usize>()
        };
        match self.spec.recompute {
            true => self.piece_rows.saturating_mul(per_position(true)) / per_position(false),
            false => self.piece_rows,
        }
    }

    /// Calls `work` on runs of the rows with these `positions`, and says whether it is to recompute. If it
    /// runs out of memory it must have changed nothing, and is called again on less. No row is ever dropped.
    pub(super) fn each_run(
        &mut self,
        positions: &[usize],
        workers: &Workers,
        mut work: impl FnMut(&mut (dyn Model + 'static), Range<usize>, bool) -> Result<()>,
    ) -> Result<()> {
        // The rows of the run from `start`, the longest of them, and whether it is recomputed.
        let run = |this: &Self, start: usize| {
            let (most, mut longest, mut rows) = (this.kept_positions(), positions[start], 1);
            while let Some(&next) =
                positions.get(start + rows).filter(|&&next| (rows + 1) * longest.max(next) <= most)
            {
                (longest, rows) = (longest.max(next), rows + 1);
            }
            (rows, longest, this.spec.recompute && longest > most)
        };
        let attempt = |this: &mut Self, start| {
            let (rows, _, recompute) = run(this, start);
            work(this.model.as_mut(), start..start + rows, recompute).map(|()| start + rows)
        };
        with_retries(self, positions.len(), workers, attempt, |this, start, error| {
            let (rows, longest, recompute) = run(this, start);
            this.model.release_batch();
            ensure!(
                rows > 1 || !(recompute || this.spec.optimizer.is_none()),
                Memory,
                "{error}, even for one sequence of {longest} positions"
            );
            this.spec.recompute |= rows == 1;
            (this.piece_rows, this.retries) = (rows * longest / 2, this.retries + 1);
            Ok(())
        })
    }

    /// What [`Task::Score`] or [`Task::Embed`] gives, row by row and without padding. It moves `state` on.
    pub(super) fn read(
        &mut self,
        task: Task,
        rows: &[Row],
        state: &mut [f32],
        workers: &Workers,
    ) -> Result<Vec<f32>> {
        let (width, positions) =
            (state_width(&self.spec.graph), Vec::from_iter(rows.iter().map(Row::positions)));
        let mut all = Vec::new();
        self.each_run(&positions, workers, |model, run, _| {
            let (padded, state) =
                (Padded::of(&rows[run.clone()])?, &mut state[run.start * width..run.end * width]);
            let (micro_batch, sums) = (padded.micro_batch(task, workers), run.len() * width / 2);
            memory::reserve(&mut all, sums.max(padded.targets.len()))?;
            all.extend(match task {
                Task::Embed => results(model, &micro_batch, state, sums)?,
                _ => padded.score(model, &micro_batch, state)?,
            });
            Ok(())
        })?;
        Ok(all)
    }
}

impl Learner {
    /// Adds the rows to the waiting gradient, in which each token counts once, and moves `state` on.
    pub(super) fn accumulate_rows(
        &mut self,
        rows: &[Row],
        state: &mut [f32],
        workers: &Workers,
    ) -> Result<LossSum> {
        let (noise, width) = (self.noise(), state_width(&self.runner.spec.graph));
        let (positions, mut loss_sum) = (Vec::from_iter(rows.iter().map(Row::positions)), LossSum::default());
        let learnt = self.runner.each_run(&positions, workers, |model, run, recompute| {
            let (padded, first_row) = (Padded::of(&rows[run.clone()])?, noise.first_row + run.start as u64);
            let (noise, accumulate) = (Noise { first_row, ..noise }, first_row > 0);
            let micro_batch =
                MicroBatch { noise, accumulate, recompute, ..padded.micro_batch(Task::Learn, workers) };
            let scores = padded.score(model, &micro_batch, &mut state[run.start * width..run.end * width])?;
            loss_sum = loss_sum.plus(LossSum::of_log_probabilities(scores.into_iter().map(f64::from)));
            ensure!(loss_sum.sum.is_finite(), Diverged, "the loss is not finite, so no weight was changed");
            Ok(())
        });
        learnt.inspect_err(|_| self.discard())?;
        self.position.waiting_rows += rows.len() as u64;
        self.position.waiting_weight += loss_sum.weight;
        Ok(loss_sum)
    }
}

impl LossSum {
    pub(super) fn of_log_probabilities(scores: impl ExactSizeIterator<Item = f64>) -> Self {
        Self { weight: scores.len() as f64, sum: -scores.sum::<f64>() }
    }
}
