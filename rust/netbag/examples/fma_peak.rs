//! Prints the fused engine's instruction set, and the GFLOP/s of all cores doing nothing but multiply-adds.

use std::hint::black_box;
use std::time::Instant;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

/// Enough independent sums to hide an FMA's latency on two units.
const CHAINS: usize = 12;
const STEPS: usize = 2_000_000;

#[inline(always)]
fn flops_per_second<S: Simd>(simd: S) -> f64 {
    let half = S::f32s::splat(simd, black_box(0.5));
    let mut chains = black_box([half; CHAINS]);
    let start = Instant::now();
    for _ in 0..STEPS {
        for chain in &mut chains {
            *chain = chain.mul_add(half, half);
        }
    }
    let mut sum = half;
    for chain in chains {
        sum += chain;
    }
    black_box(sum);
    (2 * CHAINS * STEPS * half.as_slice().len()) as f64 / start.elapsed().as_secs_f64()
}

fn median_on_one_core() -> f64 {
    let mut rates = [(); 101].map(|()| dispatch!(Level::new(), simd => flops_per_second(simd)));
    rates.sort_by(f64::total_cmp);
    rates[rates.len() / 2]
}

fn main() {
    let cores: Vec<_> =
        (0..netbag::job::default_threads()).map(|_| std::thread::spawn(median_on_one_core)).collect();
    let total: f64 = cores.into_iter().map(|core| core.join().expect("the loop cannot panic")).sum();
    println!("{} {:.0}", netbag::kernels::instruction_set(), total / 1e9);
}
