//! On one seed the engines agree step by step, and a split batch gives the update of a whole one.

use netbag::engine::Engine;
use netbag::train::Loss;
use serde_json::{Value, json};

use crate::sample::{Sample, uniform, with};
use crate::support::{assert_close, dense, mlp, on, sequence, trained, trainer, weights};

const FEATURES: usize = 5;
const ROWS: usize = 45;
const STEPS: usize = 40;
const ROUNDING: f64 = 2e-5;

pub const ACTIVATIONS: [&str; 12] =
    ["relu", "selu", "elu", "gelu", "silu", "mish", "tanh", "sigmoid", "softplus", "abs", "sin", "linear"];

fn usual() -> Value {
    json!({"optimizer": "adamw", "learn_rate": 0.01, "penalty": 0.05, "network": mlp(&[17, 6], "tanh", 0.2)})
}

fn assert_engines_agree(sample: &Sample, outputs: usize, change: Value) {
    let mut json = usual();
    change.as_object().unwrap().iter().for_each(|(key, value)| json[key] = value.clone());
    let [fused, torch] = [("fused", Engine::Fused), ("torch", Engine::Torch)].map(|(name, engine)| {
        let mut trainer = trainer(FEATURES, outputs, &on(name, &json));
        assert_eq!(trainer.status().engine, engine);
        [trained(&mut trainer, sample, STEPS), trainer.outputs(&sample.data().x, false).unwrap()].concat()
    });
    assert_close(&torch, &fused, ROUNDING, change);
}

#[test]
fn for_every_activation() {
    for activation in ACTIVATIONS {
        assert_engines_agree(
            &Sample::new(ROWS, FEATURES),
            1,
            json!({"network": mlp(&[17, 6], activation, 0.2)}),
        );
    }
}

#[test]
fn for_every_optimizer() {
    for optimizer in ["adam", "adamw", "sgd"] {
        for clip in [None, Some(0.1)] {
            let change = json!({"optimizer": optimizer, "gradient_clip": clip, "warmup": 5});
            assert_engines_agree(&Sample::new(ROWS, FEATURES), 1, change);
        }
    }
}

/// Each family with outcomes that it takes. The multinomial's are 1 and 2, of three classes.
pub fn families(rows: usize) -> impl Iterator<Item = (&'static str, Sample)> {
    let real = ["gaussian", "laplace", "huber", "quantile", "heteroscedastic"];
    let others = ["binomial", "multinomial", "poisson", "negative_binomial", "gamma"];
    real.into_iter().chain(others).map(move |family| {
        let mut sample = Sample::new(rows, FEATURES);
        for y in &mut sample.y {
            *y = match family {
                "binomial" => f64::from(*y > 0.0),
                "multinomial" => 1.0 + f64::from(*y > 0.0),
                "poisson" | "negative_binomial" => (2.0 * y.exp()).floor(),
                "gamma" => y.exp(),
                _ => *y,
            };
        }
        (family, sample)
    })
}

#[test]
fn for_every_family() {
    for (family, sample) in families(ROWS) {
        assert_engines_agree(&sample, if family == "multinomial" { 3 } else { 1 }, json!({"family": family}));
    }
}

/// A random tree of blocks that gives `width` numbers, from as many. `draws` are between -1 and 1.
pub fn random_block(draws: &mut impl Iterator<Item = f64>, width: usize, depth: usize) -> Value {
    let mut below = |count: usize| ((draws.next().unwrap() + 1.0) / 2.0 * count as f64) as usize % count;
    let (choice, activation) =
        (below(if depth == 0 { 5 } else { 10 }), ACTIVATIONS[below(ACTIVATIONS.len())]);
    let mut inner = || random_block(draws, width, depth - 1);
    match choice {
        0 => mlp(&[width], activation, 0.1),
        1 => json!({"type": "activation", "activation": activation}),
        2 => json!({"type": "layer_norm"}),
        3 => json!({"type": "dropout", "rate": 0.3}),
        4 => json!({"type": "scale", "factor": -0.7}),
        5 => json!({"type": "residual", "block": inner()}),
        6 => sequence([inner(), inner(), inner()]),
        _ => {
            let branches = ["a", "b", "c"].map(|name| json!({"name": name, "network": inner()}));
            let join = ["sum", "product", "concat"][choice - 7];
            sequence([json!({"type": "branches", "branches": branches, "join": join}), dense(width)])
        }
    }
}

pub fn random_network(seed: u64) -> Value {
    let draws = &mut uniform(100 + seed, 1000).into_iter();
    sequence([0, 1, 2].map(|_| random_block(draws, FEATURES, 2)))
}

#[test]
fn for_random_networks_of_every_block() {
    let networks = Vec::from_iter((0..25).map(random_network));
    let text = Value::from(networks.clone()).to_string();
    for word in ["layer_norm", "\"dropout\"", "scale", "residual", "sum", "product", "concat"] {
        assert!(text.contains(word), "no network has {word}");
    }
    for network in networks {
        // Adam would blow up the rounding in a gradient that is zero, as for a bias that a norm removes.
        let change = json!({"network": network, "optimizer": "sgd", "learn_rate": 0.001, "gradient_clip": 1});
        assert_engines_agree(&Sample::new(ROWS, FEATURES), 1, change);
    }
}

#[test]
fn a_split_update_equals_a_whole_one() {
    let sample = Sample::new(ROWS, FEATURES);
    for optimizer in ["adamw", "sgd"] {
        let after = |piece_rows: usize| {
            let change =
                json!({"optimizer": optimizer, "control": {"engine": "torch", "piece_rows": piece_rows}});
            let mut trainer = trainer(FEATURES, 1, &with(&usual(), change));
            assert_eq!(trainer.status().piece_rows, piece_rows);
            trained(&mut trainer, &sample, 5)
        };
        let whole = after(ROWS);
        for micro_batches in [2, 3, 7, ROWS] {
            assert_close(
                &after(ROWS.div_ceil(micro_batches)),
                &whole,
                2e-6,
                format!("{optimizer} in {micro_batches} micro-batches"),
            );
        }
    }
}

#[test]
fn a_snapshot_moves_between_engines_with_its_waiting_gradient() {
    let sample = Sample::new(ROWS, FEATURES);
    let [mut fused, mut torch] = ["fused", "torch"].map(|engine| trainer(FEATURES, 1, &on(engine, &usual())));
    trained(&mut torch, &sample, 3);
    torch.accumulate(Loss::Family(&sample.data())).unwrap();
    fused.restore(torch.writer().unwrap().into_vec().unwrap().into()).unwrap();
    assert_eq!(weights(&mut fused), weights(&mut torch));
    assert_close(&trained(&mut torch, &sample, 3), &trained(&mut fused, &sample, 3), ROUNDING, "restored");
}
