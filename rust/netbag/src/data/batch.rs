//! The rows that an engine computes on, and where they come from.

use std::ops::Range;

use super::Table;
use crate::Result;
use crate::memory::{Buffer, LINE, padded_stride};

/// Network inputs, row by row, padded with zeros to whole cache lines in both directions.
#[derive(Default)]
pub struct Batch {
    values: Buffer,
    width: usize,
    stride: usize,
    rows: usize,
    is_repeated: bool,
}

impl Batch {
    pub fn new(width: usize) -> Self {
        Self { width, stride: Self::stride_for(width), ..Self::default() }
    }

    pub fn stride_for(width: usize) -> usize {
        padded_stride(width.max(1), LINE)
    }

    /// Makes the batch `rows` long. The caller then writes each of them.
    pub fn resize(&mut self, rows: usize) -> Result<()> {
        let padded = rows.next_multiple_of(LINE) * self.stride;
        if padded > self.values.len() {
            (self.values, self.rows) = (Buffer::default(), 0);
            self.values = Buffer::zeros(padded)?;
        } else if rows != self.rows {
            self.values[rows * self.stride..padded].fill(0.0);
        }
        (self.rows, self.is_repeated) = (rows, false);
        Ok(())
    }

    /// Says that the model's last pass was over these very rows, until the next [`Self::resize`].
    pub fn repeat(&mut self) {
        self.is_repeated = true;
    }

    pub fn is_repeated(&self) -> bool {
        self.is_repeated
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// The distance between rows in [`Self::values`].
    pub fn stride(&self) -> usize {
        self.stride
    }

    pub fn values(&self) -> &[f32] {
        &self.values
    }

    #[inline]
    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        let width = self.width;
        self.values.chunks_exact_mut(self.stride).take(self.rows).map(move |row| &mut row[..width])
    }
}

/// Rows that can be loaded a micro-batch at a time.
pub trait Rows {
    fn count(&self) -> usize;

    /// Whether these are the rows of the runner's last pass. If they were one micro-batch, they are not loaded again.
    fn repeats_last_pass(&self) -> bool {
        false
    }

    /// Writes the rows in `range` to `batch`, which has been resized for them.
    fn load(&self, range: Range<usize>, batch: &mut Batch) -> Result<()>;
}

/// A table as it stands, without scaling, for a host that runs its own loop.
impl Rows for Table<'_> {
    fn count(&self) -> usize {
        self.rows()
    }

    fn load(&self, range: Range<usize>, batch: &mut Batch) -> Result<()> {
        for (row, inputs) in range.zip(batch.rows_mut()) {
            for (input, column) in inputs.iter_mut().zip(self.columns()) {
                *input = column.values.get(row) as f32;
            }
            if !inputs.iter().fold(true, |finite, input| finite & input.is_finite()) {
                return self.check_finite();
            }
        }
        Ok(())
    }
}

impl Table<'_> {
    /// Checks that every value is finite as an f32.
    pub fn check_finite(&self) -> Result<()> {
        for (at, column) in self.columns().iter().enumerate() {
            if let Some(row) = (0..self.rows()).find(|&row| !(column.values.get(row) as f32).is_finite()) {
                let (name, value) = (column.name_or("x", at), column.values.get(row));
                bail!(
                    Data,
                    "column `{name}` is {value:e} in row {}, and a trainer takes only finite numbers",
                    row + 1
                );
            }
        }
        Ok(())
    }
}
