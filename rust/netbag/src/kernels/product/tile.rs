//! A register tile: a few rows by a few vectors of a product, summed without touching memory.

use fearless_simd::Simd;

use crate::kernels::activation::evaluate;
use crate::kernels::simd::Vector;
use crate::network::Activation;

/// Where a tile's operands start, and how they are laid out. See [`super::Product`].
#[derive(Clone, Copy)]
pub struct Operands {
    pub a: *const f32,
    pub a_stride: usize,
    pub a_step: usize,
    pub b: *const f32,
    pub b_stride: usize,
}

pub struct Tile<S: Simd, const HEIGHT: usize, const WIDTH: usize> {
    pub sums: [[Vector<S>; WIDTH]; HEIGHT],
    a_rows: [*const f32; HEIGHT],
    a_at: usize,
    operands: Operands,
}

#[expect(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
impl<S: Simd, const HEIGHT: usize, const WIDTH: usize> Tile<S, HEIGHT, WIDTH> {
    #[inline(always)]
    pub fn zero(simd: S, operands: Operands) -> Self {
        let mut a_rows = [operands.a; HEIGHT];
        for i in 0..HEIGHT {
            a_rows[i] = operands.a.with_addr(opaque(operands.a.wrapping_add(i * operands.a_stride).addr()));
        }
        Self { sums: [[Vector::splat(simd, 0.0); WIDTH]; HEIGHT], a_rows, a_at: 0, operands }
    }

    /// # Safety
    /// `HEIGHT` floats must be readable at `bias`.
    #[inline(always)]
    pub unsafe fn start_at_bias(&mut self, bias: *const f32) {
        for i in 0..HEIGHT {
            // SAFETY: the caller's promise.
            self.sums[i] = [self.sums[0][0].full(unsafe { *bias.add(i) }); WIDTH];
        }
    }

    /// # Safety
    /// The tile must be readable at `c`.
    #[inline(always)]
    pub unsafe fn load(&mut self, c: *const f32, stride: usize) {
        for i in 0..HEIGHT {
            for j in 0..WIDTH {
                // SAFETY: the caller's promise.
                self.sums[i][j] =
                    unsafe { Vector::read(self.sums[0][0].1, c.add(i * stride + j * Vector::<S>::LANES)) };
            }
        }
    }

    /// # Safety
    /// The tile must be writable at `c`.
    #[inline(always)]
    pub unsafe fn store(&self, c: *mut f32, stride: usize) {
        for i in 0..HEIGHT {
            for j in 0..WIDTH {
                // SAFETY: the caller's promise.
                unsafe { self.sums[i][j].write(c.add(i * stride + j * Vector::<S>::LANES)) };
            }
        }
    }

    #[inline(always)]
    pub fn rectify(&mut self) {
        for i in 0..HEIGHT {
            for j in 0..WIDTH {
                self.sums[i][j] = evaluate(Activation::Relu, self.sums[i][j]).0;
            }
        }
    }

    /// Adds the product of the next column of A and the next row of B.
    ///
    /// # Safety
    /// There must be such a column and row.
    #[inline(always)]
    pub unsafe fn reduce_one(&mut self) {
        let mut across = self.sums[0];
        // SAFETY: the caller's promise.
        unsafe {
            for j in 0..WIDTH {
                across[j] = Vector::read(across[0].1, self.operands.b.add(j * Vector::<S>::LANES));
            }
            for i in 0..HEIGHT {
                let down = across[0].full(*self.a_rows[i].add(self.a_at));
                for j in 0..WIDTH {
                    self.sums[i][j] = down.mul_add(across[j], self.sums[i][j]);
                }
            }
        }
        self.a_at = opaque(self.a_at + self.operands.a_step);
        self.operands.b = self.operands.b.wrapping_add(self.operands.b_stride);
    }
}

/// Hides where a number came from, so that A is read at a fixed pointer for each row, plus one index. Left
/// alone, LLVM reaches each row from the one before, or runs out of registers for pointers of its own.
#[inline(always)]
#[allow(unused_mut, reason = "only some targets have the assembly")]
fn opaque(mut number: usize) -> usize {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: the assembly is empty.
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) number, options(pure, nomem, nostack, preserves_flags));
    }
    number
}
