//! The steps of a stack's members. Nothing here waits for the device.

use std::sync::atomic::Ordering::Relaxed;

use netbag::Result;
use netbag::engine::Slot;
use netbag::engine::stack::{StackTraining, Steps};
use netbag::optim::{Descent, Update};
use tch::{Device, Kind, Tensor};

use super::loss::StackLoss;
use super::rows::select;
use super::{PARAMETERS, ROWS, TorchStack};
use crate::dropout::Keys;
use crate::failure::Within;
use crate::host::{upload, upload_as};
use crate::operations::Training;
use crate::update::{TensorUpdate, Vectors};

const LOSS: &str = "the loss";

pub struct Learning {
    descent: Descent,
    batch_rows: usize,
    loss: StackLoss,
    update: TensorUpdate,
    /// Each row's shift and targets.
    pub labels: Tensor,
    /// Each member's weight for each row.
    pub row_weights: Tensor,
    pub loss_sums: Tensor,
}

/// [`Steps`] on the device. Each tensor's first two axes are the members and the steps.
struct StepTensors {
    rows: Tensor,
    labels: Tensor,
    keys: Tensor,
    factors: Tensor,
}

impl Learning {
    pub fn new(training: &StackTraining, members: i64, device: Device) -> tch::Result<Self> {
        Ok(Self {
            descent: training.descent.clone(),
            batch_rows: training.batch_rows,
            loss: StackLoss::new(training, device)?,
            update: TensorUpdate::new(&training.descent.update(1, 1.0, 1.0), device)?,
            labels: Tensor::new(),
            row_weights: Tensor::new(),
            loss_sums: Tensor::f_zeros([members, 1, 1], (Kind::Double, device))?,
        })
    }

    fn upload(&self, steps: &Steps, device: Device) -> tch::Result<StepTensors> {
        let (members, count, batch_rows) =
            (self.loss_sums.size()[0], steps.count as i64, self.batch_rows as i64);
        let rows = upload_as(steps.rows.get(), Kind::Int, device)?.f_view([members, count, batch_rows])?;
        let sizes = upload_as(steps.sizes.get(), Kind::Int, device)?.f_view([members, count, 1])?;
        let is_unused = Tensor::f_arange(batch_rows, (Kind::Int, device))?.f_ge_tensor(&sizes)?;
        let weights =
            self.row_weights.f_gather(1, &rows.f_view([members, -1])?.f_to_kind(Kind::Int64)?, false)?;
        let weights = weights.f_view_as(&rows)?.f_masked_fill_(&is_unused, 0.0)?.f_unsqueeze(3)?;
        Ok(StepTensors {
            labels: Tensor::f_cat(&[weights, select(&self.labels, &rows)?], 3)?.f_transpose(2, 3)?,
            rows,
            keys: upload_as(steps.dropout_keys.get(), Kind::Int64, device)?.f_view([members, count])?,
            factors: upload(steps.factors.get(), device)?.f_view([
                members,
                count,
                -1,
                Update::FACTORS as i64,
            ])?,
        })
    }

    /// Scales the first factor, which is that of the gradient, as `Descent::clip_factor` does.
    fn clip(&self, factors: Tensor, gradient: &Tensor) -> tch::Result<Tensor> {
        let Some(most) = self.descent.gradient_clip else { return Ok(factors) };
        let factors = factors.f_mul_scalar(1.0)?;
        let mut scale = factors.f_select(2, 0)?;
        let norm = gradient
            .f_linalg_norm(2.0, 1, true, None)?
            .f_mul(&scale)?
            .f_add_scalar_(Descent::CLIP_EPSILON)?;
        // A norm that is not finite gives NaN, so that the member is seen to diverge.
        scale
            .f_mul_(&norm.f_clamp_max(most)?.f_div_(&norm)?.f_add_(&norm.f_mul_scalar(0.0)?)?)
            .map(|_| factors)
    }
}

impl TorchStack {
    pub(super) fn train(&self, steps: &Steps, taken: &mut usize, piece_rows: usize) -> Result<()> {
        let learning = self.learning()?;
        let all = learning.upload(steps, self.device).within(ROWS)?;
        let leaves = self.weights().and_then(|weights| weights.leaves()).within(PARAMETERS)?;
        while *taken < steps.count {
            ensure!(steps.verdict.load(Relaxed) == 0, Cancelled, "the job was cancelled");
            let own = |tensor: &Tensor| tensor.f_select(1, *taken as i64).within(ROWS);
            let step = StepTensors {
                rows: own(&all.rows)?,
                labels: own(&all.labels)?,
                keys: own(&all.keys)?,
                factors: own(&all.factors)?,
            };
            let sizes = Vec::from_iter(steps.sizes.get().iter().skip(*taken).step_by(steps.count).copied());
            let (losses, gradient) = self.gradient(&leaves, &step, &sizes, piece_rows)?;
            self.descend(step.factors, gradient).within("the update")?;
            let _ = learning.loss_sums.shallow_clone().f_add_(&losses).within(LOSS)?;
            *taken += 1;
        }
        Ok(())
    }

    /// Each member's sum of losses and its gradient, added up over micro-batches.
    fn gradient(
        &self,
        leaves: &[Tensor],
        step: &StepTensors,
        sizes: &[u32],
        piece_rows: usize,
    ) -> Result<(Tensor, Tensor)> {
        let (loss, outputs) = (&self.learning()?.loss, self.spec.graph.outputs() as i64);
        let rows = sizes.iter().max().map_or(1, |&most| most.max(1) as i64);
        let parts = (0..rows).step_by(piece_rows).map(|start| (start, (rows - start).min(piece_rows as i64)));
        let passes = |first_row: i64| {
            self.passes(
                leaves,
                Some(Training { keys: Keys::OnDevice(&step.keys), first_row: first_row as u64, sizes }),
            )
        };
        let forward = |(start, len)| {
            let cells = step.rows.f_narrow(1, start, len).and_then(|rows| select(&self.cells, &rows));
            let (reports, tape) =
                passes(start).forward(cells.and_then(|cells| self.inputs.expand(&cells)).within(ROWS)?)?;
            reports.f_narrow(1, 0, outputs).within(LOSS).map(|outputs| (outputs, tape))
        };
        let score = |outputs: &Tensor, (start, len)| {
            loss.score(outputs, &step.labels.f_narrow(2, start, len)?.f_to_kind(Kind::Double)?)
        };
        let (mut losses, mut gradient, mut whole_upstream) = (None, None, None);
        if loss.needs_whole_batch() && rows > piece_rows as i64 {
            let outputs = parts.clone().map(|part| Ok(forward(part)?.0)).collect::<Result<Vec<_>>>()?;
            let scored =
                Tensor::f_cat(&outputs, 2).and_then(|outputs| score(&outputs, (0, rows))).within(LOSS)?;
            (losses, whole_upstream) = (Some(scored.0), Some(scored.1));
        }
        for part @ (start, len) in parts {
            let (outputs, tape) = forward(part)?;
            let upstream = match &whole_upstream {
                Some(upstream) => upstream.f_narrow(2, start, len),
                None => {
                    score(&outputs, part).and_then(|(own, upstream)| add(&mut losses, own).map(|()| upstream))
                }
            };
            let fresh = passes(start).backward(tape, upstream.within(LOSS)?)?;
            self.arrangement.join(&fresh).and_then(|fresh| add(&mut gradient, fresh)).within(PARAMETERS)?;
        }
        Ok(losses.zip(gradient).expect("a step has a row"))
    }

    fn descend(&self, factors: Tensor, gradient: Tensor) -> tch::Result<()> {
        let learning = self.learning.as_ref().expect("only a stack that learns takes steps");
        let factors = learning.clip(factors, &gradient)?;
        let second =
            (learning.descent.optimizer.moments() == 2).then(|| self.slot(Slot::SecondMoment)).transpose()?;
        let vectors = Vectors {
            weights: self.slot(Slot::Weights)?,
            first: self.slot(Slot::FirstMoment)?,
            second,
            gradient,
        };
        learning.update.apply(&factors, &self.arrangement, vectors)
    }
}

fn add(sum: &mut Option<Tensor>, term: Tensor) -> tch::Result<()> {
    *sum = Some(match sum {
        Some(sum) => sum.f_add_(&term)?,
        None => term,
    });
    Ok(())
}
