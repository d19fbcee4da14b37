//! Training members on prepared data: the plan, the pool of workers, and a density network's pilot.

use std::sync::Mutex;

use super::prepare::Prepared;
use super::{Ensemble, folder};
use crate::config::{Control, Keep};
use crate::engine::Spec;
use crate::engine::torch::run_stacked;
use crate::family::Family;
use crate::job::{Crew, lock};
use crate::network::Block;
use crate::resample::{Resample, Sampler};
use crate::rng::MemberId;
use crate::train::{Ahead, Checkpoint, Course, Demand, HISTORY_COLUMNS, Learner, Member, Plan};
use crate::{Kind, Result, memory};

/// The members of a density network's pilot ensemble, whatever `times` is.
const PILOT_MEMBERS: usize = 20;

/// A plan counts on at most this many rows of history for a member that may stop early.
const PLANNED_HISTORY: usize = 1000;

/// Data and a scheme, ready to train members on.
pub struct Workshop<'a> {
    pub prepared: Prepared,
    pub ahead: Option<Ahead>,
    pub resample: &'a Resample,
    pub control: &'a Control,
    pub crew: &'a Crew<'a>,
}

/// A standardised variance as it is held. Rounding to f32 lets it pass through the host's units unchanged.
pub fn held(variance: f64) -> Result<f64> {
    ensure!(
        (variance as f32).is_finite(),
        Data,
        "the pilot ensemble's error, or `pilot_variance`, is not finite: are any rows out of bag?"
    );
    Ok(f64::from((variance as f32).max(f32::EPSILON)))
}

impl Workshop<'_> {
    fn sampler(&self, ensemble: &Ensemble) -> Result<Sampler<'_>> {
        Sampler::new(self.resample, &self.prepared.usable.rows, ensemble.about.identity.rows)
    }

    /// The units of progress in training this many members.
    pub fn units(&self, ensemble: &Ensemble, members: usize) -> u64 {
        members as u64 * ensemble.about.identity.settings.epochs as u64
    }

    pub fn plan(&self, ensemble: &Ensemble, members: usize) -> Result<Plan> {
        let (settings, widths, floats) =
            (&ensemble.about.identity.settings, ensemble.widths(), size_of::<f32>());
        let rows = self.prepared.usable.rows.len();
        let training_rows = self.sampler(ensemble)?.typical_training_rows().min(rows);
        let (left_out, parameters) = (rows - training_rows, ensemble.graph.parameter_count());
        let is_density = matches!(settings.learning.network, Block::Density { .. });
        // A batch that cannot be split must fit whichever rows a member draws.
        let batch_rows = settings.batch_size.get().min(if ensemble.graph.coupling_node().is_some() {
            rows
        } else {
            training_rows
        });
        let scored_rows = if is_density { left_out.max(batch_rows) } else { left_out };
        let history = settings.epochs.min(PLANNED_HISTORY) * HISTORY_COLUMNS.len() * size_of::<f64>();
        let member = floats
            * (widths.weights + left_out * (1 + widths.readout) + widths.ahead_rows * widths.readout)
            + history;
        // A member's packed weights, unless they stay as its result; and a copy of every slot for a checkpoint.
        let copies = usize::from(widths.weights == 0) + if self.control.checkpoint.is_some() { 4 } else { 0 };
        let demand = Demand {
            batch_rows,
            least_piece_rows: 0,
            companions: 0,
            prefers_whole_batch: is_density,
            tasks: members,
            stackable: true,
            scored_rows: left_out,
            snapshot: self.resample.validates(),
            data: self.prepared.bytes()
                + self.ahead.as_ref().map_or(0, |ahead| size_of_val(ahead.features.cells())),
            bookkeeping: floats
                * (3 * rows
                    + training_rows
                    + scored_rows * 2 * ensemble.readout.report_width()
                    + copies * parameters),
            results: member.saturating_mul(members)
                + rows * (floats + (2 + widths.readout) * size_of::<f64>()),
        };
        let spec =
            Spec::new(ensemble.graph.clone(), self.control, Some(settings.learning.descent.optimizer))?;
        Plan::new(spec, &demand, self.control)
    }

    /// Gives a density network its pilot's variance, unless the options gave one.
    pub fn hold_variance(&self, ensemble: &mut Ensemble) -> Result<()> {
        if matches!(ensemble.about.identity.settings.learning.network, Block::Density { .. })
            && ensemble.about.held_variance.is_none()
        {
            ensemble.about.held_variance = Some(self.pilot_variance(ensemble)?);
        }
        ensemble.readout.held_variance = ensemble.about.held_variance;
        Ok(())
    }

    /// The out-of-bag mean squared error of plain networks with the density network's mean path.
    fn pilot_variance(&self, density: &Ensemble) -> Result<f64> {
        let mut about = density.about.clone();
        let learning = &mut about.identity.settings.learning;
        let Block::Density { shared, head, activation, dropout } = learning.network.clone() else {
            unreachable!("only a density network has a pilot")
        };
        let hidden_units = Some([shared, head].into_iter().flatten().flatten().collect());
        learning.network = Block::Mlp { hidden_units, activation, dropout };
        about.identity.outcome.likelihood.family = Family::Gaussian;
        (about.identity.keep, about.identity.ahead_rows) = (Keep::Predictions, 0);
        about.outcome_seen_by = None;
        let mut pilot = Ensemble::empty(about, density.training.clone())?;

        let members = PILOT_MEMBERS.min(self.resample.members().unwrap_or(PILOT_MEMBERS));
        self.crew.monitor.expect(self.units(&pilot, members), 0);
        let plan = self.plan(&pilot, members)?;
        let finished = Mutex::new(Vec::new());
        self.train(&pilot, &Vec::from_iter(0..members as u64), &plan, None, |id, member| {
            lock(&finished).push((id, member.map(|member| Member { weights: Default::default(), ..member })));
            Ok(())
        })?;
        pilot.take_in(std::mem::take(&mut lock(&finished)));
        pilot
            .require_members()
            .and_then(|()| pilot.assess())
            .map_err(|error| error.within("the pilot ensemble"))?;
        held((pilot.about.metrics.rmse.unwrap_or(f64::NAN) / pilot.outcome().scale[0]).powi(2))
    }

    /// Trains the members with these indices, or takes them from the checkpoint, and adds them to the ensemble.
    pub fn add_members(
        &self,
        ensemble: &mut Ensemble,
        indices: Vec<u64>,
        plan: &Plan,
        checkpoint: Option<Checkpoint>,
    ) -> Result<()> {
        let (monitor, widths) = (self.crew.monitor, ensemble.widths());
        (ensemble.about.engine, ensemble.about.batch_rows) = (plan.engine, plan.batch_rows);
        let (mut finished, mut wanted) =
            (memory::with_capacity(indices.len())?, memory::with_capacity(indices.len())?);
        checkpoint.as_ref().map_or(Ok(()), |checkpoint| checkpoint.begin(&ensemble.about, plan))?;
        for index in indices {
            let id = MemberId { index, ..ensemble.about.first };
            match checkpoint.as_ref().map_or(Ok(None), |checkpoint| checkpoint.finished(id, widths))? {
                Some(member) => {
                    finished.push((id, member));
                    monitor.advance(self.units(ensemble, 1));
                    monitor.member_finished();
                }
                None => wanted.push(index),
            }
        }
        let finished = Mutex::new(finished);
        let trained = self.train(ensemble, &wanted, plan, checkpoint.as_ref(), |id, member| {
            let member = member
                .map(|member| folder::put_away(member, &ensemble.about.identity.keep, &ensemble.graph))
                .transpose()?;
            checkpoint
                .as_ref()
                .map_or(Ok(()), |checkpoint| checkpoint.finish(id, member.as_ref(), widths))?;
            lock(&finished).push((id, member));
            monitor.member_finished();
            Ok(())
        });
        ensemble.take_in(std::mem::take(&mut lock(&finished)));
        ensemble.about.interrupted = trained.is_err();
        trained.or_else(|error| {
            let keeps = error.kind == Kind::Cancelled
                && monitor.wants_finished_members()
                && !ensemble.members.is_empty();
            if keeps { Ok(()) } else { Err(error) }
        })
    }

    /// Trains members on the plan's workers, and hands each to `finish` on the thread that trained it.
    fn train(
        &self,
        ensemble: &Ensemble,
        indices: &[u64],
        plan: &Plan,
        checkpoint: Option<&Checkpoint>,
        finish: impl Fn(MemberId, Option<Member>) -> Result<()> + Sync,
    ) -> Result<()> {
        let (Prepared { usable, features, targets, .. }, identity) =
            (&self.prepared, &ensemble.about.identity);
        let (settings, schema, sampler) = (&identity.settings, &identity.schema, &self.sampler(ensemble)?);
        let (readout, ahead) = (&ensemble.readout, self.ahead.as_ref().filter(|_| identity.ahead_rows > 0));
        let course =
            Course { settings, schema, features, targets, weights: &usable.weights, sampler, readout, ahead };
        // Each worker makes its own learner, so that its memory is first touched by the core that uses it.
        let train = |learner: &mut Option<Learner>, plan: &Plan, index| {
            let learner = match learner {
                Some(learner) => learner,
                None => learner.insert(Learner::new(plan, &settings.learning.descent)?),
            };
            let id = MemberId { index, ..ensemble.about.first };
            let saving = checkpoint.map(|checkpoint| checkpoint.saving(id));
            finish(id, course.train(learner, id, saving.as_ref(), self.crew)?)
        };
        let workers = plan.workers.min(indices.len()).max(1);
        if plan.stack == 1 {
            let mut learners = Vec::from_iter((0..workers).map(|_| None));
            return self
                .crew
                .deal(&mut learners, indices.iter(), |learner, &index| train(learner, plan, index));
        }
        // Members have fixed seats, because their rounding depends on who is beside them.
        self.crew.each(indices.chunks(indices.len().div_ceil(workers).max(1)), |indices| {
            let stack = plan.stack.min(indices.len());
            run_stacked(&Spec { stack, ..plan.spec.clone() }, plan.piece_rows, self.crew, |seat, spec| {
                let (mut learner, plan) = (None, Plan { spec, ..plan.clone() });
                indices[seat..].iter().step_by(stack).try_for_each(|&index| train(&mut learner, &plan, index))
            })
        })
    }
}

impl Ensemble {
    /// Adds members, of which None stands for one that diverged, and keeps all in order.
    pub(super) fn take_in(&mut self, finished: Vec<(MemberId, Option<Member>)>) {
        for (id, member) in finished {
            match member {
                Some(member) => self.members.push(member),
                None => self.about.diverged.push(id),
            }
        }
        self.members.sort_unstable_by_key(|member| member.id);
        self.about.diverged.sort_unstable();
    }
}
