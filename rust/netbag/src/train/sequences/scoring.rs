//! Reading whole examples and texts, each from its start: for their loss, their embedding or their gradient.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::micro_batches::state_width;
use super::rows::{Coding, Row, each_group, each_window};
use crate::config::Control;
use crate::data::MOST_ROWS;
use crate::data::sequences::{Source, Subset};
use crate::engine::Spec;
use crate::engine::sequences::Task;
use crate::job::Workers;
use crate::network::Graph;
use crate::network::sequence::Reads;
use crate::train::stopping::LossSum;
use crate::train::{Demand, Learner, Plan, Runner};
use crate::{Result, memory};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evaluation {
    /// The mean negative log probability of a token, in nats. The end of a sequence is a token.
    pub loss: f64,
    /// The same in bits, for texts.
    pub bits_per_byte: Option<f64>,
    pub tokens: u64,
    pub sequences: usize,
}

impl Evaluation {
    pub(crate) fn bits_per_byte(loss: f64, graph: &Graph) -> Option<f64> {
        matches!(graph.reads(), Some(Reads::Texts { .. })).then_some(loss / std::f64::consts::LN_2)
    }
}

/// For `members` side by side that learn nothing, on rows of up to `longest` positions.
pub fn reading_plan(graph: &Arc<Graph>, members: usize, longest: usize, control: &Control) -> Result<Plan> {
    let demand = Demand {
        batch_rows: MOST_ROWS,
        least_piece_rows: longest,
        tasks: 1,
        companions: members - 1,
        ..Demand::default()
    };
    Plan::new(Spec::new(graph.clone(), control, None)?, &demand, control)
}

/// Hands `work` a group's pairs all at once, or its texts window by window.
fn each_stretch(
    source: &Source,
    group: &[usize],
    (graph, coding): (&Graph, &Coding),
    mut work: impl FnMut(&[Row]) -> Result<()>,
) -> Result<()> {
    match (source, graph.reads()) {
        (Source::Pairs(pairs), _) => {
            work(&memory::try_collect(group.iter().map(|&at| coding.row(pairs, at, graph.boundary())))?)
        }
        (Source::Texts(texts), Some(Reads::Texts { window, .. })) => {
            each_window(texts, group, window, true, work)
        }
        (Source::Texts(_), _) => unreachable!("`longest` has checked the source"),
    }
}

/// The log of the mean of the members' probabilities, from their logs.
pub(super) fn mixed(members: &[Vec<f32>]) -> impl ExactSizeIterator<Item = f64> {
    (0..members[0].len()).map(move |at| {
        let logs = members.iter().map(|logs| f64::from(logs[at]));
        let most = logs.clone().fold(f64::MIN, f64::max);
        if let [only] = members {
            return only[at].into();
        }
        most + crate::stats::mean(logs.map(|log| (log - most).exp())).ln()
    })
}

/// A state of zeros for each of `rows`, for each member.
pub(super) fn fresh_states(members: &[Runner], rows: usize) -> Result<Vec<Vec<f32>>> {
    members.iter().map(|member| memory::filled(rows * state_width(&member.spec.graph), 0.0)).collect()
}

/// Scores the rows with each member, from its state.
pub(super) fn score_each(
    members: &mut [Runner],
    rows: &[Row],
    states: &mut [Vec<f32>],
    workers: &Workers,
) -> Result<Vec<Vec<f32>>> {
    members
        .iter_mut()
        .zip(states)
        .map(|(member, state)| member.read(Task::Score, rows, state, workers))
        .collect()
}

/// The loss of the members' mean probability. `done` is told of each group's size.
pub fn evaluate(
    members: &mut [Runner],
    (source, subset): (&Source, &Subset),
    coding: &Coding,
    workers: &Workers,
    done: impl Fn(u64),
) -> Result<Evaluation> {
    let (graph, mut loss_sum) = (members[0].spec.graph.clone(), LossSum::default());
    each_group(source, subset, |group| {
        let mut states = fresh_states(members, group.len())?;
        each_stretch(source, group, (&graph, coding), |rows| {
            let scores = score_each(members, rows, &mut states, workers)?;
            loss_sum = loss_sum.plus(LossSum::of_log_probabilities(mixed(&scores)));
            Ok(())
        })
        .map(|()| done(group.len() as u64))
    })?;
    let (loss, tokens, sequences) = (loss_sum.mean(), loss_sum.weight as u64, subset.len());
    Ok(Evaluation { loss, bits_per_byte: Evaluation::bits_per_byte(loss, &graph), tokens, sequences })
}

/// Adds to `means`, text by text, each member's mean hidden units over the text. The last state alone would
/// tell of little but the last words.
pub fn embed(members: &mut [Runner], source: &Source, means: &mut [f64], workers: &Workers) -> Result<()> {
    let (graph, count) = (members[0].spec.graph.clone(), members.len());
    let units = state_width(&graph) / 2;
    each_group(source, &Subset::all(source.count()), |group| {
        let (mut states, mut positions) = (fresh_states(members, group.len())?, vec![0; group.len()]);
        each_stretch(source, group, (&graph, &Coding::default()), |rows| {
            positions.iter_mut().zip(rows).for_each(|(so_far, row)| *so_far += row.inputs());
            for (at, (member, state)) in members.iter_mut().zip(&mut states).enumerate() {
                for (&text, sums) in
                    group.iter().zip(member.read(Task::Embed, rows, state, workers)?.chunks_exact(units))
                {
                    let own = &mut means[(text * count + at) * units..];
                    own.iter_mut().zip(sums).for_each(|(mean, &sum)| *mean += f64::from(sum));
                }
            }
            Ok(())
        })?;
        for (&text, positions) in group.iter().zip(positions) {
            means[text * count * units..][..count * units]
                .iter_mut()
                .for_each(|mean| *mean /= positions as f64);
        }
        workers.monitor.advance(group.len() as u64);
        Ok(())
    })
}

/// Adds all of a source to the waiting gradient.
pub fn learn_from_all(learner: &mut Learner, source: &Source, workers: &Workers) -> Result<LossSum> {
    let (graph, mut loss_sum) = (learner.runner.spec.graph.clone(), LossSum::default());
    let learnt = each_group(source, &Subset::all(source.count()), |group| {
        let mut state = memory::filled(group.len() * state_width(&graph), 0.0)?;
        each_stretch(source, group, (&graph, &Coding::default()), |rows| {
            learner.accumulate_rows(rows, &mut state, workers).map(|own| loss_sum = loss_sum.plus(own))
        })
    });
    learnt.inspect_err(|_| learner.discard()).map(|()| loss_sum)
}
