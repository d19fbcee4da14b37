//! A real device that runs out of memory. Nothing else may use it meanwhile, so the device bundle runs these alone.

use netbag::Kind;
use netbag::engine::cuda::Device;
use netbag::ensemble::Ensemble;
use netbag::job::{Job, Progress, Verdict};
use serde_json::json;

use crate::sample::{Sample, options, with};
use crate::support::{assert_close, assert_error, members, mlp, small_fit};

fn take_all_but(bytes: usize) -> impl Sized {
    let device = Device::open("cuda").unwrap();
    device.allocate(device.free_bytes().unwrap() - bytes).unwrap()
}

#[test]
#[ignore = "it needs a CUDA device"]
fn a_fit_that_loses_its_memory_splits_the_batch_and_finishes() {
    // The first member is slow and small, and the second needs over 2 GB for each layer.
    let (rows, sample) = (66_000, Sample::new(66_000, 4));
    let counts = [400, 65_000].map(|drawn| Vec::from_iter((0..rows).map(|row| u8::from(row < drawn))));
    let json = json!({
        "network": mlp(&[8192], "tanh", 0.1), "inputs": "standardize", "optimizer": "sgd", "learn_rate": 1e-4,
        "times": 2, "epochs": 150, "validate_every": 150, "batch_size": "Inf",
        "resample": {"type": "inbag", "counts": counts}, "control": {"engine": "torch", "device": "cuda", "stack": 1},
    });
    let mut taken = None;
    let mut take = |progress: Progress| {
        if progress.fraction > 0.0 && taken.is_none() {
            taken = Some(take_all_but(1 << 30));
        }
        Verdict::Continue
    };
    let job = Job { on_progress: Some(&mut take), ..Job::default() };
    let limited = Ensemble::fit((&sample.data()).into(), &options(&json), 0, job).unwrap();
    drop(taken);
    let free = sample.fit(&json).unwrap();
    let [split, whole] = [&limited, &free].map(|fit| fit.summary().members[1].clone());
    assert!(
        split.retries > 0 && split.piece_rows < whole.piece_rows && whole.retries == 0,
        "{split:?} {whole:?}"
    );
    let few = Sample::new(50, 4);
    assert_close(&members(&limited, &few), &members(&free, &few), 1e-4, "after halving");
}

#[test]
#[ignore = "it needs a CUDA device"]
fn the_fused_engine_takes_members_in_turns_or_refuses() {
    let sample = Sample::new(101, 5);
    let json = json!({
        "network": mlp(&[400, 400], "tanh", 0.1), "times": 400, "epochs": 1,
        "control": {"engine": "fused", "device": "cuda", "stack": "Inf"},
    });
    let json = with(&small_fit(), json);
    let free = sample.fit(&json).unwrap();
    let _taken = take_all_but(400 << 20);
    assert!(sample.plan(&json).unwrap().stack < 50);
    assert_eq!(members(&sample.fit(&json).unwrap(), &sample), members(&free, &sample));
    let large = with(&json, json!({"network": {"hidden_units": [8000, 8000]}, "times": 1}));
    assert_error(sample.fit(&large), Kind::Memory, &["on `device` \"cuda\""]);
}
