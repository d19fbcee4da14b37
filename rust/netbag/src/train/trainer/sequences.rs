//! A trainer's work on sequences.

use super::{About, Trainer};
use crate::Result;
use crate::data::sequences::{Source, Subset};
use crate::job::Workers;
use crate::train::sequences::{Coding, Decoding, Generated, evaluate, generate, longest, reading_plan};
use crate::train::{Demand, Runner};

impl Trainer {
    /// Checks the source, and plans again if it has a longer row than any before it.
    pub(super) fn admit(&mut self, source: &Source) -> Result<()> {
        let positions = longest(source, &self.learner.runner.spec.graph)?;
        if positions > self.planned_positions {
            let runner = &mut self.learner.runner;
            let demand = Demand { least_piece_rows: positions, ..About::demand(&runner.spec.graph) };
            let plan = self.about.plan(runner.spec.graph.clone(), &demand)?;
            (runner.spec.recompute, runner.piece_rows) = (plan.recompute, plan.piece_rows);
            self.planned_positions = positions;
        }
        Ok(())
    }

    /// Lends `work` the runner under a plan for reading, which leaves the plan for learning as it is.
    fn read<T: Send>(
        &mut self,
        longest: usize,
        work: impl FnOnce(&mut [Runner], &Coding, &Workers) -> Result<T> + Send,
    ) -> Result<T> {
        let plan = reading_plan(&self.learner.runner.spec.graph, 1, longest, &self.about.control)?;
        self.with_learner(1, |this, workers| {
            let runner = &mut this.learner.runner;
            let for_learning = (runner.piece_rows, runner.spec.recompute);
            (runner.piece_rows, runner.spec.recompute) = (plan.piece_rows, false);
            let result = work(std::slice::from_mut(runner), &this.about.coding, workers);
            (runner.piece_rows, runner.spec.recompute) = for_learning;
            result
        })
    }

    pub(super) fn evaluate_sequences(&mut self, source: &Source) -> Result<f64> {
        self.read(longest(source, &self.learner.runner.spec.graph)?, |runner, coding, workers| {
            evaluate(runner, (source, &Subset::all(source.count())), coding, workers, drop)
                .map(|found| found.loss)
        })
    }

    /// Continues each prompt, or decodes the source of each pair, with the present weights.
    pub fn generate(&mut self, source: &Source, decoding: &Decoding) -> Result<Generated> {
        let longest = decoding.longest(source, &self.learner.runner.spec.graph, &self.about.coding)?;
        self.read(longest, |runner, coding, workers| generate(runner, source, coding, decoding, workers))
    }
}
