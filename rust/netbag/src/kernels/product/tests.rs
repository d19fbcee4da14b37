use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::rng::{MemberId, Purpose};

/// A matrix with room for whole vectors each way, in which this share of the numbers is zero.
fn random(seed: u64, rows: usize, columns: usize, zeros: f32) -> (Vec<f32>, usize) {
    let stride = columns.next_multiple_of(LINE);
    let mut values = vec![0.0; rows.next_multiple_of(LINE) * stride];
    MemberId::default().stream(Purpose::Weights, seed).fill_uniform(&mut values, 1.0);
    values.iter_mut().filter(|value| value.abs() < zeros).for_each(|value| *value = 0.0);
    (values, stride)
}

fn transposed(matrix: Matrix, rows: usize, columns: usize) -> (Vec<f32>, usize) {
    let (mut values, stride) = random(0, columns, rows, 1.0);
    for (i, j) in (0..rows).flat_map(|i| (0..columns).map(move |j| (i, j))) {
        values[j * stride + i] = matrix.values[i * matrix.stride + j];
    }
    (values, stride)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(200) })]

    #[test]
    fn skipping_zeros_changes_no_bit(
        (rows, columns, reduction) in (1..230usize, 1..340usize, 1..140usize),
        (in_b, a_by_columns, b_by_columns) in any::<(bool, bool, bool)>(),
        (start, zeros) in (0..3, 0.0..1.0f32),
    ) {
        let (a, b, bias) = (random(1, rows, reduction, zeros), random(2, reduction, columns, zeros), random(3, 1, rows, 0.0).0);
        let (a, b) = (Matrix::by_rows(&a.0, a.1), Matrix::by_rows(&b.0, b.1));
        let (a_columns, b_columns) = (transposed(a, rows, reduction), transposed(b, reduction, columns));
        let start = match start {
            0 => Start::Accumulate,
            1 if in_b => Start::Bias(&bias),
            _ => Start::Zero,
        };
        let product = |a, b, zeros| {
            let (mut c, c_stride) = random(4, rows, columns, 0.0);
            Product { rows, columns, reduction, a, b, c: &mut c, c_stride, start, zeros, rectify: false, updating: None }.compute(1);
            c.chunks(c_stride).flat_map(|row| &row[..columns]).map(|sum| sum.to_bits()).collect::<Vec<_>>()
        };
        let skipping = product(
            if a_by_columns { Matrix::by_rows(&a_columns.0, a_columns.1).transposed() } else { a },
            if b_by_columns { Matrix::by_rows(&b_columns.0, b_columns.1).transposed() } else { b },
            Some(if in_b { Zeros::InB } else { Zeros::InA }),
        );
        prop_assert!(skipping == product(a, b, None));
    }

    #[test]
    fn one_column_and_a_sample_have_the_bits_of_the_whole((rows, reduction) in (1..300usize, 0..70usize), columns in 2..70usize, rectify: bool) {
        let (a, b, bias) = (random(1, rows, reduction, 0.0), random(2, reduction, columns, 0.0), random(3, 1, rows, 0.0).0);
        let (a, b, (plane, c_stride)) = (Matrix::by_rows(&a.0, a.1), Matrix::by_rows(&b.0, b.1), random(4, rows, columns, 0.997));
        let product = |columns, start, sampled: bool| {
            let mut c = plane.clone();
            let rectify = rectify && matches!(start, Start::Bias(_));
            let whole = Product { rows, columns, reduction, a, b, c: &mut c, c_stride, start, zeros: None, rectify, updating: None };
            if sampled { whole.sample_first(rows.div_ceil(2), &plane) } else { whole }.compute(1);
            c
        };
        let [one, all] = [1, columns].map(|columns| product(columns, Start::Bias(&bias), false));
        prop_assert!((0..rows).all(|row| one[row * c_stride] == all[row * c_stride]));
        let [some, all] = [true, false].map(|sampled| product(columns, Start::Zero, sampled));
        let is_wanted = |at: usize| at % c_stride < columns && (plane[at] != 0.0 || at / c_stride > rows / 2);
        prop_assert!((0..rows * c_stride).all(|at| !is_wanted(at) || some[at] == all[at]));
    }
}
