//! Sequences in too little memory.

use netbag::Kind;
use netbag::job::Job;
use netbag::train::Loss;
use serde_json::json;

use super::*;
use crate::pressure::within;
use crate::resident::peak_growth;
use crate::support::{self, assert_close, assert_error, trainer};

fn one_step(more: Value) -> Value {
    let network = json!({"width": 64, "heads": 4, "layers": 3, "feedforward": 256});
    let step = json!({"steps": 1, "resample": {"type": "none"}, "optimizer": "sgd", "learn_rate": 0.1});
    with(&with(&transformer(json!({"network": network})), step), more)
}

alone! {
    fn a_long_batch_keeps_to_its_budget_and_learns_the_same() {
        // One head's attention weights would take 36 MB.
        let source = pairs(&[reversals(1, 1, 3000..=3000), reversals(2, 3, 100..=400)].concat());
        fit(&pairs(&reversals(1, 2, 600..=600)), &one_step(json!({}))).unwrap();
        let mut found = Vec::new();
        for (limit, recomputes) in [(200e6, false), (55e6, true)] {
            let json = one_step(json!({"control": {"memory_limit": limit}}));
            let plan = SequenceModel::plan(&source, &options(&json), Job::default()).unwrap();
            let (growth, fit) = peak_growth(|| fit(&source, &json).unwrap());
            let ratio = plan.peak_bytes as f64 / growth as f64;
            assert!(plan.recompute == recomputes && (0.85..1.6).contains(&ratio), "{growth} for {plan:?}");
            found.push(weights(&fit));
        }
        assert_close(&found[1], &found[0], 1e-5, "recomputed");
        let refused = fit(&source, &one_step(json!({"control": {"memory_limit": 15e6}})));
        assert_error(refused, Kind::Memory, &["`memory_limit`", "3001 positions", "`max_length`"]);
    }

    fn a_failed_allocation_splits_the_batch_and_then_recomputes() {
        let network = json!({"width": 128, "layers": 4, "feedforward": 1024});
        let control = json!({"piece_rows": 1 << 20, "memory_limit": 1e12});
        let json = transformer(json!({"network": network, "optimizer": "sgd", "control": control}));
        let source = pairs(&reversals(1, 2, 1000..=1000));
        let [mut free, mut limited] = [0, 1].map(|_| trainer(9, 9, &json));
        let expected = free.step(Loss::Sequences(&source)).unwrap();
        let expected = [vec![expected], support::weights(&mut free)].concat();
        drop(free);
        let failed = within(4 << 20, || limited.step(Loss::Sequences(&source)));
        assert_error(failed, Kind::Memory, &["block `", "pass", "even for one sequence of 1001 positions"]);
        let found = within(80 << 20, || limited.step(Loss::Sequences(&source))).unwrap();
        assert!(limited.status().retries == 2 && limited.status().steps == 1);
        assert_close(&[vec![found], support::weights(&mut limited)].concat(), &expected, 1e-5, "after retries");
    }

    fn memory_does_not_grow_with_the_steps() {
        for (source, json) in both(json!({"stop_iter": "Inf"})) {
            let peak = |epochs: usize| peak_growth(|| fit(&source, &with(&json, json!({"epochs": epochs})))).0;
            let [_, few, many] = [2, 5, 60].map(peak);
            assert!(many < few + (2 << 20) && netbag::memory::usage().live_bytes == 0, "{few}, then {many}");
        }
    }
}
