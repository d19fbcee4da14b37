//! A stream of copies and kernels. Only a download waits for it, or an upload that finds no room.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::null;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering};

use super::driver::{Device, Handle};
use crate::Result;
use crate::job::lock;

/// Copies go through this much pinned memory, which the device reads and writes by itself.
const PINNED_BYTES: usize = 8 << 20;

pub const ALIGNMENT: usize = 256;

/// Streams of one priority would all finish together, and leave the device idle while the host takes their weights.
const PRIORITIES: i32 = 4;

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
        static MADE: AtomicI32 = AtomicI32::new(0);
        let priority = -(MADE.fetch_add(1, Ordering::Relaxed) % PRIORITIES);
        // SAFETY: it writes one handle.
        unsafe { cuda!(device, create_stream(&mut stream, NON_BLOCKING, priority)) }?;
        Ok(Self { device, stream, pinned, in_flight: 0 })
    }

    pub fn wait(&mut self) -> Result<()> {
        // SAFETY: the stream is never destroyed.
        unsafe { cuda!(self.device, wait(self.stream)) }.map(|()| self.in_flight = 0)
    }

    /// The arrays lie one after another on the device, each at a multiple of [`ALIGNMENT`]. They go in as few copies as
    /// can be, since all streams share one lock in the driver.
    pub fn upload(&mut self, arrays: &[&[u8]], mut to: Handle) -> Result<()> {
        let mut staged = self.in_flight..self.in_flight;
        for part in arrays.iter().flat_map(|array| array.chunks(PINNED_BYTES)) {
            if self.in_flight + part.len() > PINNED_BYTES {
                self.send(staged.clone(), to)?;
                (to, staged) = (to + (self.in_flight - staged.start) as u64, 0..0);
                self.wait()?;
            }
            staged.end = self.in_flight + part.len();
            self.pinned[self.in_flight..staged.end].copy_from_slice(part);
            self.in_flight = staged.end.next_multiple_of(ALIGNMENT);
        }
        self.send(staged, to)
    }

    fn send(&self, staged: Range<usize>, to: Handle) -> Result<()> {
        let bytes = &self.pinned[staged];
        // SAFETY: the staged bytes stay as they are until the next wait. The driver checks the destination.
        unsafe { cuda!(self.device, upload(to, bytes.as_ptr(), bytes.len(), self.stream)) }
    }

    /// Fills `head` and then `body`, which lie together on the device. The head must be small.
    pub fn download(&mut self, mut from: Handle, mut head: &mut [u8], body: &mut [u8]) -> Result<()> {
        let mut parts = body.chunks_mut(PINNED_BYTES - head.len());
        for part in std::iter::once(parts.next().unwrap_or_default()).chain(parts) {
            let bytes = head.len() + part.len();
            // SAFETY: there is room, and the stream reaches this copy after any upload from the same bytes.
            unsafe { cuda!(self.device, download(self.pinned.as_mut_ptr(), from, bytes, self.stream)) }?;
            self.wait()?;
            head.copy_from_slice(&self.pinned[..head.len()]);
            part.copy_from_slice(&self.pinned[head.len()..bytes]);
            (from, head) = (from + bytes as u64, &mut []);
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
