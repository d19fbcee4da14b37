//! An ensemble described in plain values, for hosts to print.

use serde::Serialize;

use super::{Ensemble, Metrics, Transformation};
use crate::config::{Keep, Settings};
use crate::data::Predictor;
use crate::engine::Engine;
use crate::family::Family;
use crate::network::{Layer, Term};
use crate::train::Member;
use crate::{Result, memory};

/// The columns of [`Ensemble::history`]. `member` is a position in the ensemble, from 1.
pub const HISTORY_COLUMNS: [&str; 5] = ["member", "epoch", "step", "train_loss", "valid_loss"];

#[derive(Clone, Debug, Serialize)]
pub struct MemberSummary {
    pub seed: i64,
    /// Its number within its seed, from 1.
    pub index: u64,
    pub epochs: u64,
    pub best_epoch: u64,
    pub steps: u64,
    pub best_step: u64,
    /// At the best epoch. The validation loss is NaN, which JSON writes as null, without out-of-bag rows.
    pub train_loss: f64,
    pub valid_loss: f64,
    pub oob_rows: usize,
    /// The most rows of a batch that it computed at once, and how often it halved that for lack of memory.
    pub piece_rows: usize,
    pub retries: usize,
}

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
    /// The rows in a typical batch, and the most pieces that any member split it into.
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

impl MemberSummary {
    pub(crate) fn of(member: &Member) -> Self {
        let [best_epoch, best_step, train_loss, valid_loss] = member.history()[member.best];
        let [epochs, steps, ..] = member.history()[member.history().len() - 1];
        Self {
            seed: member.id.seed as i64,
            index: member.id.index + 1,
            epochs: epochs as u64,
            best_epoch: best_epoch as u64,
            steps: steps as u64,
            best_step: best_step as u64,
            train_loss,
            valid_loss,
            oob_rows: member.oob_rows.len(),
            piece_rows: member.piece_rows,
            retries: member.retries,
        }
    }
}

pub fn history_of(members: &[Member]) -> impl Iterator<Item = [f64; HISTORY_COLUMNS.len()]> {
    (1..).zip(members).flat_map(|(position, member)| {
        member
            .history()
            .iter()
            .map(move |&[epoch, step, train, valid]| [f64::from(position), epoch, step, train, valid])
    })
}

impl Ensemble {
    pub fn summary(&self) -> Summary<'_> {
        let (about, identity, outcome) = (&self.about, &self.about.identity, self.outcome());
        let _mode = crate::job::FloatMode::enter();
        let copies = self.training.copies.len() / 2;
        Summary {
            family: outcome.family(),
            outcomes: &outcome.names,
            classes: outcome.classes.as_deref(),
            predictors: identity.schema.predictors(),
            named: identity.schema.named(),
            has_offset: outcome.has_offset,
            rows: identity.rows,
            rows_used: self.training.rows.chunk_by(u32::eq).count() + copies,
            copies,
            individuals: self.training.rows.len(),
            outcome_seen_by: about.outcome_seen_by.as_deref(),
            transformation: about.transformation,
            missing_outcomes: about.missing_outcomes,
            seed: about.first.seed as i64,
            resample: &about.resample,
            settings: &identity.settings,
            layers: &self.layers,
            parameters: self.graph.parameter_count(),
            terms: &self.graph.terms,
            members: self.members.iter().map(MemberSummary::of).collect(),
            diverged: about.diverged.len(),
            interrupted: about.interrupted,
            out_of_bag: &about.metrics,
            engine: about.engine,
            batch_rows: about.batch_rows,
            pieces: self
                .members
                .iter()
                .map(|member| about.batch_rows.div_ceil(member.piece_rows.max(1)))
                .max()
                .unwrap_or(1),
            keep: &identity.keep,
            kept_warnings: &about.ahead_warnings,
            kept_rows: identity.ahead_rows,
            pilot_variance: about.held_variance.map(|variance| variance * outcome.scale[0].powi(2)),
            calibration: about.calibration,
        }
    }

    /// One row for each validation of each member.
    pub fn history(&self) -> impl Iterator<Item = [f64; HISTORY_COLUMNS.len()]> {
        history_of(&self.members)
    }

    /// The weight that each row of the training table had. That of a copy went to the row that it repeats.
    pub fn case_weights(&self) -> Result<Vec<f64>> {
        let mut weights = memory::filled(self.about.identity.rows, 0.0)?;
        let rows = self.training.rows.iter().zip(self.training.weights.iter());
        rows.for_each(|(&row, weight)| weights[row as usize] += weight);
        Ok(weights)
    }

    /// The outcomes of the training table, row by row, as numbers or codes. NaN for a row that was not used.
    pub fn observed(&self) -> Result<Vec<f64>> {
        let width = self.outcome().names.len();
        let mut observed = memory::filled(self.about.identity.rows.saturating_mul(width), f64::NAN)?;
        for (&row, values) in self.training.rows.iter().zip(self.training.observed.chunks_exact(width)) {
            observed[row as usize * width..][..width].copy_from_slice(values);
        }
        self.training.fill_in_copies(&mut observed, width);
        Ok(observed)
    }
}
