//! Reading R's values in place.
//!
//! extendr enters each object that it touches in a table that only grows, which a wide data frame
//! or a long training loop would show as a leak. A view needs no entry, as its parent protects it.
//!
//! Nothing here lets R allocate, since that can fail with a jump. `init.c` expands lazy vectors beforehand.

use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomData;

use encoding_rs::WINDOWS_1252;
use extendr_api::prelude::{GetSexp, Robj};
use extendr_ffi::{
    R_CHAR, R_ClassSymbol, R_DimNamesSymbol, R_DimSymbol, R_LevelsSymbol, R_NaString, R_NamesSymbol,
    R_NilValue, Rf_getAttrib, Rf_xlength, SEXP, SEXPTYPE, STRING_ELT, TYPEOF, VECTOR_ELT,
};
use netbag::data::MOST_ROWS;
use netbag::{Result, bail, ensure, error};

/// R's missing integer or logical.
pub const NA_INTEGER: i32 = i32::MIN;

const LATIN1: c_int = 2;

#[expect(improper_ctypes, reason = "SEXP is an opaque pointer")]
unsafe extern "C" {
    fn Rf_getCharCE(string: SEXP) -> c_int;
    fn DATAPTR_OR_NULL(vector: SEXP) -> *const c_void;
}

#[derive(Clone, Copy)]
pub enum Elements<'a> {
    Null,
    Logicals(&'a [i32]),
    Integers(&'a [i32]),
    Doubles(&'a [f64]),
    Bytes(&'a [u8]),
    Strings,
    List,
    /// A lazy vector, such as `1:1e11`, that was too long to expand.
    TooLong,
    Other,
}

#[derive(Clone, Copy)]
pub struct View<'a>(SEXP, PhantomData<&'a ()>);

impl<'a> View<'a> {
    /// # Safety
    /// `object` must stay protected and unchanged for `'a`.
    pub unsafe fn new(object: SEXP) -> Self {
        Self(object, PhantomData)
    }

    pub fn of(object: &'a Robj) -> Self {
        // SAFETY: an `Robj` protects its object, and R copies an object that is shared before changing it.
        unsafe { Self::new(object.get()) }
    }

    pub fn robj(self) -> Robj {
        // SAFETY: the object is protected.
        unsafe { Robj::from_sexp(self.0) }
    }

    pub fn len(self) -> usize {
        // SAFETY: any object has a length.
        unsafe { Rf_xlength(self.0) as usize }
    }

    pub fn elements(self) -> Elements<'a> {
        // SAFETY: any object has a type.
        let elements = match unsafe { TYPEOF(self.0) } {
            SEXPTYPE::NILSXP => Some(Elements::Null),
            SEXPTYPE::LGLSXP => self.slice().map(Elements::Logicals),
            SEXPTYPE::INTSXP => self.slice().map(Elements::Integers),
            SEXPTYPE::REALSXP => self.slice().map(Elements::Doubles),
            SEXPTYPE::RAWSXP => self.slice().map(Elements::Bytes),
            SEXPTYPE::STRSXP => Some(Elements::Strings),
            SEXPTYPE::VECSXP => Some(Elements::List),
            _ => Some(Elements::Other),
        };
        elements.unwrap_or(Elements::TooLong)
    }

    /// A read-only pointer, since asking for a writable one makes R copy a shared vector. `T` is the vector's type.
    fn slice<T>(self) -> Option<&'a [T]> {
        // An empty vector's pointer is not aligned.
        if self.len() == 0 {
            return Some(&[]);
        }
        // SAFETY: this is an atomic vector, whose pointer is null or leads to `len` elements.
        unsafe {
            let first = DATAPTR_OR_NULL(self.0).cast::<T>();
            (!first.is_null()).then(|| std::slice::from_raw_parts(first, self.len()))
        }
    }

    /// Refuses a vector whose storage may not be what it stands for, as an integer64's is not.
    pub fn check_is_plain(self, name: &str) -> Result<()> {
        const AS_STORED: [&str; 6] = ["AsIs", "ts", "mts", "matrix", "array", "table"];
        let is_as_stored =
            |class: Option<String>| class.is_some_and(|class| AS_STORED.contains(&class.as_str()));
        if self.is_numeric() && !self.inherits("factor") && !self.class().texts().all(is_as_stored) {
            let class = self.class().texts().flatten().next().unwrap_or_default();
            bail!(Data, "`{name}` is of class {class}: make it plain numbers first, with as.numeric()");
        }
        ensure!(
            !matches!(self.elements(), Elements::TooLong),
            Data,
            "`{name}` has {} elements, and the limit is {MOST_ROWS}",
            self.len()
        );
        Ok(())
    }

    /// Whether it holds doubles or integers. Unlike [`Self::elements`], this never makes R expand a vector.
    pub fn is_numeric(self) -> bool {
        // SAFETY: any object has a type.
        matches!(unsafe { TYPEOF(self.0) }, SEXPTYPE::REALSXP | SEXPTYPE::INTSXP)
    }

    /// None for NULL.
    pub fn given(self) -> Option<Self> {
        (!matches!(self.elements(), Elements::Null)).then_some(self)
    }

    /// The elements of a list. Anything else has none.
    pub fn items(self) -> impl ExactSizeIterator<Item = Self> {
        let len = if matches!(self.elements(), Elements::List) { self.len() } else { 0 };
        // SAFETY: the positions are within a list.
        (0..len).map(move |at| unsafe { Self::new(VECTOR_ELT(self.0, at as _)) })
    }

    /// The strings of a character vector, with None for NA. Anything else has none.
    fn strings(self) -> impl Iterator<Item = Option<SEXP>> {
        let len = if matches!(self.elements(), Elements::Strings) { self.len() } else { 0 };
        // SAFETY: the positions are within a character vector.
        (0..len)
            .map(move |at| unsafe { Some(STRING_ELT(self.0, at as _)).filter(|&text| text != R_NaString) })
    }

    /// Those strings in UTF-8.
    pub fn texts(self) -> impl Iterator<Item = Option<String>> {
        // SAFETY: R's strings end in a zero.
        self.strings().map(|text| unsafe {
            let bytes = CStr::from_ptr(R_CHAR(text?)).to_bytes();
            Some(match Rf_getCharCE(text?) {
                // R reads its "latin1" as this.
                LATIN1 => WINDOWS_1252.decode_without_bom_handling(bytes).0.into_owned(),
                _ => escape_invalid(bytes),
            })
        })
    }

    fn position(self, wanted: &str) -> Option<usize> {
        // SAFETY: R's strings end in a zero.
        let is_wanted = |text| unsafe { CStr::from_ptr(R_CHAR(text)) }.to_bytes() == wanted.as_bytes();
        self.strings().position(|text| text.is_some_and(is_wanted))
    }

    /// The element of a list with this name, or NULL.
    pub fn get(self, name: &str) -> Self {
        let found = self.names().position(name).and_then(|at| self.items().nth(at));
        // SAFETY: R sets this before any package loads.
        found.unwrap_or(unsafe { Self::new(R_NilValue) })
    }

    pub fn inherits(self, class: &str) -> bool {
        self.class().position(class).is_some()
    }

    pub fn flag(self) -> bool {
        matches!(self.elements(), Elements::Logicals([1]))
    }

    /// The argument with this name, which must be one string.
    pub fn text(self, name: &str) -> Result<String> {
        let value = self.get(name);
        let text = value.texts().next().flatten().filter(|_| value.len() == 1);
        text.ok_or_else(|| error!(Argument, "`{name}` must be one string"))
    }

    /// The argument with this name, which must be one number.
    pub fn number(self, name: &str) -> Result<f64> {
        self.get(name).check_is_plain(name)?;
        match self.get(name).elements() {
            Elements::Doubles(&[number]) => Ok(number),
            Elements::Integers(&[number]) if number != NA_INTEGER => Ok(number.into()),
            _ => Err(error!(Argument, "`{name}` must be one number")),
        }
    }

    /// The argument with this name, which must be one whole number.
    pub fn count(self, name: &str) -> Result<usize> {
        let number = self.number(name)?;
        let whole = (number >= 0.0 && number.fract() == 0.0).then_some(number as usize);
        whole.ok_or_else(|| error!(Argument, "`{name}` must be a whole number of at least 0, not {number}"))
    }

    /// The rows and columns of a matrix.
    pub fn shape(self) -> Option<(usize, usize)> {
        match self.dim().elements() {
            Elements::Integers(&[rows, columns]) => Some((rows as usize, columns as usize)),
            _ => None,
        }
    }
}

macro_rules! attributes {
    ($($name:ident => $symbol:ident),+) => {
        impl View<'_> {
            $(pub fn $name(self) -> Self {
                // SAFETY: R sets the symbol before any package loads, and a vector protects its attributes.
                unsafe { Self::new(Rf_getAttrib(self.0, $symbol)) }
            })+
        }
    };
}

attributes!(
    names => R_NamesSymbol, class => R_ClassSymbol, levels => R_LevelsSymbol,
    dim => R_DimSymbol, dimnames => R_DimNamesSymbol
);

/// Writes bytes that are not UTF-8 as R does, so that labels which differ in them stay different.
fn escape_invalid(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!("<{byte:02x}>")));
    }
    text
}
