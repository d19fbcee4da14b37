//! The forward and backward passes over a graph, a segment at a time.
//!
//! Autograd records only the last segment on the way forward. Each earlier one is computed again, from
//! the values that cross into it, when the backward pass reaches it. Usually there is just one.

use std::ops::Range;

use netbag::engine::torch::Segments;
use netbag::network::Graph;
use netbag::{Error, Result};
use tch::{Kind, TchError, Tensor};

use crate::failure::{Within, error_in, refused_bytes};
use crate::operations::Operations;

/// For each node, its value for as long as it is needed.
type ByNode = Vec<Option<Tensor>>;

pub struct Passes<'a> {
    pub graph: &'a Graph,
    pub segments: &'a Segments,
    pub operations: Operations<'a>,
}

/// What a forward pass in training leaves for the backward pass.
pub struct Tape {
    input: Tensor,
    values: ByNode,
}

fn nothing(count: usize) -> ByNode {
    std::iter::repeat_with(|| None).take(count).collect()
}

impl Passes<'_> {
    /// Returns the reported nodes, one above the other, and the tape.
    pub fn forward(&self, input: Tensor) -> Result<(Tensor, Tape)> {
        let mut tape = Tape { input, values: nothing(self.graph.nodes.len()) };
        let training = self.operations.training.is_some();
        for segment in &self.segments.ranges {
            if training && segment.end == self.graph.nodes.len() {
                self.record(segment, &mut tape, "forward")?;
            } else {
                let _unrecorded = tch::no_grad_guard();
                self.run(segment, &mut tape, "forward")?;
            }
        }
        let _unrecorded = tch::no_grad_guard();
        let reported: Vec<_> = self.graph.reported.iter().flat_map(|&node| &tape.values[node]).collect();
        let reports = Tensor::f_cat(&reported, -2).within(self.at_output("forward"))?;
        Ok((reports, tape))
    }

    /// Runs a segment under autograd, with the values that cross into it as leaves.
    fn record(&self, segment: &Range<usize>, tape: &mut Tape, pass: &str) -> Result<()> {
        for source in self.sources(segment) {
            let value = tape.values[source].as_ref().expect("a value that crosses is kept");
            let leaf = value.f_detach().and_then(|value| value.f_set_requires_grad(true));
            tape.values[source] = Some(leaf.within(self.place(source, pass))?);
        }
        self.run(segment, tape, pass)
    }

    /// Computes a segment's nodes, and drops each value that nothing further will read.
    fn run(&self, segment: &Range<usize>, tape: &mut Tape, pass: &str) -> Result<()> {
        let Self { graph, segments, operations } = self;
        for at in segment.clone() {
            let node = &graph.nodes[at];
            let inputs: Vec<_> = match at {
                0 => vec![&tape.input],
                _ => node.inputs.iter().flat_map(|&input| &tape.values[input]).collect(),
            };
            tape.values[at] = Some(operations.compute(at, node, &inputs).within(self.place(at, pass))?);
            for &input in &node.inputs {
                let is_spent = input >= segment.start && segments.last_reader[input] == at;
                if is_spent && !graph.reported.contains(&input) {
                    tape.values[input] = None;
                }
            }
        }
        Ok(())
    }

    /// Returns the gradient of each parameter. It changes nothing, so it can be tried again.
    pub fn backward(&self, mut tape: Tape, output_gradient: Tensor) -> Result<Vec<Tensor>> {
        let (nodes, mut upstream) = (&self.graph.nodes, nothing(self.graph.nodes.len()));
        upstream[self.graph.reported[0]] = Some(output_gradient);
        let mut gradients = nothing(self.graph.parameters.len());
        for segment in self.segments.ranges.iter().rev() {
            if !nodes[segment.clone()].iter().any(|node| node.learns) {
                continue;
            }
            if segment.end < nodes.len() {
                tape.values[segment.clone()].fill_with(|| None);
                self.record(segment, &mut tape, "backward")?;
            }
            self.differentiate(segment, &mut tape.values, &mut upstream, &mut gradients)
                .map_err(|exception| self.backward_error(segment, &tape.input, &exception))?;
        }
        Ok(gradients.into_iter().map(|gradient| gradient.expect("every parameter is in a segment")).collect())
    }

    /// Takes the gradients in `upstream` back through a recorded segment, to its parameters and its inputs.
    fn differentiate(
        &self,
        segment: &Range<usize>,
        values: &mut ByNode,
        upstream: &mut ByNode,
        gradients: &mut ByNode,
    ) -> tch::Result<()> {
        // tch cannot start from a given gradient g, but sum(y g) has just that one.
        let mut roots = Vec::new();
        for at in segment.clone() {
            if let (Some(value), Some(gradient)) = (values[at].take(), upstream[at].take()) {
                roots.push(value.f_mul(&gradient)?.f_sum(Kind::Float)?);
            }
        }
        let own = &self.graph.nodes[segment.clone()];
        let parameters: Vec<_> = own.iter().flat_map(|node| node.op.parameters()).collect();
        let sources = self.sources(segment);
        let leaves = parameters.iter().map(|&at| &self.operations.parameters[at]);
        let leaves: Vec<_> = leaves.chain(sources.iter().flat_map(|&source| &values[source])).collect();
        let mut found = Tensor::f_run_backward(&roots, &leaves, false, false)?.into_iter();
        for &parameter in &parameters {
            gradients[parameter] = found.next();
        }
        for (source, gradient) in sources.into_iter().zip(found) {
            upstream[source] = Some(match upstream[source].take() {
                Some(earlier) => earlier.f_add(&gradient)?,
                None => gradient,
            });
        }
        Ok(())
    }

    /// The earlier nodes that a segment reads and owes a gradient.
    fn sources(&self, segment: &Range<usize>) -> Vec<usize> {
        let nodes = &self.graph.nodes;
        let inputs = nodes[segment.clone()].iter().flat_map(|node| node.inputs.iter().copied());
        let mut sources: Vec<_> =
            inputs.filter(|&input| input < segment.start && nodes[input].learns).collect();
        sources.sort_unstable();
        sources.dedup();
        sources
    }

    pub fn place<'a>(&'a self, node: usize, pass: &'a str) -> Place<'a> {
        Place { block: &self.graph.nodes[node].block, pass }
    }

    pub fn at_output<'a>(&'a self, pass: &'a str) -> Place<'a> {
        self.place(self.graph.reported[0], pass)
    }

    /// Autograd does not say where it failed, so the block is told by the size that it asked for.
    fn backward_error(&self, segment: &Range<usize>, input: &Tensor, exception: &TchError) -> Error {
        let (graph, members) = (self.graph, self.operations.spec.stack);
        let rows = input.numel() / graph.inputs().max(1);
        let floats = refused_bytes(exception).map(|bytes| bytes / size_of::<f32>());
        let learning = || graph.nodes[segment.clone()].iter().filter(|node| node.learns);
        let mut blocks: Vec<_> = learning()
            .filter(|node| {
                let inputs =
                    node.inputs.iter().map(|&input| &graph.nodes[input]).filter(|input| input.learns);
                let parameters = node.op.parameters().map(|at| graph.parameters[at].size() * members);
                inputs.map(|input| input.width * rows).chain(parameters).any(|size| Some(size) == floats)
            })
            .map(|node| &node.block)
            .collect();
        if blocks.is_empty() {
            blocks.extend(learning().map(|node| &node.block));
        }
        match (blocks[0], blocks[blocks.len() - 1]) {
            (block, last) if block == last => error_in(Place { block, pass: "backward" }, exception),
            (first, last) => error_in(
                format_args!("block `{last}` or one before it, from `{first}`, backward pass"),
                exception,
            ),
        }
    }
}

/// Where an error arose.
pub struct Place<'a> {
    block: &'a str,
    pass: &'a str,
}

impl std::fmt::Display for Place<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "block `{}`, {} pass", self.block, self.pass)
    }
}
