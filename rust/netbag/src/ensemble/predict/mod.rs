//! Prediction, from new rows or from what the members stored, straight into the host's buffer.

mod new_rows;

pub(super) use new_rows::Workspace;

use super::query::{Across, Answer, Asked};
use super::tally::Tallier;
use super::{Ensemble, Query};
use crate::data::{Table, Values};
use crate::family::Outcome;
use crate::job::{Crew, Job};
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
pub enum Source<'a> {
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
    fn fill_row(&mut self, row: usize, tallier: &Tallier, tally: &mut [f64]) {
        tallier.finish(tally, |column, value| {
            self.values[row * self.row_stride + column * self.column_stride] = value
        });
    }
}

impl Ensemble {
    /// The number of rows in an answer from this source.
    pub fn rows(&self, source: Source) -> usize {
        match source {
            Source::New(rows) => rows.x.rows(),
            Source::OutOfBag => self.about.identity.rows,
            Source::Kept => self.about.identity.ahead_rows,
        }
    }

    /// Writes [`Self::rows`] by [`Self::width`] numbers, and returns any warnings.
    pub fn predict(&self, source: Source, query: &Query, output: Output, job: Job) -> Result<Vec<String>> {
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
        let Source::New(new) = source else {
            ensure!(
                !matches!(asked.answer, Answer::Embedding(_)),
                Option,
                "`type` \"embedding\" needs new data"
            );
            return job.run_if_long(false, || 1, |crew| self.recall(source, &asked, &mut output, crew)).map(
                |()| if let Source::Kept = source { self.about.ahead_warnings.clone() } else { Vec::new() },
            );
        };
        self.predict_new(new, &asked, query, &mut output, job)
    }

    /// [`Self::predict`] into a new vector, row by row.
    pub fn predict_vec(&self, source: Source, query: &Query, job: Job) -> Result<Vec<f64>> {
        let mut values = memory::filled(self.rows(source).saturating_mul(self.width(query)?), 0.0)?;
        self.predict(source, query, Output::RowMajor(&mut values), job).map(|_| values)
    }

    /// Answers from the readouts that the members stored.
    fn recall(&self, source: Source, asked: &Asked, output: &mut Strided, crew: &Crew) -> Result<()> {
        let (tallier, rows) = (Tallier::new(self, asked), self.rows(source));
        ensure!(
            rows > 0,
            Argument,
            "there are no rows to predict: none were given at fit time, so new data is needed"
        );
        let mut tallies = memory::filled(rows.saturating_mul(tallier.width), tallier.empty)?;
        match source {
            Source::OutOfBag => self.tally_out_of_bag(&tallier, asked, &mut tallies, crew)?,
            _ => self.tally_kept(&tallier, &mut tallies, crew)?,
        }
        tallies
            .chunks_exact_mut(tallier.width)
            .enumerate()
            .for_each(|(row, tally)| output.fill_row(row, &tallier, tally));
        Ok(())
    }

    fn tally_out_of_bag(
        &self,
        tallier: &Tallier,
        asked: &Asked,
        tallies: &mut [f64],
        crew: &Crew,
    ) -> Result<()> {
        self.require_honest_out_of_bag()?;
        // A row's mean is that of its individuals, but a member counts once in their spread.
        let counts_members = matches!(asked.answer, Answer::Columns(_, Across::Band));
        let mut last_member = memory::filled(self.about.identity.rows, usize::MAX)?;
        for (position, member) in self.members.iter().enumerate() {
            crew.monitor.check()?;
            self.each_out_of_bag(member, |individual, readout| {
                let row = self.training.rows[individual] as usize;
                if std::mem::replace(&mut last_member[row], position) != position || !counts_members {
                    tallier.add(&mut tallies[row * tallier.width..][..tallier.width], position, readout);
                }
            });
        }
        self.training.fill_in_copies(tallies, tallier.width);
        Ok(())
    }

    fn tally_kept(&self, tallier: &Tallier, tallies: &mut [f64], crew: &Crew) -> Result<()> {
        let mut unscaled = vec![0.0; self.readout.width()];
        for (position, member) in self.members.iter().enumerate() {
            crew.monitor.check()?;
            for (tally, readout) in
                tallies.chunks_exact_mut(tallier.width).zip(member.ahead.chunks_exact(unscaled.len()))
            {
                self.readout.unscale(readout, &mut unscaled);
                tallier.add(tally, position, &unscaled);
            }
        }
        Ok(())
    }
}
