//! A table's encoded rows on the device, and the network's inputs for some of them.

use netbag::engine::stack::StackSpec;
use tch::{Device, Result, Tensor};

use crate::host::upload;

pub struct Inputs {
    /// The leading cells, which are inputs as they stand.
    plain: i64,
    /// For each further input: its cell, the code at which it is 1, and its value where the code is missing.
    indicators: Option<[Tensor; 3]>,
}

impl Inputs {
    pub fn new(spec: &StackSpec, device: Device) -> Result<Self> {
        let levels = spec.inputs.iter().filter_map(|input| input.level.map(|level| (input.cell, level)));
        let (cells, (codes, shares)): (Vec<_>, (Vec<_>, Vec<_>)) =
            levels.map(|(cell, (code, share))| (cell as i64, (code as f32, share))).unzip();
        let plain = (spec.inputs.len() - cells.len()) as i64;
        if cells.is_empty() {
            return Ok(Self { plain, indicators: None });
        }
        Ok(Self {
            plain,
            indicators: Some([upload(&cells, device)?, upload(&codes, device)?, upload(&shares, device)?]),
        })
    }

    /// From cells of shape (members, rows, cells) to inputs of shape (members, inputs, rows).
    pub fn expand(&self, cells: &Tensor) -> Result<Tensor> {
        let Some([sources, codes, shares]) = &self.indicators else { return cells.f_transpose(1, 2) };
        let found = cells.f_index_select(2, sources)?;
        let indicators = shares.f_where_self(&found.f_isnan()?, &found.f_eq_tensor(codes)?)?;
        Tensor::f_cat(&[cells.f_narrow(2, 0, self.plain)?, indicators], 2)?.f_transpose(1, 2)
    }
}

/// The rows of a matrix at each of `positions`, in their shape.
pub fn select(matrix: &Tensor, positions: &Tensor) -> Result<Tensor> {
    matrix.f_index_select(0, &positions.f_reshape(-1)?)?.f_unflatten(0, positions.size())
}
