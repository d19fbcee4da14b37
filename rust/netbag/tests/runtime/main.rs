//! The runtime through its public interface, in one binary so that it links once.

mod bad_input;
mod checkpoints;
mod combining;
mod corpus_cache;
mod corpus_files;
mod default_network;
mod determinism;
mod explanation;
mod families;
mod gradients;
mod identical_rows;
mod memory_limits;
mod model_file;
mod networks;
mod old_models;
mod options;
mod resampling;
mod sequence_data;
mod statistics;
mod support;
mod training;
