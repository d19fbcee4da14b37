//! The one training step, which ensembles and trainers share.

use serde::{Deserialize, Serialize};

use super::Plan;
use super::runner::{Runner, from_row};
use crate::data::Rows;
use crate::engine::{Noise, Pass, Slot};
use crate::job::Workers;
use crate::optim::{Descent, Update};
use crate::rng::{MemberId, Purpose};
use crate::store::{Reader, Writer};
use crate::{Result, memory};

/// Given the first row of a micro-batch and its reports, writes their gradient and adds their losses to the sum.
pub type ScoreMicroBatch<'a> = &'a dyn Fn(usize, &[f32], &mut [f32], &mut f64);

/// The gradient of a batch's weighted sum of losses, with respect to the outputs.
pub enum OutputGradient<'a> {
    ByMicroBatch(ScoreMicroBatch<'a>),
    /// Worked out from the reports of [`Learner::training_reports`], which must be the learner's last call.
    Whole {
        gradient: &'a [f32],
        loss: f64,
    },
}

/// How far a learner has come. With its slots, this is all of its state.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Position {
    pub member: MemberId,
    pub steps: u64,
    /// The rows, and their total weight, whose gradient waits for the next update.
    pub waiting_rows: u64,
    pub waiting_weight: f64,
}

pub struct Learner {
    pub runner: Runner,
    pub descent: Descent,
    pub position: Position,
    output_gradient: Vec<f32>,
}

impl Learner {
    pub fn new(plan: &Plan, descent: &Descent) -> Result<Self> {
        let runner = Runner::new(&plan.spec, plan.piece_rows)?;
        Ok(Self {
            runner,
            descent: descent.clone(),
            position: Position::default(),
            output_gradient: Vec::new(),
        })
    }

    /// Starts afresh as `member`.
    pub fn begin(&mut self, member: MemberId) -> Result<()> {
        (self.position, self.runner.retries) = (Position { member, ..Position::default() }, 0);
        let mut weights = memory::filled(self.runner.spec.graph.parameter_count(), 0.0)?;
        self.runner.spec.graph.initialize(member, &mut weights);
        for (slot, _) in self.slots(true, false) {
            self.runner.model.write(slot, (slot == Slot::Weights).then_some(&weights))?;
        }
        Ok(())
    }

    /// That of the next rows to be learnt from.
    pub(super) fn noise(&self) -> Noise {
        let Position { member, steps, waiting_rows, .. } = self.position;
        Noise { key: member.key(Purpose::Dropout, steps), first_row: waiting_rows }
    }

    /// The reports of a whole batch under the next step's dropout, for a loss that couples its rows.
    pub fn training_reports(
        &mut self,
        rows: &dyn Rows,
        workers: &Workers,
        reports: &mut Vec<f32>,
    ) -> Result<()> {
        self.runner.collect(rows, Pass::Train(self.noise()), workers, reports)
    }

    /// Adds a batch of this total `weight` to the waiting gradient, and returns its weighted sum of losses.
    pub fn accumulate(
        &mut self,
        rows: &dyn Rows,
        weight: f64,
        gradient: OutputGradient,
        workers: &Workers,
    ) -> Result<f64> {
        let loss = self.backpropagate(rows, gradient, None, workers).inspect_err(|_| self.discard())?;
        self.position.waiting_rows += rows.count() as u64;
        self.position.waiting_weight += weight;
        Ok(loss)
    }

    /// Drops the waiting gradient.
    pub fn discard(&mut self) {
        (self.position.waiting_rows, self.position.waiting_weight) = (0, 0.0);
    }

    /// The norm of the waiting gradient's mean. If it is not finite, the gradient is dropped.
    pub fn checked_norm(&mut self) -> Result<f64> {
        let norm = self.runner.model.gradient_norm()? / self.position.waiting_weight;
        if !norm.is_finite() {
            self.discard();
            bail!(Diverged, "the gradient is not finite, so no weight was changed");
        }
        Ok(norm)
    }

    /// Updates the weights with the mean of the waiting gradient, unless it is not finite.
    pub fn apply(&mut self, rate_share: f64) -> Result<()> {
        ensure!(self.position.waiting_rows > 0, Argument, "no gradient is waiting to be applied");
        let norm = self.checked_norm()?;
        let scale = self.descent.clip_factor(norm) / self.position.waiting_weight;
        self.runner.model.update(&self.descent.update(self.position.steps + 1, rate_share, scale))?;
        self.position.steps += 1;
        self.discard();
        Ok(())
    }

    /// [`Self::accumulate`] and [`Self::apply`], to the bit. Where there is no clipping, the update
    /// rides on the backward pass, so a gradient that is not finite does reach the weights.
    pub fn step(
        &mut self,
        rows: &dyn Rows,
        weight: f64,
        gradient: OutputGradient,
        rate_share: f64,
        workers: &Workers,
    ) -> Result<f64> {
        if self.descent.gradient_clip.is_some() {
            let loss = self.accumulate(rows, weight, gradient, workers)?;
            return self.apply(rate_share).map(|()| loss);
        }
        let update = self.descent.update(self.position.steps + 1, rate_share, weight.recip());
        let loss = self.backpropagate(rows, gradient, Some(&update), workers)?;
        self.position.steps += 1;
        Ok(loss)
    }

    fn backpropagate(
        &mut self,
        rows: &dyn Rows,
        gradient: OutputGradient,
        then: Option<&Update>,
        workers: &Workers,
    ) -> Result<f64> {
        let (pass, count, outputs) =
            (Pass::Train(self.noise()), rows.count(), self.runner.spec.graph.outputs());
        let (waiting, scratch) = (self.position.waiting_rows > 0, &mut self.output_gradient);
        // A batch that went through `training_reports` in one micro-batch is still in the model.
        let mut still_in_model = self.runner.batch.rows() == count;
        let mut total = if let OutputGradient::Whole { loss, .. } = gradient { loss } else { 0.0 };
        self.runner.each_micro_batch(
            rows,
            self.runner.keeps_whole(pass),
            workers,
            |model, batch, micro_batch| {
                let (pass, mut sum) = (from_row(pass, micro_batch.start), total);
                let own = match gradient {
                    OutputGradient::ByMicroBatch(score) => {
                        memory::resize(scratch, micro_batch.len() * outputs, 0.0)?;
                        score(
                            micro_batch.start,
                            model.forward(batch, pass, workers.threads_each())?,
                            scratch,
                            &mut sum,
                        );
                        scratch.as_slice()
                    }
                    OutputGradient::Whole { gradient, .. } => {
                        if !std::mem::take(&mut still_in_model) {
                            model.forward(batch, pass, workers.threads_each())?;
                        }
                        &gradient[micro_batch.start * outputs..micro_batch.end * outputs]
                    }
                };
                ensure!(sum.is_finite(), Diverged, "the loss is not finite, so no weight was changed");
                model.backward(
                    batch,
                    own,
                    waiting || micro_batch.start > 0,
                    then.filter(|_| micro_batch.end == count),
                )?;
                total = sum;
                Ok(())
            },
        )?;
        Ok(total)
    }

    fn slots(&self, gradient: bool, snapshot: bool) -> impl Iterator<Item = (Slot, &'static str)> + use<> {
        Slot::named(self.descent.optimizer, gradient, snapshot)
    }

    pub fn read(&mut self, slot: Slot) -> Result<Vec<f32>> {
        let mut values = memory::filled(self.runner.spec.graph.parameter_count(), 0.0)?;
        self.runner.model.read(slot, &mut values).map(|()| values)
    }

    /// Adds the slots to a file. The caller stores [`Self::position`].
    pub fn save(&mut self, writer: &mut Writer, snapshot: bool) -> Result<()> {
        for (slot, name) in self.slots(self.position.waiting_rows > 0, snapshot) {
            writer.vector(name, self.read(slot)?.into());
        }
        Ok(())
    }

    /// Takes up what [`Self::save`] wrote. A file that does not fit changes nothing.
    pub fn load(&mut self, reader: &Reader, position: Position, snapshot: bool) -> Result<()> {
        let count = self.runner.spec.graph.parameter_count();
        ensure!(
            position.steps.max(position.waiting_rows) < 1 << 62,
            Format,
            "the count of steps is impossible"
        );
        let read = |(slot, name)| Ok((slot, reader.matrix::<f32>(name, count, 1)?));
        let slots = self.slots(position.waiting_rows > 0, snapshot).map(read).collect::<Result<Vec<_>>>()?;
        self.position = position;
        slots.iter().try_for_each(|(slot, values)| self.runner.model.write(*slot, Some(values)))
    }
}
