//! A fitted network over sequences: a Transformer or an mLSTM, or a few of them.

mod reading;
mod sequences;
mod summary;

pub use sequences::Sequences;
pub use summary::Summary;

pub use crate::train::sequences::{Decoding, Evaluation, Generated};

pub type SequenceModel = crate::fit::Fit<Sequences>;
