//! A dense layer's three products. X is inputs x rows, W is width x inputs, and Y is width x rows.

use super::{Backward, Forward, ForwardPass, Gradient, Network};
use crate::data::Batch;
use crate::engine::fused::parameters::Share;
use crate::kernels::product::{Matrix, Product, Start, Zeros, zeros_to_skip};
use crate::kernels::simd::{dispatch, lanes};
use crate::kernels::transpose::{TRANSPOSE_ROWS, Transpose};
use crate::network::{Activation, Graph, Node, Op};

/// Y = bias + W X. Returns 2 if it has also done the ReLU that follows, and otherwise 1.
pub(super) fn forward(node: Forward, weight: usize, bias: Option<usize>) -> usize {
    let (pass, shape, (x, reduction)) = (node.pass, node.shape, node.input(0));
    let (rows, columns) = (node.node.width, shape.rows);
    // One row has a kernel of its own.
    let candidate = (columns > 1).then(|| shape.candidate(Zeros::InB, x, reduction));
    let zeros = zeros_to_skip(rows, columns, reduction, candidate.as_slice());
    let rectify = zeros.is_none() && only_rectifies(pass, node.at + 1);
    Product {
        rows,
        columns,
        reduction,
        a: pass.weights.matrix(weight),
        b: Matrix::by_rows(x, shape.stride),
        c: node.y,
        c_stride: shape.stride,
        start: bias.map_or(Start::Zero, |bias| Start::Bias(pass.weights.vector(bias))),
        zeros,
        rectify,
        updating: None,
    }
    .compute(pass.network.threads);
    1 + usize::from(rectify)
}

/// dX = W' dY
pub(super) fn backward(node: Backward, weight: usize) {
    let Backward { network, shape, dy, .. } = node;
    let (columns, reduction, scaled) = (shape.rows, node.node.width, network.planes[node.at].scaled_inputs);
    let mut product = Product {
        rows: node.inputs,
        columns,
        reduction,
        a: node.weights.matrix(weight).transposed(),
        b: Matrix::by_rows(dy, shape.stride),
        c: node.dx,
        c_stride: shape.stride,
        start: if node.adds { Start::Accumulate } else { Start::Zero },
        zeros: None,
        rectify: false,
        updating: None,
    };
    if scaled > 0 {
        product = product.sample_first(scaled, &node.values[0]);
    }
    product.zeros =
        zeros_to_skip(product.rows, columns, reduction, &[shape.candidate(Zeros::InB, dy, reduction)]);
    product.compute(network.threads);
}

/// dW = dY X'
pub(super) fn weight_gradient(gradient: &Gradient, at: usize, mut share: Share, transposed: &mut [f32]) {
    let Gradient { network: Network { graph, planes, threads }, batch, parts, accumulate } = *gradient;
    let input = graph.nodes[at].inputs[0];
    let (rows, columns) = (share.features.len(), graph.nodes[input].width);
    for (position, part) in parts.iter().enumerate() {
        let (shape, x) = (part.shape, &*part.values[planes[input].home]);
        let dy = &part.gradients[at][share.features.start * shape.stride..];
        let candidates = [shape.candidate(Zeros::InA, dy, rows), shape.candidate(Zeros::InB, x, columns)];
        let (zeros, stride) =
            (zeros_to_skip(rows, columns, shape.rows, &candidates), Batch::stride_for(columns));
        let b = if input == 0 && zeros != Some(Zeros::InB) {
            Matrix::by_rows(&batch.values()[shape.first * stride..], stride)
        } else if zeros.is_some() {
            Matrix::by_rows(x, shape.stride).transposed()
        } else {
            dispatch(Transpose {
                from: x,
                from_stride: shape.stride,
                to: transposed,
                to_stride: stride,
                from_rows: columns.next_multiple_of(lanes().max(TRANSPOSE_ROWS)),
                to_rows: shape.padded,
            });
            Matrix::by_rows(transposed, stride)
        };
        Product {
            rows,
            columns,
            reduction: shape.rows,
            a: Matrix::by_rows(dy, shape.stride),
            b,
            c: share.gradient,
            c_stride: share.stride,
            start: if accumulate || position > 0 { Start::Accumulate } else { Start::Zero },
            zeros,
            rectify: false,
            updating: share.updating.take_if(|_| position + 1 == parts.len()),
        }
        .compute(threads);
    }
}

/// Whether a node is a ReLU in place, with nothing else to do in this pass.
fn only_rectifies(pass: &ForwardPass, at: usize) -> bool {
    let op = pass.network.graph.nodes.get(at).map(|node| &node.op);
    matches!(op, Some(&Op::Pointwise { activation: Activation::Relu, scale: 1.0, dropout })
        if (dropout == 0.0 || pass.noise.is_none()) && pass.network.planes[at].home == at - 1)
}

/// A dense layer's leading inputs that are the batch's own times a gain, and have no other use. dX is needed there
/// only where the batch is not zero. `readers` counts the uses of each node.
pub fn scaled_inputs(graph: &Graph, node: &Node, readers: &[usize]) -> usize {
    let (Op::Dense { .. }, &[scaled]) = (&node.op, &node.inputs[..]) else { return 0 };
    let Node { op: Op::Affine { bias: None, .. }, inputs, .. } = &graph.nodes[scaled] else { return 0 };
    let source = &graph.nodes[inputs[0]];
    let starts_with_batch = inputs[0] == 0 || (source.op == Op::Concat && source.inputs[0] == 0);
    if readers[scaled] == 1 && starts_with_batch { graph.inputs() } else { 0 }
}

/// The node whose input takes most room when transposed for a weight's gradient, and that room in a row.
pub fn widest_transposed(graph: &Graph) -> Option<(usize, usize)> {
    let dense = graph
        .nodes
        .iter()
        .enumerate()
        .filter(|(_, node)| matches!(node.op, Op::Dense { .. }) && node.inputs[0] != 0);
    dense
        .map(|(at, node)| (at, Batch::stride_for(graph.nodes[node.inputs[0]].width)))
        .max_by_key(|&(_, stride)| stride)
}
