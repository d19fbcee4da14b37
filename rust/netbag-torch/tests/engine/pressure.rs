//! Too little memory: failed allocations, and activations that are computed again.

use std::sync::Arc;

use netbag::Kind;
use netbag::data::{Batch, Rows, Schema};
use netbag::engine::{Noise, Pass, Slot, Spec};
use netbag::job::Job;
use netbag::network::{Head, build};
use netbag::optim::Optimizer;
use netbag::rng::MemberId;
use netbag::train::Loss;
use serde_json::{Value, json};

use crate::agreement::random_network;
use crate::resident::{peak_growth, status};
use crate::sample::{Sample, options, uniform, with};
use crate::support::{
    assert_close, assert_error, members, mlp, sequence, small_fit, trained, trainer, weights,
};

/// Runs `work` with room for only `more` bytes of address space.
pub fn within<T>(more: usize, work: impl FnOnce() -> T) -> T {
    let mut usual = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the calls only read and write the limits that they are given.
    unsafe {
        assert_eq!(libc::getrlimit(libc::RLIMIT_AS, &mut usual), 0);
        let tight = libc::rlimit { rlim_cur: (status("VmSize") + more) as u64, ..usual };
        assert_eq!(libc::setrlimit(libc::RLIMIT_AS, &tight), 0);
        let result = work();
        assert_eq!(libc::setrlimit(libc::RLIMIT_AS, &usual), 0);
        result
    }
}

/// Asks for no splitting, so that only a failure can cause one.
fn unsplit(network: Value) -> Value {
    let control = json!({"engine": "torch", "piece_rows": 1 << 20, "memory_limit": 1e12});
    json!({"network": network, "optimizer": "sgd", "learn_rate": 0.001, "control": control})
}

fn coupled(layers: usize, width: usize) -> Value {
    sequence([
        mlp(&[8], "tanh", 0.0),
        json!({"type": "low_rank", "rank": 3}),
        mlp(&vec![width; layers], "elu", 0.1),
    ])
}

alone! {
    fn a_failed_allocation_halves_the_micro_batch() {
        let (json, sample) = (unsplit(mlp(&[1024], "relu", 0.1)), Sample::new(20_000, 4));
        let [mut free, mut limited] = [0, 1].map(|_| trainer(4, 1, &json));
        let expected = trained(&mut free, &sample, 2);
        assert_eq!(free.status().retries, 0);
        drop(free);
        let found = within(100 << 20, || trained(&mut limited, &sample, 2));
        let status = limited.status();
        assert!(status.retries > 0 && status.piece_rows <= 10_000, "{status:?}");
        assert_close(&found, &expected, 1e-5, "after halving");
    }

    fn at_one_row_the_error_names_the_block_the_pass_and_the_bytes() {
        for (network, phrases) in [
            (mlp(&[3000, 3000], "relu", 0.0), ["block `dense_2`, backward pass", "36000000 bytes"]),
            (mlp(&[500_000], "relu", 0.5), ["block `activation_1`, forward pass", "32000000 bytes"]),
        ] {
            let (mut trainer, sample) = (trainer(1, 1, &unsplit(network)), Sample::new(2, 1));
            trained(&mut trainer, &sample, 1);
            let before = weights(&mut trainer);
            // The end of any model frees the spare tensors that would serve the next step.
            drop(crate::support::trainer(1, 1, &unsplit(mlp(&[2], "relu", 0.0))));
            let failed = within(20 << 20, || trainer.step(Loss::Family(&sample.data())));
            assert_error(failed, Kind::Memory, &[phrases[0], phrases[1], "smallest micro-batch"]);
            assert!(weights(&mut trainer) == before && trainer.status().steps == 1);
            trainer.step(Loss::Family(&sample.data())).unwrap();
        }
    }

    fn a_coupled_batch_is_not_split_when_an_allocation_fails() {
        let (mut trainer, sample) = (trainer(4, 1, &unsplit(coupled(1, 1024))), Sample::new(20_000, 4));
        trained(&mut trainer, &Sample::new(20, 4), 1);
        let failed = within(30 << 20, || trainer.step(Loss::Family(&sample.data())));
        assert_error(failed, Kind::Memory, &["81920000 bytes", "`low_rank_1` couples rows", "`batch_size`"]);
    }

    fn the_plan_recomputes_when_a_coupled_batch_does_not_fit() {
        let sample = Sample::new(8000, 4);
        let change = json!({"times": 1, "epochs": 1, "batch_size": "Inf", "resample": {"type": "none"}, "control": {"threads": 1}});
        let mut roomy = with(&small_fit(), change);
        roomy["network"] = coupled(24, 64);
        let whole = sample.plan(&roomy).unwrap();
        let tight = with(&roomy, json!({"control": {"memory_limit": whole.peak_bytes / 2}}));
        assert!(!whole.recompute && sample.plan(&tight).unwrap().recompute);

        Sample::new(40, 4).fit(&roomy).unwrap();
        let [(lean, recomputed), (full, kept)] = [tight, roomy].map(|json| peak_growth(|| sample.fit(&json).unwrap()));
        assert!(lean < full / 2, "{lean} against {full}");
        assert_eq!(members(&recomputed, &sample), members(&kept, &sample));
    }
}

#[test]
fn recomputing_gives_the_same_gradient_for_random_networks() {
    let (sample, slopes) =
        (Sample::new(21, 5), Vec::from_iter(uniform(3, 21).iter().map(|&slope| slope as f32)));
    let (mut batch, mut cut) = (Batch::new(5), 0);
    batch.resize(21).and_then(|()| sample.data().x.load(0..21, &mut batch)).unwrap();
    for seed in 0..40 {
        let network = options(&json!({"network": random_network(seed)})).network().unwrap();
        let head = Head { outputs: 1, constants: 0 };
        let graph =
            Arc::new(build(&network, &Schema::unscaled(5).unwrap(), 0, head, Default::default()).unwrap().0);
        let [kept, recomputed] = [false, true].map(|recompute| {
            let control = options(&json!({"control": {"engine": "torch"}})).control;
            let spec =
                Spec { recompute, ..Spec::new(graph.clone(), &control, Some(Optimizer::Sgd)).unwrap() };
            cut += usize::from(netbag::engine::torch::Segments::new(&spec).ranges.len() > 1);
            let mut values = vec![0.0; spec.graph.parameter_count()];
            spec.graph.initialize(MemberId::default(), &mut values);
            let passes = Job::default().run(1, |_| {
                let mut model = spec.model()?;
                model.write(Slot::Weights, Some(&values))?;
                model.forward(&batch, Pass::Train(Noise { key: seed, first_row: 3 }), 1)?;
                model.backward(&batch, &slopes, false, None)?;
                model.read(Slot::Gradient, &mut values)
            });
            passes.map(|()| Vec::from_iter(values.into_iter().map(f64::from))).unwrap()
        });
        assert_close(&recomputed, &kept, 1e-5, random_network(seed));
    }
    assert!(cut >= 20, "only {cut} networks were cut into segments");
}
