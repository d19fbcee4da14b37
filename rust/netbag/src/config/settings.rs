//! Options checked and completed. An option that would change nothing is refused, not ignored.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Limit, Options, Size, defaults};
use crate::Result;
use crate::data::{Inputs, Refinements};
use crate::family::{Family, Likelihood};
use crate::network::Block;
use crate::optim::{Descent, Optimizer, Schedule};
use crate::resample::Resample;

const MOST_MEMBERS: usize = 100_000;
const MOST_EPOCHS: usize = 100_000_000;
const MOST_PERIODIC_FEATURES: usize = 256;
const MOST_QUANTILE_LEVELS: usize = 1000;

/// How one network learns from a batch: all that a trainer needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Learning {
    pub network: Block,
    /// None for sequences, as are the settings of inputs.
    pub likelihood: Option<Likelihood>,
    pub descent: Descent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stopping {
    pub stop_iter: Limit,
    pub tol: f64,
    /// In steps. None means once an epoch.
    pub validate_every: Option<Limit>,
    /// Whether a member whose validation loss climbs steadily stops before `stop_iter`.
    #[serde(default)]
    pub ends_overfitting: bool,
}

/// All that decides what a member learns, given its data, its rows and its identity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub learning: Learning,
    pub inputs: Option<Inputs>,
    pub numeric_embedding: Option<usize>,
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

    /// The same, as options with nothing left out.
    fn as_options(&self) -> Options {
        let Learning { network, likelihood, descent } = self.learning.clone();
        let (hidden_units, activation, dropout) = match network.clone() {
            Block::Mlp { hidden_units, activation, dropout } => (hidden_units, activation, dropout),
            _ => Default::default(),
        };
        Options {
            network: Some(network),
            hidden_units,
            activation,
            dropout,
            inputs: self.inputs,
            numeric_embedding: self.numeric_embedding,
            family: likelihood.as_ref().map(|likelihood| likelihood.family),
            huber_delta: likelihood.as_ref().map(|likelihood| likelihood.huber_delta),
            quantile_levels: likelihood.map(|likelihood| likelihood.quantile_levels),
            optimizer: Some(descent.optimizer),
            learn_rate: Some(descent.learn_rate),
            momentum: Some(descent.momentum),
            beta2: Some(descent.beta2),
            penalty: Some(descent.penalty),
            gradient_clip: descent.gradient_clip,
            warmup: Some(descent.warmup),
            schedule: Some(self.schedule),
            epochs: Some(self.epochs),
            steps: self.steps.or(Some(Limit::INFINITE)),
            batch_size: Some(self.batch_size),
            stop_iter: Some(self.stopping.stop_iter),
            tol: Some(self.stopping.tol),
            validate_every: self.stopping.validate_every,
            ..Options::default()
        }
    }

    /// In words, an option that sets `other` apart, if any does.
    pub fn difference(&self, other: &Self) -> Option<String> {
        self.conflict(&other.as_options()).or_else(|| other.conflict(&self.as_options()))
    }

    /// In words, an option that is given, and is not as it is here. Those that settings do not hold are passed over.
    pub fn conflict(&self, given: &Options) -> Option<String> {
        let (times, first_member, seed, resample, pilot_variance, control) = Default::default();
        let mut given =
            Options { times, first_member, seed, resample, pilot_variance, control, ..given.clone() };
        given.quantile_levels.iter_mut().for_each(|levels| levels.sort_by(f64::total_cmp));
        let [given, ours] = [given, self.as_options()]
            .map(|options| serde_json::to_value(options).expect("options have text keys"));
        // Other options take their defaults from these.
        let mut keys =
            ["steps", "optimizer"].into_iter().chain(given.as_object()?.keys().map(String::as_str));
        keys.find_map(|key| conflicting_key(&given[key], &ours[key], key))
            .map(|key| format!("options (`{key}`)"))
    }
}

/// The innermost key at which `given` has a value other than `ours`. Null is no value.
fn conflicting_key<'a>(given: &'a Value, ours: &Value, key: &'a str) -> Option<&'a str> {
    match (given, ours) {
        (Value::Null, _) => None,
        (Value::Object(fields), _) if given.get("type") == ours.get("type") => {
            fields.iter().find_map(|(key, value)| conflicting_key(value, &ours[key], key))
        }
        (Value::Array(given), Value::Array(ours)) if given.len() == ours.len() => {
            given.iter().zip(ours).find_map(|(given, ours)| conflicting_key(given, ours, key))
        }
        _ => (given != ours).then_some(key),
    }
}

/// The defaults that depend on the data.
pub(super) struct Usual {
    pub epochs: usize,
    pub batch_size: usize,
    pub stop_iter: usize,
}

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

    /// The index of the first member to fit, from 0, and how many there are. The arguments are their defaults.
    pub fn members(&self, first: u64, times: usize) -> Result<(u64, usize)> {
        let first = self.first_member.unwrap_or(first + 1);
        ensure!(
            (1..=u64::from(u32::MAX)).contains(&first),
            Option,
            "`first_member` must be from 1 to {}, not {first}",
            u32::MAX
        );
        let given = self.resample().members().map(|members| members.saturating_sub(first as usize - 1));
        let times = self.times.or(given).unwrap_or(times);
        Self::check_times(times)?;
        if let Some(given) = given.filter(|&given| given < times) {
            bail!(Option, "`times` is {times}, but `resample.counts` has only {given} members");
        }
        Ok((first - 1, times))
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
    pub fn table_settings(&self, size: Size, inferred: Family) -> Result<Settings> {
        self.resample().check()?;
        // Clipping would bend a linear model.
        let is_linear = self.network()?.is_linear() && self.numeric_embedding.is_none_or(|size| size == 0);
        let inputs = self.inputs.unwrap_or(if is_linear { Inputs::Standardize } else { Inputs::Auto });
        let learning = self.learning(inferred, inputs)?;
        let embeds = inputs == Inputs::Auto;
        refuse(
            &[("numeric_embedding", !embeds && self.numeric_embedding.is_some_and(|size| size > 0))],
            "needs `inputs` to be \"auto\"",
        )?;
        let is_deep_mlp = learning.network.is_deep_mlp();
        let numeric_embedding =
            self.numeric_embedding.unwrap_or(if embeds && is_deep_mlp && self.network.is_some() {
                size.numeric_embedding()
            } else {
                0
            });
        ensure!(
            numeric_embedding <= MOST_PERIODIC_FEATURES,
            Option,
            "`numeric_embedding` must be at most {MOST_PERIODIC_FEATURES}, not {numeric_embedding}"
        );
        let stretch = if is_linear { size.linear_stretch() } else { 1 };
        let usual = Usual {
            epochs: stretch * size.epochs(),
            batch_size: size.batch_size(),
            stop_iter: stretch * size.stop_iter(),
        };
        let mut settings = self.with_loop(learning, usual)?;
        (settings.inputs, settings.numeric_embedding) = (Some(inputs), Some(numeric_embedding));
        settings.stopping.ends_overfitting = self.leaves_the_network_to_us(&settings)
            && self.stop_iter.is_none()
            && self.validate_every.is_none();
        Ok(settings)
    }

    /// A `network` that is given, standardised inputs and a linear model are exactly what they say.
    pub fn leaves_the_network_to_us(&self, settings: &Settings) -> bool {
        self.network.is_none()
            && settings.inputs == Some(Inputs::Auto)
            && settings.learning.network.is_deep_mlp()
    }

    pub fn refinements(&self, settings: &Settings, size: Size) -> Refinements {
        let is_ours = self.leaves_the_network_to_us(settings);
        let has_curves = is_ours && self.numeric_embedding.is_none();
        Refinements { bins: if has_curves { size.bins() } else { 0 }, pools_rare_levels: is_ours }
    }

    /// Adds what the training loop needs, whatever it learns from.
    pub(super) fn with_loop(&self, learning: Learning, usual: Usual) -> Result<Settings> {
        let steps = self.steps.filter(|&steps| steps != Limit::INFINITE);
        let epochs = self.epochs.unwrap_or(if steps.is_some() { MOST_EPOCHS } else { usual.epochs });
        ensure!(
            (1..=MOST_EPOCHS).contains(&epochs),
            Option,
            "`epochs` must be from 1 to {MOST_EPOCHS}, not {epochs}"
        );
        Ok(Settings {
            schedule: self.schedule.unwrap_or(defaults::of(learning.descent.optimizer).schedule),
            learning,
            inputs: None,
            numeric_embedding: None,
            epochs,
            steps,
            batch_size: self.batch_size.unwrap_or(Limit::of(usual.batch_size)),
            stopping: self.stopping(usual.stop_iter)?,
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
        if network.reads_sequences() {
            return self.sequence_learning(network);
        }
        let family = self.family.unwrap_or(inferred);
        Ok(Learning { likelihood: Some(self.likelihood(family)?), descent: self.descent(&network)?, network })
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

    pub(super) fn descent(&self, network: &Block) -> Result<Descent> {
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

    fn stopping(&self, usual_stop_iter: usize) -> Result<Stopping> {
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
            stop_iter: self.stop_iter.unwrap_or(Limit::of(usual_stop_iter)),
            tol: require("tol", tol, tol >= 0.0, "at least 0")?,
            validate_every: self.validate_every,
            ends_overfitting: false,
        })
    }
}
