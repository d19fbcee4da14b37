//! Training networks: the step, the loop around it, and the plan that fits both in memory.

mod group;
mod learner;
mod member;
mod plan;
mod run;
mod runner;
pub mod sequences;
mod stopping;
mod table;
mod trainer;

pub use group::{Group, train_members};
pub use learner::{Learner, OutputGradient};
pub use member::{HISTORY_COLUMNS, Member, Widths};
pub use plan::{Demand, Item, Plan};
pub use run::{Policy, Run, Saving};
pub use runner::{Runner, StackRunner};
pub use table::{KeptRows, TrainingTable};
pub use trainer::{HostLoss, Loss, Trainer, TrainerStatus};
