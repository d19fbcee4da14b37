//! The limits of a graph, and the check of one that comes from a file.

use super::{Block, Graph, Head, Node, Op, Parameter, sequence};
use crate::Result;

pub const MOST_UNITS: usize = 1 << 24;
pub const MOST_NODES: usize = 20_000;
pub const MOST_PARAMETERS: usize = 1 << 36;

impl Graph {
    /// Checks all that the engines take for granted in a table's network.
    pub fn check(&self, inputs: usize, head: Head) -> Result<()> {
        let (nodes, is_node) = (&self.nodes, |&node: &usize| node < self.nodes.len());
        let is_small = |parameter: &Parameter| {
            matches!(parameter.shape.len(), 1 | 2)
                && parameter.shape.iter().all(|&len| len <= MOST_UNITS)
                && parameter.size() <= MOST_PARAMETERS
        };
        let is_sound = (1..=MOST_NODES).contains(&nodes.len())
            && self.parameters.iter().all(is_small)
            && nodes.iter().enumerate().all(|(at, node)| self.is_sound(at, node))
            && self.reported.len() == 1 + self.terms.len()
            && self.reported.iter().chain(&self.hidden).all(is_node);
        ensure!(is_sound, Format, "its graph is malformed");
        let mut used = Vec::from_iter(nodes.iter().flat_map(|node| node.op.parameters()));
        used.sort_unstable();
        let fits = used.into_iter().eq(0..self.parameters.len())
            && nodes[self.reported[0]].learns
            && (self.inputs(), self.outputs()) == (inputs, head.outputs + head.constants)
            && self.reported[1..].iter().all(|&node| nodes[node].width == 1);
        ensure!(fits, Format, "its graph does not fit its parameters, its predictors or its outcome");
        Ok(())
    }

    fn is_sound(&self, at: usize, node: &Node) -> bool {
        if node.width > MOST_UNITS || node.inputs.iter().any(|&input| input >= at) {
            return false;
        }
        let (width, inputs) =
            (node.width, Vec::from_iter(node.inputs.iter().map(|&input| self.nodes[input].width)));
        let has_shape =
            |at: usize, shape: &[usize]| self.parameters.get(at).is_some_and(|own| own.shape == shape);
        let is_bias = |bias: Option<usize>| bias.is_none_or(|bias| has_shape(bias, &[width]));
        let fits = match (&node.op, &inputs[..]) {
            (Op::Input, []) => at == 0,
            (Op::Select { features }, &[input]) => {
                features.len() == width && features.iter().all(|&at| at < input)
            }
            (&Op::Dense { weight, bias }, &[input]) => {
                width > 0 && has_shape(weight, &[width, input]) && is_bias(bias)
            }
            (&Op::Affine { gain, bias }, &[input]) => {
                input == width && has_shape(gain, &[width]) && is_bias(bias)
            }
            (&Op::Curves { weight }, &[input]) => {
                let bins = self.parameters.get(weight).map_or(0, Parameter::columns) / Op::CURVES;
                (1..=Op::MOST_BINS).contains(&bins)
                    && width == input * Op::CURVES
                    && has_shape(weight, &[input, bins * Op::CURVES])
                    && !self.nodes[node.inputs[0]].learns
            }
            (Op::Pointwise { dropout, .. }, &[input]) => input == width && (0.0..1.0).contains(dropout),
            (Op::Normalize | Op::LowRank { .. }, &[input]) => input == width,
            (Op::Sum, [_, ..]) | (Op::Product, [_, _]) => inputs.iter().all(|&input| input == width),
            (Op::Concat, [_, ..]) => inputs.iter().sum::<usize>() == width,
            _ => false,
        };
        fits && node.learns
            == (node.op.parameters().next().is_some() || node.inputs.iter().any(|&at| self.nodes[at].learns))
    }

    /// A sequence network's stages are fixed by its sizes. Only how its parameters start and learn may differ.
    pub fn check_stages(&self, network: &Block) -> Result<()> {
        let built = sequence::build(network)?.0;
        let shapes =
            |graph: &Self| Vec::from_iter(graph.parameters.iter().map(|parameter| parameter.shape.clone()));
        let fits =
            shapes(self) == shapes(&built) && *self == Self { parameters: self.parameters.clone(), ..built };
        ensure!(fits, Format, "its graph is not that of its network");
        Ok(())
    }
}
