//! A vector as wide as the chosen instruction set has them.

use std::ops::{Add, Div, Mul, Neg, Sub};

use fearless_simd::Simd;
use fearless_simd::prelude::*;

use crate::formula::Real;
use crate::memory::LINE;
pub use crate::processor::{Kernel, dispatch, prefetch};

/// The floats in a vector.
#[inline]
pub fn lanes() -> usize {
    struct Lanes;
    impl Kernel for Lanes {
        type Output = usize;

        #[inline(always)]
        fn run<S: Simd>(self, _: S) -> usize {
            Vector::<S>::LANES
        }
    }
    dispatch(Lanes)
}

pub fn instruction_set() -> &'static str {
    match lanes() {
        16 => "avx512",
        8 => "avx2",
        _ if cfg!(target_arch = "aarch64") => "neon",
        _ => "baseline",
    }
}

#[derive(Clone, Copy)]
pub struct Vector<S: Simd>(pub S::f32s, pub S);

impl<S: Simd> Vector<S> {
    pub const LANES: usize = <S::f32s as SimdBase<S>>::LEN;
    /// Whether this is AVX-512, which has twice the registers, each a cache line long.
    pub const IS_WIDE: bool = Self::LANES == LINE;

    #[inline(always)]
    pub fn splat(simd: S, value: f32) -> Self {
        Self(S::f32s::splat(simd, value), simd)
    }

    /// A vector like this one, full of `value`.
    #[inline(always)]
    pub fn full(self, value: f32) -> Self {
        Self::splat(self.1, value)
    }

    /// Loads the first lanes of `values`.
    #[inline(always)]
    pub fn load(simd: S, values: &[f32]) -> Self {
        Self(S::f32s::from_slice(simd, &values[..Self::LANES]), simd)
    }

    #[inline(always)]
    pub fn store(self, values: &mut [f32]) {
        self.0.store_slice(&mut values[..Self::LANES]);
    }

    /// # Safety
    /// `LANES` floats must be readable at `first`.
    #[inline(always)]
    pub unsafe fn read(simd: S, first: *const f32) -> Self {
        // SAFETY: the caller's promise.
        Self::load(simd, unsafe { std::slice::from_raw_parts(first, Self::LANES) })
    }

    /// # Safety
    /// `LANES` floats must be writable at `first`.
    #[inline(always)]
    pub unsafe fn write(self, first: *mut f32) {
        // SAFETY: the caller's promise.
        self.store(unsafe { std::slice::from_raw_parts_mut(first, Self::LANES) });
    }

    /// `self * factor + term`
    #[inline(always)]
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(self.0.mul_add(factor.0, term.0), self.1)
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        Self(self.0.abs(), self.1)
    }

    /// `then` where `self > bound`, and `otherwise` elsewhere, which includes NaN.
    #[inline(always)]
    pub fn if_above(self, bound: f32, then: Self, otherwise: Self) -> Self {
        Self(self.0.simd_gt(bound).select(then.0, otherwise.0), self.1)
    }

    /// `then` where `self < bound`, and `otherwise` elsewhere, which includes NaN.
    #[inline(always)]
    pub fn if_below(self, bound: f32, then: Self, otherwise: Self) -> Self {
        Self(self.0.simd_lt(bound).select(then.0, otherwise.0), self.1)
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),+) => {
        $(impl<S: Simd> $operator for Vector<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0), self.1)
            }
        })+
    };
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl<S: Simd> Neg for Vector<S> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self(-self.0, self.1)
    }
}

impl<S: Simd> Real for Vector<S> {
    #[inline(always)]
    fn times(self, factor: f32) -> Self {
        self * self.full(factor)
    }

    #[inline(always)]
    fn plus(self, term: f32) -> Self {
        self + self.full(term)
    }

    #[inline(always)]
    fn times_plus(self, factor: f32, term: Self) -> Self {
        self.mul_add(self.full(factor), term)
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        Self(self.0.sqrt(), self.1)
    }
}
