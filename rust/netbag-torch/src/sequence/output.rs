//! The last stage, with the loss: the log probabilities of the next token.

use netbag::engine::sequences::{PADDING, output_chunk};
use tch::{Kind, Result, Tensor};

use super::context::StageRun;

/// For each row of `hidden`, the log probability of every token.
pub fn distribution(mut own: StageRun, hidden: &Tensor) -> Result<Tensor> {
    let _unrecorded = tch::no_grad_guard();
    own.linear(hidden)?.f_log_softmax(-1, Kind::Float)
}

/// The sum of `hidden` over each row's real positions.
pub fn pooled(own: StageRun, hidden: &Tensor) -> Result<Tensor> {
    own.context.targets.f_ne(PADDING)?.f_to_kind(Kind::Float)?.f_unsqueeze(1)?.f_bmm(hidden)
}

/// The log probability of each target. With `learns`, also the gradients of minus their sum: for `hidden`, the
/// weight and the bias. It goes by chunks of positions, so that a large vocabulary does not multiply the memory.
pub fn score(own: StageRun, hidden: &Tensor, learns: bool) -> Result<(Tensor, Vec<Tensor>)> {
    let _unrecorded = tch::no_grad_guard();
    let (weight, kind) = (&own.parameters[0], own.context.kind);
    let (rows, targets) = (hidden.f_flatten(0, 1)?, own.context.targets.f_view([-1, 1])?);
    let chunk = output_chunk(weight.size()[0] as usize) as i64;
    let gradients =
        [hidden, weight, &own.parameters[1]].into_iter().filter(|_| learns).map(Tensor::f_zeros_like);
    let (mut gradients, mut scores) = (gradients.collect::<Result<Vec<_>>>()?, Vec::new());
    for (at, (rows, targets)) in rows.f_split(chunk, 0)?.iter().zip(targets.f_split(chunk, 0)?).enumerate() {
        let mut logs = distribution(StageRun::new(own.context, own.parameters, own.node, 0.0), rows)?;
        let (is_padding, targets) = (targets.f_eq(PADDING)?, targets.f_clamp_min(0)?);
        scores.push(logs.f_gather(1, &targets, false)?);
        if let [of_hidden, of_weight, of_bias] = &mut gradients[..] {
            // The slope of a logit is its probability, less 1 for the target.
            let mut slopes = logs.f_exp_()?.f_scatter_value_reduce_(1, &targets, -1.0, "add")?;
            let slopes = slopes.f_masked_fill_(&is_padding, 0.0)?;
            let _ = of_bias.f_add_(&slopes.f_sum_dim_intlist(0, false, Kind::Float)?.f_view([-1, 1])?)?;
            let slopes = slopes.f_to_kind(kind)?;
            let _ = of_weight.f_add_(&slopes.f_tr()?.f_mm(&rows.f_to_kind(kind)?)?)?;
            let mut own_rows =
                of_hidden.f_flatten(0, 1)?.f_narrow(0, at as i64 * chunk, targets.size()[0])?;
            own_rows.f_copy_(&slopes.f_mm(&weight.f_to_kind(kind)?)?)?;
        }
    }
    Ok((Tensor::f_cat(&scores, 0)?, gradients))
}
