//! Data that has broken similar packages.

use netbag::Kind;
use netbag::ensemble::{Ensemble, Output, Query, RowsAsked};
use netbag::job::Job;
use serde_json::json;

use crate::support::*;

fn with_factor(rows: usize) -> Sample {
    let mut sample = Sample::curved(1, rows);
    let codes: Vec<f64> = (0..rows).map(|row| (row % 3) as f64).collect();
    sample.y[0].values.iter_mut().zip(&codes).for_each(|(y, code)| *y += 3.0 * code);
    sample.x.push(Variable::factor("group", codes, &["a", "b", "c", "never"]));
    sample
}

#[test]
fn raw_scales_fit_as_well_as_tidy_ones() {
    let tidy = Sample::curved(1, 300);
    let r_squared = |sample: &Sample| {
        sample.fit(json!({ "times": 4, "hidden_units": [32] })).summary().out_of_bag.r_squared.unwrap()
    };
    let expected = r_squared(&tidy);
    for (centre, scale) in [(1e5, 3e4), (-93.6, 0.02), (1.7e9, 10.0), (0.0, 1e-150), (0.0, 1e150)] {
        let mut raw = tidy.clone();
        raw.x
            .iter_mut()
            .chain(&mut raw.y)
            .flat_map(|variable| &mut variable.values)
            .for_each(|value| *value = centre + scale * *value);
        assert_close(&[r_squared(&raw)], &[expected], 0.02);
    }
    assert!(expected > 0.7, "{expected}");
}

#[test]
fn odd_batches_and_few_rows_are_ordinary() {
    for (rows, batch_size) in [(33, 32), (20, 1000), (2, 1), (1, 32)] {
        for scheme in ["none", "reweighted", "bootstrap", "subsample"] {
            let sample = Sample::curved(1, rows);
            let fit = sample.fit(tiny(json!({ "batch_size": batch_size, "resample": { "type": scheme } })));
            assert!(
                sample.predict(&fit, "numeric").iter().all(|value| value.is_finite()),
                "{rows} rows, {scheme}"
            );
        }
    }
}

#[test]
fn a_constant_column_has_no_influence() {
    let plain = Sample::curved(1, 90);
    let mut padded = plain.clone();
    padded.x.insert(
        1,
        Variable::numeric("rounded", (0..90).map(|row| if row % 2 == 0 { 0.3 } else { 0.1 + 0.2 }).collect()),
    );
    padded.x.push(Variable::numeric("empty", vec![f64::NAN; 90]));
    padded.x.push(Variable::factor("single", vec![1.0; 90], &["a", "b"]));
    let fit = padded.fit(tiny(json!({})));
    padded.x[1].values.fill(1e6);
    padded.x[6].values.fill(0.0);
    assert_eq!(padded.predict(&fit, "numeric"), plain.predict(&plain.fit(tiny(json!({}))), "numeric"));
}

#[test]
fn a_constant_outcome_is_predicted_exactly() {
    let sample = Sample::normal(1, 40, 2, |_, _| 7.5);
    assert_close(&sample.predict(&sample.fit(tiny(json!({}))), "numeric"), &[7.5; 40], 1e-12);
}

#[test]
fn rows_with_no_weight_or_no_outcome_have_no_influence_and_keep_their_place() {
    let mut sample = with_factor(100);
    let kept: Vec<usize> = (0..100).filter(|row| row % 10 > 1).collect();
    let clean = sample.pick(&kept).fit(tiny(json!({ "times": 20 })));
    sample.weights = Some((0..100).map(|row| f64::from(row % 10 != 0)).collect());
    (sample.x[0].values[10], sample.x[1].values[20], sample.x[4].values[30], sample.y[0].values[40]) =
        (1e9, f64::NAN, 3.0, -1e9);
    (1..100).step_by(10).for_each(|row| sample.y[0].values[row] = f64::NAN);
    let fit = sample.fit(tiny(json!({ "times": 20 })));
    assert!(learnt_bits(&fit) == learnt_bits(&clean));
    assert_eq!((fit.summary().missing_outcomes, fit.summary().rows_used), (10, 80));
    let fitted = out_of_bag(&fit, json!({}));
    assert_eq!(kept.iter().map(|&row| fitted[row]).collect::<Vec<_>>(), out_of_bag(&clean, json!({})));
    assert!(fitted[0].is_nan() && fitted[1].is_nan());
}

#[test]
fn a_missing_predictor_is_imputed_and_its_absence_can_be_learnt() {
    let mut sample = Sample::normal(1, 300, 2, |x, _| 5.0 * f64::from(x[1] > 0.0));
    let hidden = sample.x.pop().unwrap();
    sample.x[0]
        .values
        .iter_mut()
        .zip(hidden.values)
        .filter(|(_, hidden)| *hidden > 0.0)
        .for_each(|(value, _)| *value = f64::NAN);
    let fit = sample.fit(tiny(json!({ "epochs": 60 })));
    assert!(mse(&sample.predict(&fit, "numeric"), sample.outcome()) < 0.1);
}

#[test]
fn a_new_level_is_missing_with_a_warning_and_levels_match_by_name() {
    let sample = with_factor(150);
    let fit = sample.fit(tiny(json!({ "epochs": 60 })));
    let mut new = sample.pick(&[0; 5]);
    new.x[4] = Variable::factor("group", vec![1.0, 0.0, 2.0, 3.0, f64::NAN], &["c", "a", "never", "100%"]);
    new.x.reverse();
    let mut values = [0.0; 5];
    let warnings = fit
        .predict(
            RowsAsked::New((&table(&new.x)).into()),
            &Query::default(),
            Output::RowMajor(&mut values),
            Job::default(),
        )
        .unwrap();
    assert_eq!(
        warnings,
        [r#"levels not seen in training are treated as missing: column `group` has "never", "100%""#]
    );
    assert_eq!(values[0], sample.predict(&fit, "numeric")[0]);

    let (data, rows, keeping) =
        (sample.data(), table(&new.x), options(&tiny(json!({ "control": { "keep": "predictions" } }))));
    let kept = Ensemble::fit(
        netbag::ensemble::TableInput { ahead: Some((&rows).into()), ..(&data).into() },
        &keeping,
        0,
        Job::default(),
    )
    .unwrap();
    assert_eq!(
        kept.predict(RowsAsked::Kept, &Query::default(), Output::RowMajor(&mut [0.0; 5]), Job::default())
            .unwrap(),
        warnings
    );
    assert!(values[2..] == [values[4]; 3] && values[0] < values[4] && values[4] < values[1], "{values:?}");
}

#[test]
fn errors_name_the_column_the_row_and_the_cause() {
    let refused = |change: &dyn Fn(&mut Sample), words: &[&str]| {
        let mut sample = with_factor(30);
        change(&mut sample);
        assert_refused(sample.try_fit(tiny(json!({}))), Kind::Data, words);
    };
    refused(&|sample| sample.x[2].values[6] = f64::INFINITY, &["`x3`", "row 7", "infinite"]);
    refused(&|sample| sample.y[0].values[0] = f64::NEG_INFINITY, &["`y`", "row 1", "infinite"]);
    refused(&|sample| sample.x[4].values[3] = 4.0, &["`group`", "row 4", "4 levels"]);
    refused(&|sample| *sample = sample.pick(&[]), &["no rows"]);
    refused(&|sample| sample.y[0].values.fill(f64::NAN), &["no rows", "30 of 30"]);
    refused(&|sample| _ = sample.y[0].values.pop(), &["outcome has 29 rows", "30"]);
    refused(
        &|sample| sample.y[0] = Variable::factor("y", vec![1.0; 30], &["no", "yes"]),
        &["`y`", "one class", "yes"],
    );
    refused(
        &|sample| sample.weights = Some([vec![1.0; 29], vec![-1.0]].concat()),
        &["`weights`", "negative", "row 30"],
    );
    refused(&|sample| sample.offset = Some(vec![f64::NAN; 30]), &["`offset`", "missing", "row 1"]);
    refused(&|sample| sample.x[1].name = "x1".into(), &["two columns", "`x1`"]);

    let mut new = with_factor(30);
    let fit = new.fit(tiny(json!({})));
    new.x[0].values[4] = f64::INFINITY;
    assert_refused(new.try_predict(&fit, json!({})), Kind::Data, &["`x1`", "row 5"]);
    new.x.remove(0);
    assert_refused(new.try_predict(&fit, json!({})), Kind::Data, &["no column `x1`"]);
}

#[test]
fn members_that_diverge_are_counted_and_left_out() {
    let mut sample = Sample::curved(1, 60);
    let runaway = |optimizer, rate| {
        tiny(
            json!({ "optimizer": optimizer, "learn_rate": rate, "activation": "relu", "inputs": "standardize" }),
        )
    };
    assert_refused(sample.try_fit(runaway("sgd", 1e4)), Kind::Diverged, &["all 4 members", "`learn_rate`"]);
    assert_refused(sample.try_fit(runaway("adam", 1e4)), Kind::Diverged, &["all 4 members"]);

    // Only the members that draw the far row have curvature enough to diverge.
    sample.x[0].values[0] = 1e4;
    let counts: Vec<Vec<u32>> = (0..6)
        .map(|member| {
            (0..60).map(|row| if row == 0 { 30 * (member % 2) } else { u32::from(row > 9) }).collect()
        })
        .collect();
    let linear = json!({
        "hidden_units": [], "optimizer": "sgd", "learn_rate": 0.2, "schedule": "constant", "epochs": 100,
        "stop_iter": "Inf", "batch_size": "Inf",
    });
    let fit = sample.fit(with(
        linear,
        json!({ "inputs": "standardize", "resample": { "type": "inbag", "counts": counts } }),
    ));
    assert_eq!(
        (fit.summary().diverged, fit.summary().members.iter().map(|member| member.index).collect::<Vec<_>>()),
        (3, vec![1, 3, 5])
    );
    assert!(sample.predict(&fit, "numeric").iter().all(|value| value.is_finite()));
}
