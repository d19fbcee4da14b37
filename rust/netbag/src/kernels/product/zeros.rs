//! Whether a product has enough zeros to be worth skipping. The choice changes its time, and no bit.

use fearless_simd::Simd;
use fearless_simd::prelude::*;

use super::lines::{MOST_REDUCTION, MOST_VECTORS};
use crate::kernels::simd::{Kernel, Vector, dispatch, lanes};
use crate::memory::LINE;

/// Below this many multiply-adds, counting the zeros costs more than it could save.
const LEAST_WORK: usize = 1 << 16;
const SAMPLED_FEATURES: usize = 48;

/// Cycles, as measured with AVX2: for a vector's multiply-add, for transposing a vector, and for starting a line.
const MULTIPLY_ADD: f32 = 0.55;
const TRANSPOSITION: f32 = 1.5;
const LINE_START: usize = 30;

/// With fewer vectors than this in a line, each multiply-add waits for the last.
const VECTORS_IN_FLIGHT: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zeros {
    InA,
    InB,
}

/// An operand that may have zeros, as a plane.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub zeros: Zeros,
    pub plane: &'a [f32],
    pub stride: usize,
    pub features: usize,
    pub rows: usize,
}

/// The fastest way to compute a product of this shape.
#[inline]
pub fn zeros_to_skip(
    rows: usize,
    columns: usize,
    reduction: usize,
    candidates: &[Candidate],
) -> Option<Zeros> {
    if rows * columns.max(LINE) * reduction < LEAST_WORK || columns == 0 {
        return None;
    }
    let (lanes, mut choice) = (lanes(), None);
    let mut least = MULTIPLY_ADD * (rows * columns.div_ceil(lanes) * reduction) as f32;
    for candidate in candidates {
        let flipped = candidate.zeros == Zeros::InB;
        let (lines, vectors) =
            if flipped { (columns, rows.div_ceil(lanes)) } else { (rows, columns.div_ceil(lanes)) };
        let panels = vectors.div_ceil(MOST_VECTORS);
        let fixed = TRANSPOSITION * (vectors * (reduction + if flipped { lines } else { 0 })) as f32
            + (lines * reduction.div_ceil(MOST_REDUCTION) * (LINE_START * panels + vectors)) as f32;
        if fixed < least {
            let full = MULTIPLY_ADD
                * (lines * reduction * (vectors + panels).max(VECTORS_IN_FLIGHT * panels)) as f32;
            let cost = fixed + full * dispatch(*candidate);
            if cost < least {
                (least, choice) = (cost, Some(candidate.zeros));
            }
        }
    }
    choice
}

/// Estimates the share of a plane that is not zero, from the first rows of some features.
impl Kernel for Candidate<'_> {
    type Output = f32;

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) -> f32 {
        let (step, rows) = (self.features.div_ceil(SAMPLED_FEATURES), self.rows.min(Vector::<S>::LANES));
        let mut count = 0;
        for feature in (0..self.features).step_by(step) {
            let values = Vector::load(simd, &self.plane[feature * self.stride..]);
            count += (values.0.simd_ne(0.0).to_bitmask() & ((1 << rows) - 1)).count_ones();
        }
        count as f32 / (self.features.div_ceil(step) * rows) as f32
    }
}
