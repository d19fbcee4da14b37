//! The stages of a Transformer.
//!
//! Attention weights get no dropout: with any, libtorch's CPU kernel holds all of them, which takes memory
//! quadratic in length. Rows are padded on the right, so causal attention never reaches the padding.

use std::f64::consts::FRAC_PI_2;

use netbag::network::sequence::Stage;
use tch::{Kind, Result, Tensor};

use super::context::StageRun;
use crate::host::upload;

const LONGEST_WAVELENGTH: f64 = 10_000.0;

/// The keys and values that decoding has seen, of shape (rows, heads, positions, head width).
pub struct Cache {
    position: i64,
    capacity: i64,
    /// For each node, those of its own tokens and those of the source.
    seen: Vec<[Option<[Tensor; 2]>; 2]>,
}

impl Cache {
    pub fn new(nodes: usize, capacity: usize) -> Self {
        Self { position: 0, capacity: capacity as i64, seen: (0..nodes).map(|_| [None, None]).collect() }
    }

    pub fn advanced(self) -> Self {
        Self { position: self.position + 1, ..self }
    }

    /// Adds one position's keys and values to a node's, and returns all so far.
    fn extended(&mut self, node: usize, new: [Tensor; 2]) -> Result<[Tensor; 2]> {
        let (rows, heads, _, width) = new[0].size4()?;
        let room = || Tensor::f_empty([rows, heads, self.capacity, width], (new[0].kind(), new[0].device()));
        let all = match &mut self.seen[node][0] {
            Some(all) => all,
            none => none.insert([room()?, room()?]),
        };
        let so_far = |at: usize| {
            all[at].f_narrow(2, self.position, 1)?.f_copy_(&new[at])?;
            all[at].f_narrow(2, 0, self.position + 1)
        };
        Ok([so_far(0)?, so_far(1)?])
    }
}

pub fn compute(
    stage: Stage,
    mut own: StageRun,
    inputs: &[Tensor],
    mut cache: Option<&mut Cache>,
) -> Result<Tensor> {
    let context = own.context;
    match stage {
        Stage::SourceTokens => embedded(own, &context.source, 0),
        Stage::TargetTokens => embedded(own, &context.inputs, cache.map_or(0, |cache| cache.position)),
        Stage::SourceVectors => {
            let hidden = own.linear(&context.source)?.f_relu()?;
            let vectors = own.linear(&hidden)?;
            placed(own, &vectors, 0)
        }
        Stage::Norm => own.norm(&inputs[0]),
        Stage::Encoder { heads, .. } => {
            let x = attention(&mut own, &inputs[0], heads, Sees::Source, keys_and_values)?;
            feedforward(own, &x)
        }
        Stage::Decoder { heads, .. } => {
            let sees = if cache.is_some() { Sees::All } else { Sees::Past };
            let x = attention(&mut own, &inputs[0], heads, sees, |own, normed, heads| {
                let new = keys_and_values(own, normed, heads)?;
                match &mut cache {
                    Some(cache) => cache.extended(own.node, new),
                    None => Ok(new),
                }
            })?;
            let x = attention(&mut own, &x, heads, Sees::Source, |own, _, heads| {
                let Some(cache) = cache else { return keys_and_values(own, &inputs[1], heads) };
                let kept = match &mut cache.seen[own.node][1] {
                    Some(kept) => {
                        own.parameters = &own.parameters[4..];
                        kept
                    }
                    none => none.insert(keys_and_values(own, &inputs[1], heads)?),
                };
                Ok(kept.each_ref().map(Tensor::shallow_clone))
            })?;
            feedforward(own, &x)
        }
        Stage::Cell { .. } | Stage::Dropout | Stage::Output => {
            unreachable!("{stage:?} is not a Transformer's")
        }
    }
}

fn embedded(mut own: StageRun, ids: &Tensor, first_position: i64) -> Result<Tensor> {
    let table = own.matrix();
    let vectors = Tensor::f_embedding(table, ids, -1, false, false)?;
    placed(own, &vectors.f_mul_scalar((table.size()[1] as f64).sqrt())?, first_position)
}

/// Adds sin(p / 10000^(i / width)) to each even feature i at position p, and the cosine to the next.
fn placed(mut own: StageRun, x: &Tensor, first_position: i64) -> Result<Tensor> {
    let ((_, positions, width), device) = (x.size3()?, x.device());
    let of_features = |value: &dyn Fn(i64) -> f64| upload(&Vec::from_iter((0..width).map(value)), device);
    let frequencies =
        of_features(&|feature| LONGEST_WAVELENGTH.powf(-(feature / 2 * 2) as f64 / width as f64))?;
    let phases = of_features(&|feature| (feature % 2) as f64 * FRAC_PI_2)?;
    let places = Tensor::f_arange_start(first_position, first_position + positions, (Kind::Double, device))?;
    let encodings = phases.f_addr(&places, &frequencies)?.f_sin_()?.f_to_kind(Kind::Float)?;
    own.dropped(&x.f_add(&encodings)?)
}

#[derive(Clone, Copy, PartialEq)]
enum Sees {
    /// The real positions of the source.
    Source,
    /// Its own position, and those before it.
    Past,
    All,
}

fn by_head(own: &mut StageRun, x: &Tensor, heads: i64) -> Result<Tensor> {
    own.linear(x)?.f_unflatten(2, [heads, -1])?.f_transpose(1, 2)
}

fn keys_and_values(own: &mut StageRun, x: &Tensor, heads: i64) -> Result<[Tensor; 2]> {
    Ok([by_head(own, x, heads)?, by_head(own, x, heads)?])
}

/// x + dropout(attention(norm(x))). `attended` gets norm(x), and takes the maps of the keys and the values.
fn attention(
    own: &mut StageRun,
    x: &Tensor,
    heads: usize,
    sees: Sees,
    attended: impl FnOnce(&mut StageRun, &Tensor, i64) -> Result<[Tensor; 2]>,
) -> Result<Tensor> {
    let normed = own.norm(x)?.f_to_kind(own.context.kind)?;
    let queries = by_head(own, &normed, heads as i64)?;
    let [keys, values] = attended(own, &normed, heads as i64)?;
    let (mask, causal) =
        (own.context.source_mask.as_ref().filter(|_| sees == Sees::Source), sees == Sees::Past);
    let width = queries.size()[3];
    let [queries, keys, values] = [queries, keys, values].map(aligned);
    let scale = (width as f64).sqrt().recip();
    let mixed =
        Tensor::f_scaled_dot_product_attention(&queries?, &keys?, &values?, mask, 0.0, causal, scale, false)?;
    let mixed = if mixed.size()[3] == width { mixed } else { mixed.f_narrow(3, 0, width)? };
    residual(own, x, &mixed.f_transpose(1, 2)?.f_flatten(2, 3)?)
}

/// On CUDA, attention takes memory quadratic in length unless a head is a multiple of 16 bytes. Zeros change nothing.
fn aligned(heads: Tensor) -> Result<Tensor> {
    let lacking = (-heads.size()[3]).rem_euclid(16 / heads.f_kind()?.elt_size_in_bytes() as i64);
    if lacking == 0 || !heads.device().is_cuda() { Ok(heads) } else { heads.f_constant_pad_nd([0, lacking]) }
}

/// x + dropout(linear(dropout(relu(linear(norm(x))))))
fn feedforward(mut own: StageRun, x: &Tensor) -> Result<Tensor> {
    let normed = own.norm(x)?;
    let mut hidden = own.linear(&normed)?;
    // A mask is never negative, so it can go first. Autograd then keeps one tensor fewer.
    if let Some(mask) = own.mask(&hidden)? {
        hidden = hidden.f_mul(&mask)?;
        return residual(&mut own, x, &hidden.f_relu_()?);
    }
    residual(&mut own, x, &hidden.f_relu()?)
}

/// x + dropout(linear(y))
fn residual(own: &mut StageRun, x: &Tensor, y: &Tensor) -> Result<Tensor> {
    let y = own.linear(y)?;
    match own.mask(&y)? {
        Some(mask) => x.f_addcmul(&y, &mask),
        None => x.f_add(&y),
    }
}
