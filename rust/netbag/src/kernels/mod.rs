//! Vectorised loops on the CPU that both engines use: matrix products, activations, dropout masks and updates.

pub(crate) mod activation;
pub(crate) mod dropout;
pub(crate) mod product;
pub(crate) mod simd;
pub(crate) mod transpose;
pub(crate) mod update;

pub use activation::recorded_activation;
pub use dropout::{Dropout, Noise};
pub use product::multiply;
pub use simd::instruction_set;
