//! y[j] = gain[j] x[j] + bias[j]

use super::{Backward, Forward, Gradient};
use crate::engine::fused::parameters::Share;
use crate::engine::fused::plane::{Factor, SumRows, combine};
use crate::kernels::simd::dispatch;

pub(super) fn forward(node: Forward, gain: usize, bias: Option<usize>) {
    let weights = node.pass.weights;
    let factor = Factor::Affine(weights.vector(gain), bias.map(|bias| weights.vector(bias)));
    combine(node.shape, node.node.width, node.input(0).0, factor, node.y, false);
}

/// dx[j] = gain[j] dy[j]
pub(super) fn backward(node: Backward, gain: usize) {
    combine(
        node.shape,
        node.inputs,
        node.dy,
        Factor::Affine(node.weights.vector(gain), None),
        node.dx,
        node.adds,
    )
}

/// The sum over rows of dy for any bias, and of dy times the `input` for a gain.
pub(super) fn vector_gradient(gradient: &Gradient, at: usize, input: Option<usize>, share: Share) {
    for (position, part) in gradient.parts.iter().enumerate() {
        let first = share.features.start * part.shape.stride;
        dispatch(SumRows {
            shape: part.shape,
            plane: &part.gradients[at][first..],
            factor: input.map(|input| &part.values[gradient.network.planes[input].home][first..]),
            sums: &mut share.gradient[..share.features.len()],
            accumulate: gradient.accumulate || position > 0,
        });
    }
    share.step();
}
