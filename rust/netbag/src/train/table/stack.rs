//! A table's members as a group that an engine computes as one. The host draws their rows and scores their validations.

use rayon::prelude::*;

use super::{BagBatches, MemberRows, TrainingTable};
use crate::config::Control;
use crate::engine::stack::{Call, StackSpec, StackTraining, Steps};
use crate::engine::{Slot, Span, SpanMut, Spec};
use crate::optim::{Update, treatments};
use crate::rng::{MemberId, Purpose};
use crate::store::{Reader, Writer};
use crate::train::group::{BatchSource, Deliver, Group};
use crate::train::run::{Epochs, Run};
use crate::train::stopping::Decision;
use crate::train::{Member, Plan, Runner, StackRunner};
use crate::{Result, memory};

/// The most numbers that go to or from the engine in one call, unless one member has more.
const MOST_SENT: usize = 1 << 24;

/// The multiply-adds between pauses, for one member and for all. Each is under half a second on a large device.
const MOST_WORK: (usize, usize) = (1 << 34, 1 << 41);

/// So are this many of the smallest steps.
const MOST_STEPS: usize = 1 << 13;

pub struct StackedMembers<'a> {
    table: TrainingTable<'a>,
    runner: StackRunner,
    spec: Spec,
    batch_rows: usize,
    /// By place.
    members: Vec<MemberRows>,
    /// Kept between pauses, since fresh memory is slow.
    rows: Vec<u32>,
    numbers: Vec<f32>,
}

impl<'a> StackedMembers<'a> {
    pub fn new(table: TrainingTable<'a>, plan: &Plan) -> Result<Self> {
        let (TrainingTable { schema, features, targets, readout, .. }, spec) = (table, plan.spec.clone());
        let batch_rows = table.settings.batch_size.get().min(table.sampler.most_training_rows());
        let training = StackTraining {
            descent: table.settings.learning.descent.clone(),
            loss: readout.outcome.recorded_loss(),
            held_mean: readout.hook.as_ref().map(|hook| hook.recorded()),
            targets: targets.width,
            batch_rows,
        };
        let (cells, inputs, piece_rows) = (schema.cells(), schema.input_sources(), plan.piece_rows);
        let mut runner = StackRunner::new(&StackSpec {
            spec: spec.clone(),
            cells,
            inputs,
            piece_rows,
            training: Some(training),
        })?;
        runner.stack.call(Call::SetRows {
            count: features.rows(),
            cells: Span::of(features.cells()),
            targets: Span::of(&targets.values),
            shifts: Span::of(&targets.shifts),
        })?;
        let members = memory::collect((0..spec.stack).map(|_| MemberRows::default()))?;
        Ok(Self { table, runner, spec, batch_rows, members, rows: Vec::new(), numbers: Vec::new() })
    }

    /// The members that are worth a thread: all of them, unless this stack has several threads.
    fn least_share(&self, numbers_each: usize) -> usize {
        if self.spec.threads > 1 { (1usize << 13).div_ceil(numbers_each.max(1)) } else { usize::MAX }
    }

    /// Splits items in order of place into runs of consecutive places, each small enough to send at once.
    fn consecutive<T>(
        items: &[T],
        numbers_each: usize,
        follows: impl FnMut(&T, &T) -> bool,
    ) -> impl Iterator<Item = &[T]> {
        items.chunk_by(follows).flat_map(move |run| run.chunks((MOST_SENT / numbers_each.max(1)).max(1)))
    }

    /// Sends every run's steps, and returns without waiting for them.
    fn train(&mut self, runs: &mut [Run]) -> Result<()> {
        let (table, batch_rows, places) = (&self.table, self.batch_rows, self.spec.stack);
        let count = runs.iter().map(|run| (run.pause - run.steps) as usize).max().unwrap_or(1);
        let (descent, treatments) =
            (&table.settings.learning.descent, treatments(&self.spec.graph.parameters));
        let step_factors = treatments.len() * Update::FACTORS;
        let least_share = self.least_share(count * batch_rows);
        let (mut sizes, mut keys) = (memory::filled(places * count, 0)?, memory::filled(places * count, 0)?);
        memory::resize(&mut self.rows, places * count * batch_rows, 0)?;
        memory::resize(&mut self.numbers, places * count * step_factors, 0.0)?;
        let idle = descent.update(1, 1.0, 1.0).idle().factors();

        let arrays = (
            self.rows.par_chunks_mut(count * batch_rows),
            sizes.par_chunks_mut(count),
            keys.par_chunks_mut(count),
            self.numbers.par_chunks_mut(count * step_factors),
        );
        let each = arrays.into_par_iter().zip(by_place(&mut self.members, runs)).with_min_len(least_share);
        each.for_each(|((rows, sizes, keys, factors), (own, run))| {
            // Unused places repeat a row of the member's own, which cannot overflow where its others do not.
            rows.fill(own.bag.train.first().copied().unwrap_or(0));
            factors.as_chunks_mut().0.fill(idle);
            let Some(run) = run else { return };
            for (at, taken) in (run.steps..run.pause).enumerate() {
                let (epoch, batch, rate_share) = run.step_after(taken);
                let batch = own.batch(table, epoch, batch);
                let weight = batch.len() as f64 * own.mean_weight;
                (sizes[at], keys[at]) = (batch.len() as u32, run.id.key(Purpose::Dropout, taken));
                rows[at * batch_rows..][..batch.len()].copy_from_slice(&own.order[batch]);
                let update = descent.update(taken + 1, rate_share, weight.recip());
                for (factors, like) in
                    factors[at * step_factors..].as_chunks_mut().0.iter_mut().zip(&treatments)
                {
                    *factors = update.of(like).factors();
                }
                run.progress.training.weight += weight;
            }
            run.steps = run.pause;
        });

        let steps = &Steps {
            count,
            rows: Span::of(&self.rows),
            sizes: Span::of(&sizes),
            dropout_keys: Span::of(&keys),
            factors: Span::of(&self.numbers),
            verdict: table.workers.monitor.verdict(),
        };
        let mut taken = 0;
        self.runner.in_micro_batches(batch_rows, true, table.workers, |stack, piece_rows| {
            stack.call(Call::Train { steps, taken: &mut taken, piece_rows })
        })
    }

    /// Waits for the training losses and for the reports of the runs that validate, and scores those.
    fn validate(&mut self, runs: &mut [Run]) -> Result<()> {
        let (table, places, width) = (&self.table, self.spec.stack, self.table.readout.report_width());
        let reported = |own: &MemberRows| {
            if table.readout.has_anchors() { own.weights.len() } else { own.bag.valid.len() }
        };
        let mut sizes = memory::filled(places, 0)?;
        runs.iter()
            .filter(|run| run.validates)
            .for_each(|run| sizes[run.place] = reported(&self.members[run.place]) as u32);
        let most = sizes.iter().max().map_or(0, |&most| most as usize);
        let least_share = self.least_share(most * width);
        memory::resize(&mut self.rows, places * most, 0)?;
        memory::resize(&mut self.numbers, places * most * width, 0.0)?;
        self.rows.par_chunks_mut(most.max(1)).zip(&self.members).with_min_len(least_share).for_each(
            |(rows, own)| {
                let all = own
                    .bag
                    .valid
                    .iter()
                    .chain(&own.bag.train)
                    .chain(&own.bag.test)
                    .chain(std::iter::repeat(&0));
                rows.iter_mut().zip(all).for_each(|(slot, &row)| *slot = row);
            },
        );
        let mut losses = memory::filled(places, 0.0)?;
        self.runner.in_micro_batches(most.max(1), false, table.workers, |stack, piece_rows| {
            let (rows, sizes) = (Span::of(&self.rows), Span::of(&sizes));
            let (reports, losses) = (SpanMut::of(&mut self.numbers), SpanMut::of(&mut losses));
            stack.call(Call::Report { rows, sizes, most, piece_rows, reports, losses })
        })?;

        let reports = &self.numbers;
        by_place(&mut self.members, runs).with_min_len(least_share).try_for_each(|(own, run)| {
            let Some(run) = run else { return Ok(()) };
            run.progress.training.sum += losses[run.place];
            if !losses[run.place].is_finite() {
                run.failure = Some(error!(Diverged, "the loss is not finite"));
            } else if run.validates {
                let len = reported(own) * width;
                memory::resize(&mut own.reports, len, 0.0)?;
                own.reports.copy_from_slice(&reports[run.place * most * width..][..len]);
                run.failure = own.score_halves(table, None).map(|halves| run.halves = halves).err();
            }
            Ok(())
        })
    }

    fn slots(&self, run: &Run) -> impl Iterator<Item = (Slot, &'static str)> + use<> {
        Slot::named(self.table.settings.learning.descent.optimizer, false, run.has_snapshot())
    }
}

/// Each place's rows, with its run if it has one.
fn by_place<'r, 'p>(
    members: &'r mut [MemberRows],
    runs: &'r mut [Run<'p>],
) -> impl IndexedParallelIterator<Item = (&'r mut MemberRows, Option<&'r mut Run<'p>>)> {
    let mut runs = runs.iter_mut().peekable();
    let placed = Vec::from_iter((0..members.len()).map(|place| runs.next_if(|run| run.place == place)));
    members.par_iter_mut().zip(placed)
}

impl Group for StackedMembers<'_> {
    fn places(&self) -> usize {
        self.spec.stack
    }

    fn most_steps(&self) -> u64 {
        let (places, work) = (self.spec.stack, self.spec.graph.work());
        let rows = (MOST_SENT / places).min(MOST_WORK.0.min(MOST_WORK.1 / places) / work);
        (rows / self.batch_rows).clamp(1, MOST_STEPS) as u64
    }

    fn piece_rows(&self) -> usize {
        self.runner.piece_rows
    }

    fn begin(&mut self, members: &[(usize, MemberId)]) -> Result<Vec<Epochs>> {
        let (table, parameters, rows) =
            (self.table, self.spec.graph.parameter_count(), self.table.weights.len());
        let least_share = self.least_share(parameters + rows);
        for members in Self::consecutive(members, parameters + rows, |one, next| one.0 + 1 == next.0) {
            let (first, places) = (members[0].0, members.len());
            memory::resize(&mut self.numbers, places * (parameters + rows), 0.0)?;
            let (values, weights) = self.numbers.split_at_mut(places * parameters);
            let each = (
                members,
                &mut self.members[first..][..places],
                values.par_chunks_mut(parameters),
                weights.par_chunks_mut(rows),
            );
            each.into_par_iter().with_min_len(least_share).try_for_each(
                |(&(_, id), own, values, weights)| {
                    self.spec.graph.initialize(id, values);
                    *own = MemberRows::new(&table, id)?;
                    weights.copy_from_slice(&own.weights);
                    Ok(())
                },
            )?;
            let stack = &mut self.runner.stack;
            stack.call(Call::Write { slot: Slot::Weights, first, values: Span::of(values) })?;
            stack.call(Call::WeighRows { first, weights: Span::of(weights) })?;
            let mut moments = Slot::named(table.settings.learning.descent.optimizer, false, false).skip(1);
            moments.try_for_each(|(slot, _)| stack.call(Call::Clear { slot, first, places }))?;
        }
        Ok(members.iter().map(|&(place, _)| self.members[place].epochs(&table)).collect())
    }

    fn advance(&mut self, runs: &mut [Run]) -> Result<()> {
        self.train(runs).and_then(|()| self.validate(runs))
    }

    fn keep(&mut self, runs: &mut [Run]) -> Result<()> {
        let mut flags = memory::filled(self.spec.stack, 0)?;
        runs.iter().for_each(|run| flags[run.place] = run.decision.snapshot.into());
        if flags.contains(&1) {
            self.runner.stack.call(Call::TakeSnapshots { flags: Span::of(&flags) })?;
        }
        let (table, least_share) = (&self.table, self.least_share(self.table.weights.len() / 4));
        by_place(&mut self.members, runs).with_min_len(least_share).for_each(|(own, run)| {
            let Some(run) = run.filter(|run| run.decision != Decision::default()) else { return };
            match own.record_halves(table, None, run.decision.record) {
                Ok(anchors) if run.decision.snapshot => run.progress.anchors = anchors,
                recorded => run.failure = recorded.err(),
            }
        });
        Ok(())
    }

    fn save(&mut self, run: &Run, writer: &mut Writer) -> Result<()> {
        writer.vector(
            BagBatches::CARRIED,
            memory::collect(self.members[run.place].oob.iter().copied())?.into(),
        );
        for (slot, name) in self.slots(run) {
            let mut values = memory::filled(self.spec.graph.parameter_count(), 0.0)?;
            self.runner.stack.call(Call::Read {
                slot,
                first: run.place,
                values: SpanMut::of(&mut values),
            })?;
            writer.vector(name, values.into());
        }
        Ok(())
    }

    fn load(&mut self, run: &Run, reader: &Reader, _: usize) -> Result<()> {
        let oob = &mut self.members[run.place].oob;
        let saved = reader.matrix::<f32>(BagBatches::CARRIED, oob.len(), 1)?;
        oob.copy_from_slice(&saved);
        self.slots(run).try_for_each(|(slot, name)| {
            let values = reader.matrix::<f32>(name, self.spec.graph.parameter_count(), 1)?;
            self.runner.stack.call(Call::Write { slot, first: run.place, values: Span::of(&values) })
        })
    }

    fn finish(&mut self, runs: &[Run], deliver: Deliver) -> Result<()> {
        let (table, parameters) = (self.table, self.spec.graph.parameter_count());
        let (piece_rows, retries, least_share) =
            (self.runner.piece_rows, self.runner.retries, self.least_share(parameters));
        // What is left to predict is little, and any table's network predicts on the fused engine.
        let on_host = Spec::new(self.spec.graph.clone(), &Control::default(), None)?;
        let follows =
            |one: &Run, next: &Run| one.place + 1 == next.place && one.has_snapshot() == next.has_snapshot();
        for runs in Self::consecutive(runs, parameters, follows) {
            let (first, slot) =
                (runs[0].place, if runs[0].has_snapshot() { Slot::Snapshot } else { Slot::Weights });
            memory::resize(&mut self.numbers, runs.len() * parameters, 0.0)?;
            self.runner.stack.call(Call::Read { slot, first, values: SpanMut::of(&mut self.numbers) })?;
            let each = (runs, &mut self.members[first..][..runs.len()], self.numbers.par_chunks(parameters));
            each.into_par_iter().with_min_len(least_share).try_for_each(|(run, own, weights)| {
                let mut runner = Runner::new(&on_host, on_host.footprint().best_piece_rows)?;
                let member = run.member(memory::collect(weights.iter().copied())?);
                let member = member
                    .and_then(|member| std::mem::take(own).predict_the_rest(&table, &mut runner, member));
                deliver(run, member.map(|member| Member { piece_rows, retries, ..member }))
            })?;
        }
        Ok(())
    }
}
