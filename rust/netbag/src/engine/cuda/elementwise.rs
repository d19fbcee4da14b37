//! Two kernels for the torch engine, each of which would otherwise be a dozen passes over a tensor.

use std::ptr::null;

use super::compiler::{Module, Nvrtc};
use super::driver::Device;
use super::print;
use crate::Result;
use crate::kernels::Dropout;
use crate::optim::Update;

const THREADS: usize = 256;

/// They run on the default stream, in order with libtorch's own work.
pub struct Elementwise(Device);

impl Elementwise {
    /// None where the fused engine cannot run on this device.
    pub fn on(index: usize) -> Option<Self> {
        Nvrtc::get().and_then(|_| Device::open(&format!("cuda:{index}"))).ok().map(Self)
    }

    /// Fills `masks` with a line of `rows` floats for each of `lines` counters. See [`Dropout`].
    ///
    /// # Safety
    /// The addresses must be of so many numbers on this device.
    pub unsafe fn masks(
        &self,
        dropout: &Dropout,
        counters: u64,
        lines: usize,
        rows: std::ops::Range<u64>,
        masks: u64,
    ) -> Result<()> {
        let body = "const unsigned counter = ((unsigned *)w.at[0])[at / w.at[2]] + unsigned(w.at[1] + at % w.at[2]) * ROW_STEP;
            ((float *)w.at[3])[at] = int(mix_counter(counter)) < int(w.at[4]) ? 0 : __uint_as_float(w.at[5]);";
        let (len, gain) = (rows.end - rows.start, dropout.gain.to_bits().into());
        let words = [counters, rows.start, len, masks, dropout.threshold as u64, gain];
        self.run(&print::hashes(), body, lines * len as usize, &words)
    }

    /// Updates `count` weights in place. Under SGD, the second moments are not touched.
    ///
    /// # Safety
    /// As for [`Self::masks`], with the weights, the two moments and the gradient.
    pub unsafe fn update(&self, update: &Update, vectors: [u64; 4], count: usize) -> Result<()> {
        let rule = format!("__device__ void rule{}", print::formula(&update.recorded(), "float"));
        let body = format!(
            "float inputs[{0} + 4], next[3];
            for (int i = 0; i < {0}; i++) inputs[i] = __uint_as_float(w.at[4 + i]);
            for (int i = 0; i < 4; i++) inputs[{0} + i] = ((float *)w.at[i])[at];
            rule(inputs, next);
            for (int i = 0; i <= {1}; i++) ((float *)w.at[i])[at] = next[i];",
            Update::FACTORS,
            update.optimizer.moments()
        );
        let words =
            Vec::from_iter(vectors.into_iter().chain(update.factors().map(|factor| factor.to_bits().into())));
        self.run(&rule, &body, count, &words)
    }

    /// Runs `body` for each `at` below `count`, with the words in `w.at`.
    fn run(&self, functions: &str, body: &str, count: usize, words: &[u64]) -> Result<()> {
        let source = format!(
            "{functions}struct Words {{ unsigned long long at[{}]; }};
            extern \"C\" __global__ void each(Words w, unsigned long long count) {{
            const unsigned long long at = blockIdx.x * {THREADS}ull + threadIdx.x;
            if (at < count) {{ {body} }} }}",
            words.len()
        );
        let module = Module::of(self.0, &source);
        let (blocks, count) = (count.div_ceil(THREADS).max(1) as u32, count as u64);
        let (function, arguments) =
            (module.kernel(c"each", 0)?, [words.as_ptr().cast(), std::ptr::from_ref(&count).cast()]);
        // SAFETY: the arguments are those of the source above, and the caller vouches for the addresses among them.
        unsafe {
            cuda!(
                self.0,
                launch(function, blocks, 1, 1, THREADS as u32, 1, 1, 0, 0, arguments.as_ptr(), null())
            )
        }
    }
}
