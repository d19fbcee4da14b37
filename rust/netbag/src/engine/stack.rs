//! Many members of one table's network, computed as one by an engine that holds the data and computes the loss.
//!
//! The host sends an epoch's shuffles at its start, and waits only for the reports at its end.

use std::sync::atomic::AtomicU8;

use serde::{Deserialize, Serialize};

use super::{Engine, Slot, Span, SpanMut, Spec, cuda, torch};
use crate::Result;
use crate::data::InputSource;
use crate::family::{HeldMean, Loss};
use crate::optim::Descent;

/// All that an engine needs to set up a stack.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StackSpec {
    pub spec: Spec,
    /// The cells in an encoded row, and where each input of the network comes from among them.
    pub cells: usize,
    pub inputs: Vec<InputSource>,
    /// The most rows of a batch that the plan has room for.
    pub piece_rows: usize,
    /// None for a stack that only predicts.
    pub training: Option<StackTraining>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StackTraining {
    pub descent: Descent,
    pub loss: Loss,
    pub held_mean: Option<HeldMean>,
    /// The targets in a row.
    pub targets: usize,
    pub batch_rows: usize,
}

/// Some steps of every member. Each array goes member by member, and in that step by step.
#[repr(C)]
pub struct Steps<'a> {
    pub count: usize,
    /// `batch_rows` positions among the stack's rows, of which the step uses its first `sizes`.
    pub rows: Span<'a, u32>,
    /// Zero for a member that waits.
    pub sizes: Span<'a, u32>,
    pub dropout_keys: Span<'a, u64>,
    /// The factors of the update, for each of [`crate::optim::treatments`].
    pub factors: Span<'a, f32>,
    /// Anything but 0 cancels the call.
    pub verdict: &'a AtomicU8,
}

/// Arrays for several members go member by member, from the place `first`. Parameters are packed.
#[repr(C)]
pub enum Call<'a> {
    /// Replaces the rows that positions refer to. A stack that only predicts gets no targets or shifts.
    SetRows {
        count: usize,
        cells: Span<'a, f32>,
        targets: Span<'a, f32>,
        shifts: Span<'a, f32>,
    },
    /// Gives some members a weight for each row.
    WeighRows {
        first: usize,
        weights: Span<'a, f32>,
    },
    Write {
        slot: Slot,
        first: usize,
        values: Span<'a, f32>,
    },
    Clear {
        slot: Slot,
        first: usize,
        places: usize,
    },
    Read {
        slot: Slot,
        first: usize,
        values: SpanMut<'a, f32>,
    },
    /// Takes the steps from `taken` on, without waiting for them. If memory runs out, `taken` says how far it came.
    Train {
        steps: &'a Steps<'a>,
        taken: &'a mut usize,
        piece_rows: usize,
    },
    /// Waits for the reports of `most` rows for each member, of which its first `sizes` matter. They are at
    /// `rows`, or without those, the first of the stack's. `losses` gets each member's weighted sum of training
    /// losses since the last such call.
    Report {
        rows: Span<'a, u32>,
        sizes: Span<'a, u32>,
        most: usize,
        piece_rows: usize,
        reports: SpanMut<'a, f32>,
        losses: SpanMut<'a, f64>,
    },
    /// Copies the weights into the snapshot, where a member's flag is not 0.
    TakeSnapshots {
        flags: Span<'a, u32>,
    },
}

pub trait Stack {
    fn call(&mut self, call: Call) -> Result<()>;
}

impl StackSpec {
    /// Never call it on the host's thread.
    pub fn stack(&self) -> Result<Box<dyn Stack>> {
        match self.spec.engine {
            Engine::Torch => torch::stack(self),
            Engine::Fused => Ok(Box::new(cuda::CudaStack::new(self)?)),
        }
    }
}
