//! Options as users write them, and the checked settings that they become.

mod control;
mod defaults;
mod hints;
mod limit;
mod options;
mod sequences;
mod settings;

pub use control::{Control, EngineChoice, Keep, Precision};
pub use defaults::Size;
pub use limit::Limit;
pub use options::{MOST_NESTING, Options, parse, too_deep};
pub use settings::{Learning, Members, Settings, Stopping};
