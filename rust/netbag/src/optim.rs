//! Update rules and learning-rate schedules, written once for SIMD vectors and for tensors.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

use crate::formula::{Formula, Real};
use crate::network::Parameter;

const ADAM_EPSILON: f64 = 1e-8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[repr(u32)]
pub enum Optimizer {
    Adam,
    Adamw,
    Sgd,
}

impl Optimizer {
    /// The numbers that it remembers for each parameter.
    pub fn moments(self) -> usize {
        if self == Self::Sgd { 1 } else { 2 }
    }
}

/// An optimiser with its settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Descent {
    pub optimizer: Optimizer,
    pub learn_rate: f64,
    /// SGD's momentum, or Adam's first beta.
    pub momentum: f64,
    pub beta2: f64,
    /// Decoupled weight decay for AdamW. For the others, this times the weight joins the gradient.
    pub penalty: f64,
    /// The most that the gradient's Euclidean norm may be.
    pub gradient_clip: Option<f64>,
    /// Steps over which the learning rate climbs from nothing.
    pub warmup: u64,
}

impl Descent {
    pub const CLIP_EPSILON: f64 = 1e-6;

    /// The update for step number `step`, from 1. `rate_share` comes from the schedule, and
    /// `gradient_scale` turns the summed gradient into a clipped mean.
    pub fn update(&self, step: u64, rate_share: f64, gradient_scale: f64) -> Update {
        let warmth = if step < self.warmup { step as f64 / self.warmup as f64 } else { 1.0 };
        let rate = self.learn_rate * rate_share * warmth;
        let (mut step_size, mut epsilon) = (rate, 0.0);
        if self.optimizer != Optimizer::Sgd {
            // Adam's two bias corrections, moved out of the loop over weights.
            let power = step.min(i32::MAX as u64) as i32;
            let root = (1.0 - self.beta2.powi(power)).sqrt();
            (step_size, epsilon) = (rate * root / (1.0 - self.momentum.powi(power)), ADAM_EPSILON * root);
        }
        let decoupled = self.optimizer == Optimizer::Adamw;
        Update {
            optimizer: self.optimizer,
            gradient_scale: gradient_scale as f32,
            coupled_decay: if decoupled { 0.0 } else { self.penalty as f32 },
            shrinkage: if decoupled { (rate * self.penalty) as f32 } else { 0.0 },
            momentum: self.momentum as f32,
            beta2: self.beta2 as f32,
            step_size: step_size as f32,
            epsilon: epsilon as f32,
        }
    }

    /// What to multiply a gradient of this norm by.
    pub fn clip_factor(&self, norm: f64) -> f64 {
        self.gradient_clip.map_or(1.0, |most| (most / (norm + Self::CLIP_EPSILON)).min(1.0))
    }
}

/// Weights with what the optimiser remembers of them. SGD leaves `second` alone.
pub struct State<R> {
    pub weight: R,
    pub first: R,
    pub second: R,
}

/// The numbers for one step. It crosses to the torch engine as it is.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Update {
    pub optimizer: Optimizer,
    gradient_scale: f32,
    coupled_decay: f32,
    shrinkage: f32,
    momentum: f32,
    beta2: f32,
    step_size: f32,
    epsilon: f32,
}

impl Update {
    pub const FACTORS: usize = 8;

    /// The step that changes nothing, for a member that waits while those beside it learn.
    pub fn idle(self) -> Self {
        let (gradient_scale, coupled_decay, shrinkage, step_size) = Default::default();
        Self {
            gradient_scale,
            coupled_decay,
            shrinkage,
            step_size,
            momentum: 1.0,
            beta2: 1.0,
            epsilon: 1.0,
            ..self
        }
    }

    /// The same step, with one parameter's own rate and decay.
    pub fn of(mut self, parameter: &Parameter) -> Self {
        self.step_size *= parameter.rate;
        if !parameter.decays {
            (self.coupled_decay, self.shrinkage) = (0.0, 0.0);
        }
        self
    }

    /// Every number that the rule multiplies by or adds.
    #[inline(always)]
    pub fn factors(&self) -> [f32; Self::FACTORS] {
        let Self { gradient_scale, coupled_decay, shrinkage, momentum, beta2, step_size, epsilon, .. } =
            *self;
        [
            gradient_scale,
            coupled_decay,
            momentum,
            1.0 - momentum,
            1.0 - beta2,
            epsilon,
            -step_size,
            1.0 - shrinkage,
        ]
    }

    #[inline(always)]
    pub fn apply<R: Real>(&self, state: State<R>, gradient: R) -> State<R> {
        self.apply_with(self.factors(), state, gradient)
    }

    /// The rule of any update from the same [`Descent`]. It takes the [`Self::factors`], the weight, the two moments
    /// and the gradient, and gives the next weight and moments.
    pub fn recorded(&self) -> Formula {
        Formula::record(Self::FACTORS + 4, |inputs| {
            let [factors @ .., weight, first, second, gradient] =
                std::array::from_fn::<_, 12, _>(|at| inputs[at]);
            let next = self.apply_with(factors, State { weight, first, second }, gradient);
            vec![next.weight, next.first, next.second]
        })
    }

    #[inline(always)]
    fn apply_with<F, R: Real<F>>(
        &self,
        factors: [F; Self::FACTORS],
        state: State<R>,
        gradient: R,
    ) -> State<R> {
        let [scale, decay, momentum, first_gain, second_gain, epsilon, descent, retention] = factors;
        let (State { weight, first, second }, mut gradient) = (state, gradient.times(scale));
        if self.coupled_decay != 0.0 {
            gradient = weight.clone().times_plus(decay, gradient);
        }
        if self.optimizer == Optimizer::Sgd {
            let first = first.times_plus(momentum, gradient);
            return State { weight: first.clone().times_plus(descent, weight), first, second };
        }
        let first = (gradient.clone() - first.clone()).times_plus(first_gain, first);
        let second = (gradient.clone() * gradient - second.clone()).times_plus(second_gain, second);
        let direction = first.clone() / second.clone().sqrt().plus(epsilon);
        State { weight: direction.times_plus(descent, weight.times(retention)), first, second }
    }
}

/// One parameter of each kind that an update treats alike, in a fixed order.
pub fn treatments(parameters: &[Parameter]) -> Vec<&Parameter> {
    let mut kinds = Vec::from_iter(parameters);
    kinds.sort_by_key(|parameter| parameter.treatment());
    kinds.dedup_by_key(|parameter| parameter.treatment());
    kinds
}

/// How the learning rate moves over a member's epochs. None of them looks at a loss, which would
/// let the out-of-bag rows leak into training.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Schedule {
    Constant,
    /// Half a cosine, from the full rate to nothing.
    Cosine,
    /// Geometric decay to a hundredth.
    Exponential,
    /// Four triangles between the full rate and a tenth of it.
    Cyclic,
}

impl Schedule {
    /// The share of the learning rate once `elapsed`, from 0 to 1, of the steps are done.
    pub fn share(self, elapsed: f64) -> f64 {
        match self {
            Self::Constant => 1.0,
            Self::Cosine => (1.0 + (PI * elapsed).cos()) / 2.0,
            Self::Exponential => 0.01f64.powf(elapsed),
            Self::Cyclic => 1.0 - 0.9 * (2.0 * (4.0 * elapsed).fract() - 1.0).abs(),
        }
    }
}
