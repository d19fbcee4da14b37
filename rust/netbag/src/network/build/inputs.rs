//! What `inputs = "auto"` adds to a network.

use std::f32::consts::PI;

use super::{Builder, Flow};
use crate::Result;
use crate::network::{Activation, Initial, Op, Parameter};

/// The numbers that `bench/accuracy.R` tunes. A saved model holds its graph, and so does not depend on them.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// The learnt scales move this much faster than the learning rate.
    pub scale_rate: f32,
    /// A periodic embedding starts with angular frequencies up to this, and has this amplitude.
    pub frequency: f32,
    pub amplitude: f32,
    /// For an MLP's weights, what multiplies the usual initial size, and the learning rate.
    pub first_layer: (f32, f32),
    pub later_layers: (f32, f32),
    pub output_layer: (f32, f32),
}

const TUNED: Tuning = Tuning {
    scale_rate: 5.0,
    frequency: 4.0,
    amplitude: 0.45,
    first_layer: (6.5, 0.12),
    later_layers: (2.5, 1.0),
    output_layer: (0.2, 1.0),
};

/// How far a curve strays at first.
const CURVE_SIZE: f32 = 0.3;

#[cfg(test)]
pub static RETUNED: std::sync::Mutex<Option<Tuning>> = std::sync::Mutex::new(None);

impl Default for Tuning {
    fn default() -> Self {
        #[cfg(test)]
        if let Some(retuned) = *crate::job::lock(&RETUNED) {
            return retuned;
        }
        TUNED
    }
}

impl Builder<'_> {
    /// Adds a periodic embedding of `size` features sin(a x + b) for each numeric input, and curves for each rank.
    /// It then scales every feature. All of these are learnt.
    pub(super) fn learnt_inputs(&mut self, mut flow: Flow, size: usize) -> Result<Flow> {
        let added = self.schema.numeric_inputs().saturating_mul(size);
        if added > 0 {
            flow = self.layer("numeric_embedding", format!("{size} for each"), &flow, |this| {
                let gain = this.vector("frequency", added, Initial::Uniform(this.tuning.frequency), 1.0)?;
                let bias = Some(this.vector("phase", added, Initial::Uniform(PI), 1.0)?);
                let features: Vec<_> = (0..added).map(|feature| feature / size).collect();
                let own = this.schema.origins();
                let origins =
                    Some(own.iter().copied().chain(features.iter().map(|&feature| own[feature])).collect());
                let repeated = this.node(Op::Select { features }, vec![flow.node], added)?;
                let angles = this.node(Op::Affine { gain, bias }, vec![repeated], added)?;
                let periodic = this.pointwise(angles, Activation::Sin, this.tuning.amplitude, 0.0)?;
                let node = this.node(Op::Concat, vec![flow.node, periodic], own.len() + added)?;
                Ok(Flow { node, origins, ..flow.clone() })
            })?;
        }
        let ranks = self.schema.ranks();
        if !ranks.is_empty() {
            flow = self.layer("curves", format!("{} for each", Op::CURVES), &flow, |this| {
                this.curves(ranks, &flow)
            })?;
        }
        self.layer("input_scale", String::new(), &flow, |this| {
            let width = this.width(flow.node);
            let gain = this.vector("gain", width, Initial::Constant(1.0), this.tuning.scale_rate)?;
            Ok(Flow {
                node: this.node(Op::Affine { gain, bias: None }, vec![flow.node], width)?,
                ..flow.clone()
            })
        })
    }

    /// Adds piecewise-linear functions of these inputs, with as many bins as any of them has between its knots.
    fn curves(&mut self, ranks: Vec<usize>, flow: &Flow) -> Result<Flow> {
        let bins = self
            .schema
            .predictors()
            .iter()
            .fold(1, |most, predictor| predictor.knots.len().max(most + 1) - 1);
        let (count, added, own) = (ranks.len(), ranks.len() * Op::CURVES, self.schema.origins());
        let before = flow.origins.iter().flat_map(|origins| origins.iter().copied());
        let origins = Some(before.chain(ranks.iter().flat_map(|&rank| [own[rank]; Op::CURVES])).collect());
        // A curve starts as a random walk, and moves as one, so neither depends on the number of bins.
        let rise = (bins as f32).sqrt().recip();
        let (initial, rate) = (Initial::Uniform(CURVE_SIZE * rise), rise);
        let weight = self.parameter("weight", vec![count, bins * Op::CURVES], initial, rate)?;
        let picked = self.node(Op::Select { features: ranks }, vec![0], count)?;
        let curves = self.node(Op::Curves { weight }, vec![picked], added)?;
        let node = self.node(Op::Concat, vec![flow.node, curves], self.width(flow.node) + added)?;
        Ok(Flow { node, origins, ..flow.clone() })
    }
}

/// Makes an MLP's first layer large and slow, so that it is the scales that choose among the
/// predictors: one number for each is much harder to overfit than one for each unit. The output starts
/// small, to make up for the large layers before it.
pub(super) fn lean_on_the_scales(parameters: &mut [Parameter], tuning: Tuning) {
    for (layer, weight) in parameters.iter_mut().filter(|parameter| parameter.decays).enumerate() {
        let (size, rate) = match layer {
            0 => tuning.first_layer,
            _ if weight.name == "output.weight" => tuning.output_layer,
            _ => tuning.later_layers,
        };
        if let Initial::Uniform(bound) = &mut weight.initial {
            *bound *= size;
        }
        weight.rate = rate;
    }
}
