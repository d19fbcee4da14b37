//! Transposition, between planes and whatever is stored row by row.

use fearless_simd::prelude::*;
use fearless_simd::{Simd, f32x4, f32x8};

use super::simd::{Kernel, Vector};
use crate::memory::LINE;

/// A transposition moves blocks of this many rows, by 4.
pub const TRANSPOSE_ROWS: usize = 8;

/// `to[j * to_stride + i] = from[i * from_stride + j]`, fastest for counts of rows that are whole blocks.
pub struct Transpose<'a> {
    pub from: &'a [f32],
    pub from_stride: usize,
    pub to: &'a mut [f32],
    pub to_stride: usize,
    pub from_rows: usize,
    pub to_rows: usize,
}

impl Kernel for Transpose<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self { from, from_stride, to, to_stride, from_rows, to_rows } = self;
        if from_rows == 0 || to_rows == 0 {
            return;
        }
        assert!(
            (from_rows - 1) * from_stride + to_rows <= from.len()
                && (to_rows - 1) * to_stride + from_rows <= to.len()
        );
        // SAFETY: the assertion covers the last element of each.
        unsafe {
            transpose(simd, (from.as_ptr(), from_stride, from_rows), (to.as_mut_ptr(), to_stride, to_rows))
        }
    }
}

/// As [`Transpose`]. Each matrix is its first element, its stride and its rows.
///
/// # Safety
/// The one matrix must be readable and the other writable, and they must not overlap.
#[inline(always)]
pub unsafe fn transpose<S: Simd>(
    simd: S,
    (from, from_stride, from_rows): (*const f32, usize, usize),
    (to, to_stride, to_rows): (*mut f32, usize, usize),
) {
    if Vector::<S>::IS_WIDE && from_rows >= LINE && to_rows >= LINE {
        for i in (0..from_rows.div_ceil(LINE)).map(|square| (square * LINE).min(from_rows - LINE)) {
            for j in (0..to_rows.div_ceil(LINE)).map(|square| (square * LINE).min(to_rows - LINE)) {
                // SAFETY: no square starts after the last that fits.
                unsafe {
                    let (from, to) = (from.add(i * from_stride + j), to.add(j * to_stride + i));
                    transpose_square(simd, from, from_stride, to, to_stride);
                }
            }
        }
        return;
    }
    let (Some(last_i), Some(last_j)) = (from_rows.checked_sub(TRANSPOSE_ROWS), to_rows.checked_sub(4)) else {
        for i in 0..from_rows {
            for j in 0..to_rows {
                // SAFETY: the caller's promise.
                unsafe { to.add(j * to_stride + i).write(*from.add(i * from_stride + j)) };
            }
        }
        return;
    };
    // A last block overlaps the one before, each way.
    for block in 0..from_rows.div_ceil(TRANSPOSE_ROWS) {
        let i = last_i.min(block * TRANSPOSE_ROWS);
        // SAFETY: no block starts after the last that fits.
        unsafe {
            let (from, to) = (from.add(i * from_stride), to.add(i));
            for j in (0..to_rows / 4).map(|block| 4 * block) {
                transpose_block(simd, from.add(j), from_stride, to.add(j * to_stride), to_stride);
            }
            if to_rows % 4 != 0 {
                transpose_block(simd, from.add(last_j), from_stride, to.add(last_j * to_stride), to_stride);
            }
        }
    }
}

/// A square of wide vectors, which the registers hold whole.
///
/// # Safety
/// Such a square must be readable at `from`, and writable at `to`.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant indices keep the rows in registers")]
unsafe fn transpose_square<S: Simd>(
    simd: S,
    from: *const f32,
    from_stride: usize,
    to: *mut f32,
    to_stride: usize,
) {
    let mut rows = [Vector::splat(simd, 0.0); LINE];
    for at in 0..LINE {
        // SAFETY: the caller's promise.
        rows[at] = unsafe { Vector::read(simd, from.add(at * from_stride)) };
    }
    for _ in 0..LINE.ilog2() {
        let earlier = rows;
        for at in 0..LINE / 2 {
            (rows[2 * at].0, rows[2 * at + 1].0) = earlier[at].0.interleave(earlier[at + LINE / 2].0);
        }
    }
    for at in 0..LINE {
        // SAFETY: the caller's promise.
        unsafe { rows[at].write(to.add(at * to_stride)) };
    }
}

/// # Safety
/// Eight rows of four floats must be readable at `from`, and four rows of eight writable at `to`.
#[inline(always)]
unsafe fn transpose_block<S: Simd>(
    simd: S,
    from: *const f32,
    from_stride: usize,
    to: *mut f32,
    to_stride: usize,
) {
    // SAFETY: the caller's promise.
    unsafe {
        for (at, column) in read_block(simd, from, from_stride).into_iter().enumerate() {
            to.add(at * to_stride).cast::<[f32; 8]>().write(column.to_array());
        }
    }
}

/// The columns of two 4 x 4 squares, one above the other. No shuffle crosses between the halves of a vector.
///
/// # Safety
/// Eight rows of four floats must be readable at `from`.
#[inline(always)]
pub unsafe fn read_block<S: Simd>(simd: S, from: *const f32, stride: usize) -> [f32x8<S>; 4] {
    let mut rows = [f32x8::splat(simd, 0.0); 4];
    for (at, row) in rows.iter_mut().enumerate() {
        // SAFETY: the caller's promise.
        let (upper, lower) = unsafe { (*from.add(at * stride).cast(), *from.add((at + 4) * stride).cast()) };
        *row = f32x4::load_array(simd, upper).combine(f32x4::load_array(simd, lower));
    }
    for _ in 0..2 {
        let (even, odd) = (zip_halves(simd, rows[0], rows[2]), zip_halves(simd, rows[1], rows[3]));
        rows = [even[0], even[1], odd[0], odd[1]];
    }
    rows
}

/// Interleaves the lower halves of `a` and `b`, and their upper halves.
#[inline(always)]
fn zip_halves<S: Simd>(simd: S, a: f32x8<S>, b: f32x8<S>) -> [f32x8<S>; 2] {
    // The SIMD crate has no word for what is one instruction in AVX.
    #[cfg(target_arch = "x86_64")]
    if simd.level().as_avx2().is_some() {
        use std::arch::x86_64::{_mm256_unpackhi_ps, _mm256_unpacklo_ps};
        // SAFETY: the level has AVX2.
        return unsafe {
            [
                _mm256_unpacklo_ps(a.into(), b.into()).simd_into(simd),
                _mm256_unpackhi_ps(a.into(), b.into()).simd_into(simd),
            ]
        };
    }
    let ((a_lower, a_upper), (b_lower, b_upper)) = (simd.split_f32x8(a), simd.split_f32x8(b));
    let (lower, upper) = (a_lower.interleave(b_lower), a_upper.interleave(b_upper));
    [lower.0.combine(upper.0), lower.1.combine(upper.1)]
}
