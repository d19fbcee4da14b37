//! Dropout masks as a hash of (key, node, feature, row), so that any micro-batch, on either
//! engine, sees the same mask however often it is computed.

use fearless_simd::Simd;
use fearless_simd::prelude::*;

use super::simd::{Kernel, Vector, dispatch};
use crate::rng::subkey;

/// Fixes the dropout masks of a micro-batch: a row's mask depends on its place in the whole batch.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Noise {
    pub key: u64,
    pub first_row: u64,
}

/// The masks of one node for one micro-batch.
#[derive(Clone, Copy)]
pub struct Dropout {
    key: u64,
    first_row: u32,
    /// A unit is dropped when its hash, as a signed number, is below this.
    pub threshold: i32,
    /// What a kept unit is multiplied by.
    pub gain: f32,
}

/// The masks of one feature, a vector of rows at a time.
pub struct Masks<S: Simd> {
    counters: S::u32s,
    threshold: S::i32s,
}

impl Dropout {
    /// What a feature's counter gains from one row to the next.
    pub const ROW_STEP: u32 = 0x9e37_79b9;
    /// A counter's hash is h = (h ^ (h >> shift)) * factor, for each of these in turn.
    pub const ROUNDS: [(u32, u32); 2] = [(16, 0x85eb_ca6b), (13, 0xc2b2_ae35)];

    pub fn new(noise: Noise, node: usize, rate: f32) -> Self {
        let threshold = (f64::from(i32::MIN) + f64::from(rate) * 2f64.powi(32)) as i32;
        Self {
            key: subkey(noise.key, node as u64),
            first_row: noise.first_row as u32,
            threshold,
            gain: (1.0 - rate).recip(),
        }
    }

    /// A feature's counter at the micro-batch's first row.
    #[inline(always)]
    pub fn counter(&self, feature: usize) -> u32 {
        (subkey(self.key, feature as u64) as u32).wrapping_add(self.first_row.wrapping_mul(Self::ROW_STEP))
    }

    #[inline(always)]
    pub fn feature<S: Simd>(&self, simd: S, feature: usize) -> Masks<S> {
        let lanes = S::u32s::from_fn(
            simd,
            #[inline(always)]
            |lane| (lane as u32).wrapping_mul(Self::ROW_STEP),
        );
        Masks { counters: lanes + self.counter(feature), threshold: S::i32s::splat(simd, self.threshold) }
    }

    /// Writes 0 or the gain for each unit, feature by feature, with `stride` floats for each: the
    /// number of rows, rounded up to a multiple of 16.
    pub fn fill(&self, masks: &mut [f32], stride: usize) {
        dispatch(Fill { dropout: self, masks, stride });
    }
}

impl<S: Simd> Masks<S> {
    /// `gain` for each of the next rows that is kept, and 0 for the others.
    #[inline(always)]
    pub fn next(&mut self, gain: Vector<S>) -> Vector<S> {
        let mut hash = self.counters;
        self.counters += (Vector::<S>::LANES as u32).wrapping_mul(Dropout::ROW_STEP);
        for (shift, factor) in Dropout::ROUNDS {
            hash = (hash ^ (hash >> shift)) * factor;
        }
        let dropped = hash.bitcast::<S::i32s>().simd_lt(self.threshold);
        Vector(dropped.select(gain.full(0.0).0, gain.0), gain.1)
    }
}

struct Fill<'a> {
    dropout: &'a Dropout,
    masks: &'a mut [f32],
    stride: usize,
}

impl Kernel for Fill<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        for (feature, rows) in self.masks.chunks_exact_mut(self.stride).enumerate() {
            let mut masks = self.dropout.feature(simd, feature);
            for rows in rows.chunks_exact_mut(Vector::<S>::LANES) {
                masks.next(Vector::splat(simd, self.dropout.gain)).store(rows);
            }
        }
    }
}
