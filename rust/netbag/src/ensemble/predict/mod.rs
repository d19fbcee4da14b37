//! Prediction, from new rows or from what the members stored, straight into the host's buffer.

mod new_rows;
mod stacked;

pub(super) use new_rows::IdleWorkspace;

use super::aggregate::Aggregator;
use super::query::{Across, Answer, Asked};
use super::{Ensemble, Query};
use crate::data::{Table, Values};
use crate::family::Outcome;
use crate::job::{Job, Workers};
use crate::{Result, memory};

#[derive(Clone, Copy)]
pub struct NewRows<'a> {
    pub x: &'a Table<'a>,
    pub offset: Option<Values<'a>>,
}

impl<'a> From<&'a Table<'a>> for NewRows<'a> {
    fn from(x: &'a Table<'a>) -> Self {
        Self { x, offset: None }
    }
}

impl NewRows<'_> {
    pub(super) fn check(&self, outcome: &Outcome) -> Result<()> {
        match (self.offset, outcome.has_offset) {
            (None, true) => bail!(Data, "the fit had an `offset`, so the new rows need one too"),
            (Some(_), false) => bail!(Data, "the fit had no `offset`, so the new rows cannot have one"),
            (Some(offset), true) if offset.len() != self.x.rows() => {
                bail!(Data, "`offset` has {} rows, but the predictors have {}", offset.len(), self.x.rows())
            }
            _ => Ok(()),
        }
    }
}

/// The rows to answer for.
#[derive(Clone, Copy)]
pub enum RowsAsked<'a> {
    New(NewRows<'a>),
    /// Each row of the training table, from the members that left it out. NaN where there are none.
    OutOfBag,
    /// The rows given at fit time.
    Kept,
}

/// The host's buffer for an answer. After an error its contents are unspecified.
pub enum Output<'a> {
    RowMajor(&'a mut [f64]),
    ColumnMajor(&'a mut [f64]),
}

struct Strided<'a> {
    values: &'a mut [f64],
    row_stride: usize,
    column_stride: usize,
}

impl Strided<'_> {
    #[inline(always)]
    fn fill_row(&mut self, row: usize, aggregator: &Aggregator, row_totals: &mut [f64]) {
        aggregator.finish(row_totals, |column, value| {
            self.values[row * self.row_stride + column * self.column_stride] = value
        });
    }
}

impl Ensemble {
    /// The number of rows in an answer from this source.
    pub fn rows(&self, source: RowsAsked) -> usize {
        match source {
            RowsAsked::New(rows) => rows.x.rows(),
            RowsAsked::OutOfBag => self.data.about.rows,
            RowsAsked::Kept => self.data.about.ahead_rows,
        }
    }

    /// Writes [`Self::rows`] by [`Self::width`] numbers, and returns any warnings.
    pub fn predict(&self, source: RowsAsked, query: &Query, output: Output, job: Job) -> Result<Vec<String>> {
        let (asked, rows) = (self.ask(query)?, self.rows(source));
        let mut output = match output {
            Output::RowMajor(values) => Strided { values, row_stride: asked.width, column_stride: 1 },
            Output::ColumnMajor(values) => Strided { values, row_stride: 1, column_stride: rows },
        };
        let room = output.values.len();
        ensure!(
            rows.saturating_mul(asked.width) <= room,
            Argument,
            "the output has room for {room} numbers, and {rows} x {} are needed",
            asked.width
        );
        let RowsAsked::New(new) = source else {
            ensure!(
                !matches!(asked.answer, Answer::Embedding(_)),
                Option,
                "`type` \"embedding\" needs new data"
            );
            return job
                .run_if_long(false, || 1, |workers| self.recall(source, &asked, &mut output, workers))
                .map(|()| {
                    if let RowsAsked::Kept = source {
                        self.data.about.ahead_warnings.clone()
                    } else {
                        Vec::new()
                    }
                });
        };
        self.predict_new(new, &asked, query, &mut output, job)
    }

    /// [`Self::predict`] into a new vector, row by row.
    pub fn predict_vec(&self, source: RowsAsked, query: &Query, job: Job) -> Result<Vec<f64>> {
        let mut values = memory::filled(self.rows(source).saturating_mul(self.width(query)?), 0.0)?;
        self.predict(source, query, Output::RowMajor(&mut values), job).map(|_| values)
    }

    /// Answers from the readouts that the members stored.
    fn recall(
        &self,
        source: RowsAsked,
        asked: &Asked,
        output: &mut Strided,
        workers: &Workers,
    ) -> Result<()> {
        let (aggregator, rows) = (Aggregator::new(self, asked), self.rows(source));
        ensure!(
            rows > 0,
            Argument,
            "there are no rows to predict: none were given at fit time, so new data is needed"
        );
        let mut totals = memory::filled(rows.saturating_mul(aggregator.width), aggregator.empty)?;
        match source {
            RowsAsked::OutOfBag => self.aggregate_out_of_bag(&aggregator, asked, &mut totals, workers)?,
            _ => self.aggregate_kept(&aggregator, &mut totals, workers)?,
        }
        totals
            .chunks_exact_mut(aggregator.width)
            .enumerate()
            .for_each(|(row, row_totals)| output.fill_row(row, &aggregator, row_totals));
        Ok(())
    }

    fn aggregate_out_of_bag(
        &self,
        aggregator: &Aggregator,
        asked: &Asked,
        totals: &mut [f64],
        workers: &Workers,
    ) -> Result<()> {
        self.require_honest_out_of_bag()?;
        // A row's mean is that of its individuals, but a member counts once in their spread.
        let counts_members = matches!(asked.answer, Answer::Columns(_, Across::Band));
        let mut last_member = memory::filled(self.data.about.rows, usize::MAX)?;
        for (position, member) in self.members.iter().enumerate() {
            workers.monitor.check()?;
            self.each_out_of_bag(member, |individual, readout| {
                let row = self.data.training.rows[individual] as usize;
                if std::mem::replace(&mut last_member[row], position) != position || !counts_members {
                    aggregator.add(
                        &mut totals[row * aggregator.width..][..aggregator.width],
                        position,
                        readout,
                    );
                }
            });
        }
        self.data.training.fill_in_copies(totals, aggregator.width);
        Ok(())
    }

    fn aggregate_kept(&self, aggregator: &Aggregator, totals: &mut [f64], workers: &Workers) -> Result<()> {
        let mut unscaled = vec![0.0; self.data.readout.width()];
        for (position, member) in self.members.iter().enumerate() {
            workers.monitor.check()?;
            for (row_totals, readout) in
                totals.chunks_exact_mut(aggregator.width).zip(member.ahead.chunks_exact(unscaled.len()))
            {
                self.data.readout.unscale(readout, &mut unscaled);
                aggregator.add(row_totals, position, &unscaled);
            }
        }
        Ok(())
    }
}
