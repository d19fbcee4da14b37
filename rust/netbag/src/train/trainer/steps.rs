//! A trainer's steps and evaluations, under its family's loss or its host's.

use super::{Trainer, of_table};
use crate::data::sequences::Source;
use crate::data::{Dataset, Table};
use crate::engine::Pass;
use crate::family::Objective;
use crate::job::FloatMode;
use crate::train::sequences::learn_from_all;
use crate::train::stopping::LossSum;
use crate::train::{Learner, OutputGradient};
use crate::{Result, memory};

/// The weight of the newest batch in the moving average of the loss.
const MOVING_WEIGHT: f64 = 0.02;

/// Gets a batch's outputs, row by row. Returns the batch's mean loss, and writes that mean's gradient.
pub type HostLoss<'a> = &'a mut dyn FnMut(&[f64], &mut [f64]) -> Result<f64>;

/// A batch with what scores it.
pub enum Loss<'a> {
    Family(&'a Dataset<'a>),
    /// The function runs on the calling thread.
    Host(&'a Table<'a>, HostLoss<'a>),
    /// Each sequence is read from its start, and each token counts once.
    Sequences(&'a Source),
}

impl Trainer {
    /// Adds a batch to any waiting gradient and updates the weights. Returns the batch's mean loss.
    pub fn step(&mut self, loss: Loss) -> Result<f64> {
        self.learn(loss, true)
    }

    /// Adds a batch to the waiting gradient, so that the next update is as for one batch of all the rows.
    pub fn accumulate(&mut self, loss: Loss) -> Result<f64> {
        self.learn(loss, false)
    }

    /// Updates the weights with the waiting gradient.
    pub fn apply(&mut self) -> Result<()> {
        self.with_learner(1, |this, _| this.learner.apply(1.0))
    }

    fn learn(&mut self, loss: Loss, update: bool) -> Result<f64> {
        let conclude = |learner: &mut Learner| {
            if update { learner.apply(1.0) } else { learner.checked_norm().map(drop) }
        };
        let loss_sum = match loss {
            Loss::Family(data) => {
                self.make_room(data.x.rows())?;
                self.with_learner(data.x.rows(), |this, workers| {
                    let weight = this.take_targets(data)?;
                    let objective = Objective::of_all(of_table(&this.readout)?, &this.targets, &this.weights);
                    let score = |first, reports: &[f32], gradient: &mut [f32], sum: &mut f64| {
                        objective.score(first, reports, &[1.0], gradient, sum)
                    };
                    let sum = this.learner.accumulate(
                        &data.x,
                        weight,
                        OutputGradient::ByMicroBatch(&score),
                        workers,
                    )?;
                    conclude(&mut this.learner).map(|()| LossSum { sum, weight })
                })?
            }
            Loss::Sequences(source) => {
                self.admit(source)?;
                self.with_learner(1, |this, workers| {
                    let loss_sum = learn_from_all(&mut this.learner, source, workers)?;
                    this.about.coding.note_targets(source);
                    conclude(&mut this.learner).map(|()| loss_sum)
                })?
            }
            Loss::Host(x, host_loss) => {
                let outputs = self.outputs(x, true)?;
                let mut gradient = memory::filled(outputs.len(), 0.0)?;
                let mean = host_loss(&outputs, &mut gradient)?;
                self.with_learner(x.rows(), |this, workers| {
                    let weight = x.rows() as f64;
                    let gradient = memory::collect(gradient.iter().map(|slope| (slope * weight) as f32))?;
                    let sum = this.learner.accumulate(
                        x,
                        weight,
                        OutputGradient::Whole { gradient: &gradient, loss: mean * weight },
                        workers,
                    )?;
                    conclude(&mut this.learner).map(|()| LossSum { sum, weight })
                })?
            }
        };
        let _mode = FloatMode::enter();
        let (moving, fade) = (self.about.moving, 1.0 - MOVING_WEIGHT);
        self.about.moving =
            LossSum { sum: fade * moving.sum + loss_sum.mean(), weight: fade * moving.weight + 1.0 };
        self.about.running = self.about.running.plus(loss_sum);
        Ok(loss_sum.mean())
    }

    /// The mean loss of a batch, without dropout or gradients.
    pub fn evaluate(&mut self, loss: Loss) -> Result<f64> {
        let mean = match loss {
            Loss::Family(data) => self.with_learner(data.x.rows(), |this, workers| {
                let weight = this.take_targets(data)?;
                let objective = Objective::of_all(of_table(&this.readout)?, &this.targets, &this.weights);
                let (mut sum, mut unused) = (
                    0.0,
                    memory::filled(
                        this.learner.runner.piece_rows.min(data.x.rows()) * this.about.graph.outputs(),
                        0.0,
                    )?,
                );
                this.learner.runner.forward(&data.x, Pass::Evaluate, workers, |first, reports| {
                    objective.score(first, reports, &[1.0], &mut unused, &mut sum)
                })?;
                Ok(sum / weight)
            })?,
            Loss::Sequences(source) => self.evaluate_sequences(source)?,
            Loss::Host(x, host_loss) => {
                let outputs = self.outputs(x, false)?;
                host_loss(&outputs, &mut memory::filled(outputs.len(), 0.0)?)?
            }
        };
        ensure!(mean.is_finite(), Diverged, "the loss is not finite");
        Ok(mean)
    }

    /// The network's outputs before any link, row by row. With `training`, under the next step's dropout.
    pub fn outputs(&mut self, x: &Table, training: bool) -> Result<Vec<f64>> {
        self.check_shape(x)?;
        if training {
            self.make_room(x.rows())?;
        }
        self.with_learner(x.rows(), |this, workers| {
            let mut reports = Vec::new();
            match training {
                true => this.learner.training_reports(x, workers, &mut reports)?,
                false => this.learner.runner.collect(x, Pass::Evaluate, workers, &mut reports)?,
            }
            let mut outputs = memory::with_capacity(x.rows() * this.about.graph.outputs())?;
            for report in reports.chunks_exact(this.about.graph.report_width()) {
                outputs.extend(report[..this.about.graph.outputs()].iter().copied().map(f64::from));
            }
            Ok(outputs)
        })
    }
}
