//! Saving, loading and damage.

use netbag::ensemble::Ensemble;
use netbag::store::{Trust, write_atomically};
use netbag::{Bytes, Kind};
use safetensors::SafeTensors;
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_model_survives_its_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    for family in FAMILIES {
        let sample = Sample::for_family(family, 1, 60);
        let fit = sample.fit(tiny(json!({ "family": family })));
        fit.save(&path).unwrap();
        let loaded = Ensemble::load(&path).unwrap();
        assert!(
            file_bytes(&loaded) == file_bytes(&fit)
                && sample.predict(&loaded, "members") == sample.predict(&fit, "members"),
            "{family}"
        );
    }
}

#[test]
fn any_safetensors_reader_can_use_the_weights() {
    let sample = Sample::curved(1, 50);
    let fit = sample.fit(tiny(json!({ "times": 1, "hidden_units": [], "inputs": "standardize" })));
    let bytes = file_bytes(&fit);
    let header: Value = serde_json::from_str(
        &SafeTensors::read_metadata(&bytes).unwrap().1.metadata().as_ref().unwrap()["netbag"],
    )
    .unwrap();
    assert_eq!(
        header["about"]["parameters"],
        json!([
            { "name": "output.weight", "shape": [1, 4], "offset": 0 },
            { "name": "output.bias", "shape": [1], "offset": 4 },
        ])
    );
    let weights = SafeTensors::deserialize(&bytes).unwrap().tensor("weights").unwrap();
    let weights: Vec<f64> =
        weights.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes).into()).collect();
    let data = &header["about"]["data"];
    let scaled = (0..4).map(|at| {
        let scaling = &data["schema"]["predictors"][at]["encoding"]["numeric"];
        weights[at] * (sample.x[at].values[0] - scaling["centre"].as_f64().unwrap())
            / scaling["scale"].as_f64().unwrap()
    });
    let by_hand = data["outcome"]["centre"][0].as_f64().unwrap()
        + data["outcome"]["scale"][0].as_f64().unwrap() * (scaled.sum::<f64>() + weights[4]);
    assert_close(&sample.predict(&fit, "numeric")[..1], &[by_hand], 1e-6);
}

#[test]
fn every_cut_and_every_flipped_byte_is_an_error() {
    let bytes =
        file_bytes(&Sample::curved(1, 12).fit(tiny(json!({ "times": 1, "epochs": 1, "hidden_units": [2] }))));
    for at in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1 << (at % 8);
        for damaged in [flipped, bytes[..at].to_vec()] {
            assert_refused(Ensemble::from_bytes(damaged.into(), Trust::Verify), Kind::Format, &[]);
        }
    }
}

#[test]
fn unaligned_bytes_open_and_a_later_version_says_so() {
    let sample = Sample::curved(1, 30);
    let fit = sample.fit(tiny(json!({})));
    let mut bytes = file_bytes(&fit);
    let shifted = Bytes::from([&[0], bytes.as_slice()].concat()).slice(1..);
    assert_eq!(
        sample.predict(&Ensemble::from_bytes(shifted, Trust::Verify).unwrap(), "numeric"),
        sample.predict(&fit, "numeric")
    );
    let key = br#"format_version\":"#;
    let at = bytes.windows(key.len()).position(|window| window == key).unwrap();
    bytes[at + key.len()] = b'9';
    assert_refused(
        Ensemble::from_bytes(bytes.into(), Trust::Verified),
        Kind::Format,
        &["version 9", "upgrade"],
    );
}

#[test]
fn a_failed_save_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model");
    std::fs::write(&path, "old").unwrap();
    let failed = write_atomically(&path, |file| {
        file.write_all(&[0; 100_000]).and(Err(std::io::ErrorKind::StorageFull.into()))
    });
    assert_refused(failed, Kind::Io, &["model", "no storage space"]);
    assert_eq!(
        (std::fs::read(&path).unwrap(), folder.path().read_dir().unwrap().count()),
        (b"old".to_vec(), 1)
    );
    assert_refused(Ensemble::load(folder.path()), Kind::Io, &["not a regular file"]);
}

proptest::proptest! {
    #![proptest_config(seeded(300))]

    /// The graph is read from the file, so any of its numbers may be wrong.
    #[test]
    fn a_graph_with_a_wrong_number_is_refused_or_runs(place in 0..10_000usize, digit in b'0'..=b'9') {
        static SAVED: std::sync::LazyLock<Vec<u8>> =
            std::sync::LazyLock::new(|| file_bytes(&Sample::curved(1, 12).fit(json!({ "times": 1, "epochs": 1, "hidden_units": [2, 3] }))));
        let mut bytes = SAVED.clone();
        let find = |text: &str| SAVED.windows(text.len()).position(|window| window == text.as_bytes()).unwrap();
        let digits = Vec::from_iter((find("nodes")..find("reported") + 16).filter(|&at| SAVED[at].is_ascii_digit()));
        bytes[digits[place % digits.len()]] = digit;
        match Ensemble::from_bytes(bytes.into(), Trust::Verified) {
            Ok(fit) => assert_eq!(Sample::curved(2, 5).predict(&fit, "numeric").len(), 5),
            Err(error) => assert_eq!(error.kind, Kind::Format, "{error}"),
        }
    }
}
