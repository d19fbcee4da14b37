//! The host's tables, and their encoding as inputs to a network.

mod batch;
mod features;
mod identical_rows;
mod matching;
mod predictor;
mod schema;
pub mod sequences;
mod table;
mod usable;

pub use batch::{Batch, Rows};
pub use features::{Features, Matched, Selection};
pub use schema::{Encoding, InputSource, Inputs, Predictor, Refinements, Schema};
pub(crate) use table::level_code;
pub use table::{Column, Dataset, MOST_COLUMNS, MOST_ROWS, Table, Values};
pub use usable::Usable;
