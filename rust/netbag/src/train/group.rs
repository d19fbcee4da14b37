//! Members that train side by side, and the loop that steps them. On the fused engine a group is one member.

use super::run::{Epochs, Policy, Run, Saving};
use super::stopping::{Decision, LossSum};
use super::{Learner, Member};
use crate::engine::Slot;
use crate::job::Workers;
use crate::rng::MemberId;
use crate::store::{Reader, Writer};
use crate::{Result, memory};

/// Takes a run that is over, with its member or the reason that it has none.
pub type Deliver<'a> = &'a (dyn Fn(&Run, Result<Member>) -> Result<()> + Sync);

/// An engine and its data, with a place for each of some members.
pub trait Group {
    fn places(&self) -> usize;

    /// The most steps that it should take without a pause.
    fn most_steps(&self) -> u64;

    fn piece_rows(&self) -> usize;

    /// Starts each member afresh, in its place.
    fn begin(&mut self, members: &[(usize, MemberId)]) -> Result<Vec<Epochs>>;

    /// Takes each run's steps up to its pause, and validates those that ask for it.
    fn advance(&mut self, runs: &mut [Run]) -> Result<()>;

    /// Acts on each run's decision.
    fn keep(&mut self, runs: &mut [Run]) -> Result<()>;

    fn save(&mut self, run: &Run, writer: &mut Writer) -> Result<()>;

    fn load(&mut self, run: &Run, reader: &Reader, piece_rows: usize) -> Result<()>;

    fn finish(&mut self, runs: &[Run], deliver: Deliver) -> Result<()>;
}

/// Trains the members that `waiting` gives, with any saving of theirs, each in the next place that is free.
pub fn train_members(
    group: &mut dyn Group,
    policy: Policy,
    mut waiting: impl Iterator<Item = (MemberId, Option<Saving>)>,
    deliver: Deliver,
    workers: &Workers,
) -> Result<()> {
    let (mut runs, mut free) = (Vec::<Run>::new(), Vec::from_iter(0..group.places()));
    loop {
        if !free.is_empty() {
            free.sort_unstable();
            let (members, savings): (Vec<_>, Vec<_>) =
                free.drain(..).zip(&mut waiting).map(|(place, (id, saving))| ((place, id), saving)).unzip();
            if members.is_empty() && runs.is_empty() {
                return Ok(());
            }
            workers.monitor.check()?;
            for ((&member, epochs), saving) in members.iter().zip(group.begin(&members)?).zip(savings) {
                let mut run = Run::new(policy, member, epochs, saving);
                run.resume(|run, reader, piece_rows| group.load(run, reader, piece_rows))?;
                runs.push(run);
            }
            runs.sort_unstable_by_key(|run| run.place);
        }
        let most_steps = group.most_steps();
        runs.iter_mut().for_each(|run| run.plan_pause(most_steps));
        group.advance(&mut runs)?;
        runs.iter_mut().for_each(Run::judge);
        group.keep(&mut runs)?;
        for run in &mut runs {
            run.conclude(workers.monitor.wants_finished_members())?;
            if !run.is_over() {
                run.save_if_due(group.piece_rows(), |run, writer| group.save(run, writer))?;
            }
        }
        workers.monitor.advance(runs.iter_mut().map(Run::new_units).sum());
        if runs.iter().any(Run::is_over) {
            let over = Vec::from_iter(runs.extract_if(.., |run| run.is_over()));
            group.finish(&over, deliver)?;
            free.extend(over.iter().map(|run| run.place));
        }
    }
}

/// One member's data. The epoch and the place in it must fix the batch, so that a member can be resumed.
pub trait BatchSource {
    /// What a checkpoint calls [`Self::carried`].
    const CARRIED: &'static str;

    fn begin(&mut self, id: MemberId) -> Result<Epochs>;

    /// The numbers that one step or validation leaves for later ones.
    fn carried(&mut self) -> &mut [f32];

    fn step(&mut self, learner: &mut Learner, epoch: u64, batch: u64, rate_share: f64) -> Result<LossSum>;

    /// The losses of the two halves of what is held out.
    fn score(&mut self, learner: &mut Learner) -> Result<[LossSum; 2]>;

    /// Follows [`Self::score`], and keeps what this moment is the best for. Returns the weights' anchors.
    fn record(&mut self, learner: &mut Learner, decision: Decision) -> Result<Vec<f64>>;

    /// Adds to a member that has its weights and its history.
    fn finish(&mut self, learner: &mut Learner, member: Member) -> Result<Member>;
}

/// A group of one, whose batches the host loads and scores.
pub struct Single<S> {
    pub learner: Learner,
    pub source: S,
    pub most_steps: u64,
}

impl<S: BatchSource> Single<S> {
    fn take_steps(&mut self, run: &mut Run) -> Result<()> {
        while run.steps < run.pause {
            let (epoch, batch, rate_share) = run.step_after(run.steps);
            let loss = self.source.step(&mut self.learner, epoch, batch, rate_share)?;
            (run.steps, run.progress.training) = (run.steps + 1, run.progress.training.plus(loss));
        }
        if run.validates {
            run.halves = self.source.score(&mut self.learner)?;
        }
        Ok(())
    }

    fn keep_best(&mut self, run: &mut Run) -> Result<()> {
        let anchors = self.source.record(&mut self.learner, run.decision)?;
        if run.decision.snapshot {
            self.learner.runner.model.take_snapshot()?;
            run.progress.anchors = anchors;
        }
        Ok(())
    }
}

impl<S: BatchSource> Group for Single<S> {
    fn places(&self) -> usize {
        1
    }

    fn most_steps(&self) -> u64 {
        self.most_steps
    }

    fn piece_rows(&self) -> usize {
        self.learner.runner.piece_rows
    }

    fn begin(&mut self, members: &[(usize, MemberId)]) -> Result<Vec<Epochs>> {
        members.iter().map(|&(_, id)| self.learner.begin(id).and_then(|()| self.source.begin(id))).collect()
    }

    fn advance(&mut self, runs: &mut [Run]) -> Result<()> {
        runs.iter_mut().for_each(|run| run.failure = self.take_steps(run).err());
        Ok(())
    }

    fn keep(&mut self, runs: &mut [Run]) -> Result<()> {
        let deciding = runs.iter_mut().filter(|run| run.decision != Decision::default());
        deciding.for_each(|run| run.failure = self.keep_best(run).err());
        Ok(())
    }

    fn save(&mut self, run: &Run, writer: &mut Writer) -> Result<()> {
        // The slots are copied to be written, and the last batch's memory makes room for that.
        self.learner.runner.model.release_batch();
        writer.vector(S::CARRIED, memory::collect(self.source.carried().iter().copied())?.into());
        self.learner.save(writer, run.has_snapshot())
    }

    fn load(&mut self, run: &Run, reader: &Reader, piece_rows: usize) -> Result<()> {
        let carried = self.source.carried();
        carried.copy_from_slice(&reader.matrix::<f32>(S::CARRIED, carried.len(), 1)?);
        self.learner.runner.piece_rows = self.piece_rows().min(piece_rows);
        self.learner.load(reader, run.position(), run.has_snapshot())
    }

    fn finish(&mut self, runs: &[Run], deliver: Deliver) -> Result<()> {
        runs.iter().try_for_each(|run| {
            let weights =
                self.learner.read(if run.has_snapshot() { Slot::Snapshot } else { Slot::Weights })?;
            let member = run.member(weights).and_then(|member| self.source.finish(&mut self.learner, member));
            let (piece_rows, retries) = (self.piece_rows(), self.learner.runner.retries);
            deliver(run, member.map(|member| Member { piece_rows, retries, ..member }))
        })
    }
}
