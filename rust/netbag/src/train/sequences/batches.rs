//! What a member learns from sequences: batches of pairs of like length, or windows of streams of text.

use super::micro_batches::state_width;
use super::rows::{Coding, Row};
use super::scoring::evaluate;
use crate::data::sequences::{Prefetch, Source, Streams, Subset, batches_by_length, prefetch};
use crate::job::Workers;
use crate::network::Graph;
use crate::network::sequence::Reads;
use crate::rng::{MemberId, Purpose};
use crate::train::group::{BatchSource, Group, Single};
use crate::train::run::Epochs;
use crate::train::stopping::{Decision, LossSum};
use crate::train::{Learner, Member};
use crate::{Result, memory};

/// All that the members of a sequence model have in common.
pub struct TrainingSequences<'a> {
    pub source: &'a Source,
    training: Subset,
    validation: Subset,
    coding: Coding,
    streams: Option<Streams>,
    /// The examples or streams in a full batch.
    pub batch_size: usize,
    boundary: u32,
}

impl<'a> TrainingSequences<'a> {
    pub fn new(
        source: &'a Source,
        [training, validation]: [Subset; 2],
        (graph, coding): (&Graph, Coding),
        batch_size: usize,
        workers: &Workers,
    ) -> Result<Self> {
        let streams = match (source, graph.reads()) {
            (Source::Texts(texts), Some(Reads::Texts { window, .. })) => {
                Some(Streams::new(texts, &training, batch_size, window, workers.monitor)?)
            }
            _ => None,
        };
        let batch_size = streams.as_ref().map_or(batch_size.min(training.len()), Streams::streams);
        Ok(Self { source, training, validation, coding, streams, batch_size, boundary: graph.boundary() })
    }

    pub fn steps_per_epoch(&self) -> u64 {
        self.streams.as_ref().map_or(self.training.len().div_ceil(self.batch_size) as u64, Streams::windows)
    }

    /// The most that a batch's state takes, with the batches that are being read and learnt from.
    pub fn batch_bytes(&self, graph: &Graph, longest: usize) -> usize {
        const BATCHES_AT_ONCE: usize = 4;
        let row = longest * (2 + graph.inputs()) * BATCHES_AT_ONCE + state_width(graph);
        self.batch_size.saturating_mul(row * size_of::<f32>())
    }

    pub fn group(&'a self, learner: Learner, workers: &'a Workers) -> Result<Box<dyn Group + 'a>> {
        let state = memory::filled(self.batch_size * state_width(&learner.runner.spec.graph), 0.0)?;
        let source = SequenceBatches { data: self, workers, batches: None, state };
        Ok(Box::new(Single { learner, source, most_steps: 1 }))
    }

    /// An epoch's batches from `place` on, read ahead by another thread.
    fn batches(&self, key: u64, place: u64, workers: &Workers) -> Result<Prefetch<Vec<Row>>> {
        match (self.source, &self.streams) {
            (Source::Pairs(pairs), _) => {
                let batches = batches_by_length(pairs, &self.training, self.batch_size, key)?;
                let (pairs, coding, boundary) = (pairs.clone(), self.coding.clone(), self.boundary);
                prefetch(batches.into_iter().skip(place as usize).map(move |batch| {
                    memory::try_collect(batch.iter().map(|&at| coding.row(&pairs, at as usize, boundary)))
                }))
            }
            (Source::Texts(_), streams) => {
                let (streams, count) = (streams.as_ref().expect("texts have streams"), self.batch_size);
                prefetch(streams.epoch(key, place, workers.monitor)?.map(move |window| {
                    let window = window?;
                    memory::try_collect(window.chunks_exact(window.len() / count).map(Row::of_bytes))
                }))
            }
        }
    }
}

struct SequenceBatches<'a> {
    data: &'a TrainingSequences<'a>,
    workers: &'a Workers<'a>,
    batches: Option<Prefetch<Vec<Row>>>,
    /// Where each stream's last window left its network. Being plain numbers, it holds no graph.
    state: Vec<f32>,
}

impl BatchSource for SequenceBatches<'_> {
    const CARRIED: &'static str = "state";

    fn begin(&mut self, _: MemberId) -> Result<Epochs> {
        self.batches = None;
        Ok(Epochs { steps: self.data.steps_per_epoch(), validates: !self.data.validation.is_empty() })
    }

    fn carried(&mut self) -> &mut [f32] {
        &mut self.state
    }

    fn step(&mut self, learner: &mut Learner, epoch: u64, place: u64, rate_share: f64) -> Result<LossSum> {
        if place == 0 {
            self.batches = None;
            self.state.fill(0.0);
        }
        let batches = match &mut self.batches {
            Some(batches) => batches,
            none => {
                let key = learner.position.member.key(Purpose::Shuffle, epoch);
                none.insert(self.data.batches(key, place, self.workers)?)
            }
        };
        let rows = batches.next().expect("an epoch has a batch for each of its steps")?;
        let loss_sum = learner.accumulate_rows(&rows, &mut self.state, self.workers)?;
        learner.apply(rate_share).map(|()| loss_sum)
    }

    fn score(&mut self, learner: &mut Learner) -> Result<[LossSum; 2]> {
        let TrainingSequences { source, validation, coding, .. } = self.data;
        let found = evaluate(
            std::slice::from_mut(&mut learner.runner),
            (source, validation),
            coding,
            self.workers,
            drop,
        )?;
        Ok([LossSum { sum: found.loss, weight: 1.0 }, LossSum::default()])
    }

    fn record(&mut self, _: &mut Learner, _: Decision) -> Result<Vec<f64>> {
        Ok(Vec::new())
    }

    fn finish(&mut self, _: &mut Learner, member: Member) -> Result<Member> {
        Ok(member)
    }
}
