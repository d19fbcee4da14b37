//! Stacked members equal unstacked ones to rounding, whatever happens to the members beside them.

use netbag::Kind;
use netbag::data::{Column, Dataset, Table};
use netbag::engine::torch;
use netbag::ensemble::Ensemble;
use netbag::job::{Job, Verdict};
use netbag::memory::usage;
use netbag::train::Trainer;
use serde_json::{Value, json};

use crate::agreement::{ACTIVATIONS, families, random_network};
use crate::ensembles::cancel_once_saved;
use crate::pressure::within;
use crate::resident::{peak_growth, status};
use crate::sample::{DEVICE_VARIABLE, ENGINE_VARIABLE, Sample, options, with};
use crate::support::{assert_close, assert_error, members, mlp, on, predicted, sequence, small_fit};

const ROUNDING: f64 = 5e-5;

/// Five members in three places. Their bags have about 64 rows, so some take two steps in an epoch and some three.
fn stacked(change: Value) -> Value {
    let places =
        json!({"times": 5, "resample": {"type": "bootstrap"}, "control": {"threads": 1, "stack": 3}});
    let engine = std::env::var(ENGINE_VARIABLE).unwrap_or("torch".to_owned());
    let mut json = on(&engine, &with(&small_fit(), places));
    json["control"]["device"] = json!(std::env::var(DEVICE_VARIABLE).ok());
    if change.get("network").is_some() {
        json["network"] = Value::Null;
    }
    with(&json, change)
}

fn sample() -> Sample {
    Sample::new(101, 5)
}

fn unstacked(json: &Value) -> Value {
    with(json, json!({"control": {"stack": 1, "engine": "auto", "device": "cpu"}}))
}

/// Each member's predictions and its history, where a missing loss counts as -1.
fn results(ensemble: &Ensemble, x: &Table) -> Vec<f64> {
    let history = ensemble.history().flatten().map(|number| if number.is_nan() { -1.0 } else { number });
    predicted(ensemble, x, &json!({"type": "members"})).into_iter().chain(history).collect()
}

fn assert_agree_on(data: &Dataset, json: &Value) -> Ensemble {
    assert!(Ensemble::plan(data.into(), &options(json), Job::default()).unwrap().stack > 1);
    let [found, expected] = [json, &unstacked(json)]
        .map(|json| Ensemble::fit(data.into(), &options(json), 0, Job::default()).unwrap());
    assert_close(&results(&found, &data.x), &results(&expected, &data.x), ROUNDING, json);
    found
}

fn assert_agree(change: Value) -> Ensemble {
    assert_agree_on(&sample().data(), &stacked(change))
}

fn differ(values: impl IntoIterator<Item = u64>) -> bool {
    std::collections::BTreeSet::from_iter(values).len() > 1
}

#[test]
fn under_dropout_and_unequal_bags_in_stacks_of_any_size() {
    for (threads, stack) in [(1, json!(2)), (1, json!("Inf")), (2, json!(3))] {
        let fitted = assert_agree(json!({"control": {"threads": threads, "stack": stack}}));
        let first_epochs = fitted.history().filter(|row| row[1] == 1.0);
        assert!(differ(first_epochs.map(|row| row[2] as u64)), "every member takes the same steps");
    }
}

#[test]
fn for_every_optimizer_with_clipping_and_micro_batches() {
    for optimizer in ["adam", "adamw", "sgd"] {
        for (clip, piece_rows) in [(None, None), (None, Some(11)), (Some(0.1), None), (Some(0.1), Some(11))] {
            assert_agree(json!({
                "optimizer": optimizer, "gradient_clip": clip, "penalty": 0.05, "warmup": 3, "schedule": "cosine",
                "control": {"piece_rows": piece_rows},
            }));
        }
    }
}

#[test]
fn for_every_way_to_validate() {
    assert_agree(json!({"validate_every": 2}));
    assert_agree(json!({"resample": {"type": "none"}}));
    assert_agree(json!({"resample": {"type": "split", "proportions": [6, 2, 2]}}));
}

#[test]
fn when_members_stop_early() {
    let fitted = assert_agree(json!({"epochs": 30, "stop_iter": 2, "tol": 0.03}));
    assert!(differ(fitted.summary().members.iter().map(|member| member.epochs)));
}

#[test]
fn for_every_family() {
    let levels = ["a", "b", "c"].map(String::from);
    for (family, sample) in families(101) {
        let mut data = sample.data();
        if family == "multinomial" {
            data.y = Table::new(vec![Column::factor("y", sample.y.as_slice(), &levels)]).unwrap();
        }
        assert_agree_on(&data, &stacked(json!({"family": family})));
    }
}

/// With factors, missing values, an offset and the default inputs. Widths and batches end inside a tile.
#[test]
fn for_ordinary_data_on_each_ready_made_network() {
    let (mut sample, levels) = (Sample::new(210, 4), ["a", "b", "c"].map(String::from));
    let codes = Vec::from_iter((0..210).map(|row| if row % 17 == 0 { f64::NAN } else { f64::from(row % 3) }));
    sample.x[5] = f64::NAN;
    let numbers = ["p", "q", "r", "s"].into_iter().zip(sample.x.chunks(210));
    let columns = numbers.map(|(name, values)| Column::numeric(name, values)).chain([Column::factor(
        "f",
        codes.as_slice(),
        &levels,
    )]);
    let data = Dataset { x: Table::new(columns.collect()).unwrap(), ..sample.data() };
    let groups = json!([{"name": "a", "columns": ["p", "f"], "coefficient": "s"}, {"name": "b", "columns": ["q", "r"]}]);
    for (network, piece_rows) in [
        (mlp(&[70, 37], "relu", 0.1), None),
        (
            sequence([json!({"type": "embedding", "column": "f", "size": 2}), mlp(&[18], "gelu", 0.0)]),
            Some(32),
        ),
        (json!({"type": "hemispheres", "groups": groups, "hidden_units": 9, "coefficient_units": 3}), None),
        (json!({"type": "density", "shared": 9, "head": 5}), None),
        (json!({"type": "density", "shared": 9, "head": 5}), Some(32)),
    ] {
        let json = stacked(json!({
            "network": network, "pilot_variance": (network["type"] == "density").then_some(0.3), "times": 3, "epochs": 2,
            "batch_size": 75, "optimizer": "sgd", "learn_rate": 0.002, "control": {"piece_rows": piece_rows},
        }));
        let fitted = assert_agree_on(&data, &json);
        // In stacks of two, the last has an empty place.
        for (r#type, stack) in [("members", 2), ("numeric", 3), ("embedding", 2)] {
            let control = with(&json["control"], json!({"stack": stack}));
            let [found, expected] = [control, json!({})]
                .map(|control| predicted(&fitted, &data.x, &json!({"type": r#type, "control": control})));
            assert_close(&found, &expected, ROUNDING, &json);
        }
    }
}

#[test]
fn for_the_curves_of_the_default_network() {
    let mut sample = Sample::new(150, 18);
    sample.x[3] = f64::NAN;
    for piece_rows in [None, Some(32)] {
        let json = stacked(json!({
            "network": null, "hidden_units": [9], "times": 3, "epochs": 2, "batch_size": 70, "optimizer": "sgd",
            "learn_rate": 0.01, "control": {"piece_rows": piece_rows},
        }));
        if json["control"]["engine"] == "fused" {
            return assert_error(sample.fit(&json), Kind::Option, &["curves", "torch engine"]);
        }
        let (fitted, x) = (assert_agree_on(&sample.data(), &json), sample.data().x);
        assert!(fitted.summary().layers.iter().any(|layer| layer.name == "curves"));
        let alone = with(&json["control"], json!({"engine": "torch", "device": "cpu", "stack": 1}));
        let [stacked, alone, expected] = [json["control"].clone(), alone, json!({})]
            .map(|control| predicted(&fitted, &x, &json!({"control": control})));
        assert_close(&stacked, &expected, ROUNDING, "stacked");
        assert_close(&alone, &expected, ROUNDING, "alone");
    }
}

#[test]
fn in_bfloat16_to_its_rounding() {
    let json = stacked(json!({"network": mlp(&[32, 32], "tanh", 0.0), "optimizer": "sgd", "epochs": 2}));
    let (sample, rounded) = (sample(), with(&json, json!({"control": {"precision": "bfloat16"}})));
    let [found, exact] = [&rounded, &json].map(|json| results(&sample.fit(json).unwrap(), &sample.data().x));
    assert_close(&found, &exact, 2e-2, "bfloat16");
    assert!(found.iter().zip(&exact).any(|(found, exact)| (found - exact).abs() > ROUNDING));
}

#[test]
fn for_every_block() {
    let low_rank = sequence([mlp(&[8], "tanh", 0.1), json!({"type": "low_rank", "rank": 3})]);
    let low_rank = (stacked(json!({}))["control"]["engine"] == "torch").then_some(low_rank);
    let activations = ACTIVATIONS.map(|activation| mlp(&[7], activation, 0.2));
    let networks = std::sync::Mutex::new((0..25).map(random_network).chain(activations).chain(low_rank));
    let check = |network| {
        // Adam would blow up the rounding in a gradient that is zero, as for a bias that a norm removes.
        assert_agree(json!({
            "network": network, "optimizer": "sgd", "learn_rate": 0.001, "gradient_clip": 1,
            "inputs": "standardize", "epochs": 2,
        }));
    };
    // On a device, each network takes seconds to compile.
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| std::iter::from_fn(|| networks.lock().unwrap().next()).for_each(check));
        }
    });
}

#[test]
fn when_one_member_diverges() {
    // Only the second member draws the first row, whose gradient is too steep for the rate.
    let mut sample = sample();
    (0..5).for_each(|column| sample.x[column * 101] = 1e3);
    let bag = |member: usize| {
        Vec::from_iter(
            (0..101).map(|row| u8::from(if member == 1 { row < 2 } else { row % (member + 2) > 0 })),
        )
    };
    for clip in [None, Some(1e30)] {
        let fitted = assert_agree_on(
            &sample.data(),
            &stacked(json!({
                "network": mlp(&[], "linear", 0.0), "inputs": "standardize", "optimizer": "sgd", "learn_rate": 0.1,
                "epochs": 40, "gradient_clip": clip, "resample": {"type": "inbag", "counts": Vec::from_iter((0..5).map(bag))},
            })),
        );
        assert_eq!(fitted.summary().members.len(), 4);
    }
}

#[test]
fn two_runs_give_the_same_bits() {
    let (sample, json) = (sample(), stacked(json!({"times": 11, "control": {"threads": 2}})));
    let [first, second] = [0, 1].map(|_| members(&sample.fit(&json).unwrap(), &sample));
    assert_eq!(first, second);
}

#[test]
fn a_cancelled_stack_resumes_stacked_or_not() {
    let (sample, json) = (sample(), stacked(json!({"epochs": 60, "optimizer": "sgd", "learn_rate": 0.003})));
    let expected = results(&sample.fit(&unstacked(&json)).unwrap(), &sample.data().x);
    for stack in [1, 5] {
        let folder = tempfile::tempdir().unwrap();
        let saving = json!({"control": {"checkpoint": folder.path(), "checkpoint_steps": 17}});
        cancel_once_saved(&sample, &with(&json, saving.clone()), folder.path());
        let resumed = sample.fit(&with(&with(&json, saving), json!({"control": {"stack": stack}}))).unwrap();
        assert_close(&results(&resumed, &sample.data().x), &expected, ROUNDING, stack);
    }
}

#[test]
fn one_member_s_failure_stops_the_others_and_is_the_error() {
    let (sample, folder) = (sample(), tempfile::tempdir().unwrap());
    let json = stacked(
        json!({"epochs": 10_000_000, "control": {"checkpoint": folder.path(), "checkpoint_steps": 7}}),
    );
    cancel_once_saved(&sample, &json, folder.path());
    std::fs::write(folder.path().join("running-000002.safetensors"), "damaged").unwrap();
    assert_error(sample.fit(&json), Kind::Format, &["running-000002"]);
}

#[test]
fn neither_a_trainer_nor_the_fused_engine_on_cpu_stacks() {
    let trainer = Trainer::new(5, 1, &options(&json!({"control": {"stack": 2, "device": "cpu"}})), 0);
    assert_error(trainer, Kind::Option, &["`stack`", "no effect"]);
    assert_error(
        sample().fit(&on("fused", &stacked(json!({"control": {"device": "cpu"}})))),
        Kind::Option,
        &["`stack` needs the torch"],
    );
}

/// What libtorch does for each further epoch, with every member in one stack.
fn counts_per_epoch(change: Value) -> [u64; 3] {
    let json =
        with(&stacked(change), json!({"resample": {"type": "subsample"}, "control": {"stack": "Inf"}}));
    let [short, long] = [2, 3].map(|epochs| {
        // Every epoch of so slow a descent gains, and so takes a snapshot.
        let json =
            with(&json, json!({"epochs": epochs, "learn_rate": 1e-4, "tol": 0, "schedule": "constant"}));
        let before = torch::counts().unwrap();
        sample().fit(&json).unwrap();
        let after = torch::counts().unwrap();
        [after.operations - before.operations, after.uploads - before.uploads, after.waits - before.waits]
    });
    [0, 1, 2].map(|at| long[at] - short[at])
}

alone! {
    fn an_epoch_has_no_transfer_or_wait_within_it_and_no_operation_for_each_member() {
        let density = json!({"network": {"type": "density", "shared": 8, "head": 4}, "pilot_variance": 1});
        for change in [json!({"gradient_clip": 1}), density] {
            let counts = |times: usize, batch_size: usize| {
                counts_per_epoch(with(&change, json!({"times": times, "batch_size": batch_size})))
            };
            let ([operations, uploads, waits], [more_operations, more_uploads, more_waits]) = (counts(4, 41), counts(4, 5));
            assert!(more_operations > 4 * operations, "{operations} and {more_operations}");
            assert_eq!((waits, more_waits, more_uploads), (1, 1, uploads));
            assert_eq!(counts(64, 5), [more_operations, uploads, 1]);
        }
    }

    fn a_stack_uses_no_thread_for_each_member() {
        let most_threads = |times: usize| {
            let mut most = 0;
            let mut look = |_| {
                most = most.max(std::fs::read_dir("/proc/self/task").unwrap().count());
                Verdict::Continue
            };
            let json = stacked(json!({"times": times, "epochs": 300, "control": {"stack": "Inf"}}));
            let job = Job { on_progress: Some(&mut look), ..Job::default() };
            Ensemble::fit((&sample().data()).into(), &options(&json), 0, job).unwrap();
            most
        };
        assert!(most_threads(64) <= most_threads(2) + 2);
    }

    fn a_failed_allocation_halves_the_micro_batches() {
        let (rows, sample) = (6000, Sample::new(6000, 4));
        let counts = [5900, 5000, 1].map(|drawn| Vec::from_iter((0..rows).map(|row| u8::from(row < drawn))));
        let json = stacked(json!({
            "network": mlp(&[1024], "relu", 0.1), "inputs": "standardize", "optimizer": "sgd", "learn_rate": 0.001,
            "times": 3, "epochs": 1, "batch_size": "Inf", "resample": {"type": "inbag", "counts": counts},
            "control": {"piece_rows": 1 << 20, "memory_limit": 1e12},
        }));
        let free = sample.fit(&json).unwrap();
        let limited = within(120 << 20, || sample.fit(&json)).unwrap();
        let micro_batches = |fit: &Ensemble| Vec::from_iter(fit.summary().members.iter().map(|member| member.piece_rows));
        assert!(micro_batches(&free).iter().all(|&rows| rows > 3000), "{:?}", micro_batches(&free));
        assert!(micro_batches(&limited).iter().all(|rows| (100..3000).contains(rows)), "{:?}", micro_batches(&limited));
        assert_close(&results(&limited, &sample.data().x), &results(&free, &sample.data().x), ROUNDING, "halved");
    }

    fn the_plan_covers_a_stack_of_large_weights_or_of_large_batches() {
        for (rows, width, precision) in [(60, 512, "float32"), (3000, 128, "float32"), (3000, 128, "bfloat16")] {
            let json = stacked(json!({
                "network": sequence([mlp(&[width, width], "relu", 0.1), json!({"type": "layer_norm"})]),
                "times": 8, "epochs": 2, "batch_size": if rows > 100 { 1000 } else { 19 },
                "control": {"stack": 8, "precision": precision},
            }));
            sample().fit(&with(&json, json!({"times": 2}))).unwrap();
            let sample = Sample::new(rows, 5);
            let (planned, (grown, _)) = (sample.plan(&json).unwrap().peak_bytes, peak_growth(|| sample.fit(&json).unwrap()));
            assert!((planned / 2..planned * 6 / 5).contains(&grown), "{rows} rows in {precision}: {grown} of {planned}");
        }
    }

    fn many_stacks_leave_nothing_behind() {
        let (sample, json) = (sample(), stacked(json!({"times": 16, "epochs": 1, "control": {"stack": 16}})));
        let after = |fits: usize| {
            (0..fits).for_each(|_| drop(sample.fit(&json).unwrap()));
            status("VmRSS")
        };
        let (at_10, at_100) = (after(10), after(90));
        assert!(at_100 < at_10 + 5_000_000, "{at_10} grew to {at_100}");
        assert_eq!((usage().live_tensors, usage().live_bytes), (0, 0));
    }
}
