//! Measures peak resident growth on Linux, each fit in a fresh process.
//!
//!     make engine
//!     export NETBAG_TORCH_ENGINE=target/release/libnetbag_torch.so
//!     cargo run --release -p netbag-torch --example memory -- plans    # the plan, on ten networks
//!     cargo run --release -p netbag-torch --example memory -- budget   # a large batch under a limit
//!
//! A tiny fit of the same kind runs first. What it adds (threads, and libtorch's code) is paid once
//! in a process, lies outside the plan, and is shown as `once`.

#[path = "../tests/engine/resident.rs"]
mod resident;
#[path = "../tests/engine/sample.rs"]
mod sample;

use std::time::Instant;

use resident::peak_growth;
use sample::{Sample, with};
use serde_json::{Value, json};

fn mlp(hidden_units: &[usize], activation: &str, dropout: f64) -> Value {
    json!({"type": "mlp", "hidden_units": hidden_units, "activation": activation, "dropout": dropout})
}

fn case(name: &str, rows: usize, features: usize, network: Value, options: Value) -> Value {
    let usual = json!({
        "times": 1, "epochs": 2, "batch_size": "Inf", "stop_iter": "Inf", "optimizer": "adamw", "learn_rate": 1e-4,
        "inputs": "standardize", "resample": {"type": "subsample"}, "network": network, "control": {"threads": 2},
    });
    json!({"name": name, "rows": rows, "features": features, "options": with(&usual, options)})
}

/// Options that ask for the batch in one micro-batch, so that activations are most of the memory.
fn whole(options: Value) -> Value {
    with(&json!({"control": {"piece_rows": 1 << 30}}), options)
}

fn networks() -> Vec<Value> {
    let inner = json!({"type": "sequential", "blocks": [{"type": "layer_norm"}, mlp(&[128], "gelu", 0.0)]});
    let mut blocks = vec![json!({"type": "residual", "block": inner}); 6];
    blocks.insert(0, mlp(&[128], "linear", 0.0));
    let group =
        |name: &str, columns: [&str; 2]| json!({"name": name, "columns": columns, "coefficient": ["x5"]});
    let hemispheres = json!({
        "type": "hemispheres", "groups": [group("a", ["x1", "x2"]), group("b", ["x3", "x4"])],
        "hidden_units": [128, 128], "coefficient_units": [32], "activation": "relu", "dropout": 0.1,
    });
    let density =
        json!({"type": "density", "shared": [192], "head": [96], "activation": "tanh", "dropout": 0});
    vec![
        case("wide", 400, 20, mlp(&[2048, 2048], "relu", 0.0), json!({"batch_size": 64})),
        case("wide_sgd", 300, 3000, mlp(&[2000], "tanh", 0.0), json!({"optimizer": "sgd", "times": 2})),
        case("tall", 400_000, 30, mlp(&[16], "relu", 0.0), json!({"batch_size": 1024})),
        case("many_members", 200, 50, mlp(&[512, 512], "silu", 0.1), json!({"times": 60})),
        case("full_batch", 30_000, 20, mlp(&[384, 384], "relu", 0.0), whole(json!({}))),
        case("deep_dropout", 10_000, 20, mlp(&[128; 12], "mish", 0.2), whole(json!({}))),
        case("residual", 12_000, 20, json!({"type": "sequential", "blocks": blocks}), whole(json!({}))),
        case("hemispheres", 20_000, 5, hemispheres, whole(json!({}))),
        case("density", 30_000, 10, density, whole(json!({"pilot_variance": 1, "times": 2}))),
        case(
            "embedded",
            20_000,
            40,
            mlp(&[64], "elu", 0.0),
            whole(json!({"inputs": "auto", "numeric_embedding": 8})),
        ),
    ]
}

fn on(engine: &str, case: &Value) -> Value {
    with(case, json!({"options": {"control": {"engine": engine}}}))
}

fn plans() -> Vec<Value> {
    let blocks =
        [mlp(&[32], "tanh", 0.0), json!({"type": "low_rank", "rank": 4}), mlp(&[128; 16], "elu", 0.1)];
    let options = json!({"resample": {"type": "none"}});
    let coupled = case("low_rank", 8000, 20, json!({"type": "sequential", "blocks": blocks}), options);
    let tight =
        with(&coupled, json!({"name": "recomputed", "options": {"control": {"memory_limit": 120e6}}}));
    let on_both =
        ["fused", "torch"].map(|engine| Vec::from_iter(networks().iter().map(|case| on(engine, case))));
    [on_both.concat(), vec![on("torch", &coupled), on("torch", &tight)]].concat()
}

fn budget() -> Vec<Value> {
    let options = json!({"epochs": 1, "resample": {"type": "none"}});
    let free = on("torch", &case("no_limit", 400_000, 20, mlp(&[512; 3], "relu", 0.0), options));
    let limited =
        with(&free, json!({"name": "limit_256e6", "options": {"control": {"memory_limit": 256e6}}}));
    vec![free, limited]
}

fn measure(case: &Value) -> netbag::Result<()> {
    let (options, size) = (&case["options"], |key: &str| case[key].as_u64().expect("a count") as usize);
    let mut tiny = with(options, json!({"times": 2, "epochs": 1}));
    tiny["network"] = mlp(&[64, 64], "relu", 0.1);
    tiny["pilot_variance"] = Value::Null;
    let (once, warmed) = peak_growth(|| Sample::new(200, 5).fit(&tiny));
    let sample = Sample::new(size("rows"), size("features"));
    let (plan, start) = (warmed.and_then(|_| sample.plan(options))?, Instant::now());
    let (growth, fitted) = peak_growth(|| sample.fit(options));
    let megabytes = |bytes: usize| bytes as f64 / 1e6;
    println!(
        "{},{},{},{:.1},{:.1},{:.1},{:.2},{:.2}",
        case["name"].as_str().expect("a name"),
        netbag::error::name_of(&fitted?.summary().engine),
        plan.piece_rows,
        megabytes(once),
        megabytes(plan.peak_bytes),
        megabytes(growth),
        plan.peak_bytes as f64 / growth as f64,
        start.elapsed().as_secs_f64(),
    );
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cases = match std::env::args().nth(1).ok_or("give `plans` or `budget`")?.as_str() {
        "plans" => plans(),
        "budget" => budget(),
        case => return Ok(measure(&serde_json::from_str(case)?)?),
    };
    println!("case,engine,piece_rows,once_mb,plan_mb,measured_mb,plan_over_measured,seconds");
    for case in cases {
        if !std::process::Command::new(std::env::current_exe()?).arg(case.to_string()).status()?.success() {
            return Err(format!("{} failed", case["name"]).into());
        }
    }
    Ok(())
}
