//! Which planes each node needs, and the memory that they take.

use super::operations::{scaled_inputs, stores_slopes, widest_transposed};
use crate::data::Batch;
use crate::engine::{Footprint, NodeBytes, Spec, TILE_ROWS};
use crate::kernels::simd::lanes;
use crate::kernels::transpose::TRANSPOSE_ROWS;
use crate::memory::{LINE, padded_stride};
use crate::network::{Graph, Layout, Op};

/// Larger micro-batches fall out of the L2 cache, and smaller ones read the weights too often.
pub const BEST_PIECE_ROWS: usize = 224;
const CACHED_INPUTS: usize = 1 << 18;

/// The features in each plane of one node.
#[derive(Clone, Copy, Debug, Default)]
pub struct Planes {
    /// The node whose value and gradient planes this one uses: itself, or the one that it overwrites.
    pub home: usize,
    pub value: usize,
    pub gradient: usize,
    /// Slopes, or a normaliser's deviations.
    pub kept: usize,
    /// See [`scaled_inputs`].
    pub scaled_inputs: usize,
    /// Whether nothing reported depends on it but the first output.
    pub serves_first_output: bool,
}

/// The engine's own layout of parameters: each row in whole vectors.
pub fn padded_layout(graph: &Graph) -> Layout {
    Layout::with_strides(graph, |columns| padded_stride(columns, lanes()))
}

pub fn planes(graph: &Graph, training: bool) -> Vec<Planes> {
    let mut readers = vec![0; graph.nodes.len()];
    let inputs = graph.nodes.iter().flat_map(|node| &node.inputs);
    inputs.chain(&graph.reported).for_each(|&node| readers[node] += 1);
    let mut has_other_use = vec![false; graph.nodes.len()];
    for (at, node) in graph.nodes.iter().enumerate().rev() {
        has_other_use[at] |= graph.reported.contains(&at);
        let starts_with_it =
            at == graph.reported[0] && node.op == Op::Concat && graph.nodes[node.inputs[0]].width == 1;
        for &input in &node.inputs[usize::from(starts_with_it)..] {
            has_other_use[input] |= has_other_use[at];
        }
    }
    let planes = graph.nodes.iter().enumerate().map(|(at, node)| {
        let backward = training && node.learns;
        let (in_place, kept) = match node.op {
            Op::Pointwise { activation, scale, .. } => {
                // These need their own output, or in the input's case the batch, in the backward pass.
                let needs_output = matches!(
                    graph.nodes[node.inputs[0]].op,
                    Op::Input | Op::Pointwise { .. } | Op::Normalize
                );
                (
                    readers[node.inputs[0]] == 1 && !needs_output,
                    if stores_slopes(activation, scale) { node.width } else { 0 },
                )
            }
            Op::Normalize => (false, 1),
            _ => (false, 0),
        };
        // Features past the width stay zero, which is what a transposed plane needs in its last vector.
        let value = if in_place { 0 } else { node.width.next_multiple_of(lanes().max(TRANSPOSE_ROWS)) };
        let home = if in_place { node.inputs[0] } else { at };
        Planes {
            home,
            value,
            gradient: if backward { value } else { 0 },
            kept: if backward { kept } else { 0 },
            serves_first_output: !has_other_use[at],
            scaled_inputs: scaled_inputs(graph, node, &readers),
        }
    });
    planes.collect()
}

/// Thousands of inputs get fewer rows, but not so few that reading the weights costs more than they do.
fn best_rows_to_predict(graph: &Graph) -> usize {
    let rows = graph.parameter_count().max(CACHED_INPUTS) / graph.inputs().max(1);
    rows.next_multiple_of(TILE_ROWS).clamp(2 * TILE_ROWS, BEST_PIECE_ROWS)
}

pub fn footprint(spec: &Spec) -> Footprint {
    let (graph, training) = (&*spec.graph, spec.optimizer.is_some());
    let planes = planes(graph, training);
    // A plane's stride may be one cache line more than its rows.
    let bytes = |features: usize| NodeBytes {
        fixed: features * spec.threads * LINE * size_of::<f32>(),
        ..NodeBytes::of_floats(features)
    };
    let mut forward: Vec<_> = planes.iter().map(|planes| bytes(planes.value + planes.kept)).collect();
    let mut backward: Vec<_> = planes.iter().map(|planes| bytes(planes.gradient)).collect();
    forward[0].per_row += Batch::stride_for(graph.inputs()) * size_of::<f32>();
    forward[graph.reported[0]].per_row += graph.report_width() * size_of::<f32>();
    if let Some((node, stride)) = widest_transposed(graph).filter(|_| training) {
        backward[node].per_row += stride * size_of::<f32>();
    }
    let slot = padded_layout(graph).len * size_of::<f32>();
    Footprint {
        slot,
        update: 0,
        forward,
        backward,
        best_piece_rows: if training { BEST_PIECE_ROWS } else { best_rows_to_predict(graph) } * spec.threads,
        least_piece_rows: TILE_ROWS,
    }
}
