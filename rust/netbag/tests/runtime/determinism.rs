//! The same bits whatever the threads, the micro-batches or the size of the ensemble.

use netbag::train::{Loss, Trainer};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn threads_change_no_byte_of_the_model_or_its_predictions() {
    for family in FAMILIES {
        let sample = Sample::for_family(family, 1, 150);
        let [one, two, five] = [1, 2, 5].map(|threads| {
            file_bytes(&sample.fit(tiny(json!({ "family": family, "control": { "threads": threads } }))))
        });
        assert!(one == two && one == five, "{family}");
    }
    let (fit, many) = (Sample::curved(1, 100).fit(tiny(json!({}))), Sample::curved(2, 30_000));
    let on = |control: Value| many.try_predict(&fit, json!({ "control": control })).unwrap();
    assert!(on(json!({ "threads": 1 })) == on(json!({ "threads": 3, "memory_limit": 100_000 })));
    assert_eq!(many.pick(&[20_000]).predict(&fit, "numeric"), [on(json!({}))[20_000]]);
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn members_that_share_a_micro_batch_answer_as_for_each_row_alone(rows in 1..1500usize, threads in 1..4) {
        let (fit, new) = (Sample::curved(1, 100).fit(tiny(json!({}))), Sample::curved(2, rows));
        // With a limit of its own, even a short prediction runs on the pool.
        let query = json!({ "type": "members", "control": { "threads": threads, "memory_limit": 1e8 } });
        let alone = (0..rows).flat_map(|row| new.pick(&[row]).predict(&fit, "members"));
        prop_assert!(new.try_predict(&fit, query).unwrap().into_iter().eq(alone));
    }
}

#[test]
fn one_wide_member_is_the_same_when_threads_share_its_products() {
    let sample = Sample::curved(1, 400);
    let wide = |threads: usize| {
        json!({
            "times": 1, "epochs": 2, "hidden_units": [300, 300], "batch_size": 128,
            "control": { "threads": threads },
        })
    };
    assert!(file_bytes(&sample.fit(wide(1))) == file_bytes(&sample.fit(wide(3))));
}

#[test]
fn one_member_is_the_same_when_threads_take_parts_of_its_batches() {
    let sample = Sample::curved(1, 900);
    let groups = json!([{ "name": "a", "columns": ["x1", "x2"] }, { "name": "b", "columns": ["x3"], "coefficient": ["x4"] }]);
    for changes in [
        json!({ "hidden_units": [131, 75], "dropout": 0.3, "numeric_embedding": 3 }),
        json!({ "hidden_units": [270, 260], "optimizer": "sgd", "gradient_clip": 0.1 }),
        json!({ "hidden_units": [750, 720], "epochs": 1 }),
        json!({ "network": { "type": "density", "shared": [99], "head": [70] }, "pilot_variance": 1 }),
        json!({ "network": { "type": "hemispheres", "groups": groups, "hidden_units": [70, 70] } }),
    ] {
        let base = with(json!({ "times": 1, "epochs": 2, "batch_size": 333 }), changes);
        let [one, two, seven] = [1, 2, 7].map(|threads| {
            learnt_bits(&sample.fit(with(base.clone(), json!({ "control": { "threads": threads } }))))
        });
        assert!(one == two && one == seven, "{base}");
    }
}

#[test]
fn a_member_is_the_same_in_any_ensemble_and_differs_by_seed() {
    let sample = Sample::curved(1, 80);
    let hashes = |changes| {
        sample.fit(tiny(changes)).members().iter().map(|member| member.weights_hash).collect::<Vec<_>>()
    };
    let nine = hashes(json!({ "times": 9 }));
    assert_eq!(hashes(json!({ "times": 2, "first_member": 6 })), nine[5..7]);
    assert!(hashes(json!({ "seed": 1 })).iter().all(|hash| !nine.contains(hash)));
}

#[test]
fn micro_batches_change_no_bit() {
    let mut sample = Sample::curved(3, 430);
    sample.weights = Some((0..430).map(|row| 0.5 + f64::from(row % 5)).collect());
    let groups = json!([
        { "name": "a", "columns": ["x1", "x2"] }, { "name": "b", "columns": ["x3"], "coefficient": ["x4"] },
    ]);
    let normalized = json!([
        { "type": "dense", "units": 11 }, { "type": "layer_norm" }, { "type": "dropout", "rate": 0.2 },
    ]);
    for changes in [
        json!({ "hidden_units": [21, 13], "dropout": 0.3, "numeric_embedding": 3 }),
        json!({ "hidden_units": [21], "optimizer": "sgd", "gradient_clip": 0.1 }),
        json!({ "network": { "type": "sequential", "blocks": normalized } }),
        json!({ "network": { "type": "density", "shared": [10], "head": [6], "dropout": 0.2 } }),
        json!({ "network": { "type": "hemispheres", "groups": groups, "hidden_units": [6], "dropout": 0.2 } }),
    ] {
        // 215 rows: whole, and in 2, 3, 4 and 7 micro-batches, of which the last is short.
        let base = with(
            json!({
                "times": 2, "epochs": 4, "batch_size": "Inf",
                "resample": { "type": "subsample", "fraction": 0.5 },
            }),
            changes,
        );
        let fits = [224, 128, 96, 64, 1]
            .map(|rows| sample.fit(with(base.clone(), json!({ "control": { "piece_rows": rows } }))));
        assert_eq!(fits.each_ref().map(|fit| fit.summary().pieces), [1, 2, 3, 4, 7]);
        assert!(fits.iter().all(|fit| learnt_bits(fit) == learnt_bits(&fits[0])), "{base}");
    }
}

#[test]
fn an_update_that_rides_on_the_backward_pass_is_the_same_as_a_separate_one() {
    let sample = Sample::curved(1, 200);
    for optimizer in ["adam", "adamw", "sgd"] {
        // A clip that never bites still makes the update wait for the whole gradient.
        let fit = |clip: Value| {
            sample.fit(tiny(json!({
                "hidden_units": [45, 330, 250], "optimizer": optimizer, "penalty": 0.01, "gradient_clip": clip,
            })))
        };
        assert!(learnt_bits(&fit(Value::Null)) == learnt_bits(&fit(json!(1e30))), "{optimizer}");
    }
}

proptest! {
    #![proptest_config(seeded(20))]

    #[test]
    fn accumulated_batches_make_the_update_of_one_batch(tiles in 1..4usize, rest in 1..50usize, units in 1..40usize) {
        let (first, rows) = (32 * tiles, 32 * tiles + rest);
        let sample = Sample::curved(4, rows);
        let trainer = || Trainer::new(4, 1, &options(&json!({ "hidden_units": [units], "dropout": 0.2 })), 1).unwrap();
        let (mut whole, mut parts) = (trainer(), trainer());
        whole.step(Loss::Family(&sample.data())).unwrap();
        parts.accumulate(Loss::Family(&sample.pick(&Vec::from_iter(0..first)).data())).unwrap();
        parts.step(Loss::Family(&sample.pick(&Vec::from_iter(first..rows)).data())).unwrap();
        prop_assert_eq!(whole.parameter("dense_1.weight").unwrap(), parts.parameter("dense_1.weight").unwrap());
    }
}
