//! One fit, generic in its data. It owns the members, their files and checkpoints, and growing and joining.

mod checkpoint;
mod file;
mod folder;
mod join;
mod members;
mod summary;

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use summary::{HISTORY_COLUMNS, MemberSummary};

use crate::Result;
use crate::config::{Control, Keep, Options, Settings};
use crate::engine::Engine;
use crate::job::Workers;
use crate::memory::Array;
use crate::network::{Graph, Layer};
use crate::resample::Resample;
use crate::rng::MemberId;
use crate::store::{Contents, Reader, Writer};
use crate::train::{Group, Member, Plan, Policy, Widths};

/// What a fit remembers of its data, and all that it needs done with that. There are tables and sequences.
pub trait Data: Clone + Send + Sync {
    const CONTENTS: Contents;

    /// What a model file says of it in JSON.
    type About: Serialize + DeserializeOwned;
    /// What the host lends.
    type Input<'a>: Copy + Send + Sync;
    /// That, ready to train members on.
    type Prepared<'a>: Sync;

    /// A fit of this input with no members yet.
    fn begin<'a>(
        input: Self::Input<'a>,
        options: &Options,
        seed: u64,
        workers: &Workers,
    ) -> Result<(Fit<Self>, Self::Prepared<'a>)>;

    /// Prepares the input of a fit that has begun. The inner error is for other input.
    fn prepare<'a>(
        fit: &mut Fit<Self>,
        input: Self::Input<'a>,
        workers: &Workers,
    ) -> Result<Result<Self::Prepared<'a>>>;

    /// The default of `times`, and that of format version 1.
    fn usual_members(&self) -> [usize; 2];

    fn plan(
        fit: &Fit<Self>,
        prepared: &Self::Prepared<'_>,
        members: usize,
        control: &Control,
    ) -> Result<Plan>;

    fn policy(fit: &Fit<Self>) -> Policy<'_>;

    /// Runs once, before the first member.
    fn before_members(
        fit: &mut Fit<Self>,
        prepared: &Self::Prepared<'_>,
        control: &Control,
        workers: &Workers,
    ) -> Result<()>;

    fn group<'a>(
        fit: &'a Fit<Self>,
        prepared: &'a Self::Prepared<'_>,
        plan: &Plan,
        workers: &'a Workers,
    ) -> Result<Box<dyn Group + 'a>>;

    /// Works out all that depends on the whole set of members. After joining, there is no input.
    fn after_members(
        fit: &mut Fit<Self>,
        input: Option<(&Self::Prepared<'_>, &Control, &Workers)>,
    ) -> Result<()>;

    /// In words, a given option that is not as the fit has it, among those that its settings do not hold.
    fn conflict(&self, options: &Options) -> Option<String>;

    /// Takes in what another fit of the same settings knows, or says in words what keeps them apart.
    fn join(&mut self, other: &Self, is_same_seed: bool) -> Option<String>;

    fn scheme(&self) -> Result<Resample>;

    /// The sizes of a member's arrays, apart from its weights.
    fn widths(&self) -> Widths;

    fn about(&self) -> &Self::About;

    fn write(&self, writer: &mut Writer);

    /// Checks the graph too. `resample` stands in for the tensors that a checkpoint of version 1 lacks.
    fn read(
        about: Self::About,
        settings: &Settings,
        graph: &Graph,
        reader: &Reader,
        resample: Option<Resample>,
    ) -> Result<Self>;

    /// Whether every position that the arrays hold points at something.
    fn is_consistent(fit: &Fit<Self>) -> bool;
}

/// What a model file says in JSON of any fit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct About {
    pub settings: Settings,
    pub data_hash: u64,
    pub keep: Keep,
    /// The first member asked for. Growing goes on from it, with its seed.
    pub first: MemberId,
    pub diverged: Vec<MemberId>,
    /// Whether the host stopped the fit before all members had finished.
    pub interrupted: bool,
    /// These three are from the last plan.
    pub engine: Engine,
    pub batch_rows: usize,
    pub recompute: bool,
}

/// It never changes, so threads can share it. A clone shares its arrays.
#[derive(Clone)]
pub struct Fit<D> {
    pub(crate) about: About,
    pub(crate) data: D,
    pub(crate) graph: Arc<Graph>,
    pub(crate) layers: Vec<Layer>,
    /// In order of seed and index.
    pub(crate) members: Vec<Member>,
    /// Bytes that belong to the host, such as R's formula. They are saved with the model.
    pub host: Array<u8>,
}

impl<D: Data> Fit<D> {
    /// A fit with no members yet.
    pub(crate) fn empty(
        data: D,
        (settings, data_hash): (Settings, u64),
        (graph, layers): (Graph, Vec<Layer>),
        seed: u64,
        control: &Control,
    ) -> Result<Self> {
        let about = About {
            settings,
            data_hash,
            keep: folder::absolute(control.keep.clone().unwrap_or_default())?,
            first: MemberId { seed, index: 0 },
            diverged: Vec::new(),
            interrupted: false,
            engine: Engine::Fused,
            batch_rows: 0,
            recompute: false,
        };
        Ok(Self { about, data, graph: Arc::new(graph), layers, members: Vec::new(), host: Array::default() })
    }

    pub(crate) fn widths(&self) -> Widths {
        let weights = if self.about.keep == Keep::Members { self.graph.parameter_count() } else { 0 };
        Widths { weights, ..self.data.widths() }
    }

    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// Fails if every member diverged.
    pub(crate) fn require_members(&self) -> Result<()> {
        ensure!(
            !self.members.is_empty(),
            Diverged,
            "all {} members diverged: lower `learn_rate`, or set `gradient_clip`",
            self.about.diverged.len()
        );
        Ok(())
    }
}
