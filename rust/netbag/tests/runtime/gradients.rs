//! Gradients against finite differences.

use std::sync::Arc;

use netbag::config::Control;
use netbag::data::{Batch, Rows, Schema};
use netbag::engine::{Noise, Pass, Slot, Spec};
use netbag::family::{Context, Outcome};
use netbag::network::{Head, build};
use netbag::optim::Optimizer;
use netbag::rng::MemberId;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

/// Checks each parameter's gradient of sum(outputs * direction), along a random direction in that parameter.
fn check_network(network: Value, rows: usize, inputs: usize) {
    let block = options(&json!({ "network": network })).network().unwrap();
    let graph = Arc::new(
        build(
            &block,
            &Schema::unscaled(inputs).unwrap(),
            0,
            Head { outputs: 1, constants: 0 },
            Default::default(),
        )
        .unwrap()
        .0,
    );
    let mut model =
        Spec::new(graph.clone(), &Control::default(), Some(Optimizer::Sgd)).unwrap().model().unwrap();
    let (sample, mut batch, mut random) =
        (Sample::normal(1, rows, inputs, |_, random| random.normal()), Batch::new(inputs), Random::new(2));
    batch.resize(rows).unwrap();
    table(&sample.x).load(0..rows, &mut batch).unwrap();
    let direction: Vec<f32> = sample.outcome().iter().map(|&value| value as f32).collect();
    let (mut weights, mut gradient) =
        (vec![0.0; graph.parameter_count()], vec![0.0; graph.parameter_count()]);
    graph.initialize(MemberId::default(), &mut weights);
    let pass = Pass::Train(Noise { key: 5, first_row: 0 });
    model.write(Slot::Weights, Some(&weights)).unwrap();
    model.forward(&batch, pass, 1).unwrap();
    model.backward(&batch, &direction, false, None).unwrap();
    model.read(Slot::Gradient, &mut gradient).unwrap();

    let mut start = 0;
    for parameter in &graph.parameters {
        let (place, nudge) = (start..start + parameter.size(), random.normals(parameter.size()));
        start = place.end;
        let length = nudge.iter().map(|value| value * value).sum::<f64>().sqrt();
        let mut value_at = |step: f64| {
            let mut moved = weights.clone();
            moved[place.clone()]
                .iter_mut()
                .zip(&nudge)
                .for_each(|(weight, nudge)| *weight += (step * nudge / length) as f32);
            model.write(Slot::Weights, Some(&moved)).unwrap();
            let reports = model.forward(&batch, pass, 1).unwrap().chunks(graph.report_width());
            reports
                .zip(&direction)
                .map(|(report, &direction)| f64::from(report[0]) * f64::from(direction))
                .sum::<f64>()
        };
        let analytic: f64 = gradient[place.clone()]
            .iter()
            .zip(&nudge)
            .map(|(&slope, nudge)| f64::from(slope) * nudge / length)
            .sum();
        // A long step may cross a kink and a short one drowns in rounding, so one of them must agree.
        let numeric = [1e-2, 2e-3, 4e-4].map(|step| (value_at(step) - value_at(-step)) / (2.0 * step));
        let agrees =
            numeric.iter().any(|numeric| (numeric - analytic).abs() < 2e-3 * (0.25 + analytic.abs()));
        assert!(agrees, "{} of {network}: {analytic} against {numeric:?}", parameter.name);
    }
}

#[test]
fn every_activation_with_and_without_dropout() {
    for activation in
        ["relu", "selu", "elu", "gelu", "silu", "mish", "tanh", "sigmoid", "softplus", "abs", "sin", "linear"]
    {
        for dropout in [0.0, 0.3] {
            check_network(
                json!({ "type": "mlp", "hidden_units": [7, 5], "activation": activation, "dropout": dropout }),
                11,
                3,
            );
        }
    }
}

#[test]
fn every_block() {
    let (dense, tanh) = (
        |units: usize| json!({ "type": "dense", "units": units }),
        json!({ "type": "activation", "activation": "tanh" }),
    );
    let sequence = |blocks: Value| json!({ "type": "sequential", "blocks": blocks });
    let branches = |join: &str| {
        let branch = |name: &str, columns: Value| {
            json!({
                "name": name, "columns": columns, "network": sequence(json!([dense(4), tanh])),
            })
        };
        json!({
            "type": "branches", "join": join,
            "branches": [branch("a", json!(["x1", "x2"])), branch("b", json!(["x2", "x3"])), branch("c", Value::Null)],
        })
    };
    let dropout = json!({ "type": "dropout", "rate": 0.25 });
    let groups = json!([
        { "name": "a", "columns": ["x1"] }, { "name": "b", "columns": ["x2"], "coefficient": ["x3"] },
    ]);
    for network in [
        sequence(json!([dense(6), { "type": "layer_norm" }, tanh, tanh, { "type": "scale", "factor": -2 }])),
        sequence(json!([
            dropout, dense(6), dropout,
            { "type": "residual", "block": sequence(json!([tanh, dense(6), tanh, dropout])) },
        ])),
        sequence(json!([dense(6), tanh, { "type": "residual", "block": dropout }])),
        sequence(json!([{ "type": "layer_norm" }, { "type": "residual", "block": sequence(json!([])) }])),
        branches("sum"),
        branches("product"),
        branches("concat"),
        json!({
            "type": "hemispheres", "groups": groups, "hidden_units": [5], "coefficient_units": [3],
            "activation": "tanh", "dropout": 0.1,
        }),
    ] {
        check_network(network, 37, 3);
    }
}

#[test]
fn layers_larger_than_a_block_of_the_product() {
    check_network(
        json!({ "type": "mlp", "hidden_units": [530, 301], "activation": "tanh", "dropout": 0 }),
        140,
        600,
    );
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn any_shape(rows in 1..70usize, inputs in 1..40usize, hidden in prop::collection::vec(1..45usize, 1..4)) {
        check_network(json!({
            "type": "mlp", "hidden_units": hidden, "activation": "silu", "dropout": 0.1,
        }), rows, inputs);
    }

    #[test]
    fn every_family(seed in 0..1000u64) {
        for family in FAMILIES {
            let (sample, mut random) = (Sample::for_family(family, seed, 1), Random::new(seed + 1));
            let likelihood = options(&json!({ "family": family })).trainer_learning().unwrap().likelihood.unwrap();
            let outcome = Outcome::unscaled(likelihood, vec!["y".into()], sample.y[0].levels.clone(), false).unwrap();
            let width = outcome.head().outputs + outcome.head().constants;
            let outputs: Vec<f32> = (0..width).map(|_| random.normal() as f32).collect();
            let (target, context) = ([sample.outcome()[0] as f32], Context { shift: 0.2, variance_factor: 1.5 });
            let mut gradient = vec![0.0; width];
            outcome.loss(&outputs, &target, context, &mut gradient);
            for at in 0..width {
                let loss_at = |step: f32| {
                    let mut moved = outputs.clone();
                    moved[at] += step;
                    outcome.loss(&moved, &target, context, &mut vec![0.0; width])
                };
                let numeric = (loss_at(1e-3) - loss_at(-1e-3)) / 2e-3;
                prop_assert!((numeric - f64::from(gradient[at])).abs() < 1e-3 * (1.0 + numeric.abs()), "{family}, output {at}: {gradient:?} against {numeric}");
            }
        }
    }
}
