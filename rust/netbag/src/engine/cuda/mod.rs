//! The fused engine on an NVIDIA device. It needs the driver and NVRTC, and no libtorch.
//!
//! A network becomes CUDA source, in which activations, losses and updates are printed from their one definition
//! (see [`crate::formula`]). One kernel then takes all of a member's steps up to its next validation.

#[macro_use]
mod driver;

mod compiler;
mod elementwise;
mod layout;
mod passes;
mod planes;
mod print;
mod program;
mod queue;
mod routines;
mod stack;

pub use driver::Device;
pub use elementwise::Elementwise;
pub use layout::footprint;
pub use stack::CudaStack;

use crate::Result;
use crate::network::{Graph, Op};

/// A larger network would take minutes to compile, or overflow the kernels' 32-bit offsets.
const MOST_NODES: usize = 400;
const MOST_PARAMETERS: usize = 1 << 28;
const MOST_FEATURES: usize = 1 << 20;

/// Says why this device cannot run the graph, if it cannot.
pub fn check(device: &str, graph: &Graph) -> Result<()> {
    let features: usize = graph.nodes.iter().map(|node| node.width).sum();
    let fits = graph.nodes.len() <= MOST_NODES
        && layout::length(graph) <= MOST_PARAMETERS
        && features <= MOST_FEATURES;
    ensure!(fits, Option, "the network is too large for one block of threads");
    Device::open(device)?;
    ensure!(
        !graph.nodes.iter().any(|node| matches!(node.op, Op::Curves { .. })),
        Option,
        "the curves of the default network need the torch engine: use that, or fit with a `network` such as an MLP"
    );
    compiler::Nvrtc::get().map(drop)
}

/// A member gets one multiprocessor, while libtorch spreads each product over all. So a few large ones are better there.
pub fn leaves_device_idle(graph: &Graph, members: usize, batch_rows: usize) -> bool {
    members < 32 && graph.parameter_count().saturating_mul(batch_rows.max(32)) > 1 << 26
}
