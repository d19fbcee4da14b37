//! The multiplicative LSTM over a window, with a backward pass of its own.
//!
//!     m = (Wmx x) (Wmh h)      i, f, o, u = σ, σ, σ, tanh of (Wgx x + Wgm m + b)
//!     c = f c + i u            h = o tanh(c)
//!
//! Autograd would add to each matrix's gradient at every position. Here many positions share one product.
//! A position's values have the shape (features, rows), in which a product reads the weights where they lie.

use tch::{Kind, Result, Tensor};

use super::context::{Context, StageRun};
use super::product::{add_product, product};
use crate::host::upload;

/// The positions whose gradients are gathered for one product.
const CHUNK: i64 = 16;

/// For each position that is kept, of shape (positions, features, rows).
pub struct Tape {
    /// h and c as the position received them.
    hidden: Tensor,
    cell: Tensor,
    /// Wmx x, Wmh h and their product.
    input_factor: Tensor,
    hidden_factor: Tensor,
    mixed: Tensor,
    gates: Tensor,
    /// tanh(c)
    squashed: Tensor,
}

/// What the cell computes from: x of shape (positions, embedding, rows), Wmx, Wmh, Wgx, Wgm and b.
pub fn operands(mut own: StageRun, weight_norm: bool) -> Result<Vec<Tensor>> {
    let embedded = Tensor::f_embedding(own.matrix(), &own.context.inputs, -1, false, false)?;
    let mut all = vec![embedded.f_permute([1, 2, 0])?.f_contiguous()?];
    all.extend((0..5).map(|_| own.matrix().shallow_clone()));
    for matrix in all[1..5].iter_mut().filter(|_| weight_norm) {
        *matrix = Tensor::f_internal_weight_norm(matrix, own.matrix(), 0)?;
    }
    Ok(all)
}

/// For each position, 0 in the rows where a text starts and 1 in the others.
fn keeps(context: &Context) -> Result<Tensor> {
    context.inputs.f_tr()?.f_ne(context.boundary)?.f_to_kind(Kind::Float)?.f_contiguous()
}

fn each_gate(gates: &Tensor) -> Result<[Tensor; 4]> {
    Ok(gates.f_chunk(4, 0)?.try_into().expect("there are four gates"))
}

/// Returns h at each position. `state` becomes each row's h and c after its last input.
pub fn forward(
    context: &Context,
    operands: &[Tensor],
    state: &mut Tensor,
    learns: bool,
) -> Result<(Tensor, Option<Tape>)> {
    let _unrecorded = tch::no_grad_guard();
    let (x, bias, keeps) = (&operands[0], &operands[5], keeps(context)?);
    let [wmx, wmh, wgx, wgm] = [1, 2, 3, 4].map(|at| operands[at].f_to_kind(context.kind));
    let (wmx, wmh, wgx, wgm) = (wmx?, wmh?, wgx?, wgm?);
    let ((positions, _, rows), units) = (x.size3()?, wmh.size()[0]);
    let room =
        |positions, features| Tensor::f_empty([positions, features, rows], (Kind::Float, context.device));
    let kept = |features| room(if learns { positions } else { 1 }, features);
    let tape = Tape {
        hidden: kept(units)?,
        cell: kept(units)?,
        input_factor: kept(units)?,
        hidden_factor: kept(units)?,
        mixed: kept(units)?,
        gates: kept(4 * units)?,
        squashed: kept(units)?,
    };
    let (running, results) = (state.f_tr()?.f_mul_scalar(1.0)?.f_contiguous()?, room(positions, units)?);
    let (hidden, mut cell) = (running.f_narrow(0, 0, units)?, running.f_narrow(0, units, units)?);
    for position in 0..positions {
        let here = |kept: &Tensor| kept.f_select(0, if learns { position } else { 0 });
        let (x, keep) = (x.f_select(0, position)?, keeps.f_select(0, position)?);
        let hidden_before = hidden.f_mul_out(&here(&tape.hidden)?, &keep)?;
        let cell_before = cell.f_mul_out(&here(&tape.cell)?, &keep)?;
        let input_factor = product(here(&tape.input_factor)?, &wmx, &x)?;
        let hidden_factor = product(here(&tape.hidden_factor)?, &wmh, &hidden_before)?;
        let mixed = input_factor.f_mul_out(&here(&tape.mixed)?, &hidden_factor)?;
        let mut gates = here(&tape.gates)?;
        gates.f_copy_(bias)?;
        let gates = add_product(add_product(gates, &wgx, &x)?, &wgm, &mixed)?;
        let [input, forget, output, mut update] = each_gate(&gates)?;
        let _ = (gates.f_narrow(0, 0, 3 * units)?.f_sigmoid_()?, update.f_tanh_()?);
        let _ = forget.f_mul_out(&cell, &cell_before)?;
        let squashed = cell.f_addcmul_(&input, &update)?.f_tanh_out(&here(&tape.squashed)?)?;
        results.f_select(0, position)?.f_copy_(&output.f_mul_out(&hidden, &squashed)?)?;
        let ending = Vec::from_iter((0..rows).filter(|&row| context.lengths[row as usize] == position + 1));
        if !ending.is_empty() {
            let ending = upload(&ending, context.device)?;
            let _ = state.f_index_copy_(0, &ending, &running.f_index_select(1, &ending)?.f_tr()?)?;
        }
    }
    Ok((results.f_permute([2, 0, 1])?.f_contiguous()?, learns.then_some(tape)))
}

/// The gradients of the operands, from that of h at each position. None flows to the state before the window.
pub fn backward(
    context: &Context,
    operands: &[Tensor],
    tape: Tape,
    upstream: &Tensor,
) -> Result<Vec<Tensor>> {
    let _unrecorded = tch::no_grad_guard();
    let (upstream, keeps) = (upstream.f_permute([1, 2, 0])?.f_contiguous()?, keeps(context)?);
    let [wmh, wgm] = [2, 4].map(|at| operands[at].f_tr()?.f_to_kind(context.kind)?.f_contiguous());
    let (wmh, wgm, (positions, units, _)) = (wmh?, wgm?, upstream.size3()?);
    let mut gradients = operands.iter().map(Tensor::f_zeros_like).collect::<Result<Vec<_>>>()?;
    let like = |kept: &Tensor| kept.f_select(0, 0)?.f_zeros_like();
    let (mut of_hidden, mut of_cell) = (like(&tape.hidden)?, like(&tape.hidden)?);
    let (scratch, of_gates) = (like(&tape.hidden)?, like(&tape.gates)?);
    let [of_input, of_forget, of_output, of_update] = each_gate(&of_gates)?;
    for position in (0..positions).rev() {
        let here = |kept: &Tensor| kept.f_select(0, position);
        let (gates, squashed) = (here(&tape.gates)?, here(&tape.squashed)?);
        let [input, forget, output, update] = each_gate(&gates)?;
        let _ = of_hidden.f_add_(&here(&upstream)?)?.f_mul_out(&of_output, &squashed)?;
        let through = Tensor::f_tanh_backward_grad_input(&scratch, &of_hidden, &squashed)?;
        let _ = of_cell.f_addcmul_(&through, &output)?;
        for (slope, factor) in [(&of_input, &update), (&of_forget, &here(&tape.cell)?), (&of_update, &input)]
        {
            let _ = of_cell.f_mul_out(slope, factor)?;
        }
        let _ = of_cell.f_mul_(&forget)?;
        // From here on, each kept value is overwritten with the gradient of the product that it came from.
        let sigmoids = gates.f_narrow(0, 0, 3 * units)?;
        let _ = Tensor::f_sigmoid_backward_grad_input(
            &sigmoids,
            &of_gates.f_narrow(0, 0, 3 * units)?,
            &sigmoids,
        )?;
        let _ = Tensor::f_tanh_backward_grad_input(&update, &of_update, &update)?;
        let of_mixed = product(scratch.shallow_clone(), &wgm, &gates)?;
        // The two factors change places: each one's gradient is the other's value times that of their product.
        let of_hidden_factor = here(&tape.input_factor)?.f_mul_(&of_mixed)?;
        let _ = here(&tape.hidden_factor)?.f_mul_(&of_mixed)?;
        of_hidden = product(of_hidden, &wmh, &of_hidden_factor)?;
        if context.has_boundary[position as usize] {
            let _ = (of_hidden.f_mul_(&here(&keeps)?)?, of_cell.f_mul_(&here(&keeps)?)?);
        }
        if position % CHUNK == 0 {
            gather(&tape, operands, &mut gradients, position..positions.min(position + CHUNK), context.kind)?;
        }
    }
    Ok(gradients)
}

/// Adds to the gradients what some positions give, once the tape holds their products' gradients.
fn gather(
    tape: &Tape,
    operands: &[Tensor],
    gradients: &mut [Tensor],
    at: std::ops::Range<i64>,
    kind: Kind,
) -> Result<()> {
    let chunk = |kept: &Tensor| kept.f_narrow(0, at.start, at.end - at.start)?.f_transpose(0, 1);
    let side_by_side = |kept: &Tensor| chunk(kept)?.f_flatten(1, 2)?.f_to_kind(kind);
    let (x, of_gates) = (side_by_side(&operands[0])?, side_by_side(&tape.gates)?);
    let (of_input_factor, of_hidden_factor) =
        (side_by_side(&tape.hidden_factor)?, side_by_side(&tape.input_factor)?);
    let (hidden, mixed) = (side_by_side(&tape.hidden)?, side_by_side(&tape.mixed)?);
    let products =
        [(&of_input_factor, &x), (&of_hidden_factor, &hidden), (&of_gates, &x), (&of_gates, &mixed)];
    for (gradient, (slopes, values)) in gradients[1..].iter().zip(products) {
        let _ = add_product(gradient.shallow_clone(), slopes, &values.f_tr()?)?;
    }
    let _ = gradients[5].f_add_(&of_gates.f_sum_dim_intlist(1, true, Kind::Float)?)?;
    let back = |at: usize, slopes: &Tensor| operands[at].f_tr()?.f_to_kind(kind)?.f_mm(slopes);
    let mut of_x = chunk(&gradients[0])?;
    let sum = back(1, &of_input_factor)?.f_add(&back(3, &of_gates)?)?;
    of_x.f_copy_(&sum.f_view(of_x.size().as_slice())?)
}
