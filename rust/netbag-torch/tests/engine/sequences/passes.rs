//! One micro-batch through the engine: against PyTorch, and under changes that must not matter.
//! `tests/fixtures/pytorch/sequences.py` made the cases.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;

use netbag::engine::sequences::{MicroBatch, Outputs, PADDING, Task};
use netbag::engine::{Model, Noise, Slot, Spec};
use netbag::engine::{Span, SpanMut};
use netbag::network::Graph;
use netbag::optim::Optimizer;
use serde_json::{Value, json};

use crate::fixtures::numbers;
use crate::sample::{options, with};
use crate::support::assert_close;

const CASES: &str = include_str!("../../../../../tests/fixtures/pytorch/sequences.jsonl");

#[derive(Clone)]
struct Row {
    source: Vec<f64>,
    tokens: Vec<i64>,
    state: Vec<f32>,
}

struct Case {
    json: Value,
    graph: Arc<Graph>,
    model: Box<dyn Model>,
    rows: Vec<Row>,
}

fn cases(change: Value) -> Vec<Case> {
    let case = |line| {
        let json: Value = serde_json::from_str(line).unwrap();
        let options = options(&with(
            &json!({"network": with(&json["network"], json!({"dropout": 0}))}),
            change.clone(),
        ));
        let graph = Arc::new(netbag::network::sequence::build(&options.network().unwrap()).unwrap().0);
        let model =
            Spec::new(graph.clone(), &options.control, Some(Optimizer::Sgd)).unwrap().model().unwrap();
        let (tokens, state): (Vec<Vec<i64>>, Vec<f32>) =
            serde_json::from_value(json!([json["tokens"], json["state"]])).unwrap();
        let width = state.len() / tokens.len();
        let row = |(at, tokens)| Row {
            source: numbers(&json["sources"][at]),
            tokens,
            state: state[at * width..][..width].to_vec(),
        };
        let mut case = Case { rows: tokens.into_iter().enumerate().map(row).collect(), json, graph, model };
        let weights = Vec::from_iter(case.by_parameter("weights").into_iter().map(|weight| weight as f32));
        case.model.write(Slot::Weights, Some(&weights)).unwrap();
        case
    };
    let cases = Vec::from_iter(CASES.lines().map(case));
    assert_eq!(cases.len(), 4);
    cases
}

fn padded<T: Copy>(rows: Vec<Vec<T>>, padding: T) -> Vec<T> {
    let longest = rows.iter().map(Vec::len).max().unwrap();
    rows.into_iter().flat_map(|row| row.into_iter().chain(std::iter::repeat(padding)).take(longest)).collect()
}

impl Case {
    fn by_parameter(&self, key: &str) -> Vec<f64> {
        assert_eq!(self.json[key].as_object().unwrap().len(), self.graph.parameters.len());
        self.graph.parameters.iter().flat_map(|parameter| numbers(&self.json[key][&parameter.name])).collect()
    }

    /// The log probabilities and the states of rows that start at `first_row` of their batch. The padding is not zero.
    fn run(&mut self, rows: &[Row], task: Task, first_row: usize, recompute: bool) -> [Vec<f64>; 2] {
        let (width, each) = (self.graph.inputs(), |part: fn(&Row) -> &[i64]| {
            rows.iter().map(|row| part(row).to_vec()).collect()
        });
        let sources = padded(rows.iter().map(|row| row.source.clone()).collect(), 3.0);
        let source_lengths = Vec::from_iter(rows.iter().map(|row| (row.source.len() / width.max(1)) as i64));
        let ids = Vec::from_iter(sources.iter().filter(|_| width == 0).map(|&id| id as i64));
        let vectors = Vec::from_iter(sources.iter().filter(|_| width > 0).map(|&value| value as f32));
        let lengths = Vec::from_iter(rows.iter().map(|row| row.tokens.len() as i64 - 1));
        let inputs = padded(each(|row| &row.tokens[..row.tokens.len() - 1]), 2);
        let targets = padded(each(|row| &row.tokens[1..]), PADDING);
        let micro_batch = MicroBatch {
            task,
            source_lengths: Span::of(&source_lengths),
            source_ids: Span::of(&ids),
            source_vectors: Span::of(&vectors),
            lengths: Span::of(&lengths),
            inputs: Span::of(&inputs),
            targets: Span::of(&targets),
            noise: Noise { key: 5, first_row: first_row as u64 },
            accumulate: first_row > 0,
            recompute,
            capacity: 0,
            verdict: &AtomicU8::new(0),
        };
        let (mut state, mut logs) =
            (Vec::from_iter(rows.iter().flat_map(|row| row.state.clone())), vec![0.0; targets.len()]);
        let outputs = Outputs { state: SpanMut::of(&mut state), results: SpanMut::of(&mut logs) };
        self.model.sequences(&micro_batch, outputs).unwrap();
        let real = logs.into_iter().zip(targets).filter(|pair| pair.1 != PADDING).map(|pair| pair.0.into());
        [real.collect(), state.into_iter().map(f64::from).collect()]
    }

    /// The log probabilities, and then the gradient, of the batch in micro-batches of so many rows.
    fn learnt(&mut self, piece_rows: usize, recompute: bool) -> Vec<f64> {
        let (rows, mut found) = (self.rows.clone(), Vec::new());
        for (at, micro_batch) in rows.chunks(piece_rows).enumerate() {
            found.extend(&self.run(micro_batch, Task::Learn, at * piece_rows, recompute)[0]);
        }
        let mut gradient = vec![0.0; self.graph.parameter_count()];
        self.model.read(Slot::Gradient, &mut gradient).unwrap();
        found.into_iter().chain(gradient.into_iter().map(f64::from)).collect()
    }

    fn expected(&self) -> Vec<f64> {
        [numbers(&self.json["log_probabilities"]), self.by_parameter("gradients")].concat()
    }
}

#[test]
fn outputs_and_gradients_match_pytorch() {
    for mut case in cases(json!({})) {
        let (label, rows) = (case.json["network"].to_string(), case.rows.clone());
        assert_close(&case.learnt(rows.len(), false), &case.expected(), 1e-4, &label);
        let [logs, state] = case.run(&rows, Task::Score, 0, false);
        assert_close(&logs, &numbers(&case.json["log_probabilities"]), 1e-5, &label);
        if let Some(last) = case.json.get("last_state") {
            assert_close(&state, &numbers(last), 1e-5, &label);
        }
    }
}

#[test]
fn bfloat16_is_near_float32_but_not_it() {
    for mut case in cases(json!({"control": {"precision": "bfloat16"}})) {
        let (found, expected) = (case.learnt(case.rows.len(), false), case.expected());
        let norm =
            |values: &mut dyn Iterator<Item = f64>| values.map(|value| value * value).sum::<f64>().sqrt();
        let error = norm(&mut found.iter().zip(&expected).map(|(found, expected)| found - expected));
        let share = error / norm(&mut expected.into_iter());
        assert!((1e-5..0.05).contains(&share), "{}: {share}", case.json["network"]);
    }
}

#[test]
fn padding_splitting_and_recomputing_change_nothing_under_dropout() {
    for mut case in cases(json!({"network": {"dropout": 0.3}})) {
        let (label, rows) = (case.json["network"].to_string(), case.rows.len());
        let whole = case.learnt(rows, false);
        assert!(whole.iter().zip(case.expected()).any(|(with, without)| (with - without).abs() > 0.01));
        assert_eq!(case.learnt(rows, true), whole, "{label}");
        // A row alone has no padding.
        for piece_rows in [1, 2] {
            assert_close(&case.learnt(piece_rows, false), &whole, 1e-4, &label);
        }
    }
}

#[test]
fn no_position_sees_a_later_target() {
    for mut case in cases(json!({})) {
        let row = case.rows.iter().max_by_key(|row| row.tokens.len()).unwrap().clone();
        let [before, _] = case.run(std::slice::from_ref(&row), Task::Score, 0, false);
        for changed in 1..row.tokens.len() - 1 {
            let mut other = row.clone();
            other.tokens[changed] = (other.tokens[changed] + 1) % 5;
            let [after, _] = case.run(&[other], Task::Score, 0, false);
            // The score at `changed - 1` is that of the changed token itself.
            assert_eq!(after[..changed - 1], before[..changed - 1]);
            assert_ne!(after[changed], before[changed]);
        }
    }
}
