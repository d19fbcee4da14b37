//! What importance and effects share: running each member on rows with some predictors altered.

use std::ops::Range;
use std::sync::Arc;

use super::Ensemble;
use crate::Result;
use crate::config::Control;
use crate::data::{Batch, Features, Rows, Schema};
use crate::job::Workers;
use crate::network::Graph;
use crate::train::{Member, Runner};

/// Some rows of a table of features. `alter` gets each one's position among them, and a copy of its cells.
pub struct Altered<'a, F> {
    pub schema: &'a Schema,
    pub features: &'a Features,
    pub rows: &'a [u32],
    pub alter: F,
}

impl<F: Fn(usize, &mut [f32])> Rows for Altered<'_, F> {
    fn count(&self) -> usize {
        self.rows.len()
    }

    fn load(&self, range: Range<usize>, batch: &mut Batch) -> Result<()> {
        // Without factors, the inputs are the cells.
        let has_factors = self.schema.cells() < self.schema.width();
        let mut cells = crate::memory::filled(if has_factors { self.schema.cells() } else { 0 }, 0.0)?;
        for (at, inputs) in range.zip(batch.rows_mut()) {
            let row = self.features.row(self.rows[at] as usize);
            if has_factors {
                cells.copy_from_slice(row);
                (self.alter)(at, &mut cells);
                self.schema.expand(&cells, inputs);
            } else {
                self.schema.expand(row, inputs);
                (self.alter)(at, inputs);
            }
        }
        Ok(())
    }
}

impl Ensemble {
    /// The positions of the named predictors.
    pub(super) fn predictors_named<'a>(
        &self,
        names: impl IntoIterator<Item = &'a String>,
    ) -> Result<Vec<usize>> {
        let positions = self.schema().positions();
        let position = |name: &String| {
            positions
                .get(name.as_str())
                .copied()
                .ok_or_else(|| error!(Option, "the fit has no predictor `{name}`"))
        };
        names.into_iter().map(position).collect()
    }

    /// For each worker, a runner for each of `graphs`. The caller holds `held` bytes beside them.
    pub(super) fn runners(
        &self,
        graphs: &[&Arc<Graph>],
        rows: usize,
        mut held: usize,
        control: &Control,
    ) -> Result<Vec<Vec<Runner>>> {
        let (mut plans, mut tasks) = (Vec::new(), self.members.len());
        for &graph in graphs {
            let plan = self.prediction_plan(graph.clone(), rows, tasks, held, control)?;
            (tasks, held) = (plan.workers, plan.peak_bytes);
            plans.push(plan);
        }
        (0..tasks)
            .map(|_| plans.iter().map(|plan| Runner::new(&plan.spec, plan.piece_rows)).collect())
            .collect()
    }

    /// Has each member, with its weights, add to `width` results. Returns them member by member.
    pub(super) fn ask_each_member(
        &self,
        width: usize,
        runners: &mut [Vec<Runner>],
        control: &Control,
        workers: &Workers,
        work: impl Fn(&mut [Runner], &Member, &[f32], &mut [f64]) -> Result<()> + Sync,
    ) -> Result<Vec<f64>> {
        let mut results = crate::memory::filled(self.members.len().saturating_mul(width), 0.0)?;
        let tasks = self.members.iter().zip(results.chunks_mut(width.max(1)));
        workers.deal(runners, tasks, |runners, (member, results)| {
            work(runners, member, &self.weights(member, control)?, results)?;
            workers.monitor.advance(1);
            Ok(())
        })?;
        Ok(results)
    }
}
