//! Early stopping, snapshots, dropout, weights and interrupts.

use netbag::Kind;
use netbag::engine::Noise;
use netbag::ensemble::Ensemble;
use netbag::job::{Job, Verdict};
use netbag::kernels::Dropout;
use netbag::train::{Loss, Trainer};
use serde_json::json;

use crate::support::*;

#[test]
fn the_kept_weights_give_the_best_validation_loss_and_not_the_last() {
    let sample = Sample::normal(1, 120, 10, |x, random| x[0] + random.normal());
    let fit = sample.fit(json!({
        "times": 3, "epochs": 80, "stop_iter": "Inf", "hidden_units": [64], "dropout": 0,
        "schedule": "constant",
    }));
    let (predictions, variance) = (sample.predict(&fit, "members"), fit.outcome().scale[0].powi(2));
    for (at, member) in fit.members().iter().enumerate() {
        let loss = mean(
            member
                .oob_rows
                .iter()
                .map(|&row| (predictions[3 * row as usize + at] - sample.outcome()[row as usize]).powi(2)),
        ) / variance;
        let losses: Vec<f64> = member.history().iter().map(|row| row[3]).collect();
        let best = losses.iter().copied().fold(f64::INFINITY, f64::min);
        assert!(
            (loss - best).abs() < 1e-5 && losses[79] > 1.05 * best,
            "{loss} against {best} and {}",
            losses[79]
        );
        assert_eq!(fit.summary().members[at].valid_loss, best);
    }
}

#[test]
fn a_member_stops_after_its_patience_unless_it_has_no_rows_to_stop_on() {
    let noise = Sample::normal(1, 100, 10, |_, random| random.normal());
    for member in noise.fit(tiny(json!({ "epochs": 500, "stop_iter": 7, "tol": 0 }))).summary().members {
        assert_eq!(member.epochs, member.best_epoch + 7);
    }
    let whole = noise.fit(tiny(json!({ "epochs": 90, "resample": { "type": "none" } })));
    assert!(
        whole
            .summary()
            .members
            .iter()
            .all(|member| (member.epochs, member.best_epoch) == (90, 90) && member.valid_loss.is_nan())
    );
    assert!(out_of_bag(&whole, json!({})).iter().all(|value| value.is_nan()));
}

#[test]
fn validation_by_steps_also_scores_the_last_step() {
    let fit = Sample::curved(1, 200).fit(tiny(
        json!({ "times": 1, "epochs": 2, "validate_every": 3, "resample": { "type": "subsample" } }),
    ));
    assert_eq!(
        fit.history().map(|row| (row[1], row[2])).collect::<Vec<_>>(),
        [(1.0, 3.0), (2.0, 6.0), (2.0, 9.0), (2.0, 10.0)]
    );
}

#[test]
fn dropout_drops_its_share_and_neighbours_are_independent() {
    let (features, rows) = (200, 512);
    let masks = |key| {
        let mut masks = vec![0.0; features * rows];
        Dropout::new(Noise { key, first_row: 0 }, 1, 0.25).fill(&mut masks, rows);
        masks.into_iter().map(f64::from).collect::<Vec<_>>()
    };
    let first = masks(1);
    assert_close(
        &[mean(first.iter().map(|&mask| f64::from(mask == 0.0))), mean(first.clone())],
        &[0.25, 1.0],
        0.006,
    );
    let lagged = [1, 2, 8, rows].map(|lag| correlation(&first[lag..], &first[..first.len() - lag]));
    assert_close(&[&lagged[..], &[correlation(&first, &masks(2))]].concat(), &[0.0; 5], 0.012);
}

#[test]
fn whole_number_weights_are_repeated_rows() {
    for family in FAMILIES {
        let mut sample = Sample::for_family(family, 1, 60);
        let repeated = sample.pick(&(0..60).flat_map(|row| vec![row; row % 4]).collect::<Vec<_>>());
        sample.weights = Some((0..60).map(|row| f64::from(row % 4)).collect());
        let linear = json!({
            "family": family, "times": 1, "epochs": 40, "hidden_units": [], "batch_size": "Inf",
            "inputs": "standardize", "resample": { "type": "none" },
        });
        assert_close(
            &sample.predict(&sample.fit(linear.clone()), "members"),
            &sample.predict(&repeated.fit(linear), "members"),
            1e-4,
        );
    }
}

#[test]
fn weights_count_in_batches_of_one_row() {
    let mut sample = Sample::normal(1, 100, 1, |_, random| f64::from(random.uniform() < 0.5));
    sample.weights = Some(sample.outcome().iter().map(|y| 1.0 + 8.0 * y).collect());
    let fit = sample.fit(json!({
        "times": 1, "epochs": 30, "hidden_units": [], "batch_size": 1, "schedule": "cosine",
        "resample": { "type": "none" },
    }));
    assert_close(&[mean(sample.predict(&fit, "numeric"))], &[0.9], 0.04);
}

#[test]
fn a_trainer_refuses_a_factor_and_another_networks_snapshot() {
    let trainer =
        |activation: &str| Trainer::new(4, 1, &options(&json!({ "activation": activation })), 1).unwrap();
    let snapshot = trainer("relu").writer().unwrap().into_vec().unwrap();
    trainer("relu").restore(snapshot.clone().into()).unwrap();
    assert_refused(trainer("tanh").restore(snapshot.into()), Kind::Argument, &["another network"]);
    let mut sample = Sample::curved(1, 8);
    sample.x[2] = Variable::factor("group", vec![0.0; 8], &["a", "b"]);
    assert_refused(trainer("relu").step(Loss::Family(&sample.data())), Kind::Data, &["`group`", "factor"]);
}

#[test]
fn a_stopped_fit_hands_back_its_finished_members_and_can_grow_into_the_whole() {
    let (sample, json) = (Sample::curved(1, 300), tiny(json!({ "times": 5000, "epochs": 30 })));
    let stopped_with = |verdict| {
        let mut on_progress = |progress: netbag::job::Progress| {
            if progress.members_finished > 0 { verdict } else { Verdict::Continue }
        };
        Ensemble::fit(
            (&sample.data()).into(),
            &options(&json),
            0,
            Job { on_progress: Some(&mut on_progress), ..Job::default() },
        )
    };
    assert_refused(stopped_with(Verdict::Cancel), Kind::Cancelled, &[]);
    let part = stopped_with(Verdict::Finish).unwrap();
    assert!(part.summary().interrupted);
    let size = part.members().last().unwrap().id.index as usize + 3;
    let grown = part
        .grow((&sample.data()).into(), size - part.members().len(), &Default::default(), Job::default())
        .unwrap();
    assert!(file_bytes(&grown) == file_bytes(&sample.fit(with(json, json!({ "times": size })))));
}
