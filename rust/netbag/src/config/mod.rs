//! Options as users write them, and the checked settings that they become.

mod control;
mod defaults;
mod given;
mod hints;
mod limit;
mod options;
mod sequences;
mod settings;

pub use control::{Control, EngineChoice, Keep, Precision};
pub use defaults::Size;
pub use given::{Given, one_or_more, parse};
pub use limit::Limit;
pub use options::Options;
pub use settings::{Learning, Settings, Stopping};
