//! Times one row of `bench/workloads.csv` in the runtime alone, for profiling.
//!
//!     cargo run --release --example workload -- small,500,13,32x32,32,0,100,40 '"activation":"relu"'

use std::time::Instant;

use netbag::data::{Dataset, Table};
use netbag::ensemble::Ensemble;
use netbag::job::Job;
use netbag::rng::{MemberId, Purpose};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let fields: Vec<&str> = arguments.get(1).ok_or("give a row of workloads.csv")?.split(',').collect();
    let [name, rows, features, hidden, batch, dropout, members, epochs, ..] = fields[..] else {
        return Err("a row has at least 8 fields".into());
    };
    let (rows, features): (usize, usize) = (rows.parse()?, features.parse()?);
    let mut values = vec![0.0; rows * features];
    MemberId::default().stream(Purpose::Sample, 0).fill_uniform(&mut values, 2.0);
    let x: Vec<f64> = values.into_iter().map(f64::from).collect();
    let y: Vec<f64> = (0..rows)
        .map(|row| x[row].sin() + x[rows + row] * x[2 * rows + row] + x[3 * rows + row].abs())
        .collect();
    let data = Dataset::new(Table::from_column_major(&x, features)?, Table::from_column_major(&y, 1)?);
    let options = netbag::config::parse(&format!(
        r#"{{"times": {members}, "epochs": {epochs}, "hidden_units": [{}], "batch_size": {}, "dropout": {dropout},
            "optimizer": "adam", "schedule": "constant", "inputs": "standardize", "stop_iter": "Inf", "resample": {{"type": "subsample"}}, {}}}"#,
        hidden.replace('x', ","),
        if batch == "0" { "\"Inf\"" } else { batch },
        arguments.get(2).map_or(r#""activation": "relu""#, String::as_str),
    ))?;
    let mut seconds = Vec::new();
    let mut loss = 0.0;
    for _ in 0..5 {
        let start = Instant::now();
        let fitted = Ensemble::fit((&data).into(), &options, 0, Job::default())?;
        seconds.push(start.elapsed().as_secs_f64());
        loss = netbag::stats::mean(fitted.summary().members.iter().map(|member| member.valid_loss));
    }
    seconds.sort_by(f64::total_cmp);
    println!("{name}: best {:.4} s, median {:.4} s, validation loss {loss:.4}", seconds[0], seconds[2]);
    Ok(())
}
