//! Whole fits: agreement with the fused engine, and the same bits however they are run.

use std::path::Path;
use std::sync::Arc;

use netbag::Kind;
use netbag::data::{Column, Dataset, Table};
use netbag::engine::Engine;
use netbag::ensemble::Ensemble;
use netbag::job::{Job, Monitor, Verdict};
use serde_json::{Value, json};

use crate::sample::{Sample, options, with};
use crate::support::{assert_close, assert_error, members, mlp, on, predicted, sequence, small_fit};

/// Fits and predicts on each engine and in a stack, from two numbers, a factor and a constant.
fn assert_fits_agree(network: Value, more: Value, types: &[&str]) {
    let (sample, levels) = (Sample::new(120, 3), ["p", "q", "r"].map(String::from));
    let (codes, ones) = (Vec::from_iter((0..120).map(|row| f64::from(1 + row % 2))), vec![1.0; 120]);
    let columns = vec![
        Column::numeric("a", &sample.x[..120]),
        Column::numeric("time", &sample.x[240..]),
        Column::factor("kind", codes.as_slice(), &levels),
        Column::numeric("one", ones.as_slice()),
    ];
    let data = Dataset { x: Table::new(columns).unwrap(), ..sample.data() };
    let mut json = with(&small_fit(), more);
    json["network"] = network;
    let ways = [("fused", Engine::Fused, 1), ("torch", Engine::Torch, 1), ("torch", Engine::Torch, 4)];
    let [fused, torch, stacked] = ways.map(|(name, engine, stack)| {
        let json = with(&on(name, &json), json!({"times": 4, "control": {"stack": stack}}));
        let fitted = Ensemble::fit((&data).into(), &options(&json), 0, Job::default()).unwrap();
        assert_eq!(fitted.summary().engine, engine);
        let answers =
            types.iter().flat_map(|kind| predicted(&fitted, &data.x, &on(name, &json!({"type": kind}))));
        Vec::from_iter(answers.chain(fitted.history().flatten()))
    });
    assert_close(&torch, &fused, 5e-5, &json);
    assert_close(&stacked, &torch, 5e-5, json);
}

#[test]
fn engines_agree_on_learnt_inputs_and_embeddings() {
    let network =
        sequence([json!({"type": "embedding", "column": "kind", "size": 2}), mlp(&[9], "silu", 0.1)]);
    assert_fits_agree(network, json!({"inputs": "auto", "numeric_embedding": 3}), &["members", "embedding"]);
}

#[test]
fn engines_agree_on_hemispheres() {
    let groups = json!([
        {"name": "moving", "columns": ["a"], "coefficient": ["time"]},
        {"name": "plain", "columns": ["kind"]},
        {"name": "constant", "columns": ["one"]},
    ]);
    let network = json!({
        "type": "hemispheres", "groups": groups, "hidden_units": [7], "coefficient_units": [4],
        "activation": "tanh", "dropout": 0.1,
    });
    assert_fits_agree(network, json!({}), &["members", "terms", "states", "coefficients"]);
}

#[test]
fn engines_agree_on_density_networks_whole_or_split() {
    let network =
        json!({"type": "density", "shared": [8], "head": [5], "activation": "tanh", "dropout": 0.1});
    for piece_rows in [None, Some(13)] {
        assert_fits_agree(network.clone(), json!({"control": {"piece_rows": piece_rows}}), &["density"]);
    }
}

#[test]
fn one_thread_and_two_give_the_same_bits() {
    // Wide enough that libtorch would spread a product over threads if it were allowed to.
    let sample = Sample::new(600, 20);
    let json =
        with(&small_fit(), json!({"times": 3, "batch_size": 256, "network": {"hidden_units": [200, 200]}}));
    let on_threads = |threads: usize| {
        members(
            &sample.fit(&with(&json, json!({"control": {"threads": threads, "device": "cpu"}}))).unwrap(),
            &sample,
        )
    };
    assert_eq!(on_threads(1), on_threads(2));
}

/// Starts a fit whose checkpoint is `folder`, and stops it while its first member runs.
pub fn cancel_once_saved(sample: &Sample, json: &Value, folder: &Path) {
    let (monitor, running) = (Arc::new(Monitor::default()), folder.join("running-000001.safetensors"));
    let stopped = std::thread::scope(|scope| {
        let job = || Job { monitor: monitor.clone(), on_progress: None };
        let fitting = scope.spawn(move || Ensemble::fit((&sample.data()).into(), &options(json), 0, job()));
        while !running.exists() && !fitting.is_finished() {
            std::thread::yield_now();
        }
        monitor.tell(Verdict::Cancel);
        fitting.join().unwrap()
    });
    assert_error(stopped, Kind::Cancelled, &[]);
    assert!(running.exists(), "the member was not stopped midway");
}

#[test]
fn a_stopped_fit_resumes_to_the_same_bits() {
    let (sample, folder) = (Sample::new(200, 4), tempfile::tempdir().unwrap());
    let json = with(&small_fit(), json!({"epochs": 150, "control": {"device": "cpu"}}));
    let saving = with(&json, json!({"control": {"checkpoint": folder.path(), "checkpoint_steps": 7}}));
    cancel_once_saved(&sample, &saving, folder.path());
    let resumed = sample.fit(&with(&saving, json!({"control": {"threads": 1}}))).unwrap();
    assert_eq!(members(&resumed, &sample), members(&sample.fit(&json).unwrap(), &sample));
}

alone! {
    fn a_forked_child_can_fit() {
        // One member on two threads, so that the parent has used OpenMP.
        let sample = Sample::new(600, 20);
        let json = with(&small_fit(), json!({"times": 1, "batch_size": 256, "network": {"hidden_units": [200, 200]}}));
        let (in_parent, mut status) = (members(&sample.fit(&json).unwrap(), &sample), -1);
        let has_gpu = netbag::engine::torch::info().libtorch.unwrap().cuda_devices > 0;
        // SAFETY: no other thread is at work, and the child leaves without returning to the harness.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::alarm(60);
                // Once libtorch has started its threads for a GPU, it refuses to differentiate in a child.
                let as_expected = || match sample.fit(&json) {
                    Ok(fit) => members(&fit, &sample) == in_parent,
                    Err(error) => has_gpu && error.message.contains("fork"),
                };
                let same = std::panic::catch_unwind(std::panic::AssertUnwindSafe(as_expected));
                libc::_exit(i32::from(!same.unwrap_or(false)));
            }
            libc::waitpid(child, &mut status, 0);
        }
        assert_eq!(status, 0);
    }
}
