//! y = (x - mean) / deviation over the features of each row, and its backward pass.

use fearless_simd::Simd;

use super::Forward;
use crate::engine::fused::plane::PlaneShape;
use crate::formula::Real;
use crate::kernels::simd::{Kernel, Vector, dispatch};
use crate::network::{Node, Op};

pub(super) fn forward(node: Forward) {
    let (x, width) = node.input(0);
    dispatch(Normalize { shape: node.shape, width, x, y: node.y, inverse: node.kept })
}

pub(super) fn backward_in_place(
    node: &Node,
    shape: PlaneShape,
    y: &[f32],
    inverse: &[f32],
    gradient: &mut [f32],
) {
    dispatch(NormalizeBackward { shape, width: node.width, y, inverse, gradient })
}

struct Normalize<'a> {
    pub shape: PlaneShape,
    pub width: usize,
    pub x: &'a [f32],
    pub y: &'a mut [f32],
    /// One feature: 1 / deviation. Only training keeps it.
    pub inverse: Option<&'a mut [f32]>,
}

impl Kernel for Normalize<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        let (zero, share) = (Vector::splat(simd, 0.0), (self.width as f32).recip());
        for row in (0..self.shape.padded).step_by(Vector::<S>::LANES) {
            let places = (0..self.width).map(|feature| feature * self.shape.stride + row);
            let (mut sum, mut squares) = (zero, zero);
            for at in places.clone() {
                sum = sum + Vector::load(simd, &self.x[at..]);
            }
            let mean = sum.times(share);
            for at in places.clone() {
                let centred = Vector::load(simd, &self.x[at..]) - mean;
                squares = centred.mul_add(centred, squares);
            }
            let inverse = zero.full(1.0) / squares.times(share).plus(Op::NORMALIZE_EPSILON).sqrt();
            for at in places {
                ((Vector::load(simd, &self.x[at..]) - mean) * inverse).store(&mut self.y[at..]);
            }
            if let Some(kept) = &mut self.inverse {
                inverse.store(&mut kept[row..]);
            }
        }
    }
}

/// dx = (dy - mean(dy) - y mean(dy y)) / deviation, in place.
pub struct NormalizeBackward<'a> {
    pub shape: PlaneShape,
    pub width: usize,
    pub y: &'a [f32],
    pub inverse: &'a [f32],
    pub gradient: &'a mut [f32],
}

impl Kernel for NormalizeBackward<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let (zero, share) = (Vector::splat(simd, 0.0), (self.width as f32).recip());
        for row in (0..self.shape.padded).step_by(Vector::<S>::LANES) {
            let places = (0..self.width).map(|feature| feature * self.shape.stride + row);
            let (mut sum, mut along) = (zero, zero);
            for at in places.clone() {
                let dy = Vector::load(simd, &self.gradient[at..]);
                (sum, along) = (sum + dy, dy.mul_add(Vector::load(simd, &self.y[at..]), along));
            }
            let inverse = Vector::load(simd, &self.inverse[row..]);
            for at in places {
                let removed = Vector::load(simd, &self.y[at..]).mul_add(along, sum);
                (removed.times_plus(-share, Vector::load(simd, &self.gradient[at..])) * inverse)
                    .store(&mut self.gradient[at..]);
            }
        }
    }
}
