//! Copied rows stay together, and the individuals that a weight counts do not.

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

fn quick(seed: u64) -> Value {
    json!({ "times": 10, "hidden_units": [32], "epochs": 30, "seed": seed })
}

/// Each row as often as its weight says.
fn expanded(sample: &Sample) -> Sample {
    let counts = sample.weights.as_ref().unwrap().iter().enumerate();
    let rows = Vec::from_iter(counts.flat_map(|(row, &count)| std::iter::repeat_n(row, count as usize)));
    Sample { weights: None, ..sample.pick(&rows) }
}

/// The rows that a fit merges as copies, and the individuals that it resamples.
fn counted(sample: &Sample) -> (usize, usize) {
    let fit = sample.fit(json!({ "times": 1, "hidden_units": [1], "epochs": 1 }));
    (fit.summary().copies, fit.summary().individuals)
}

fn twice(sample: &Sample) -> Sample {
    let rows = sample.outcome().len();
    sample.pick(&Vec::from_iter((0..rows).chain(0..rows)))
}

fn coin(random: &mut Random) -> f64 {
    f64::from(random.uniform() < 0.5)
}

fn die(random: &mut Random) -> f64 {
    (4.0 * random.uniform()).floor()
}

#[test]
fn copies_are_found_among_continuous_and_many_discrete_columns() {
    let tables = [
        ("continuous", Sample::normal(1, 200, 5, |_, random| random.normal())),
        ("one predictor and a class", Sample::normal(1, 200, 1, |_, random| coin(random))),
        ("thirty indicators", Sample::drawn(1, 200, 30, coin, |_, random| coin(random))),
        ("ten scales", Sample::drawn(1, 200, 10, die, |_, random| die(random))),
        ("a design with a continuous outcome", Sample::drawn(1, 200, 2, die, |_, random| random.normal())),
    ];
    for (name, table) in tables {
        assert_eq!(counted(&table), (0, 200), "{name}");
        let (copies, _) = counted(&twice(&table));
        assert!((195..=200).contains(&copies), "{name}: {copies}");
    }
}

#[test]
fn rows_that_chance_makes_identical_are_individuals() {
    let mut redundant =
        Sample::drawn(1, 500, 5, coin, |x, random| f64::from(random.uniform() < 0.05 + 0.9 * x[0]));
    for at in 0..5 {
        let opposite = redundant.x[at].values.iter().map(|value| 1.0 - value).collect();
        redundant.x.push(Variable::numeric(&format!("not{at}"), opposite));
    }
    let tables = [
        ("a full table", Sample::drawn(1, 2000, 3, die, |_, random| coin(random))),
        ("a sparse table", Sample::drawn(1, 200, 8, coin, |_, random| coin(random))),
        ("a sparser table with a signal", Sample::drawn(1, 500, 12, coin, |x, _| x[0])),
        ("exclusive or", Sample::drawn(1, 400, 2, coin, |x, _| f64::from(x[0] != x[1]))),
        ("a look-up", Sample::drawn(1, 100, 1, die, |x, _| 3.0 * x[0])),
        (
            "counts that never overlap",
            Sample::drawn(1, 5000, 1, coin, |x, random| random.poisson(2.0 + 60.0 * x[0])),
        ),
        ("redundant indicators", redundant),
    ];
    for (name, table) in tables {
        assert_eq!(counted(&table).0, 0, "{name}");
    }
}

#[test]
fn a_point_mass_is_individuals_beside_copies() {
    let spending = |random: &mut Random| random.normal().max(0.0);
    let active = Sample::drawn(1, 200, 12, spending, |x, random| x[0].min(1.0) * random.uniform());
    let mut all = active.pick(&Vec::from_iter((0..200).chain(0..100).chain([0; 300])));
    all.x.iter_mut().chain(&mut all.y).for_each(|column| column.values[300..].fill(0.0));
    assert_eq!(counted(&all), (100, 500));
}

#[test]
fn huge_counts_are_expanded_only_so_far() {
    let table = Sample::drawn(1, 30, 2, coin, |_, random| coin(random));
    let (copies, individuals) = counted(&Sample { weights: Some(vec![1e12; 30]), ..table });
    assert!(copies == 0 && (19_900..20_100).contains(&individuals), "{individuals}");
}

#[test]
fn every_scheme_keeps_copies_together() {
    let sample = twice(&Sample::normal(1, 100, 10, |_, random| random.normal()));
    let schemes = [
        json!({ "type": "bootstrap" }),
        json!({ "type": "subsample" }),
        json!({ "type": "blocks", "size": 7 }),
        json!({ "type": "groups", "groups": Vec::from_iter((0..200).map(|row| row / 3)) }),
        json!({ "type": "split", "proportions": [0.6, 0.2, 0.2] }),
    ];
    for scheme in schemes {
        let fit = sample.fit(with(quick(1), json!({ "resample": scheme, "epochs": 100 })));
        assert!(fit.summary().out_of_bag.r_squared.unwrap() < 0.1, "{scheme}");
        let members =
            Vec::from_iter(out_of_bag(&fit, json!({ "type": "members" })).into_iter().map(f64::to_bits));
        assert_eq!(members[..1000], members[1000..], "{scheme}");
    }
}

#[test]
fn intervals_follow_the_weights() {
    // Nine tenths of the weight is on the half of the rows with the least noise.
    let draw = |seed, rows| {
        Sample::normal(seed, rows, 2, |x, random| random.normal() * if x[0] > 0.0 { 5.0 } else { 1.0 })
    };
    let weigh = |sample: Sample| {
        let weights = sample.x[0].values.iter().map(|&x| if x > 0.0 { 1.0 } else { 9.0 }).collect();
        Sample { weights: Some(weights), ..sample }
    };
    let (fit, fresh) = (weigh(draw(1, 2000)).fit(quick(1)), expanded(&weigh(draw(2, 2000))));
    let bounds = fresh.try_predict(&fit, json!({ "type": "pred_int", "level": 0.8 })).unwrap();
    assert_close(&[coverage(&bounds, fresh.outcome())], &[0.8], 0.04);
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn whole_weights_give_the_fit_of_the_expanded_rows(
        seed in 0..1000u64,
        columns in 1..5usize,
        most in 2.0..12f64,
        kind in 0..3,
    ) {
        let mut sample = match kind {
            0 => Sample::normal(seed, 60, columns, |x, random| x[0] + random.normal()),
            1 => Sample::drawn(seed, 60, columns, coin, |x, random| x[0] + coin(random)),
            _ => Sample::drawn(seed, 60, columns, die, |x, random| x[0] + random.normal()),
        };
        let mut random = Random::new(seed + 1);
        sample.weights = Some((0..60).map(|_| (most * random.uniform()).floor()).collect());
        let [weighted, repeated] = [&sample, &expanded(&sample)].map(|sample| sample.fit(tiny(json!({}))));
        prop_assert_eq!(weighted.summary().out_of_bag, repeated.summary().out_of_bag);
        for r#type in ["numeric", "pred_int"] {
            prop_assert_eq!(sample.predict(&weighted, r#type), sample.predict(&repeated, r#type));
        }
    }

    #[test]
    fn noise_explains_nothing_with_any_share_copied(seed in 0..1000u64, share in 0.0..=1.0, most in 1.0..6f64) {
        let draw = |seed, rows| Sample::normal(seed, rows, 10, |_, random| random.normal());
        let (fresh, mut random) = (draw(10_000, 2000), Random::new(seed));
        let trials = Vec::from_iter((0..16).map(|trial| {
            let mut copies = |row| vec![row; if random.uniform() < share { 2 + (most * random.uniform()) as usize } else { 1 }];
            let rows = Vec::from_iter((0..200).flat_map(&mut copies));
            let fit = draw(16 * seed + trial, 200).pick(&rows).fit(quick(trial));
            let bounds = fresh.try_predict(&fit, json!({ "type": "pred_int", "level": 0.9 })).unwrap();
            (fit.summary().out_of_bag.r_squared.unwrap(), coverage(&bounds, fresh.outcome()))
        }));
        let (r_squared, covered) = (mean(trials.iter().map(|trial| trial.0)), mean(trials.iter().map(|trial| trial.1)));
        prop_assert!(r_squared <= 0.02 && (0.87..=0.93).contains(&covered), "{r_squared} {covered}");
    }

    #[test]
    fn a_prediction_depends_on_no_other_row_or_order_of_columns(
        seed in 0..1000u64,
        rows in prop::collection::vec(0..80usize, 1..70),
        order in Just(vec![0, 1, 2, 3, 4]).prop_shuffle(),
    ) {
        let family = FAMILIES[seed as usize % FAMILIES.len()];
        let mut sample = Sample::for_family(family, seed, 80);
        sample.x.push(Variable::factor("f", (0..80).map(|row| f64::from(row % 3)).collect(), &["a", "b", "c"]));
        let fit = sample.fit(tiny(json!({ "family": family })));
        let all = sample.predict(&fit, "response");
        let mut picked = sample.pick(&rows);
        picked.x = order.iter().map(|&at: &usize| picked.x[at].clone()).collect();
        let width = all.len() / 80;
        let expected = Vec::from_iter(rows.iter().flat_map(|row| all[row * width..][..width].to_vec()));
        prop_assert_eq!(picked.predict(&fit, "response"), expected);
    }
}
