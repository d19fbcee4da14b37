//! What several tests need.

use netbag::data::Table;
use netbag::ensemble::{Ensemble, Output, Query, RowsAsked};
use netbag::job::Job;
use netbag::train::{Loss, Trainer};
use serde_json::{Value, json};

use crate::sample::{DEVICE_VARIABLE, ENGINE_VARIABLE, Sample, options, with};

/// Tests that measure or change the whole process. Each runs in a fresh one, on CPU, and must print nothing.
macro_rules! alone {
    ($(fn $name:ident() $body:block)+) => {$(
        #[test]
        fn $name() {
            $crate::support::run_alone(concat!(module_path!(), "::", stringify!($name)), || $body);
        }
    )+};
}

pub fn run_alone(path: &str, test: impl FnOnce()) {
    const MARK: &str = "NETBAG_TEST_ALONE";
    if std::env::var_os(MARK).is_some() {
        return test();
    }
    let name = path.split_once("::").unwrap().1;
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.env_remove(DEVICE_VARIABLE).env_remove(ENGINE_VARIABLE);
    let output = command.args(["--exact", name, "--quiet", "--nocapture"]).env(MARK, "1").output().unwrap();
    let (printed, complaints) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let is_ours = |line: &str| matches!(line, "" | "." | "running 1 test") || line.starts_with("test result");
    let is_silent = complaints.is_empty() && printed.lines().all(is_ours);
    assert!(printed.contains("ok. 1 passed") && is_silent, "{}\n{printed}\n{complaints}", output.status);
}

pub fn on(engine: &str, json: &Value) -> Value {
    with(json, json!({"control": {"engine": engine}}))
}

pub fn sequence(blocks: impl IntoIterator<Item = Value>) -> Value {
    json!({"type": "sequential", "blocks": Vec::from_iter(blocks)})
}

pub fn dense(units: usize) -> Value {
    json!({"type": "dense", "units": units})
}

pub fn mlp(hidden_units: &[usize], activation: &str, dropout: f64) -> Value {
    json!({"type": "mlp", "hidden_units": hidden_units, "activation": activation, "dropout": dropout})
}

/// A small ensemble on the torch engine, that runs every epoch.
pub fn small_fit() -> Value {
    json!({
        "times": 2, "epochs": 4, "batch_size": 32, "stop_iter": "Inf", "learn_rate": 0.01,
        "network": mlp(&[8], "tanh", 0.1), "control": {"engine": "torch", "threads": 2, "stack": 1},
    })
}

pub fn trainer(features: usize, outputs: usize, json: &Value) -> Trainer {
    let json = with(&json!({"control": {"threads": 1}}), json.clone());
    Trainer::new(features, outputs, &options(&json), 7).unwrap()
}

pub fn weights(trainer: &mut Trainer) -> Vec<f64> {
    let names: Vec<_> = trainer.parameters().iter().map(|parameter| parameter.name.clone()).collect();
    names.iter().flat_map(|name| trainer.parameter(name).unwrap()).map(f64::from).collect()
}

/// The loss of each step, and then the final weights.
pub fn trained(trainer: &mut Trainer, sample: &Sample, steps: usize) -> Vec<f64> {
    let data = sample.data();
    let losses: Vec<_> = (0..steps).map(|_| trainer.step(Loss::Family(&data)).unwrap()).collect();
    [losses, weights(trainer)].concat()
}

pub fn predicted(ensemble: &Ensemble, x: &Table, query: &Value) -> Vec<f64> {
    let query: Query = netbag::config::parse(&query.to_string()).unwrap();
    let mut values = vec![0.0; x.rows() * ensemble.width(&query).unwrap()];
    ensemble
        .predict(RowsAsked::New(x.into()), &query, Output::RowMajor(&mut values), Job::default())
        .unwrap();
    values
}

/// Each member's predictions, by the engine that the runtime prefers.
pub fn members(ensemble: &Ensemble, sample: &Sample) -> Vec<f64> {
    predicted(ensemble, &sample.data().x, &json!({"type": "members"}))
}

/// The tolerance is absolute below 1, and relative above.
#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64, case: impl std::fmt::Display) {
    assert!(!found.is_empty() && found.len() == expected.len(), "{case}: the lengths differ");
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        let is_close = (found - expected).abs() <= tolerance * expected.abs().max(1.0);
        assert!(is_close, "{case}: number {at} is {found}, not {expected}");
    }
}

#[track_caller]
pub fn assert_error<T>(result: netbag::Result<T>, kind: netbag::Kind, phrases: &[&str]) {
    let error = result.err().expect("an error");
    assert!(error.kind == kind && phrases.iter().all(|phrase| error.message.contains(phrase)), "{error:?}");
}
