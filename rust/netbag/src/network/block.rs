//! The blocks that users compose. Their JSON is the `network` option.

use serde::{Deserialize, Serialize};

use super::sequence::{Mlstm, Transformer};
use super::{Activation, Term};
use crate::config::one_or_more;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[serde(expecting = r#"a block, such as {"type": "dense", "units": 8}"#)]
pub enum Block {
    Sequential {
        blocks: Vec<Block>,
    },
    Dense {
        units: usize,
    },
    /// A dense layer with as many units as the family needs. A network without one gets it at its end.
    Output {},
    Activation {
        activation: Activation,
    },
    Dropout {
        rate: f64,
    },
    LayerNorm {},
    /// Multiplies by a fixed number.
    Scale {
        factor: f64,
    },
    /// Replaces a factor's indicators with `size` learnt numbers for each level.
    Embedding {
        column: String,
        size: usize,
    },
    /// x + block(x)
    Residual {
        block: Box<Block>,
    },
    Branches {
        branches: Vec<Branch>,
        join: Join,
    },
    /// In training, replaces the batch with its truncated singular value decomposition.
    LowRank {
        rank: usize,
    },
    Mlp {
        #[serde(default, deserialize_with = "one_or_more")]
        hidden_units: Option<Vec<usize>>,
        activation: Option<Activation>,
        dropout: Option<f64>,
    },
    Hemispheres {
        groups: Vec<Group>,
        #[serde(default, deserialize_with = "one_or_more")]
        hidden_units: Option<Vec<usize>>,
        #[serde(default, deserialize_with = "one_or_more")]
        coefficient_units: Option<Vec<usize>>,
        activation: Option<Activation>,
        dropout: Option<f64>,
    },
    Density {
        #[serde(default, deserialize_with = "one_or_more")]
        shared: Option<Vec<usize>>,
        #[serde(default, deserialize_with = "one_or_more")]
        head: Option<Vec<usize>>,
        activation: Option<Activation>,
        dropout: Option<f64>,
    },
    Transformer(Transformer),
    Mlstm(Mlstm),
    /// Reports what flows through it as a term. Only hemispheres use it, as only theirs are sure to add up.
    #[serde(skip)]
    Report(Term),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Branch {
    pub name: String,
    /// The predictors that it sees. Without them it sees everything that reaches the block.
    #[serde(default, deserialize_with = "one_or_more")]
    pub columns: Option<Vec<String>>,
    pub network: Block,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Join {
    Sum,
    Product,
    Concat,
}

/// One hemisphere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub name: String,
    #[serde(deserialize_with = "one_or_more")]
    pub columns: Vec<String>,
    /// The columns of its coefficient network, usually time.
    #[serde(default, deserialize_with = "one_or_more")]
    pub coefficient: Option<Vec<String>>,
}

impl Block {
    /// The word that names such blocks in messages, tables and parameters.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Sequential { .. } => "sequential",
            Self::Dense { .. } => "dense",
            Self::Output {} => "output",
            Self::Activation { .. } => "activation",
            Self::Dropout { .. } => "dropout",
            Self::LayerNorm {} => "layer_norm",
            Self::Scale { .. } => "scale",
            Self::Embedding { .. } => "embedding",
            Self::Residual { .. } => "residual",
            Self::Branches { .. } => "branches",
            Self::LowRank { .. } => "low_rank",
            Self::Mlp { .. } => "mlp",
            Self::Hemispheres { .. } => "hemispheres",
            Self::Density { .. } => "density",
            Self::Transformer(_) => "transformer",
            Self::Mlstm(_) => "mlstm",
            Self::Report(_) => "term",
        }
    }

    pub fn is_deep_mlp(&self) -> bool {
        matches!(self, Self::Mlp { hidden_units: Some(units), .. } if !units.is_empty())
    }

    /// Whether its outputs are linear in its inputs, once its defaults are written in.
    pub fn is_linear(&self) -> bool {
        match self {
            Self::Sequential { blocks } => blocks.iter().all(Self::is_linear),
            Self::Residual { block } => block.is_linear(),
            Self::Branches { branches, join } => {
                (*join != Join::Product || branches.len() == 1)
                    && branches.iter().all(|branch| branch.network.is_linear())
            }
            Self::Activation { activation } => *activation == Activation::Linear,
            Self::Mlp { .. } | Self::Hemispheres { .. } | Self::Density { .. } => {
                self.expand().is_some_and(|plain| plain.is_linear())
            }
            Self::Dense { .. }
            | Self::Output {}
            | Self::Dropout { .. }
            | Self::Scale { .. }
            | Self::Embedding { .. }
            | Self::LowRank { .. }
            | Self::Report(_) => true,
            Self::LayerNorm {} | Self::Transformer(_) | Self::Mlstm(_) => false,
        }
    }

    pub fn reads_sequences(&self) -> bool {
        matches!(self, Self::Transformer(_) | Self::Mlstm(_))
    }

    /// The blocks directly inside this one.
    pub fn children_mut(&mut self) -> Vec<&mut Self> {
        match self {
            Self::Sequential { blocks } => blocks.iter_mut().collect(),
            Self::Residual { block } => vec![block],
            Self::Branches { branches, .. } => {
                branches.iter_mut().map(|branch| &mut branch.network).collect()
            }
            _ => Vec::new(),
        }
    }
}
