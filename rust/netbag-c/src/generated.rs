//! What a network has generated, for the host to read in place.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;

use netbag::sequence::Generated;
use netbag::{Result, memory};

use crate::error::{netbag_error, netbag_status};
use crate::ffi;
use crate::guard::guard;

/// For each item of a source, in order, the tokens or the text that follow it.
///
/// Owner: the caller, until netbag_generated_free.
/// Lifetime: independent of the model and the source. Pointers from it last as long as it does.
/// Threads: it never changes, so any number of threads may use it at once.
pub struct netbag_generated(Sequences);

enum Sequences {
    Tokens(Vec<Vec<u32>>),
    Texts(Vec<CString>),
}

pub fn deliver(
    place: Option<&mut MaybeUninit<*mut netbag_generated>>,
    generate: impl FnOnce() -> Result<Generated>,
) -> Result<()> {
    let terminated = |text| Ok(CString::new(text).expect("no zero byte is generated"));
    ffi::deliver(place, "generated", || {
        Ok(ffi::new_handle(netbag_generated(match generate()? {
            Generated::Tokens(rows) => Sequences::Tokens(rows),
            Generated::Texts(texts) => {
                Sequences::Texts(memory::try_collect(texts.into_iter().map(terminated))?)
            }
        })))
    })
}

fn item<T>(rows: &[T], index: usize) -> Result<&T> {
    rows.get(index).ok_or_else(|| error!(Argument, "`index` is {index}, and must be below {}", rows.len()))
}

/// The target decoded for the example at `index`, from 0, without the token that ended it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_generated_tokens(
    generated: Option<&netbag_generated>,
    index: usize,
    tokens: Option<&mut MaybeUninit<*const u32>>,
    length: Option<&mut MaybeUninit<usize>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    guard(error, |_| {
        let Sequences::Tokens(rows) = &ffi::required(generated, "generated")?.0 else {
            bail!(Argument, "these are texts: use netbag_generated_text")
        };
        let (row, tokens) = (item(rows, index)?, ffi::required(tokens, "tokens")?);
        ffi::required(length, "length")?.write(row.len());
        tokens.write(row.as_ptr());
        Ok(())
    })
}

/// What follows the prompt at `index`, from 0. It is UTF-8, and is not yours to free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_generated_text(
    generated: Option<&netbag_generated>,
    index: usize,
    text: Option<&mut MaybeUninit<*const c_char>>,
    error: Option<&mut MaybeUninit<*mut netbag_error>>,
) -> netbag_status {
    guard(error, |_| match &ffi::required(generated, "generated")?.0 {
        Sequences::Texts(texts) => ffi::deliver(text, "text", || Ok(item(texts, index)?.as_ptr())),
        Sequences::Tokens(_) => bail!(Argument, "these are tokens: use netbag_generated_tokens"),
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_generated_free(generated: *mut netbag_generated) {
    // SAFETY: the header's contract.
    unsafe { ffi::free_handle(generated) }
}
