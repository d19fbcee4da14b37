//! The density network's three hooks: a pilot ensemble before the fit, a variance that is held on each batch, and a
//! calibration after the fit. `docs/networks.md` gives the reasons.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::out_of_bag::Scored;
use super::tables::{PreparedTable, TableAbout};
use super::{Ensemble, Tables};
use crate::config::{Control, Keep, Options};
use crate::family::{BatchHook, Family, HeldMean, Objective, Outcome, relative_variance};
use crate::fit::Data;
use crate::formula::Formula;
use crate::job::Workers;
use crate::network::{self, Block, Tuning};
use crate::{Result, stats};

/// The members of the pilot ensemble, whatever `times` is.
const PILOT_MEMBERS: usize = 20;

/// Squared residuals are floored at this share of their mean before their logarithm is taken.
const RESIDUAL_FLOOR: f64 = 1e-4;

/// The variance's place among the outputs, and among the responses.
const VARIANCE: usize = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Density {
    /// The mean variance, standardised. None until the pilot has run.
    held_variance: Option<f64>,
    /// Whether that came from `pilot_variance`.
    is_given: bool,
    /// A variance v is reported as exp(a + b ln v).
    pub calibration: Option<(f64, f64)>,
}

/// A standardised variance as it is held. Rounding to f32 lets it pass through the host's units unchanged.
fn held(variance: f64) -> Result<f64> {
    ensure!(
        (variance as f32).is_finite(),
        Data,
        "the pilot ensemble's error, or `pilot_variance`, is not finite: are any rows out of bag?"
    );
    Ok(f64::from((variance as f32).max(f32::EPSILON)))
}

fn given_variance(options: &Options, outcome: &Outcome) -> Result<Option<f64>> {
    options.pilot_variance.map(|variance| held(variance / outcome.scale[0].powi(2))).transpose()
}

impl Density {
    /// Checks the options, and gives the family if they ask for a density network.
    pub fn family(options: &Options) -> Result<Option<Family>> {
        if !matches!(options.network, Some(Block::Density { .. })) {
            ensure!(
                options.pilot_variance.is_none(),
                Option,
                "`pilot_variance` applies only to a density network"
            );
            return Ok(None);
        }
        ensure!(
            options.pilot_variance.is_none_or(|variance| variance > 0.0),
            Option,
            "`pilot_variance` must be above 0"
        );
        ensure!(
            options.resample().validates(),
            Option,
            "a density network needs a `resample` that leaves rows out"
        );
        ensure!(
            options.family.is_none_or(|family| family == Family::Heteroscedastic),
            Option,
            "`family` must be \"heteroscedastic\" for a density network"
        );
        Ok(Some(Family::Heteroscedastic))
    }

    pub fn new(options: &Options, outcome: &Outcome) -> Result<Option<Self>> {
        let held_variance = given_variance(options, outcome)?;
        Ok(Self::family(options)?.map(|_| Self {
            held_variance,
            is_given: held_variance.is_some(),
            calibration: None,
        }))
    }

    /// For a model from a file.
    pub fn check(about: &TableAbout) -> Result<()> {
        let has_variance = about.outcome.family() == Family::Heteroscedastic;
        ensure!(about.density.is_none() || has_variance, Format, "it holds a variance that its family lacks");
        Ok(())
    }

    /// In the outcome's units.
    pub fn pilot_variance(&self, outcome: &Outcome) -> Option<f64> {
        self.held_variance.map(|variance| variance * outcome.scale[0].powi(2))
    }

    pub fn conflict(about: &TableAbout, options: &Options) -> Option<String> {
        let stored = about.density.as_ref().and_then(|density| density.held_variance);
        let is_other =
            options.pilot_variance.is_some() && given_variance(options, &about.outcome) != Ok(stored);
        is_other.then(|| "options (`pilot_variance`)".to_owned())
    }

    /// The pilots of two seeds differ by chance alone, which does not keep their fits apart.
    pub fn join(&mut self, other: &Self, is_same_seed: bool) -> Option<String> {
        self.is_given |= other.is_given;
        let is_other = self.held_variance != other.held_variance && (is_same_seed || self.is_given);
        is_other.then(|| "options (`pilot_variance`)".to_owned())
    }

    /// Before the fit: holds the variance at the out-of-bag mean squared error of plain networks with the same mean path.
    pub fn before_members(
        fit: &mut Ensemble,
        prepared: &PreparedTable,
        control: &Control,
        workers: &Workers,
    ) -> Result<()> {
        let is_waiting =
            fit.data.about.density.as_ref().is_some_and(|density| density.held_variance.is_none());
        let (true, Block::Density { shared, head, activation, dropout }) =
            (is_waiting, fit.about.settings.learning.network.clone())
        else {
            return Ok(());
        };
        let (mut about, mut settings) = (fit.data.about.clone(), fit.about.settings.clone());
        let hidden_units = Some([shared, head].into_iter().flatten().flatten().collect());
        settings.learning.network = Block::Mlp { hidden_units, activation, dropout };
        about.outcome.likelihood.family = Family::Gaussian;
        (about.density, about.ahead_rows, about.outcome_seen_by) = (None, 0, None);
        let embedding = settings.numeric_embedding.unwrap_or(0);
        let network = network::build(
            &settings.learning.network,
            &about.schema,
            embedding,
            about.outcome.head(),
            Tuning::default(),
        )?;
        let tables = Tables::new(about, &network.0, fit.data.training.clone(), Default::default());
        let without_weights = Control { keep: Some(Keep::Predictions), ..Control::default() };
        let mut pilot =
            Ensemble::empty(tables, (settings, 0), network, fit.about.first.seed, &without_weights)?;

        let members = PILOT_MEMBERS.min(prepared.sampler.scheme().members().unwrap_or(PILOT_MEMBERS));
        workers.monitor.expect(members as u64 * Tables::policy(&pilot).units, members as u64);
        let plan = Tables::plan(&pilot, prepared, members, control)?;
        pilot.add_members(prepared, &pilot.lacking(members)?, &plan, None, workers)?;
        pilot
            .require_members()
            .and_then(|()| pilot.assess())
            .map_err(|error| error.within("the pilot ensemble"))?;
        let error = pilot.data.about.metrics.rmse.unwrap_or(f64::NAN) / pilot.outcome().scale[0];
        let density = Self { held_variance: Some(held(error.powi(2))?), is_given: false, calibration: None };
        (fit.data.readout.hook, fit.data.about.density) = (density.hook(), Some(density));
        Ok(())
    }

    /// On the batch.
    pub fn hook(&self) -> Option<Arc<dyn BatchHook>> {
        Some(Arc::new(HeldVariance(self.held_variance?)))
    }

    /// After the fit: regresses log squared residuals on log variance. The intercept takes in the mean of the
    /// exponentials of that regression's residuals, which turns a geometric mean into an arithmetic one.
    pub fn calibrated<'a>(&self, rows: impl Iterator<Item = Scored<'a>> + Clone) -> Self {
        let mean_of =
            |of: &dyn Fn(Scored) -> f64| stats::weighted_mean(rows.clone().map(|row| (of(row), row.weight)));
        let squared = |row: Scored| (row.observed[0] - row.means[0]).powi(2);
        let floor = RESIDUAL_FLOOR * mean_of(&squared);
        let (x, y) = (|row: Scored| row.means[VARIANCE].ln(), |row: Scored| squared(row).max(floor).ln());
        let (mean_x, mean_y) = (mean_of(&x), mean_of(&y));
        let variance = mean_of(&|row| (x(row) - mean_x).powi(2));
        let slope = if variance > 1e-12 {
            mean_of(&|row| (x(row) - mean_x) * (y(row) - mean_y)) / variance
        } else {
            0.0
        };
        let intercept = mean_y - slope * mean_x;
        let intercept = intercept + mean_of(&|row| (y(row) - intercept - slope * x(row)).exp()).ln();
        Self {
            calibration: (intercept.is_finite() && slope.is_finite()).then_some((intercept, slope)),
            ..self.clone()
        }
    }

    /// Calibrates the variance among a row's mean responses.
    #[inline]
    pub fn adjust(&self, means: &mut [f64]) {
        if let Some((intercept, slope)) = self.calibration {
            means[VARIANCE] = (intercept + slope * means[VARIANCE].ln()).exp();
        }
    }
}

struct HeldVariance(f64);

impl BatchHook for HeldVariance {
    fn statistic(&self, report: &[f32]) -> f64 {
        relative_variance(f64::from(report[VARIANCE])).0
    }

    fn variance_factor(&self, mean: f64) -> f64 {
        self.0 / mean
    }

    /// Row i has variance V s_i / mean(s). So besides its own term, s_i moves every row through the
    /// mean: dL/ds_i loses w_i sum_j(s_j dL/ds_j) / sum_j(w_j s_j).
    fn score(&self, objective: &Objective, reports: &[f32], gradient: &mut [f32]) -> f64 {
        let (width, outputs) = (objective.readout.report_width(), objective.readout.outputs);
        let row = |(at, report): (usize, &[f32])| {
            (objective.weight(at), relative_variance(f64::from(report[VARIANCE])))
        };
        let rows = || reports.chunks_exact(width).enumerate().map(row);
        let total: f64 = (0..reports.len() / width).map(|at| objective.weight(at)).sum();
        let mean: f64 = rows().map(|(weight, (relative, _))| weight / total * relative).sum();
        let mut sum = 0.0;
        objective.score(0, reports, &[self.variance_factor(mean)], gradient, &mut sum);
        let own_terms =
            rows().zip(gradient.chunks_exact(outputs)).map(|((_, (relative, derivative)), gradient)| {
                f64::from(gradient[VARIANCE]) * relative / derivative.max(HeldMean::LEAST_DIVISOR)
            });
        let through_mean = own_terms.sum::<f64>() / (total * mean);
        for ((weight, (_, derivative)), gradient) in rows().zip(gradient.chunks_exact_mut(outputs)) {
            gradient[VARIANCE] -= (weight * through_mean * derivative) as f32;
        }
        sum
    }

    fn recorded(&self) -> HeldMean {
        let statistic = Formula::record(1, |output| <[_; 2]>::from(relative_variance(output[0])).into());
        HeldMean { target: self.0, output: VARIANCE, statistic }
    }
}
