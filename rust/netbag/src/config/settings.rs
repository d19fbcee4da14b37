//! Options checked and completed. An option that would change nothing is refused, not ignored.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Limit, Options, Size, defaults};
use crate::Result;
use crate::data::Inputs;
use crate::family::{Family, Likelihood};
use crate::network::Block;
use crate::optim::{Descent, Optimizer, Schedule};
use crate::resample::Resample;

const MOST_MEMBERS: usize = 100_000;
const MOST_EPOCHS: usize = 100_000_000;
const MOST_WAVES: usize = 256;
const MOST_QUANTILE_LEVELS: usize = 1000;

/// How one network learns from a batch: all that a trainer needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Learning {
    pub network: Block,
    pub likelihood: Likelihood,
    pub descent: Descent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stopping {
    pub stop_iter: Limit,
    pub tol: f64,
    /// In steps. None means once an epoch.
    pub validate_every: Option<Limit>,
}

/// All that decides what a member learns, given its data, its rows and its identity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub learning: Learning,
    pub inputs: Inputs,
    pub numeric_embedding: usize,
    pub schedule: Schedule,
    pub epochs: usize,
    pub steps: Option<Limit>,
    pub batch_size: Limit,
    pub stopping: Stopping,
}

impl Settings {
    /// The step at which the schedule ends.
    pub fn last_step(&self, steps_per_epoch: u64) -> u64 {
        let most = self.steps.unwrap_or(Limit::INFINITE).get() as u64;
        most.min((self.epochs as u64).saturating_mul(steps_per_epoch))
    }

    /// In words, an option that sets `other` apart, if any does.
    pub fn difference(&self, other: &Self) -> Option<String> {
        // Other options take their defaults from it.
        if self.steps != other.steps {
            return Some("options (`steps`)".to_owned());
        }
        let fields = |settings: &Self| serde_json::to_value(settings).expect("settings have only text keys");
        (self != other)
            .then(|| format!("options (`{}`)", first_difference(&fields(self), &fields(other), "")))
    }
}

/// The innermost key at which two unequal JSON values differ.
fn first_difference<'a>(ours: &'a serde_json::Value, theirs: &serde_json::Value, key: &'a str) -> &'a str {
    let comparable = ours.as_object().filter(|_| ours.get("type") == theirs.get("type"));
    let differing =
        comparable.and_then(|fields| fields.iter().find(|(key, value)| theirs.get(key) != Some(value)));
    differing.map_or(key, |(key, value)| first_difference(value, &theirs[key], key))
}

/// The indices of the members to fit, from 0.
pub type Members = Range<u64>;

/// Fails, naming the option, unless `holds`.
fn require(name: &str, value: f64, holds: bool, range: &str) -> Result<f64> {
    ensure!(holds && (value as f32).is_finite(), Option, "`{name}` must be {range}, not {value}");
    Ok(value)
}

/// Fails if any of the named options was given.
pub(super) fn refuse(given: &[(&str, bool)], reason: &str) -> Result<()> {
    given.iter().find(|option| option.1).map_or(Ok(()), |(name, _)| bail!(Option, "`{name}` {reason}"))
}

impl Options {
    pub fn resample(&self) -> &Resample {
        self.resample.as_ref().unwrap_or(&Resample::Reweighted {})
    }

    pub fn members(&self, size: Size) -> Result<Members> {
        let first = self.first_member.unwrap_or(1);
        ensure!(
            (1..=u64::from(u32::MAX)).contains(&first),
            Option,
            "`first_member` must be from 1 to {}, not {first}",
            u32::MAX
        );
        let given = self.resample().members().map(|members| members.saturating_sub(first as usize - 1));
        let times = self.times.or(given).unwrap_or_else(|| size.times());
        Self::check_times(times)?;
        if let Some(given) = given.filter(|&given| given < times) {
            bail!(Option, "`times` is {times}, but `resample.counts` has only {given} members");
        }
        Ok(first - 1..first - 1 + times as u64)
    }

    pub fn check_times(times: usize) -> Result<()> {
        ensure!(
            (1..=MOST_MEMBERS).contains(&times),
            Option,
            "`times` must be from 1 to {MOST_MEMBERS}, not {times}"
        );
        Ok(())
    }

    /// For an ensemble that is grown or joined.
    pub fn check_total(members: usize) -> Result<()> {
        ensure!(
            members <= MOST_MEMBERS,
            Option,
            "the ensemble would have {members} members, and the limit is {MOST_MEMBERS}: lower `times`"
        );
        Ok(())
    }

    /// The settings of an ensemble. `inferred` is the family that the outcome suggests.
    pub fn settings(&self, size: Size, inferred: Family) -> Result<Settings> {
        self.resample().check()?;
        // Clipping would bend a linear model.
        let is_linear = self.network()?.is_linear() && self.numeric_embedding.is_none_or(|size| size == 0);
        let inputs = self.inputs.unwrap_or(if is_linear { Inputs::Standardize } else { Inputs::Auto });
        let learning = self.learning(inferred, inputs)?;
        let embeds = inputs == Inputs::Auto;
        refuse(
            &[("numeric_embedding", !embeds && self.numeric_embedding.is_some_and(|waves| waves > 0))],
            "needs `inputs` to be \"auto\"",
        )?;
        let is_deep_mlp = learning.network.is_deep_mlp();
        let numeric_embedding = self.numeric_embedding.unwrap_or(if embeds && is_deep_mlp {
            size.numeric_embedding()
        } else {
            0
        });
        ensure!(
            numeric_embedding <= MOST_WAVES,
            Option,
            "`numeric_embedding` must be at most {MOST_WAVES}, not {numeric_embedding}"
        );
        let steps = self.steps.filter(|&steps| steps != Limit::INFINITE);
        let epochs = self.epochs.unwrap_or_else(|| if steps.is_some() { MOST_EPOCHS } else { size.epochs() });
        ensure!(
            (1..=MOST_EPOCHS).contains(&epochs),
            Option,
            "`epochs` must be from 1 to {MOST_EPOCHS}, not {epochs}"
        );
        let is_density = matches!(learning.network, Block::Density { .. });
        refuse(
            &[("pilot_variance", self.pilot_variance.is_some() && !is_density)],
            "applies only to a density network",
        )?;
        ensure!(
            self.pilot_variance.is_none_or(|variance| variance > 0.0),
            Option,
            "`pilot_variance` must be above 0"
        );
        ensure!(
            !is_density || self.resample().validates(),
            Option,
            "a density network needs a `resample` that leaves rows out"
        );
        let schedule = self.schedule.unwrap_or(defaults::of(learning.descent.optimizer).schedule);
        Ok(Settings {
            learning,
            inputs,
            numeric_embedding,
            schedule,
            epochs,
            steps,
            batch_size: self.batch_size.unwrap_or_else(|| Limit::of(size.batch_size())),
            stopping: self.stopping(size)?,
        })
    }

    /// The settings of a trainer, whose host decides on the rows, the epochs and when to stop.
    pub fn trainer_learning(&self) -> Result<Learning> {
        let control = &self.control;
        let for_ensembles = [
            ("times", self.times.is_some()),
            ("first_member", self.first_member.is_some()),
            ("resample", self.resample.is_some()),
            ("inputs", self.inputs.is_some()),
            ("numeric_embedding", self.numeric_embedding.is_some()),
            ("pilot_variance", self.pilot_variance.is_some()),
            ("schedule", self.schedule.is_some_and(|schedule| schedule != Schedule::Constant)),
            ("epochs", self.epochs.is_some()),
            ("steps", self.steps.is_some()),
            ("batch_size", self.batch_size.is_some()),
            ("stop_iter", self.stop_iter.is_some()),
            ("tol", self.tol.is_some()),
            ("validate_every", self.validate_every.is_some()),
            ("keep", control.keep.is_some()),
            ("checkpoint", control.checkpoint.is_some()),
        ];
        refuse(&for_ensembles, "applies to an ensemble, and has no effect on a trainer")?;
        self.learning(Family::Gaussian, Inputs::Standardize)
    }

    fn learning(&self, inferred: Family, inputs: Inputs) -> Result<Learning> {
        self.control.check()?;
        let network = self.network_on(inputs)?;
        let reads_sequences = network.reads_sequences();
        refuse(
            &[("family", reads_sequences && self.family.is_some())],
            "applies to a table, not to sequences",
        )?;
        let inferred = if reads_sequences { Family::Multinomial } else { inferred };
        let is_density = matches!(network, Block::Density { .. });
        let family = self.family.unwrap_or(if is_density { Family::Heteroscedastic } else { inferred });
        ensure!(
            !is_density || family == Family::Heteroscedastic,
            Option,
            "`family` must be \"heteroscedastic\" for a density network"
        );
        Ok(Learning { likelihood: self.likelihood(family)?, descent: self.descent(&network)?, network })
    }

    /// The network, with the defaults for plain inputs written in.
    pub fn network(&self) -> Result<Block> {
        self.network_on(Inputs::Standardize)
    }

    fn network_on(&self, inputs: Inputs) -> Result<Block> {
        let shorthand = [
            ("hidden_units", self.hidden_units.is_some()),
            ("activation", self.activation.is_some()),
            ("dropout", self.dropout.is_some()),
        ];
        let mut network = match &self.network {
            Some(network) => refuse(&shorthand, "cannot be given with `network`: set it inside the network")
                .map(|()| network.clone())?,
            None => Block::Mlp {
                hidden_units: self.hidden_units.clone(),
                activation: self.activation,
                dropout: self.dropout,
            },
        };
        network.fill_in(&defaults::shape(&network, inputs))?;
        Ok(network)
    }

    fn likelihood(&self, family: Family) -> Result<Likelihood> {
        refuse(
            &[("quantile_levels", self.quantile_levels.is_some() && family != Family::Quantile)],
            "needs `family` to be \"quantile\"",
        )?;
        refuse(
            &[("huber_delta", self.huber_delta.is_some() && family != Family::Huber)],
            "needs `family` to be \"huber\"",
        )?;
        let usual = if family == Family::Quantile { defaults::QUANTILE_LEVELS.to_vec() } else { Vec::new() };
        let mut quantile_levels = self.quantile_levels.clone().unwrap_or(usual);
        quantile_levels.sort_by(f64::total_cmp);
        let distinct = quantile_levels.is_sorted_by(|lower, upper| lower < upper);
        ensure!(
            distinct
                && quantile_levels.len() <= MOST_QUANTILE_LEVELS
                && quantile_levels.iter().all(|&level| level > 0.0 && level < 1.0),
            Option,
            "`quantile_levels` must be at most {MOST_QUANTILE_LEVELS} different numbers between 0 and 1"
        );
        Ok(Likelihood {
            family,
            quantile_levels,
            huber_delta: self.huber_delta.unwrap_or(defaults::HUBER_DELTA),
        })
    }

    fn descent(&self, network: &Block) -> Result<Descent> {
        let optimizer = self.optimizer.unwrap_or(defaults::OPTIMIZER);
        refuse(
            &[("beta2", self.beta2.is_some() && optimizer == Optimizer::Sgd)],
            "has no effect when `optimizer` is \"sgd\"",
        )?;
        let defaults::OfOptimizer { learn_rate, beta2, penalty, .. } =
            defaults::sequences::of(optimizer, network);
        let usual_clip = network.reads_sequences().then_some(defaults::sequences::GRADIENT_CLIP);
        let positive = |name, value: f64| require(name, value, value > 0.0, "above 0");
        let share = |name, value: f64| {
            require(name, value, (0.0..1.0).contains(&(value as f32)), "at least 0 and below 1")
        };
        let penalty = self.penalty.unwrap_or(penalty);
        Ok(Descent {
            optimizer,
            learn_rate: positive("learn_rate", self.learn_rate.unwrap_or(learn_rate))?,
            momentum: share("momentum", self.momentum.unwrap_or(defaults::MOMENTUM))?,
            beta2: share("beta2", self.beta2.unwrap_or(beta2))?,
            penalty: require("penalty", penalty, penalty >= 0.0, "at least 0")?,
            gradient_clip: self
                .gradient_clip
                .or(usual_clip)
                .map(|most| positive("gradient_clip", most))
                .transpose()?,
            warmup: self.warmup.unwrap_or(0),
        })
    }

    fn stopping(&self, size: Size) -> Result<Stopping> {
        let never = self.stop_iter == Some(Limit::INFINITE);
        if !self.resample().validates() {
            let given = [
                ("stop_iter", self.stop_iter.is_some() && !never),
                ("tol", self.tol.is_some()),
                ("validate_every", self.validate_every.is_some()),
            ];
            refuse(&given, "has no effect, as this `resample` leaves no rows to validate on")?;
        }
        refuse(
            &[("tol", never && self.tol.is_some_and(|tol| tol != 0.0))],
            "has no effect when `stop_iter` is Inf",
        )?;
        let tol = self.tol.unwrap_or(defaults::TOL);
        Ok(Stopping {
            stop_iter: self.stop_iter.unwrap_or_else(|| Limit::of(size.stop_iter())),
            tol: require("tol", tol, tol >= 0.0, "at least 0")?,
            validate_every: self.validate_every,
        })
    }
}
