//! Many members: fitting them on a pool, their out-of-bag results, and all that they predict.

mod combine;
mod effects;
mod explain;
mod file;
mod fit;
mod folder;
mod importance;
mod out_of_bag;
mod predict;
mod prepare;
mod preprocessing;
mod query;
mod summary;
mod tally;
mod workshop;

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

pub use effects::{Effect, EffectsQuery, Method};
pub use fit::{Request, begin, fit, plan};
pub use importance::{Importance, ImportanceQuery, VariableGroup};
pub use out_of_bag::Metrics;
pub use predict::{NewRows, Output, Source};
pub use preprocessing::Transformation;
pub use query::{Across, Query, Type};
pub(crate) use summary::history_of;
pub use summary::{HISTORY_COLUMNS, MemberSummary, Summary};

use crate::Result;
use crate::config::{Keep, Settings};
use crate::data::Schema;
use crate::engine::Engine;
use crate::family::{Outcome, Readout};
use crate::memory::Array;
use crate::network::{self, Graph, Layer};
use crate::rng::MemberId;
use crate::train::{Claim, Member, Widths};

/// What two fits must share for their members to belong in one ensemble.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Identity {
    settings: Settings,
    schema: Schema,
    outcome: Outcome,
    /// The rows of the host's table, used or not.
    rows: usize,
    data_hash: u64,
    /// Whether copies were merged or counts expanded. Fits that differ in this have other bags.
    #[serde(default)]
    has_individuals: bool,
    resample_hash: u64,
    keep: Keep,
    /// The rows given at fit time, when only predictions are kept.
    ahead_rows: usize,
    ahead_hash: u64,
}

/// All that a model file says in JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct About {
    identity: Identity,
    resample: String,
    missing_outcomes: usize,
    /// What a prediction for the rows given at fit time warns of.
    ahead_warnings: Vec<String>,
    /// The first member asked for. Growing goes on from it, with its seed.
    first: MemberId,
    diverged: Vec<MemberId>,
    /// Whether the host stopped the fit before all members had finished.
    interrupted: bool,
    engine: Engine,
    batch_rows: usize,
    /// A density network's held variance, standardised.
    held_variance: Option<f64>,
    /// Whether that came from `pilot_variance`, and not from a pilot ensemble.
    #[serde(default)]
    variance_is_given: bool,
    /// The step of the host's preprocessing that made predictors from the outcomes of all training rows.
    outcome_seen_by: Option<String>,
    /// What the host that saved the model does to its columns first.
    transformation: Option<Transformation>,
    /// A density network's variance v is reported as exp(a + b ln v).
    calibration: Option<(f64, f64)>,
    metrics: Metrics,
}

/// What an ensemble keeps of its training rows. It keeps no predictor.
#[derive(Clone, Default)]
struct Training {
    /// The usable rows' positions in the host's table. The next two follow these rows.
    rows: Array<u32>,
    /// Outcomes in the host's units, or codes of classes.
    observed: Array<f64>,
    weights: Array<f64>,
    /// Pairs of a copied row and the row that stands for it, both in the host's table.
    copies: Array<u32>,
    /// The resampling scheme as JSON, apart from the metadata since it can be as long as the data.
    resample: Array<u8>,
}

impl Training {
    /// Gives each copied row the `width` numbers of the row that stands for it.
    fn fill_in_copies(&self, numbers: &mut [f64], width: usize) {
        for &[copy, first] in self.copies.as_chunks().0 {
            numbers.copy_within(first as usize * width..(first as usize + 1) * width, copy as usize * width);
        }
    }
}

/// A fitted ensemble. It never changes, so threads can share it.
pub struct Ensemble {
    about: About,
    graph: Arc<Graph>,
    layers: Vec<Layer>,
    readout: Readout,
    /// In order of seed and index.
    members: Vec<Member>,
    training: Training,
    /// For each numeric outcome in turn, its out-of-bag residuals over their spreads, sorted.
    scores: Array<f64>,
    /// Bytes that belong to the host, such as R's formula. They are saved with the model.
    pub host: Array<u8>,
    /// Kept between short predictions, where setting up would be most of the work.
    idle: Mutex<Option<Box<predict::Workspace>>>,
}

impl Identity {
    fn network(&self) -> Result<(Graph, Vec<Layer>)> {
        network::build(
            &self.settings.learning.network,
            &self.schema,
            self.settings.numeric_embedding,
            self.outcome.head(),
        )
    }

    /// In words, what sets `other` apart, if anything does.
    fn difference(&self, other: &Self) -> Option<String> {
        let differences = [
            (
                "data",
                (&self.schema, &self.outcome, self.rows, self.data_hash, self.has_individuals)
                    != (&other.schema, &other.outcome, other.rows, other.data_hash, other.has_individuals),
            ),
            ("options (`resample`)", self.resample_hash != other.resample_hash),
            ("options (`keep`)", self.keep != other.keep),
            ("rows to predict", (self.ahead_rows, self.ahead_hash) != (other.ahead_rows, other.ahead_hash)),
        ];
        let first = differences.iter().find(|difference| difference.1);
        self.settings.difference(&other.settings).or(first.map(|difference| difference.0.to_owned()))
    }
}

impl About {
    /// The pilots of two seeds differ by chance alone, which does not keep their fits apart.
    fn has_other_variance(&self, other: &Self) -> bool {
        let is_chance =
            self.first.seed != other.first.seed && !self.variance_is_given && !other.variance_is_given;
        self.held_variance != other.held_variance && !is_chance
    }
}

impl Claim for About {
    type Identity = Identity;

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn difference(&self, other: &Identity) -> Option<String> {
        self.identity.difference(other)
    }

    fn data_hash(&self) -> u64 {
        self.identity.data_hash
    }

    fn draws(&self) -> (u64, Option<f64>) {
        (self.first.seed, self.held_variance)
    }

    fn repeat_draws(&mut self, draws: (u64, Option<f64>)) {
        (self.first.seed, self.held_variance) = draws;
    }
}

impl Ensemble {
    /// An ensemble with no members yet.
    fn empty(about: About, training: Training) -> Result<Self> {
        about.identity.outcome.check()?;
        let (graph, layers) = about.identity.network()?;
        let readout = Readout::new(about.identity.outcome.clone(), &graph, about.held_variance);
        let (members, scores, host, idle) = Default::default();
        Ok(Self { about, graph: Arc::new(graph), layers, readout, members, training, scores, host, idle })
    }

    fn widths(&self) -> Widths {
        let identity = &self.about.identity;
        Widths {
            weights: if identity.keep == Keep::Members { self.graph.parameter_count() } else { 0 },
            anchors: self.readout.neutral_anchors().len(),
            readout: self.readout.width(),
            ahead_rows: identity.ahead_rows,
        }
    }

    pub fn schema(&self) -> &Schema {
        &self.about.identity.schema
    }

    pub fn outcome(&self) -> &Outcome {
        &self.readout.outcome
    }

    pub fn members(&self) -> &[Member] {
        &self.members
    }

    fn require_members(&self) -> Result<()> {
        crate::train::require_members(&self.members, self.about.diverged.len())
    }
}
