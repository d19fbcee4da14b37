//! A family's loss for all the members' batches, in float64 as on the host.

use netbag::engine::stack::StackTraining;
use netbag::family::{HeldMean, Loss};
use tch::{Device, Kind, Result, Tensor};

use crate::formula::TensorFormula;

pub struct StackLoss {
    /// None for a softmax.
    formula: Option<TensorFormula>,
    held_mean: Option<(HeldMean, TensorFormula)>,
    one: Tensor,
}

impl StackLoss {
    pub fn new(training: &StackTraining, device: Device) -> Result<Self> {
        let on_device = |formula| TensorFormula::new(formula, Kind::Double, device);
        let formula = match &training.loss {
            Loss::Formula(formula) => Some(on_device(formula.clone())?),
            Loss::Softmax => None,
        };
        let held_mean =
            training.held_mean.clone().map(|held| on_device(held.statistic.clone()).map(|of| (held, of)));
        Ok(Self {
            formula,
            held_mean: held_mean.transpose()?,
            one: Tensor::f_ones([1], (Kind::Double, device))?,
        })
    }

    pub fn needs_whole_batch(&self) -> bool {
        self.held_mean.is_some()
    }

    /// Returns each member's weighted sum of losses, and its gradient for `outputs`, which has the shape
    /// (members, outputs, rows). `labels` has a weight, a shift and the targets in place of the outputs.
    pub fn score(&self, outputs: &Tensor, labels: &Tensor) -> Result<(Tensor, Tensor)> {
        let [weights, shifts, targets @ ..] = &labels.f_split(1, 1)?[..] else { unreachable!("see above") };
        // A row without weight may be padding, whose loss need not be finite.
        let is_unused = weights.f_eq(0.0)?;
        let weighted = |values: &Tensor| values.f_mul(weights)?.f_masked_fill_(&is_unused, 0.0);
        let total = |values: &Tensor| values.f_sum_dim_intlist(2, true, Kind::Double);
        let outputs = outputs.f_to_kind(Kind::Double)?;

        let Some(formula) = &self.formula else {
            let (log_shares, classes) = (outputs.f_log_softmax(1, None)?, targets[0].f_to_kind(Kind::Int64)?);
            let losses = log_shares.f_gather(1, &classes, false)?.f_neg_()?;
            let gradient = log_shares.f_exp()?.f_scatter_value_reduce_(1, &classes, -1.0, "add")?;
            return Ok((total(&weighted(&losses)?)?, weighted(&gradient)?.f_to_kind(Kind::Float)?));
        };
        let outputs = outputs.f_split(1, 1)?;
        let results = |variance_factor: &Tensor| {
            let inputs = [shifts, variance_factor].into_iter().chain(&outputs).chain(targets);
            let results = formula.evaluate(&Vec::from_iter(inputs.map(Tensor::shallow_clone)))?;
            results.iter().map(weighted).collect::<Result<Vec<_>>>()
        };
        let results = match &self.held_mean {
            None => results(&self.one)?,
            Some((held, statistic)) => {
                let statistic = statistic.evaluate(&outputs[held.output..=held.output])?;
                // A member that waits has no rows.
                let sum = total(&weighted(&statistic[0])?)?.f_clamp_min_(HeldMean::LEAST_DIVISOR)?;
                let mut results = results(&total(weights)?.f_mul_scalar_(held.target)?.f_div_(&sum)?)?;
                let own_terms = results[1 + held.output].f_mul(&statistic[0])?;
                let own_terms = own_terms.f_div(&statistic[1].f_clamp_min(HeldMean::LEAST_DIVISOR)?)?;
                let through_mean = total(&own_terms)?.f_div_(&sum)?.f_mul(&weighted(&statistic[1])?)?;
                results[1 + held.output] = results[1 + held.output].f_sub(&through_mean)?;
                results
            }
        };
        Ok((total(&results[0])?, Tensor::f_cat(&results[1..], 1)?.f_to_kind(Kind::Float)?))
    }
}
