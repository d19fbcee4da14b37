//! A micro-batch as tensors, and the operations that several stages share.

use netbag::engine::sequences::{MicroBatch, Task};
use netbag::engine::{Noise, Spec};
use netbag::kernels::Dropout;
use netbag::network::Op;
use netbag::rng::subkey;
use tch::{Device, Kind, Result, Tensor};

use crate::dropout::masks;
use crate::host::upload;
use crate::precision;

pub struct Context {
    pub device: Device,
    /// That of the products. All else is float32.
    pub kind: Kind,
    /// Ids of shape (rows, positions), or vectors of shape (rows, positions, features).
    pub source: Tensor,
    /// Which positions of the source are real, shaped to broadcast over heads and queries. None if all are.
    pub source_mask: Option<Tensor>,
    pub inputs: Tensor,
    pub targets: Tensor,
    pub lengths: Vec<i64>,
    /// For each position, whether any row's input is the boundary.
    pub has_boundary: Vec<bool>,
    pub boundary: i64,
    /// Present in training.
    noise: Option<Noise>,
}

impl Context {
    pub fn new(spec: &Spec, micro_batch: &MicroBatch, device: Device) -> Result<Self> {
        let (lengths, source_lengths) = (micro_batch.lengths.get(), micro_batch.source_lengths.get());
        let (rows, inputs) = (lengths.len() as i64, micro_batch.inputs.get());
        let longest = source_lengths.iter().copied().max().unwrap_or(0);
        let tokens = |ids: &[i64]| upload(ids, device)?.f_view([rows, ids.len() as i64 / rows]);
        let source = match spec.graph.inputs() as i64 {
            0 => tokens(micro_batch.source_ids.get())?,
            width => upload(micro_batch.source_vectors.get(), device)?.f_view([rows, longest, width])?,
        };
        let mask = || {
            let ends = tokens(source_lengths)?.f_view([rows, 1, 1, 1])?;
            Tensor::f_arange(longest, (Kind::Int64, device))?.f_lt_tensor(&ends)
        };
        let (positions, boundary) = (inputs.len() / lengths.len(), i64::from(spec.graph.boundary()));
        let has_boundary = |at: usize| inputs[at..].iter().step_by(positions).any(|&input| input == boundary);
        Ok(Self {
            device,
            kind: precision::kind(spec.precision),
            source,
            source_mask: source_lengths.iter().any(|&length| length < longest).then(mask).transpose()?,
            inputs: tokens(inputs)?,
            targets: tokens(micro_batch.targets.get())?,
            lengths: lengths.to_vec(),
            has_boundary: (0..positions).map(has_boundary).collect(),
            boundary,
            noise: (micro_batch.task == Task::Learn).then_some(micro_batch.noise),
        })
    }

    /// A copy of the rows' state, of shape (rows, numbers).
    pub fn state(&self, values: &[f32]) -> Result<Tensor> {
        let rows = self.lengths.len() as i64;
        upload(values, self.device)?.f_view([rows, values.len() as i64 / rows])
    }
}

/// One run through a stage, which takes its parameters and its dropout masks in order.
pub struct StageRun<'a> {
    pub context: &'a Context,
    /// Those not yet taken.
    pub parameters: &'a [Tensor],
    pub node: usize,
    dropout: f32,
    masks_taken: u64,
}

impl<'a> StageRun<'a> {
    pub fn new(context: &'a Context, parameters: &'a [Tensor], node: usize, dropout: f32) -> Self {
        Self { context, parameters, node, dropout, masks_taken: 0 }
    }

    pub fn matrix(&mut self) -> &'a Tensor {
        self.parameters.split_off_first().expect("a stage has the parameters that it takes")
    }

    pub fn vector(&mut self) -> Result<Tensor> {
        self.matrix().f_view(-1)
    }

    /// The result is of the products' kind.
    pub fn linear(&mut self, x: &Tensor) -> Result<Tensor> {
        let kind = self.context.kind;
        let (weight, bias) = (self.matrix().f_to_kind(kind)?, self.vector()?.f_to_kind(kind)?);
        x.f_to_kind(kind)?.f_linear(&weight, Some(&bias))
    }

    pub fn norm(&mut self, x: &Tensor) -> Result<Tensor> {
        let (gain, bias) = (self.vector()?, self.vector()?);
        x.f_layer_norm(gain.size(), Some(&gain), Some(&bias), Op::NORMALIZE_EPSILON.into(), false)
    }

    /// The next mask for a tensor like `x`, if there is dropout. A unit's mask depends on its row's place in the
    /// whole batch, its position and its feature: not on the micro-batch, the padding, or how often it is computed.
    pub fn mask(&mut self, x: &Tensor) -> Result<Option<Tensor>> {
        let Some(noise) = self.context.noise.filter(|_| self.dropout > 0.0) else { return Ok(None) };
        let ((rows, positions, width), key) = (x.size3()?, subkey(noise.key, self.masks_taken));
        self.masks_taken += 1;
        let of_row = |row| Noise { key: subkey(key, noise.first_row + row as u64), first_row: 0 };
        let dropouts =
            Vec::from_iter((0..rows).map(|row| Dropout::new(of_row(row), self.node, self.dropout)));
        masks(&dropouts, positions, width, x.device()).map(Some)
    }

    pub fn dropped(&mut self, x: &Tensor) -> Result<Tensor> {
        self.mask(x)?.map_or(Ok(x.shallow_clone()), |mask| x.f_mul(&mask))
    }
}
