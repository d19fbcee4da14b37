//! The training loop of one member, as a state that is stepped: the schedule, validation, early stopping and history.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::learner::Position;
use super::stopping::{Decision, LossSum, Stopper, is_overfitting};
use super::{HISTORY_COLUMNS, Member};
use crate::config::Settings;
use crate::rng::MemberId;
use crate::store::{Contents, Reader, Writer};
use crate::{Error, Kind, Result, memory};

/// Outcomes are standardised, so a constant prediction has a loss near 1. A member whose training
/// and validation losses both end above this has blown up, even though its numbers are finite.
const RUNAWAY_LOSS: f64 = 1e3;

/// What a member's data says of its loop.
#[derive(Clone, Copy)]
pub struct Epochs {
    pub steps: u64,
    /// Whether anything is held out to stop early on.
    pub validates: bool,
}

/// What all the members of a fit follow.
#[derive(Clone, Copy)]
pub struct Policy<'a> {
    pub settings: &'a Settings,
    /// What one member adds to its job's progress.
    pub units: u64,
    /// The history also gets a row, with no validation, after each this many steps.
    pub row_steps: u64,
    /// Whether a member keeps its best weights if the host asks it to finish, or if it diverges. In the second
    /// case its history ends with an infinite loss.
    pub keeps_unfinished: bool,
}

/// Where and how often a running member is saved.
pub struct Saving {
    pub path: PathBuf,
    pub interval: Duration,
    pub steps: u64,
}

/// What a checkpoint keeps of a run besides its step and its arrays.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    stopper: Stopper,
    /// The training loss since the history's last row.
    pub training: LossSum,
    best: usize,
    /// Those of the snapshot.
    pub anchors: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    position: Position,
    progress: Progress,
    piece_rows: usize,
}

/// A [`super::Group`] takes its steps up to `pause`, and writes what it finds to the public fields.
pub struct Run<'a> {
    pub id: MemberId,
    /// Its place in its group.
    pub place: usize,
    pub steps: u64,
    pub pause: u64,
    /// Whether it is validated at the pause, and then the losses of the two halves of what is held out.
    pub validates: bool,
    pub halves: [LossSum; 2],
    /// What the weights at the pause are the best for.
    pub decision: Decision,
    pub progress: Progress,
    pub failure: Option<Error>,
    policy: Policy<'a>,
    epochs: Epochs,
    last_step: u64,
    history: Vec<f64>,
    saving: Option<Saving>,
    last_saved: Instant,
    units_reported: u64,
    is_over: bool,
}

impl<'a> Run<'a> {
    pub fn new(
        policy: Policy<'a>,
        (place, id): (usize, MemberId),
        epochs: Epochs,
        saving: Option<Saving>,
    ) -> Self {
        Self {
            id,
            place,
            steps: 0,
            pause: 0,
            validates: false,
            halves: Default::default(),
            decision: Decision::default(),
            progress: Progress::default(),
            failure: None,
            policy,
            epochs,
            last_step: policy.settings.last_step(epochs.steps),
            history: Vec::new(),
            saving,
            last_saved: Instant::now(),
            units_reported: 0,
            is_over: false,
        }
    }

    /// For the step that follows `taken` others: its epoch and its batch in that, from 0, and its share of the learning rate.
    pub fn step_after(&self, taken: u64) -> (u64, u64, f64) {
        let rate_share = self.policy.settings.schedule.share(taken as f64 / self.last_step as f64);
        (taken / self.epochs.steps, taken % self.epochs.steps, rate_share)
    }

    fn validate_every(&self) -> u64 {
        self.policy.settings.stopping.validate_every.map_or(self.epochs.steps, |steps| steps.get() as u64)
    }

    fn is_due(&self, step: u64) -> bool {
        step.is_multiple_of(self.validate_every()) || step == self.last_step
    }

    /// Sets the next pause: at most this many steps away, and no later than anything else that the loop does.
    pub fn plan_pause(&mut self, most_steps: u64) {
        let saves_every = self.saving.as_ref().map_or(u64::MAX, |saving| saving.steps);
        let periods = [self.validate_every(), self.policy.row_steps, saves_every, self.epochs.steps];
        let next = periods.map(|period| (self.steps / period + 1).saturating_mul(period));
        self.pause =
            next.into_iter().fold(self.last_step.min(self.steps.saturating_add(most_steps)), u64::min);
        self.validates = self.epochs.validates && self.is_due(self.pause);
        self.decision = Decision::default();
    }

    /// Judges the validation, if there was one.
    pub fn judge(&mut self) {
        if self.validates && self.failure.is_none() {
            match self.valid_loss().is_finite() {
                true => {
                    self.decision = self.progress.stopper.judge(
                        self.halves,
                        self.steps,
                        self.policy.settings.stopping.tol,
                    )
                }
                false => self.failure = Some(error!(Diverged, "the validation loss is not finite")),
            }
        }
    }

    fn valid_loss(&self) -> f64 {
        if self.validates { self.halves[0].plus(self.halves[1]).mean() } else { f64::NAN }
    }

    /// Ends a pause, after the group has acted on the decision. A failure other than the member's own is returned.
    pub fn conclude(&mut self, host_wants_members: bool) -> Result<()> {
        if let Some(failure) = self.failure.clone() {
            self.is_over = true;
            return self.salvage(failure, host_wants_members);
        }
        if self.decision.snapshot {
            self.progress.best = self.rows();
        }
        if self.is_due(self.steps) || self.steps.is_multiple_of(self.policy.row_steps) {
            self.add_row(self.steps, self.valid_loss())?;
        }
        let patience =
            (self.policy.settings.stopping.stop_iter.get() as u64).saturating_mul(self.epochs.steps);
        self.is_over = self.steps >= self.last_step
            || (self.validates && self.steps - self.progress.stopper.last_gain >= patience)
            || (self.validates && self.policy.settings.stopping.ends_overfitting && self.is_overfitting());
        Ok(())
    }

    fn is_overfitting(&self) -> bool {
        let mut losses = self.history.as_chunks().0.iter().map(|&[_, _, _, valid_loss]| valid_loss);
        losses.nth(self.progress.best).is_some_and(|best| is_overfitting(self.progress.best, best, losses))
    }

    /// Lets a member that cannot go on finish with what it has, if that is wanted and it has anything.
    fn salvage(&mut self, failure: Error, host_wants_members: bool) -> Result<()> {
        match failure.kind {
            Kind::Cancelled if self.policy.keeps_unfinished && host_wants_members && self.rows() > 0 => {
                Ok(())
            }
            Kind::Diverged if self.policy.keeps_unfinished && self.has_snapshot() => {
                (self.progress.training, self.failure) = (LossSum { sum: f64::INFINITY, weight: 1.0 }, None);
                self.add_row(self.steps + 1, f64::NAN)
            }
            Kind::Diverged => Ok(()),
            _ => Err(failure),
        }
    }

    pub fn is_over(&self) -> bool {
        self.is_over
    }

    /// The units of progress made since this was last asked.
    pub fn new_units(&mut self) -> u64 {
        let share = if self.is_over { 1.0 } else { self.steps as f64 / self.last_step as f64 };
        let units = (self.policy.units as f64 * share) as u64;
        units.saturating_sub(std::mem::replace(&mut self.units_reported, units))
    }

    fn rows(&self) -> usize {
        self.history.len() / HISTORY_COLUMNS.len()
    }

    pub fn has_snapshot(&self) -> bool {
        self.progress.stopper.best.is_some()
    }

    fn add_row(&mut self, step: u64, valid_loss: f64) -> Result<()> {
        if !self.has_snapshot() {
            self.progress.best = self.rows();
        }
        let train_loss = std::mem::take(&mut self.progress.training).mean();
        memory::reserve(&mut self.history, HISTORY_COLUMNS.len())?;
        self.history.extend([step.div_ceil(self.epochs.steps) as f64, step as f64, train_loss, valid_loss]);
        Ok(())
    }

    /// The member, with the weights of its snapshot if it has one, and otherwise its last. It fails if it diverged.
    pub fn member(&self, weights: Vec<f32>) -> Result<Member> {
        if let Some(failure) = self.failure.as_ref().filter(|failure| failure.kind == Kind::Diverged) {
            return Err(failure.clone());
        }
        let last_train_loss = self.history[self.history.len() - 2];
        let ran_away = last_train_loss > RUNAWAY_LOSS
            && self.progress.stopper.best.is_none_or(|best| best > RUNAWAY_LOSS);
        let is_finite = weights.iter().fold(true, |finite, weight| finite & weight.is_finite());
        ensure!(!ran_away && is_finite, Diverged, "the member ran away");
        Ok(Member {
            id: self.id,
            best: self.progress.best,
            weights_hash: Member::hash_of(&weights),
            weights: weights.into(),
            anchors: self.progress.anchors.clone().into(),
            history: memory::collect(self.history.iter().copied())?.into(),
            ..Member::default()
        })
    }

    /// Saves the run if that is due. `add_arrays` adds what the group holds for it. The step number fixes the place
    /// in the data and in every random stream.
    pub fn save_if_due(
        &mut self,
        piece_rows: usize,
        add_arrays: impl FnOnce(&Self, &mut Writer) -> Result<()>,
    ) -> Result<()> {
        let is_due = |saving: &&Saving| {
            self.steps.is_multiple_of(saving.steps) || self.last_saved.elapsed() >= saving.interval
        };
        let Some(saving) = self.saving.as_ref().filter(is_due) else { return Ok(()) };
        let saved = Saved { position: self.position(), progress: self.progress.clone(), piece_rows };
        let mut writer = Writer::new(Contents::RunningMember, &saved);
        writer.matrix(
            "history",
            HISTORY_COLUMNS.len(),
            [memory::collect(self.history.iter().copied())?.into()],
        );
        add_arrays(self, &mut writer)?;
        writer.save(&saving.path).map(|()| self.last_saved = Instant::now())
    }

    /// Goes on from the saved state, if there is one. `take_arrays` also gets the rows that a micro-batch had.
    pub fn resume(&mut self, take_arrays: impl FnOnce(&Self, &Reader, usize) -> Result<()>) -> Result<()> {
        let Some(path) = self.saving.as_ref().map(|saving| saving.path.clone()).filter(|path| path.exists())
        else {
            return Ok(());
        };
        Reader::load(&path, Contents::RunningMember, |reader, saved: Saved| {
            ensure!(saved.position.member == self.id, Format, "it belongs to another member");
            ensure!(saved.position.steps < self.last_step, Format, "the count of steps is impossible");
            self.history = memory::collect(reader.array::<f64>("history")?.iter().copied())?;
            (self.steps, self.progress) = (saved.position.steps, saved.progress);
            take_arrays(self, &reader, saved.piece_rows.max(1))
        })
    }

    pub fn position(&self) -> Position {
        Position { member: self.id, steps: self.steps, ..Position::default() }
    }
}
