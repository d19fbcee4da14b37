//! Each activation beside its derivative, on vectors. NaN passes through, so that divergence shows.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E, PI};

use std::ops::Neg;

use fearless_simd::Simd;
use fearless_simd::prelude::*;

use super::simd::Vector;
use crate::formula::{Formula, Function, Real, Symbol};
use crate::network::Activation;

const SELU_SCALE: f32 = 1.050_701;
const SELU_ALPHA: f32 = 1.673_263_2;

/// Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the low bits.
const ROUNDER: f32 = 12_582_912.0;

/// Beyond this, an exponential stays as it is, so that its square or its sum is no NaN.
const EXP_REACH: f32 = 80.0;

/// What an activation needs of its numbers.
pub trait Lanes: Real + Copy + Neg<Output = Self> {
    fn full(self, value: f32) -> Self;
    fn abs(self) -> Self;
    /// `then` where `self > bound`, and `otherwise` elsewhere, which includes NaN.
    fn if_above(self, bound: f32, then: Self, otherwise: Self) -> Self;
    fn if_below(self, bound: f32, then: Self, otherwise: Self) -> Self;
    fn mul_add(self, factor: Self, term: Self) -> Self;
    fn exp(self) -> Self;
    fn exp_m1(self) -> Self;
    fn sin_cos(self) -> (Self, Self);
}

/// Returns f(x) and f'(x).
#[inline(always)]
pub fn evaluate<V: Lanes>(activation: Activation, x: V) -> (V, V) {
    let (zero, one) = (x.full(0.0), x.full(1.0));
    match activation {
        Activation::Linear => (x, one),
        Activation::Relu => (x.if_below(0.0, zero, x), x.if_above(0.0, one, zero)),
        Activation::Abs => (x.abs(), x.if_above(0.0, one, x.if_below(0.0, -one, zero))),
        Activation::Elu => exponential_linear(x, 1.0, 1.0),
        Activation::Selu => exponential_linear(x, SELU_SCALE, SELU_SCALE * SELU_ALPHA),
        Activation::Sigmoid => {
            let s = sigmoid(x);
            (s, s * (one - s))
        }
        Activation::Silu => {
            let s = sigmoid(x);
            (x * s, s * x.mul_add(one - s, one))
        }
        Activation::Tanh => {
            let grown = (x + x).exp_m1();
            let t = grown / grown.plus(2.0);
            (t, one - t * t)
        }
        // With e = exp(x) and n = e (e + 2), tanh(softplus(x)) = n / (n + 2).
        Activation::Mish => {
            let bounded = x.if_above(20.0, x.full(20.0), x);
            let e = bounded.exp();
            let n = e * e.plus(2.0);
            let inverse = one / n.plus(2.0);
            let t = n * inverse;
            (x * t, (bounded.times(4.0) * e * inverse).mul_add(e.plus(1.0) * inverse, t))
        }
        // The tail of erf is formula 7.1.26 of Abramowitz and Stegun, good to 1.5e-7.
        Activation::Gelu => {
            let bell = (x * x).times(-0.5).exp();
            let t = one / x.abs().times_plus(0.327_591_1 * FRAC_1_SQRT_2, one);
            let tail = (t
                * polynomial(t, [0.254_829_6, -0.284_496_74, 1.421_413_8, -1.453_152, 1.061_405_4])
                * bell)
                .times(0.5);
            let below = x.if_above(0.0, one - tail, tail);
            (x * below, (x * bell).times_plus(FRAC_1_SQRT_2 * FRAC_2_SQRT_PI / 2.0, below))
        }
        // ln(1 + e) = 2 atanh(e / (2 + e)), whose argument is at most 1/3.
        Activation::Softplus => {
            let e = (-x.abs()).exp();
            let z = e / e.plus(2.0);
            let series =
                polynomial(z * z, [2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0, 2.0 / 11.0, 2.0 / 13.0]);
            (z.mul_add(series, x.if_below(0.0, zero, x)), x.if_above(0.0, one, e) / e.plus(1.0))
        }
        Activation::Sin => x.sin_cos(),
    }
}

/// From x to f(x) and f'(x).
pub fn recorded_activation(activation: Activation) -> Formula {
    Formula::record(1, |x| <[_; 2]>::from(evaluate(activation, x[0])).into())
}

#[inline(always)]
fn exponential_linear<V: Lanes>(x: V, slope: f32, alpha: f32) -> (V, V) {
    let negative = x.exp_m1().times(alpha);
    (x.if_above(0.0, x.times(slope), negative), x.if_above(0.0, x.full(slope), negative.plus(alpha)))
}

#[inline(always)]
fn sigmoid<V: Lanes>(x: V) -> V {
    x.full(1.0) / (-x).exp().plus(1.0)
}

/// Coefficients go from the constant upwards.
#[inline(always)]
fn polynomial<V: Lanes, const N: usize>(x: V, coefficients: [f32; N]) -> V {
    let mut sum = x.full(coefficients[N - 1]);
    for power in (0..N - 1).rev() {
        sum = sum.mul_add(x, x.full(coefficients[power]));
    }
    sum
}

#[inline(always)]
fn within_reach<V: Lanes>(x: V) -> V {
    x.if_below(-EXP_REACH, x.full(-EXP_REACH), x.if_above(EXP_REACH, x.full(EXP_REACH), x))
}

impl<S: Simd> Lanes for Vector<S> {
    inlined! {
        fn full(self, value: f32) -> Self { Self::full(self, value) }
        fn abs(self) -> Self { Self::abs(self) }
        fn if_above(self, bound: f32, then: Self, otherwise: Self) -> Self { Self::if_above(self, bound, then, otherwise) }
        fn if_below(self, bound: f32, then: Self, otherwise: Self) -> Self { Self::if_below(self, bound, then, otherwise) }
        fn mul_add(self, factor: Self, term: Self) -> Self { Self::mul_add(self, factor, term) }
        fn exp(self) -> Self { let (power, rest) = exp_parts(self); power.mul_add(rest, power) }
        fn exp_m1(self) -> Self { let (power, rest) = exp_parts(self); power.mul_add(rest, power.plus(-1.0)) }
        fn sin_cos(self) -> (Self, Self) { sin_cos(self) }
    }
}

impl Lanes for Symbol<'_> {
    inlined! {
        fn full(self, value: f32) -> Self { self.literal(value.into()) }
        fn abs(self) -> Self { self.call(Function::Abs) }
        fn if_above(self, bound: f32, then: Self, otherwise: Self) -> Self { self.choose(self.full(bound), then, otherwise) }
        fn if_below(self, bound: f32, then: Self, otherwise: Self) -> Self { self.full(bound).choose(self, then, otherwise) }
        fn mul_add(self, factor: Self, term: Self) -> Self { Self::mul_add(self, factor, term) }
        fn exp(self) -> Self { within_reach(self).call(Function::Exp) }
        fn exp_m1(self) -> Self { within_reach(self).call(Function::ExpM1) }
        fn sin_cos(self) -> (Self, Self) { (self.call(Function::Sin), self.call(Function::Cos)) }
    }
}

/// Splits exp(x) into 2^k and exp(r) - 1, with |r| at most ln(2) / 2, where Taylor's series is short.
#[inline(always)]
fn exp_parts<S: Simd>(x: Vector<S>) -> (Vector<S>, Vector<S>) {
    let x = within_reach(x);
    let rounded = x.times_plus(LOG2_E, x.full(ROUNDER));
    let r = rounded.plus(-ROUNDER).times_plus(-LN_2, x);
    let power = Vector(S::f32s::from_bits((rounded.0.to_bits() + 127) << 23), x.1);
    (power, r * polynomial(r, [1.0, 1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0]))
}

/// Takes off whole half turns, each of which flips both signs, and sums Taylor's series on the rest.
#[inline(always)]
fn sin_cos<S: Simd>(x: Vector<S>) -> (Vector<S>, Vector<S>) {
    /// What the f32 nearest to pi lacks.
    const PI_REST: f32 = -8.742_278e-8;
    let rounded = x.times_plus(1.0 / PI, x.full(ROUNDER));
    let turns = rounded.plus(-ROUNDER);
    let r = turns.times_plus(-PI_REST, turns.times_plus(-PI, x));
    // Beyond 2^22 half turns an f32 has no phase left, and the remainder would grow with x.
    let r = r.abs().if_above(2.0, r.times(0.0), r);
    let sign = Vector(S::f32s::from_bits((rounded.0.to_bits() << 31) | 1f32.to_bits()), x.1);
    let sine = polynomial(
        r * r,
        [1.0, -1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0, -1.0 / 39_916_800.0],
    );
    let cosine =
        polynomial(r * r, [1.0, -1.0 / 2.0, 1.0 / 24.0, -1.0 / 720.0, 1.0 / 40_320.0, -1.0 / 3_628_800.0]);
    (sign * r * sine, sign * cosine)
}
