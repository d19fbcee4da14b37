//! A fit's members and history in plain values, for hosts to print.

use serde::Serialize;

use super::{Data, Fit};
use crate::train::Member;

/// The columns of [`Fit::history`]. `member` is a position in the fit, from 1.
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

impl MemberSummary {
    fn of(member: &Member) -> Self {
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

impl<D: Data> Fit<D> {
    pub(crate) fn member_summaries(&self) -> Vec<MemberSummary> {
        self.members.iter().map(MemberSummary::of).collect()
    }

    /// A row for each validation of each member. Sequences have more between them, without a `valid_loss`.
    pub fn history(&self) -> impl Iterator<Item = [f64; HISTORY_COLUMNS.len()]> {
        (1..).zip(&self.members).flat_map(|(position, member)| {
            let rows = member.history().iter();
            rows.map(move |&[epoch, step, train, valid]| [f64::from(position), epoch, step, train, valid])
        })
    }
}
