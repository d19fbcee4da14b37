//! What the plan would choose for a CUDA device with so much memory free. No device is needed.

use netbag::Kind;
use netbag::engine::Spec;
use netbag::train::{Demand, Plan};
use serde_json::{Value, json};

use crate::sample::{Sample, options, with};
use crate::support::{assert_error, on};

const MB: usize = 1_000_000;

fn members(tasks: usize, batch_rows: usize) -> Demand {
    Demand { tasks, batch_rows, scored_rows: 1000, stackable: true, snapshot: true, ..Demand::default() }
}

fn planned(width: usize, demand: &Demand, free: usize, control: Value) -> netbag::Result<Plan> {
    let json = on("torch", &json!({"hidden_units": [width, width], "inputs": "standardize", "times": 1}));
    let spec = Spec { device: "cuda".into(), ..Sample::new(40, 10).plan(&json).unwrap().spec };
    let control = options(&with(&json!({"control": {"threads": 8}}), json!({"control": control}))).control;
    Plan::with_device(spec, demand, &control, Some(free))
}

#[test]
fn small_members_are_stacked_evenly_and_large_ones_are_not() {
    for (width, demand, stack) in [
        (32, members(100, 32), 100),
        (32, members(5000, 32), 2500),
        (32, members(1, 32), 1),
        (32, members(100, 100_000), 1),
        (1000, members(100, 32), 15),
        (3000, members(100, 32), 1),
        (32, Demand { stackable: false, ..members(100, 32) }, 1),
    ] {
        let plan = planned(width, &demand, 80_000 * MB, json!({})).unwrap();
        assert_eq!((plan.workers, plan.stack), (1, stack), "{width}: {demand:?}");
        assert!(plan.piece_rows >= demand.batch_rows.clamp(1000, 50_000), "{plan:?}");
    }
    assert_eq!(planned(32, &members(100, 32), 80_000 * MB, json!({"stack": 7})).unwrap().stack, 7);
}

#[test]
fn a_smaller_device_gets_fewer_members_before_it_gets_split_batches() {
    let plans = [10_000, 300, 100, 30, 10]
        .map(|free| planned(256, &members(64, 4096), free * MB, json!({})).unwrap());
    assert!(plans.is_sorted_by(|more, less| more.stack >= less.stack));
    for plan in &plans {
        assert!(
            plan.peak_bytes <= plan.device_limit.unwrap() && (plan.stack == 1 || plan.piece_rows == 4096)
        );
    }
    assert!(plans[0].stack > 1 && plans[4].piece_rows < 4096, "{plans:?}");
}

#[test]
fn the_device_holds_the_networks_and_a_copy_of_the_data() {
    let large_data = Demand { data: 500 * MB, ..members(4, 32) };
    planned(32, &large_data, 700 * MB, json!({"memory_limit": 600 * MB})).unwrap();
    assert_error(planned(32, &large_data, 10 * MB, json!({})), Kind::Memory, &["on `device`", "the data"]);
    let refused = planned(32, &large_data, 80_000 * MB, json!({"memory_limit": 400 * MB}));
    assert_error(refused, Kind::Memory, &["`memory_limit` is 400000000", "the data"]);
    let refused = planned(1000, &members(4, 32), 10 * MB, json!({}));
    assert_error(
        refused,
        Kind::Memory,
        &["on `device` \"cuda\", which can spare 8000000 bytes", "`hidden_units`"],
    );
    let refused = planned(1000, &members(4, 32), 80_000 * MB, json!({"memory_limit": 10 * MB}));
    assert_error(refused, Kind::Memory, &["`memory_limit` is 10000000", "parameters"]);
}
