//! One network that its host steps through its own loop.

mod batches;
mod file;
mod parameters;
mod sequences;
mod steps;

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use steps::{HostLoss, Loss};

use super::learner::Position;
use super::sequences::Coding;
use super::stopping::LossSum;
use super::{Demand, Learner, Plan};
use crate::config::{Control, Learning, Options};
use crate::data::{Schema, Table, Values};
use crate::engine::{Engine, Pass, Spec};
use crate::family::{Family, Link, Outcome, Readout, Targets};
use crate::job::{FloatMode, Job, Monitor, Workers};
use crate::network::{self, Block, Graph, Tuning, sequence};
use crate::rng::MemberId;
use crate::store::{Contents, Reader, Trust};
use crate::{Result, migrate};

#[derive(Clone, Debug, Serialize)]
pub struct TrainerStatus {
    pub features: usize,
    pub outputs: usize,
    /// The numbers in a row of a prediction, or 0 for sequences.
    pub predictions: usize,
    /// The numbers in a row that a host's loss gets.
    pub network_outputs: usize,
    pub family: Family,
    pub engine: Engine,
    pub parameters: usize,
    pub steps: u64,
    /// The rows whose gradient has been accumulated and not yet applied.
    pub waiting_rows: u64,
    pub learn_rate: f64,
    /// Over all batches since the last reset, weighted by their rows. NaN before the first.
    pub mean_loss: f64,
    pub moving_loss: f64,
    pub piece_rows: usize,
    pub retries: usize,
}

/// What a trainer's file says besides its tensors.
#[derive(Clone, Serialize, Deserialize)]
struct About {
    features: usize,
    outputs: usize,
    learning: Learning,
    graph: Arc<Graph>,
    control: Control,
    position: Position,
    running: LossSum,
    moving: LossSum,
    #[serde(default)]
    coding: Coding,
}

/// Unlike a fit or a snapshot, a trainer is a reference: its steps change it in place.
pub struct Trainer {
    /// Its learning rate and position are the learner's, and are brought up to date on saving.
    about: About,
    readout: Option<Readout>,
    learner: Learner,
    threads: usize,
    /// Lets a host that runs a long call on another thread cancel it.
    pub monitor: Arc<Monitor>,
    targets: Targets,
    weights: Vec<f32>,
    /// The longest sequence that the plan has room for.
    planned_positions: usize,
}

impl Trainer {
    /// `outputs` is the number of outcomes, or of classes for the multinomial family. For a Transformer the two
    /// are its `source_size` and `target_size`, and for an mLSTM both are 256.
    pub fn new(features: usize, outputs: usize, options: &Options, default_seed: u64) -> Result<Self> {
        let member = MemberId { seed: options.seed.map_or(default_seed, |seed| seed as u64), index: 0 };
        let (learning, control, none) =
            (options.trainer_learning()?, options.control.clone(), LossSum::default());
        ensure!(
            !matches!(learning.network, Block::Density { .. }),
            Option,
            "a density `network` needs a pilot ensemble; a trainer can use `family` \"heteroscedastic\""
        );
        let (graph, _) = match learning.likelihood.clone() {
            Some(likelihood) => {
                let (schema, outcome) =
                    (Schema::unscaled(features)?, Outcome::of_trainer(likelihood, outputs)?);
                network::build(&learning.network, &schema, 0, outcome.head(), Tuning::default())?
            }
            None => sequence::build(&sequence::sized(&learning.network, features, outputs)?)?,
        };
        let about = About {
            graph: Arc::new(graph),
            features,
            outputs,
            learning,
            control,
            position: Position::default(),
            running: none,
            moving: none,
            coding: Coding::default(),
        };
        Self::set_up(about, |learner| learner.begin(member))
    }

    fn set_up(about: About, start: impl FnOnce(&mut Learner) -> Result<()> + Send) -> Result<Self> {
        let (graph, readout) = (about.graph.clone(), about.readout()?);
        let plan = about.plan(graph.clone(), &About::demand(&graph))?;
        let learner = Job::default().run_if_long(
            plan.engine == Engine::Torch,
            || plan.spec.threads,
            |_| {
                let mut learner = Learner::new(&plan, &about.learning.descent)?;
                start(&mut learner).map(|()| learner)
            },
        )?;
        let (threads, monitor) = (plan.spec.threads, Arc::default());
        Ok(Self {
            about,
            readout,
            learner,
            threads,
            monitor,
            targets: Targets::default(),
            weights: Vec::new(),
            planned_positions: 0,
        })
    }

    /// Runs `work` on `rows` rows: in place if it is short and fused, and otherwise on the pool.
    fn with_learner<T: Send>(
        &mut self,
        rows: usize,
        work: impl FnOnce(&mut Self, &Workers) -> Result<T> + Send,
    ) -> Result<T> {
        let (job, threads) = (Job { monitor: self.monitor.clone(), on_progress: None }, self.threads);
        job.run_if_long(!self.is_short(rows), || threads, |workers| work(self, workers))
    }

    pub fn reads_sequences(&self) -> bool {
        self.readout.is_none()
    }

    /// Whether a call on this many rows runs on the caller's thread, in a few milliseconds at most.
    pub fn is_short(&self, rows: usize) -> bool {
        self.learner.runner.spec.is_short(rows)
    }

    /// The responses that a prediction has: all of them, but for one probability of two.
    fn predicted(&self) -> std::ops::Range<usize> {
        let of = |outcome: &Outcome| {
            if outcome.link() == Link::Logit { outcome.points() } else { 0..outcome.responses() }
        };
        self.readout.as_ref().map_or(0..0, |readout| of(&readout.outcome))
    }

    /// Writes [`TrainerStatus::predictions`] numbers for each row, row by row.
    pub fn predict(&mut self, x: &Table, offset: Option<Values>, predictions: &mut [f64]) -> Result<()> {
        self.check_shape(x)?;
        let (columns, needed) = (self.predicted(), x.rows() * self.predicted().len());
        ensure!(
            predictions.len() >= needed,
            Argument,
            "the output has room for {} numbers, and {needed} are needed",
            predictions.len()
        );
        self.check_offset(offset, x.rows())?;
        self.with_learner(x.rows(), |this, workers| {
            let readout = of_table(&this.readout)?;
            let (anchors, mut standard, mut unscaled) =
                (readout.neutral_anchors(), vec![0.0; readout.width()], vec![0.0; readout.width()]);
            this.learner.runner.forward(x, Pass::Evaluate, workers, |first, reports| {
                for (row, report) in (first..).zip(reports.chunks_exact(readout.report_width())) {
                    readout.read(
                        report,
                        &anchors,
                        offset.map_or(0.0, |offset| offset.get(row) as f32),
                        &mut standard,
                    );
                    readout.unscale(&standard, &mut unscaled);
                    predictions[row * columns.len()..][..columns.len()]
                        .copy_from_slice(&unscaled[columns.clone()]);
                }
            })
        })
    }

    /// Plans again when a batch that cannot be split is larger than any before it.
    fn make_room(&mut self, rows: usize) -> Result<()> {
        let runner = &self.learner.runner;
        if rows <= runner.piece_rows || runner.spec.graph.coupling_node().is_none() {
            return Ok(());
        }
        let plan = self.about.plan(
            runner.spec.graph.clone(),
            &Demand { batch_rows: rows, ..About::demand(&runner.spec.graph) },
        )?;
        if plan.recompute != runner.spec.recompute {
            let state = Bytes::from(self.writer()?.into_vec()?);
            self.with_learner(1, |this, _| {
                let (reader, about): (_, About) =
                    Reader::open(state, Contents::Trainer, Trust::Verified, &migrate::trainer)?;
                let mut learner = Learner::new(&plan, &this.learner.descent)?;
                learner.load(&reader, about.position, false).map(|()| this.learner = learner)
            })?;
        }
        self.learner.runner.piece_rows = rows;
        Ok(())
    }

    pub fn set_learn_rate(&mut self, rate: f64) -> Result<()> {
        ensure!(
            rate >= 0.0 && rate <= f64::from(f32::MAX),
            Option,
            "`learn_rate` must be a finite number of at least 0, not {rate}"
        );
        self.learner.descent.learn_rate = rate;
        Ok(())
    }

    /// Starts the running mean and the moving average of the loss afresh.
    pub fn reset_loss(&mut self) {
        (self.about.running, self.about.moving) = Default::default();
    }

    pub fn status(&self) -> TrainerStatus {
        let (runner, _mode) = (&self.learner.runner, FloatMode::enter());
        TrainerStatus {
            features: self.about.features,
            outputs: self.about.outputs,
            predictions: self.predicted().len(),
            network_outputs: runner.spec.graph.outputs(),
            family: self.readout.as_ref().map_or(Family::Multinomial, |readout| readout.outcome.family()),
            engine: runner.spec.engine,
            parameters: runner.spec.graph.parameter_count(),
            steps: self.learner.position.steps,
            waiting_rows: self.learner.position.waiting_rows,
            learn_rate: self.learner.descent.learn_rate,
            mean_loss: self.about.running.mean(),
            moving_loss: self.about.moving.mean(),
            piece_rows: runner.piece_rows,
            retries: runner.retries,
        }
    }
}

fn of_table(readout: &Option<Readout>) -> Result<&Readout> {
    readout.as_ref().ok_or_else(|| error!(Argument, "this trainer reads sequences, not a table"))
}

impl About {
    /// Checks the graph, which may come from a file. Sequences have no readout, since the engine scores them.
    fn readout(&self) -> Result<Option<Readout>> {
        let Some(likelihood) = self.learning.likelihood.clone() else {
            let network = sequence::sized(&self.learning.network, self.features, self.outputs)?;
            return self.graph.check_stages(&network).map(|()| None);
        };
        let outcome = Outcome::of_trainer(likelihood, self.outputs)?;
        self.graph.check(self.features, outcome.head())?;
        Ok(Some(Readout::new(outcome, &self.graph)))
    }

    /// For batches of any size, unless they cannot be split.
    fn demand(graph: &Graph) -> Demand {
        let batch_rows = if graph.coupling_node().is_some() { 1 } else { crate::data::MOST_ROWS };
        Demand { batch_rows, tasks: 1, ..Demand::default() }
    }

    fn plan(&self, graph: Arc<Graph>, demand: &Demand) -> Result<Plan> {
        Plan::new(
            Spec::new(graph, &self.control, Some(self.learning.descent.optimizer))?,
            demand,
            &self.control,
        )
    }
}
