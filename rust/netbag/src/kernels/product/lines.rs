//! The inner loop of [`super::sparse`]: lines that each pick rows from a panel.

use fearless_simd::Simd;
use fearless_simd::prelude::*;

use crate::kernels::simd::Vector;
use crate::memory::LINE;

/// A line's sums stay in registers, and a mask has 64 bits.
pub const MOST_VECTORS: usize = 13;
pub const MOST_REDUCTION: usize = 64;

/// As many lines as a vector has lanes, or fewer, over the reduction of one panel.
#[derive(Clone, Copy)]
pub struct Group {
    /// The first number, the distance between lines, and that along a line.
    pub scalars: (*const f32, usize, usize),
    pub lines: usize,
    pub reduction: usize,
    pub panel: (*const f32, usize),
    /// Where the sums start and end. These three come with the distance between their rows.
    pub from: (*const f32, usize),
    pub to: (*mut f32, usize),
}

impl Group {
    /// # Safety
    /// All that the group points at must be in bounds for rows of this many vectors. So for the next two.
    #[inline(always)]
    pub unsafe fn add<S: Simd>(&self, simd: S, vectors: usize) {
        // SAFETY: the caller's promise.
        let masks = unsafe { self.masks(simd) };
        macro_rules! a_loop_for_each {
            ($($vectors:literal)+) => {
                match vectors {
                    // SAFETY: the caller's promise.
                    $($vectors => unsafe { self.add_picked::<S, $vectors>(simd, &masks[..self.lines]) },)+
                    _ => unreachable!("a panel has at most {MOST_VECTORS} vectors"),
                }
            };
        }
        a_loop_for_each!(1 2 3 4 5 6 7 8 9 10 11 12 13);
    }

    /// For each line, a bit for each number that is not zero. NaN is not zero.
    #[inline(always)]
    unsafe fn masks<S: Simd>(&self, simd: S) -> [u64; LINE] {
        let ((first, stride, step), lanes, mut masks) = (self.scalars, Vector::<S>::LANES, [0; LINE]);
        if step == 1 {
            for (line, mask) in masks[..self.lines].iter_mut().enumerate() {
                // A loop of a constant length is unrolled.
                for at in (0..MOST_REDUCTION / lanes).map(|vector| vector * lanes) {
                    if at < self.reduction {
                        // SAFETY: the caller's promise.
                        let values = unsafe { Vector::read(simd, first.add(line * stride + at)) };
                        *mask |= values.0.simd_ne(0.0).to_bitmask() << at;
                    }
                }
                *mask &= u64::MAX >> (MOST_REDUCTION - self.reduction);
            }
            return masks;
        }
        for half in (0..self.reduction).step_by(32) {
            let mut bits = S::i32s::splat(simd, 0);
            for at in (half..self.reduction.min(half + 32)).rev() {
                // SAFETY: the caller's promise.
                let values = unsafe { Vector::read(simd, first.add(at * step)) };
                bits = bits + bits - values.0.simd_ne(0.0).to_vector();
            }
            masks
                .iter_mut()
                .zip(bits.as_slice())
                .for_each(|(mask, &bits)| *mask |= u64::from(bits as u32) << half);
        }
        masks
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
    unsafe fn add_picked<S: Simd, const VECTORS: usize>(&self, simd: S, masks: &[u64]) {
        let ((first, stride, step), lanes) = (self.scalars, Vector::<S>::LANES);
        let in_place = self.from.0 == self.to.0;
        for (line, mut mask) in masks.iter().copied().enumerate() {
            if mask == 0 && in_place {
                continue;
            }
            let mut sums = [Vector::splat(simd, 0.0); VECTORS];
            // SAFETY: the caller's promise, and a mask has no bit beyond the reduction.
            unsafe {
                let (from, to, scalars) = (
                    self.from.0.add(line * self.from.1),
                    self.to.0.add(line * self.to.1),
                    first.add(line * stride),
                );
                for at in 0..VECTORS {
                    sums[at] = Vector::read(simd, from.add(at * lanes));
                }
                while mask != 0 {
                    let picked = mask.trailing_zeros() as usize;
                    mask &= mask - 1;
                    let scalar = Vector::splat(simd, *scalars.add(picked * step));
                    let row = self.panel.0.add(picked * self.panel.1);
                    for at in 0..VECTORS {
                        sums[at] = scalar.mul_add(Vector::read(simd, row.add(at * lanes)), sums[at]);
                    }
                }
                for at in 0..VECTORS {
                    sums[at].write(to.add(at * lanes));
                }
            }
        }
    }
}
