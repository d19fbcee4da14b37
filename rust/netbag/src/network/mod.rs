//! A network as data: the blocks that users compose, and the graph that engines run.

mod block;
mod build;
mod check;
mod graph;
mod recipes;
pub mod sequence;

pub use block::{Block, Branch, Group, Join};
#[cfg(test)]
pub use build::RETUNED;
pub use build::{Head, Layer, Tuning, build};
pub use graph::{Activation, Graph, Initial, Layout, Node, Op, Parameter, Role, Term};
pub use recipes::Shape;
