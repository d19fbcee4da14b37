//! A fit described in plain values, for hosts to print.

use serde::Serialize;

use super::{Evaluation, SequenceModel};
use crate::config::Settings;
use crate::fit::MemberSummary;
use crate::network::Layer;

#[derive(Clone, Debug, Serialize)]
pub struct Summary<'a> {
    pub settings: &'a Settings,
    pub layers: &'a [Layer],
    pub parameters: usize,
    pub seed: i64,
    /// The examples or texts for training, validation and testing.
    pub split: [usize; 3],
    /// What the source left out: examples over its length limit, and bad lines.
    pub too_long: usize,
    pub skipped: usize,
    pub steps_per_epoch: u64,
    /// Their `piece_rows` count positions in a sequence.
    pub members: Vec<MemberSummary>,
    pub diverged: usize,
    /// The members that diverged late, and were kept with their best weights from before.
    pub salvaged: usize,
    pub interrupted: bool,
    /// Whether the plan had the longest sequences recomputed in the backward pass.
    pub recompute: bool,
    /// The mean of the members' best validation losses. NaN, which JSON writes as null, without validation.
    pub valid_loss: f64,
    /// The same in bits, for texts.
    pub valid_bits_per_byte: Option<f64>,
    pub test: Option<Evaluation>,
}

impl SequenceModel {
    pub fn summary(&self) -> Summary<'_> {
        let (about, data, _mode) = (&self.about, &self.data, crate::job::FloatMode::enter());
        let members = self.member_summaries();
        let valid_loss = crate::stats::mean(members.iter().map(|member| member.valid_loss));
        Summary {
            settings: &about.settings,
            layers: &self.layers,
            parameters: self.graph.parameter_count(),
            seed: about.first.seed as i64,
            split: data.split,
            too_long: data.too_long,
            skipped: data.skipped,
            steps_per_epoch: data.steps_per_epoch,
            members,
            diverged: about.diverged.len(),
            salvaged: self
                .members
                .iter()
                .filter(|member| matches!(member.history(), [.., [_, _, loss, _]] if loss.is_infinite()))
                .count(),
            interrupted: about.interrupted,
            recompute: about.recompute,
            valid_loss,
            valid_bits_per_byte: Evaluation::bits_per_byte(valid_loss, &self.graph),
            test: data.test,
        }
    }
}
