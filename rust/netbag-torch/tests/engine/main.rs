//! The torch engine, through the runtime. `make engine` builds the library that these tests load.

#[macro_use]
mod support;

mod agreement;
mod devices;
mod ensembles;
mod exhausted;
mod fixtures;
mod leaks;
mod loading;
mod low_rank;
mod precision;
mod pressure;
mod resident;
mod sample;
mod sequences;
mod stacks;
