//! The one matrix product behind a dense layer's three: C = start + A B.
//!
//! The reduction dimension is the one that is summed over: the columns of A and the rows of B. Each element of C
//! adds its terms in that order, so its bits do not depend on tiles, blocks, threads or which kernel computes it.

mod dense;
mod lines;
mod sampled;
mod single;
mod sparse;
mod tile;
mod zeros;

use fearless_simd::Simd;

pub use zeros::{Candidate, Zeros, zeros_to_skip};

use self::sampled::Sampled;
use self::single::Single;
use self::sparse::Skipping;
use super::simd::{Vector, dispatch, lanes};
use super::transpose::TRANSPOSE_ROWS;

use self::dense::{InBlocks, WithUpdate};
use super::update::{Step, Updating};
use crate::memory::LINE;

/// Below this many multiply-adds, handing half to another thread costs more than it saves.
const LEAST_SHARED_WORK: usize = 1 << 21;

/// A band of a gradient should fit the L2 cache, but each one reads all of B.
const BAND_FLOATS: usize = 48 * 1024;
const LEAST_BAND_ROWS: usize = 64;

#[derive(Clone, Copy)]
pub enum Start<'a> {
    Zero,
    /// One number for each row of C.
    Bias(&'a [f32]),
    /// What C holds.
    Accumulate,
}

/// Element (i, j) is at `i * stride + j * step`.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub values: &'a [f32],
    pub stride: usize,
    pub step: usize,
}

impl<'a> Matrix<'a> {
    #[inline]
    pub fn by_rows(values: &'a [f32], stride: usize) -> Self {
        Self { values, stride, step: 1 }
    }

    #[inline]
    pub fn transposed(self) -> Self {
        Self { stride: self.step, step: self.stride, ..self }
    }

    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> *const f32 {
        self.values.as_ptr().wrapping_add(row * self.stride + column * self.step)
    }

    /// Whether it has this many rows and columns.
    #[inline]
    pub fn holds(self, rows: usize, columns: usize) -> bool {
        rows == 0 || columns == 0 || (rows - 1) * self.stride + (columns - 1) * self.step < self.values.len()
    }
}

pub struct Product<'a> {
    pub rows: usize,
    /// B and C go on to a whole number of vectors.
    pub columns: usize,
    pub reduction: usize,
    pub a: Matrix<'a>,
    /// Stored by rows, unless zeros are skipped.
    pub b: Matrix<'a>,
    pub c: &'a mut [f32],
    pub c_stride: usize,
    pub start: Start<'a>,
    /// The operand whose zeros are skipped.
    pub zeros: Option<Zeros>,
    /// Whether ReLU is applied as C is stored. A product that skips zeros cannot.
    pub rectify: bool,
    /// If present, C is a gradient that goes into this update, and is left holding nothing of use.
    pub updating: Option<Updating<'a>>,
}

/// C = A B, or C += A B, for matrices stored row by row without gaps. `columns` is a multiple of [`LINE`].
pub fn multiply(a: &[f32], b: &[f32], c: &mut [f32], columns: usize, adds: bool) {
    let (rows, reduction) = (c.len() / columns, b.len() / columns);
    assert!(columns.is_multiple_of(LINE) && a.len() == rows * reduction);
    let (a, b) = (Matrix::by_rows(a, reduction), Matrix::by_rows(b, columns));
    let start = if adds { Start::Accumulate } else { Start::Zero };
    Product {
        rows,
        columns,
        reduction,
        a,
        b,
        c,
        c_stride: columns,
        start,
        zeros: None,
        rectify: false,
        updating: None,
    }
    .compute(1);
}

impl Product<'_> {
    #[inline]
    pub fn compute(self, threads: usize) {
        if threads < 2
            || self.rows < 2 * LINE
            || self.rows * self.columns * self.reduction < LEAST_SHARED_WORK
        {
            self.compute_alone()
        } else {
            self.share(threads)
        }
    }

    /// Computes the first rows only where `plane` is not zero, if that is faster, and returns the product
    /// that is left. It must start at zero.
    pub fn sample_first(mut self, rows: usize, plane: &[f32]) -> Self {
        let all_rows = std::mem::replace(&mut self.rows, rows);
        let is_done = dispatch(Sampled(&mut self, plane));
        self.rows = all_rows;
        if is_done { self.split_at(rows).1 } else { self }
    }

    fn share(self, threads: usize) {
        let upper_threads = threads / 2;
        let at = (self.rows * upper_threads / threads).next_multiple_of(lanes());
        let (upper, lower) = self.split_at(at);
        rayon::join(|| upper.compute(upper_threads), || lower.compute(threads - upper_threads));
    }

    fn split_at(self, row: usize) -> (Self, Self) {
        let (upper_c, lower_c) = self.c.split_at_mut(row * self.c_stride);
        let (upper_updating, lower_updating) =
            self.updating.map(|updating| updating.split_at(row * self.c_stride)).unzip();
        let start = if let Start::Bias(bias) = self.start { Start::Bias(&bias[row..]) } else { self.start };
        let a = Matrix { values: &self.a.values[row * self.a.stride..], ..self.a };
        let upper = Self { rows: row, c: upper_c, updating: upper_updating, ..self };
        (upper, Self { rows: self.rows - row, a, c: lower_c, start, updating: lower_updating, ..self })
    }

    fn compute_alone(mut self) {
        if self.rows == 0 || self.columns == 0 {
            return;
        }
        if let (1, TRANSPOSE_ROWS.., 1, Start::Bias(bias)) =
            (self.columns, self.rows, self.a.step, self.start)
        {
            return dispatch(Single(&mut self, bias));
        }
        if let (Some(Zeros::InA), Start::Zero, Some(_)) = (self.zeros, self.start, &self.updating) {
            return self.update_in_bands();
        }
        let is_one_block = self.is_one_block();
        match self.zeros {
            Some(zeros) => dispatch(Skipping(&mut self, zeros)),
            None => match self.updating.take_if(|_| is_one_block) {
                Some(updating) => dispatch(WithUpdate(&mut self, updating)),
                None => dispatch(InBlocks(&mut self)),
            },
        }
        if let Some(updating) = self.updating {
            dispatch(Step { updating, gradient: &self.c[..self.rows * self.c_stride] });
        }
    }

    /// Each band of the gradient is written over the first rows of C and applied at once, so it stays in cache.
    fn update_in_bands(self) {
        let Self { rows, c, c_stride, mut updating, .. } = self;
        let height = rows.div_ceil(rows.div_ceil((BAND_FLOATS / c_stride).max(LEAST_BAND_ROWS)));
        for first in (0..rows).step_by(height) {
            let (rows, a) = (
                height.min(rows - first),
                Matrix { values: &self.a.values[first * self.a.stride..], ..self.a },
            );
            dispatch(Skipping(&mut Product { rows, a, c: &mut *c, updating: None, ..self }, Zeros::InA));
            let (own, rest) = updating.expect("there is an update").split_at(rows * c_stride);
            dispatch(Step { updating: own, gradient: &c[..rows * c_stride] });
            updating = Some(rest);
        }
    }

    /// Returns the columns in whole vectors.
    #[inline(always)]
    pub fn assert_in_bounds<S: Simd>(&self) -> usize {
        let columns = self.columns.next_multiple_of(Vector::<S>::LANES);
        assert!(columns <= self.c_stride && self.rows * self.c_stride <= self.c.len());
        assert!(!matches!(self.start, Start::Bias(bias) if bias.len() < self.rows));
        assert!(self.a.holds(self.rows, self.reduction) && self.b.holds(self.reduction, columns));
        assert!(if self.zeros.is_some() { !self.rectify } else { self.b.step == 1 });
        columns
    }
}

#[cfg(test)]
mod tests;
