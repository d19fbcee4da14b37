//! A micro-batch of sequences, as it crosses to the torch engine.

use std::sync::atomic::AtomicU8;

use super::{Noise, Span, SpanMut};

/// Stands in `targets` past the end of a row.
pub const PADDING: i64 = -1;

/// The positions whose logits the output stage holds at once.
pub fn output_chunk(tokens: usize) -> usize {
    ((1 << 21) / tokens).clamp(1, 1024)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Task {
    /// Gives the log probability of each target, and keeps the gradient of minus their sum.
    Learn,
    /// The same, without dropout or gradients.
    Score,
    /// Gives the sum over each row of what the output stage would read.
    Embed,
    /// Takes each row's source and first token, and gives the log probability of every token that could follow.
    Begin,
    /// The same for one more token in each row of the last `Begin`.
    Continue,
}

/// Rows are padded on the right to the longest. What is past a row's length changes no result.
#[repr(C)]
pub struct MicroBatch<'a> {
    pub task: Task,
    pub source_lengths: Span<'a, i64>,
    pub source_ids: Span<'a, i64>,
    pub source_vectors: Span<'a, f32>,
    /// The number of `inputs` in each row.
    pub lengths: Span<'a, i64>,
    pub inputs: Span<'a, i64>,
    pub targets: Span<'a, i64>,
    pub noise: Noise,
    /// Whether the gradient adds to the one that is there.
    pub accumulate: bool,
    /// Whether to keep only each stage's result, and compute the stage again in the backward pass.
    pub recompute: bool,
    /// The most tokens that a row will be given, from `Begin` on.
    pub capacity: usize,
    /// Read between stages: anything but 0 cancels the call.
    pub verdict: &'a AtomicU8,
}

/// Where a call writes. A call that fails changes neither.
#[repr(C)]
pub struct Outputs<'a> {
    /// For each row of a recurrent network, its hidden units and then its cell: before the call, and after it.
    pub state: SpanMut<'a, f32>,
    /// What the task gives.
    pub results: SpanMut<'a, f32>,
}
