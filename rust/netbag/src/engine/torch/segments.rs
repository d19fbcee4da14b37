//! Which activations the torch engine holds for its backward pass, and which it computes again.

use std::ops::Range;

use crate::engine::Spec;
use crate::network::{Activation, Graph, Op};

/// The best number of segments is near the square root of the number of layers.
const MOST_SEGMENTS: usize = 128;

/// Runs of whole blocks. Autograd records one run at a time, from the values that cross into it.
#[derive(Clone, Debug)]
pub struct Segments {
    /// The nodes of each run. There is one run unless the spec asks to recompute.
    pub ranges: Vec<Range<usize>>,
    /// For each node, the last node that reads it, or itself if none does.
    pub last_reader: Vec<usize>,
}

impl Segments {
    /// When recomputing, takes the cut into even runs that holds least.
    pub fn new(spec: &Spec) -> Self {
        let graph = &*spec.graph;
        let mut last_reader = Vec::from_iter(0..graph.nodes.len());
        for (at, node) in graph.nodes.iter().enumerate() {
            node.inputs.iter().for_each(|&input| last_reader[input] = at);
        }
        let saved = saved_floats(graph);
        (1..=if spec.recompute { MOST_SEGMENTS.min(graph.nodes.len()) } else { 1 })
            .map(|runs| Self { ranges: cut(graph, &saved, runs), last_reader: last_reader.clone() })
            .min_by_key(|segments| segments.held_floats(graph).iter().sum::<usize>())
            .expect("there is at least one cut")
    }

    /// For each node, the floats in a row that it holds while the costliest run is recorded.
    pub(super) fn held_floats(&self, graph: &Graph) -> Vec<usize> {
        let saved = saved_floats(graph);
        let mut kept = vec![0; graph.nodes.len()];
        let (mut kept_before, mut peak) = (0, (0, 0..0));
        for range in &self.ranges {
            let held = kept_before + saved[range.clone()].iter().sum::<usize>();
            if held >= peak.0 {
                peak = (held, range.clone());
            }
            for at in range.clone().filter(|&at| self.last_reader[at] >= range.end) {
                kept[at] = graph.nodes[at].width;
                kept_before += kept[at];
            }
        }
        let (_, run) = peak;
        kept[run.clone()].copy_from_slice(&saved[run.clone()]);
        kept[run.end..].fill(0);
        kept
    }
}

/// Cuts between blocks into at most `runs` ranges that save about as much as each other.
fn cut(graph: &Graph, saved: &[usize], runs: usize) -> Vec<Range<usize>> {
    let (nodes, total) = (&graph.nodes, saved.iter().sum::<usize>());
    let (mut ranges, mut start, mut so_far) = (Vec::new(), 0, 0);
    for next in 1..nodes.len() {
        so_far += saved[next - 1];
        let is_due = ranges.len() + 1 < runs && so_far * runs >= total * (ranges.len() + 1);
        if is_due && nodes[next].block != nodes[next - 1].block {
            ranges.push(start..next);
            start = next;
        }
    }
    ranges.push(start..nodes.len());
    ranges
}

/// For each node, the floats in a row that autograd saves of it: its value if any derivative reads it,
/// and whatever else its own derivative needs.
fn saved_floats(graph: &Graph) -> Vec<usize> {
    let (mut is_read, mut extra) = (vec![false; graph.nodes.len()], vec![0; graph.nodes.len()]);
    for (at, node) in graph.nodes.iter().enumerate().filter(|(_, node)| node.learns) {
        let reads_inputs = match node.op {
            Op::Pointwise { activation, scale, dropout } => {
                let reads_result =
                    matches!(activation, Activation::Relu | Activation::Tanh | Activation::Sigmoid);
                let result_is_value = scale == 1.0 && dropout == 0.0;
                is_read[at] = reads_result && result_is_value;
                let (mask, result) = (dropout > 0.0, reads_result && !result_is_value);
                extra[at] = node.width * (usize::from(mask) + usize::from(result));
                !reads_result && activation != Activation::Linear
            }
            Op::LowRank { .. } | Op::Curves { .. } => {
                extra[at] = node.width;
                false
            }
            Op::Dense { .. } | Op::Affine { .. } | Op::Normalize | Op::Product => true,
            Op::Input | Op::Select { .. } | Op::Sum | Op::Concat | Op::Sequence { .. } => false,
        };
        node.inputs.iter().for_each(|&input| is_read[input] |= reads_inputs);
    }
    graph
        .nodes
        .iter()
        .enumerate()
        .map(|(at, node)| extra[at] + usize::from(is_read[at]) * node.width)
        .collect()
}
