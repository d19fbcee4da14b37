//! Activation, scaling and dropout in one pass, in place, and the pass that undoes it for the gradient.

use fearless_simd::Simd;

use super::Forward;
use crate::engine::fused::plane::{Factor, PlaneShape, combine};
use crate::formula::Real;
use crate::kernels::activation::evaluate;
use crate::kernels::dropout::{Dropout, Noise};
use crate::kernels::simd::{Kernel, Vector, dispatch};
use crate::network::{Activation, Node, Op};

/// Whether the backward pass needs stored slopes. A plain ReLU's can be read from its output.
pub fn stores_slopes(activation: Activation, scale: f32) -> bool {
    activation != Activation::Relu || scale != 1.0
}

pub(super) fn forward(node: Forward, activation: Activation, scale: f32, rate: f32) {
    let Forward { pass, at, shape, .. } = node;
    let width = node.node.width;
    if pass.network.planes[at].home == at {
        combine(shape, width, node.input(0).0, Factor::One, node.y, false);
    }
    let from_this_part = |noise: Noise| Noise { first_row: noise.first_row + shape.first as u64, ..noise };
    let dropout =
        pass.noise.filter(|_| rate > 0.0).map(|noise| Dropout::new(from_this_part(noise), at, rate));
    dispatch(Pointwise { shape, width, activation, scale, dropout, values: node.y, slopes: node.kept });
}

pub(super) fn backward_in_place(
    node: &Node,
    shape: PlaneShape,
    y: &[f32],
    kept: &[f32],
    gradient: &mut [f32],
) {
    let Op::Pointwise { activation, scale, dropout } = node.op else {
        unreachable!("the caller has matched it")
    };
    let of_relu = Slopes::OfRelu { outputs: y, gain: (1.0 - dropout).recip() };
    let slopes = if stores_slopes(activation, scale) { Slopes::Stored(kept) } else { of_relu };
    dispatch(PointwiseBackward { shape, width: node.width, slopes, gradient });
}

struct Pointwise<'a> {
    pub shape: PlaneShape,
    pub width: usize,
    pub activation: Activation,
    pub scale: f32,
    pub dropout: Option<Dropout>,
    pub values: &'a mut [f32],
    /// Receives dy/dx.
    pub slopes: Option<&'a mut [f32]>,
}

impl Kernel for Pointwise<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        macro_rules! a_loop_for_each {
            ($($activation:ident)+) => {
                match self.activation {
                    $(Activation::$activation => self.sweep(simd, Activation::$activation),)+
                }
            };
        }
        a_loop_for_each!(Relu Selu Elu Gelu Silu Mish Tanh Sigmoid Softplus Abs Sin Linear);
    }
}

impl Pointwise<'_> {
    /// Each call of `each_feature` is compiled for its own case, so that the inner loop has no branch.
    #[inline(always)]
    fn sweep<S: Simd>(mut self, simd: S, activation: Activation) {
        if self.dropout.is_none() {
            (self.shape, self.width) = self.shape.flattened(self.width);
        }
        match (self.dropout, self.slopes.take()) {
            (None, None) => self.each_feature(simd, activation, None, None),
            (None, Some(slopes)) => self.each_feature(simd, activation, None, Some(slopes)),
            (Some(dropout), None) => self.each_feature(simd, activation, Some(dropout), None),
            (Some(dropout), Some(slopes)) => self.each_feature(simd, activation, Some(dropout), Some(slopes)),
        }
    }

    #[inline(always)]
    fn each_feature<S: Simd>(
        self,
        simd: S,
        activation: Activation,
        dropout: Option<Dropout>,
        mut slopes: Option<&mut [f32]>,
    ) {
        let (shape, lanes) = (self.shape, Vector::<S>::LANES);
        let gain = Vector::splat(simd, self.scale * dropout.map_or(1.0, |dropout| dropout.gain));
        for feature in 0..self.width {
            let mut masks = None;
            if let Some(dropout) = &dropout {
                masks = Some(dropout.feature(simd, feature));
            }
            let mut slopes = slopes.as_deref_mut().map(|slopes| shape.feature_mut(slopes, feature));
            for (at, values) in shape.feature_mut(self.values, feature).chunks_exact_mut(lanes).enumerate() {
                let (value, slope) = evaluate(activation, Vector::load(simd, values));
                let factor = match &mut masks {
                    Some(masks) => masks.next(gain),
                    None => gain,
                };
                (value * factor).store(values);
                if let Some(slopes) = &mut slopes {
                    (slope * factor).store(&mut slopes[at * lanes..]);
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
pub enum Slopes<'a> {
    Stored(&'a [f32]),
    /// `gain` wherever this output of a ReLU is positive.
    OfRelu {
        outputs: &'a [f32],
        gain: f32,
    },
}

pub struct PointwiseBackward<'a> {
    pub shape: PlaneShape,
    pub width: usize,
    pub slopes: Slopes<'a>,
    pub gradient: &'a mut [f32],
}

impl Kernel for PointwiseBackward<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let ((shape, width), lanes) = (self.shape.flattened(self.width), Vector::<S>::LANES);
        let (Slopes::Stored(plane) | Slopes::OfRelu { outputs: plane, .. }) = self.slopes;
        for feature in 0..width {
            let gradients = shape.feature_mut(self.gradient, feature).chunks_exact_mut(lanes);
            for (gradient, kept) in gradients.zip(shape.feature(plane, feature).chunks_exact(lanes)) {
                let (dy, kept) = (Vector::load(simd, gradient), Vector::load(simd, kept));
                match self.slopes {
                    Slopes::Stored(_) => dy * kept,
                    Slopes::OfRelu { gain, .. } => kept.if_above(0.0, dy.times(gain), dy.full(0.0)),
                }
                .store(gradient);
            }
        }
    }
}
