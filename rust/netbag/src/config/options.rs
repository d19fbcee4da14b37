//! The options of a fit or a trainer, as one JSON text. `docs/options.md` describes each.

use serde::{Deserialize, Serialize};

use super::{Control, Limit};
use crate::data::Inputs;
use crate::family::Family;
use crate::network::{Activation, Block};
use crate::optim::{Optimizer, Schedule};
use crate::resample::Resample;

/// Whatever is absent or null takes its default, which may depend on the data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub times: Option<usize>,
    /// The number of the first member, from 1, for fitting one part of an ensemble.
    pub first_member: Option<u64>,
    pub seed: Option<i64>,
    pub resample: Option<Resample>,

    pub network: Option<Block>,
    pub hidden_units: Option<Vec<usize>>,
    pub activation: Option<Activation>,
    pub dropout: Option<f64>,
    pub inputs: Option<Inputs>,
    pub numeric_embedding: Option<usize>,

    pub family: Option<Family>,
    pub quantile_levels: Option<Vec<f64>>,
    pub huber_delta: Option<f64>,
    /// The mean variance that a density network is held to, in place of its pilot ensemble's error.
    pub pilot_variance: Option<f64>,

    pub optimizer: Option<Optimizer>,
    pub learn_rate: Option<f64>,
    pub momentum: Option<f64>,
    pub beta2: Option<f64>,
    pub penalty: Option<f64>,
    pub gradient_clip: Option<f64>,
    pub warmup: Option<u64>,
    pub schedule: Option<Schedule>,

    pub epochs: Option<usize>,
    /// The most steps, if they come before the end of `epochs`.
    pub steps: Option<Limit>,
    pub batch_size: Option<Limit>,
    pub stop_iter: Option<Limit>,
    pub tol: Option<f64>,
    pub validate_every: Option<Limit>,

    pub control: Control,
}
