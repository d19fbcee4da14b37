//! Activations stored feature by feature, with the batch contiguous, and the simple passes over them.

use fearless_simd::Simd;
use fearless_simd::prelude::*;

use crate::engine::TILE_ROWS;
use crate::formula::Real;
use crate::kernels::product::{Candidate, Zeros};
use crate::kernels::simd::{Kernel, Vector, dispatch};

/// The shape that every plane of a micro-batch shares: row `r` of feature `j` is at `j * stride + r`.
#[derive(Clone, Copy, Debug, Default)]
pub struct PlaneShape {
    /// Where its rows start in the batch, if threads have each taken a part.
    pub first: usize,
    pub rows: usize,
    /// `rows` in whole vectors. The extra rows have inputs and gradients of zero.
    pub padded: usize,
    pub stride: usize,
}

impl PlaneShape {
    /// The same planes as one long feature, if that adds no work, for a pass that treats all features alike.
    #[inline(always)]
    pub fn flattened(self, width: usize) -> (Self, usize) {
        if self.padded == self.stride {
            (Self { padded: self.padded * width, ..self }, 1)
        } else {
            (self, width)
        }
    }

    #[inline(always)]
    pub fn candidate(self, zeros: Zeros, plane: &[f32], features: usize) -> Candidate<'_> {
        Candidate { zeros, plane, stride: self.stride, features, rows: self.rows }
    }

    #[inline(always)]
    pub fn feature(self, plane: &[f32], feature: usize) -> &[f32] {
        &plane[feature * self.stride..][..self.padded]
    }

    #[inline(always)]
    pub fn feature_mut(self, plane: &mut [f32], feature: usize) -> &mut [f32] {
        &mut plane[feature * self.stride..][..self.padded]
    }
}

/// What multiplies a plane as it is combined into another.
#[derive(Clone, Copy)]
pub enum Factor<'a> {
    One,
    Plane(&'a [f32]),
    /// `gain[j] x + bias[j]`
    Affine(&'a [f32], Option<&'a [f32]>),
}

/// `to = factor * from`, or with `add`, `to += factor * from`.
pub fn combine(shape: PlaneShape, width: usize, from: &[f32], factor: Factor, to: &mut [f32], add: bool) {
    dispatch(Combine { shape, width, from, factor, to, add });
}

struct Combine<'a> {
    shape: PlaneShape,
    width: usize,
    from: &'a [f32],
    factor: Factor<'a>,
    to: &'a mut [f32],
    add: bool,
}

impl Kernel for Combine<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let (shape, lanes) = (self.shape, Vector::<S>::LANES);
        for feature in 0..self.width {
            let pairs = shape
                .feature(self.from, feature)
                .chunks_exact(lanes)
                .zip(shape.feature_mut(self.to, feature).chunks_exact_mut(lanes));
            for (at, (from, to)) in pairs.enumerate() {
                let x = Vector::load(simd, from);
                let term = match self.factor {
                    Factor::One => x,
                    Factor::Plane(plane) => {
                        x * Vector::load(simd, &plane[feature * shape.stride + at * lanes..])
                    }
                    Factor::Affine(gain, bias) => {
                        x.times_plus(gain[feature], x.full(bias.map_or(0.0, |bias| bias[feature])))
                    }
                };
                if self.add { term + Vector::load(simd, to) } else { term }.store(to);
            }
        }
    }
}

/// Sums each feature of `plane`, times `factor` if given, over the rows, into `sums` or on top of them.
///
/// Each tile of rows is summed alone and then added, so the result is the same however a batch is split.
pub struct SumRows<'a> {
    pub shape: PlaneShape,
    pub plane: &'a [f32],
    pub factor: Option<&'a [f32]>,
    pub sums: &'a mut [f32],
    pub accumulate: bool,
}

impl Kernel for SumRows<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        if !self.accumulate {
            self.sums.fill(0.0);
        }
        let whole = self.shape.padded / TILE_ROWS * TILE_ROWS;
        for first in (0..whole).step_by(TILE_ROWS) {
            self.add_tile(simd, first, TILE_ROWS);
        }
        if whole < self.shape.padded {
            self.add_tile(simd, whole, self.shape.padded - whole);
        }
    }
}

impl SumRows<'_> {
    #[inline(always)]
    fn add_tile<S: Simd>(&mut self, simd: S, first: usize, rows: usize) {
        for (feature, sum) in self.sums.iter_mut().enumerate() {
            let (start, mut in_tile) = (feature * self.shape.stride + first, Vector::splat(simd, -0.0));
            let tile = self.plane[start..start + rows].chunks_exact(Vector::<S>::LANES);
            if let Some(factor) = self.factor {
                for (values, factor) in tile.zip(factor[start..start + rows].chunks_exact(Vector::<S>::LANES))
                {
                    in_tile = Vector::load(simd, values).mul_add(Vector::load(simd, factor), in_tile);
                }
            } else {
                for values in tile {
                    in_tile = in_tile + Vector::load(simd, values);
                }
            }
            *sum += in_tile.0.reduce_sum();
        }
    }
}
