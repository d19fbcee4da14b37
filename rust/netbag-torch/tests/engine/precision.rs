//! bfloat16 changes a result, but only by its rounding, and only in the products.

use netbag::Kind;
use netbag::engine::Engine;
use serde_json::{Value, json};

use crate::sample::{DEVICE_VARIABLE, Sample, with};
use crate::support::{
    assert_close, assert_error, members, mlp, on, predicted, small_fit, trained, trainer, weights,
};

/// bfloat16 has eight significant bits.
const ROUNDING: f64 = 1.0 / 256.0;

fn in_precision(precision: &str, json: &Value) -> Value {
    with(json, json!({"control": {"precision": precision}}))
}

fn descending(hidden_units: &[usize], learn_rate: f64) -> Value {
    json!({"network": mlp(hidden_units, "tanh", 0.1), "optimizer": "sgd", "learn_rate": learn_rate, "momentum": 0})
}

#[track_caller]
fn assert_differ_by_rounding(found: &[f64], expected: &[f64]) {
    assert_close(found, expected, 2.0 * ROUNDING, "bfloat16");
    assert!(found.iter().zip(expected).any(|(found, expected)| (found - expected).abs() > ROUNDING / 100.0));
}

#[test]
fn a_gradient_is_that_of_float32_to_rounding() {
    let (sample, json) = (Sample::new(45, 20), on("torch", &descending(&[32, 17], 1.0)));
    let [half, full] = ["bfloat16", "float32"]
        .map(|name| trained(&mut trainer(20, 1, &in_precision(name, &json)), &sample, 1));
    assert_differ_by_rounding(&half, &full);
}

#[test]
fn steps_far_below_its_rounding_still_move_the_weights() {
    let json = with(&descending(&[32, 17], 1e-4), json!({"control": {"piece_rows": 4}}));
    let mut trainer = trainer(20, 1, &in_precision("bfloat16", &json));
    let before = weights(&mut trainer);
    let after = &trained(&mut trainer, &Sample::new(45, 20), 1)[1..];
    assert_close(after, &before, ROUNDING / 50.0, "one small step");
    assert!(before.iter().zip(after).filter(|(old, new)| old != new).count() > before.len() * 9 / 10);
}

#[test]
fn narrow_layers_stay_in_float32() {
    let (sample, json) = (Sample::new(45, 5), on("torch", &descending(&[32], 0.1)));
    let [half, full] = ["bfloat16", "float32"]
        .map(|name| trained(&mut trainer(5, 1, &in_precision(name, &json)), &sample, 3));
    assert_eq!(half, full);
}

#[test]
fn a_fit_and_its_predictions_are_those_of_float32_to_rounding() {
    let sample = Sample::new(100, 20);
    let json = with(&with(&small_fit(), descending(&[32, 32], 0.05)), json!({"inputs": "standardize"}));
    let full = sample.fit(&json).unwrap();
    for stack in [1, 2] {
        let control =
            json!({"control": {"engine": "auto", "precision": "bfloat16", "threads": 1, "stack": stack}});
        let half = sample.fit(&with(&json, control)).unwrap();
        assert!(
            half.summary().engine == Engine::Torch
                || std::env::var(DEVICE_VARIABLE).is_ok_and(|device| device != "cpu")
        );
        assert_differ_by_rounding(&members(&half, &sample), &members(&full, &sample));
    }
    let query = in_precision("bfloat16", &json!({"type": "members"}));
    assert_differ_by_rounding(&predicted(&full, &sample.data().x, &query), &members(&full, &sample));
}

#[test]
fn the_fused_engine_refuses_it() {
    let json = in_precision("bfloat16", &on("fused", &small_fit()));
    assert_error(
        Sample::new(40, 2).fit(&json),
        Kind::Option,
        &["`precision` \"bfloat16\" needs the torch engine"],
    );
}
