//! A table encoded under a schema.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::matching::Levels;
use super::{Batch, Column, Encoding, Predictor, Rows, Schema, Table, Values, level_code};
use crate::Result;
use crate::job::Workers;
use crate::memory::{Buffer, try_collect};
use crate::processor::vectorized;

/// The cells that one task encodes: few enough to stay in cache while each column passes over them.
const BLOCK_CELLS: usize = 1 << 14;
const LEAST_BLOCK_ROWS: usize = 64;
const MOST_BLOCK_ROWS: usize = 256;

/// A block has too little of a column for the processor to fetch ahead by itself.
const COLUMNS_AHEAD: usize = 4;

/// The host's column for one predictor.
struct HostColumn<'a> {
    values: Values<'a>,
    /// For a factor, what each of the host's codes stands for.
    codes: Vec<Code<'a>>,
}

struct Code<'a> {
    /// The position among the levels seen in training, or NaN.
    position: f64,
    label: &'a str,
    /// Set when a row holds this level though training had none.
    met_unseen: AtomicBool,
}

/// A table whose columns have been matched to a schema's predictors.
pub struct Matched<'a> {
    schema: &'a Schema,
    sources: Vec<HostColumn<'a>>,
}

impl Schema {
    /// With `takes_codes`, a factor may come without levels, coded by those of training.
    pub fn match_table<'a>(&'a self, table: &'a Table, takes_codes: bool) -> Result<Matched<'a>> {
        let pairs = self.predictors().iter().zip(self.columns_for(table.columns())?);
        let sources = pairs.map(|(predictor, column)| HostColumn::new(predictor, column, takes_codes));
        Ok(Matched { schema: self, sources: try_collect(sources)? })
    }
}

impl<'a> HostColumn<'a> {
    #[inline(always)]
    fn new(predictor: &'a Predictor, column: &Column<'a>, takes_codes: bool) -> Result<Self> {
        match (&predictor.levels, column.levels) {
            (None, None) => Ok(Self { values: column.values, codes: Vec::new() }),
            (Some(_), None) if !takes_codes => bail!(
                Data,
                "column `{}` was a factor in training, and has no `levels`. Give them, or if its codes are those of \
                 training, set `prepared` to true in the query",
                predictor.name
            ),
            _ => Self::of_factor(predictor, column),
        }
    }

    fn of_factor(predictor: &'a Predictor, column: &Column<'a>) -> Result<Self> {
        let Some(ours) = &predictor.levels else {
            bail!(Data, "column `{}` is a factor, but was numeric in training", predictor.name)
        };
        let mut levels = match &predictor.encoding {
            Encoding::Factor { seen, pooled, .. } => {
                let levels = seen.iter().chain(pooled).enumerate();
                Levels::new(levels.map(|(at, &level)| (ours[level].as_str(), at.min(seen.len()))))
            }
            _ => Levels::new(ours.iter().map(|level| (level.as_str(), 0))),
        };
        let code = |label: &'a String| Code {
            position: levels.position(label).map_or(f64::NAN, |position| position as f64),
            label,
            met_unseen: AtomicBool::new(false),
        };
        Ok(Self { values: column.values, codes: column.levels.unwrap_or(ours).iter().map(code).collect() })
    }
}

impl Matched<'_> {
    /// A predictor's value as [`Schema::encode`] takes it.
    #[inline(always)]
    pub fn value(&self, predictor: usize, row: usize) -> Result<f64> {
        let (source, described) = (&self.sources[predictor], &self.schema.predictors()[predictor]);
        let value = source.values.get(row);
        if described.levels.is_none() {
            ensure!(!value.is_infinite(), Data, "column `{}` is infinite in row {}", described.name, row + 1);
            return Ok(value);
        }
        let Some(level) = level_code(value, source.codes.len(), &described.name, row)? else {
            return Ok(f64::NAN);
        };
        let code = &source.codes[level];
        if code.position.is_nan() {
            code.met_unseen.store(true, Relaxed);
        }
        Ok(code.position)
    }

    /// Encodes `count` rows, of which `row_at` gives the ascending positions in the table.
    pub fn encode(
        &self,
        count: usize,
        row_at: impl Fn(usize) -> usize + Sync,
        workers: &Workers,
    ) -> Result<Features> {
        let mut features = Features::default();
        self.encode_into(&mut features, count, row_at, workers)?;
        Ok(features)
    }

    /// As [`Self::encode`], reusing the memory of `features`.
    pub fn encode_into(
        &self,
        features: &mut Features,
        count: usize,
        row_at: impl Fn(usize) -> usize + Sync,
        workers: &Workers,
    ) -> Result<()> {
        let width = self.schema.cells();
        let stride = width.max(1);
        if features.cells.len() < count * stride {
            features.cells = Buffer::zeros(count * stride)?;
        }
        (features.width, features.rows) = (width, count);
        let block_rows = (BLOCK_CELLS / stride).clamp(LEAST_BLOCK_ROWS, MOST_BLOCK_ROWS);
        workers.each(
            features.cells[..count * stride].chunks_mut(block_rows * stride).enumerate(),
            |(block, cells)| {
                let rows = &mut [0; MOST_BLOCK_ROWS][..cells.len() / stride];
                (block * block_rows..).zip(&mut *rows).for_each(|(at, row)| *row = row_at(at));
                self.encode_block(rows, cells, stride)
            },
        )
    }

    fn encode_block(&self, rows: &[usize], cells: &mut [f32], stride: usize) -> Result<()> {
        if let &[row] = rows {
            for predictor in 0..self.sources.len() {
                self.schema.encode(predictor, self.value(predictor, row)?, cells);
            }
            return Ok(());
        }
        let values = &mut [0.0; MOST_BLOCK_ROWS][..rows.len()];
        vectorized(
            #[inline(always)]
            || {
                for (predictor, source) in self.sources.iter().enumerate() {
                    if let Some(later) = self.sources.get(predictor + COLUMNS_AHEAD) {
                        later.values.prefetch(rows);
                    }
                    source.values.gather(rows, values);
                    let is_numeric = self.schema.predictors()[predictor].levels.is_none();
                    if !values.iter().fold(is_numeric, |is_plain, value| is_plain & !value.is_infinite()) {
                        for (value, &row) in values.iter_mut().zip(rows) {
                            *value = self.value(predictor, row)?;
                        }
                    }
                    self.schema.encode_rows(predictor, values, cells, stride);
                }
                Ok(())
            },
        )
    }

    /// One sentence, if encoding met levels that training did not have.
    pub fn warnings(&self) -> Vec<String> {
        let unseen = |(source, predictor): (&HostColumn, &Predictor)| {
            let unseen = source.codes.iter().filter(|code| code.met_unseen.load(Relaxed));
            let labels: Vec<_> = unseen.map(|code| format!("\"{}\"", code.label)).collect();
            (!labels.is_empty())
                .then(|| format!("column `{}` has {}", predictor.name, first_few(&labels, 5, ", ")))
        };
        let factors =
            self.sources.iter().zip(self.schema.predictors()).filter(|(source, _)| !source.codes.is_empty());
        let columns: Vec<_> = factors.filter_map(unseen).collect();
        let sentence = || {
            format!("levels not seen in training are treated as missing: {}", first_few(&columns, 10, "; "))
        };
        Vec::from_iter((!columns.is_empty()).then(sentence))
    }
}

fn first_few(items: &[String], most: usize, separator: &str) -> String {
    let shown = items[..items.len().min(most)].join(separator);
    if items.len() > most { format!("{shown} and {} more", items.len() - most) } else { shown }
}

/// Rows of cells. A factor stays one code until its row is loaded, so levels cost no memory here.
#[derive(Default)]
pub struct Features {
    cells: Buffer,
    width: usize,
    rows: usize,
}

impl Features {
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn cells(&self) -> &[f32] {
        &self.cells[..self.rows * self.width]
    }

    #[inline]
    pub fn row(&self, row: usize) -> &[f32] {
        &self.cells[row * self.width..][..self.width]
    }
}

/// Some rows of a table of features, in a given order.
pub struct Selection<'a> {
    pub schema: &'a Schema,
    pub features: &'a Features,
    /// None stands for all the rows.
    pub rows: Option<&'a [u32]>,
}

impl Rows for Selection<'_> {
    fn count(&self) -> usize {
        self.rows.map_or(self.features.rows, <[u32]>::len)
    }

    fn load(&self, range: Range<usize>, batch: &mut Batch) -> Result<()> {
        for (at, inputs) in range.zip(batch.rows_mut()) {
            let row = self.rows.map_or(at, |rows| rows[at] as usize);
            self.schema.expand(self.features.row(row), inputs);
        }
        Ok(())
    }
}
