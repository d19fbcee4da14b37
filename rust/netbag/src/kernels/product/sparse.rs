//! A product that skips the zeros in one operand. ReLU and dropout leave over half of the activations and
//! of their gradients zero, and a factor's indicators are nearly all zero.
//!
//! Each line of the operand with the zeros picks, by a mask of bits, rows from a panel of the other that
//! lies in the L1 cache. A line is a row of A, or a column of B, whose sums are then transposed into C.
//! Adding zero changes no sum, and the order is that of the dense product, so the bits are the same.

use std::mem::MaybeUninit;
use std::ops::Range;

use fearless_simd::Simd;

use super::lines::{Group, MOST_REDUCTION, MOST_VECTORS};
use super::zeros::Zeros;
use super::{Matrix, Product, Start};
use crate::kernels::simd::{Kernel, Vector, prefetch};
use crate::kernels::transpose::transpose;
use crate::memory::LINE;

const PANEL_FLOATS: usize = MOST_REDUCTION * MOST_VECTORS * LINE;
const SUM_FLOATS: usize = 160 * MOST_VECTORS * 8;

/// This many weights are unlikely to be in the L2 cache.
const FAR_FLOATS: usize = 1 << 16;

/// A panel, and then the sums of some lines. It takes 120 kB of the stack.
#[repr(C, align(64))]
struct Scratch([f32; PANEL_FLOATS + SUM_FLOATS]);

/// Splits `len` evenly into spans of at most `most` units.
#[inline]
fn spans(len: usize, unit: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    let (mut start, mut left) = (0, len.div_ceil(unit).div_ceil(most));
    std::iter::from_fn(move || {
        let units = (len - start).div_ceil(unit).div_ceil(left.max(1));
        left = left.checked_sub(1)?;
        let span = start..len.min(start + units * unit);
        start = span.end;
        Some(span)
    })
}

/// A product whose reduction dimension is not empty. Only one whose zeros are in B may start at a bias.
pub struct Skipping<'p, 'a>(pub &'p mut Product<'a>, pub Zeros);

impl Kernel for Skipping<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let (Self(product, zeros), lanes) = (self, Vector::<S>::LANES);
        let (padded, flipped) = (product.assert_in_bounds::<S>(), zeros == Zeros::InB);
        let Product { rows, columns, reduction, a, b, c_stride, start, .. } = *product;
        let (scalars, lines, vectors, width) =
            if flipped { (b.transposed(), columns, a.transposed(), rows) } else { (a, rows, b, padded) };
        let whole = |len: usize| len.next_multiple_of(lanes);
        assert!(reduction > 0 && (flipped || !matches!(start, Start::Bias(_))));
        assert!(match scalars {
            Matrix { step: 1, .. } => scalars.holds(lines, whole(reduction)),
            Matrix { stride, .. } => stride == 1 && scalars.holds(whole(lines), reduction),
        });
        assert!(vectors.stride == 1 || (vectors.step == 1 && vectors.holds(reduction, whole(width))));

        let is_far = flipped && width * reduction >= FAR_FLOATS;
        let mut scratch = MaybeUninit::<Scratch>::uninit();
        let (panel, c) = (scratch.as_mut_ptr().cast::<f32>(), product.c.as_mut_ptr());
        let (sums, mut initial) = (panel.wrapping_add(PANEL_FLOATS), [0.0; MOST_VECTORS * LINE]);
        for across in spans(width, lanes, MOST_VECTORS) {
            let stride = whole(across.len());
            if let Start::Bias(bias) = start {
                initial[..across.len()].copy_from_slice(&bias[across.clone()]);
            }
            for down in spans(lines, lanes, if flipped { SUM_FLOATS / stride / lanes } else { lines }) {
                let in_c = (c.wrapping_add(across.start * c_stride + down.start), c_stride, across.len());
                let to = if flipped { (sums, stride) } else { (c.wrapping_add(across.start), c_stride) };
                let mut from = (initial.as_ptr(), 0);
                // SAFETY: the assertions cover every operand, and the spans fit the scratch. Each part of the
                // scratch is written before it is read: the panel by `pack`, and the sums by the first block.
                unsafe {
                    if let Start::Accumulate = start {
                        from = if flipped {
                            pack(simd, (in_c.0, c_stride, across.len()), down.len(), sums)
                        } else {
                            (to.0, to.1)
                        };
                    }
                    for terms in spans(reduction, lanes, MOST_REDUCTION / lanes) {
                        let first = vectors.at(terms.start, across.start);
                        let panel = match vectors.stride {
                            1 => pack(simd, (first, vectors.step, across.len()), terms.len(), panel),
                            stride => (first, stride),
                        };
                        // The weights of the next panel are fetched a few rows with each group of lines.
                        let next = if terms.end < reduction {
                            vectors.at(terms.end, across.start)
                        } else {
                            vectors.at(0, across.end)
                        };
                        let (apart, count, len) = match vectors.stride {
                            1 => (vectors.step, across.len(), terms.len()),
                            stride => (stride, terms.len(), across.len()),
                        };
                        let (groups, mut ahead) =
                            (down.len().div_ceil(lanes), 0..if is_far { count } else { 0 });
                        let each = count.div_ceil(groups);
                        for line in (0..groups).map(|group| group * lanes) {
                            for row in ahead.by_ref().take(each) {
                                (0..len.div_ceil(LINE))
                                    .for_each(|at| prefetch(next.wrapping_add(row * apart + at * LINE)));
                            }
                            let group = Group {
                                scalars: (
                                    scalars.at(down.start + line, terms.start),
                                    scalars.stride,
                                    scalars.step,
                                ),
                                lines: lanes.min(down.len() - line),
                                reduction: terms.len(),
                                panel,
                                from: (from.0.add(line * from.1), from.1),
                                to: (to.0.add(line * to.1), to.1),
                            };
                            group.add(simd, stride / lanes);
                        }
                        from = (to.0, to.1);
                    }
                    if flipped {
                        sums.add(down.len() * stride)
                            .write_bytes(0, (whole(down.len()) - down.len()) * stride);
                        transpose(simd, (sums, stride, whole(down.len())), in_c);
                    }
                }
            }
        }
    }
}

/// Transposes a matrix into `rows` rows of whole vectors, and returns them with their stride.
///
/// # Safety
/// As for [`transpose`].
#[inline(always)]
unsafe fn pack<S: Simd>(
    simd: S,
    from: (*const f32, usize, usize),
    rows: usize,
    to: *mut f32,
) -> (*const f32, usize) {
    let (lanes, stride) = (Vector::<S>::LANES, from.2.next_multiple_of(Vector::<S>::LANES));
    // SAFETY: the caller's promise.
    unsafe {
        if from.2 < stride {
            for row in 0..rows {
                Vector::splat(simd, 0.0).write(to.add((row + 1) * stride - lanes));
            }
        }
        transpose(simd, from, (to, stride, rows));
    }
    (to, stride)
}
