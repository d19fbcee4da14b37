//! The low-rank block. `fixtures` compares it with PyTorch's SVD.

use netbag::Kind;
use netbag::train::{Loss, Trainer};
use serde_json::{Value, json};

use crate::resident::peak_growth;
use crate::sample::Sample;
use crate::support::{assert_close, assert_error, dense, sequence, trained, trainer};

/// Plain descent at a rate of 1, so that a step subtracts the gradient.
fn descending(features: usize, before: Value, rank: usize) -> Trainer {
    let network = sequence([before, json!({"type": "low_rank", "rank": rank})]);
    let json = json!({"network": network, "optimizer": "sgd", "learn_rate": 1, "momentum": 0, "penalty": 0});
    trainer(features, 1, &json)
}

fn layer_norm() -> Value {
    json!({"type": "layer_norm"})
}

/// A dense layer that changes nothing, so that the block sees the sample itself and still owes a gradient.
fn seeing_the_sample(features: usize, rank: usize) -> Trainer {
    let mut trainer = descending(features, dense(features), rank);
    let identity = Vec::from_iter((0..features * features).map(|at| f32::from(at % (features + 1) == 0)));
    trainer.set_parameter("dense_1.weight", &identity).unwrap();
    trainer.set_parameter("dense_1.bias", &vec![0.0; features]).unwrap();
    trainer
}

fn training_loss(trainer: &mut Trainer, sample: &Sample) -> f64 {
    let outputs = trainer.outputs(&sample.data().x, true).unwrap();
    let losses = (0..outputs.len()).map(|row| sample.weights[row] * (outputs[row] - sample.y[row]).powi(2));
    losses.sum::<f64>() / sample.weights.iter().sum::<f64>()
}

#[test]
fn its_gradient_matches_finite_differences() {
    for (rows, features, rank) in [(2, 65_536, 1), (4, 9, 2), (12, 5, 2), (6, 6, 3)] {
        let (mut sample, name) = (Sample::new(rows, features), "layer_norm_1.gain");
        // Rows that share a part have singular values well apart, where differences are accurate.
        sample.x.chunks_mut(rows).for_each(|column| column[1] += column[0]);
        let mut trainer = descending(features, layer_norm(), rank);
        let (start, gains) =
            (trainer.writer().unwrap().into_vec().unwrap(), trainer.parameter(name).unwrap());
        trainer.step(Loss::Family(&sample.data())).unwrap();
        let gradient =
            Vec::from_iter(gains.iter().zip(trainer.parameter(name).unwrap()).map(|(old, new)| old - new));
        trainer.restore(start.into()).unwrap();

        let norm = gradient.iter().map(|&slope| f64::from(slope).powi(2)).sum::<f64>().sqrt();
        let distance = 0.003 * (features as f64).sqrt();
        let [ahead, behind] = [distance, -distance].map(|distance| {
            let moved =
                gains.iter().zip(&gradient).map(|(gain, slope)| gain + slope * (distance / norm) as f32);
            trainer.set_parameter(name, &Vec::from_iter(moved)).unwrap();
            training_loss(&mut trainer, &sample)
        });
        assert_close(
            &[(ahead - behind) / (2.0 * distance) / norm],
            &[1.0],
            5e-3,
            format!("{rows} x {features}"),
        );
    }
}

#[test]
fn it_is_finite_when_rows_repeat_or_singular_values_tie() {
    type Cell = fn(usize, usize) -> f64;
    let cases: [(&str, Cell); 5] = [
        ("one row repeated", |_, column| column as f64 - 1.5),
        ("two rows repeated", |row, column| ((row % 2 * 3 + column) as f64).sin()),
        ("all tied", |row, column| f64::from(row == column)),
        ("all zero", |_, _| 0.0),
        ("tiny", |row, column| 1e-18 * ((row * row + 2 * column * row) as f64).sin()),
    ];
    for (case, value) in cases {
        for (rows, features) in [(6, 4), (4, 6)] {
            let x = Vec::from_iter((0..rows * features).map(|at| value(at % rows, at / rows)));
            let after =
                trained(&mut seeing_the_sample(features, 3), &Sample { x, ..Sample::new(rows, 1) }, 1);
            assert!(after.iter().all(|number| number.abs() < 100.0), "{case}: {after:?}");
        }
    }
}

#[test]
fn it_acts_only_in_training() {
    let sample = Sample::new(8, 4);
    let [mut narrow, mut full] = [1, 4].map(|rank| seeing_the_sample(4, rank));
    let outputs = |trainer: &mut Trainer, training| trainer.outputs(&sample.data().x, training).unwrap();
    let [resting, acting, whole] =
        [outputs(&mut narrow, false), outputs(&mut narrow, true), outputs(&mut full, true)];
    assert_close(&resting, &whole, 1e-6, "outside training");
    assert!(acting.iter().zip(&whole).any(|(acting, whole)| (acting - whole).abs() > 1e-3));
}

alone! {
    fn two_rows_of_65536_add_little_memory() {
        trained(&mut descending(8, layer_norm(), 1), &Sample::new(2, 8), 1);
        let (mut trainer, sample) = (descending(65_536, layer_norm(), 1), Sample::new(2, 65_536));
        let data = sample.data();
        let (growth, _) = peak_growth(|| trainer.step(Loss::Family(&data)).unwrap());
        assert!(growth < 32_000_000, "{growth}");
    }

    fn an_input_that_overflows_is_a_divergence() {
        let mut trainer = seeing_the_sample(4, 2);
        trainer.set_parameter("dense_1.weight", &[f32::MAX; 16]).unwrap();
        let sample = Sample { x: vec![2.0; 32], ..Sample::new(8, 4) };
        assert_error(trainer.step(Loss::Family(&sample.data())), Kind::Diverged, &["not finite"]);
    }
}
