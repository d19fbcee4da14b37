//! The files in `tests/fixtures/models` were saved by earlier versions, and must go on giving their answers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use netbag::Kind;
use netbag::config::parse;
use netbag::ensemble::{Ensemble, Output, Query, RowsAsked};
use netbag::job::Job;
use netbag::store::Trust;
use netbag::train::{Loss, Trainer};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::*;

/// Instruction sets differ in rounding.
const TOLERANCE: f64 = 1e-4;

#[derive(Deserialize)]
struct Case {
    file: PathBuf,
    #[serde(default)]
    options: Value,
    /// The training rows that it was fitted on, from 1. None is each of them once.
    rows: Option<Vec<usize>>,
    /// Column by column, with null where a row was never out of bag.
    answers: BTreeMap<String, Vec<Option<f64>>>,
}

fn fixture(name: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/models").join(name)
}

fn cases(kind: &str) -> Vec<Case> {
    let lines = std::fs::read_to_string(fixture("expected.jsonl")).unwrap();
    let all = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let cases =
        Vec::from_iter(all.filter(|case| case["kind"] == kind).map(|case| Case::deserialize(case).unwrap()));
    assert!(!cases.is_empty(), "no {kind} is saved");
    cases
}

fn rows(set: &str, predictors: &[&str]) -> Sample {
    let sets: Value = serde_json::from_slice(&std::fs::read(fixture("rows.json")).unwrap()).unwrap();
    let variable = |name: &&str| {
        let cells = sets[set][name].as_array().unwrap();
        let levels = Vec::from_iter(BTreeSet::from_iter(cells.iter().filter_map(Value::as_str)));
        let code = |cell: &Value| levels.iter().position(|level| cell == level).map(|at| at as f64);
        let values = cells.iter().map(|cell| cell.as_f64().or(code(cell)).unwrap_or(f64::NAN)).collect();
        if levels.is_empty() {
            Variable::numeric(name, values)
        } else {
            Variable::factor(name, values, &levels)
        }
    };
    Sample {
        x: predictors.iter().map(variable).collect(),
        y: vec![variable(&"y")],
        weights: None,
        offset: None,
    }
}

const PREDICTORS: [&str; 4] = ["x1", "x2", "x3", "shop"];

impl Case {
    fn training(&self) -> Sample {
        let all = rows("training", &PREDICTORS);
        match &self.rows {
            Some(picked) => all.pick(&Vec::from_iter(picked.iter().map(|row| row - 1))),
            None => all,
        }
    }

    fn check(&self, name: &str, found: &[f64]) {
        let expected = &self.answers[name];
        let agree = |(found, expected): (&f64, &Option<f64>)| {
            expected.map_or(found.is_nan(), |expected| (found - expected).abs() <= TOLERANCE)
        };
        let holds = found.len() == expected.len() && found.iter().zip(expected).all(agree);
        assert!(holds, "{:?} gives the {name} {found:?}, not {expected:?}", self.file);
    }

    fn check_ensemble(&self, fit: &Ensemble, control: Value) {
        let new = rows("new", &PREDICTORS);
        let x = table(&new.x);
        let point = if fit.outcome().classes.is_some() { "prob" } else { "numeric" };
        for name in self.answers.keys() {
            let (source, r#type) = match name.as_str() {
                "fitted" => (RowsAsked::OutOfBag, point),
                "kept" => (RowsAsked::Kept, point),
                r#type => (RowsAsked::New((&x).into()), r#type),
            };
            let level = r#type.ends_with("_int").then_some(0.5);
            let query = json!({ "type": r#type, "level": level, "control": control });
            let query: Query = parse(&query.to_string()).unwrap();
            let mut found = vec![0.0; fit.rows(source) * fit.width(&query).unwrap()];
            fit.predict(source, &query, Output::ColumnMajor(&mut found), Job::default()).unwrap();
            self.check(name, &found);
        }
    }
}

#[test]
fn ensembles_give_their_answers() {
    for case in cases("ensemble") {
        case.check_ensemble(&Ensemble::load(&fixture(&case.file)).unwrap(), json!({}));
    }
    for case in cases("folder") {
        let folder = fixture(&case.file);
        case.check_ensemble(
            &Ensemble::load(&folder.join("fit.safetensors")).unwrap(),
            json!({ "keep": folder }),
        );
    }
}

#[test]
fn ensembles_grow_with_their_own_options_and_save_again() {
    let grows = |case: &Case| {
        ["defaults", "curves", "gaussian", "laplace", "huber", "density", "blocks", "hemispheres"]
            .contains(&case.file.file_stem().unwrap().to_str().unwrap())
    };
    for case in cases("ensemble") {
        let (old, sample) = (Ensemble::load(&fixture(&case.file)).unwrap(), case.training());
        case.check_ensemble(
            &Ensemble::from_bytes(file_bytes(&old).into(), Trust::Verify).unwrap(),
            json!({}),
        );
        if grows(&case) {
            // The same members, trained again from what the file stores, are those that it holds.
            let again = old.emptied(0).grow(
                (&sample.data()).into(),
                old.members().len(),
                &Default::default(),
                Job::default(),
            );
            case.check_ensemble(&again.unwrap(), json!({}));
            let grown = old.grow((&sample.data()).into(), 2, &Default::default(), Job::default()).unwrap();
            assert_eq!(grown.members().len(), old.members().len() + 2);
        }
    }
}

#[test]
fn a_file_from_a_recipe_still_refuses_raw_columns() {
    let fit = Ensemble::load(&fixture("recipe.safetensors")).unwrap();
    let new = rows("new", &PREDICTORS);
    let answer = fit.predict_vec(RowsAsked::New((&table(&new.x)).into()), &Query::default(), Job::default());
    assert_refused(answer, Kind::Data, &["recipe", "`prepared`"]);
}

#[test]
fn trainers_go_on_as_they_would_have() {
    let sample = rows("training", &PREDICTORS[..2]);
    let data = sample.data();
    for case in cases("trainer") {
        let mut trainer = Trainer::load(&fixture(&case.file), None).unwrap();
        let mut predictions = vec![0.0; data.x.rows()];
        trainer.predict(&data.x, None, &mut predictions).unwrap();
        case.check("numeric", &predictions);
        case.check("losses", &[(); 4].map(|()| trainer.step(Loss::Family(&data)).unwrap()));
    }
}

#[test]
fn checkpoints_resume() {
    for case in cases("checkpoint") {
        let resume = |options: &Value, damaged: Option<&str>| {
            let copy = tempfile::tempdir().unwrap();
            for entry in fixture(&case.file).read_dir().unwrap().flatten() {
                std::fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
            }
            damaged.inspect(|name| std::fs::write(copy.path().join(name), "damaged").unwrap());
            let control = json!({ "control": { "checkpoint": copy.path() } });
            case.training().try_fit(with(options.clone(), control))
        };
        // The oldest was made when the bootstrap was the default, by a call that named no scheme.
        let original = with(case.options.clone(), json!({ "resample": null }));
        for options in [&case.options, &original, &json!({ "times": 3 })] {
            case.check_ensemble(&resume(options, None).unwrap(), json!({}));
        }
        assert_refused(resume(&json!({ "learn_rate": 0.123 }), None), Kind::Option, &["`learn_rate`"]);
        // Starting afresh would give the same answers, so show that the members' files are read.
        for name in ["finished-000001.safetensors", "running-000002.safetensors"] {
            assert!(fixture(&case.file).join(name).is_file());
            assert_refused(resume(&case.options, Some(name)), Kind::Format, &[name]);
        }
    }
}
