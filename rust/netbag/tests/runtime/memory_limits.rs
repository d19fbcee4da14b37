//! The budget, and ensembles that are not held in memory.

use netbag::ensemble::{Ensemble, Query, RowsAsked};
use netbag::job::Job;
use netbag::train::Plan;
use netbag::{Kind, Result};
use serde_json::{Value, json};

use crate::support::*;

fn plan_for(sample: &Sample, json: &Value) -> Result<Plan> {
    Ensemble::plan((&sample.data()).into(), &options(json), Job::default())
}

#[test]
fn a_tighter_budget_costs_rows_then_workers_and_never_a_bit() {
    let sample = Sample::curved(1, 400);
    let under = |limit: Value| {
        tiny(json!({
            "epochs": 2, "hidden_units": [64, 64], "batch_size": "Inf",
            "control": { "threads": 2, "memory_limit": limit },
        }))
    };
    let (mut limit, mut choices, expected) =
        (json!("Inf"), Vec::new(), learnt_bits(&sample.fit(under(Value::Null))));
    while let Ok(plan) = plan_for(&sample, &under(limit.clone())) {
        assert_eq!(plan.peak_bytes, plan.items.iter().map(|item| item.bytes).sum::<usize>());
        assert!(learnt_bits(&sample.fit(under(limit))) == expected);
        choices.push((plan.workers, plan.piece_rows));
        limit = json!(plan.peak_bytes - 1);
    }
    assert!(
        choices.is_sorted_by(|earlier, later| earlier > later)
            && choices[0] == (2, 160)
            && choices.last() == Some(&(1, 32)),
        "{choices:?}"
    );
    let needed = format!("at least {} bytes", limit.as_u64().unwrap() + 1);
    assert_refused(sample.try_fit(under(limit)), Kind::Memory, &[&needed, "`memory_limit`"]);
}

#[test]
fn an_ensemble_that_cannot_fit_is_refused_with_the_option_that_helps() {
    let (sample, huge) =
        (Sample::curved(1, 50), json!({ "times": 100_000, "hidden_units": [2000, 2000], "epochs": 1 }));
    assert_refused(sample.try_fit(huge.clone()), Kind::Memory, &["finished ensemble", "`keep`"]);
    assert!(
        plan_for(&sample, &with(huge, json!({ "control": { "keep": "somewhere", "memory_limit": 5e8 } })))
            .is_ok()
    );
}

#[test]
fn members_in_a_folder_predict_the_same_and_a_bad_file_is_named() {
    let (sample, parent) = (Sample::curved(1, 80), tempfile::tempdir().unwrap());
    let [folder, moved] = ["members", "moved"].map(|name| parent.path().join(name));
    let (held, filed) =
        (sample.fit(tiny(json!({}))), sample.fit(tiny(json!({ "control": { "keep": folder } }))));
    assert!(filed.members().iter().all(|member| member.weights.is_empty()));
    // Another fit of the same seed must not overwrite this one's files.
    Sample::curved(2, 80).fit(tiny(json!({ "control": { "keep": folder } })));
    for r#type in ["numeric", "members", "conf_int", "embedding"] {
        assert_eq!(sample.predict(&filed, r#type), sample.predict(&held, r#type));
    }

    let name = format!("member-000003-{:016x}.safetensors", filed.members()[2].weights_hash);
    std::fs::rename(&folder, &moved).unwrap();
    assert_refused(sample.try_predict(&filed, json!({})), Kind::Io, &["member-000001"]);
    let from_moved = || sample.try_predict(&filed, json!({ "control": { "keep": moved } }));
    assert_eq!(from_moved().unwrap(), sample.predict(&held, "numeric"));
    let grown = |control: Value| {
        filed.grow((&sample.data()).into(), 1, &serde_json::from_value(control).unwrap(), Job::default())
    };
    assert_refused(grown(json!({})), Kind::Io, &["member-000001", "`keep`"]);
    assert_eq!(sample.predict(&grown(json!({ "keep": moved })).unwrap(), "members").len(), 80 * 5);
    std::fs::File::options().write(true).open(moved.join(&name)).unwrap().set_len(300).unwrap();
    assert_refused(from_moved(), Kind::Format, &[&name]);
}

#[test]
fn keeping_predictions_answers_for_the_rows_given_and_no_others() {
    let (sample, ahead) = (Sample::curved(1, 80), Sample::curved(2, 9));
    let (data, rows, options) =
        (sample.data(), table(&ahead.x), options(&tiny(json!({ "control": { "keep": "predictions" } }))));
    let kept = Ensemble::fit(
        netbag::ensemble::TableInput { ahead: Some((&rows).into()), ..(&data).into() },
        &options,
        0,
        Job::default(),
    )
    .unwrap();
    let grown = kept
        .grow(
            netbag::ensemble::TableInput { ahead: Some((&rows).into()), ..(&data).into() },
            2,
            &Default::default(),
            Job::default(),
        )
        .unwrap();
    let answer = grown.predict_vec(RowsAsked::Kept, &Query::default(), Job::default()).unwrap();
    assert_eq!(answer, ahead.predict(&sample.fit(tiny(json!({ "times": 6 }))), "numeric"));
    assert_refused(ahead.try_predict(&kept, json!({})), Kind::Argument, &["`keep`"]);
}
