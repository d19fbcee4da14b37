//! Copies between slices and tensors. No tensor that borrows a slice leaves this module.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tch::kind::Element;
use tch::{Device, Kind, Result, Tensor};

/// Every copy from the host and to it, on CPU too, where tests read them.
pub static UPLOADS: AtomicU64 = AtomicU64::new(0);
pub static DOWNLOADS: AtomicU64 = AtomicU64::new(0);

/// libtorch never gives pinned memory back, so a larger upload does without, and may wait for the device.
const MOST_PINNED_BYTES: usize = 16 << 20;

/// # Safety
/// The result must not outlive `values`.
unsafe fn borrow<T>(values: *const [T], kind: Kind) -> Result<Tensor> {
    assert_eq!(size_of::<T>(), kind.elt_size_in_bytes());
    // SAFETY: the shape covers the slice exactly.
    unsafe { Tensor::f_from_blob(values.cast(), &[values.len() as i64], &[1], kind, Device::Cpu) }
}

/// Copies a slice to a device, without waiting for the work that is queued there.
pub fn upload<T: Element>(values: &[T], device: Device) -> Result<Tensor> {
    upload_as(values, T::KIND, device)
}

/// The same for unsigned numbers, whose bits become those of a signed kind.
pub fn upload_as<T>(values: &[T], kind: Kind, device: Device) -> Result<Tensor> {
    UPLOADS.fetch_add(1, Relaxed);
    // SAFETY: it is only read, and CUDA has read memory that is not pinned by the time it returns.
    let mut source = unsafe { borrow(values, kind) }?;
    if device != Device::Cpu && size_of_val(values) <= MOST_PINNED_BYTES {
        source = source.f_internal_pin_memory(device)?;
    }
    source.f_to_device_(device, kind, true, true)
}

/// Waits for a tensor, and writes it with its last axis moving fastest.
pub fn download(tensor: &Tensor, values: &mut [f32]) -> Result<()> {
    DOWNLOADS.fetch_add(1, Relaxed);
    // SAFETY: the borrowed tensor is dropped here.
    unsafe { borrow(values, Kind::Float) }?.f_view_as(tensor)?.f_copy_(tensor)
}

/// A contiguous tensor of shape (width, rows), from rows that are `stride` floats apart.
pub fn from_rows(values: &[f32], width: usize, stride: usize, device: Device) -> Result<Tensor> {
    let rows = (values.len() / stride) as i64;
    let mut tensor = Tensor::f_empty([width as i64, rows], (Kind::Float, device))?;
    let source = match device {
        // SAFETY: the borrowed tensor is only read, and is dropped here.
        Device::Cpu => unsafe { borrow(values, Kind::Float) }?,
        _ => upload(values, device)?,
    };
    tensor.f_copy_(&source.f_as_strided([width as i64, rows], [1, stride as i64], None)?)?;
    Ok(tensor)
}

/// Fills a tensor, with its last axis moving fastest. It allocates nothing.
pub fn copy_into(tensor: &mut Tensor, values: &[f32]) -> Result<()> {
    // SAFETY: the borrowed tensor is only read, and is dropped here.
    tensor.f_copy_(&unsafe { borrow(values, Kind::Float) }?.f_view_as(tensor)?)
}

/// The numbers of a contiguous tensor on CPU.
///
/// # Safety
/// Nothing else may use the tensor's memory while the slice lives.
pub unsafe fn floats_mut(tensor: &mut Tensor) -> &mut [f32] {
    assert!(tensor.device() == Device::Cpu && tensor.kind() == Kind::Float && tensor.is_contiguous());
    match tensor.numel() {
        0 => &mut [],
        // SAFETY: asserted above, and the caller's promise.
        len => unsafe { std::slice::from_raw_parts_mut(tensor.data_ptr().cast(), len) },
    }
}
