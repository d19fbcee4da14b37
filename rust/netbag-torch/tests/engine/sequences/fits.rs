//! Fits to sequences: their options, history, files, checkpoints and trainers.

use netbag::Kind;
use netbag::job::{Job, Progress, Verdict};
use netbag::sequence::SequenceModel;
use netbag::store::{Contents, Trust, contents_of};
use netbag::train::{Loss, Trainer};
use serde_json::json;

use super::*;
use crate::sample::Sample;
use crate::support::{self, assert_close, assert_error, trainer};

#[test]
fn the_history_is_by_step_and_the_best_weights_are_kept() {
    let split = json!({"type": "split", "proportions": [3, 1, 1]});
    for (source, json) in both(
        json!({"resample": split, "validate_every": 2, "epochs": 6, "learn_rate": 0.1, "schedule": "constant"}),
    ) {
        let fit = fit(&source, &json).unwrap();
        let (summary, history) = (fit.summary(), Vec::from_iter(fit.history()));
        assert_eq!(summary.split, [3, 1, 1].map(|share| share * source.count() / 5));
        for (step, &[_, epoch, found, train, valid]) in (1u64..).zip(&history) {
            assert_eq!((found as u64, epoch as u64), (step, step.div_ceil(summary.steps_per_epoch)));
            assert!(train > 0.0 && valid.is_nan() == (step % 2 == 1 && (step as usize) < history.len()));
        }
        assert_eq!(summary.valid_loss, history.iter().map(|row| row[4]).fold(f64::INFINITY, f64::min));
        assert_eq!(summary.test.unwrap().sequences, summary.split[2]);
        let stopped = super::fit(
            &source,
            &with(
                &json,
                json!({"steps": summary.members[0].best_step, "warmup": summary.settings.learning.descent.warmup}),
            ),
        );
        assert_eq!(weights(&stopped.unwrap()), weights(&fit));
    }
}

#[test]
fn a_seed_fixes_the_fit_and_every_option_changes_it() {
    let changes = [
        json!([{"width": 8}, {"heads": 4}, {"layers": 1}, {"feedforward": 9}, {"source_size": 20}, {"target_size": 20}]),
        json!([{"hidden_units": 9}, {"embedding": 3}, {"window": 7}, {"weight_norm": true}]),
    ];
    for ((source, json), of_network) in both(json!({"epochs": 1})).into_iter().zip(changes) {
        let base = weights(&fit(&source, &json).unwrap());
        assert_eq!(weights(&fit(&source, &with(&json, json!({"times": 2}))).unwrap())[..base.len()], base);
        let shared = json!([{"seed": 8}, {"first_member": 2}, {"batch_size": 5}, {"warmup": 9}, {"gradient_clip": 0.01}, {"network": {"dropout": 0}}]);
        let of_network = of_network.as_array().unwrap().iter().map(|change| json!({"network": change}));
        for change in of_network.chain(shared.as_array().unwrap().clone()) {
            assert_ne!(weights(&fit(&source, &with(&json, change.clone())).unwrap()), base, "{change}");
        }
    }
}

#[test]
fn what_does_not_suit_sequences_is_refused_by_name() {
    let [(pairs, json), (texts, of_texts)] = both(json!({"epochs": 1}));
    let cases = json!({
        "`family`": {"family": "poisson"}, "`inputs`": {"inputs": "auto"}, "`hidden_units`": {"hidden_units": [3]},
        "`keep`": {"control": {"keep": "predictions"}}, "`resample`": {"resample": {"type": "bootstrap"}},
        "multiple of `heads`": {"network": {"heads": 3}}, "`layers`": {"network": {"layers": 0}},
        "`dropout`": {"network": {"dropout": 1}}, "needs the torch engine": {"control": {"engine": "fused"}},
    });
    for (phrase, change) in cases.as_object().unwrap() {
        assert_error(fit(&pairs, &with(&json, change.clone())), Kind::Option, &[phrase]);
    }
    assert_error(fit(&texts, &json), Kind::Option, &["need an mlstm"]);
    assert_error(fit(&pairs, &of_texts), Kind::Option, &["need a transformer"]);
    assert_error(Sample::new(9, 2).fit(&json), Kind::Option, &["not a table"]);
    assert_error(fit(&pairs, &with(&json, json!({"learn_rate": 1e30}))), Kind::Diverged, &["diverged"]);

    let (fitted, mut wider) = (fit(&pairs, &json).unwrap(), reversals(1, 3, 2..=2));
    wider[1].ids[1] = 10;
    let evaluated = |source| fitted.evaluate(source, &one_thread(), Job::default());
    let wider = super::pairs(&wider);
    assert_error(evaluated(&wider), Kind::Data, &["source of example 2 has the id 10", "`source_size` is 9"]);
    assert_error(evaluated(&texts), Kind::Data, &["not texts"]);
    assert_error(fitted.embed(&pairs, &one_thread(), Job::default()), Kind::Argument, &["mlstm"]);
}

#[test]
fn the_smallest_sources_can_be_fitted() {
    for source in [
        texts(&["a"]),
        texts(&["", ""]),
        texts(&["one long text ".repeat(40)]),
        pairs(&reversals(1, 1, 1..=1)),
    ] {
        let fit = fit(&source, &json!({"epochs": 2, "control": {"threads": 1}})).unwrap();
        assert!(loss(&fit, &source).is_finite() && fit.summary().members[0].epochs == 2);
    }
}

#[test]
fn a_file_gives_the_same_fit() {
    for (source, json) in both(json!({"times": 2})) {
        let fit = fit(&source, &json).unwrap();
        let bytes = fit.writer().unwrap().into_vec().unwrap();
        assert_eq!(contents_of(&bytes), Some(Contents::SequenceModel));
        assert_error(
            SequenceModel::from_bytes(bytes[..bytes.len() - 1].to_vec().into(), Trust::Verify),
            Kind::Format,
            &[],
        );
        let opened = SequenceModel::from_bytes(bytes.into(), Trust::Verify).unwrap();
        assert_eq!(loss(&opened, &source), loss(&fit, &source));
        assert_eq!(json!(opened.summary()), json!(fit.summary()));
    }
}

#[test]
fn a_stopped_fit_keeps_what_it_has_and_resumes_to_the_same_bits() {
    for (source, json) in both(json!({"epochs": 40, "stop_iter": "Inf", "seed": 3})) {
        let (whole, folder) = (fit(&source, &json).unwrap(), tempfile::tempdir().unwrap());
        let saving = with(&json, json!({"control": {"checkpoint": folder.path(), "checkpoint_steps": 7}}));
        let job = Job::default();
        let (monitor, running) = (job.monitor.clone(), folder.path().join("running-000001.safetensors"));
        let stopped = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !running.exists() && !matches!(monitor.progress(), Progress { fraction: 1.0, .. }) {
                    std::thread::yield_now();
                }
                monitor.tell(Verdict::Finish);
            });
            SequenceModel::fit(&source, &options(&saving), 0, job).unwrap()
        });
        assert!(stopped.summary().interrupted && stopped.history().count() < whole.history().count());
        assert!(loss(&stopped, &source).is_finite());
        assert_error(fit(&source, &with(&saving, json!({"epochs": 41}))), Kind::Option, &["`epochs`"]);
        assert_error(fit(&source, &with(&saving, json!({"steps": 99}))), Kind::Option, &["`steps`"]);
        // The checkpoint knows the seed. The second time, the member has finished.
        for _ in 0..2 {
            let resumed = fit(&source, &with(&saving, json!({"seed": null}))).unwrap();
            assert_eq!(weights(&resumed), weights(&whole));
            assert_eq!(json!(Vec::from_iter(resumed.history())), json!(Vec::from_iter(whole.history())));
        }
    }
}

#[test]
fn a_trainer_steps_accumulates_and_is_restored() {
    let plain = json!({"optimizer": "sgd", "learn_rate": 0.3, "network": {"dropout": 0}});
    let (examples, sentences) = (reversals(1, 9, 1..=9), sentences(1, 9));
    for (size, json, [all, first, rest]) in [
        (9, transformer(plain.clone()), [&examples[..], &examples[..2], &examples[2..]].map(pairs)),
        (256, mlstm(plain), [&sentences[..], &sentences[..2], &sentences[2..]].map(texts)),
    ] {
        let [mut whole, mut parts] = [0, 1].map(|_| trainer(size, size, &json));
        let before = whole.evaluate(Loss::Sequences(&all)).unwrap();
        assert_close(&[whole.step(Loss::Sequences(&all)).unwrap()], &[before], 1e-6, "the step's loss");
        assert!(whole.evaluate(Loss::Sequences(&all)).unwrap() < before);
        parts.accumulate(Loss::Sequences(&first)).unwrap();
        let mut parts =
            Trainer::from_bytes(parts.writer().unwrap().into_vec().unwrap().into(), None).unwrap();
        parts.step(Loss::Sequences(&rest)).unwrap();
        assert_close(&support::weights(&mut parts), &support::weights(&mut whole), 1e-5, "in two parts");
        let decoding = Default::default();
        assert_eq!(parts.generate(&first, &decoding).unwrap(), whole.generate(&first, &decoding).unwrap());
        assert_error(
            whole.step(Loss::Family(&Sample::new(3, size).data())),
            Kind::Argument,
            &["reads sequences"],
        );
    }
}

#[test]
fn a_trainer_takes_any_sizes_and_generates_like_its_targets() {
    trainer(1, 1, &transformer(json!({})));
    trainer(3, 120_000, &transformer(json!({"network": {"width": 2}})));
    let source = pairs(&[Example { ids: vec![1], target: vec![5; 40], vectors: Vec::new() }]);
    let mut trainer = trainer(9, 9, &transformer(json!({"learn_rate": 0.01})));
    (0..15).for_each(|_| drop(trainer.step(Loss::Sequences(&source))));
    let (micro_batches, sampling) =
        (trainer.status().piece_rows, json!({"temperature": 99, "max_length": 20_000}));
    let mut generated =
        |decoding: Value| match trainer.generate(&source, &serde_json::from_value(decoding).unwrap()) {
            Ok(Generated::Tokens(mut tokens)) => tokens.remove(0),
            other => panic!("{other:?}"),
        };
    assert!(generated(json!({})).len() >= 40 && generated(sampling).iter().all(|&id| id >= 5));
    assert_eq!(trainer.status().piece_rows, micro_batches);
}

#[test]
fn a_run_that_diverges_late_keeps_its_best_weights() {
    // Each step multiplies the weights by more than the one before, as the rate warms up.
    let blowing_up = json!({"learn_rate": 100, "penalty": 1, "warmup": 1000, "steps": 500, "validate_every": 1, "stop_iter": "Inf"});
    let (source, json) = (pairs(&reversals(1, 40, 1..=4)), transformer(blowing_up));
    let fit = fit(&source, &json).unwrap();
    assert!(fit.summary().salvaged == 1 && fit.summary().members[0].steps < 500 && loss(&fit, &source) < 5.0);
}

#[test]
fn a_stream_fills_a_window_whatever_the_batch_size() {
    let json = mlstm(json!({"batch_size": "Inf", "resample": {"type": "none"}}));
    let plan = SequenceModel::plan(&texts(&["a".repeat(104)]), &options(&json), Job::default()).unwrap();
    assert_eq!(plan.batch_rows, 100);
}

#[test]
fn a_test_share_that_could_not_be_scored_is_refused_before_training() {
    let split = json!({"type": "split", "proportions": [8, 1, 1]});
    let json = mlstm(json!({"times": 8, "resample": split, "control": {"memory_limit": 12e6}}));
    let planned =
        |json: &Value| SequenceModel::plan(&texts(&sentences(1, 50)), &options(json), Job::default());
    assert_error(planned(&json), Kind::Memory, &["12000000 bytes"]);
    planned(&with(&json, json!({"times": 2}))).unwrap();
}

#[test]
fn growing_and_joining_give_the_members_of_one_fit() {
    let source = texts(&sentences(1, 60));
    let json = mlstm(json!({"steps": 6, "resample": {"type": "split", "proportions": [4, 1, 1]}}));
    let part = |first: u64, times: usize| {
        fit(&source, &with(&json, json!({"first_member": first, "times": times}))).unwrap()
    };
    let (whole, control) = (part(1, 3), options(&json).control);
    let grown = part(1, 1).grow(&source, 2, &control, Job::default()).unwrap();
    let joined = SequenceModel::merge(&[&part(3, 1), &part(1, 2)]).unwrap();
    let completed = joined.complete(&source, 0, &control, Job::default()).unwrap();
    for other in [&grown, &completed] {
        assert_eq!(weights(other), weights(&whole));
        assert_eq!(other.summary().test.unwrap().loss, whole.summary().test.unwrap().loss);
    }
    assert!(joined.summary().test.is_none());
    assert_error(
        whole.grow(&texts(&sentences(2, 60)), 1, &control, Job::default()),
        Kind::Data,
        &["not the source"],
    );
    assert_error(SequenceModel::merge(&[&whole, &grown]), Kind::Argument, &["repeats member 1"]);
    let reseeded = fit(&source, &with(&json, json!({"seed": 99}))).unwrap();
    assert_error(SequenceModel::merge(&[&whole, &reseeded]), Kind::Argument, &["`seed`"]);
}
