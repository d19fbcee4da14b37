//! Where a member's parameters lie on the device, and what a member takes from its memory.

use crate::engine::{Footprint, NodeBytes, Spec, TILE_ROWS};
use crate::network::{Graph, Layout, Op, Parameter};
use crate::{Result, memory};

/// A micro-batch has at most this many rows. More would gain nothing, and leave the cache sooner.
pub const MOST_ROWS: usize = 256;

/// Widths are padded with zeros to whole tiles.
pub fn padded(width: usize) -> usize {
    width.next_multiple_of(16)
}

pub fn padded_size(parameter: &Parameter) -> usize {
    parameter.shape.iter().map(|&len| padded(len)).product()
}

/// Where each parameter starts, and last, the length of all.
pub fn starts(graph: &Graph) -> Vec<usize> {
    let ends = graph.parameters.iter().scan(0, |end, parameter| {
        *end += padded_size(parameter);
        Some(*end)
    });
    std::iter::once(0).chain(ends).collect()
}

pub fn length(graph: &Graph) -> usize {
    graph.parameters.iter().map(padded_size).sum()
}

/// The place of each number of the packed layout. `dense.cuh` explains the tiles.
pub fn places(graph: &Graph) -> Result<Vec<u32>> {
    let mut places = memory::with_capacity(Layout::packed(graph).len)?;
    for (parameter, start) in graph.parameters.iter().zip(starts(graph)) {
        let across = padded(parameter.columns()) / 8;
        for output in 0..parameter.rows() {
            let in_tiles = |input: usize| {
                let (tile, lane) = (output / 16 * across + input / 8, output % 8 * 4 + input % 8 / 2);
                (tile * 32 + lane) * 4 + output % 16 / 8 * 2 + input % 2
            };
            let place = |input| start + if parameter.shape.len() == 2 { in_tiles(input) } else { input };
            places.extend((0..parameter.columns()).map(|input| place(input) as u32));
        }
    }
    Ok(places)
}

/// As if no plane shared its memory or lay in shared memory, so it is an upper bound.
pub fn footprint(spec: &Spec) -> Footprint {
    let (graph, trains) = (&spec.graph, usize::from(spec.optimizer.is_some()));
    let planes = |count: &dyn Fn(&Op) -> usize| {
        Vec::from_iter(
            graph.nodes.iter().map(|node| NodeBytes::of_floats(count(&node.op) * padded(node.width))),
        )
    };
    let slot = length(graph) * size_of::<f32>();
    let mut forward = planes(&|op| 1 + usize::from(matches!(op, Op::Pointwise { .. } | Op::Normalize)));
    // A plan counts the weights only in training.
    forward[0].fixed = (1 - trains) * slot;
    let backward = planes(&|op| trains * (1 + usize::from(matches!(op, Op::Normalize))));
    Footprint { slot, update: 0, forward, backward, best_piece_rows: MOST_ROWS, least_piece_rows: TILE_ROWS }
}
