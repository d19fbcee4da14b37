//! The product of every number, in register tiles.

use fearless_simd::Simd;

use super::tile::{Operands, Tile};
use super::{Product, Start};
use crate::kernels::simd::{Kernel, Vector};
use crate::kernels::update::Updating;

/// A tile of 6 rows by 2 vectors fills AVX2's sixteen registers, and keeps both FMA units busy.
const TILE_HEIGHT: usize = 6;
/// With wide vectors, a tile has up to 3 of them in each row.
const WIDE_TILE_HEIGHT: usize = 8;

/// A block of B has at most this many rows, and this many floats, so that it stays in the L2 cache.
const BLOCK_REDUCTION: usize = 512;
const BLOCK_FLOATS: usize = 48 * 1024;

/// Going down the columns of A touches another page every few steps, so its blocks are shallower.
const STRIDED_BLOCK_REDUCTION: usize = 136;

/// Some rows of a product, over part of its columns and reduction.
#[derive(Clone, Copy)]
struct Band {
    row: usize,
    columns: (usize, usize),
    reduction: (usize, usize),
    /// Where the band's first row is read from and written to.
    from: *const f32,
    to: *mut f32,
}

/// A product in blocks that stay in cache.
pub struct InBlocks<'p, 'a>(pub &'p mut Product<'a>);

impl Kernel for InBlocks<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Product { rows, reduction, c_stride, .. } = *self.0;
        let columns = self.0.assert_in_bounds::<S>();
        let longest = if self.0.a.step == 1 { BLOCK_REDUCTION } else { STRIDED_BLOCK_REDUCTION };
        let block_reduction =
            if reduction <= longest { reduction } else { reduction.div_ceil(reduction.div_ceil(longest)) };
        let block_columns = if block_reduction * columns <= BLOCK_FLOATS {
            columns
        } else {
            (BLOCK_FLOATS / block_reduction) & !31
        };
        let c = self.0.c.as_mut_ptr();
        let mut band =
            Band { row: 0, columns: (0, block_columns), reduction: (0, block_reduction), from: c, to: c };
        while band.columns.0 < columns {
            band.to = c.wrapping_add(band.row * c_stride);
            band.from = band.to;
            // SAFETY: the band lies within the product.
            band.row += unsafe { self.0.band(simd, band) };
            if band.row < rows {
                continue;
            }
            band.row = 0;
            if band.reduction.1 == reduction {
                (band.columns, band.reduction.1) =
                    ((band.columns.1, columns.min(band.columns.1 + block_columns)), 0);
            }
            band.reduction = (band.reduction.1, reduction.min(band.reduction.1 + block_reduction));
        }
    }
}

/// A gradient with the update that spends it. Each band is written
/// over the first rows of C and applied at once, so the gradient never leaves the cache.
pub struct WithUpdate<'p, 'a>(pub &'p mut Product<'a>, pub Updating<'a>);

impl Kernel for WithUpdate<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self(product, mut updating) = self;
        let Product { rows, reduction, c_stride, .. } = *product;
        let columns = product.assert_in_bounds::<S>();
        let mut row = 0;
        while row < rows {
            let c = product.c.as_mut_ptr();
            let band = Band {
                row,
                columns: (0, columns),
                reduction: (0, reduction),
                from: c.wrapping_add(row * c_stride),
                to: c,
            };
            // SAFETY: the band lies within the product, and so do the first rows.
            let height = unsafe { product.band(simd, band) };
            updating.apply(simd, row * c_stride, &product.c[..height * c_stride]);
            row += height;
        }
    }
}

impl Product<'_> {
    pub(super) fn is_one_block(&self) -> bool {
        self.reduction <= BLOCK_REDUCTION && self.reduction * self.columns <= BLOCK_FLOATS
    }

    /// Computes as high a band as suits the rows that are left, and returns its height.
    ///
    /// # Safety
    /// `assert_in_bounds` must have passed, and the band must start within the product. So for the next two.
    #[inline(always)]
    unsafe fn band<S: Simd>(&self, simd: S, band: Band) -> usize {
        // SAFETY: no band is higher than the rows that are left.
        unsafe {
            match self.rows - band.row {
                8 | 9 | 14.. if Vector::<S>::IS_WIDE => self.tiles::<S, WIDE_TILE_HEIGHT>(simd, band),
                1 => self.tiles::<S, 1>(simd, band),
                2 | 3 => self.tiles::<S, 2>(simd, band),
                // Two bands of four are faster than one of six and one of two.
                4 | 5 | 8 => self.tiles::<S, 4>(simd, band),
                _ => self.tiles::<S, TILE_HEIGHT>(simd, band),
            }
        }
    }

    #[inline(always)]
    unsafe fn tiles<S: Simd, const HEIGHT: usize>(&self, simd: S, band: Band) -> usize {
        let (mut column, lanes) = (band.columns.0, Vector::<S>::LANES);
        // SAFETY: no tile is wider than the columns that are left.
        unsafe {
            // One row needs more vectors, or each multiply-add would wait for the last.
            while HEIGHT == 1 && column + 4 * lanes <= band.columns.1 {
                self.tile::<S, HEIGHT, 4>(simd, band, column);
                column += 4 * lanes;
            }
            // Four vectors go as two and two, so that none is left to a tile of its own.
            while Vector::<S>::IS_WIDE && matches!((band.columns.1 - column) / lanes, 3 | 5..) {
                self.tile::<S, HEIGHT, 3>(simd, band, column);
                column += 3 * lanes;
            }
            while column + 2 * lanes <= band.columns.1 {
                self.tile::<S, HEIGHT, 2>(simd, band, column);
                column += 2 * lanes;
            }
            if column < band.columns.1 {
                self.tile::<S, HEIGHT, 1>(simd, band, column);
            }
        }
        HEIGHT
    }

    #[inline(always)]
    unsafe fn tile<S: Simd, const HEIGHT: usize, const WIDTH: usize>(
        &self,
        simd: S,
        band: Band,
        column: usize,
    ) {
        let (a_stride, a_step, b_stride, c_stride) =
            (self.a.stride, self.a.step, self.b.stride, self.c_stride);
        let (a, b) = (self.a.at(band.row, band.reduction.0), self.b.at(band.reduction.0, column));
        let mut tile = Tile::<S, HEIGHT, WIDTH>::zero(simd, Operands { a, a_stride, a_step, b, b_stride });
        let reduction = band.reduction.1 - band.reduction.0;
        // SAFETY: the tile lies within the band, and takes each term of its reduction once.
        unsafe {
            match if band.reduction.0 == 0 { self.start } else { Start::Accumulate } {
                Start::Zero => {}
                Start::Bias(bias) => tile.start_at_bias(bias.as_ptr().add(band.row)),
                Start::Accumulate => tile.load(band.from.add(column), c_stride),
            }
            for _ in 0..reduction / 2 {
                tile.reduce_one();
                tile.reduce_one();
            }
            if reduction % 2 == 1 {
                tile.reduce_one();
            }
            if self.rectify && band.reduction.1 == self.reduction {
                tile.rectify();
            }
            tile.store(band.to.add(column), c_stride);
        }
    }
}
