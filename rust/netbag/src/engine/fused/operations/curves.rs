//! Piecewise-linear functions. Ramps below a row's bin are 1 and those above it 0, so running sums of the weights
//! make the forward pass a look-up, and the backward pass a scatter. An input's four curves share one vector.

use std::array::from_fn;
use std::mem::take;

use super::{Forward, Gradient};
use crate::engine::TILE_ROWS;
use crate::engine::fused::parameters::Share;
use crate::network::Op;

type Four = [f32; Op::CURVES];

#[inline(always)]
fn plus(sum: Four, factor: f32, terms: Four) -> Four {
    from_fn(|curve| sum[curve] + factor * terms[curve])
}

/// Each row's bin, and its ramp there.
#[inline(always)]
fn locate(rows: &[f32], bins: usize) -> impl Iterator<Item = (usize, f32)> {
    rows.iter().map(move |x| {
        let position = (x + 1.0) * (0.5 * bins as f32);
        let bin = (position as i32).max(0).min(bins as i32 - 1);
        (bin as usize, position - bin as f32)
    })
}

fn mean_ramps(bins: usize) -> [f32; Op::MOST_BINS] {
    from_fn(|bin| 1.0 - (bin as f32 + 0.5) / bins as f32)
}

pub(super) fn forward(node: Forward, weight: usize) {
    let (shape, (x, inputs), weights) = (node.shape, node.input(0), node.pass.weights);
    let bins = node.pass.network.graph.parameters[weight].columns() / Op::CURVES;
    let (means, mut starts) = (mean_ramps(bins), [Four::default(); Op::MOST_BINS]);
    for (input, y) in node.y.chunks_mut(Op::CURVES * shape.stride).take(inputs).enumerate() {
        let rises: &[Four] =
            &weights.vector(weight)[input * weights.layout.places[weight].1..].as_chunks().0[..bins];
        let (mut level, mut mean) = (Four::default(), Four::default());
        for ((start, &rise), &mean_ramp) in starts.iter_mut().zip(rises).zip(&means) {
            (*start, level, mean) = (level, plus(level, 1.0, rise), plus(mean, mean_ramp, rise));
        }
        let mut curves = y.chunks_mut(shape.stride);
        let mut curves: [_; Op::CURVES] =
            from_fn(|_| &mut curves.next().expect("a plane holds all its features")[..shape.padded]);
        for (row, (bin, ramp)) in locate(shape.feature(x, input), bins).enumerate() {
            let values = plus(plus(starts[bin], -1.0, mean), ramp, rises[bin]);
            curves.iter_mut().zip(values).for_each(|(curve, value)| curve[row] = value);
        }
    }
}

/// It goes tile by tile, so that the bits do not depend on how a batch is split.
pub(super) fn weight_gradient(gradient: &Gradient, at: usize, share: Share) {
    let graph = gradient.network.graph;
    let (bins, home) = (
        graph.parameters[share.parameter].columns() / Op::CURVES,
        gradient.network.planes[graph.nodes[at].inputs[0]].home,
    );
    // For each bin, the sum of its rows' gradients, and of those times their ramps.
    let (means, mut in_bins) = (mean_ramps(bins), [[Four::default(); 2]; Op::MOST_BINS]);
    for (input, sums) in share.features.clone().zip(share.gradient.chunks_mut(share.stride)) {
        if !gradient.accumulate {
            sums.fill(0.0);
        }
        let sums: &mut [Four] = &mut sums.as_chunks_mut().0[..bins];
        for part in gradient.parts {
            let (shape, x) = (part.shape, part.shape.feature(&part.values[home], input));
            let dy: [_; Op::CURVES] =
                from_fn(|curve| shape.feature(&part.gradients[at], Op::CURVES * input + curve));
            for (first, tile) in (0..).step_by(TILE_ROWS).zip(x[..shape.rows].chunks(TILE_ROWS)) {
                let (mut total, mut above) = (Four::default(), Four::default());
                for (row, (bin, ramp)) in (first..).zip(locate(tile, bins)) {
                    let (dy, [whole, partial]) = (dy.map(|curve| curve[row]), in_bins[bin]);
                    (total, in_bins[bin]) =
                        (plus(total, 1.0, dy), [plus(whole, 1.0, dy), plus(partial, ramp, dy)]);
                }
                for ((sum, in_bin), &mean_ramp) in
                    sums.iter_mut().zip(&mut in_bins[..bins]).zip(&means[..bins]).rev()
                {
                    let [whole, partial] = take(in_bin);
                    *sum = plus(*sum, 1.0, plus(plus(above, 1.0, partial), -mean_ramp, total));
                    above = plus(above, 1.0, whole);
                }
            }
        }
    }
    share.step();
}
