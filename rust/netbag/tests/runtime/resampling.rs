//! The rows that each scheme gives a member.

use std::collections::BTreeSet;

use netbag::resample::{Bag, Resample, Sampler};
use netbag::rng::MemberId;
use netbag::stats::weighted_mean;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

fn draw(scheme: &Value, rows: u32, index: u64) -> Bag {
    let (scheme, usable): (Resample, _) =
        (serde_json::from_value(scheme.clone()).unwrap(), Vec::from_iter(0..rows));
    Sampler::new(scheme, &usable, rows as usize).unwrap().draw(MemberId { seed: 1, index }).unwrap()
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn every_row_has_exactly_one_part(rows in 12..200u32, index in 0..50u64, fraction in 0.05..0.95) {
        for scheme in [
            json!({ "type": "reweighted" }),
            json!({ "type": "bootstrap" }),
            json!({ "type": "subsample", "fraction": fraction }),
            json!({ "type": "blocks", "size": 5, "fraction": fraction }),
            json!({
                "type": "groups", "groups": Vec::from_iter((0..rows).map(|row| row % 7)),
                "fraction": fraction,
            }),
            json!({ "type": "split", "proportions": [fraction, 0.2, 0.1] }),
            json!({ "type": "none" }),
        ] {
            let bag = draw(&scheme, rows, index);
            let mut all = [&bag.train[..], &bag.valid, &bag.test].concat();
            all.sort_unstable();
            prop_assert!(all == Vec::from_iter(0..rows) && !bag.train.is_empty(), "{scheme}");
            prop_assert_eq!(bag.valid.is_empty(), scheme["type"] == "none");
        }
        prop_assert_eq!(draw(&json!({ "type": "bootstrap" }), rows, index).counts.iter().sum::<u32>(), rows);
    }

    #[test]
    fn five_reweighted_members_leave_every_row_out(rows in 2..60u32, round in 0..10u64) {
        let bags = Vec::from_iter((0..5).map(|fold| draw(&json!({ "type": "reweighted" }), rows, 5 * round + fold)));
        prop_assert!(bags.iter().all(|bag| !bag.train.is_empty() && !bag.valid.is_empty()));
        let left_out = Vec::from_iter(bags.iter().flat_map(|bag| &bag.valid));
        prop_assert_eq!(left_out.len(), rows.max(5) as usize);
        prop_assert_eq!(BTreeSet::from_iter(left_out).len(), rows as usize);
    }

    #[test]
    fn blocks_and_groups_stay_whole(blocks in 10..30u32, index in 0..50u64) {
        let rows = 4 * blocks;
        let (in_runs, dealt): (Vec<_>, Vec<_>) = (0..rows).map(|row| (row / 4, 1000 + row % blocks)).unzip();
        for (scheme, units) in [
            (json!({ "type": "blocks", "size": 4, "fraction": 0.7 }), &in_runs),
            (json!({ "type": "groups", "groups": dealt, "fraction": 0.7 }), &dealt),
        ] {
            let unit = |&row: &u32| units[row as usize];
            let bag = draw(&scheme, rows, index);
            let (first, second) = bag.valid.split_at(bag.first_half);
            let counts = [&bag.train[..], first, second].map(|rows| rows.iter().map(unit).collect::<BTreeSet<_>>().len());
            prop_assert_eq!(counts.iter().sum::<usize>(), blocks as usize);
            prop_assert!(counts[0] == (0.7 * f64::from(blocks)).round() as usize && counts[1].abs_diff(counts[2]) <= 1);
        }
    }
}

#[test]
fn reweighting_varies_a_mean_as_much_as_the_bootstrap() {
    let values = Sample::curved(1, 200).outcome().to_vec();
    let variance = |scheme: &str| {
        let means = Vec::from_iter((0..4000).map(|index| {
            let counts = draw(&json!({ "type": scheme }), 200, index).counts;
            weighted_mean(values.iter().zip(counts).map(|(&value, count)| (value, count.into())))
        }));
        mse(&means, &vec![mean(values.clone()); means.len()])
    };
    assert_close(&[variance("reweighted") / variance("bootstrap")], &[1.0], 0.1);
}

#[test]
fn a_lone_block_is_split_in_the_middle() {
    let bag = draw(&json!({ "type": "blocks", "size": 8, "fraction": 0.8 }), 40, 0);
    assert_eq!((bag.first_half, bag.valid.clone()), (4, Vec::from_iter(bag.valid[0]..bag.valid[0] + 8)));
}

#[test]
fn a_split_is_shared_by_all_members_and_its_test_rows_have_no_influence() {
    let scheme = json!({ "type": "split", "proportions": [6, 3, 1] });
    let bag = draw(&scheme, 100, 0);
    assert_eq!((bag.train.len(), bag.valid.len(), bag.test.len()), (60, 30, 10));
    assert_eq!((&bag.train, &bag.test), (&draw(&scheme, 100, 7).train, &draw(&scheme, 100, 7).test));

    let mut sample = Sample::curved(1, 100);
    let fit = sample.fit(tiny(json!({ "resample": scheme, "seed": 1 })));
    let [first, second] = [0, 1].map(|at| bag.test[at] as usize);
    assert_eq!(out_of_bag(&fit, json!({}))[first], sample.predict(&fit, "numeric")[first]);
    sample.y[0].values.swap(first, second);
    assert_close(
        &sample.predict(&sample.fit(tiny(json!({ "resample": scheme, "seed": 1 }))), "numeric"),
        &sample.predict(&fit, "numeric"),
        1e-9,
    );
}

#[test]
fn given_counts_set_the_members_and_a_row_never_left_out_has_no_result() {
    let counts = [0, 1].map(|member| Vec::from_iter((0..20).map(|row| u32::from(row / 5 != member))));
    let fit = Sample::curved(1, 20)
        .fit(tiny(json!({ "times": null, "resample": { "type": "inbag", "counts": counts } })));
    let present: Vec<bool> =
        out_of_bag(&fit, json!({ "type": "members" })).iter().map(|value| !value.is_nan()).collect();
    assert_eq!(present, Vec::from_iter((0..20).flat_map(|row| [row / 5 == 0, row / 5 == 1])));
    assert_eq!(out_of_bag(&fit, json!({})).iter().filter(|value| value.is_nan()).count(), 10);
}
