//! Networks over sequences. Each node of their graph is a whole stage, which only the torch engine runs.

mod build;

use serde::{Deserialize, Serialize};

pub use build::build;

use super::{Block, Graph, Op};
use crate::Result;

/// An encoder and a decoder of `layers` each, with a layer norm before every sublayer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Transformer {
    pub width: Option<usize>,
    pub heads: Option<usize>,
    pub layers: Option<usize>,
    pub feedforward: Option<usize>,
    pub dropout: Option<f64>,
    pub source: Option<SourceKind>,
    /// The largest id in a source, or the length of its vectors.
    pub source_size: Option<usize>,
    /// The largest id in a target.
    pub target_size: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceKind {
    Tokens,
    Vectors,
}

/// A multiplicative LSTM over bytes (Krause et al. 2016).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mlstm {
    pub hidden_units: Option<usize>,
    pub embedding: Option<usize>,
    pub dropout: Option<f64>,
    pub weight_norm: Option<bool>,
    /// The bytes through which a gradient flows back.
    pub window: Option<usize>,
}

impl Transformer {
    pub(super) fn fill_in(&mut self) {
        let width = *self.width.get_or_insert(128);
        self.heads.get_or_insert(4);
        self.layers.get_or_insert(2);
        self.feedforward.get_or_insert(width.saturating_mul(2));
        self.dropout.get_or_insert(0.1);
    }
}

impl Mlstm {
    pub(super) fn fill_in(&mut self) {
        self.hidden_units.get_or_insert(256);
        self.embedding.get_or_insert(64);
        self.dropout.get_or_insert(0.1);
        self.weight_norm.get_or_insert(false);
        self.window.get_or_insert(64);
    }
}

/// Each lists its parameters in order. A linear map is a weight and a bias, and a norm a gain and a bias.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    /// An embedding of the source's ids, plus positions.
    SourceTokens,
    /// Two linear maps around a ReLU, plus positions.
    SourceVectors,
    /// An embedding of the target so far, plus positions.
    TargetTokens,
    /// Self-attention (a norm, and maps for query, key, value and result), then a feed-forward (a norm and two maps).
    Encoder {
        heads: usize,
        feedforward: usize,
    },
    /// Causal self-attention, attention to its second input, and a feed-forward.
    Decoder {
        heads: usize,
        feedforward: usize,
    },
    Norm,
    /// An embedding, the four matrices of the cell, the gates' bias, and with `weight_norm` a gain for each matrix.
    Cell {
        window: usize,
        weight_norm: bool,
    },
    Dropout,
    /// A linear map to the logits of each next token. The last token ends a sequence, and also starts one.
    Output,
}

/// What a sequence network reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reads {
    Tokens { largest: usize },
    Vectors { width: usize },
    Texts { window: usize, units: usize },
}

impl Graph {
    /// None for a network over the rows of a table.
    pub fn reads(&self) -> Option<Reads> {
        let first = self.nodes.get(1)?;
        let Op::Sequence { stage, .. } = first.op else { return None };
        Some(match stage {
            Stage::Cell { window, .. } => Reads::Texts { window, units: first.width },
            Stage::SourceVectors => Reads::Vectors { width: self.inputs() },
            _ => Reads::Tokens { largest: self.parameters[0].rows() - 1 },
        })
    }

    /// The token that starts and ends a sequence.
    pub fn boundary(&self) -> u32 {
        self.outputs() as u32 - 1
    }
}

/// A trainer's network, with its sizes: a Transformer's `source_size` and `target_size`, or both 256 for an mLSTM.
pub fn sized(network: &Block, features: usize, outputs: usize) -> Result<Block> {
    let mut network = network.clone();
    let own = match &mut network {
        Block::Transformer(own) => {
            [*own.source_size.get_or_insert(features), *own.target_size.get_or_insert(outputs)]
        }
        _ => [256; 2],
    };
    ensure!(
        own == [features, outputs],
        Argument,
        "`features` and `outputs` must be {} and {} for this `network`",
        own[0],
        own[1]
    );
    Ok(network)
}
