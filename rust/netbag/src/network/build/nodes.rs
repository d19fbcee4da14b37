//! Adding nodes and parameters to the graph, within its limits.

use super::Builder;
use crate::Result;
use crate::network::check::{MOST_NODES, MOST_PARAMETERS, MOST_UNITS};
use crate::network::{Activation, Initial, Node, Op, Parameter};

impl Builder<'_> {
    pub(super) fn dense(&mut self, input: usize, units: usize, bias: Option<Initial>) -> Result<usize> {
        ensure!(
            (1..=MOST_UNITS).contains(&units),
            Option,
            "`hidden_units`, `units` and `size` must be from 1 to {MOST_UNITS}, not {units}"
        );
        // An embedding, which has no bias, reads one input at a time.
        let bound = if bias.is_some() { fan_in_bound(self.width(input)) } else { 1.0 };
        let weight =
            self.parameter("weight", vec![units, self.width(input)], Initial::Uniform(bound), 1.0)?;
        let bias = bias.map(|initial| self.vector("bias", units, initial, 1.0)).transpose()?;
        self.node(Op::Dense { weight, bias }, vec![input], units)
    }

    pub(super) fn pointwise(
        &mut self,
        input: usize,
        activation: Activation,
        scale: f32,
        dropout: f32,
    ) -> Result<usize> {
        self.node(Op::Pointwise { activation, scale, dropout }, vec![input], self.width(input))
    }

    /// Dropout right after an activation shares its pass.
    pub(super) fn dropout(&mut self, input: usize, rate: f32) -> Result<usize> {
        let follows_activation = matches!(&self.layers[..], [.., before, _]
            if before.depth == self.depth && before.name.starts_with(&self.prefix) && before.name == self.graph.nodes[input].block);
        match &mut self.graph.nodes[input].op {
            Op::Pointwise { dropout, .. } if follows_activation && *dropout == 0.0 => *dropout = rate,
            _ => return self.pointwise(input, Activation::Linear, 1.0, rate),
        }
        Ok(input)
    }

    pub(super) fn vector(&mut self, name: &str, len: usize, initial: Initial, rate: f32) -> Result<usize> {
        self.parameter(name, vec![len], initial, rate)
    }

    pub(super) fn parameter(
        &mut self,
        name: &str,
        shape: Vec<usize>,
        initial: Initial,
        rate: f32,
    ) -> Result<usize> {
        let size = shape.iter().fold(1, |size: usize, &len| size.saturating_mul(len));
        let small = size <= MOST_PARAMETERS && shape.iter().all(|&len| len <= MOST_UNITS);
        ensure!(
            small,
            Option,
            "a parameter of shape {shape:?} is past the limit of {MOST_UNITS} units and {MOST_PARAMETERS} numbers"
        );
        let decays = shape.len() == 2;
        self.graph.parameters.push(Parameter {
            name: format!("{}.{name}", self.block),
            shape,
            initial,
            decays,
            rate,
        });
        Ok(self.graph.parameters.len() - 1)
    }

    pub(super) fn node(&mut self, op: Op, inputs: Vec<usize>, width: usize) -> Result<usize> {
        let nodes = &mut self.graph.nodes;
        ensure!(nodes.len() < MOST_NODES, Option, "the network is past the limit of {MOST_NODES} operations");
        ensure!(width <= MOST_UNITS, Option, "its width of {width} is past the limit of {MOST_UNITS}");
        let learns = op.parameters().next().is_some() || inputs.iter().any(|&input| nodes[input].learns);
        nodes.push(Node { block: self.block.clone(), op, inputs, width, learns });
        Ok(nodes.len() - 1)
    }

    pub(super) fn width(&self, node: usize) -> usize {
        self.graph.nodes[node].width
    }
}

/// PyTorch's bound on the initial weights and biases of a layer.
pub(super) fn fan_in_bound(inputs: usize) -> f32 {
    (inputs.max(1) as f32).sqrt().recip()
}
