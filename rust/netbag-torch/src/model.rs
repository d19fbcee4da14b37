//! One network on libtorch. Its methods mean what those of `netbag::engine::Model` do.

use netbag::Result;
use netbag::engine::sequences::{MicroBatch, Outputs, Task};
use netbag::engine::torch::Segments;
use netbag::engine::{Noise, Pass, Slot, Spec};
use netbag::optim::Update;
use tch::{Device, Tensor};

use crate::dropout::Keys;
use crate::failure::Within;
use crate::host;
use crate::operations::{Operations, Training, selections};
use crate::passes::{Passes, Tape};
use crate::process;
use crate::sequence;
use crate::slots::{Arrangement, Vector};
use crate::update::{self, Vectors};

const PARAMETERS: &str = "the parameters";

pub struct TorchModel {
    pub spec: Spec,
    device: Device,
    segments: Segments,
    selections: Vec<Option<Tensor>>,
    arrangement: Arrangement,
    /// By [`Slot`]. Those that a step does not need are made on first use.
    slots: [Option<Vector>; 5],
    /// The weights, for autograd.
    leaves: Vec<Tensor>,
    /// A copy of the weights last lent. BLAS may round by alignment, so they are not read where they lie.
    lent: Option<Vector>,
    tape: Option<(Noise, Tape)>,
    decoding: Option<sequence::Cache>,
}

impl TorchModel {
    pub fn new(spec: Spec) -> Result<Self> {
        process::use_threads(spec.threads);
        let device = process::device(&spec.device)?;
        let arrangement = Arrangement::new(&spec.graph.parameters, device);
        let mut slots: [Option<Vector>; 5] = Default::default();
        for slot in &mut slots[..spec.optimizer.map_or(0, |optimizer| 2 + optimizer.moments())] {
            arrangement.fill(slot).within(PARAMETERS)?;
        }
        let leaves = slots[Slot::Weights as usize].as_ref().map_or(Ok(Vec::new()), Vector::leaves);
        Ok(Self {
            device,
            segments: Segments::new(&spec),
            selections: selections(&spec.graph.nodes, device).within(PARAMETERS)?,
            arrangement,
            slots,
            leaves: leaves.within(PARAMETERS)?,
            lent: None,
            tape: None,
            decoding: None,
            spec,
        })
    }

    fn passes<'a>(&'a self, parameters: &'a [Tensor], noise: Option<Noise>) -> Passes<'a> {
        let training =
            noise.map(|Noise { key, first_row }| Training { keys: Keys::One(key), first_row, sizes: &[] });
        let operations = Operations { spec: &self.spec, parameters, selections: &self.selections, training };
        Passes { graph: &self.spec.graph, segments: &self.segments, operations }
    }

    /// The rows of `values` are `stride` floats apart.
    pub fn forward(&mut self, values: &[f32], stride: usize, pass: Pass, reports: &mut [f32]) -> Result<()> {
        self.tape = None;
        if let Pass::Lent(weights) = pass {
            self.arrangement.fill(&mut self.lent).and_then(|lent| lent.write(weights)).within(PARAMETERS)?;
        }
        let noise = if let Pass::Train(noise) = pass { Some(noise) } else { None };
        let passes = match (pass, &self.lent) {
            (Pass::Lent(_), Some(lent)) => self.passes(&lent.parts, None),
            _ => self.passes(&self.leaves, noise),
        };
        let input = host::from_rows(values, passes.graph.inputs(), stride, self.device);
        let (reported, tape) = passes.forward(input.within(passes.place(0, "forward"))?)?;
        reported
            .f_tr()
            .and_then(|by_row| host::download(&by_row, reports))
            .within(passes.at_output("forward"))?;
        self.tape = noise.zip(Some(tape));
        Ok(())
    }

    pub fn backward(
        &mut self,
        output_gradient: &[f32],
        accumulate: bool,
        then: Option<&Update>,
    ) -> Result<()> {
        let Some((noise, tape)) = self.tape.take() else {
            bail!(Internal, "a backward pass must follow a forward pass in training")
        };
        let (passes, outputs) = (self.passes(&self.leaves, Some(noise)), self.spec.graph.outputs());
        let upstream = host::from_rows(output_gradient, outputs, outputs, self.device);
        let fresh = passes.backward(tape, upstream.within(passes.at_output("backward"))?)?;
        // An update on a device allocates. If that fails the micro-batch is tried again, and must not count twice.
        let may_fail = accumulate && then.is_some() && self.device != Device::Cpu;
        let gradient = self.slot(Slot::Gradient)?;
        let earlier = may_fail.then(|| gradient.flat.f_mul_scalar(1.0)).transpose().within(PARAMETERS)?;
        self.keep_gradient(fresh, accumulate)?;
        let updated = then.map_or(Ok(()), |update| self.update(update));
        if let (Err(_), Some(earlier)) = (&updated, earlier) {
            self.slot(Slot::Gradient)?.flat.f_copy_(&earlier).within(PARAMETERS)?;
        }
        updated
    }

    pub fn sequences(&mut self, micro_batch: &MicroBatch, outputs: Outputs) -> Result<()> {
        let weights = self.arrangement.fill(&mut self.slots[Slot::Weights as usize]).within(PARAMETERS)?;
        let parameters = if micro_batch.task == Task::Learn { &self.leaves } else { &weights.parts };
        let passes = sequence::Passes::new(&self.spec, parameters, micro_batch, self.device)?;
        let fresh = passes.run(outputs, &mut self.decoding)?;
        if micro_batch.task == Task::Learn {
            self.keep_gradient(fresh, micro_batch.accumulate)
        } else {
            Ok(())
        }
    }

    /// Allocates nothing, so it cannot fail half way.
    fn keep_gradient(&mut self, fresh: Vec<Tensor>, accumulate: bool) -> Result<()> {
        for (part, fresh) in self.slot(Slot::Gradient)?.parts.iter_mut().zip(fresh) {
            if accumulate { part.f_add_(&fresh).map(drop) } else { part.f_copy_(&fresh) }
                .within(PARAMETERS)?;
        }
        Ok(())
    }

    pub fn gradient_norm(&mut self) -> Result<f64> {
        let gradient = &self.slot(Slot::Gradient)?.flat;
        gradient.f_dot(gradient).and_then(|sum| sum.f_double_value(&[])).map(f64::sqrt).within(PARAMETERS)
    }

    pub fn update(&mut self, update: &Update) -> Result<()> {
        let flats = self.slots.each_ref().map(|slot| slot.as_ref().map(|vector| vector.flat.shallow_clone()));
        let [Some(weights), Some(gradient), Some(first), second, _] = flats else {
            bail!(Internal, "a model without an optimiser cannot be updated")
        };
        update::apply(update, &self.arrangement, Vectors { weights, first, second, gradient })
            .within("the update")
    }

    fn slot(&mut self, slot: Slot) -> Result<&mut Vector> {
        self.arrangement.fill(&mut self.slots[slot as usize]).within(PARAMETERS)
    }

    pub fn read(&mut self, slot: Slot, values: &mut [f32]) -> Result<()> {
        self.slot(slot)?.read(values).within(PARAMETERS)
    }

    pub fn write(&mut self, slot: Slot, values: Option<&[f32]>) -> Result<()> {
        self.slot(slot)?.write_or_clear(values).within(PARAMETERS)
    }

    pub fn take_snapshot(&mut self) -> Result<()> {
        let weights = self.slot(Slot::Weights)?.flat.shallow_clone();
        self.slot(Slot::Snapshot)?.flat.f_copy_(&weights).within(PARAMETERS)
    }

    pub fn release_batch(&mut self) {
        (self.tape, self.lent, self.decoding) = (None, None, None);
        process::return_memory();
    }
}
