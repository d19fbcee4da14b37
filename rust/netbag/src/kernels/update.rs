//! The optimiser's step on a run of parameters.

use fearless_simd::Simd;
use fearless_simd::prelude::*;

use super::simd::{Kernel, Vector};
use crate::optim::{Optimizer, State, Update};

/// Matching runs of weights and moments. `second` is empty under SGD.
pub struct Updating<'a> {
    pub update: Update,
    pub weights: &'a mut [f32],
    pub first: &'a mut [f32],
    pub second: &'a mut [f32],
}

impl Updating<'_> {
    pub fn split_at(self, at: usize) -> (Self, Self) {
        let (weights, first) = (self.weights.split_at_mut(at), self.first.split_at_mut(at));
        let second = self.second.split_at_mut(at.min(self.second.len()));
        let update = self.update;
        (
            Self { update, weights: weights.0, first: first.0, second: second.0 },
            Self { update, weights: weights.1, first: first.1, second: second.1 },
        )
    }

    /// Updates the parameters from `start` on with `gradient`, which is a whole number of vectors.
    #[inline(always)]
    pub fn apply<S: Simd>(&mut self, simd: S, start: usize, gradient: &[f32]) {
        let (lanes, place) = (Vector::<S>::LANES, start..start + gradient.len());
        let weights = self.weights[place.clone()].chunks_exact_mut(lanes);
        let runs =
            weights.zip(self.first[place.clone()].chunks_exact_mut(lanes)).zip(gradient.chunks_exact(lanes));
        let update = self.update;
        if update.optimizer == Optimizer::Sgd {
            for ((weight, first), gradient) in runs {
                update_vector(&update, weight, first, Vector::splat(simd, 0.0), gradient);
            }
        } else {
            for (((weight, first), gradient), second) in runs.zip(self.second[place].chunks_exact_mut(lanes))
            {
                update_vector(&update, weight, first, Vector::load(simd, second), gradient).store(second);
            }
        }
    }
}

/// Updates one vector of weights and first moments, and returns the new second moments.
#[inline(always)]
fn update_vector<S: Simd>(
    update: &Update,
    weight: &mut [f32],
    first: &mut [f32],
    second: Vector<S>,
    gradient: &[f32],
) -> Vector<S> {
    let simd = second.1;
    let state = State { weight: Vector::load(simd, weight), first: Vector::load(simd, first), second };
    let next = update.apply(state, Vector::load(simd, gradient));
    next.first.store(first);
    next.weight.store(weight);
    next.second
}

/// Applies a stored gradient.
pub struct Step<'a> {
    pub updating: Updating<'a>,
    pub gradient: &'a [f32],
}

impl Kernel for Step<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        self.updating.apply(simd, 0, self.gradient);
    }
}

pub struct SumOfSquares<'a>(pub &'a [f32]);

impl Kernel for SumOfSquares<'_> {
    type Output = f64;

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) -> f64 {
        let mut total = 0.0;
        // Short runs keep f32 accurate, and let their sums overlap in the processor.
        for run in self.0.chunks(16 * Vector::<S>::LANES) {
            let mut sum = Vector::splat(simd, 0.0);
            for values in run.chunks_exact(Vector::<S>::LANES) {
                let x = Vector::load(simd, values);
                sum = x.mul_add(x, sum);
            }
            total += f64::from(sum.0.reduce_sum());
        }
        total
    }
}
