//! The few operations that every block comes down to, and the layout of their parameters.

use serde::{Deserialize, Serialize};

use super::sequence::Stage;
use crate::rng::{MemberId, Purpose};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    Relu,
    Selu,
    Elu,
    /// The exact form, x Φ(x).
    Gelu,
    Silu,
    Mish,
    Tanh,
    Sigmoid,
    Softplus,
    Abs,
    Sin,
    Linear,
}

/// Inputs are positions of earlier nodes; weights, gains and biases are positions among the parameters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Op {
    /// The batch. It is always node 0.
    Input,
    /// y[j] = x[features[j]]
    Select {
        features: Vec<usize>,
    },
    /// y = W x + b, with W of shape (width, input width).
    Dense {
        weight: usize,
        bias: Option<usize>,
    },
    /// y[j] = gain[j] x[j] + bias[j]
    Affine {
        gain: usize,
        bias: Option<usize>,
    },
    /// [`Op::CURVES`] piecewise-linear functions of each input, which lies in [-1, 1] and takes no gradient. With B
    /// equal bins, and W of shape (input width, 4 B), y[4 j + k] = Σ W[j, 4 b + k] (ramp_b(x[j]) - the mean of ramp_b).
    /// A ramp is 0 below its bin, 1 above it, and linear within.
    Curves {
        weight: usize,
    },
    /// y = scale f(x), and in training, times mask / (1 - dropout).
    Pointwise {
        activation: Activation,
        scale: f32,
        dropout: f32,
    },
    /// y = (x - mean) / sqrt(variance + NORMALIZE_EPSILON), over the features of each row.
    Normalize,
    Sum,
    /// The product of exactly two inputs.
    Product,
    Concat,
    /// In training, the best approximation of the batch of this rank. Otherwise y = x.
    LowRank {
        rank: usize,
    },
    /// A stage of a sequence network, with the start and the end of its parameters.
    Sequence {
        stage: Stage,
        parameters: (usize, usize),
        dropout: f32,
    },
}

impl Op {
    pub const NORMALIZE_EPSILON: f32 = 1e-5;
    pub const CURVES: usize = 4;
    pub const MOST_BINS: usize = 256;

    /// Whether a row's result in training depends on the other rows of its batch.
    pub fn couples_rows(&self) -> bool {
        matches!(self, Self::LowRank { .. })
    }

    pub fn parameters(&self) -> impl Iterator<Item = usize> + use<> {
        let (run, bias) = match *self {
            Self::Dense { weight: first, bias } | Self::Affine { gain: first, bias } => {
                (first..first + 1, bias)
            }
            Self::Curves { weight } => (weight..weight + 1, None),
            Self::Sequence { parameters: (start, end), .. } => (start..end, None),
            _ => (0..0, None),
        };
        run.chain(bias)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    /// The block that it belongs to, for messages and plans.
    pub block: String,
    pub op: Op,
    pub inputs: Vec<usize>,
    pub width: usize,
    /// Whether a parameter lies at or before it, so that it needs a gradient.
    pub learns: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Initial {
    Constant(f32),
    /// Uniform within this distance of zero.
    Uniform(f32),
}

/// A matrix, stored row by row. A vector is one row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    /// (outputs, inputs) for a weight, as in PyTorch, and (length) for a vector.
    pub shape: Vec<usize>,
    pub initial: Initial,
    /// Whether `penalty` applies: to weights, but not to biases and gains.
    pub decays: bool,
    /// Multiplies the learning rate.
    pub rate: f32,
}

impl Parameter {
    pub fn rows(&self) -> usize {
        if self.shape.len() == 2 { self.shape[0] } else { 1 }
    }

    pub fn columns(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    /// Equal for parameters that an update treats alike.
    pub fn treatment(&self) -> (bool, u32) {
        (!self.decays, self.rate.to_bits())
    }

    pub fn size(&self) -> usize {
        self.rows() * self.columns()
    }
}

/// The part that a named output plays in an additive model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// One of the terms that add up to the prediction.
    Component,
    /// In a component that is a product, the factor that depends on the group's own columns.
    State,
    /// The other factor, which is never negative.
    Coefficient,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Term {
    pub group: String,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Graph {
    /// Each after its inputs.
    pub nodes: Vec<Node>,
    pub parameters: Vec<Parameter>,
    /// The nodes that a forward pass hands back, side by side: the output, which alone takes a
    /// gradient, and then one of width 1 for each of `terms`.
    pub reported: Vec<usize>,
    pub terms: Vec<Term>,
    /// The last hidden layers: the nodes that feed the output layers.
    pub hidden: Vec<usize>,
}

impl Graph {
    /// A graph that is only its input.
    pub(super) fn of_input(width: usize) -> Self {
        let input = Node { block: "input".into(), op: Op::Input, inputs: Vec::new(), width, learns: false };
        let (parameters, terms, hidden) = Default::default();
        Self { nodes: vec![input], parameters, reported: vec![0], terms, hidden }
    }

    pub fn inputs(&self) -> usize {
        self.nodes[0].width
    }

    pub fn outputs(&self) -> usize {
        self.nodes[self.reported[0]].width
    }

    /// The numbers that a forward pass hands back for each row.
    pub fn report_width(&self) -> usize {
        self.reported.iter().map(|&node| self.nodes[node].width).sum()
    }

    pub fn parameter_count(&self) -> usize {
        self.parameters.iter().map(Parameter::size).sum()
    }

    /// About the multiply-adds of a forward pass over one row.
    pub fn work(&self) -> usize {
        self.parameter_count() + self.nodes.iter().map(|node| node.width).sum::<usize>()
    }

    /// Whether a pass over this many rows takes well under a millisecond, and so is not worth waking a pool for.
    pub fn is_short(&self, rows: usize) -> bool {
        rows.max(crate::memory::LINE).saturating_mul(self.work()) < 1 << 23
    }

    /// The first node that couples the rows of a batch.
    pub fn coupling_node(&self) -> Option<&Node> {
        self.nodes.iter().find(|node| node.op.couples_rows())
    }

    /// The same network, reporting its last hidden layers.
    pub fn reporting_hidden(&self) -> Self {
        Self { reported: self.hidden.clone(), terms: Vec::new(), ..self.clone() }
    }

    /// Writes a member's initial parameters, in the packed layout.
    pub fn initialize(&self, member: MemberId, mut values: &mut [f32]) {
        for (position, parameter) in self.parameters.iter().enumerate() {
            let own;
            (own, values) = values.split_at_mut(parameter.size());
            match parameter.initial {
                Initial::Constant(value) => own.fill(value),
                Initial::Uniform(bound) => {
                    member.stream(Purpose::Weights, position as u64).fill_uniform(own, bound)
                }
            }
        }
    }
}

/// Where each parameter lies in one flat vector.
#[derive(Clone, Debug)]
pub struct Layout {
    /// The offset of each parameter, and the distance between its rows.
    pub places: Vec<(usize, usize)>,
    pub len: usize,
}

impl Layout {
    /// Parameters end to end, without gaps: the layout of files, and of all that crosses the engine's interface.
    pub fn packed(graph: &Graph) -> Self {
        Self::with_strides(graph, |columns| columns)
    }

    pub fn with_strides(graph: &Graph, stride_for: impl Fn(usize) -> usize) -> Self {
        let mut len = 0;
        let place = |parameter: &Parameter| {
            let place = (len, stride_for(parameter.columns()));
            len += parameter.rows() * place.1;
            place
        };
        Self { places: graph.parameters.iter().map(place).collect(), len }
    }
}
