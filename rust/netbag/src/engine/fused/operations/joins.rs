//! The operations that pick features or join planes.

use super::{Backward, Forward};
use crate::engine::fused::plane::{Factor, combine};

/// y[j] = x[features[j]]
pub(super) fn select(node: Forward, features: &[usize]) {
    let (x, _) = node.input(0);
    for (to, &from) in features.iter().enumerate() {
        node.shape.feature_mut(node.y, to).copy_from_slice(node.shape.feature(x, from));
    }
}

pub(super) fn select_backward(Backward { shape, inputs, dy, dx, adds, .. }: Backward, features: &[usize]) {
    if !adds {
        dx[..inputs * shape.stride].fill(0.0);
    }
    for (from, &to) in features.iter().enumerate() {
        combine(shape, 1, &dy[from * shape.stride..], Factor::One, &mut dx[to * shape.stride..], true);
    }
}

/// Its backward pass only passes the gradient on.
pub(super) fn sum(node: Forward) {
    for term in 0..node.node.inputs.len() {
        combine(node.shape, node.node.width, node.input(term).0, Factor::One, node.y, term > 0);
    }
}

pub(super) fn product(node: Forward) {
    combine(node.shape, node.node.width, node.input(0).0, Factor::Plane(node.input(1).0), node.y, false)
}

pub(super) fn product_backward(node: Backward) {
    let other = &node.values[node.network.planes[node.node.inputs[1 - node.position]].home];
    combine(node.shape, node.inputs, node.dy, Factor::Plane(other), node.dx, node.adds);
}

pub(super) fn concat(node: Forward) {
    let mut first = 0;
    for part in 0..node.node.inputs.len() {
        let (x, width) = node.input(part);
        combine(node.shape, width, x, Factor::One, &mut node.y[first * node.shape.stride..], false);
        first += width;
    }
}

pub(super) fn concat_backward(node: Backward) {
    let before = node.node.inputs[..node.position].iter();
    let first: usize = before.map(|&part| node.network.graph.nodes[part].width).sum();
    Backward { dy: &node.dy[first * node.shape.stride..], ..node }.pass_on();
}
