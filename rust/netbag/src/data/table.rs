//! Columns borrowed from the host.

use std::collections::HashSet;
use std::fmt;
use std::marker::PhantomData;

use crate::Result;
use crate::memory::LINE;
use crate::processor::prefetch;

/// Rows are indexed with 32 bits.
pub const MOST_ROWS: usize = i32::MAX as usize;
pub const MOST_COLUMNS: usize = 1_000_000;

#[derive(Clone, Copy, Debug)]
enum First {
    F32(*const f32),
    F64(*const f64),
}

/// A borrowed, strided run of numbers. NaN means missing.
#[derive(Clone, Copy, Debug)]
pub struct Values<'a> {
    first: First,
    len: usize,
    stride: isize,
    lender: PhantomData<&'a [f64]>,
}

// SAFETY: a `Values` only reads numbers that stay unchanged for 'a, as a shared slice does.
unsafe impl Send for Values<'_> {}
// SAFETY: as above.
unsafe impl Sync for Values<'_> {}

impl<'a> From<&'a [f64]> for Values<'a> {
    fn from(slice: &'a [f64]) -> Self {
        // SAFETY: the slice holds its elements for 'a.
        unsafe { Self::strided_f64(slice.as_ptr(), slice.len(), 1) }
    }
}

impl<'a> From<&'a [f32]> for Values<'a> {
    fn from(slice: &'a [f32]) -> Self {
        // SAFETY: the slice holds its elements for 'a.
        unsafe { Self::strided_f32(slice.as_ptr(), slice.len(), 1) }
    }
}

impl Values<'_> {
    /// # Safety
    /// For each `i` below `len`, `first.offset(i * stride)` must be readable and unchanged while the result lives.
    pub unsafe fn strided_f64(first: *const f64, len: usize, stride: isize) -> Self {
        Self { first: First::F64(first), len, stride, lender: PhantomData }
    }

    /// # Safety
    /// As for [`Self::strided_f64`].
    pub unsafe fn strided_f32(first: *const f32, len: usize, stride: isize) -> Self {
        Self { first: First::F32(first), len, stride, lender: PhantomData }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> f64 {
        assert!(row < self.len);
        let offset = row as isize * self.stride;
        // SAFETY: the constructors' contract covers every row below `len`.
        unsafe {
            match self.first {
                First::F32(first) => f64::from(first.offset(offset).read_unaligned()),
                First::F64(first) => first.offset(offset).read_unaligned(),
            }
        }
    }

    /// The bytes of these ascending rows, if they are doubles that lie side by side.
    #[inline(always)]
    fn run_of(&self, rows: &[usize]) -> Option<&[u8]> {
        let (First::F64(first), 1, &[start, .., last]) = (self.first, self.stride, rows) else { return None };
        // A row may repeat, so the ends alone do not tell.
        let is_run = last < self.len
            && rows.iter().zip(start..).fold(true, |is_run, (&row, next)| is_run & (row == next));
        // SAFETY: the constructors' contract covers every row below `len`.
        is_run.then(|| unsafe {
            std::slice::from_raw_parts(first.add(start).cast(), rows.len() * size_of::<f64>())
        })
    }

    /// Copies the values at these ascending rows.
    #[inline(always)]
    pub(super) fn gather(&self, rows: &[usize], to: &mut [f64]) {
        match self.run_of(rows) {
            Some(bytes) => bytemuck::cast_slice_mut(to).copy_from_slice(bytes),
            None => to.iter_mut().zip(rows).for_each(|(to, &row)| *to = self.get(row)),
        }
    }

    /// Tells the cache that [`Self::gather`] is coming.
    #[inline(always)]
    pub(super) fn prefetch(&self, rows: &[usize]) {
        let lines = self.run_of(rows).unwrap_or_default().chunks(LINE * size_of::<f32>());
        lines.for_each(|line| prefetch(line.as_ptr()));
    }

    /// The value at `row`, which must be a finite number. `role` names the values in the error.
    pub fn finite(&self, row: usize, role: impl fmt::Display) -> Result<f64> {
        let value = self.get(row);
        ensure!(!value.is_nan(), Data, "{role} is missing in row {}", row + 1);
        ensure!(value.is_finite(), Data, "{role} is infinite in row {}", row + 1);
        Ok(value)
    }

    /// The value at `row` as a case weight.
    pub fn weight(&self, row: usize) -> Result<f64> {
        let weight = self.finite(row, "`weights`")?;
        ensure!(weight >= 0.0, Data, "`weights` is negative in row {}", row + 1);
        Ok(weight)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Column<'a> {
    /// Without names, columns are matched by position.
    pub name: Option<&'a str>,
    pub values: Values<'a>,
    /// Present for a factor, whose values are then positions among these levels, from 0.
    pub levels: Option<&'a [String]>,
}

impl<'a> Column<'a> {
    pub fn numeric(name: &'a str, values: impl Into<Values<'a>>) -> Self {
        Self { name: Some(name), values: values.into(), levels: None }
    }

    pub fn factor(name: &'a str, codes: impl Into<Values<'a>>, levels: &'a [String]) -> Self {
        Self { name: Some(name), values: codes.into(), levels: Some(levels) }
    }

    pub fn unnamed(values: impl Into<Values<'a>>) -> Self {
        Self { name: None, values: values.into(), levels: None }
    }

    /// Its name, or `prefix` and its position from 1.
    pub fn name_or(&self, prefix: &str, position: usize) -> String {
        self.name.map_or_else(|| format!("{prefix}{}", position + 1), str::to_owned)
    }
}

/// The level that `value` stands for among `count`, or none if it is missing.
#[inline]
pub(crate) fn level_code(value: f64, count: usize, name: &str, row: usize) -> Result<Option<usize>> {
    if value.is_nan() {
        return Ok(None);
    }
    ensure!(
        value >= 0.0 && value < count as f64 && value.fract() == 0.0,
        Data,
        "column `{name}` has {count} levels, coded from 0, but row {} holds {value}",
        row + 1
    );
    Ok(Some(value as usize))
}

/// Columns of one length.
#[derive(Clone, Debug, Default)]
pub struct Table<'a> {
    columns: Vec<Column<'a>>,
    rows: usize,
}

impl<'a> Table<'a> {
    pub fn new(columns: Vec<Column<'a>>) -> Result<Self> {
        ensure!(!columns.is_empty(), Data, "the data has no columns");
        ensure!(
            columns.len() <= MOST_COLUMNS,
            Data,
            "the data has {} columns, and the limit is {MOST_COLUMNS}",
            columns.len()
        );
        let rows = columns[0].values.len();
        ensure!(rows <= MOST_ROWS, Data, "the data has {rows} rows, and the limit is {MOST_ROWS}");
        if let Some(odd) = columns.iter().position(|column| column.values.len() != rows) {
            let (name, len) = (columns[odd].name_or("", odd), columns[odd].values.len());
            bail!(Data, "column `{name}` has {len} rows, but the first column has {rows}");
        }
        Ok(Self { columns, rows })
    }

    /// Unnamed numeric columns from a matrix that is stored column by column.
    pub fn from_column_major(values: &'a [f64], columns: usize) -> Result<Self> {
        let rows = values.len().checked_div(columns).unwrap_or(0);
        ensure!(
            rows * columns == values.len(),
            Data,
            "{} numbers do not make {columns} columns",
            values.len()
        );
        Self::new((0..columns).map(|column| Column::unnamed(&values[column * rows..][..rows])).collect())
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn columns(&self) -> &[Column<'a>] {
        &self.columns
    }

    /// The names that a model remembers, which must tell the columns apart.
    pub fn names(&self, prefix: &str) -> Result<Vec<String>> {
        let names: Vec<_> =
            self.columns.iter().enumerate().map(|(at, column)| column.name_or(prefix, at)).collect();
        let mut seen = HashSet::new();
        if let Some(repeated) = names.iter().find(|name| !seen.insert(*name)) {
            bail!(Data, "two columns are named `{repeated}`");
        }
        Ok(names)
    }
}

/// Predictors with their outcomes.
#[derive(Clone, Debug)]
pub struct Dataset<'a> {
    pub x: Table<'a>,
    pub y: Table<'a>,
    pub weights: Option<Values<'a>>,
    /// Added to the network's output on the scale of the link.
    pub offset: Option<Values<'a>>,
}

impl<'a> Dataset<'a> {
    pub fn new(x: Table<'a>, y: Table<'a>) -> Self {
        Self { x, y, weights: None, offset: None }
    }

    /// Checks that there are rows, and as many of everything.
    pub fn check(&self) -> Result<()> {
        let rows = self.x.rows();
        ensure!(rows > 0, Data, "the data has no rows");
        let lengths = [
            ("the outcome", Some(self.y.rows())),
            ("`weights`", self.weights.map(|weights| weights.len())),
            ("`offset`", self.offset.map(|offset| offset.len())),
        ];
        for (role, len) in lengths {
            let len = len.unwrap_or(rows);
            ensure!(len == rows, Data, "{role} has {len} rows, but the predictors have {rows}");
        }
        Ok(())
    }

    pub fn weight(&self, row: usize) -> Result<f64> {
        self.weights.map_or(Ok(1.0), |weights| weights.weight(row))
    }
}
