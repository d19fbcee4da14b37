//! Growing and joining ensembles.

use netbag::Kind;
use netbag::ensemble::Ensemble;
use netbag::job::Job;
use serde_json::json;

use crate::support::*;

#[test]
fn grown_and_merged_fits_are_the_whole_fit() {
    let sample = Sample::curved(1, 100);
    let blocks = json!({ "resample": { "type": "blocks", "size": 5 } });
    for changes in [
        json!({}),
        blocks,
        json!({ "hidden_units": null, "network": { "type": "density", "shared": [6], "head": [4] } }),
    ] {
        let part = |first: usize, times: usize| {
            sample.fit(with(tiny(changes.clone()), json!({ "first_member": first, "times": times })))
        };
        let whole = file_bytes(&part(1, 30));
        assert!(
            file_bytes(
                &part(1, 10).grow((&sample.data()).into(), 20, &Default::default(), Job::default()).unwrap()
            ) == whole
        );
        assert!(file_bytes(&Ensemble::merge(&[&part(12, 19), &part(1, 4), &part(5, 7)]).unwrap()) == whole);
    }
}

#[test]
fn only_fits_of_the_same_data_and_options_join() {
    let sample = Sample::curved(1, 50);
    let (fit, mut changed) = (sample.fit(tiny(json!({}))), sample.clone());
    assert_eq!(Ensemble::merge(&[&fit, &sample.fit(tiny(json!({ "seed": 2 })))]).unwrap().members().len(), 8);
    for (changes, words) in [
        (json!({ "first_member": 4 }), "repeats member 4"),
        (json!({ "seed": 2, "learn_rate": 0.5 }), "`learn_rate`"),
        (json!({ "seed": 2, "hidden_units": [3] }), "`hidden_units`"),
        (json!({ "seed": 2, "resample": { "type": "subsample" } }), "`resample`"),
    ] {
        assert_refused(Ensemble::merge(&[&fit, &sample.fit(tiny(changes))]), Kind::Argument, &[words]);
    }
    changed.x[0].values.swap(0, 1);
    assert_refused(
        Ensemble::merge(&[&fit, &changed.fit(tiny(json!({ "seed": 2 })))]),
        Kind::Argument,
        &["other data"],
    );
    assert_refused(
        fit.grow((&changed.data()).into(), 1, &Default::default(), Job::default()),
        Kind::Data,
        &["not the data"],
    );
}
