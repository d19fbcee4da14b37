//! Arithmetic that is written once, and then either computed or recorded.
//!
//! A loss, an activation or an update rule is generic in its kind of number. Run on a [`Symbol`], it leaves a
//! [`Formula`], which the torch engine evaluates on tensors and the CUDA back end prints as source.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Neg, Sub};

use serde::{Deserialize, Serialize};

/// Defines methods that are always inlined, as a kernel needs to keep its instruction set.
macro_rules! inlined {
    ($($method:item)+) => { $(#[inline(always)] $method)+ };
}

/// The operations that an update rule needs. A factor `F` is one number, or one for each member of a stack.
pub trait Real<F = f32>:
    Clone + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    fn times(self, factor: F) -> Self;
    fn plus(self, term: F) -> Self;
    /// `self * factor + term`
    fn times_plus(self, factor: F, term: Self) -> Self;
    fn sqrt(self) -> Self;
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Function {
    Abs,
    Cos,
    Digamma,
    Exp,
    ExpM1,
    Ln,
    Ln1p,
    LnGamma,
    Round,
    Sin,
    Sqrt,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Div,
}

/// Operands are the positions of earlier instructions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Instruction {
    Input(usize),
    Constant(f64),
    Call(Function, usize),
    Apply(Operator, usize, usize),
    /// The product of the first two, plus the third.
    MulAdd(usize, usize, usize),
    /// `then` if `left > right`, and `otherwise` if not, or if either is NaN.
    IfAbove {
        left: usize,
        right: usize,
        then: usize,
        otherwise: usize,
    },
}

impl Instruction {
    pub fn operands(self) -> impl Iterator<Item = usize> {
        match self {
            Self::Input(_) | Self::Constant(_) => vec![],
            Self::Call(_, argument) => vec![argument],
            Self::Apply(_, left, right) => vec![left, right],
            Self::MulAdd(left, right, term) => vec![left, right, term],
            Self::IfAbove { left, right, then, otherwise } => vec![left, right, then, otherwise],
        }
        .into_iter()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Formula {
    pub instructions: Vec<Instruction>,
    /// The positions of the instructions whose values it gives.
    pub results: Vec<usize>,
}

impl Formula {
    /// Records what `compute` does to this many inputs.
    pub fn record(inputs: usize, compute: impl for<'a> FnOnce(&[Symbol<'a>]) -> Vec<Symbol<'a>>) -> Self {
        let recording = RefCell::new(Vec::from_iter((0..inputs).map(Instruction::Input)));
        let symbols = Vec::from_iter((0..inputs).map(|at| Symbol { at, recording: &recording }));
        let results = compute(&symbols).iter().map(|symbol| symbol.at).collect();
        Self { instructions: recording.into_inner(), results }
    }
}

/// A number that records what is done to it.
#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    at: usize,
    recording: &'a RefCell<Vec<Instruction>>,
}

impl Symbol<'_> {
    fn then(self, instruction: Instruction) -> Self {
        let mut recording = self.recording.borrow_mut();
        recording.push(instruction);
        Self { at: recording.len() - 1, ..self }
    }

    pub fn literal(self, value: f64) -> Self {
        self.then(Instruction::Constant(value))
    }

    pub fn call(self, function: Function) -> Self {
        self.then(Instruction::Call(function, self.at))
    }

    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        self.then(Instruction::MulAdd(self.at, factor.at, term.at))
    }

    pub fn choose(self, bound: Self, then: Self, otherwise: Self) -> Self {
        self.then(Instruction::IfAbove {
            left: self.at,
            right: bound.at,
            then: then.at,
            otherwise: otherwise.at,
        })
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),+) => {$(
        impl $operator for Symbol<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.then(Instruction::Apply(Operator::$operator, self.at, other.at))
            }
        }

        impl $operator<f64> for Symbol<'_> {
            type Output = Self;

            fn $method(self, other: f64) -> Self {
                self.$method(self.literal(other))
            }
        }
    )+};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Symbol<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1f64
    }
}

/// Another symbol, or a constant.
pub trait Factor<S> {
    fn beside(self, symbol: S) -> S;
}

impl<'a> Factor<Symbol<'a>> for Symbol<'a> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'a> Factor<Symbol<'a>> for f32 {
    fn beside(self, symbol: Symbol<'a>) -> Symbol<'a> {
        symbol.literal(self.into())
    }
}

impl<F> Real<F> for Symbol<'_>
where
    F: Factor<Self>,
{
    fn times(self, factor: F) -> Self {
        self * factor.beside(self)
    }

    fn plus(self, term: F) -> Self {
        self + term.beside(self)
    }

    fn times_plus(self, factor: F, term: Self) -> Self {
        self.mul_add(factor.beside(self), term)
    }

    fn sqrt(self) -> Self {
        self.call(Function::Sqrt)
    }
}
