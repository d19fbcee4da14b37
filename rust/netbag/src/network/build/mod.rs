//! Turns blocks into a graph, checking their shapes.

mod columns;
mod inputs;
mod nodes;

use std::collections::HashMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

#[cfg(test)]
pub use inputs::RETUNED;
pub use inputs::Tuning;

use self::nodes::fan_in_bound;
use super::{Activation, Block, Graph, Initial, Op, Parameter};
use crate::Result;
use crate::data::{Inputs, Schema};

/// What the family asks of a network.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    /// Outputs that depend on the row.
    pub outputs: usize,
    /// Further outputs that are the same for all rows, such as a dispersion.
    pub constants: usize,
}

/// One line of a printed network.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layer {
    pub name: String,
    /// How many branches or residual blocks it lies inside.
    pub depth: usize,
    pub detail: String,
    pub inputs: usize,
    pub outputs: usize,
    pub parameters: usize,
}

/// What flows between blocks.
#[derive(Clone)]
struct Flow {
    node: usize,
    /// The predictor behind each feature, until a layer mixes them.
    origins: Option<Rc<[usize]>>,
    /// The predictors that flow here, constant ones included.
    predictors: Rc<[usize]>,
}

struct Builder<'a> {
    schema: &'a Schema,
    positions: HashMap<&'a str, usize>,
    tuning: Tuning,
    graph: Graph,
    layers: Vec<Layer>,
    /// The units of an output block.
    output_units: usize,
    /// Whether an output block would be a coefficient, which starts near 1 so that it starts away from the kink of |c|.
    in_coefficient: bool,
    /// The names of the enclosing branches, each followed by a dot.
    prefix: String,
    depth: usize,
    counts: HashMap<String, usize>,
    /// The name of the block being built.
    block: String,
}

/// Builds the graph and its printed form. With `inputs = "auto"`, each numeric input also gets a
/// periodic embedding of `numeric_embedding` features.
pub fn build(
    network: &Block,
    schema: &Schema,
    numeric_embedding: usize,
    head: Head,
    tuning: Tuning,
) -> Result<(Graph, Vec<Layer>)> {
    let mut builder = Builder {
        schema,
        tuning,
        positions: schema.positions(),
        graph: Graph::of_input(schema.width()),
        layers: Vec::new(),
        output_units: head.outputs,
        in_coefficient: false,
        prefix: String::new(),
        depth: 0,
        counts: HashMap::new(),
        block: String::new(),
    };
    let mut flow = Flow {
        node: 0,
        origins: Some(schema.origins().into()),
        predictors: (0..schema.predictors().len()).collect(),
    };
    if schema.inputs() == Inputs::Auto {
        flow = builder.learnt_inputs(flow, numeric_embedding)?;
    }
    let first_weight = builder.graph.parameters.len();
    builder.graph.reported[0] = builder.whole_network(network, flow, head)?;
    if schema.inputs() == Inputs::Auto && network.is_deep_mlp() {
        inputs::lean_on_the_scales(&mut builder.graph.parameters[first_weight..], tuning);
    }
    Ok((builder.graph, builder.layers))
}

impl Builder<'_> {
    fn whole_network(&mut self, network: &Block, flow: Flow, head: Head) -> Result<usize> {
        match network {
            Block::Density { .. } => self.output_units = 1,
            Block::Hemispheres { .. } => ensure!(
                head.outputs == 1,
                Option,
                "hemispheres add up to one output, but this outcome and `family` need {}",
                head.outputs
            ),
            _ => {}
        }
        let mut flow = self.block(network.expand().as_ref().unwrap_or(network), flow)?;
        if self.graph.hidden.is_empty() {
            flow = self.block(&Block::Output {}, flow)?;
        }
        let width = self.width(flow.node);
        ensure!(
            width == head.outputs,
            Option,
            "`network` ends with {width} outputs after block `{}`, but {} are needed",
            self.block,
            head.outputs
        );
        if head.constants == 0 {
            return Ok(flow.node);
        }
        self.layer("dispersion", String::new(), &flow.clone(), |this| {
            let nothing = this.node(Op::Select { features: Vec::new() }, vec![0], 0)?;
            let constants = this.dense(nothing, head.constants, Some(Initial::Constant(0.0)))?;
            let node = this.node(Op::Concat, vec![flow.node, constants], width + head.constants)?;
            Ok(Flow { node, ..flow })
        })
        .map(|flow| flow.node)
    }

    fn block(&mut self, block: &Block, flow: Flow) -> Result<Flow> {
        match block {
            Block::Sequential { blocks } => {
                blocks.iter().try_fold(flow, |flow, block| self.block(block, flow))
            }
            Block::Mlp { .. } => self.block(&block.expand().expect("an MLP is ready-made"), flow),
            Block::Report(term) => {
                self.graph.reported.push(flow.node);
                self.graph.terms.push(term.clone());
                Ok(flow)
            }
            _ => self.layer(block.kind(), detail(block), &flow, |this| this.plain_block(block, &flow)),
        }
    }

    /// Names a block, builds it, and records its line. An error names the innermost block.
    fn layer(
        &mut self,
        kind: &str,
        detail: String,
        flow: &Flow,
        build: impl FnOnce(&mut Self) -> Result<Flow>,
    ) -> Result<Flow> {
        let stem = format!("{}{kind}", self.prefix);
        let count = self.counts.entry(stem.clone()).or_default();
        *count += 1;
        let once = matches!(kind, "output" | "input_scale" | "numeric_embedding" | "curves" | "dispersion")
            && *count == 1;
        let name = if once { stem } else { format!("{stem}_{count}") };
        self.block.clone_from(&name);
        let (line, first_parameter) = (self.layers.len(), self.graph.parameters.len());
        self.layers.push(Layer {
            name,
            depth: self.depth,
            detail,
            inputs: self.width(flow.node),
            outputs: 0,
            parameters: 0,
        });
        let flow = build(self).map_err(|error| match error.message.starts_with("block `") {
            true => error,
            false => error.within(format_args!("block `{}`", self.layers[line].name)),
        })?;
        self.layers[line].outputs = self.width(flow.node);
        if self.layers.len() == line + 1 {
            self.layers[line].parameters =
                self.graph.parameters[first_parameter..].iter().map(Parameter::size).sum();
        }
        Ok(flow)
    }

    fn plain_block(&mut self, block: &Block, flow: &Flow) -> Result<Flow> {
        let (input, width) = (flow.node, self.width(flow.node));
        let by_feature = |node| Ok(Flow { node, ..flow.clone() });
        let mixed = |node| Ok(Flow { node, origins: None, ..flow.clone() });
        let usual_bias = Initial::Uniform(fan_in_bound(width));
        match *block {
            Block::Dense { units } => mixed(self.dense(input, units, Some(usual_bias))?),
            Block::Output {} => {
                self.graph.hidden.push(input);
                let bias = if self.in_coefficient { Initial::Constant(1.0) } else { usual_bias };
                mixed(self.dense(input, self.output_units, Some(bias))?)
            }
            Block::Activation { activation } => by_feature(self.pointwise(input, activation, 1.0, 0.0)?),
            Block::Scale { factor } => {
                ensure!(
                    (factor as f32).is_normal(),
                    Option,
                    "`factor` must be a finite number other than 0, not {factor}"
                );
                by_feature(self.pointwise(input, Activation::Linear, factor as f32, 0.0)?)
            }
            Block::Dropout { rate } => {
                ensure!(
                    (0.0..1.0).contains(&(rate as f32)),
                    Option,
                    "`dropout`, or its `rate`, must be at least 0 and below 1, not {rate}"
                );
                by_feature(self.dropout(input, rate as f32)?)
            }
            Block::LayerNorm {} => {
                ensure!(width > 1, Option, "it needs at least 2 inputs, and gets {width}");
                let normalized = self.node(Op::Normalize, vec![input], width)?;
                let gain = self.vector("gain", width, Initial::Constant(1.0), 1.0)?;
                let bias = Some(self.vector("bias", width, Initial::Constant(0.0), 1.0)?);
                mixed(self.node(Op::Affine { gain, bias }, vec![normalized], width)?)
            }
            Block::LowRank { rank } => {
                ensure!(
                    (1..=width).contains(&rank),
                    Option,
                    "`rank` must be from 1 to its {width} inputs, not {rank}"
                );
                mixed(self.node(Op::LowRank { rank }, vec![input], width)?)
            }
            Block::Embedding { ref column, size } => self.embedding(column, size, flow),
            Block::Residual { ref block } => {
                let inner = self.inside("", |this| this.block(block, flow.clone()))?.node;
                ensure!(
                    self.width(inner) == width,
                    Option,
                    "it must keep the width, but turns {width} into {}",
                    self.width(inner)
                );
                mixed(self.node(Op::Sum, vec![input, inner], width)?)
            }
            Block::Branches { ref branches, join } => mixed(self.branches(branches, join, flow)?),
            _ => bail!(Option, "it must be the whole `network`, not a part of one"),
        }
    }

    /// Builds the contents of a block, within the named branch if there is one.
    fn inside<T>(&mut self, branch: &str, build: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = (self.prefix.clone(), self.block.clone(), self.depth);
        if !branch.is_empty() {
            self.prefix = format!("{}{branch}.", self.prefix);
        }
        self.depth += 1;
        let built = build(self);
        (self.prefix, self.block, self.depth) = outer;
        built
    }
}

fn detail(block: &Block) -> String {
    match block {
        Block::Activation { activation } => crate::error::name_of(activation),
        Block::Dropout { rate } => rate.to_string(),
        Block::Scale { factor } => format!("{factor:.3}"),
        Block::Embedding { column, .. } => column.clone(),
        Block::Branches { join, .. } => crate::error::name_of(join),
        Block::LowRank { rank } => format!("rank {rank}"),
        _ => String::new(),
    }
}
