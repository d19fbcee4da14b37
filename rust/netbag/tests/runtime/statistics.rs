//! Out-of-bag results and intervals are honest, by simulation. `make bench-statistics` runs larger ones.

use netbag::ensemble::Ensemble;
use serde_json::json;

use crate::support::*;

/// The out-of-bag R² without cross-fitting: each member predicts its rows with the weights that those rows chose.
fn r_squared_at_kept_weights(sample: &Sample, fit: &Ensemble) -> f64 {
    let (kept, members) = (sample.predict(fit, "members"), fit.members().len());
    let crossed = out_of_bag(fit, json!({ "type": "members" }));
    let left_out = |(kept, crossed): (&[f64], &[f64])| {
        mean(kept.iter().zip(crossed).filter(|(_, crossed)| !crossed.is_nan()).map(|(&kept, _)| kept))
    };
    let predicted = Vec::from_iter(kept.chunks(members).zip(crossed.chunks(members)).map(left_out));
    let centre = vec![mean(sample.outcome().to_vec()); predicted.len()];
    1.0 - mse(&predicted, sample.outcome()) / mse(&centre, sample.outcome())
}

#[test]
fn pure_noise_explains_nothing_but_would_without_cross_fitting() {
    // Many erratic moments to choose from, and few rows to choose on.
    let trials = Vec::from_iter((0..30).map(|seed| {
        let noise = Sample::normal(seed, 60, 30, |_, random| random.normal());
        let fit = noise.fit(json!({
            "times": 20, "hidden_units": [16], "epochs": 30, "batch_size": 4, "validate_every": 1,
            "learn_rate": 0.05, "seed": seed,
        }));
        (fit.summary().out_of_bag.r_squared.unwrap(), r_squared_at_kept_weights(&noise, &fit))
    }));
    let is_honest = |r_squared: f64| r_squared <= 0.01;
    let (crossed, uncrossed) =
        (mean(trials.iter().map(|trial| trial.0)), mean(trials.iter().map(|trial| trial.1)));
    assert!(is_honest(crossed) && !is_honest(uncrossed), "{crossed} {uncrossed}");
}

#[test]
fn pure_noise_in_many_columns_explains_nothing() {
    let r_squared = |seed| {
        let noise = Sample::normal(seed, 200, 100, |_, random| random.normal());
        let fit = noise.fit(json!({ "times": 20, "hidden_units": [16], "epochs": 20, "seed": seed }));
        fit.summary().out_of_bag.r_squared.unwrap()
    };
    let average = mean((0..50).map(r_squared));
    assert!(average <= 0.01, "{average}");
}

#[test]
fn the_out_of_bag_error_is_the_error_on_fresh_rows() {
    let draw = |seed, rows| {
        Sample::normal(seed, rows, 5, |x, random| x[0].sin() + 0.5 * x[1] * x[2] + random.normal())
    };
    let fresh = draw(1000, 5000);
    let errors: Vec<_> = (0..25)
        .map(|seed| {
            draw(seed, 200).fit(json!({ "times": 40, "hidden_units": [16], "epochs": 40, "seed": seed }))
        })
        .map(|fit| {
            (
                fit.summary().out_of_bag.rmse.unwrap().powi(2),
                mse(&fresh.predict(&fit, "numeric"), fresh.outcome()),
            )
        })
        .collect();
    assert_close(
        &[mean(errors.iter().map(|pair| pair.0)) / mean(errors.iter().map(|pair| pair.1))],
        &[1.0],
        0.05,
    );
}

#[test]
fn prediction_intervals_cover_under_any_noise() {
    type Noise = fn(&[f64], &mut Random) -> f64;
    let normal: Noise = |_, random| random.normal();
    let heavy: Noise = |_, random| random.normal() / mean(random.normals(3).iter().map(|z| z * z)).sqrt();
    let uneven: Noise = |x, random| (0.7 * x[0]).exp() * random.normal();
    for (noise, family) in
        [(normal, "gaussian"), (heavy, "gaussian"), (uneven, "gaussian"), (uneven, "heteroscedastic")]
    {
        let draw = |seed, rows| {
            Sample::normal(seed, rows, 3, |x, random| x[0] + x[1].abs() + 0.5 * noise(x, random))
        };
        let fresh = draw(1000, 3000);
        let covered = mean((0..12).map(|seed| {
            let fit = draw(seed, 300).fit(
                json!({ "times": 20, "hidden_units": [16], "epochs": 30, "family": family, "seed": seed }),
            );
            coverage(
                &fresh.try_predict(&fit, json!({ "type": "pred_int", "level": 0.9 })).unwrap(),
                fresh.outcome(),
            )
        }));
        assert!((0.88..=0.93).contains(&covered), "{family}: {covered}");
    }
}

#[test]
fn too_few_rows_for_a_level_give_an_unbounded_interval() {
    let sample = Sample::curved(1, 19);
    let fit = sample.fit(tiny(json!({ "times": 30 })));
    let bounds = |level: f64| {
        sample.pick(&[0]).try_predict(&fit, json!({ "type": "pred_int", "level": level })).unwrap()
    };
    assert!(bounds(0.9).iter().all(|bound| bound.is_finite()));
    assert_eq!(bounds(0.95), [f64::NEG_INFINITY, f64::INFINITY]);
}

#[test]
fn the_error_curve_ends_at_the_ensembles_error() {
    let fit = Sample::curved(1, 200).fit(tiny(json!({ "times": 45 })));
    let curve = fit.error_curve().unwrap();
    assert_eq!((curve[0].0, curve[0].1.rows), (1, fit.members()[0].oob_rows.len()));
    assert_eq!(
        curve.last().map(|(size, metrics)| (*size, metrics.rmse)),
        Some((45, fit.summary().out_of_bag.rmse))
    );
}
