//! Simulated data, and short ways to fit and predict.

use netbag::config::{Options, parse};
use netbag::data::{Column, Dataset, Table};
use netbag::ensemble::{Ensemble, Query, RowsAsked};
use netbag::job::Job;
use netbag::rng::{MemberId, Purpose, Stream};
use netbag::{Kind, Result};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

pub struct Random(Stream);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(MemberId { seed, index: 0 }.stream(Purpose::Sample, 99))
    }

    pub fn uniform(&mut self) -> f64 {
        ((self.0.bits() >> 11) as f64 + 0.5) / 2f64.powi(53)
    }

    pub fn normal(&mut self) -> f64 {
        (-2.0 * self.uniform().ln()).sqrt() * (std::f64::consts::TAU * self.uniform()).cos()
    }

    pub fn poisson(&mut self, mean: f64) -> f64 {
        let mut time = 0.0;
        let arrivals = std::iter::repeat_with(|| {
            time -= self.uniform().ln();
            time
        });
        arrivals.take_while(|&time| time < mean).count() as f64
    }

    pub fn normals(&mut self, count: usize) -> Vec<f64> {
        (0..count).map(|_| self.normal()).collect()
    }
}

/// Property tests run the same few cases every time.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub values: Vec<f64>,
    pub levels: Option<Vec<String>>,
}

impl Variable {
    pub fn numeric(name: &str, values: Vec<f64>) -> Self {
        Self { name: name.to_owned(), values, levels: None }
    }

    pub fn factor(name: &str, values: Vec<f64>, levels: &[&str]) -> Self {
        Self {
            levels: Some(levels.iter().map(|&level| level.to_owned()).collect()),
            ..Self::numeric(name, values)
        }
    }
}

pub fn table(variables: &[Variable]) -> Table<'_> {
    let columns = variables.iter().map(|variable| Column {
        levels: variable.levels.as_deref(),
        ..Column::numeric(&variable.name, &*variable.values)
    });
    Table::new(columns.collect()).unwrap()
}

#[derive(Clone)]
pub struct Sample {
    pub x: Vec<Variable>,
    pub y: Vec<Variable>,
    pub weights: Option<Vec<f64>>,
    pub offset: Option<Vec<f64>>,
}

impl Sample {
    /// Predictors `x1`, `x2`, ... from `draw`, and an outcome that `outcome` makes of each row.
    pub fn drawn(
        seed: u64,
        rows: usize,
        columns: usize,
        draw: fn(&mut Random) -> f64,
        outcome: impl Fn(&[f64], &mut Random) -> f64,
    ) -> Self {
        let mut random = Random::new(seed);
        let rows: Vec<Vec<f64>> =
            (0..rows).map(|_| (0..columns).map(|_| draw(&mut random)).collect()).collect();
        let x = (0..columns)
            .map(|at| Variable::numeric(&format!("x{}", at + 1), rows.iter().map(|row| row[at]).collect()));
        let y = Variable::numeric("y", rows.iter().map(|row| outcome(row, &mut random)).collect());
        Self { x: x.collect(), y: vec![y], weights: None, offset: None }
    }

    pub fn normal(
        seed: u64,
        rows: usize,
        columns: usize,
        outcome: impl Fn(&[f64], &mut Random) -> f64,
    ) -> Self {
        Self::drawn(seed, rows, columns, Random::normal, outcome)
    }

    /// Four predictors, of which three matter.
    pub fn curved(seed: u64, rows: usize) -> Self {
        Self::normal(seed, rows, 4, |x, random| x[0].sin() + x[1] * x[2] + 0.3 * random.normal())
    }

    /// The same, with an outcome in the range of `family`.
    pub fn for_family(family: &str, seed: u64, rows: usize) -> Self {
        let mut sample = Self::curved(seed, rows);
        let y = &mut sample.y[0];
        let mapped = |to: fn(f64) -> f64| y.values.iter().copied().map(to).collect();
        *y = match family {
            "binomial" => Variable::factor("y", mapped(|y| f64::from(y > 0.0)), &["low", "high"]),
            "multinomial" => {
                Variable::factor("y", mapped(|y| (y + 1.5).clamp(0.0, 2.0).floor()), &["a", "b", "c"])
            }
            "poisson" | "negative_binomial" => {
                Variable::numeric("y", mapped(|y| (0.5 * y + 0.7).exp().floor()))
            }
            "gamma" => Variable::numeric("y", mapped(|y| (0.5 * y).exp())),
            _ => y.clone(),
        };
        sample
    }

    pub fn outcome(&self) -> &[f64] {
        &self.y[0].values
    }

    pub fn pick(&self, rows: &[usize]) -> Self {
        let pick = |values: &Vec<f64>| rows.iter().map(|&row| values[row]).collect();
        let all = |variables: &[Variable]| {
            variables
                .iter()
                .map(|variable| Variable { values: pick(&variable.values), ..variable.clone() })
                .collect()
        };
        Self {
            x: all(&self.x),
            y: all(&self.y),
            weights: self.weights.as_ref().map(pick),
            offset: self.offset.as_ref().map(pick),
        }
    }

    pub fn data(&self) -> Dataset<'_> {
        let (weights, offset) =
            (self.weights.as_deref().map(Into::into), self.offset.as_deref().map(Into::into));
        Dataset { x: table(&self.x), y: table(&self.y), weights, offset }
    }

    pub fn try_fit(&self, options: Value) -> Result<Ensemble> {
        Ensemble::fit((&self.data()).into(), &parse(&options.to_string())?, 0, Job::default())
    }

    #[track_caller]
    pub fn fit(&self, options: Value) -> Ensemble {
        self.try_fit(options).unwrap()
    }

    pub fn try_predict(&self, fit: &Ensemble, query: Value) -> Result<Vec<f64>> {
        let data = self.data();
        fit.predict_vec(
            RowsAsked::New(netbag::ensemble::NewRows { x: &data.x, offset: data.offset }),
            &parse(&query.to_string())?,
            Job::default(),
        )
    }

    #[track_caller]
    pub fn predict(&self, fit: &Ensemble, r#type: &str) -> Vec<f64> {
        self.try_predict(fit, json!({ "type": r#type })).unwrap()
    }
}

pub const FAMILIES: [&str; 10] = [
    "gaussian",
    "laplace",
    "huber",
    "quantile",
    "binomial",
    "multinomial",
    "poisson",
    "negative_binomial",
    "gamma",
    "heteroscedastic",
];

/// `base` with the keys of `changes` replaced.
pub fn with(mut base: Value, changes: Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base
}

/// A fit that takes a millisecond or two.
pub fn tiny(changes: Value) -> Value {
    with(json!({ "times": 4, "epochs": 6, "hidden_units": [9], "batch_size": 32 }), changes)
}

pub fn options(json: &Value) -> Options {
    parse(&json.to_string()).unwrap()
}

pub fn out_of_bag(fit: &Ensemble, query: Value) -> Vec<f64> {
    fit.predict_vec(RowsAsked::OutOfBag, &parse::<Query>(&query.to_string()).unwrap(), Job::default())
        .unwrap()
}

pub fn file_bytes(fit: &Ensemble) -> Vec<u8> {
    fit.writer().unwrap().into_vec().unwrap()
}

/// The bits of all that the members learnt, without the record of how they were run.
pub fn learnt_bits(fit: &Ensemble) -> Vec<u64> {
    let members = fit.members().iter().flat_map(|member| {
        let floats = member.oob.iter().map(|value| u64::from(value.to_bits()));
        floats.chain(member.history.iter().map(|value| value.to_bits())).chain([member.weights_hash])
    });
    members.collect()
}

pub fn column(values: &[f64], at: usize, width: usize) -> Vec<f64> {
    values.iter().skip(at).step_by(width).copied().collect()
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    netbag::stats::mean(values.into_iter())
}

pub fn mse(predicted: &[f64], observed: &[f64]) -> f64 {
    assert_eq!(predicted.len(), observed.len());
    mean(predicted.iter().zip(observed).map(|(predicted, observed)| (predicted - observed).powi(2)))
}

pub fn correlation(left: &[f64], right: &[f64]) -> f64 {
    let (left_mean, right_mean) = (mean(left.to_vec()), mean(right.to_vec()));
    let moment = |a: &[f64], a_mean: f64, b: &[f64], b_mean: f64| {
        mean(a.iter().zip(b).map(|(a, b)| (a - a_mean) * (b - b_mean)))
    };
    moment(left, left_mean, right, right_mean)
        / (moment(left, left_mean, left, left_mean) * moment(right, right_mean, right, right_mean)).sqrt()
}

/// The share of `observed` between the two columns of `bounds`.
pub fn coverage(bounds: &[f64], observed: &[f64]) -> f64 {
    mean(
        bounds
            .chunks(2)
            .zip(observed)
            .map(|(bounds, value)| f64::from((bounds[0]..=bounds[1]).contains(value))),
    )
}

#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (at, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!(
            (actual - expected).abs() <= tolerance,
            "at {at}: {actual} is not within {tolerance} of {expected}"
        );
    }
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T>, kind: Kind, words: &[&str]) {
    let Err(error) = result else { panic!("expected an error with {words:?}") };
    assert!(
        error.kind == kind && words.iter().all(|word| error.message.contains(word)),
        "{error:?} is not {kind:?} with {words:?}"
    );
}
