//! What a member learns from a table: batches of its bag.

mod out_of_bag;
mod stack;

use super::group::{BatchSource, Group, Single};
use super::run::Epochs;
use super::stopping::{Decision, LossSum};
use super::{Learner, Member, OutputGradient, Plan};
use crate::config::Settings;
use crate::data::{Features, Schema, Selection};
use crate::engine::Pass;
use crate::family::{Objective, Readout, Targets};
use crate::job::Workers;
use crate::resample::{Bag, Sampler};
use crate::rng::{MemberId, Purpose};
use crate::{Result, memory};

/// This many short steps take too little time for progress or a checkpoint to miss them.
const SHORT_STEPS: u64 = 64;

/// All that the members of an ensemble have in common.
#[derive(Clone, Copy)]
pub struct TrainingTable<'a> {
    pub settings: &'a Settings,
    pub schema: &'a Schema,
    pub features: &'a Features,
    pub targets: &'a Targets,
    /// The case weights of the usable rows, with a mean of 1.
    pub weights: &'a [f64],
    pub sampler: &'a Sampler,
    pub readout: &'a Readout,
    pub kept: Option<&'a KeptRows>,
    pub workers: &'a Workers<'a>,
}

/// Rows that each member predicts as soon as it is trained.
pub struct KeptRows {
    pub features: Features,
    pub shifts: Vec<f32>,
    /// From encoding them.
    pub warnings: Vec<String>,
}

/// One member's rows, and its results on those that it leaves out.
#[derive(Default)]
struct MemberRows {
    id: MemberId,
    bag: Bag,
    /// Each usable row's case weight, times its count if it is in the bag.
    weights: Vec<f32>,
    /// Dividing by a batch's own weight would cancel the weights of small batches.
    mean_weight: f64,
    /// The bag's rows, and the epoch that they are shuffled for.
    order: Vec<u32>,
    shuffled_for: Option<u64>,
    oob: Vec<f32>,
    /// The anchors of the weights last scored, if scoring needed them.
    scored_anchors: Option<Vec<f64>>,
    reports: Vec<f32>,
    gradient: Vec<f32>,
}

impl<'a> TrainingTable<'a> {
    /// Make it on the thread that will use it, so that its memory is first touched there.
    pub fn group(self, plan: &Plan) -> Result<Box<dyn Group + 'a>> {
        if plan.spec.is_stacked() {
            return Ok(Box::new(stack::StackedMembers::new(self, plan)?));
        }
        Ok(Box::new(Single {
            learner: Learner::new(plan, &self.settings.learning.descent)?,
            source: BagBatches { table: self, rows: MemberRows::default() },
            most_steps: if plan.spec.graph.is_short(plan.batch_rows) { SHORT_STEPS } else { 1 },
        }))
    }

    fn selection(&self, rows: &'a [u32]) -> Selection<'a> {
        Selection { schema: self.schema, features: self.features, rows: Some(rows) }
    }

    fn objective(&self, weights: &'a [f32], rows: &'a [u32]) -> Objective<'a> {
        Objective { readout: self.readout, targets: self.targets, weights, rows: Some(rows) }
    }
}

impl MemberRows {
    fn new(table: &TrainingTable, id: MemberId) -> Result<Self> {
        let bag = table.sampler.draw(id)?;
        let counted = table.weights.iter().zip(&bag.counts);
        let weights =
            memory::collect(counted.map(|(weight, &count)| (weight * f64::from(count.max(1))) as f32))?;
        Ok(Self {
            id,
            mean_weight: crate::stats::mean(bag.train.iter().map(|&row| weights[row as usize].into())),
            order: memory::collect(bag.train.iter().copied())?,
            oob: memory::filled((bag.valid.len() + bag.test.len()) * table.readout.width(), 0.0)?,
            weights,
            bag,
            ..Self::default()
        })
    }

    fn epochs(&self, table: &TrainingTable) -> Epochs {
        let steps = self.bag.train.len().div_ceil(table.settings.batch_size.get()) as u64;
        Epochs { steps, validates: !self.bag.valid.is_empty() }
    }

    /// Shuffles `order` for the epoch, and returns where a batch lies in it.
    fn batch(&mut self, table: &TrainingTable, epoch: u64, batch: u64) -> std::ops::Range<usize> {
        let count = self.order.len();
        let (batch_rows, batch) = (table.settings.batch_size.get().min(count), batch as usize);
        if batch_rows < count && self.shuffled_for.replace(epoch) != Some(epoch) {
            self.order.copy_from_slice(&self.bag.train);
            self.id.stream(Purpose::Shuffle, epoch).shuffle(&mut self.order);
        }
        batch * batch_rows..count.min((batch + 1) * batch_rows)
    }
}

struct BagBatches<'a> {
    table: TrainingTable<'a>,
    rows: MemberRows,
}

impl BatchSource for BagBatches<'_> {
    const CARRIED: &'static str = "oob";

    fn begin(&mut self, id: MemberId) -> Result<Epochs> {
        self.rows = MemberRows::new(&self.table, id)?;
        Ok(self.rows.epochs(&self.table))
    }

    fn carried(&mut self) -> &mut [f32] {
        &mut self.rows.oob
    }

    fn step(&mut self, learner: &mut Learner, epoch: u64, batch: u64, rate_share: f64) -> Result<LossSum> {
        let (table, own) = (&self.table, &mut self.rows);
        let batch = own.batch(table, epoch, batch);
        let rows = &own.order[batch];
        let (selection, objective) = (table.selection(rows), table.objective(&own.weights, rows));
        let by_micro_batch = |first, reports: &[f32], gradient: &mut [f32], sum: &mut f64| {
            objective.score(first, reports, &[1.0], gradient, sum)
        };
        let gradient = if let Some(hook) = &table.readout.hook {
            learner.training_reports(&selection, table.workers, &mut own.reports)?;
            memory::resize(&mut own.gradient, rows.len() * table.readout.outputs, 0.0)?;
            let loss = hook.score(&objective, &own.reports, &mut own.gradient);
            OutputGradient::Whole { gradient: &own.gradient, loss }
        } else {
            OutputGradient::ByMicroBatch(&by_micro_batch)
        };
        let weight = rows.len() as f64 * own.mean_weight;
        Ok(LossSum { sum: learner.step(&selection, weight, gradient, rate_share, table.workers)?, weight })
    }

    fn score(&mut self, learner: &mut Learner) -> Result<[LossSum; 2]> {
        let (table, own) = (&self.table, &mut self.rows);
        learner.runner.collect(
            &table.selection(&own.bag.valid),
            Pass::Evaluate,
            table.workers,
            &mut own.reports,
        )?;
        own.score_halves(table, Some((&mut learner.runner, Pass::Anchor)))
    }

    fn record(&mut self, learner: &mut Learner, decision: Decision) -> Result<Vec<f64>> {
        self.rows.record_halves(&self.table, Some((&mut learner.runner, Pass::Anchor)), decision.record)
    }

    fn finish(&mut self, learner: &mut Learner, member: Member) -> Result<Member> {
        std::mem::take(&mut self.rows).predict_the_rest(&self.table, &mut learner.runner, member)
    }
}
