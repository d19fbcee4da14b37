//! Checking the batches that a host hands to a trainer.

use super::{Trainer, of_table};
use crate::data::{Dataset, Table, Values};
use crate::family::Outcome;
use crate::{Result, memory};

impl Trainer {
    pub(super) fn check_shape(&self, x: &Table) -> Result<()> {
        of_table(&self.readout)?;
        let (columns, features) = (x.columns().len(), self.about.features);
        ensure!(
            columns == features,
            Data,
            "the batch has {columns} columns, but the trainer has {features} features"
        );
        ensure!(x.rows() > 0, Data, "the batch has no rows");
        if let Some(at) = x.columns().iter().position(|column| column.levels.is_some()) {
            bail!(
                Data,
                "column `{}` is a factor, and a trainer takes only numbers",
                x.columns()[at].name_or("x", at)
            );
        }
        // Found now, a bad value cannot cost a gradient that is already waiting.
        if self.learner.position.waiting_rows > 0 { x.check_finite() } else { Ok(()) }
    }

    pub(super) fn check_offset(&self, offset: Option<Values>, rows: usize) -> Result<()> {
        let Some(offset) = offset else { return Ok(()) };
        Outcome { has_offset: true, ..of_table(&self.readout)?.outcome.clone() }.check()?;
        ensure!(
            offset.len() == rows,
            Data,
            "`offset` has {} rows, but the predictors have {rows}",
            offset.len()
        );
        (0..rows).try_for_each(|row| offset.finite(row, "`offset`").map(drop))
    }

    /// Checks a batch, keeps its targets and weights, and returns its total weight.
    pub(super) fn take_targets(&mut self, data: &Dataset) -> Result<f64> {
        data.check()?;
        self.check_shape(&data.x)?;
        let rows = data.x.rows();
        self.check_offset(data.offset, rows)?;
        of_table(&self.readout)?.outcome.targets(data, 0..rows, Some(&mut self.targets))?;
        memory::resize(&mut self.weights, rows, 0.0)?;
        for (row, weight) in self.weights.iter_mut().enumerate() {
            *weight = data.weight(row)? as f32;
        }
        let total: f64 = self.weights.iter().copied().map(f64::from).sum();
        ensure!(total > 0.0, Data, "`weights` is 0 in every row of the batch");
        Ok(total)
    }
}
