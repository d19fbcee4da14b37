//! Continuing sequences a token at a time.

use serde::{Deserialize, Serialize};

use super::micro_batches::{Padded, state_width};
use super::rows::{Coding, Row, each_group, each_window, longest};
use super::scoring::{fresh_states, mixed, score_each};
use crate::data::sequences::{BOUNDARY, Source, Subset};
use crate::engine::sequences::{MicroBatch, Outputs, Task};
use crate::engine::{Model, SpanMut};
use crate::job::Workers;
use crate::network::Graph;
use crate::network::sequence::Reads;
use crate::rng::{MemberId, Purpose, Stream};
use crate::train::Runner;
use crate::{Result, memory};

const TEXT_LENGTH: usize = 200;
const MOST_LENGTH: usize = 1_000_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Decoding {
    /// The most tokens or bytes to add to each sequence.
    pub max_length: Option<usize>,
    /// 0, the default, always takes the likeliest token.
    pub temperature: Option<f64>,
    /// Samples among this many of the likeliest tokens.
    pub top_k: Option<usize>,
    pub seed: Option<i64>,
}

/// For each source or prompt, what follows it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Generated {
    Tokens(Vec<Vec<u32>>),
    Texts(Vec<String>),
}

impl Decoding {
    /// Checks the options and the source, and returns the most positions that a row takes.
    pub fn longest(&self, source: &Source, graph: &Graph, coding: &Coding) -> Result<usize> {
        let (read, added) = (longest(source, graph)?, self.length(source, coding)?);
        // A recurrent network keeps nothing for the tokens that it has made.
        Ok(if state_width(graph) > 0 { read } else { read.max(added) })
    }

    /// The most tokens to add.
    fn length(&self, source: &Source, coding: &Coding) -> Result<usize> {
        let temperature = self.temperature();
        ensure!(temperature >= 0.0, Option, "`temperature` must be at least 0, not {temperature}");
        ensure!(self.top_k != Some(0), Option, "`top_k` must be at least 1");
        ensure!(
            self.top_k.is_none() || temperature > 0.0,
            Option,
            "`top_k` has no effect when `temperature` is 0"
        );
        let length = self.max_length.unwrap_or_else(|| match source {
            Source::Texts(_) => TEXT_LENGTH,
            Source::Pairs(pairs) => {
                let sources = (0..pairs.count()).map(|at| pairs.lengths(at)[0]);
                (2 * sources.fold(coding.longest_target, usize::max).min(MOST_LENGTH) + 8).min(MOST_LENGTH)
            }
        });
        ensure!(
            (1..=MOST_LENGTH).contains(&length),
            Option,
            "`max_length` must be from 1 to {MOST_LENGTH}, not {length}"
        );
        Ok(length)
    }

    fn temperature(&self) -> f64 {
        self.temperature.unwrap_or(0.0)
    }

    /// Picks among (log probability, token).
    fn choose(&self, mut choices: Vec<(f64, u32)>, stream: &mut Stream) -> u32 {
        let likelier =
            |left: &(f64, u32), right: &(f64, u32)| right.0.total_cmp(&left.0).then(left.1.cmp(&right.1));
        let (best, likeliest) =
            choices.iter().copied().min_by(likelier).expect("some token is always allowed");
        if self.temperature() == 0.0 {
            return likeliest;
        }
        if let Some(top) = self.top_k.filter(|&top| top < choices.len()) {
            choices.select_nth_unstable_by(top, likelier);
            choices.truncate(top);
        }
        choices.iter_mut().for_each(|choice| choice.0 = ((choice.0 - best) / self.temperature()).exp());
        let mut left =
            stream.bits() as f64 / 2f64.powi(64) * choices.iter().map(|choice| choice.0).sum::<f64>();
        let drawn = choices.into_iter().find(|choice| {
            left -= choice.0;
            left < 0.0
        });
        drawn.map_or(likeliest, |choice| choice.1)
    }
}

/// One sequence being continued. Its draws depend on its place in the source alone.
struct Continuation {
    tokens: Vec<u32>,
    /// The bytes of a character that is not yet whole.
    partial: Vec<u8>,
    ended: bool,
    stream: Stream,
}

impl Continuation {
    /// Whether the text would still be UTF-8, with no zero byte for a host to choke on.
    fn takes_byte(&self, byte: u8) -> bool {
        let mut bytes = [byte; 4];
        bytes[..self.partial.len()].copy_from_slice(&self.partial);
        match std::str::from_utf8(&bytes[..=self.partial.len()]) {
            Ok(_) => byte != 0,
            Err(error) => error.error_len().is_none() || (byte == BOUNDARY && self.partial.is_empty()),
        }
    }

    fn add_byte(&mut self, byte: u8) {
        self.partial.push(byte);
        if std::str::from_utf8(&self.partial).is_ok() {
            self.tokens.extend(self.partial.drain(..).map(u32::from));
        }
    }
}

struct Decoder<'a> {
    decoding: &'a Decoding,
    length: usize,
    least: u32,
    boundary: u32,
    state_width: usize,
    workers: &'a Workers<'a>,
}

impl Decoder<'_> {
    /// Continues `items`, whose rows have their last token as their one input, from the members' `states`.
    fn decode(
        &self,
        models: &mut [&mut (dyn Model + 'static)],
        (items, rows): (&[usize], &[Row]),
        mut states: Vec<Vec<f32>>,
    ) -> Result<Vec<Vec<u32>>> {
        let (seed, tokens) = (self.decoding.seed.unwrap_or(0) as u64, self.boundary as usize + 1);
        let begin = |&item: &usize| Continuation {
            tokens: Vec::new(),
            partial: Vec::new(),
            ended: false,
            stream: MemberId { seed, index: 0 }.stream(Purpose::Sample, item as u64),
        };
        let (mut all, mut padded) = (Vec::from_iter(items.iter().map(begin)), Padded::of(rows)?);
        let mut logs = memory::try_collect(models.iter().map(|_| memory::filled(rows.len() * tokens, 0.0)))?;
        for position in 0..self.length {
            let task = if position == 0 { Task::Begin } else { Task::Continue };
            let micro_batch = MicroBatch { capacity: self.length, ..padded.micro_batch(task, self.workers) };
            for ((model, state), logs) in models.iter_mut().zip(&mut states).zip(&mut logs) {
                model.sequences(
                    &micro_batch,
                    Outputs { state: SpanMut::of(state), results: SpanMut::of(logs) },
                )?;
            }
            let mixed = memory::collect(mixed(&logs))?;
            for ((own, logs), input) in all.iter_mut().zip(mixed.chunks_exact(tokens)).zip(&mut padded.inputs)
            {
                if !own.ended {
                    *input = self.advance(own, logs).into();
                }
            }
            if all.iter().all(|own| own.ended) {
                break;
            }
        }
        Ok(all.into_iter().map(|own| own.tokens).collect())
    }

    fn advance(&self, own: &mut Continuation, logs: &[f64]) -> u32 {
        let is_text = self.state_width > 0;
        let allowed = |token: u32| {
            if is_text { own.takes_byte(token as u8) } else { token >= self.least.min(self.boundary) }
        };
        let choices = logs.iter().copied().zip(0..).filter(|choice| allowed(choice.1)).collect();
        let token = self.decoding.choose(choices, &mut own.stream);
        match token {
            _ if token == self.boundary => own.ended = true,
            _ if is_text => own.add_byte(token as u8),
            _ => own.tokens.push(token),
        }
        token
    }
}

/// Continues each source or prompt by the members' mean probability.
pub fn generate(
    members: &mut [Runner],
    source: &Source,
    coding: &Coding,
    decoding: &Decoding,
    workers: &Workers,
) -> Result<Generated> {
    let graph = members[0].spec.graph.clone();
    let (length, boundary, width) = (decoding.length(source, coding)?, graph.boundary(), state_width(&graph));
    let decoder = Decoder {
        decoding,
        length,
        least: coding.least_target.unwrap_or(0),
        boundary,
        state_width: width,
        workers,
    };
    let mut generated = memory::filled(source.count(), Vec::new())?;
    each_group(source, &Subset::all(source.count()), |group| {
        let mut states = fresh_states(members, group.len())?;
        let mut rows =
            Vec::from_iter(group.iter().map(|_| Row { tokens: vec![boundary; 2], ..Row::default() }));
        match (source, graph.reads()) {
            (Source::Texts(texts), Some(Reads::Texts { window, .. })) => {
                each_window(texts, group, window, false, |stretch| {
                    rows.iter_mut()
                        .zip(stretch)
                        .for_each(|(row, read)| row.tokens[0] = read.tokens[read.inputs()]);
                    score_each(members, stretch, &mut states, workers).map(drop)
                })?
            }
            (Source::Pairs(pairs), _) => {
                for (row, &item) in rows.iter_mut().zip(group) {
                    *row = Row { tokens: vec![boundary; 2], ..coding.row(pairs, item, boundary)? };
                }
            }
            (Source::Texts(_), _) => unreachable!("`longest` has checked the source"),
        }
        let positions =
            Vec::from_iter(rows.iter().map(|row| if width > 0 { 1 } else { row.positions().max(length) }));
        let (first, others) = members.split_first_mut().expect("there is a member");
        first.each_run(&positions, workers, |model, run, _| {
            let mut models = vec![model];
            models.extend(others.iter_mut().map(|other| other.model.as_mut()));
            let states =
                states.iter().map(|state| state[run.start * width..run.end * width].to_vec()).collect();
            let found = decoder.decode(&mut models, (&group[run.clone()], &rows[run.clone()]), states)?;
            group[run.clone()].iter().zip(found).for_each(|(&item, tokens)| generated[item] = tokens);
            workers.monitor.advance(run.len() as u64);
            Ok(())
        })
    })?;
    let text = |tokens: Vec<u32>| {
        String::from_utf8(tokens.into_iter().map(|byte| byte as u8).collect())
            .expect("only whole characters were added")
    };
    Ok(match source {
        Source::Pairs(_) => Generated::Tokens(generated),
        Source::Texts(_) => Generated::Texts(generated.into_iter().map(text).collect()),
    })
}
