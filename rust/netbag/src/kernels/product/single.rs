//! A product with one column, as in predicting one row. Its vectors run down the rows of C, so A is
//! transposed on its way through the registers. The order of each sum is that of the dense product.

use fearless_simd::prelude::*;
use fearless_simd::{Simd, f32x8};

use super::Product;
use crate::kernels::activation::evaluate;
use crate::kernels::simd::{Kernel, Vector};
use crate::kernels::transpose::{TRANSPOSE_ROWS, read_block};
use crate::network::Activation;

/// Enough blocks of rows at once that no multiply-add waits for the last.
const BLOCKS: usize = 3;
const HEIGHT: usize = BLOCKS * TRANSPOSE_ROWS;

/// A product that starts at this bias, with A stored by rows and at least a block of them.
pub struct Single<'p, 'a>(pub &'p mut Product<'a>, pub &'a [f32]);

impl Kernel for Single<'_, '_> {
    type Output = ();

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
    fn run<S: Simd>(self, simd: S) {
        let Self(product, bias) = self;
        product.assert_in_bounds::<S>();
        let Product { rows, reduction, a, b, c_stride, .. } = *product;
        assert!(a.step == 1 && rows >= TRANSPOSE_ROWS);
        for first in (0..rows).step_by(HEIGHT) {
            let (mut starts, mut sums) = ([0; BLOCKS], [f32x8::splat(simd, 0.0); BLOCKS]);
            for block in 0..BLOCKS {
                // Blocks past the end repeat the last rows.
                starts[block] = (first + block * TRANSPOSE_ROWS).min(rows - TRANSPOSE_ROWS);
                sums[block] = f32x8::from_slice(simd, &bias[starts[block]..][..TRANSPOSE_ROWS]);
            }
            for at in (0..reduction / 4).map(|four| 4 * four) {
                for block in 0..BLOCKS {
                    // SAFETY: the block lies within A, and its reduction within B.
                    unsafe {
                        let columns = read_block(simd, a.at(starts[block], at), a.stride);
                        for step in 0..4 {
                            sums[block] =
                                columns[step].mul_add(f32x8::splat(simd, *b.at(at + step, 0)), sums[block]);
                        }
                    }
                }
            }
            for block in 0..BLOCKS {
                for at in reduction / 4 * 4..reduction {
                    let column = std::array::from_fn(|row| a.values[(starts[block] + row) * a.stride + at]);
                    let scalar = f32x8::splat(simd, b.values[at * b.stride]);
                    sums[block] = f32x8::load_array(simd, column).mul_add(scalar, sums[block]);
                }
                for (row, sum) in (starts[block]..).zip(sums[block].to_array()) {
                    let sum = Vector::splat(simd, sum);
                    let value = if product.rectify { evaluate(Activation::Relu, sum).0 } else { sum };
                    value.store(&mut product.c[row * c_stride..]);
                }
            }
        }
    }
}
