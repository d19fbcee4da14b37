//! The defaults of the options. Those inside a block or a resampling scheme stand beside its type.
//! `docs/options.md` and `docs/sequences.md` state the same rules.

use crate::data::Inputs;
use crate::network::{Activation, Block, Op, Shape};
use crate::optim::{Optimizer, Schedule};

pub const OPTIMIZER: Optimizer = Optimizer::Adamw;
pub const MOMENTUM: f64 = 0.9;

pub const TOL: f64 = 1e-3;
pub const HUBER_DELTA: f64 = 1.0;
pub const QUANTILE_LEVELS: [f64; 3] = [0.05, 0.5, 0.95];

/// The size of the data, on which some defaults depend.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub rows: usize,
    pub predictors: usize,
}

impl Size {
    pub fn times(self) -> usize {
        (200_000 / self.rows).clamp(16, 50)
    }

    /// Few rows make few steps in an epoch, and many rows need few epochs.
    pub(super) fn epochs(self) -> usize {
        match self.rows {
            ..=500 => 200,
            rows => (1_500_000 / rows).clamp(12, 100),
        }
    }

    /// What multiplies a linear model's epochs and patience. Its few weights must each travel far, at one learning
    /// rate in a step, so it gets about 2,000 steps.
    pub(super) fn linear_stretch(self) -> usize {
        2000usize.div_ceil(self.epochs() * self.rows.div_ceil(self.batch_size()).max(1))
    }

    pub(super) fn stop_iter(self) -> usize {
        if self.rows <= 2000 { 50 } else { 25 }
    }

    pub(super) fn batch_size(self) -> usize {
        (self.rows / 64).next_power_of_two().clamp(32, 256)
    }

    /// For the curves of the default network. With many predictors, those multiply the cost and add mostly noise.
    pub(super) fn bins(self) -> usize {
        let affordable = (4096 / self.predictors.max(1)).min(Op::MOST_BINS);
        if self.predictors <= 100 { (3 * self.rows.isqrt() / 2).min(affordable) } else { 0 }
    }

    /// For an MLP that is given as `network`. The same holds for it.
    pub(super) fn numeric_embedding(self) -> usize {
        if self.predictors <= 100 { 3 } else { 0 }
    }
}

/// Mish is slower, and was tuned only for an MLP on learnt inputs.
pub fn shape(network: &Block, inputs: Inputs) -> Shape {
    let is_tuned = inputs == Inputs::Auto && matches!(network, Block::Mlp { .. });
    let activation = if is_tuned { Activation::Mish } else { Activation::Relu };
    Shape { hidden_units: vec![128, 128], activation, dropout: 0.0 }
}

pub struct OfOptimizer {
    pub learn_rate: f64,
    pub beta2: f64,
    pub penalty: f64,
    pub schedule: Schedule,
}

/// AdamW's are tuned. Someone who asks for Adam or SGD gets them as other libraries have them.
pub fn of(optimizer: Optimizer) -> OfOptimizer {
    let plain = OfOptimizer { learn_rate: 0.001, beta2: 0.999, penalty: 0.0, schedule: Schedule::Constant };
    match optimizer {
        Optimizer::Adamw => {
            OfOptimizer { learn_rate: 0.01, beta2: 0.95, penalty: 0.1, schedule: Schedule::Cosine }
        }
        Optimizer::Adam => plain,
        Optimizer::Sgd => OfOptimizer { learn_rate: 0.01, ..plain },
    }
}

pub mod sequences {
    use super::{OfOptimizer, Optimizer};
    use crate::config::Limit;
    use crate::network::Block;
    use crate::resample::Resample;

    pub const BATCH_SIZE: usize = 32;
    pub const GRADIENT_CLIP: f64 = 1.0;

    /// A tenth for validation, but no more than tells the loss well enough.
    pub fn split(count: usize) -> Resample {
        let valid = (count / 10).clamp(1, 2000);
        Resample::Split { proportions: vec![count.saturating_sub(valid).max(1) as f64, valid as f64] }
    }

    pub fn epochs(steps_per_epoch: u64) -> usize {
        (2000 / steps_per_epoch).clamp(1, 100) as usize
    }

    pub fn warmup(steps: u64) -> u64 {
        (steps / 20).min(2000)
    }

    /// A loss can rest for some hundreds of steps before a network finds what to attend to.
    pub fn stop_iter(steps_per_epoch: u64) -> usize {
        (500 / steps_per_epoch).max(3) as usize
    }

    /// An epoch of a large corpus takes days.
    pub fn validate_every(steps_per_epoch: u64) -> Option<Limit> {
        (steps_per_epoch > 2000).then(|| Limit::of(1000))
    }

    /// Wider networks want smaller steps.
    pub fn of(optimizer: Optimizer, network: &Block) -> OfOptimizer {
        let (usual, scaled) = (super::of(optimizer), |at_128: f64, width: Option<usize>| {
            at_128 * (128.0 / width.unwrap_or(0).max(32) as f64).sqrt()
        });
        match (optimizer, network) {
            (Optimizer::Adamw, Block::Transformer(network)) => {
                OfOptimizer { learn_rate: scaled(0.001, network.width), beta2: 0.98, penalty: 0.01, ..usual }
            }
            (Optimizer::Adamw, Block::Mlstm(network)) => {
                OfOptimizer { learn_rate: scaled(0.007, network.hidden_units), beta2: 0.98, ..usual }
            }
            _ => usual,
        }
    }
}
