//! The sequence models in `tests/fixtures/models` must go on giving their answers, to rounding.

use std::path::Path;

use serde_json::from_value;

use super::*;
use crate::support::assert_close;

fn source_of(asked: &Value) -> Source {
    if let Ok(prompts) = from_value::<Vec<String>>(asked["texts"].clone()) {
        return texts(&prompts);
    }
    let [ids, targets] =
        ["source", "target"].map(|side| from_value::<Vec<Vec<u32>>>(asked[side].clone()).unwrap());
    let example = |(ids, target)| Example { ids, target, vectors: Vec::new() };
    pairs(&Vec::from_iter(ids.into_iter().zip(targets).map(example)))
}

#[test]
fn saved_models_give_their_answers() {
    let folder = Path::new(&std::env::var("CARGO_MANIFEST_DIR").unwrap()).join("../../tests/fixtures/models");
    let lines = std::fs::read_to_string(folder.join("expected.jsonl")).unwrap();
    let all = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let cases = Vec::from_iter(all.filter(|case| case["kind"] == "sequences"));
    assert!(cases.len() >= 2);
    for case in cases {
        let (file, answers) = (case["file"].as_str().unwrap(), &case["answers"]);
        let (fit, source) = (SequenceModel::load(&folder.join(file)).unwrap(), source_of(&case["asked"]));
        assert_close(&[loss(&fit, &source)], &[answers["loss"].as_f64().unwrap()], 1e-4, file);
        assert_eq!(
            json!(generate(&fit, &source, json!({"max_length": 4})).unwrap()),
            answers["generated"],
            "{file}"
        );
        if let Source::Texts(_) = source {
            let fitted_on = texts(&Vec::from_iter(
                ["a caf\u{e9} opens", "the tea is hot"].repeat(16).into_iter().map(String::from),
            ));
            let grown = fit.grow(&fitted_on, 1, &one_thread(), Job::default()).unwrap();
            assert_eq!(
                grown.summary().members.iter().map(|member| member.steps).collect::<Vec<_>>(),
                [400, 400]
            );
            let expected: Vec<f64> = from_value(answers["embedding"].clone()).unwrap();
            assert_close(&fit.embed(&source, &one_thread(), Job::default()).unwrap(), &expected, 1e-4, file);
        }
    }
}
