//! R's matrices and lists of columns as the runtime's tables. Doubles are borrowed, never copied.

use std::borrow::Cow;

use netbag::data::{Column, Dataset, Table, Values};
use netbag::ensemble::NewRows;
use netbag::{Result, bail, ensure, memory};

use crate::request::Argument;
use crate::view::{Elements, NA_INTEGER, View};

pub struct Vector<'a> {
    name: Option<String>,
    pub numbers: Cow<'a, [f64]>,
    pub levels: Option<Vec<String>>,
}

impl<'a> Vector<'a> {
    /// Reads a whole vector, or the given run of a matrix.
    fn of(view: View<'a>, run: std::ops::Range<usize>, name: Option<String>, role: &str) -> Result<Self> {
        view.check_is_plain(name.as_deref().unwrap_or(role))?;
        let levels: Option<Vec<_>> = view
            .inherits("factor")
            .then(|| view.levels().texts().map(|level| level.unwrap_or_else(|| "<NA>".to_owned())).collect());
        let first_code = f64::from(levels.is_some());
        let widen = |&value: &i32| if value == NA_INTEGER { f64::NAN } else { f64::from(value) - first_code };
        let numbers = match view.elements() {
            Elements::Doubles(values) => Cow::Borrowed(&values[run]),
            Elements::Integers(values) | Elements::Logicals(values) => {
                Cow::Owned(memory::collect(values[run].iter().map(widen))?)
            }
            _ => bail!(Data, "`{}` must be numeric", name.as_deref().unwrap_or(role)),
        };
        Ok(Self { name: name.filter(|name| !name.is_empty()), numbers, levels })
    }

    pub fn values(&self) -> Values<'_> {
        Values::from(&*self.numbers)
    }
}

pub struct Frame<'a>(pub Vec<Vector<'a>>);

impl<'a> Frame<'a> {
    /// Reads the list of columns, the matrix or the one vector with this name in a list.
    fn of(list: View<'a>, role: &str) -> Result<Self> {
        let view = list.get(role);
        if let Elements::List = view.elements() {
            let mut names = view.names().texts();
            let read = |column: View<'a>| Vector::of(column, 0..column.len(), names.next().flatten(), role);
            return view.items().map(read).collect::<Result<_>>().map(Self);
        }
        ensure!(view.dim().len() <= 2, Data, "`{role}` must have at most two dimensions");
        let (rows, columns) = view.shape().unwrap_or((view.len(), 1));
        let mut names = view.dimnames().items().nth(1).into_iter().flat_map(View::texts);
        let mut vectors = memory::with_capacity(columns)?;
        for at in 0..columns {
            vectors.push(Vector::of(view, at * rows..(at + 1) * rows, names.next().flatten(), role)?);
        }
        Ok(Self(vectors))
    }

    pub fn rows(&self) -> usize {
        self.0.first().map_or(0, |column| column.numbers.len())
    }

    pub fn table(&self) -> Result<Table<'_>> {
        let columns = self.0.iter().map(|vector| Column {
            name: vector.name.as_deref(),
            values: vector.values(),
            levels: vector.levels.as_deref(),
        });
        Table::new(columns.collect())
    }
}

/// `list(x, offset)`
pub struct Predictors<'a> {
    pub x: Frame<'a>,
    pub offset: Option<Vector<'a>>,
}

impl Predictors<'_> {
    pub fn offset(&self) -> Option<Values<'_>> {
        self.offset.as_ref().map(Vector::values)
    }

    /// Lends the rows, if there are any, in the runtime's form.
    pub fn lend<T>(rows: Option<&Self>, borrower: impl FnOnce(Option<NewRows>) -> Result<T>) -> Result<T> {
        let Some(rows) = rows else { return borrower(None) };
        borrower(Some(NewRows { x: &rows.x.table()?, offset: rows.offset() }))
    }
}

/// `list(x, y, weights, offset)`
pub struct Data<'a> {
    pub rows: Predictors<'a>,
    pub y: Frame<'a>,
    weights: Option<Vector<'a>>,
}

impl<'a> Data<'a> {
    pub fn of(list: View<'a>) -> Result<Self> {
        let rows = Predictors { x: Frame::of(list, "x")?, offset: Argument::read(list, "offset")? };
        Ok(Self { rows, y: Frame::of(list, "y")?, weights: Argument::read(list, "weights")? })
    }

    pub fn dataset(&self) -> Result<Dataset<'_>> {
        Ok(Dataset {
            x: self.rows.x.table()?,
            y: self.y.table()?,
            weights: self.weights.as_ref().map(Vector::values),
            offset: self.rows.offset(),
        })
    }
}

arguments! {
    list, name:
    Frame<'a> => Self::of(list, name);
    Predictors<'a> => Ok(Self { x: Frame::of(list.get(name), "x")?, offset: Argument::read(list.get(name), "offset")? });
    Data<'a> => Self::of(list.get(name));
    Vector<'a> => {
        ensure!(!list.get(name).inherits("factor"), Data, "`{name}` must be numeric, not a factor");
        Self::of(list.get(name), 0..list.get(name).len(), None, name)
    };
}
