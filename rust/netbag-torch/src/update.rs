//! The runtime's update rule, on the engine's vectors. An update happens whole or not at all.

use std::ops::{Add, Div, Mul, Sub};

use netbag::formula::Real;
use netbag::optim::{State, Update};
use tch::{Device, Kind, Result, Tensor};

use crate::failure::as_exception;
use crate::formula::TensorFormula;
use crate::host::{floats_mut, upload};
use crate::process;
use crate::slots::Arrangement;

/// Each has a row for each member, or is one flat vector. There is no second moment under SGD.
pub struct Vectors {
    pub weights: Tensor,
    pub first: Tensor,
    pub second: Option<Tensor>,
    pub gradient: Tensor,
}

pub fn apply(update: &Update, arrangement: &Arrangement, vectors: Vectors) -> Result<()> {
    if let Some(kernels) = process::elementwise(vectors.weights.device()) {
        let Vectors { weights, first, second, gradient } = &vectors;
        let starts =
            [weights, first, second.as_ref().unwrap_or(first), gradient].map(|flat| flat.data_ptr() as usize);
        return arrangement.runs.iter().try_for_each(|(run, like)| {
            let addresses = starts.map(|start| (start + run.start * size_of::<f32>()) as u64);
            // SAFETY: the run lies within each flat vector.
            unsafe { kernels.update(&update.of(like), addresses, run.len()) }.map_err(as_exception)
        });
    }
    if vectors.weights.device() != Device::Cpu {
        return by_tensors(update, arrangement, vectors);
    }
    in_place(update, arrangement, vectors);
    Ok(())
}

fn by_tensors(update: &Update, arrangement: &Arrangement, vectors: Vectors) -> Result<()> {
    let factors = Vec::from_iter(arrangement.runs.iter().flat_map(|(_, like)| update.of(like).factors()));
    let device = vectors.weights.device();
    let factors = upload(&factors, device)?.f_view([-1, Update::FACTORS as i64])?;
    TensorUpdate::new(update, device)?.apply(&factors, arrangement, vectors)
}

/// One pass over memory, with no allocation that could fail.
fn in_place(update: &Update, arrangement: &Arrangement, mut vectors: Vectors) {
    // SAFETY: the vectors are distinct tensors, and no operation runs on their views meanwhile.
    let (weights, first, mut second, gradient) = unsafe {
        let second = vectors.second.as_mut().map(|second| floats_mut(second));
        (
            floats_mut(&mut vectors.weights),
            floats_mut(&mut vectors.first),
            second,
            floats_mut(&mut vectors.gradient),
        )
    };
    for (run, like) in &arrangement.runs {
        let update = update.of(like);
        let step = |((weight, first), gradient): ((&mut f32, &mut f32), &f32), second: &mut f32| {
            let state = State { weight: Number(*weight), first: Number(*first), second: Number(*second) };
            let next = update.apply(state, Number(*gradient));
            (*weight, *first, *second) = (next.weight.0, next.first.0, next.second.0);
        };
        let numbers =
            weights[run.clone()].iter_mut().zip(&mut first[run.clone()]).zip(&gradient[run.clone()]);
        match &mut second {
            Some(second) => {
                numbers.zip(&mut second[run.clone()]).for_each(|(rest, second)| step(rest, second))
            }
            None => numbers.for_each(|rest| step(rest, &mut 0.0)),
        }
    }
}

pub struct TensorUpdate(TensorFormula);

impl TensorUpdate {
    pub fn new(like: &Update, device: Device) -> Result<Self> {
        TensorFormula::new(like.recorded(), Kind::Float, device).map(Self)
    }

    /// `factors` has the shape (runs, factors), after any axis of members. Every new value is worked out before any
    /// is overwritten.
    pub fn apply(&self, factors: &Tensor, arrangement: &Arrangement, vectors: Vectors) -> Result<()> {
        let Vectors { weights, first, second, gradient } = &vectors;
        let mut changes = Vec::new();
        for ((run, _), factors) in arrangement.runs.iter().zip(factors.f_unbind(-2)?) {
            let mut inputs = factors.f_split(1, -1)?;
            for vector in [weights, first, second.as_ref().unwrap_or(first), gradient] {
                inputs.push(vector.f_narrow(-1, run.start as i64, run.len() as i64)?);
            }
            let next = self.0.evaluate(&inputs)?;
            changes.extend(inputs.into_iter().skip(Update::FACTORS).zip(next).take(2 + second.iter().len()));
        }
        changes.iter_mut().try_for_each(|(old, new)| old.f_copy_(new))
    }
}

#[derive(Clone, Copy)]
struct Number(f32);

macro_rules! operators {
    ($($operator:ident $method:ident),+) => {$(
        impl $operator for Number {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }
    )+};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl Real for Number {
    fn times(self, factor: f32) -> Self {
        Self(self.0 * factor)
    }

    fn plus(self, term: f32) -> Self {
        Self(self.0 + term)
    }

    fn times_plus(self, factor: f32, term: Self) -> Self {
        self.times(factor) + term
    }

    fn sqrt(self) -> Self {
        Self(self.0.sqrt())
    }
}

#[cfg(test)]
mod tests {
    use netbag::network::{Initial, Parameter};
    use netbag::optim::{Descent, Optimizer};

    use super::*;

    /// A single model takes the path of tensors only on an old CUDA device, so this runs it on CPU.
    #[test]
    fn an_update_by_tensors_equals_one_in_place() {
        let parameter = |shape: &[usize], rate| Parameter {
            name: String::new(),
            shape: shape.to_vec(),
            initial: Initial::Constant(0.0),
            decays: shape.len() == 2,
            rate,
        };
        let parameters = [parameter(&[3], 6.0), parameter(&[4, 3], 1.0), parameter(&[4], 1.0)];
        let arrangement = Arrangement::new(&parameters, Device::Cpu);
        let start = |at: usize| {
            Tensor::from_slice(&Vec::from_iter((1..20).map(|n| ((n * (at + 1)) as f32).sin().abs())))
        };
        for optimizer in [Optimizer::Adam, Optimizer::Adamw, Optimizer::Sgd] {
            let descent = Descent {
                optimizer,
                learn_rate: 0.1,
                momentum: 0.9,
                beta2: 0.99,
                penalty: 0.2,
                gradient_clip: None,
                warmup: 0,
            };
            let after = |step: &dyn Fn(&Update, Vectors)| {
                let all = [0, 1, 2, 3].map(start);
                let [weights, first, second, gradient] = all.each_ref().map(Tensor::shallow_clone);
                let second = (optimizer.moments() == 2).then_some(second);
                step(&descent.update(3, 1.0, 0.5), Vectors { weights, first, second, gradient });
                Tensor::stack(&all, 0)
            };
            let by_tensors =
                after(&|update, vectors| super::by_tensors(update, &arrangement, vectors).unwrap());
            let by_numbers = after(&|update, vectors| in_place(update, &arrangement, vectors));
            assert!(by_tensors.allclose(&by_numbers, 1e-6, 1e-7, false), "{optimizer:?}");
            assert!(!by_tensors.get(0).allclose(&start(0), 1e-4, 1e-4, false));
        }
    }
}
