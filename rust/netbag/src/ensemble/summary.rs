//! An ensemble described in plain values, for hosts to print.

use serde::Serialize;

use super::{Ensemble, Metrics, Transformation};
use crate::config::{Keep, Settings};
use crate::data::Predictor;
use crate::engine::Engine;
use crate::family::Family;
use crate::fit::MemberSummary;
use crate::network::{Layer, Term};
use crate::{Result, memory};

#[derive(Clone, Debug, Serialize)]
pub struct Summary<'a> {
    pub family: Family,
    pub outcomes: &'a [String],
    pub classes: Option<&'a [String]>,
    pub predictors: &'a [Predictor],
    /// Whether the predictors had names, or are matched by position.
    pub named: bool,
    pub has_offset: bool,
    pub rows: usize,
    pub rows_used: usize,
    /// The rows used that are copies of another.
    pub copies: usize,
    /// What is resampled: the rows used, less the copies, with counts expanded.
    pub individuals: usize,
    /// The step of the host's preprocessing that rules out out-of-bag results.
    pub outcome_seen_by: Option<&'a str>,
    pub transformation: Option<Transformation>,
    pub missing_outcomes: usize,
    pub seed: i64,
    pub resample: &'a str,
    pub settings: &'a Settings,
    pub layers: &'a [Layer],
    pub parameters: usize,
    pub terms: &'a [Term],
    pub members: Vec<MemberSummary>,
    pub diverged: usize,
    pub interrupted: bool,
    pub out_of_bag: &'a Metrics,
    pub engine: Engine,
    /// The rows in a typical batch, and the most micro-batches that any member split it into.
    pub batch_rows: usize,
    pub pieces: usize,
    pub keep: &'a Keep,
    pub kept_rows: usize,
    /// Of levels in those rows that training lacked.
    pub kept_warnings: &'a [String],
    /// A density network's held variance, in the outcome's units, and its calibration's intercept and slope.
    pub pilot_variance: Option<f64>,
    pub calibration: Option<(f64, f64)>,
}

impl Ensemble {
    pub fn summary(&self) -> Summary<'_> {
        let (about, table, outcome) = (&self.about, &self.data.about, self.outcome());
        let _mode = crate::job::FloatMode::enter();
        let copies = self.data.training.copies.len() / 2;
        Summary {
            family: outcome.family(),
            outcomes: &outcome.names,
            classes: outcome.classes.as_deref(),
            predictors: table.schema.predictors(),
            named: table.schema.named(),
            has_offset: outcome.has_offset,
            rows: table.rows,
            rows_used: self.data.training.rows.chunk_by(u32::eq).count() + copies,
            copies,
            individuals: self.data.training.rows.len(),
            outcome_seen_by: table.outcome_seen_by.as_deref(),
            transformation: table.transformation,
            missing_outcomes: table.missing_outcomes,
            seed: about.first.seed as i64,
            resample: &table.resample,
            settings: &about.settings,
            layers: &self.layers,
            parameters: self.graph.parameter_count(),
            terms: &self.graph.terms,
            members: self.member_summaries(),
            diverged: about.diverged.len(),
            interrupted: about.interrupted,
            out_of_bag: &table.metrics,
            engine: about.engine,
            batch_rows: about.batch_rows,
            pieces: self
                .members
                .iter()
                .map(|member| about.batch_rows.div_ceil(member.piece_rows.max(1)))
                .max()
                .unwrap_or(1),
            keep: &about.keep,
            kept_warnings: &table.ahead_warnings,
            kept_rows: table.ahead_rows,
            pilot_variance: table.density.as_ref().and_then(|density| density.pilot_variance(outcome)),
            calibration: table.density.as_ref().and_then(|density| density.calibration),
        }
    }

    /// The weight that each row of the training table had. That of a copy went to the row that it repeats.
    pub fn case_weights(&self) -> Result<Vec<f64>> {
        let mut weights = memory::filled(self.data.about.rows, 0.0)?;
        let rows = self.data.training.rows.iter().zip(self.data.training.weights.iter());
        rows.for_each(|(&row, weight)| weights[row as usize] += weight);
        Ok(weights)
    }

    /// The outcomes of the training table, row by row, as numbers or codes. NaN for a row that was not used.
    pub fn observed(&self) -> Result<Vec<f64>> {
        let width = self.outcome().names.len();
        let mut observed = memory::filled(self.data.about.rows.saturating_mul(width), f64::NAN)?;
        for (&row, values) in
            self.data.training.rows.iter().zip(self.data.training.observed.chunks_exact(width))
        {
            observed[row as usize * width..][..width].copy_from_slice(values);
        }
        self.data.training.fill_in_copies(&mut observed, width);
        Ok(observed)
    }
}
