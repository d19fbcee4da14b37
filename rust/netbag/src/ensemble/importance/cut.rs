//! A network cut after the layers that first mix its predictors.
//!
//! Those layers are linear in features that each come from one predictor. So altering a predictor moves their
//! sums by a few columns of their weights, and only the rest of the network need run again. Without this,
//! the importance of p predictors would cost p squared.

use std::ops::Range;
use std::sync::Arc;

use crate::Result;
use crate::data::{Batch, Rows, Schema};
use crate::network::{Graph, Layout, Node, Op};

/// With fewer features than this for each sum, running the whole network is as fast.
const LEAST_FEATURES: usize = 24;

/// How one feature reaches the sums.
struct Link {
    /// Its place in a report of the head.
    feature: usize,
    sums: Range<usize>,
    /// Its first weight in the packed layout, and the distance to the next.
    weights: (usize, usize),
}

pub struct Cut {
    /// Reports the sums, and then the features. Both graphs take the whole network's weights.
    pub head: Arc<Graph>,
    /// Takes the sums as its inputs.
    pub tail: Arc<Graph>,
    /// For each predictor.
    links: Vec<Vec<Link>>,
}

/// For each node that has not mixed predictors, the predictor behind each feature.
fn origins(graph: &Graph, schema: &Schema) -> Vec<Option<Vec<usize>>> {
    let mut origins: Vec<Option<Vec<usize>>> = Vec::new();
    for node in &graph.nodes {
        let inputs: Option<Vec<_>> = node.inputs.iter().map(|&input| origins[input].as_deref()).collect();
        let own = inputs.and_then(|inputs| match &node.op {
            Op::Input => Some(schema.origins()),
            Op::Select { features } => Some(features.iter().map(|&feature| inputs[0][feature]).collect()),
            Op::Curves { .. } => Some(inputs[0].iter().flat_map(|&origin| [origin; Op::CURVES]).collect()),
            Op::Affine { .. } | Op::Pointwise { .. } | Op::Concat => Some(inputs.concat()),
            _ => None,
        });
        origins.push(own);
    }
    origins
}

fn pick_inputs(node: &mut Node, features: Range<usize>) {
    (node.width, node.inputs, node.op) =
        (features.len(), vec![0], Op::Select { features: features.collect() });
}

impl Cut {
    /// None unless dense layers do all the first mixing, and are much of the work.
    pub fn of(graph: &Graph, schema: &Schema) -> Option<Self> {
        let (origins, layout) = (origins(graph, schema), Layout::packed(graph));
        let mixes = |&at: &usize| {
            origins[at].is_none() && graph.nodes[at].inputs.iter().any(|&input| origins[input].is_some())
        };
        let layers: Vec<_> = (0..graph.nodes.len()).filter(mixes).collect();
        let width: usize = layers.iter().map(|&at| graph.nodes[at].width).sum();
        let mut head = Graph { reported: layers.clone(), terms: Vec::new(), ..graph.clone() };
        let mut tail = graph.clone();
        tail.nodes[0].width = width;
        for at in (1..graph.nodes.len()).filter(|at| !mixes(at)) {
            pick_inputs(&mut if origins[at].is_some() { &mut tail } else { &mut head }.nodes[at], 0..0);
        }
        let mut links: Vec<Vec<_>> = schema.predictors().iter().map(|_| Vec::new()).collect();
        let (mut sums, mut feature, mut weights) = (0..0, width, 0);
        for &at in &layers {
            let Node { op: Op::Dense { weight, .. }, ref inputs, width, .. } = graph.nodes[at] else {
                return None;
            };
            let (offset, stride) = layout.places[weight];
            sums = sums.end..sums.end + width;
            for (column, &predictor) in origins[inputs[0]].iter().flatten().enumerate() {
                links[predictor].push(Link {
                    feature,
                    sums: sums.clone(),
                    weights: (offset + column, stride),
                });
                (feature, weights) = (feature + 1, weights + width);
            }
            head.reported.push(inputs[0]);
            pick_inputs(&mut tail.nodes[at], sums.clone());
        }
        let pays =
            weights >= LEAST_FEATURES * width && graph.reported.iter().all(|&at| origins[at].is_none());
        pays.then(|| Self { head: head.into(), tail: tail.into(), links })
    }
}

/// The tail's inputs for some rows, when these predictors come from other rows.
pub struct Swapped<'a> {
    pub cut: &'a Cut,
    pub weights: &'a [f32],
    pub predictors: &'a [usize],
    /// The head's reports for the rows, and for their donors.
    pub own: &'a [f32],
    pub donors: &'a [f32],
}

impl Rows for Swapped<'_> {
    fn count(&self) -> usize {
        self.own.len() / self.cut.head.report_width()
    }

    fn load(&self, range: Range<usize>, batch: &mut Batch) -> Result<()> {
        let (width, mut column) = (self.cut.head.report_width(), Vec::new());
        for (row, sums) in range.clone().zip(batch.rows_mut()) {
            sums.copy_from_slice(&self.own[row * width..][..sums.len()]);
        }
        for link in self.predictors.iter().flat_map(|&predictor| &self.cut.links[predictor]) {
            column.clear();
            column
                .extend(self.weights[link.weights.0..].iter().step_by(link.weights.1).take(link.sums.len()));
            for (row, sums) in range.clone().zip(batch.rows_mut()) {
                let change = self.donors[row * width + link.feature] - self.own[row * width + link.feature];
                if change != 0.0 {
                    let pairs = sums[link.sums.clone()].iter_mut().zip(&column);
                    pairs.for_each(|(sum, weight): (_, &f32)| *sum += change * weight);
                }
            }
        }
        Ok(())
    }
}
