//! Sequences through a model: as rows, in micro-batches that fit, to learn from, to score and to continue.

mod batches;
mod generate;
mod micro_batches;
mod rows;
mod scoring;

pub use batches::TrainingSequences;
pub use generate::{Decoding, Generated, generate};
pub use rows::{Coding, longest};
pub use scoring::{Evaluation, embed, evaluate, reading_plan};

pub(super) use scoring::learn_from_all;
