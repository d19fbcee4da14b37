//! The fused engine's dropout masks, as tensors. libtorch's generator is never used, since the whole
//! process shares it.

use std::ops::Range;

use netbag::kernels::{Dropout, Noise};
use netbag::memory::LINE;
use netbag::rng::{GOLDEN_GAMMA, MIXING_ROUNDS};
use tch::{Device, Kind, Result, Tensor};

use crate::failure::as_exception;
use crate::host::{floats_mut, upload_as};
use crate::process;

/// Zero or the gain for each unit, in float32, of shape (dropouts, width, rows). The dropouts differ
/// only in their noise.
pub fn masks(dropouts: &[Dropout], width: i64, rows: i64, device: Device) -> Result<Tensor> {
    if device == Device::Cpu {
        in_place(dropouts, width, rows)
    } else {
        by_tensors(dropouts, width, rows, device)
    }
}

fn in_place(dropouts: &[Dropout], width: i64, rows: i64) -> Result<Tensor> {
    let stride = (rows as usize).next_multiple_of(LINE);
    let mut masks =
        Tensor::f_empty([dropouts.len() as i64, width, stride as i64], (Kind::Float, Device::Cpu))?;
    // SAFETY: the tensor was made just now.
    let each = unsafe { floats_mut(&mut masks) }.chunks_exact_mut(width as usize * stride);
    each.zip(dropouts).for_each(|(mask, dropout)| dropout.fill(mask, stride));
    masks.f_narrow(2, 0, rows)
}

/// Uploads one counter for each feature.
fn by_tensors(dropouts: &[Dropout], width: i64, rows: i64, device: Device) -> Result<Tensor> {
    let counters = dropouts.iter().flat_map(|dropout| (0..width as usize).map(|at| dropout.counter(at)));
    let counters = upload_as(&Vec::from_iter(counters), Kind::Int, device)?;
    from_counters(&counters.f_view([-1, width])?, &dropouts[0], 0..rows)
}

/// What fixes the masks of a training pass.
#[derive(Clone, Copy)]
pub enum Keys<'a> {
    One(u64),
    /// One for each member of a stack.
    OnDevice(&'a Tensor),
}

impl Keys<'_> {
    /// The masks of a node for a tensor like `x`, whose rows are those of the batch from `first_row` on.
    pub fn masks(self, node: usize, rate: f32, scale: f32, first_row: u64, x: &Tensor) -> Result<Tensor> {
        let [.., width, rows] = x.size()[..] else { unreachable!("activations have two axes or three") };
        let key = if let Self::One(key) = self { key } else { 0 };
        let mut dropout = Dropout::new(Noise { key, first_row }, node, rate);
        dropout.gain *= scale;
        let Self::OnDevice(keys) = self else {
            return masks(&[dropout], width, rows, x.device())?.f_squeeze_dim(0);
        };
        let advance = |first: i64, count: i64| {
            Tensor::f_arange_start(first + 1, first + 1 + count, (Kind::Int64, x.device()))?
                .f_mul_scalar_(GOLDEN_GAMMA as i64)
        };
        let rounds = MIXING_ROUNDS.map(|(shift, factor)| (shift, factor as i64));
        let of_node = mix(keys.f_unsqueeze(1)?.f_add(&advance(node as i64, 1)?)?, &rounds)?;
        let counters = mix(of_node.f_add(&advance(0, width)?)?, &rounds)?.f_to_kind(Kind::Int)?;
        from_counters(&counters, &dropout, first_row as i64..first_row as i64 + rows)
    }
}

/// Signed numbers wrap as unsigned ones do.
fn mix(mut hash: Tensor, rounds: &[(u32, i64)]) -> Result<Tensor> {
    let bits = 8 * hash.f_kind()?.elt_size_in_bytes() as u32;
    for &(shift, factor) in rounds {
        // A signed shift brings in copies of the sign.
        let shifted = hash
            .f_bitwise_right_shift_tensor_scalar(i64::from(shift))?
            .f_bitwise_and_((1 << (bits - shift)) - 1)?;
        hash = hash.f_bitwise_xor_tensor_(&shifted)?.f_mul_scalar_(factor)?;
    }
    Ok(hash)
}

fn from_counters(counters: &Tensor, dropout: &Dropout, rows: Range<i64>) -> Result<Tensor> {
    if let Some(kernels) = process::elementwise(counters.device()) {
        let (counters, (members, width)) = (counters.f_contiguous()?, counters.size2()?);
        let masks =
            Tensor::f_empty([members, width, rows.end - rows.start], (Kind::Float, counters.device()))?;
        let (from, to) = (counters.data_ptr() as u64, masks.data_ptr() as u64);
        // SAFETY: both tensors are contiguous, and libtorch reuses their memory only later in the same stream.
        let filled =
            unsafe { kernels.masks(dropout, from, counters.numel(), rows.start as u64..rows.end as u64, to) };
        return filled.map(|()| masks).map_err(as_exception);
    }
    let signed = |number: u32| i64::from(number as i32);
    let steps = Tensor::f_arange_start(rows.start, rows.end, (Kind::Int, counters.device()))?
        .f_mul_scalar_(signed(Dropout::ROW_STEP))?;
    let hash = mix(
        counters.f_unsqueeze(2)?.f_add(&steps)?,
        &Dropout::ROUNDS.map(|(shift, factor)| (shift, signed(factor))),
    )?;
    let Dropout { threshold, gain, .. } = *dropout;
    hash.f_ge(i64::from(threshold))?.f_to_kind(Kind::Float)?.f_mul_scalar_(f64::from(gain))
}

#[cfg(test)]
mod tests {
    use netbag::rng::subkey;

    use super::*;

    #[test]
    fn masks_by_tensors_equal_the_fused_engine_s() {
        for seed in 0..50 {
            let draw = |position| subkey(seed, position);
            let (width, rows) = (1 + (draw(0) % 40) as i64, 1 + (draw(1) % 100) as i64);
            let rate = (1 + draw(2) % 98) as f32 / 100.0;
            let dropouts =
                [3, 5, 7].map(|at| Dropout::new(Noise { key: draw(at), first_row: draw(at + 1) }, 4, rate));
            let found = by_tensors(&dropouts, width, rows, Device::cuda_if_available()).unwrap();
            assert!(found.to(Device::Cpu).equal(&in_place(&dropouts, width, rows).unwrap()), "seed {seed}");

            let (keys, first_row) = ([3, 5, 7].map(draw), draw(8) % 1000);
            let like = Tensor::zeros([width, rows], (Kind::Float, Device::Cpu));
            let each = keys.map(|key| Keys::One(key).masks(4, rate, 0.5, first_row, &like).unwrap());
            let keys = upload_as(&keys, Kind::Int64, Device::Cpu).unwrap();
            let stacked = Keys::OnDevice(&keys).masks(4, rate, 0.5, first_row, &like).unwrap();
            assert!(stacked.equal(&Tensor::stack(&each, 0)), "seed {seed}");
        }
    }
}
