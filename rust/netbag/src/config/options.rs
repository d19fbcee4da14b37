//! The options of a fit or a trainer, as one JSON text. `docs/options.md` describes each.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::{Control, Limit, hints};
use crate::Result;
use crate::data::Inputs;
use crate::family::Family;
use crate::network::{Activation, Block};
use crate::optim::{Optimizer, Schedule};
use crate::resample::Resample;

/// Whatever is absent or null takes its default, which may depend on the data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub times: Option<usize>,
    /// The number of the first member, from 1, for fitting one part of an ensemble.
    pub first_member: Option<u64>,
    pub seed: Option<i64>,
    pub resample: Option<Resample>,

    pub network: Option<Block>,
    pub hidden_units: Option<Vec<usize>>,
    pub activation: Option<Activation>,
    pub dropout: Option<f64>,
    pub inputs: Option<Inputs>,
    pub numeric_embedding: Option<usize>,

    pub family: Option<Family>,
    pub quantile_levels: Option<Vec<f64>>,
    pub huber_delta: Option<f64>,
    /// The mean variance that a density network is held to, in place of its pilot ensemble's error.
    pub pilot_variance: Option<f64>,

    pub optimizer: Option<Optimizer>,
    pub learn_rate: Option<f64>,
    pub momentum: Option<f64>,
    pub beta2: Option<f64>,
    pub penalty: Option<f64>,
    pub gradient_clip: Option<f64>,
    pub warmup: Option<u64>,
    pub schedule: Option<Schedule>,

    pub epochs: Option<usize>,
    /// The most steps, if they come before the end of `epochs`.
    pub steps: Option<Limit>,
    pub batch_size: Option<Limit>,
    pub stop_iter: Option<Limit>,
    pub tol: Option<f64>,
    pub validate_every: Option<Limit>,

    pub control: Control,
}

/// The deepest that objects and arrays may lie inside each other. Reading them takes stack, which may be the host's.
pub const MOST_NESTING: usize = 64;

pub fn too_deep() -> String {
    format!(
        "the options are nested more than {MOST_NESTING} deep, which is about 20 residual blocks inside each other: \
         put blocks side by side in a sequential one"
    )
}

fn nesting(json: &str) -> usize {
    let (mut depth, mut deepest, mut is_quoted) = (0usize, 0, false);
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_quoted = !is_quoted,
            b'{' | b'[' if !is_quoted => depth += 1,
            b'}' | b']' if !is_quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// Parses a JSON object of options. An error names the option.
pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    ensure!(json.trim_start().starts_with('{'), Option, "options must be one JSON object");
    ensure!(nesting(json) <= MOST_NESTING, Option, "{}", too_deep());
    let mut reader = serde_json::Deserializer::from_str(json);
    let not_json = |cause: &serde_json::Error| error!(Option, "the options are not valid JSON: {cause}");
    let parsed = serde_path_to_error::deserialize(&mut reader).map_err(|failure| {
        let (path, cause) = (failure.path(), failure.inner());
        if !cause.is_data() {
            // serde_json takes a choice that is no string for a fault in the syntax.
            let is_json = serde_json::from_str::<IgnoredAny>(json).is_ok();
            let is_choice = is_json && cause.to_string().starts_with("expected value");
            return if is_choice { error!(Option, "`{path}`: expected one string") } else { not_json(cause) };
        }
        // Most users never see the JSON, so its lines and Rust's types would mean nothing to them.
        let text = cause.to_string();
        let text = text.rsplit_once(" at line ").map_or(text.as_str(), |(text, _)| text);
        let hinted = hints::for_unknown_name(text);
        let text = hinted.as_deref().unwrap_or(text);
        let plain = [
            ("unknown field", "unknown option"),
            ("unknown variant", "unknown choice"),
            ("internally tagged enum Resample", r#"a scheme, such as {"type": "subsample"}"#),
            ("internally tagged enum Block", r#"a block, such as {"type": "dense", "units": 8}"#),
            ("expected variant identifier", r#"expected one block: put several in a "sequential" one"#),
            ("expected usize", "expected a whole number of at least 0"),
            ("expected u64", "expected a whole number of at least 0"),
            ("expected u32", "expected a whole number of at least 0"),
            ("expected i64", "expected a whole number"),
            ("expected f64", "expected a finite number"),
            (
                "data did not match any variant of untagged enum Keep",
                "expected \"members\", \"predictions\" or a folder",
            ),
        ];
        let text = plain.iter().fold(text.to_owned(), |text, (theirs, ours)| text.replace(theirs, ours));
        if path.iter().len() == 0 { error!(Option, "{text}") } else { error!(Option, "`{path}`: {text}") }
    })?;
    reader.end().map_err(|cause| not_json(&cause))?;
    Ok(parsed)
}
