//! One row as a family's loss sees it, in numbers or in symbols.

use serde::{Deserialize, Serialize};

use super::softmax::softmax;
use super::{Number, Outcome};
use crate::formula::{Formula, Symbol};

/// What a row's loss depends on besides its outputs and target.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    /// Added to the first output: the row's offset, standardised.
    pub shift: f64,
    /// Multiplies a predicted variance. It is 1 unless a [`super::BatchHook`] sets it.
    pub variance_factor: f64,
}

pub trait Row {
    type Number: Number;

    fn outputs(&self) -> usize;
    fn output(&self, at: usize) -> Self::Number;
    fn target(&self, at: usize) -> Self::Number;
    fn shift(&self) -> Self::Number;
    fn variance_factor(&self) -> Self::Number;
    fn gradient(&self, at: usize) -> Self::Number;
    fn set_gradient(&mut self, at: usize, slope: Self::Number);
    /// The log loss of the outputs as logits, with its gradient. Classes are too many to record one by one.
    fn softmax_loss(&mut self) -> Self::Number;

    /// The first output with its shift: the linear predictor.
    #[inline(always)]
    fn eta(&self) -> Self::Number {
        self.output(0) + self.shift()
    }

    /// The mean over outcomes of a function of the residual, which also gives its slope.
    #[inline(always)]
    fn mean_over_residuals(
        &mut self,
        of: impl Fn(Self::Number) -> (Self::Number, Self::Number),
    ) -> Self::Number {
        let (mut sum, slope) = of(self.eta() - self.target(0));
        if self.outputs() == 1 {
            self.set_gradient(0, slope);
            return sum;
        }
        let share = (self.outputs() as f64).recip();
        self.set_gradient(0, slope * share);
        for at in 1..self.outputs() {
            let (loss, slope) = of(self.output(at) - self.target(at));
            self.set_gradient(at, slope * share);
            sum = sum + loss;
        }
        sum * share
    }
}

pub struct NumericRow<'a> {
    pub outputs: &'a [f32],
    pub target: &'a [f32],
    pub context: Context,
    pub gradient: &'a mut [f32],
}

impl Row for NumericRow<'_> {
    type Number = f64;

    inlined! {
        fn outputs(&self) -> usize { self.outputs.len() }
        fn output(&self, at: usize) -> f64 { self.outputs[at].into() }
        fn target(&self, at: usize) -> f64 { self.target[at].into() }
        fn shift(&self) -> f64 { self.context.shift }
        fn variance_factor(&self) -> f64 { self.context.variance_factor }
        fn gradient(&self, at: usize) -> f64 { self.gradient[at].into() }
        fn set_gradient(&mut self, at: usize, slope: f64) { self.gradient[at] = slope as f32 }
    }

    fn softmax_loss(&mut self) -> f64 {
        let ((top, sum), class) = (softmax(self.outputs, self.gradient), self.target[0] as usize);
        self.gradient[class] -= 1.0;
        f64::from(top) + sum.ln() - self.output(class)
    }
}

struct SymbolicRow<'a, 's> {
    /// In the order of [`Loss::Formula`].
    inputs: &'a [Symbol<'s>],
    gradient: Vec<Symbol<'s>>,
    is_softmax: bool,
}

impl<'s> Row for SymbolicRow<'_, 's> {
    type Number = Symbol<'s>;

    inlined! {
        fn outputs(&self) -> usize { self.gradient.len() }
        fn shift(&self) -> Symbol<'s> { self.inputs[0] }
        fn variance_factor(&self) -> Symbol<'s> { self.inputs[1] }
        fn output(&self, at: usize) -> Symbol<'s> { self.inputs[2 + at] }
        fn target(&self, at: usize) -> Symbol<'s> { self.inputs[2 + self.outputs() + at] }
        fn gradient(&self, at: usize) -> Symbol<'s> { self.gradient[at] }
        fn set_gradient(&mut self, at: usize, slope: Symbol<'s>) { self.gradient[at] = slope }
    }

    fn softmax_loss(&mut self) -> Symbol<'s> {
        self.is_softmax = true;
        self.shift()
    }
}

/// A family's loss, for an engine that computes it itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Loss {
    /// From the shift, the variance factor, the outputs and the targets, to the loss and each output's gradient.
    Formula(Formula),
    Softmax,
}

impl Outcome {
    /// Returns the loss of one row, and writes its gradient with respect to `outputs`.
    #[inline(always)]
    pub fn loss(&self, outputs: &[f32], target: &[f32], context: Context, gradient: &mut [f32]) -> f64 {
        self.loss_of(&mut NumericRow { outputs, target, context, gradient })
    }

    pub fn recorded_loss(&self) -> Loss {
        let (outputs, mut is_softmax) = (self.head().outputs + self.head().constants, false);
        let formula = Formula::record(2 + outputs + self.names.len(), |inputs| {
            let mut row = SymbolicRow { inputs, gradient: vec![inputs[0]; outputs], is_softmax };
            let loss = self.loss_of(&mut row);
            is_softmax = row.is_softmax;
            [vec![loss], row.gradient].concat()
        });
        if is_softmax { Loss::Softmax } else { Loss::Formula(formula) }
    }
}
