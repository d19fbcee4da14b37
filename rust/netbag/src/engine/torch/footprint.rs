//! What a model on the torch engine takes from memory.

use super::Segments;
use super::sequence_footprint::sequence_footprint;
use crate::config::Precision;
use crate::data::Batch;
use crate::engine::{Footprint, NodeBytes, Spec};
use crate::memory::LINE;
use crate::network::{Node, Op};

const FLOAT: usize = size_of::<f32>();

/// On CPU, a micro-batch's widest tensor should stay in the L2 cache, yet be large enough to hide the cost of a call.
const BEST_TENSOR_FLOATS: usize = 1 << 17;
const BEST_PIECE_ROWS: std::ops::RangeInclusive<usize> = 512..=4096;
const BEST_DEVICE_PIECE_ROWS: usize = 1 << 16;

/// On a device the update makes the next weights and moments beside the present ones, with temporaries.
const DEVICE_UPDATE_SLOTS: usize = 7;

pub fn footprint(spec: &Spec) -> Footprint {
    let (graph, mut footprint) = (&*spec.graph, tensor_footprint(spec));
    // A stack gathers its batches itself, and a device does not hold the host's.
    if graph.reads().is_none() && !spec.is_stacked() {
        footprint.forward[0].per_row += Batch::stride_for(graph.inputs()) * FLOAT;
        footprint.forward[graph.reported[0]].per_row += graph.report_width() * FLOAT;
    }
    footprint
}

/// The part that libtorch holds.
pub fn tensor_footprint(spec: &Spec) -> Footprint {
    let update_slots = if spec.optimizer.is_some() && spec.is_stacked() { DEVICE_UPDATE_SLOTS } else { 0 };
    let passes =
        spec.graph.reads().map_or_else(|| table_footprint(spec), |reads| sequence_footprint(spec, reads));
    let slot = spec.graph.parameter_count() * FLOAT;
    Footprint { slot, update: update_slots * slot, ..passes }
}

/// The passes of a network over the rows of a table.
fn table_footprint(spec: &Spec) -> Footprint {
    let (graph, segments) = (&*spec.graph, Segments::new(spec));
    let own_parameters =
        |node: &Node| node.op.parameters().map(|at| graph.parameters[at].size() * FLOAT).sum::<usize>();
    let mut forward = vec![NodeBytes::default(); graph.nodes.len()];
    let mut backward = forward.clone();
    let (busiest, working) = busiest_node(spec, &segments);
    // Autograd hands back fresh gradients, and a model that only predicts copies the weights that it is lent.
    let passing = if spec.optimizer.is_some() {
        forward = segments.held_floats(graph).into_iter().map(NodeBytes::of_floats).collect();
        &mut backward
    } else {
        &mut forward
    };
    passing.iter_mut().zip(&graph.nodes).for_each(|(bytes, node)| bytes.fixed = own_parameters(node));
    // A recomputed segment starts its backward pass from the product of its value and its gradient.
    let product = if segments.ranges.len() > 1 { graph.nodes[busiest].width } else { 0 };
    passing[busiest].per_row = (working + product) * FLOAT;
    for (bytes, node) in forward.iter_mut().zip(&graph.nodes) {
        match node.op {
            // A mask's rows are rounded up to a whole cache line.
            Op::Pointwise { dropout, .. } if dropout > 0.0 && spec.optimizer.is_some() => {
                bytes.fixed = (LINE - 1) * node.width * FLOAT;
            }
            // The running sums of the weights, and their gradient.
            Op::Curves { .. } => bytes.fixed += 3 * own_parameters(node),
            // The gathered cells, their indicators, and the two together.
            Op::Input if spec.is_stacked() => bytes.per_row += 2 * node.width * FLOAT,
            // A stack's members are laid side by side in a copy.
            Op::Normalize if spec.stack > 1 => bytes.per_row += node.width * FLOAT,
            // Copies at half the size: of the input, of the product, and of the weights and their gradient.
            Op::Dense { .. } if spec.precision_of(node) == Precision::Bfloat16 => {
                bytes.per_row += (graph.nodes[node.inputs[0]].width + node.width) * FLOAT / 2;
                bytes.fixed += own_parameters(node);
            }
            _ => {}
        }
    }

    let widest = graph.nodes.iter().map(|node| node.width).max().unwrap_or(1);
    let best_on_cpu = (BEST_TENSOR_FLOATS / widest).clamp(*BEST_PIECE_ROWS.start(), *BEST_PIECE_ROWS.end());
    Footprint {
        forward,
        backward,
        best_piece_rows: if spec.is_on_cpu() { best_on_cpu } else { BEST_DEVICE_PIECE_ROWS },
        least_piece_rows: 1,
        ..Footprint::default()
    }
}

/// The node at which most values, or their gradients, are in flight, and their floats in a row.
fn busiest_node(spec: &Spec, segments: &Segments) -> (usize, usize) {
    let (graph, training) = (&*spec.graph, spec.optimizer.is_some());
    let mut freed_after = vec![0; graph.nodes.len()];
    let mut in_flight = 0;
    let at_each = graph.nodes.iter().enumerate().map(|(at, node)| {
        freed_after[segments.last_reader[at]] += node.width;
        let temporaries = match node.op {
            Op::LowRank { .. } if training => 4,
            Op::Curves { .. } => 3,
            Op::Affine { .. } | Op::Product if training => 1,
            // On a device, the hashes that a mask is made from.
            Op::Pointwise { dropout, .. } if training && dropout > 0.0 && spec.is_stacked() => 2,
            _ => 0,
        };
        let working = in_flight + node.width * (1 + temporaries);
        in_flight = in_flight + node.width - freed_after[at];
        (at, working)
    });
    at_each.max_by_key(|&(_, working)| working).expect("a graph has an input")
}
