//! The host's matrices, checked and lent to the runtime without a copy.

use std::ffi::{c_char, c_void};
use std::ptr::null;

use netbag::data::{Column, Dataset, MOST_COLUMNS, MOST_ROWS, Table, Values};
use netbag::ensemble::NewRows;
use netbag::{Result, memory};

use crate::ffi;

/// The `dtype` of a matrix of float.
pub const NETBAG_F32: u32 = 32;
/// The `dtype` of a matrix of double.
pub const NETBAG_F64: u32 = 64;

/// The labels of a factor's levels. A `count` of 0 marks a numeric column. Borrowed, like its matrix.
#[repr(C)]
pub struct netbag_levels {
    labels: *const *const c_char,
    count: usize,
}

/// A view of your numbers, in which NaN means missing. Element (i, j) is
/// `values[i * row_stride + j * column_stride]`, so strides count elements, and may be negative.
///
/// Owner: you own the struct and all that it points at.
/// Lifetime: one call. Nothing keeps a pointer into it.
/// Threads: it is only read, perhaps by several of our threads at once.
#[repr(C)]
#[derive(Default)]
pub struct netbag_matrix {
    values: *const c_void,
    /// NETBAG_F32 or NETBAG_F64.
    dtype: u32,
    rows: usize,
    columns: usize,
    row_stride: isize,
    column_stride: isize,
    /// NULL, or a name for each column. An empty one is no name. Names that a model has too are honoured.
    names: *const *const c_char,
    /// NULL, or an entry for each column. A factor's values are positions among its levels, from 0.
    levels: *const netbag_levels,
}

/// Rows of data. Leave a matrix zeroed to omit it. Calls that only predict do not read `y` or `weights`.
/// Borrowed, like its matrices.
#[repr(C)]
#[derive(Default)]
pub struct netbag_data {
    /// The predictors.
    x: netbag_matrix,
    /// The outcomes, or one factor of classes.
    y: netbag_matrix,
    /// One column of case weights.
    weights: netbag_matrix,
    /// One column, added to the network's output on the scale of the link.
    offset: netbag_matrix,
}

/// A view of doubles that are stored row by row.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_matrix_f64(values: *const f64, rows: usize, columns: usize) -> netbag_matrix {
    netbag_matrix::row_major(values.cast(), NETBAG_F64, rows, columns)
}

/// A view of floats that are stored row by row.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_matrix_f32(values: *const f32, rows: usize, columns: usize) -> netbag_matrix {
    netbag_matrix::row_major(values.cast(), NETBAG_F32, rows, columns)
}

/// A matrix whose shape has been checked. It owns the labels, which the runtime borrows as strings.
struct Checked<'a> {
    matrix: &'a netbag_matrix,
    names: Vec<&'a str>,
    levels: Vec<Vec<String>>,
}

// Only the host, or an unsafe constructor, can make a matrix, so its methods may trust its pointers.
impl netbag_matrix {
    fn row_major(values: *const c_void, dtype: u32, rows: usize, columns: usize) -> Self {
        let (row_stride, names, levels) = (columns as isize, null(), null());
        Self { values, dtype, rows, columns, row_stride, column_stride: 1, names, levels }
    }

    fn is_given(&self) -> bool {
        !self.values.is_null() || self.rows > 0 || self.columns > 0
    }

    fn check_shape(&self, name: &str) -> Result<()> {
        let Self { values, dtype, rows, columns, row_stride, column_stride, .. } = *self;
        ensure!(!values.is_null(), Argument, "`{name}.values` is NULL");
        ensure!(
            matches!(dtype, NETBAG_F32 | NETBAG_F64),
            Argument,
            "`{name}.dtype` must be NETBAG_F32 or NETBAG_F64, not {dtype}"
        );
        let axes = [("row", rows, row_stride, MOST_ROWS), ("column", columns, column_stride, MOST_COLUMNS)];
        let (mut lowest, mut highest) = (values.addr() as i128, values.addr() as i128);
        for (axis, count, stride, most) in axes {
            ensure!(count > 0, Argument, "`{name}` has no {axis}s");
            ensure!(count <= most, Argument, "`{name}` has {count} {axis}s, and the limit is {most}");
            // Far likelier a field left unset than a wish to repeat one value.
            ensure!(stride != 0 || count == 1, Argument, "`{name}.{axis}_stride` is 0");
            let reach = stride as i128 * (count as i128 - 1) * i128::from(dtype / 8);
            (lowest, highest) = (lowest + reach.min(0), highest + reach.max(0));
        }
        ensure!(
            lowest > 0 && highest < usize::MAX as i128 && highest - lowest < isize::MAX as i128,
            Argument,
            "the size and strides of `{name}` overflow the address space"
        );
        Ok(())
    }

    fn check(&self, name: &str) -> Result<Checked<'_>> {
        self.check_shape(name)?;
        let mut checked = Checked { matrix: self, names: Vec::new(), levels: Vec::new() };
        if !self.names.is_null() {
            // SAFETY: by the header's contract, there is a name for each column.
            checked.names = unsafe { strings(self.names, self.columns, &format!("{name}.names")) }?;
        }
        if !self.levels.is_null() {
            // SAFETY: by the header's contract, there is an entry for each column.
            let levels = unsafe { ffi::array(self.levels, self.columns, &format!("{name}.levels")) }?;
            checked.levels =
                memory::try_collect(levels.iter().enumerate().map(|(at, each)| each.labels(name, at)))?;
        }
        Ok(checked)
    }

    /// # Safety
    /// The shape must have been checked, and `column` be within it.
    unsafe fn column(&self, column: usize) -> Values<'_> {
        let start = column as isize * self.column_stride;
        // SAFETY: by the header's contract every element is readable, and no offset overflows.
        unsafe {
            match self.dtype {
                NETBAG_F32 => {
                    Values::strided_f32(self.values.cast::<f32>().offset(start), self.rows, self.row_stride)
                }
                _ => Values::strided_f64(self.values.cast::<f64>().offset(start), self.rows, self.row_stride),
            }
        }
    }

    fn optional_column(&self, name: &str) -> Result<Option<Values<'_>>> {
        if !self.is_given() {
            return Ok(None);
        }
        self.check_shape(name)?;
        ensure!(self.columns == 1, Data, "`{name}` must have one column, not {}", self.columns);
        // SAFETY: checked above.
        Ok(Some(unsafe { self.column(0) }))
    }
}

impl netbag_levels {
    fn labels(&self, matrix: &str, column: usize) -> Result<Vec<String>> {
        if self.count == 0 {
            return Ok(Vec::new());
        }
        let name = format!("{matrix}.levels[{column}].labels");
        // SAFETY: by the header's contract, there are `count` labels.
        let mut labels = unsafe { strings(self.labels, self.count, &name) }?;
        let owned = memory::collect(labels.iter().map(|&label| label.to_owned()))?;
        labels.sort_unstable();
        if let Some(pair) = labels.windows(2).find(|pair| pair[0] == pair[1]) {
            bail!(Data, "`{name}` has \"{}\" twice", pair[0]);
        }
        Ok(owned)
    }
}

/// # Safety
/// `first` must be null, or point at `count` strings that stay unchanged for `'a`.
pub unsafe fn strings<'a>(first: *const *const c_char, count: usize, name: &str) -> Result<Vec<&'a str>> {
    // SAFETY: promised by the caller.
    let pointers = unsafe { ffi::array(first, count, name) }?;
    // SAFETY: promised by the caller.
    let string = |(at, &pointer)| unsafe { ffi::string(pointer, format_args!("{name}[{at}]")) };
    memory::try_collect(pointers.iter().enumerate().map(string))
}

impl Checked<'_> {
    fn table(&self) -> Result<Table<'_>> {
        Table::new(memory::collect((0..self.matrix.columns).map(|at| Column {
            name: self.names.get(at).copied().filter(|name| !name.is_empty()),
            // SAFETY: the shape was checked when `self` was made.
            values: unsafe { self.matrix.column(at) },
            levels: self.levels.get(at).map(Vec::as_slice).filter(|levels| !levels.is_empty()),
        }))?)
    }
}

impl netbag_data {
    /// Lends the data as rows to learn from.
    pub fn with_dataset<T>(&self, work: impl FnOnce(&Dataset) -> Result<T>) -> Result<T> {
        let (x, y) = (self.x.check("x")?, self.y.check("y")?);
        let (weights, offset) =
            (self.weights.optional_column("weights")?, self.offset.optional_column("offset")?);
        work(&Dataset { x: x.table()?, y: y.table()?, weights, offset })
    }

    /// Lends the data as rows to predict.
    pub fn with_rows<T>(&self, work: impl FnOnce(NewRows) -> Result<T>) -> Result<T> {
        work(NewRows { x: &self.x.check("x")?.table()?, offset: self.offset.optional_column("offset")? })
    }

    pub fn case_weights(&self) -> Result<Option<Values<'_>>> {
        self.weights.optional_column("weights")
    }

    pub fn has_weights_or_offset(&self) -> bool {
        self.weights.is_given() || self.offset.is_given()
    }
}

/// Lends what a fit takes: its data, and any rows that it predicts at once.
pub fn with_fit_data<T>(
    data: Option<&netbag_data>,
    ahead: Option<&netbag_data>,
    work: impl FnOnce(&Dataset, Option<NewRows>) -> Result<T>,
) -> Result<T> {
    ffi::required(data, "data")?.with_dataset(|data| match ahead {
        Some(ahead) => {
            ahead.with_rows(|rows| Ok(work(data, Some(rows)))).map_err(|error| error.within("`ahead`"))?
        }
        None => work(data, None),
    })
}
