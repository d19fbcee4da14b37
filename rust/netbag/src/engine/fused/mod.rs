//! The fused engine: dense networks on CPU, with no graph of gradients and no allocation in a step.

mod arena;
mod needs;
mod operations;
mod parameters;
mod plane;

use std::sync::Arc;

use rayon::prelude::*;

pub use needs::footprint;

use self::arena::Parts;
use self::needs::Planes;
use self::operations::{ForwardPass, Gradient, Network};
use self::parameters::{Parameters, Share, Weights};
use super::{Model, Pass, Slot, Spec};
use crate::Result;
use crate::data::Batch;
use crate::network::{Graph, Layout};
use crate::optim::Update;

/// The parameters that make an update on its own worth sharing between threads.
const LEAST_SHARED_UPDATE: usize = 1 << 16;

pub struct Fused {
    graph: Arc<Graph>,
    training: bool,
    planes: Vec<Planes>,
    packed: Layout,
    parameters: Parameters,
    /// The node that each parameter belongs to.
    owners: Vec<usize>,
    parts: Parts,
}

impl Fused {
    pub fn new(spec: &Spec) -> Result<Self> {
        let (graph, training) = (spec.graph.clone(), spec.optimizer.is_some());
        let mut owners = vec![0; graph.parameters.len()];
        for (at, node) in graph.nodes.iter().enumerate() {
            node.op.parameters().for_each(|parameter| owners[parameter] = at);
        }
        Ok(Self {
            training,
            planes: needs::planes(&graph, training),
            packed: Layout::packed(&graph),
            parameters: Parameters::new(needs::padded_layout(&graph), spec.optimizer)?,
            owners,
            parts: Parts::default(),
            graph,
        })
    }
}

impl Model for Fused {
    fn forward(&mut self, batch: &Batch, pass: Pass, threads: usize) -> Result<&[f32]> {
        let has_input = batch.is_repeated() && self.parts.threads == threads;
        self.parts.prepare(&self.graph, &self.planes, self.training, batch.rows(), threads)?;
        let (weights, noise) = match pass {
            Pass::Train(noise) => (self.parameters.weights(), Some(noise)),
            Pass::Evaluate | Pass::Anchor => (self.parameters.weights(), None),
            Pass::Lent(values) => (Weights { values, layout: &self.packed }, None),
        };
        let (width, rows_each, threads) =
            (self.graph.report_width(), self.parts.rows_each, threads / self.parts.count);
        let anchoring = matches!(pass, Pass::Anchor);
        let network = Network { graph: &self.graph, planes: &self.planes, threads };
        let pass = ForwardPass { network, weights, noise, anchoring, has_input };
        let (arenas, _, report) = self.parts.open();
        let report = &mut report[..batch.rows() * width];
        match arenas {
            [only] => pass.run(batch, only, report),
            _ => (arenas.par_iter_mut().zip(report.par_chunks_mut(rows_each * width)))
                .for_each(|(arena, report)| pass.run(batch, arena, report)),
        }
        Ok(report)
    }

    fn backward(
        &mut self,
        batch: &Batch,
        output_gradient: &[f32],
        accumulate: bool,
        then: Option<&Update>,
    ) -> Result<()> {
        let Self { graph, planes, parameters, owners, parts, .. } = self;
        let network = Network { graph, planes, threads: parts.threads / parts.count };
        let (arenas, transposed, _) = parts.open();
        let nodes = (0..graph.nodes.len()).rev();
        if let [arena] = arenas {
            network.begin_backward(arena, output_gradient);
            for at in nodes {
                // In this order, so that a gradient passes through a weight before the weight moves.
                network.backward(at, parameters.weights(), arena);
                let gradient = Gradient { network, batch, parts: std::slice::from_ref(arena), accumulate };
                for parameter in graph.nodes[at].op.parameters().filter(|_| arena.reached[at]) {
                    gradient.reach(at, parameters.whole(graph, parameter, then), &mut transposed[0]);
                }
            }
            return Ok(());
        }
        // Each thread takes its own rows back through the network, and then its share of the parameters over all rows.
        arenas.par_iter_mut().for_each(|arena| {
            network.begin_backward(arena, output_gradient);
            nodes.clone().for_each(|at| network.backward(at, parameters.weights(), arena));
        });
        let gradient = Gradient { network, batch, parts: arenas, accumulate };
        let shares = parameters.shares(graph, then, arenas.len());
        shares.into_par_iter().zip(transposed).for_each(|(shares, transposed)| {
            for share in shares.into_iter().filter(|share| arenas[0].reached[owners[share.parameter]]) {
                gradient.reach(owners[share.parameter], share, transposed);
            }
        });
        Ok(())
    }

    fn gradient_norm(&mut self) -> Result<f64> {
        Ok(self.parameters.gradient_norm())
    }

    fn update(&mut self, update: &Update) -> Result<()> {
        let Self { graph, parameters, parts, .. } = self;
        // A trainer applies a short update on the host's thread, where rayon would start a pool of its own.
        let is_on_pool = rayon::current_thread_index().is_some();
        if is_on_pool && parts.threads > 1 && parameters.layout.len > LEAST_SHARED_UPDATE {
            let shares = parameters.shares(graph, Some(update), parts.threads);
            shares.into_par_iter().for_each(|shares| shares.into_iter().for_each(Share::step));
        } else {
            (0..graph.parameters.len())
                .for_each(|parameter| parameters.whole(graph, parameter, Some(update)).step());
        }
        Ok(())
    }

    fn read(&mut self, slot: Slot, values: &mut [f32]) -> Result<()> {
        self.parameters.read(&self.graph, slot, values)
    }

    fn write(&mut self, slot: Slot, values: Option<&[f32]>) -> Result<()> {
        self.parameters.write(&self.graph, slot, values)
    }

    fn take_snapshot(&mut self) -> Result<()> {
        self.parameters.take_snapshot()
    }

    fn release_batch(&mut self) {
        self.parts = Parts::default();
    }
}
