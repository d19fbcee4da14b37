//! Seeded data, and options as JSON.

use netbag::config::{EngineChoice, Options};
use netbag::data::{Dataset, Table};
use netbag::ensemble::Ensemble;
use netbag::job::Job;
use netbag::rng::{MemberId, Purpose};
use serde_json::Value;

/// Numbers between -1 and 1.
pub fn uniform(seed: u64, len: usize) -> Vec<f64> {
    let mut values = vec![0.0; len];
    MemberId { seed, index: 0 }.stream(Purpose::Sample, 0).fill_uniform(&mut values, 1.0);
    values.into_iter().map(f64::from).collect()
}

/// Column by column.
pub struct Sample {
    pub x: Vec<f64>,
    pub y: Vec<f64>,
    pub weights: Vec<f64>,
}

impl Sample {
    pub fn new(rows: usize, features: usize) -> Self {
        let x = uniform(1, rows * features);
        let y = (0..rows).map(|row| (2.0 * x[row]).sin() + x[row] * x[x.len() - rows + row]).collect();
        Self { x, y, weights: uniform(2, rows).iter().map(|weight| weight + 1.2).collect() }
    }

    pub fn data(&self) -> Dataset<'_> {
        let x = Table::from_column_major(&self.x, self.x.len() / self.y.len()).unwrap();
        let y = Table::from_column_major(&self.y, 1).unwrap();
        Dataset { weights: Some(self.weights.as_slice().into()), ..Dataset::new(x, y) }
    }

    pub fn fit(&self, json: &Value) -> netbag::Result<Ensemble> {
        Ensemble::fit((&self.data()).into(), &options(json), 0, Job::default())
    }

    pub fn plan(&self, json: &Value) -> netbag::Result<netbag::train::Plan> {
        Ensemble::plan((&self.data()).into(), &options(json), Job::default())
    }
}

/// Names the device on which the tests train, where they do not ask for one or for the fused engine.
pub const DEVICE_VARIABLE: &str = "NETBAG_TEST_DEVICE";

/// Names the engine that the tests of stacks use in place of "torch".
#[allow(dead_code, reason = "an example shares this file")]
pub const ENGINE_VARIABLE: &str = "NETBAG_TEST_STACK_ENGINE";

pub fn options(json: &Value) -> Options {
    let mut options: Options = netbag::config::parse(&json.to_string()).unwrap();
    if options.control.engine != EngineChoice::Fused && options.control.device.is_none() {
        options.control.device = std::env::var(DEVICE_VARIABLE).ok();
    }
    options
}

/// `base` with the entries of `more`, at any depth.
pub fn with(base: &Value, more: Value) -> Value {
    let (Value::Object(fields), Value::Object(entries)) = (base, &more) else { return more };
    let mut fields = fields.clone();
    for (key, value) in entries {
        fields.insert(key.clone(), with(&base[key], value.clone()));
    }
    fields.into()
}
