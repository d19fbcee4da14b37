//! Vectors with one number for each parameter.

use std::ops::Range;

use netbag::network::Parameter;
use tch::{Device, Kind, Result, Tensor};

use crate::host;

/// The order of parameters in a vector. Those that an update treats alike lie together.
pub struct Arrangement {
    device: Device,
    /// The offset and the shape of each parameter. A vector is a column, to broadcast over rows.
    places: Vec<(usize, [i64; 2])>,
    /// Each run of like parameters, with one of them.
    pub runs: Vec<(Range<usize>, Parameter)>,
}

pub struct Vector {
    pub flat: Tensor,
    /// A view of each parameter.
    pub parts: Vec<Tensor>,
}

impl Arrangement {
    pub fn new(parameters: &[Parameter], device: Device) -> Self {
        Self::in_order(parameters, device, true)
    }

    /// The layout in which the runtime lends weights.
    pub fn packed(parameters: &[Parameter], device: Device) -> Self {
        Self::in_order(parameters, device, false)
    }

    fn in_order(parameters: &[Parameter], device: Device, sorted: bool) -> Self {
        let treatment = |&at: &usize| parameters[at].treatment();
        let mut order = Vec::from_iter(0..parameters.len());
        if sorted {
            order.sort_by_key(treatment);
        }
        let (mut places, mut runs, mut end) = (vec![(0, [0; 2]); parameters.len()], Vec::new(), 0);
        for run in order.chunk_by(|left, right| treatment(left) == treatment(right)) {
            let start = end;
            for &at in run {
                let shape = &parameters[at].shape;
                places[at] = (end, [shape[0] as i64, shape.get(1).map_or(1, |&columns| columns as i64)]);
                end += parameters[at].size();
            }
            runs.push((start..end, parameters[run[0]].clone()));
        }
        Self { device, places, runs }
    }

    pub fn zeros(&self) -> Result<Vector> {
        let len = self.runs.last().map_or(0, |(run, _)| run.end);
        self.vector(Tensor::f_zeros([len as i64], (Kind::Float, self.device))?)
    }

    /// Views the parameters in `flat`, which may have a leading axis of members.
    pub fn vector(&self, flat: Tensor) -> Result<Vector> {
        let view = |&(offset, shape): &(usize, [i64; 2])| {
            flat.f_narrow(-1, offset as i64, shape[0] * shape[1])?.f_unflatten(-1, shape)
        };
        Ok(Vector { parts: self.places.iter().map(view).collect::<Result<_>>()?, flat })
    }

    /// The reverse of [`Self::vector`], as a copy.
    pub fn join(&self, parts: &[Tensor]) -> Result<Tensor> {
        let mut placed = Vec::from_iter(self.places.iter().zip(parts));
        placed.sort_by_key(|((offset, _), _)| offset);
        let flat = placed.iter().map(|(_, part)| part.f_flatten(-2, -1));
        Tensor::f_cat(&flat.collect::<Result<Vec<_>>>()?, -1)
    }

    /// The vector in `slot`, made of zeros on first use.
    pub fn fill<'a>(&self, slot: &'a mut Option<Vector>) -> Result<&'a mut Vector> {
        match slot {
            Some(vector) => Ok(vector),
            None => Ok(slot.insert(self.zeros()?)),
        }
    }
}

impl Vector {
    pub fn read(&self, mut packed: &mut [f32]) -> Result<()> {
        for part in &self.parts {
            host::download(
                part,
                packed.split_off_mut(..part.numel()).expect("there is room for every parameter"),
            )?;
        }
        Ok(())
    }

    pub fn write(&mut self, mut packed: &[f32]) -> Result<()> {
        for part in &mut self.parts {
            let own;
            (own, packed) = packed.split_at(part.numel());
            host::copy_into(part, own)?;
        }
        Ok(())
    }

    pub fn write_or_clear(&mut self, packed: Option<&[f32]>) -> Result<()> {
        match packed {
            Some(packed) => self.write(packed),
            None => self.flat.f_zero_().map(drop),
        }
    }

    /// The parameters as leaves of autograd's graph. They share this vector's memory.
    pub fn leaves(&self) -> Result<Vec<Tensor>> {
        self.parts.iter().map(|part| part.f_detach()?.f_set_requires_grad(true)).collect()
    }
}
