//! Networks over sequences, a stage at a time. Activations have the shape (rows, positions, width).
//!
//! Each stage has an autograd graph of its own. So a stage can be recomputed, an error can name it, and a
//! call can be cancelled between two of them.

mod cell;
mod context;
mod output;
mod product;
mod transformer;

use std::sync::atomic::Ordering::Relaxed;

use netbag::Result;
use netbag::engine::Spec;
use netbag::engine::sequences::{MicroBatch, Outputs, Task};
use netbag::network::sequence::Stage;
use netbag::network::{Node, Op};
use tch::{Device, Tensor};

pub use transformer::Cache;

use self::context::{Context, StageRun};
use crate::failure::Within;
use crate::host::download;

/// What a stage leaves for its backward pass.
#[derive(Default)]
struct Tape {
    /// The stage's inputs, as leaves.
    inputs: Vec<Tensor>,
    /// What autograd recorded: the stage's result, or a cell's operands. Empty if it is to be recomputed.
    recorded: Vec<Tensor>,
    cell: Option<cell::Tape>,
}

pub struct Passes<'a> {
    spec: &'a Spec,
    parameters: &'a [Tensor],
    micro_batch: &'a MicroBatch<'a>,
    context: Context,
}

fn stage_of(node: &Node) -> Stage {
    let Op::Sequence { stage, .. } = node.op else { unreachable!("all but the input are stages") };
    stage
}

fn place(node: &Node, pass: &str) -> String {
    format!("block `{}`, {pass} pass", node.block)
}

impl<'a> Passes<'a> {
    /// To learn, `parameters` must be leaves.
    pub fn new(
        spec: &'a Spec,
        parameters: &'a [Tensor],
        micro_batch: &'a MicroBatch,
        device: Device,
    ) -> Result<Self> {
        let context =
            Context::new(spec, micro_batch, device).within(place(&spec.graph.nodes[0], "forward"))?;
        Ok(Self { spec, parameters, micro_batch, context })
    }

    fn stage_run(&self, at: usize) -> Result<StageRun<'_>> {
        ensure!(self.micro_batch.verdict.load(Relaxed) == 0, Cancelled, "cancelled by the caller");
        let Op::Sequence { parameters: (start, end), dropout, .. } = self.spec.graph.nodes[at].op else {
            unreachable!("all but the input are stages")
        };
        Ok(StageRun::new(&self.context, &self.parameters[start..end], at, dropout))
    }

    /// Runs the micro-batch, and in learning returns each parameter's gradient. `cache` lasts from one token to the next.
    pub fn run(&self, mut outputs: Outputs, cache: &mut Option<Cache>) -> Result<Vec<Tensor>> {
        let (nodes, task) = (&self.spec.graph.nodes, self.micro_batch.task);
        let (last, earlier) = (nodes.len() - 1, cache.take());
        let mut decoding = match task {
            Task::Learn | Task::Score | Task::Embed => None,
            Task::Begin => Some(Cache::new(nodes.len(), self.micro_batch.capacity)),
            Task::Continue => Some(earlier.ok_or_else(|| error!(Internal, "decoding has not begun"))?),
        };
        let mut state = self.context.state(outputs.state.get()).within(place(&nodes[0], "forward"))?;
        let (hidden, tapes) = self.forward(&mut state, decoding.as_mut())?;
        let (output, at_output) = (self.stage_run(last)?, place(&nodes[last], "forward"));
        let scored = match task {
            Task::Learn | Task::Score => output::score(output, &hidden, task == Task::Learn),
            Task::Embed => output::pooled(output, &hidden).map(|sums| (sums, Vec::new())),
            Task::Begin | Task::Continue => {
                output::distribution(output, &hidden).map(|logs| (logs, Vec::new()))
            }
        };
        let (logs, gradients) = scored.within(&at_output)?;
        drop(hidden);
        let gradients = if task == Task::Learn { self.backward(tapes, gradients)? } else { gradients };

        for (tensor, values) in [(logs, outputs.results.get()), (state, outputs.state.get())] {
            if !values.is_empty() {
                download(&tensor, values).within(&at_output)?;
            }
        }
        *cache = decoding.map(Cache::advanced);
        Ok(gradients)
    }

    /// Returns what the output stage reads, and each earlier stage's tape.
    fn forward(&self, state: &mut Tensor, mut cache: Option<&mut Cache>) -> Result<(Tensor, Vec<Tape>)> {
        let (nodes, learns) = (&self.spec.graph.nodes, self.micro_batch.task == Task::Learn);
        let mut values: Vec<Option<Tensor>> = nodes.iter().map(|_| None).collect();
        let mut tapes = vec![Tape::default()];
        // After the first token, all that the source has to say is in the cache.
        let target =
            nodes.iter().position(|node| matches!(node.op, Op::Sequence { stage: Stage::TargetTokens, .. }));
        let first = target.filter(|_| self.micro_batch.task == Task::Continue).unwrap_or(1);
        for (at, node) in nodes.iter().enumerate().take(nodes.len() - 1).skip(first) {
            let (stage_run, stage) = (self.stage_run(at)?, stage_of(node));
            // Only the encoder's result, which is a decoder's second input, is read twice.
            let mut inputs = Vec::from_iter(values[node.inputs[0]].take());
            inputs
                .extend(node.inputs[1..].iter().flat_map(|&input| &values[input]).map(Tensor::shallow_clone));
            let records = learns && (!self.micro_batch.recompute || matches!(stage, Stage::Cell { .. }));
            let forward = || {
                let mut tape = record(stage, stage_run, inputs, records, cache.as_deref_mut())?;
                let value = match stage {
                    Stage::Cell { .. } => {
                        let (value, kept) = cell::forward(&self.context, &tape.recorded, state, learns)?;
                        tape.cell = kept;
                        value
                    }
                    _ => tape.recorded[0].f_detach()?,
                };
                tape.recorded.retain(|_| records);
                tapes.extend(learns.then_some(tape));
                Ok(value)
            };
            values[at] = Some(run(forward).within(place(node, "forward"))?);
        }
        Ok((values[nodes.len() - 2].take().expect("the output reads the stage before it"), tapes))
    }

    /// Takes the output stage's gradients: that of its input, and then those of its parameters.
    fn backward(&self, tapes: Vec<Tape>, mut gradients: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let nodes = &self.spec.graph.nodes;
        let mut upstream: Vec<Option<Tensor>> = nodes.iter().map(|_| None).collect();
        upstream[nodes.len() - 2] = Some(gradients.remove(0));
        for (at, mut tape) in tapes.into_iter().enumerate().skip(1).rev() {
            let (node, stage_run) = (&nodes[at], self.stage_run(at)?);
            let (own, gradient) = (stage_run.parameters, upstream[at].take().expect("every stage is read"));
            let backward = || {
                if tape.recorded.is_empty() {
                    tape = record(stage_of(node), stage_run, tape.inputs, true, None)?;
                }
                let given = match tape.cell {
                    Some(kept) => cell::backward(&self.context, &tape.recorded, kept, &gradient)?,
                    None => vec![gradient],
                };
                // tch cannot start from a given gradient g, but the dot product with g has just that one.
                let dot =
                    |(value, given): (Tensor, Tensor)| value.f_reshape(-1)?.f_dot(&given.f_reshape(-1)?);
                let roots = tape.recorded.into_iter().zip(given).map(dot).collect::<tch::Result<Vec<_>>>()?;
                let leaves = Vec::from_iter(own.iter().chain(&tape.inputs));
                let mut found = Tensor::f_run_backward(&roots, &leaves, false, false)?;
                for (&input, gradient) in node.inputs.iter().zip(found.split_off(own.len())) {
                    upstream[input] = Some(match upstream[input].take() {
                        Some(earlier) => earlier.f_add(&gradient)?,
                        None => gradient,
                    });
                }
                gradients.splice(..0, found);
                Ok(())
            };
            run(backward).within(place(node, "backward"))?;
        }
        Ok(gradients)
    }
}

fn run<T>(work: impl FnOnce() -> tch::Result<T>) -> tch::Result<T> {
    work()
}

/// Computes the part of a stage that autograd can follow, and has it follow if `records`.
fn record(
    stage: Stage,
    mut stage_run: StageRun,
    inputs: Vec<Tensor>,
    records: bool,
    cache: Option<&mut Cache>,
) -> tch::Result<Tape> {
    let _unrecorded = (!records).then(tch::no_grad_guard);
    let leaf = |input: Tensor| input.f_detach()?.f_set_requires_grad(records);
    let inputs = inputs.into_iter().map(leaf).collect::<tch::Result<Vec<_>>>()?;
    let recorded = match stage {
        Stage::Cell { weight_norm, .. } => cell::operands(stage_run, weight_norm)?,
        Stage::Dropout => vec![stage_run.dropped(&inputs[0])?],
        _ => vec![transformer::compute(stage, stage_run, &inputs, cache)?],
    };
    Ok(Tape { inputs, recorded, cell: None })
}
