//! Each operation of the graph, on tensors of shape (width, rows) or (members, width, rows). Autograd
//! supplies the derivatives.

use netbag::engine::Spec;
use netbag::network::{Activation, Node, Op};
use tch::{Device, Kind, Result, Tensor};

use crate::dropout::Keys;
use crate::host::upload;
use crate::low_rank::low_rank;
use crate::precision;

const FEATURES: i64 = -2;

#[derive(Clone, Copy)]
pub struct Training<'a> {
    pub keys: Keys<'a>,
    /// Where this micro-batch starts in its batch.
    pub first_row: u64,
    /// The rows of each stacked member's batch. Any further rows of a tensor are padding.
    pub sizes: &'a [u32],
}

/// What a node needs besides its inputs.
pub struct Operations<'a> {
    pub spec: &'a Spec,
    pub parameters: &'a [Tensor],
    /// For each node that selects, its features.
    pub selections: &'a [Option<Tensor>],
    pub training: Option<Training<'a>>,
}

pub fn selections(nodes: &[Node], device: Device) -> Result<Vec<Option<Tensor>>> {
    let selection = |node: &Node| {
        let Op::Select { features } = &node.op else { return Ok(None) };
        let features: Vec<i64> = features.iter().map(|&feature| feature as i64).collect();
        upload(&features, device).map(Some)
    };
    nodes.iter().map(selection).collect()
}

impl Operations<'_> {
    /// The value of `node`, which is at position `at` in its graph.
    pub fn compute(&self, at: usize, node: &Node, inputs: &[&Tensor]) -> Result<Tensor> {
        let (x, parameters) = (inputs[0], self.parameters);
        match node.op {
            Op::Input => Ok(x.shallow_clone()),
            Op::Select { .. } => {
                x.f_index_select(FEATURES, self.selections[at].as_ref().expect("made with the model"))
            }
            Op::Dense { weight, bias } => {
                let kind = precision::kind(self.spec.precision_of(node));
                dense(x, &parameters[weight], bias.map(|bias| &parameters[bias]), kind)
            }
            Op::Affine { gain, bias: Some(bias) } => x.f_mul(&parameters[gain])?.f_add_(&parameters[bias]),
            Op::Affine { gain, bias: None } => x.f_mul(&parameters[gain]),
            Op::Pointwise { activation, scale, dropout } => {
                let y = activate(activation, x)?;
                if let Some(Training { keys, first_row, .. }) = self.training.filter(|_| dropout > 0.0) {
                    y.f_mul(&keys.masks(at, dropout, scale, first_row, x)?)
                } else if scale == 1.0 {
                    Ok(y)
                } else {
                    y.f_mul_scalar(f64::from(scale))
                }
            }
            Op::Curves { weight } => curves(x, &parameters[weight]),
            Op::Normalize => normalize(x),
            Op::Sum => inputs[1..].iter().try_fold(x.shallow_clone(), |sum, term| sum.f_add(term)),
            Op::Product => x.f_mul(inputs[1]),
            Op::Concat => Tensor::f_cat(inputs, FEATURES),
            Op::LowRank { rank } => {
                self.training.map_or(Ok(x.shallow_clone()), |training| each_low_rank(x, rank, training.sizes))
            }
            Op::Sequence { .. } => unreachable!("a stage is not an operation on a table"),
        }
    }
}

/// The block couples rows, so it must see no padding.
fn each_low_rank(x: &Tensor, rank: usize, sizes: &[u32]) -> Result<Tensor> {
    let Ok((.., padded)) = x.size3() else { return low_rank(x, rank) };
    let each = x.f_unbind(0)?.into_iter().zip(sizes).map(|(own, &rows)| {
        low_rank(&own.f_narrow(1, 0, rows.into())?, rank)?.f_constant_pad_nd([0, padded - i64::from(rows)])
    });
    Tensor::f_stack(&each.collect::<Result<Vec<_>>>()?, 0)
}

/// W x + b, in float32 but for the product, which is in `kind`.
fn dense(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>, kind: Kind) -> Result<Tensor> {
    let product = || weight.f_to_kind(kind)?.f_matmul(&x.f_to_kind(kind)?);
    match (bias, kind, x.dim()) {
        (Some(bias), Kind::Float, 2) => bias.f_addmm(weight, x),
        (Some(bias), Kind::Float, _) => bias.f_baddbmm(weight, x, 1, 1),
        (Some(bias), ..) => product()?.f_add(bias),
        (None, ..) => product()?.f_to_kind(Kind::Float),
    }
}

/// A look-up in the running sums of the weights.
fn curves(x: &Tensor, weight: &Tensor) -> Result<Tensor> {
    // Each curve's rises, and each row's place, along the last axis.
    let rises = weight.f_unflatten(-1, [-1, Op::CURVES as i64])?.f_transpose(-1, -2)?;
    let mut shape = rises.size();
    let (bins, rows) = (shape.pop().expect("it has axes") as f64, x.size()[x.dim() - 1]);
    shape.push(rows);
    let positions = x.f_unsqueeze(-2)?.f_add_scalar(1.0)?.f_mul_scalar(0.5 * bins)?;
    let bin = positions.f_floor()?.f_clamp(0.0, bins - 1.0)?;
    let (ramps, bin) = (positions.f_sub(&bin)?, bin.f_to_kind(Kind::Int64)?.f_expand(shape, false)?);
    let middles = rises.f_cumsum(-1, Kind::Float)?.f_sub(&rises.f_mul_scalar(0.5)?)?;
    let centred = middles.f_sub(&middles.f_mean_dim(-1, true, Kind::Float)?)?;
    let from_middle = rises.f_gather(-1, &bin, false)?.f_mul(&ramps.f_sub_scalar(0.5)?)?;
    centred.f_gather(-1, &bin, false)?.f_add(&from_middle)?.f_flatten(-3, -2)
}

/// A batch norm standardises each column, so each row of data, of any member, becomes a column.
fn normalize(x: &Tensor) -> Result<Tensor> {
    let (none, epsilon) = (None::<&Tensor>, f64::from(Op::NORMALIZE_EPSILON));
    let by_feature = x.f_transpose(0, FEATURES)?;
    let columns = by_feature.f_flatten(1, -1)?;
    let (normalized, ..) = columns.f_native_batch_norm(none, none, none, none, true, 0.0, epsilon)?;
    normalized.f_reshape_as(&by_feature)?.f_transpose(0, FEATURES)
}

fn activate(activation: Activation, x: &Tensor) -> Result<Tensor> {
    match activation {
        Activation::Relu => x.f_relu(),
        Activation::Selu => x.f_selu(),
        Activation::Elu => x.f_elu(),
        Activation::Gelu => x.f_gelu("none"),
        Activation::Silu => x.f_silu(),
        Activation::Mish => x.f_mish(),
        Activation::Tanh => x.f_tanh(),
        Activation::Sigmoid => x.f_sigmoid(),
        Activation::Softplus => x.f_softplus(),
        Activation::Abs => x.f_abs(),
        Activation::Sin => x.f_sin(),
        Activation::Linear => Ok(x.shallow_clone()),
    }
}
