//! Each operation of the graph, with its forward pass beside its backward pass. A plane is features x rows.
//!
//! This file walks the graph, and hands each operation its planes.

mod affine;
mod curves;
mod dense;
mod joins;
mod normalize;
mod pointwise;

pub use dense::{scaled_inputs, widest_transposed};
pub use pointwise::stores_slopes;

use super::arena::Arena;
use super::needs::Planes;
use super::parameters::{Share, Weights};
use super::plane::{Factor, PlaneShape, combine};
use crate::data::Batch;
use crate::kernels::Noise;
use crate::kernels::simd::dispatch;
use crate::kernels::transpose::{TRANSPOSE_ROWS, Transpose};
use crate::memory::Buffer;
use crate::network::{Graph, Node, Op};

/// What every pass over a network has.
#[derive(Clone, Copy)]
pub struct Network<'a> {
    pub graph: &'a Graph,
    pub planes: &'a [Planes],
    pub threads: usize,
}

/// One node in a forward pass.
struct Forward<'a> {
    pass: &'a ForwardPass<'a>,
    at: usize,
    node: &'a Node,
    shape: PlaneShape,
    /// The planes before its own, among which are its inputs'.
    earlier: &'a [Buffer],
    y: &'a mut [f32],
    /// In training, what it keeps for its backward pass.
    kept: Option<&'a mut [f32]>,
}

/// One node in a backward pass, on the way to one of its inputs.
struct Backward<'a> {
    network: Network<'a>,
    weights: Weights<'a>,
    at: usize,
    node: &'a Node,
    shape: PlaneShape,
    values: &'a [Buffer],
    /// The input's place among the node's, and its width.
    position: usize,
    inputs: usize,
    dy: &'a [f32],
    dx: &'a mut [f32],
    /// Whether `dx` already holds a gradient to add to.
    adds: bool,
}

/// One node's parameter, whose gradient comes from the planes of all the parts of a micro-batch, in order.
pub struct Gradient<'a> {
    pub network: Network<'a>,
    pub batch: &'a Batch,
    pub parts: &'a [Arena],
    pub accumulate: bool,
}

pub struct ForwardPass<'a> {
    pub network: Network<'a>,
    pub weights: Weights<'a>,
    /// Present in training.
    pub noise: Option<Noise>,
    /// Whether the first output may be left stale.
    pub anchoring: bool,
    /// Whether the input's plane still holds this batch.
    pub has_input: bool,
}

impl<'a> Forward<'a> {
    /// An input's plane, and its width.
    fn input(&self, position: usize) -> (&'a [f32], usize) {
        let (Network { graph, planes, .. }, input) = (self.pass.network, self.node.inputs[position]);
        (&self.earlier[planes[input].home], graph.nodes[input].width)
    }
}

impl Backward<'_> {
    /// For an operation whose derivative is 1, or has been applied to `dy` in place.
    fn pass_on(self) {
        combine(self.shape, self.inputs, self.dy, Factor::One, self.dx, self.adds)
    }
}

impl ForwardPass<'_> {
    /// Writes the part's reports, row by row.
    pub fn run(&self, batch: &Batch, arena: &mut Arena, report: &mut [f32]) {
        let Network { graph, planes, .. } = self.network;
        let mut at = usize::from(self.has_input);
        while at < graph.nodes.len() {
            at += if self.anchoring && planes[at].serves_first_output {
                1
            } else {
                self.node(at, batch, arena)
            };
        }
        let (shape, width) = (arena.shape, graph.report_width());
        if width == 1
            && let [only] = graph.reported[..]
        {
            return report.copy_from_slice(&arena.values[planes[only].home][..shape.rows]);
        }
        let mut column = 0;
        for &node in &graph.reported {
            let (from, from_rows) = (&arena.values[planes[node].home], graph.nodes[node].width);
            let to = report.get_mut(column..).unwrap_or_default();
            dispatch(Transpose {
                from,
                from_stride: shape.stride,
                to,
                to_stride: width,
                from_rows,
                to_rows: shape.rows,
            });
            column += from_rows;
        }
    }

    /// Computes a node, and perhaps the next with it. Returns how many.
    fn node(&self, at: usize, batch: &Batch, arena: &mut Arena) -> usize {
        let (node, shape) = (&self.network.graph.nodes[at], arena.shape);
        let (earlier, later) = arena.values.split_at_mut(self.network.planes[at].home);
        let kept = Some(&mut *arena.kept[at]).filter(|kept| self.noise.is_some() && !kept.is_empty());
        let forward = Forward { pass: self, at, node, shape, earlier, y: &mut later[0], kept };
        match node.op {
            Op::Input => dispatch(Transpose {
                from: &batch.values()[shape.first * batch.stride()..],
                from_stride: batch.stride(),
                to: forward.y,
                to_stride: shape.stride,
                from_rows: shape.padded.next_multiple_of(TRANSPOSE_ROWS),
                to_rows: node.width.next_multiple_of(4),
            }),
            Op::Dense { weight, bias } => return dense::forward(forward, weight, bias),
            Op::Affine { gain, bias } => affine::forward(forward, gain, bias),
            Op::Pointwise { activation, scale, dropout } => {
                pointwise::forward(forward, activation, scale, dropout)
            }
            Op::Curves { weight } => curves::forward(forward, weight),
            Op::Normalize => normalize::forward(forward),
            Op::Select { ref features } => joins::select(forward, features),
            // Only training gives a low-rank block anything to do, and that is on the torch engine.
            Op::Sum | Op::LowRank { .. } => joins::sum(forward),
            Op::Product => joins::product(forward),
            Op::Concat => joins::concat(forward),
            Op::Sequence { .. } => unreachable!("sequences are for the torch engine"),
        }
        1
    }
}

impl Network<'_> {
    /// Starts a backward pass, with this part's rows of the gradient of the outputs.
    pub fn begin_backward(self, arena: &mut Arena, output_gradient: &[f32]) {
        let (shape, outputs) = (arena.shape, self.graph.outputs());
        let from = &output_gradient[shape.first * outputs..][..shape.rows * outputs];
        let home = self.planes[self.graph.reported[0]].home;
        arena.reached.fill(false);
        arena.reached[home] = true;
        let to = &mut *arena.gradients[home];
        if outputs == 1 {
            to[..shape.rows].copy_from_slice(from);
        } else {
            let (to_stride, from_rows) = (shape.stride, shape.rows);
            dispatch(Transpose { from, from_stride: outputs, to, to_stride, from_rows, to_rows: outputs });
        }
        for feature in (0..outputs).take_while(|_| shape.rows < shape.padded) {
            shape.feature_mut(to, feature)[shape.rows..].fill(0.0);
        }
    }

    /// Passes the gradient on to a node's inputs. Nodes must come in reverse.
    #[inline]
    pub fn backward(self, at: usize, weights: Weights, arena: &mut Arena) {
        let (node, shape, home) = (&self.graph.nodes[at], arena.shape, self.planes[at].home);
        if !node.learns || !arena.reached[home] {
            return;
        }
        let (earlier, later) = arena.gradients.split_at_mut(home);
        let (dy, y, kept) = (&mut *later[0], &*arena.values[home], &*arena.kept[at]);
        match node.op {
            Op::Pointwise { .. } => pointwise::backward_in_place(node, shape, y, kept, dy),
            Op::Normalize => normalize::backward_in_place(node, shape, y, kept, dy),
            _ => {}
        }
        for (position, &input) in node.inputs.iter().enumerate() {
            let (input_home, input) = (self.planes[input].home, &self.graph.nodes[input]);
            if !input.learns || input_home == home {
                continue;
            }
            let adds = std::mem::replace(&mut arena.reached[input_home], true);
            let (values, dx, inputs) = (&arena.values[..], &mut *earlier[input_home], input.width);
            let backward =
                Backward { network: self, weights, at, node, shape, values, position, inputs, dy, dx, adds };
            match node.op {
                Op::Dense { weight, .. } => dense::backward(backward, weight),
                Op::Affine { gain, .. } => affine::backward(backward, gain),
                Op::Select { ref features } => joins::select_backward(backward, features),
                Op::Product => joins::product_backward(backward),
                Op::Concat => joins::concat_backward(backward),
                Op::Input | Op::Pointwise { .. } | Op::Normalize | Op::Sum | Op::LowRank { .. } => {
                    backward.pass_on()
                }
                Op::Curves { .. } => unreachable!("its input does not learn"),
                Op::Sequence { .. } => unreachable!("sequences are for the torch engine"),
            }
        }
    }
}

impl Gradient<'_> {
    /// Works out a share of one of a node's parameters, and updates it if the share has an update.
    #[inline]
    pub fn reach(&self, at: usize, share: Share, transposed: &mut [f32]) {
        let node = &self.network.graph.nodes[at];
        match node.op {
            Op::Dense { weight, .. } if weight == share.parameter => {
                dense::weight_gradient(self, at, share, transposed)
            }
            Op::Affine { gain, .. } if gain == share.parameter => {
                affine::vector_gradient(self, at, Some(node.inputs[0]), share)
            }
            Op::Curves { .. } => curves::weight_gradient(self, at, share),
            _ => affine::vector_gradient(self, at, None, share),
        }
    }
}
