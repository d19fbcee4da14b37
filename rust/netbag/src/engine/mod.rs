//! The narrow interface to whatever computes on a batch, and the choice between the two engines.

pub mod cuda;
mod footprint;
pub mod fused;
pub mod sequences;
mod span;
pub mod stack;
pub mod torch;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use footprint::{Footprint, NodeBytes};
pub use span::{Span, SpanMut};

pub use crate::kernels::Noise;

use crate::Result;
use crate::config::{Control, EngineChoice, Precision};
use crate::data::Batch;
use crate::error::name_of;
use crate::network::{Graph, Node, Op};
use crate::optim::{Optimizer, Update};

/// Every micro-batch but the last is a multiple of this many rows. Gradients are summed tile
/// by tile in order, so the fused engine's bits do not depend on where a batch is split.
pub const TILE_ROWS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Engine {
    Fused,
    Torch,
}

/// All that an engine needs to set up one network.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spec {
    pub graph: Arc<Graph>,
    pub engine: Engine,
    pub device: String,
    pub precision: Precision,
    /// None for a model that only predicts, from weights that it is lent.
    pub optimizer: Option<Optimizer>,
    /// The threads within one of the torch engine's operations. Its bits depend on this.
    pub threads: usize,
    /// Whether the torch engine keeps only the inputs of blocks, and recomputes the rest in the backward pass.
    pub recompute: bool,
    /// The members that a stack computes as one. A footprint is that of each.
    pub stack: usize,
}

/// A vector of the engine's with one number for each parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Slot {
    Weights,
    Gradient,
    FirstMoment,
    /// Absent under SGD.
    SecondMoment,
    Snapshot,
}

impl Slot {
    /// The slots that hold a learner's state, with their names in a file.
    pub fn named(
        optimizer: Optimizer,
        gradient: bool,
        snapshot: bool,
    ) -> impl Iterator<Item = (Self, &'static str)> {
        let all = [
            (true, Self::Weights, "weights"),
            (true, Self::FirstMoment, "first_moment"),
            (optimizer.moments() == 2, Self::SecondMoment, "second_moment"),
            (gradient, Self::Gradient, "gradient"),
            (snapshot, Self::Snapshot, "snapshot"),
        ];
        all.into_iter().filter(|slot| slot.0).map(|(_, slot, name)| (slot, name))
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Pass<'a> {
    /// With dropout, and keeping what the backward pass needs.
    Train(Noise),
    /// Without dropout or gradients.
    Evaluate,
    /// As `Evaluate`, for a caller that does not read the first output. An engine may leave that one stale.
    Anchor,
    /// As `Evaluate`, with these weights, in the packed layout, in place of the model's own.
    Lent(&'a [f32]),
}

/// One network on one engine. It owns its parameters, optimiser state and snapshot.
///
/// A call that fails for lack of memory leaves every slot as it was, so it can be tried again.
pub trait Model: Send {
    /// Returns [`Graph::report_width`] numbers for each row. The fused engine may spread the work,
    /// here and in the backward pass, over `threads` of the current pool.
    fn forward(&mut self, batch: &Batch, pass: Pass, threads: usize) -> Result<&[f32]>;

    /// Follows a training pass on the same batch. Takes the loss's gradient for each row's outputs, and
    /// writes the parameters' gradient, or adds to it if `accumulate`. With `then`, it goes on to update
    /// the weights, and the gradient is spent.
    fn backward(
        &mut self,
        batch: &Batch,
        output_gradient: &[f32],
        accumulate: bool,
        then: Option<&Update>,
    ) -> Result<()>;

    /// Runs a network over sequences, loss and backward pass included, since its outputs are too many to hand over.
    fn sequences(&mut self, _: &sequences::MicroBatch, _: sequences::Outputs) -> Result<()> {
        bail!(Internal, "this engine cannot run sequences")
    }

    /// The Euclidean norm of the gradient.
    fn gradient_norm(&mut self) -> Result<f64>;

    fn update(&mut self, update: &Update) -> Result<()>;

    /// Copies a slot out, in the packed layout.
    fn read(&mut self, slot: Slot, values: &mut [f32]) -> Result<()>;

    /// Copies a slot in, from the packed layout. None clears it.
    fn write(&mut self, slot: Slot, values: Option<&[f32]>) -> Result<()>;

    /// Copies the weights into the snapshot.
    fn take_snapshot(&mut self) -> Result<()>;

    /// Frees whatever is held for the last batch.
    fn release_batch(&mut self);
}

impl Spec {
    /// Picks the engine: the fused one wherever it can run the graph.
    pub fn new(graph: Arc<Graph>, control: &Control, optimizer: Option<Optimizer>) -> Result<Self> {
        // A block that couples rows does nothing outside training.
        let coupling = graph.coupling_node().filter(|_| optimizer.is_some());
        let stacks = optimizer.is_some() && control.stacks();
        let stage = graph.reads().map(|_| &graph.nodes[1]);
        let obstacle = match (coupling.or(stage), control.device(), control.precision) {
            (Some(node), ..) => Some(format!("block `{}`", node.block)),
            (None, "cpu", Precision::Float32) => stacks.then(|| "`stack`".to_owned()),
            (None, "cpu", precision) => Some(format!("`precision` \"{}\"", name_of(&precision))),
            (None, device, _) => Some(format!("`device` \"{device}\"")),
        };
        let engine = match (control.engine, obstacle) {
            (EngineChoice::Fused, Some(obstacle)) => {
                bail!(Option, "`engine` is \"fused\", but {obstacle} needs the torch engine")
            }
            (EngineChoice::Torch, _) | (_, Some(_)) => Engine::Torch,
            (_, None) => Engine::Fused,
        };
        Ok(Self {
            graph,
            engine,
            device: control.device().to_owned(),
            precision: control.precision,
            optimizer,
            threads: 1,
            recompute: false,
            stack: 1,
        })
    }

    /// As [`Self::new`], for a table's members. On a device, the fused engine can run those too.
    pub fn of_stack(
        graph: Arc<Graph>,
        control: &Control,
        optimizer: Option<Optimizer>,
        members: usize,
        batch_rows: usize,
    ) -> Result<Self> {
        if control.device() == "cpu" || control.engine == EngineChoice::Torch {
            return Self::new(graph, control, optimizer);
        }
        let spec = Self::new(graph, &Control { engine: EngineChoice::Torch, ..control.clone() }, optimizer)?;
        let usable = match spec.graph.coupling_node().filter(|_| optimizer.is_some()) {
            Some(node) => Err(error!(Option, "block `{}` needs the torch engine", node.block)),
            None => cuda::check(&spec.device, &spec.graph),
        };
        let has_choice = control.engine == EngineChoice::Auto && torch::info().found;
        let is_slower = optimizer.is_some() && cuda::leaves_device_idle(&spec.graph, members, batch_rows);
        match usable {
            Ok(()) if !(has_choice && is_slower) => Ok(Self { engine: Engine::Fused, ..spec }),
            Err(error) if !has_choice => {
                Err(error.within(format_args!("the fused engine on `device` \"{}\"", spec.device)))
            }
            _ => Ok(spec),
        }
    }

    /// The memory that its device has free, unless that is the CPU.
    pub fn free_device_bytes(&self) -> Result<Option<usize>> {
        match self.engine {
            _ if self.is_on_cpu() => Ok(None),
            Engine::Fused => cuda::Device::open(&self.device)?.free_bytes().map(Some),
            Engine::Torch => torch::free_bytes(&self.device).map(Some),
        }
    }

    pub fn is_on_cpu(&self) -> bool {
        self.device == "cpu"
    }

    /// Whether a table's members go through a [`stack::Stack`], which holds the data and computes the loss itself.
    pub fn is_stacked(&self) -> bool {
        self.stack > 1 || !self.is_on_cpu()
    }

    /// The precision of a dense layer's product. A narrow layer, as the output usually is, has little to
    /// gain from bfloat16 and most to lose.
    pub fn precision_of(&self, node: &Node) -> Precision {
        const NARROW: usize = 16;
        let is_wide = |node: &Node| node.width >= NARROW;
        match node.op {
            Op::Dense { .. } if is_wide(node) && is_wide(&self.graph.nodes[node.inputs[0]]) => self.precision,
            _ => Precision::Float32,
        }
    }

    /// Sets the network up, with every slot zero.
    pub fn model(&self) -> Result<Box<dyn Model>> {
        match self.engine {
            Engine::Fused => Ok(Box::new(fused::Fused::new(self)?)),
            Engine::Torch => torch::model(self),
        }
    }

    /// Whether passes over this many rows can run on the host's thread. The torch engine's never can,
    /// since it must not change OpenMP there.
    pub fn is_short(&self, rows: usize) -> bool {
        self.engine == Engine::Fused && self.graph.is_short(rows)
    }

    pub fn footprint(&self) -> Footprint {
        match self.engine {
            Engine::Fused if self.is_on_cpu() => fused::footprint(self),
            Engine::Fused => cuda::footprint(self),
            Engine::Torch => torch::footprint(self),
        }
    }
}
