//! Many members of one network, computed by batched operations. See `netbag::engine::stack`.
//!
//! Each slot is a matrix with a row for each member, so no member's numbers, finite or not, reach another's.

mod loss;
mod rows;
mod training;

use std::cell::OnceCell;

use netbag::Result;
use netbag::engine::stack::{Call, StackSpec};
use netbag::engine::torch::Segments;
use netbag::engine::{Slot, Spec};
use tch::{Device, Kind, Tensor};

use crate::failure::Within;
use crate::host::{download, upload, upload_as};
use crate::operations::{Operations, Training, selections};
use crate::passes::Passes;
use crate::process;
use crate::slots::{Arrangement, Vector};
use rows::{Inputs, select};
use training::Learning;

const PARAMETERS: &str = "the stacked parameters";
const ROWS: &str = "the stacked rows";

pub struct TorchStack {
    spec: Spec,
    device: Device,
    segments: Segments,
    selections: Vec<Option<Tensor>>,
    arrangement: Arrangement,
    packed: Arrangement,
    /// By [`Slot`], each made on first use.
    slots: [OnceCell<Tensor>; 5],
    inputs: Inputs,
    /// Of shape (rows, cells).
    cells: Tensor,
    learning: Option<Learning>,
}

impl TorchStack {
    pub fn new(stack: StackSpec) -> Result<Self> {
        process::use_threads(stack.spec.threads);
        let (spec, device) = (&stack.spec, process::device(&stack.spec.device)?);
        let learning =
            stack.training.as_ref().map(|training| Learning::new(training, spec.stack as i64, device));
        Ok(Self {
            device,
            segments: Segments::new(spec),
            selections: selections(&spec.graph.nodes, device).within(PARAMETERS)?,
            arrangement: Arrangement::new(&spec.graph.parameters, device),
            packed: Arrangement::packed(&spec.graph.parameters, device),
            slots: Default::default(),
            inputs: Inputs::new(&stack, device).within(ROWS)?,
            cells: Tensor::new(),
            learning: learning.transpose().within(PARAMETERS)?,
            spec: stack.spec,
        })
    }

    pub fn call(&mut self, call: Call) -> Result<()> {
        process::use_threads(self.spec.threads);
        match call {
            Call::Train { steps, taken, piece_rows } => self.train(steps, taken, piece_rows),
            Call::Report { rows, most, piece_rows, mut reports, mut losses, .. } => {
                self.report(rows.get(), most as i64, piece_rows, reports.get(), losses.get())
            }
            Call::SetRows { count, cells, targets, shifts } => {
                self.set_rows(count as i64, cells.get(), targets.get(), shifts.get()).within(ROWS)
            }
            Call::WeighRows { first, weights } => {
                let all = &self.learning()?.row_weights;
                let own = upload(weights.get(), self.device).and_then(|own| own.f_view([-1, all.size()[1]]));
                own.and_then(|own| all.f_narrow(0, first as i64, own.size()[0])?.f_copy_(&own)).within(ROWS)
            }
            Call::Write { slot, first, values } => self.write(slot, first, values.get()).within(PARAMETERS),
            Call::Read { slot, first, mut values } => self.read(slot, first, values.get()).within(PARAMETERS),
            Call::Clear { slot, first, places } => self
                .places(slot, first, places)
                .and_then(|mut own| own.f_zero_())
                .map(drop)
                .within(PARAMETERS),
            Call::TakeSnapshots { flags } => self.take_snapshots(flags.get()).within(PARAMETERS),
        }
    }

    fn learning(&self) -> Result<&Learning> {
        self.learning.as_ref().ok_or_else(|| error!(Internal, "this stack only predicts"))
    }

    fn slot(&self, slot: Slot) -> tch::Result<Tensor> {
        let (kept, shape) =
            (&self.slots[slot as usize], [self.spec.stack, self.spec.graph.parameter_count()]);
        let matrix = match kept.get() {
            Some(matrix) => matrix,
            None => Tensor::f_zeros(shape.map(|len| len as i64), (Kind::Float, self.device))
                .map(|zeros| kept.get_or_init(|| zeros))?,
        };
        Ok(matrix.shallow_clone())
    }

    fn places(&self, slot: Slot, first: usize, count: usize) -> tch::Result<Tensor> {
        self.slot(slot)?.f_narrow(0, first as i64, count as i64)
    }

    fn weights(&self) -> tch::Result<Vector> {
        self.arrangement.vector(self.slot(Slot::Weights)?)
    }

    fn passes<'a>(&'a self, parameters: &'a [Tensor], training: Option<Training<'a>>) -> Passes<'a> {
        let operations = Operations { spec: &self.spec, parameters, selections: &self.selections, training };
        Passes { graph: &self.spec.graph, segments: &self.segments, operations }
    }

    fn set_rows(&mut self, count: i64, cells: &[f32], targets: &[f32], shifts: &[f32]) -> tch::Result<()> {
        let matrix =
            |values: &[f32]| upload(values, self.device)?.f_view([count, values.len() as i64 / count]);
        if let Some(learning) = &mut self.learning {
            learning.labels = Tensor::f_cat(&[matrix(shifts)?, matrix(targets)?], 1)?;
            learning.row_weights =
                Tensor::f_zeros([self.spec.stack as i64, count], (Kind::Float, self.device))?;
        }
        matrix(cells).map(|cells| self.cells = cells)
    }

    fn write(&self, slot: Slot, first: usize, values: &[f32]) -> tch::Result<()> {
        let count = values.len() / self.spec.graph.parameter_count();
        let packed = self.packed.vector(upload(values, self.device)?.f_view([count as i64, -1])?)?;
        self.places(slot, first, count)?.f_copy_(&self.arrangement.join(&packed.parts)?)
    }

    fn read(&self, slot: Slot, first: usize, values: &mut [f32]) -> tch::Result<()> {
        let own = self.places(slot, first, values.len() / self.spec.graph.parameter_count())?;
        download(&self.packed.join(&self.arrangement.vector(own)?.parts)?, values)
    }

    fn take_snapshots(&self, flags: &[u32]) -> tch::Result<()> {
        let is_taken = upload_as(flags, Kind::Int, self.device)?.f_ne(0)?.f_unsqueeze(1)?;
        let snapshots = self.slot(Slot::Snapshot)?;
        self.slot(Slot::Weights)?.f_where_self_out(&snapshots, &is_taken, &snapshots).map(drop)
    }

    fn report(
        &self,
        rows: &[u32],
        most: i64,
        piece_rows: usize,
        reports: &mut [f32],
        losses: &mut [f64],
    ) -> Result<()> {
        let (members, weights) = (self.spec.stack as i64, self.weights().within(PARAMETERS)?);
        let positions =
            (!rows.is_empty()).then(|| upload_as(rows, Kind::Int, self.device)?.f_view([members, most]));
        let positions = positions.transpose().within(ROWS)?;
        let inputs = |start, len| match &positions {
            Some(positions) => self.inputs.expand(&select(&self.cells, &positions.f_narrow(1, start, len)?)?),
            None => self
                .inputs
                .expand(&self.cells.f_narrow(0, start, len)?.f_unsqueeze(0)?)?
                .f_expand([members, -1, -1], false),
        };
        let mut parts = Vec::new();
        for start in (0..most).step_by(piece_rows) {
            let inputs = inputs(start, (most - start).min(piece_rows as i64)).within(ROWS)?;
            parts.push(self.passes(&weights.parts, None).forward(inputs)?.0.f_transpose(1, 2).within(ROWS)?);
        }
        self.download(&parts, reports, losses).within("the reports")
    }

    /// The losses go with the reports, as pairs of floats, so that the host waits once.
    fn download(&self, parts: &[Tensor], reports: &mut [f32], losses: &mut [f64]) -> tch::Result<()> {
        let mut all =
            Vec::from_iter((!parts.is_empty()).then(|| Tensor::f_cat(parts, 1)?.f_view(-1)).transpose()?);
        let Some(learning) = &self.learning else { return download(&all[0], reports) };
        all.push(learning.loss_sums.f_view(-1)?.f_view_dtype(Kind::Float)?);
        let mut floats = vec![0.0; reports.len() + 2 * losses.len()];
        download(&Tensor::f_cat(&all, 0)?, &mut floats)?;
        let (own_reports, own_losses) = floats.split_at(reports.len());
        reports.copy_from_slice(own_reports);
        bytemuck::cast_slice_mut(losses).copy_from_slice(own_losses);
        learning.loss_sums.shallow_clone().f_zero_().map(drop)
    }
}
