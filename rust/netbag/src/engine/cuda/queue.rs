//! A stream of copies and kernels. Only a download waits for it, or an upload that finds no room.

use std::ffi::c_void;
use std::ptr::null;
use std::sync::Mutex;

use bytemuck::Pod;

use super::driver::{Device, Handle};
use crate::Result;
use crate::job::lock;

/// Copies go through this much pinned memory, which the device reads and writes by itself.
const PINNED_BYTES: usize = 8 << 20;

/// A stream that does not wait for libtorch's.
const NON_BLOCKING: u32 = 1;

/// Streams that no stack is using, with their contexts. Pinning memory takes longer than a small fit.
static SPARE: Mutex<Vec<(Handle, Handle, &'static mut [u8])>> = Mutex::new(Vec::new());

pub struct Queue {
    pub device: Device,
    stream: Handle,
    pinned: &'static mut [u8],
    /// The bytes of that which uploads may still be reading.
    in_flight: usize,
}

pub struct Launch {
    pub function: Handle,
    pub grid: [usize; 2],
    pub threads: usize,
    pub shared_bytes: usize,
}

impl Queue {
    pub fn new(device: Device) -> Result<Self> {
        if let Some((_, stream, pinned)) =
            lock(&SPARE).extract_if(.., |spare| spare.0 == device.context).next()
        {
            return Ok(Self { device, stream, pinned, in_flight: 0 });
        }
        let (mut stream, pinned) = (0, device.allocate_pinned(PINNED_BYTES)?);
        // SAFETY: it writes one handle.
        unsafe { cuda!(device, create_stream(&mut stream, NON_BLOCKING)) }?;
        Ok(Self { device, stream, pinned, in_flight: 0 })
    }

    pub fn wait(&mut self) -> Result<()> {
        // SAFETY: the stream is never destroyed.
        unsafe { cuda!(self.device, wait(self.stream)) }.map(|()| self.in_flight = 0)
    }

    pub fn upload<T: Pod>(&mut self, values: &[T], to: Handle) -> Result<()> {
        for (to, part) in
            (to..).step_by(PINNED_BYTES).zip(bytemuck::cast_slice::<T, u8>(values).chunks(PINNED_BYTES))
        {
            if self.in_flight + part.len() > PINNED_BYTES {
                self.wait()?;
            }
            let staged = &mut self.pinned[self.in_flight..][..part.len()];
            staged.copy_from_slice(part);
            self.in_flight += part.len().next_multiple_of(256);
            // SAFETY: the staged bytes stay as they are until the next wait. The driver checks the destination.
            unsafe { cuda!(self.device, upload(to, staged.as_ptr(), part.len(), self.stream)) }?;
        }
        Ok(())
    }

    pub fn download<T: Pod>(&mut self, from: Handle, values: &mut [T]) -> Result<()> {
        let parts = bytemuck::cast_slice_mut::<T, u8>(values).chunks_mut(PINNED_BYTES);
        for (from, part) in (from..).step_by(PINNED_BYTES).zip(parts) {
            // SAFETY: there is room, and the stream reaches this copy after any upload from the same bytes.
            unsafe { cuda!(self.device, download(self.pinned.as_mut_ptr(), from, part.len(), self.stream)) }?;
            self.wait()?;
            part.copy_from_slice(&self.pinned[..part.len()]);
        }
        Ok(())
    }

    pub fn clear(&mut self, address: Handle, bytes: usize) -> Result<()> {
        // SAFETY: it touches only the device's memory.
        unsafe { cuda!(self.device, fill(address, 0, bytes, self.stream)) }
    }

    /// # Safety
    /// The arguments must be of the kernel's types.
    pub unsafe fn launch<T>(
        &mut self,
        Launch { function, grid, threads, shared_bytes }: Launch,
        arguments: &[T],
    ) -> Result<()> {
        let arguments =
            Vec::from_iter(arguments.iter().map(|argument| std::ptr::from_ref(argument).cast::<c_void>()));
        let [across, down, threads, shared] =
            [grid[0], grid[1], threads, shared_bytes].map(|count| count as u32);
        // SAFETY: the caller's promise. The driver copies the arguments before it returns.
        unsafe {
            cuda!(
                self.device,
                launch(
                    function,
                    across,
                    down,
                    1,
                    threads,
                    1,
                    1,
                    shared,
                    self.stream,
                    arguments.as_ptr(),
                    null()
                )
            )
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let _ = self.device.enter().and_then(|()| self.wait());
        lock(&SPARE).push((self.device.context, self.stream, std::mem::take(&mut self.pinned)));
    }
}
