//! The Transformer and the mLSTM.

mod decoding;
mod fits;
mod old_models;
mod passes;
mod pressure;

use netbag::config::Control;
use netbag::data::sequences::{Example, Pairs, Source, Texts};
use netbag::job::Job;
use netbag::rng::{MemberId, Purpose, Stream};
use netbag::sequence::{Generated, SequenceModel};
use serde_json::{Value, json};

use crate::sample::{options, with};

fn stream(seed: u64) -> Stream {
    MemberId { seed, index: 0 }.stream(Purpose::Sample, 0)
}

/// Ids from 1 to 9, of the lengths given, with their reversal as the target.
fn reversals(seed: u64, count: usize, lengths: std::ops::RangeInclusive<usize>) -> Vec<Example> {
    let mut stream = stream(seed);
    let example = |_| {
        let length = lengths.start() + stream.below(lengths.clone().count());
        let ids = Vec::from_iter((0..length).map(|_| 1 + stream.below(9) as u32));
        Example { target: ids.iter().rev().copied().collect(), ids, vectors: Vec::new() }
    };
    (0..count).map(example).collect()
}

fn pairs(examples: &[Example]) -> Source {
    let width = examples[0].vectors.len().min(1);
    Source::Pairs(Pairs::from_examples(examples.iter().cloned().map(Ok), width, usize::MAX).unwrap())
}

fn texts(texts: &[impl AsRef<str>]) -> Source {
    Source::Texts(Texts::from_strs(texts.iter().map(AsRef::as_ref)).unwrap())
}

/// Each says its first word again at its end.
fn sentences(seed: u64, count: usize) -> Vec<String> {
    let (words, mut stream) = (["café", "tea", "水", "juice"], stream(seed));
    (0..count)
        .map(|_| format!("{0} is{1} good {0}.", words[stream.below(4)], " very".repeat(stream.below(3))))
        .collect()
}

fn transformer(more: Value) -> Value {
    let network = json!({"type": "transformer", "width": 16, "heads": 2, "layers": 2, "dropout": 0.2});
    with(&json!({"network": network, "control": {"threads": 1}}), more)
}

fn mlstm(more: Value) -> Value {
    let network = json!({"type": "mlstm", "hidden_units": 24, "embedding": 8, "window": 10, "dropout": 0.1});
    with(&json!({"network": network, "control": {"threads": 1}}), more)
}

/// Each network, briefly trained, with a source for it.
fn both(more: Value) -> [(Source, Value); 2] {
    let more = with(&json!({"epochs": 2, "batch_size": 16}), more);
    [(pairs(&reversals(1, 70, 1..=12)), transformer(more.clone())), (texts(&sentences(1, 50)), mlstm(more))]
}

fn fit(source: &Source, json: &Value) -> netbag::Result<SequenceModel> {
    SequenceModel::fit(source, &options(json), 7, Job::default())
}

fn one_thread() -> Control {
    Control { threads: Some(1), ..Control::default() }
}

fn loss(fit: &SequenceModel, source: &Source) -> f64 {
    fit.evaluate(source, &one_thread(), Job::default()).unwrap().loss
}

fn generate(fit: &SequenceModel, source: &Source, decoding: Value) -> netbag::Result<Generated> {
    fit.generate(source, &netbag::config::parse(&decoding.to_string())?, &one_thread(), Job::default())
}

fn weights(fit: &SequenceModel) -> Vec<f64> {
    fit.members().iter().flat_map(|member| member.weights.iter().copied().map(f64::from)).collect()
}
