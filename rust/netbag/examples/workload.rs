//! Times one row of `bench/workloads.csv` in the runtime alone. The options after it replace the row's.
//!
//!     cargo run --release --example workload -- small,500,13,32x32,32,0,100,40,mlp '{"times": 10}'
//!
//! It prints JSON: the seconds of the first fit, the median of the next ones, and the mean validation loss.

use std::error::Error;
use std::time::Instant;

use netbag::data::{Column, Dataset, Table};
use netbag::ensemble::Ensemble;
use netbag::job::Job;
use netbag::rng::{MemberId, Purpose};
use serde_json::{Value, json};

const ROUNDS: usize = 3;

/// The same networks as in `bench/workload.py`.
fn network(kind: &str, hidden: &[usize], dropout: f64, names: &[String]) -> Value {
    let (last, others) = names.split_last().expect("there are predictors");
    let group = |(at, columns)| json!({"name": format!("g{at}"), "columns": columns, "coefficient": (at == 0).then_some(last)});
    let (shared, head) = hidden.split_at(hidden.len() / 2);
    let mut network = match kind {
        "hemispheres" => {
            let groups = Vec::from_iter(others.chunks(others.len() / 4).enumerate().map(group));
            json!({"groups": groups, "hidden_units": hidden, "coefficient_units": hidden})
        }
        "density" => json!({"shared": shared, "head": head}),
        _ => json!({"hidden_units": hidden}),
    };
    (network["type"], network["activation"], network["dropout"]) =
        (json!(kind), json!("relu"), json!(dropout));
    network
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let fields: Vec<&str> = arguments.get(1).ok_or("give a row of workloads.csv")?.split(',').collect();
    let [_, rows, features, hidden, batch, dropout, members, epochs, kind, ..] = fields[..] else {
        return Err("a row has at least 9 fields".into());
    };
    let (rows, features): (usize, usize) = (rows.parse()?, features.parse()?);
    let mut values = vec![0.0; rows * features];
    MemberId::default().stream(Purpose::Sample, 0).fill_uniform(&mut values, 2.0);
    let x: Vec<f64> = values.into_iter().map(f64::from).collect();
    let y = Vec::from_iter(
        (0..rows).map(|row| x[row].sin() + x[rows + row] * x[2 * rows + row] + x[3 * rows + row].abs()),
    );
    let names = Vec::from_iter((1..=features).map(|feature| format!("x{feature}")));
    let columns = names.iter().zip(x.chunks(rows)).map(|(name, values)| Column::numeric(name, values));
    let data = Dataset::new(Table::new(columns.collect())?, Table::from_column_major(&y, 1)?);

    let hidden = hidden.split('x').map(str::parse).collect::<Result<Vec<_>, _>>()?;
    let mut options = json!({
        "times": members.parse::<usize>()?, "epochs": epochs.parse::<usize>()?,
        "batch_size": if batch == "0" { rows } else { batch.parse()? },
        "network": network(kind, &hidden, dropout.parse()?, &names), "pilot_variance": (kind == "density").then_some(0.5),
        "optimizer": "adam", "learn_rate": 0.001, "penalty": 0, "schedule": "constant", "inputs": "standardize",
        "stop_iter": "Inf", "resample": {"type": "subsample"},
    });
    for (key, value) in
        serde_json::from_str::<serde_json::Map<_, _>>(arguments.get(2).map_or("{}", String::as_str))?
    {
        options[key] = value;
    }
    let options = netbag::config::parse(&options.to_string())?;

    let (mut seconds, mut loss) = (Vec::new(), 0.0);
    for _ in 0..=ROUNDS {
        let start = Instant::now();
        let fitted = Ensemble::fit((&data).into(), &options, 0, Job::default())?;
        seconds.push(start.elapsed().as_secs_f64());
        loss = netbag::stats::mean(fitted.summary().members.iter().map(|member| member.valid_loss));
    }
    seconds[1..].sort_by(f64::total_cmp);
    println!("{}", json!({"first": seconds[0], "median": seconds[1 + ROUNDS / 2], "loss": loss}));
    Ok(())
}
