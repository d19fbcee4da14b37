//! What the default network adds: curves, pooled levels, calibration and an end to overfitting.

use netbag::ensemble::Ensemble;
use netbag::stats::{mean, moments};
use proptest::prelude::*;
use serde_json::json;

use crate::support::*;

fn squared_error(found: &[f64], expected: &[f64]) -> f64 {
    mean(found.iter().zip(expected).map(|(found, expected)| (found - expected).powi(2)))
}

fn has_curves(fit: &Ensemble) -> bool {
    fit.summary().layers.iter().any(|layer| layer.name == "curves")
}

#[test]
fn a_line_in_a_skewed_predictor_is_followed_into_its_tail() {
    let sample = |seed| {
        Sample::drawn(
            seed,
            1000,
            1,
            |random| (1.5 * random.normal()).exp(),
            |x, random| 2.0 * x[0] + random.normal(),
        )
    };
    let (training, mut fresh) = (sample(1), sample(2));
    let largest = training.x[0].values.iter().copied().fold(0.0, f64::max);
    fresh = fresh.pick(&Vec::from_iter((0..1000).filter(|&row| fresh.x[0].values[row] < largest)));
    let fit = training.fit(json!({"times": 10}));
    let variance = moments(fresh.outcome().iter().map(|&y| (y, 1.0))).1.powi(2);
    assert!(squared_error(&fresh.predict(&fit, "numeric"), fresh.outcome()) < 0.02 * variance);
    fresh.x[0].values[0] = 0.8 * largest;
    let far = fresh.predict(&fit, "numeric")[0] / (1.6 * largest);
    assert!((0.9..1.1).contains(&far), "{far}");
}

#[test]
fn a_predictor_that_spans_eight_decades_is_resolved_in_each() {
    let sample = |seed| {
        Sample::drawn(
            seed,
            1000,
            1,
            |random| 10f64.powf(8.0 * random.uniform()),
            |x, random| x[0].log10() + 0.1 * random.normal(),
        )
    };
    let (fit, fresh) = (sample(1).fit(json!({"times": 10})), sample(2));
    assert!(squared_error(&fresh.predict(&fit, "numeric"), fresh.outcome()).sqrt() < 0.12);
}

#[test]
fn a_given_network_or_embedding_gets_no_curves() {
    let fit = |change| Sample::curved(1, 60).fit(with(json!({"times": 1, "epochs": 1}), change));
    assert!(has_curves(&fit(json!({}))) && has_curves(&fit(json!({"hidden_units": [4]}))));
    for change in [
        json!({"network": {"type": "mlp"}}),
        json!({"numeric_embedding": 0}),
        json!({"inputs": "standardize"}),
        json!({"hidden_units": []}),
    ] {
        assert!(!has_curves(&fit(change.clone())), "{change}");
    }
}

#[test]
fn the_most_bins_fit_a_large_table() {
    let fit = Sample::curved(1, 40_000).fit(json!({"times": 1, "epochs": 1, "hidden_units": [2]}));
    assert!(fit.schema().predictors().iter().all(|predictor| (200..=257).contains(&predictor.knots.len())));
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn curves_keep_their_bits_however_a_batch_is_split(seed in 0..99u64, rows in 10..600usize, distinct in 2.0..300.0f64, threads in 2..5) {
        let mut sample = Sample::curved(seed, rows);
        sample.x[0].values.iter_mut().for_each(|value| *value = (*value * distinct / 4.0).round());
        sample.x[1].values[1] = f64::NAN;
        let fit = |control| sample.fit(json!({"times": 1, "epochs": 2, "batch_size": 300, "hidden_units": [200, 200], "control": control}));
        let whole = fit(json!({"threads": 1}));
        prop_assert!(has_curves(&whole));
        for control in [json!({"threads": threads}), json!({"threads": 1, "piece_rows": 32})] {
            prop_assert_eq!(sample.predict(&fit(control), "numeric"), sample.predict(&whole, "numeric"));
        }
    }
}

#[test]
fn rare_levels_of_a_large_factor_share_one_input() {
    // Two levels have 200 rows each, and 200 have one.
    let codes =
        Vec::from_iter((0..600).map(|row| f64::from(if row % 3 < 2 { row % 3 } else { 2 + row / 3 })));
    let labels = Vec::from_iter((0..202).map(|level| format!("level {level}")));
    let labels = Vec::from_iter(labels.iter().map(String::as_str));
    let mut sample = Sample::normal(1, 600, 1, |_, random| 0.1 * random.normal());
    sample.y[0].values.iter_mut().zip(&codes).for_each(|(y, code)| *y += code.min(2.0));
    sample.x.push(Variable::factor("shop", codes, &labels));
    let options = json!({"times": 5, "epochs": 20, "hidden_units": [8]});
    let fit = sample.fit(options.clone());
    assert_eq!(fit.schema().width(), 2 + 3);
    assert!(squared_error(&sample.predict(&fit, "numeric"), sample.outcome()) < 0.02);
    assert_eq!(sample.fit(with(options, json!({"inputs": "standardize"}))).schema().width(), 1 + 202);

    // A column of identifiers is then constant.
    let mut sample = sample.pick(&Vec::from_iter((2..600).step_by(3)));
    sample.x.remove(0);
    sample.x.push(Variable::numeric("x", Random::new(1).normals(200)));
    assert_eq!(sample.fit(json!({"times": 1, "epochs": 1})).schema().width(), 2);
}

#[test]
fn a_panel_with_two_rows_for_each_level_is_not_pooled() {
    let labels = Vec::from_iter((0..150).map(|level| format!("firm {level}")));
    let labels = Vec::from_iter(labels.iter().map(String::as_str));
    let mut sample = Sample::normal(1, 300, 1, |_, random| random.normal());
    sample.x[0] = Variable::factor("firm", (0..300).map(|row| f64::from(row / 2)).collect(), &labels);
    assert_eq!(
        sample.fit(json!({"times": 1, "epochs": 1, "resample": {"type": "none"}})).schema().width(),
        150
    );
}

#[test]
fn probabilities_that_are_too_timid_are_sharpened() {
    for family in ["binomial", "multinomial"] {
        let (training, fresh) = (Sample::for_family(family, 1, 3000), Sample::for_family(family, 2, 3000));
        // The penalty holds every member's probabilities near the base rates.
        let options =
            json!({"times": 5, "epochs": 15, "penalty": 5, "numeric_embedding": 3, "stop_iter": "Inf"});
        let log_loss = |options| {
            let probabilities = fresh.predict(&training.fit(options), "prob");
            let rows = probabilities.chunks(probabilities.len() / 3000);
            assert!(rows.clone().all(|row| (row.iter().sum::<f64>() - 1.0).abs() < 1e-6));
            mean(rows.zip(fresh.outcome()).map(|(row, &class)| -row[class as usize].ln()))
        };
        let (calibrated, raw) =
            (log_loss(options.clone()), log_loss(with(options, json!({"network": {"type": "mlp"}}))));
        assert!(calibrated < 0.95 * raw, "{family}: {calibrated} and {raw}");
    }
}

#[test]
fn a_member_that_overfits_stops_early_unless_its_patience_is_given() {
    let mut sample = Sample::normal(1, 400, 20, |_, random| f64::from(random.normal() > 0.0));
    sample.y[0] = Variable::factor("y", sample.outcome().to_vec(), &["no", "yes"]);
    let [usual, patient] = [json!({"times": 5}), json!({"times": 5, "stop_iter": 50})]
        .map(|options| sample.fit(options).summary().members);
    for (usual, patient) in usual.iter().zip(&patient) {
        assert!(usual.epochs < 20 && patient.epochs > 50, "{} and {}", usual.epochs, patient.epochs);
        assert_eq!(usual.valid_loss, patient.valid_loss);
    }
}
