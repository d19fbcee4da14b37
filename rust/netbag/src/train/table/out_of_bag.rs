//! A member's results on the rows that it does not train on.

use std::ops::Range;

use super::{KeptRows, MemberRows, TrainingTable};
use crate::data::{Rows, Selection};
use crate::engine::Pass;
use crate::train::stopping::LossSum;
use crate::train::{Member, Runner};
use crate::{Result, memory};

/// How to get the reports of the training and test rows. None if they follow those of the validation rows in `reports`.
type OtherRows<'a> = Option<(&'a mut Runner, Pass<'a>)>;

impl MemberRows {
    fn halves(&self) -> [Range<usize>; 2] {
        [0..self.bag.first_half, self.bag.first_half..self.bag.valid.len()]
    }

    /// `self.reports` must start with those of the validation rows.
    pub(super) fn score_halves(&mut self, table: &TrainingTable, others: OtherRows) -> Result<[LossSum; 2]> {
        let readout = table.readout;
        // A hook needs its anchor for the loss. Terms need theirs only if they are kept.
        self.scored_anchors = readout.hook.is_some().then(|| self.anchors(table, others)).transpose()?;
        memory::resize(&mut self.gradient, self.bag.valid.len() * readout.outputs, 0.0)?;
        let objective = table.objective(&self.weights, &self.bag.valid);
        Ok(self.halves().map(|half| {
            let reports =
                &self.reports[half.start * readout.report_width()..half.end * readout.report_width()];
            let (anchors, mut sum) = (self.scored_anchors.as_deref().unwrap_or(&[1.0]), 0.0);
            objective.score(half.start, reports, anchors, &mut self.gradient, &mut sum);
            LossSum { sum, weight: half.map(|at| objective.weight(at)).sum() }
        }))
    }

    /// Keeps the readouts of the halves last scored that are `wanted`, and returns their anchors.
    pub(super) fn record_halves(
        &mut self,
        table: &TrainingTable,
        others: OtherRows,
        wanted: [bool; 2],
    ) -> Result<Vec<f64>> {
        let (shifts, readout) = (&table.targets.shifts, table.readout);
        let anchors = self.scored_anchors.take().map_or_else(|| self.anchors(table, others), Ok)?;
        for (half, _) in self.halves().into_iter().zip(wanted).filter(|half| half.1) {
            let reports =
                self.reports[half.start * readout.report_width()..].chunks_exact(readout.report_width());
            let readouts = self.oob[half.start * readout.width()..].chunks_exact_mut(readout.width());
            for ((report, slot), &row) in reports.zip(readouts).zip(&self.bag.valid[half]) {
                readout.read(report, &anchors, shifts[row as usize], slot);
            }
        }
        Ok(anchors)
    }

    /// The anchors of the present weights, over all usable rows, so that every member has the same rows.
    fn anchors(&self, table: &TrainingTable, mut others: OtherRows) -> Result<Vec<f64>> {
        let (readout, mut means) = (table.readout, table.readout.neutral_anchors());
        if !readout.has_anchors() {
            return Ok(means);
        }
        means.fill(0.0);
        let mut gather = |rows: &[u32], reports: &[f32]| {
            for (&row, report) in rows.iter().zip(reports.chunks_exact(readout.report_width())) {
                readout.gather_anchors(
                    report,
                    table.weights[row as usize] / table.weights.len() as f64,
                    &mut means,
                );
            }
        };
        gather(&self.bag.valid, &self.reports);
        let mut before = self.bag.valid.len();
        for rows in [&self.bag.train, &self.bag.test] {
            match &mut others {
                Some((runner, pass)) => {
                    runner.forward(&table.selection(rows), *pass, table.workers, |first, reports| {
                        gather(&rows[first..], reports)
                    })?
                }
                None => gather(rows, &self.reports[before * readout.report_width()..]),
            }
            before += rows.len();
        }
        readout.finish_anchors(&mut means);
        ensure!(
            means.iter().all(|anchor| anchor.is_finite()),
            Diverged,
            "a mean over the training rows is not finite"
        );
        Ok(means)
    }

    /// Gives a member its out-of-bag results, with its predictions of the test rows and of the kept rows.
    pub(super) fn predict_the_rest(
        mut self,
        table: &TrainingTable,
        runner: &mut Runner,
        mut member: Member,
    ) -> Result<Member> {
        let (readout, pass) = (table.readout, Pass::Lent(&member.weights));
        if self.bag.valid.is_empty() {
            member.anchors = self.anchors(table, Some((runner, pass)))?.into();
        }
        let mut predict = |rows: &dyn Rows, shift: &dyn Fn(usize) -> f32, readouts: &mut [f32]| {
            runner.forward(rows, pass, table.workers, |first, reports| {
                let slots = readouts[first * readout.width()..].chunks_exact_mut(readout.width());
                for (at, (report, slot)) in
                    (first..).zip(reports.chunks_exact(readout.report_width()).zip(slots))
                {
                    readout.read(report, &member.anchors, shift(at), slot);
                }
            })
        };
        let Self { bag, oob, .. } = &mut self;
        let test_shift = |at: usize| table.targets.shifts[bag.test[at] as usize];
        predict(&table.selection(&bag.test), &test_shift, &mut oob[bag.valid.len() * readout.width()..])?;
        let mut ahead =
            memory::filled(table.kept.map_or(0, |kept| kept.shifts.len()) * readout.width(), 0.0)?;
        if let Some(KeptRows { features, shifts, .. }) = table.kept {
            predict(&Selection { schema: table.schema, features, rows: None }, &|at| shifts[at], &mut ahead)?;
        }
        let oob_rows = memory::collect(bag.valid.iter().chain(&bag.test).copied())?.into();
        Ok(Member { oob_rows, oob: self.oob.into(), ahead: ahead.into(), ..member })
    }
}
