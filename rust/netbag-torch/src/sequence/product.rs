//! Matrix products into a float32 tensor that is already there.
//!
//! A recurrent step multiplies a large matrix by a few columns. BLAS would pack the matrix anew each time, which
//! costs as much as the arithmetic, so on CPU the fused engine's product does it, on libtorch's threads.

use std::ffi::c_void;

use netbag::kernels::multiply;
use netbag::memory::LINE;
use tch::{Device, Kind, Result, TchError, Tensor};

/// Beyond this many columns, packing pays for itself.
const MOST_COLUMNS: usize = 128;

/// The multiply-adds that are worth a thread.
const LEAST_SHARE: usize = 1 << 18;

unsafe extern "C" {
    /// In `set_up.cpp`. Calls `work` for each of `parts`, and returns whether it could.
    fn netbag_in_parallel(
        parts: i64,
        work: unsafe extern "C" fn(*const c_void, i64),
        job: *const c_void,
    ) -> bool;
}

/// `into` = `a` `b`, in the kind of `a`.
pub fn product(into: Tensor, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    compute(into, a, b, false)
}

/// `into` += `a` `b`, in the kind of `a`.
pub fn add_product(into: Tensor, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    compute(into, a, b, true)
}

fn compute(mut into: Tensor, a: &Tensor, b: &Tensor, adds: bool) -> Result<Tensor> {
    if a.kind() != Kind::Float {
        let rounded = a.f_mm(&b.f_to_kind(a.kind())?)?;
        return if adds { into.f_add_(&rounded) } else { into.f_copy_(&rounded).map(|()| into) };
    }
    let ((rows, reduction), (b_rows, columns)) = (a.size2()?, b.size2()?);
    assert!(reduction == b_rows && into.size2()? == (rows, columns));
    let (rows, reduction, columns) = (rows as usize, reduction as usize, columns as usize);
    let is_plain = |tensor: &&Tensor| {
        tensor.device() == Device::Cpu && tensor.kind() == Kind::Float && tensor.is_contiguous()
    };
    if columns % LINE != 0 || columns > MOST_COLUMNS || ![&into, a, b].iter().all(is_plain) {
        return if adds { into.f_addmm_(a, b) } else { a.f_mm_out(&into, b) };
    }
    let parts =
        (rows * reduction * columns / LEAST_SHARE).clamp(1, rows).min(tch::get_num_threads() as usize);
    let (a, b, c) = (a.data_ptr().cast(), b.data_ptr().cast(), into.data_ptr().cast());
    let job = Job { a, b, c, rows, reduction, columns, parts, adds };
    // SAFETY: `work` gets the job that it expects, which outlives the call, as the three tensors do.
    let done = unsafe { netbag_in_parallel(parts as i64, work, std::ptr::from_ref(&job).cast()) };
    if done { Ok(into) } else { Err(TchError::Torch("std::bad_alloc".to_owned())) }
}

struct Job {
    a: *const f32,
    b: *const f32,
    c: *mut f32,
    rows: usize,
    reduction: usize,
    columns: usize,
    parts: usize,
    adds: bool,
}

unsafe extern "C" fn work(job: *const c_void, part: i64) {
    // SAFETY: `compute` gives its job, and has checked the shapes. Each part writes rows of its own.
    unsafe {
        let &Job { a, b, c, rows, reduction, columns, parts, adds } = &*job.cast();
        let (first, end) = (rows * part as usize / parts, rows * (part as usize + 1) / parts);
        let a = std::slice::from_raw_parts(a.add(first * reduction), (end - first) * reduction);
        let c = std::slice::from_raw_parts_mut(c.add(first * columns), (end - first) * columns);
        multiply(a, std::slice::from_raw_parts(b, reduction * columns), c, columns, adds);
    }
}
