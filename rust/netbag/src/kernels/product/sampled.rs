//! A product that is wanted only where a plane is not zero.
//!
//! The gradient that reaches a scaled input is only ever multiplied by that input. With a factor's
//! indicators, nearly all of it would be thrown away.

use fearless_simd::Simd;
use fearless_simd::prelude::*;

use super::Product;
use crate::kernels::simd::{Kernel, Vector};

/// The vectors that are summed at once, so that no multiply-add waits for the last.
const AT_ONCE: usize = 4;

/// A wanted vector costs about this many of a whole product's.
const COST: usize = 12;

/// A product that starts at zero, and a plane that is laid out as C is.
pub struct Sampled<'p, 'a>(pub &'p mut Product<'a>, pub &'p [f32]);

impl Kernel for Sampled<'_, '_> {
    /// Whether few enough vectors were wanted. If not, C is left alone.
    type Output = bool;

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) -> bool {
        let (Self(product, plane), lanes) = (self, Vector::<S>::LANES);
        let (columns, stride) = (product.assert_in_bounds::<S>(), product.c_stride);
        // Counting first lets a plane with few zeros be turned down early.
        let (mut wanted, mut count) = ([(0, 0); AT_ONCE], 0);
        for row in 0..product.rows {
            for values in plane[row * stride..][..columns].chunks_exact(lanes) {
                count += usize::from(Vector::load(simd, values).0.simd_ne(0.0).any_true());
            }
            if count * COST >= product.rows * columns / lanes {
                return false;
            }
        }
        if std::mem::take(&mut count) == 0 {
            return false;
        }
        for row in 0..product.rows {
            let pairs = plane[row * stride..][..columns].chunks_exact(lanes).enumerate();
            for (at, values) in pairs {
                Vector::splat(simd, 0.0).store(&mut product.c[row * stride + at * lanes..]);
                if Vector::load(simd, values).0.simd_ne(0.0).any_true() {
                    wanted[count % AT_ONCE] = (row, at * lanes);
                    count += 1;
                    if count % AT_ONCE == 0 {
                        // SAFETY: the bounds were asserted, and the places lie within them.
                        unsafe { product.vectors_at(simd, &wanted) };
                    }
                }
            }
        }
        // SAFETY: as above. A place that is done again comes out the same.
        unsafe { product.vectors_at(simd, &wanted) };
        true
    }
}

impl Product<'_> {
    /// # Safety
    /// `assert_in_bounds` must have passed, and each (row, column) must start a vector of C.
    #[inline(always)]
    unsafe fn vectors_at<S: Simd>(&mut self, simd: S, places: &[(usize, usize); AT_ONCE]) {
        let mut sums = [Vector::splat(simd, 0.0); AT_ONCE];
        for at in 0..self.reduction {
            for (sum, &(row, column)) in sums.iter_mut().zip(places) {
                // SAFETY: the caller's promise.
                *sum = unsafe {
                    sum.full(*self.a.at(row, at)).mul_add(Vector::read(simd, self.b.at(at, column)), *sum)
                };
            }
        }
        for (sum, &(row, column)) in sums.into_iter().zip(places) {
            sum.store(&mut self.c[row * self.c_stride + column..]);
        }
    }
}
