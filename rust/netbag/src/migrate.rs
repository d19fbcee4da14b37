//! Files of format version 1, rewritten as version 2 has them. Only their JSON differs.
//!
//! Version 1 stored no graph, so it is built here, with the numbers of that version.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::Result;
use crate::config::Options;
use crate::data::Schema;
use crate::family::{Likelihood, Outcome};
use crate::network::{self, Block, Tuning, sequence};
use crate::resample::Resample;
use crate::store::Reader;

const CLIP: f64 = 3.0;

const TUNING: Tuning = Tuning {
    scale_rate: 5.0,
    frequency: 4.0,
    amplitude: 0.45,
    first_layer: (6.5, 0.12),
    later_layers: (2.5, 1.0),
    output_layer: (0.2, 1.0),
};

/// The members that a fit of this many rows had by default. A checkpoint did not record them.
pub fn usual_members(rows: usize) -> usize {
    (200_000 / rows).clamp(16, 50)
}

fn read<T: DeserializeOwned>(value: &Value) -> Result<T> {
    T::deserialize(value).map_err(|cause| error!(Format, "the file's metadata cannot be read: {cause}"))
}

fn inconsistent(error: crate::Error) -> crate::Error {
    error!(Format, "the model in the file is inconsistent: {error}")
}

/// An object's value for a key, or a default where the file has none.
fn or(object: &Value, key: &str, absent: Value) -> Value {
    object.get(key).cloned().unwrap_or(absent)
}

/// An object with some keys replaced.
fn with(object: &Value, changes: Value) -> Value {
    let fields = [object, &changes].into_iter().filter_map(Value::as_object).flatten();
    Value::Object(fields.map(|(key, value)| (key.clone(), value.clone())).collect())
}

/// An ensemble or a sequence model.
pub fn model(file: Value, reader: &Reader) -> Result<Value> {
    let old = &file["model"];
    if old["identity"].get("schema").is_none() {
        return sequence_model(old);
    }
    // R's bytes are a serialised list, which names the class of any recipe and each term that a formula computes.
    let host = reader.array::<u8>("host")?;
    let holds = |text: &str| memchr::memmem::find(&host, text.as_bytes()).is_some();
    let transformation =
        if holds("recipe_blueprint") { Some("recipe") } else { holds("exprs").then_some("formula") };
    ensemble(&with(old, json!({ "transformation": transformation })))
}

/// A checkpoint's manifest. It held only a hash of the resampling scheme, which `options` or a guess must match.
pub fn checkpoint(old: Value, options: &Options) -> Result<Value> {
    let identity = &old["identity"];
    let fit = with(&old, json!({ "first": { "seed": old["seed"], "index": 0 } }));
    let (fit, resample) = if identity.get("schema").is_none() {
        (sequence_model(&fit)?, None)
    } else {
        let guesses = [
            Resample::Reweighted {},
            Resample::Bootstrap {},
            Resample::None {},
            Resample::Subsample { fraction: 0.8 },
        ];
        let is_it = |scheme: &&Resample| identity["resample_hash"] == xxh3_64(&scheme.to_json());
        let Some(scheme) = options.resample.iter().chain(&guesses).find(is_it).cloned() else {
            bail!(
                Option,
                "it belongs to a fit with other options (`resample`): repeat that call, or use another folder"
            )
        };
        (ensemble(&with(&fit, json!({ "resample": scheme.name() })))?, Some(scheme))
    };
    Ok(with(&old, json!({ "fit": fit, "times": null, "resample": resample })))
}

/// What both kinds of fit have.
fn common(old: &Value, settings: Value, data_hash: &Value) -> Value {
    json!({
        "settings": settings,
        "data_hash": data_hash,
        "keep": or(&old["identity"], "keep", json!("members")),
        "first": or(old, "first", json!({ "seed": old["seed"], "index": 0 })),
        "diverged": or(old, "diverged", json!([])),
        "interrupted": or(old, "interrupted", json!(false)),
        "engine": or(old, "engine", json!("torch")),
        "batch_rows": or(old, "batch_rows", json!(0)),
        "recompute": or(old, "recompute", json!(false)),
    })
}

fn ensemble(old: &Value) -> Result<Value> {
    let (identity, settings) = (&old["identity"], &old["identity"]["settings"]);
    let clip = (identity["schema"]["inputs"] == "auto").then_some(CLIP);
    let schema: Schema = read(&with(&identity["schema"], json!({ "clip": clip })))?;
    let (outcome, network): (Outcome, Block) =
        (read(&identity["outcome"])?, read(&settings["learning"]["network"])?);
    outcome.check().map_err(inconsistent)?;
    let (graph, layers) =
        network::build(&network, &schema, read(&settings["numeric_embedding"])?, outcome.head(), TUNING)
            .map_err(inconsistent)?;
    let density = matches!(network, Block::Density { .. })
        .then(|| json!({ "held_variance": old["held_variance"], "is_given": false, "calibration": old["calibration"] }));
    let data = with(
        identity,
        json!({
            "schema": schema,
            "resample": old["resample"],
            "missing_outcomes": or(old, "missing_outcomes", json!(0)),
            "ahead_warnings": or(old, "ahead_warnings", json!([])),
            "transformation": old["transformation"],
            "density": density,
            "metrics": or(old, "metrics", json!({ "rows": 0, "score_sd": [] })),
        }),
    );
    let model = common(old, settings.clone(), &identity["data_hash"]);
    Ok(json!({ "model": model, "data": data, "graph": graph, "layers": layers }))
}

fn sequence_model(old: &Value) -> Result<Value> {
    let (identity, settings) = (&old["identity"], &old["identity"]["settings"]);
    let (graph, layers) = sequence::build(&read(&settings["learning"]["network"])?).map_err(inconsistent)?;
    let learning = with(&settings["learning"], json!({ "likelihood": null }));
    let settings = with(settings, json!({ "learning": learning, "inputs": null, "numeric_embedding": null }));
    let data = json!({
        "split": identity["split"],
        "coding": or(old, "coding", json!({ "scaling": [], "longest_target": 0 })),
        "too_long": or(old, "too_long", json!(0)),
        "skipped": or(old, "skipped", json!(0)),
        "steps_per_epoch": or(old, "steps_per_epoch", json!(0)),
        "test": old["test"],
    });
    Ok(
        json!({ "model": common(old, settings, &identity["fingerprint"]), "data": data, "graph": graph, "layers": layers }),
    )
}

/// A trainer, or a snapshot of one.
pub fn trainer(old: Value, _: &Reader) -> Result<Value> {
    let (features, outputs) = (read(&old["features"])?, read(&old["outputs"])?);
    let network: Block = read(&old["learning"]["network"])?;
    let (graph, likelihood) = if network.reads_sequences() {
        (sequence::build(&sequence::sized(&network, features, outputs)?)?.0, None)
    } else {
        let likelihood: Likelihood = read(&old["learning"]["likelihood"])?;
        let head = Outcome::of_trainer(likelihood.clone(), outputs)?.head();
        (network::build(&network, &Schema::unscaled(features)?, 0, head, TUNING)?.0, Some(likelihood))
    };
    let learning = with(&old["learning"], json!({ "likelihood": likelihood }));
    Ok(with(&old, json!({ "learning": learning, "graph": graph })))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{Dataset, Table};
    use crate::ensemble::{Ensemble, Query, RowsAsked};
    use crate::job::Job;
    use crate::network::RETUNED;
    use crate::store::Trust;

    #[test]
    fn a_saved_model_does_not_notice_a_retuned_builder() {
        let values = Vec::from_iter((0..90).map(|at| f64::from(at * at).sin()));
        let data = Dataset::new(
            Table::from_column_major(&values[..60], 2).unwrap(),
            Table::from_column_major(&values[60..], 1).unwrap(),
        );
        let options =
            crate::config::parse(r#"{"times": 2, "epochs": 2, "control": {"threads": 1}}"#).unwrap();
        let predict = |fit: &Ensemble| {
            fit.predict_vec(RowsAsked::New((&data.x).into()), &Query::default(), Job::default()).unwrap()
        };
        let fit = Ensemble::fit((&data).into(), &options, 0, Job::default()).unwrap();
        let old_file = std::path::Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("../../tests/fixtures/models/defaults.safetensors");
        let old_graph = Ensemble::load(&old_file).unwrap().graph;
        let grow = |fit: &Ensemble| {
            predict(&fit.grow((&data).into(), 1, &Default::default(), Job::default()).unwrap())
        };
        let (bytes, grown) = (fit.writer().unwrap().into_vec().unwrap(), grow(&fit));

        *crate::job::lock(&RETUNED) =
            Some(Tuning { amplitude: 0.9, frequency: 1.0, scale_rate: 2.0, ..TUNING });
        assert_ne!(
            predict(&Ensemble::fit((&data).into(), &options, 0, Job::default()).unwrap()),
            predict(&fit)
        );
        let opened = Ensemble::from_bytes(bytes.into(), Trust::Verify).unwrap();
        assert_eq!((predict(&opened), grow(&opened)), (predict(&fit), grown));
        assert_eq!(Ensemble::load(&old_file).unwrap().graph, old_graph);
    }
}
