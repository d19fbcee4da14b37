//! The options of a fit to sequences, completed with the defaults that suit them.

use super::settings::{Usual, refuse};
use super::{Keep, Learning, Limit, Options, Settings, defaults};
use crate::Result;
use crate::network::Block;
use crate::resample::Resample;

impl Options {
    /// Fills in what must be known to count the steps, for a source of `count` examples or texts.
    pub fn for_sequences(&self, network: Block, count: usize) -> Result<Self> {
        let control = &self.control;
        let for_tables = [
            ("inputs", self.inputs.is_some()),
            ("numeric_embedding", self.numeric_embedding.is_some()),
            ("stack", control.stack.is_some()),
            ("keep", control.keep.as_ref().is_some_and(|keep| *keep != Keep::Members)),
        ];
        refuse(&for_tables, "applies to a table, not to sequences")?;
        let shorthand = [
            ("hidden_units", self.hidden_units.is_some()),
            ("activation", self.activation.is_some()),
            ("dropout", self.dropout.is_some()),
        ];
        refuse(
            &shorthand,
            "applies to a table. For sequences, set the options of a transformer or an mlstm as `network`",
        )?;
        let resample = self.resample.clone().unwrap_or_else(|| defaults::sequences::split(count));
        resample.check()?;
        ensure!(
            matches!(resample, Resample::Split { .. } | Resample::None {}),
            Option,
            "`resample` must be a split or none for sequences, not \"{}\"",
            resample.name()
        );
        let batch_size = self.batch_size.or(Some(Limit::of(defaults::sequences::BATCH_SIZE)));
        Ok(Self { network: Some(network), resample: Some(resample), batch_size, ..self.clone() })
    }

    pub(super) fn sequence_learning(&self, network: Block) -> Result<Learning> {
        let for_tables = [
            ("family", self.family.is_some()),
            ("quantile_levels", self.quantile_levels.is_some()),
            ("huber_delta", self.huber_delta.is_some()),
            ("pilot_variance", self.pilot_variance.is_some()),
        ];
        refuse(&for_tables, "applies to a table, not to sequences")?;
        Ok(Learning { likelihood: None, descent: self.descent(&network)?, network })
    }

    /// Follows [`Self::for_sequences`].
    pub fn sequence_settings(&self, steps_per_epoch: u64) -> Result<Settings> {
        use defaults::sequences::{BATCH_SIZE, epochs, stop_iter, validate_every, warmup};
        let usual = Usual {
            epochs: epochs(steps_per_epoch),
            batch_size: BATCH_SIZE,
            stop_iter: stop_iter(steps_per_epoch),
        };
        let mut settings = self.with_loop(self.sequence_learning(self.network()?)?, usual)?;
        settings.learning.descent.warmup = self.warmup.unwrap_or(warmup(settings.last_step(steps_per_epoch)));
        settings.stopping.validate_every = self.validate_every.or(validate_every(steps_per_epoch));
        Ok(settings)
    }
}
