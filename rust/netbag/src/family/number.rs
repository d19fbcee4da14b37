//! The numbers that a loss is computed in: doubles on the host, or symbols that record it for a device.

use std::ops::{Add, Div, Mul, Neg, Sub};

use statrs::function::gamma::{digamma, ln_gamma};

use crate::formula::{Function, Symbol};

/// Up to this count, a negative binomial's gamma functions are a short product.
const MOST_MULTIPLIED_COUNT: f64 = 32.0;

pub trait Arithmetic<With>:
    Sized
    + Add<With, Output = Self>
    + Sub<With, Output = Self>
    + Mul<With, Output = Self>
    + Div<With, Output = Self>
{
}

impl<T, With> Arithmetic<With> for T where
    T: Add<With, Output = T> + Sub<With, Output = T> + Mul<With, Output = T> + Div<With, Output = T>
{
}

pub trait Number: Copy + Arithmetic<Self> + Arithmetic<f64> + Neg<Output = Self> {
    /// A constant of the same kind.
    fn constant(self, value: f64) -> Self;
    fn abs(self) -> Self;
    fn exp(self) -> Self;
    fn ln(self) -> Self;
    fn round(self) -> Self;
    /// `then()` if it is above the bound, and `otherwise` if not, or if it is NaN.
    fn if_above(self, bound: f64, then: impl FnOnce() -> Self, otherwise: Self) -> Self;
    /// The softplus, and its derivative, the sigmoid.
    fn softplus(self) -> (Self, Self);
    /// ln(Gamma(self + size) / (Gamma(size) self!)), and its derivative by the size.
    fn log_choices(self, size: Self) -> (Self, Self);
    /// Rounded to float32 on the host, where outputs and gradients are that.
    fn single(self) -> Self;
    /// The sigmoid, in that precision.
    fn single_sigmoid(self) -> Self;

    /// NaN stays NaN.
    #[inline(always)]
    fn within(self, least: f64, most: f64) -> Self {
        let raised = (-self).if_above(-least, || self.constant(least), self);
        self.if_above(most, || self.constant(most), raised)
    }
}

impl Number for f64 {
    inlined! {
        fn constant(self, value: f64) -> Self { value }
        fn abs(self) -> Self { self.abs() }
        fn exp(self) -> Self { self.exp() }
        fn ln(self) -> Self { self.ln() }
        fn round(self) -> Self { self.round() }
        fn single(self) -> Self { (self as f32).into() }
        fn single_sigmoid(self) -> Self { (1.0 + (-self as f32).exp()).recip().into() }
        fn if_above(self, bound: f64, then: impl FnOnce() -> Self, otherwise: Self) -> Self {
            if self > bound { then() } else { otherwise }
        }
    }

    #[inline(always)]
    fn softplus(self) -> (Self, Self) {
        let small = (-self.abs()).exp();
        // ln_1p takes twice as long as ln, and matters only far out.
        let tail = if small < 1e-4 { small.ln_1p() } else { (1.0 + small).ln() };
        (self.max(0.0) + tail, if self > 0.0 { 1.0 } else { small } / (1.0 + small))
    }

    fn log_choices(self, size: Self) -> (Self, Self) {
        if self > MOST_MULTIPLIED_COUNT {
            return (
                ln_gamma(self + size) - ln_gamma(size) - ln_gamma(self + 1.0),
                digamma(self + size) - digamma(size),
            );
        }
        let (mut product, mut derivative, mut factorial) = (1.0, 0.0, 1.0);
        for below in (0..self as u32).map(f64::from) {
            (product, derivative) = (product * (size + below), derivative * (size + below) + product);
            factorial *= below + 1.0;
        }
        ((product / factorial).ln(), derivative / product)
    }
}

impl Number for Symbol<'_> {
    inlined! {
        fn constant(self, value: f64) -> Self { self.literal(value) }
        fn abs(self) -> Self { self.call(Function::Abs) }
        fn exp(self) -> Self { self.call(Function::Exp) }
        fn ln(self) -> Self { self.call(Function::Ln) }
        fn round(self) -> Self { self.call(Function::Round) }
        fn single(self) -> Self { self }
        fn single_sigmoid(self) -> Self { self.softplus().1 }
        fn if_above(self, bound: f64, then: impl FnOnce() -> Self, otherwise: Self) -> Self {
            self.choose(self.literal(bound), then(), otherwise)
        }
    }

    fn softplus(self) -> (Self, Self) {
        let small = (-self.abs()).exp();
        let positive_part = self.if_above(0.0, || self, self.constant(0.0));
        (
            positive_part + small.call(Function::Ln1p),
            self.if_above(0.0, || self.constant(1.0), small) / (small + 1f64),
        )
    }

    fn log_choices(self, size: Self) -> (Self, Self) {
        let [all, own, factorial] = [self + size, size, self + 1f64].map(|x| x.call(Function::LnGamma));
        (all - own - factorial, (self + size).call(Function::Digamma) - size.call(Function::Digamma))
    }
}
