//! The softmax, in loops that the compiler can vectorise.

use crate::processor::vectorized;

/// The running sums and maxima that a row is dealt to, whatever the instruction set.
const PARTIALS: usize = 16;

/// exp(x) for x <= 0, to f32's precision. Unlike a call of the library's, a loop of these is vectorised.
#[inline(always)]
fn exp_below_zero(x: f32) -> f32 {
    /// Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    /// ln(2) in two parts, of which the first has few bits.
    const LN_2: (f32, f32) = (355.0 / 512.0, -2.121_944_4e-4);
    let rounded = x * std::f32::consts::LOG2_E + ROUNDER;
    let rest = x - (rounded - ROUNDER) * LN_2.0 - (rounded - ROUNDER) * LN_2.1;
    let series = [720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0f32]
        .into_iter()
        .fold(1.0 / 5040.0, |sum, factorial| sum * rest + factorial.recip());
    if x < -87.0 { 0.0 } else { series * f32::from_bits(rounded.to_bits().wrapping_add(127) << 23) }
}

/// Folds `values` in partials that do not wait for each other, and then folds the partials.
#[inline(always)]
fn fold_in_parallel<T: Copy + From<f32>>(values: &[f32], start: T, join: impl Fn(T, T) -> T) -> T {
    let (runs, rest) = values.as_chunks::<PARTIALS>();
    let mut partials = [start; PARTIALS];
    for run in runs {
        for (partial, &value) in partials.iter_mut().zip(run) {
            *partial = join(*partial, value.into());
        }
    }
    let whole = if runs.is_empty() { start } else { partials.into_iter().fold(start, &join) };
    rest.iter().fold(whole, |whole, &value| join(whole, value.into()))
}

/// NaN is passed over.
#[inline(always)]
fn greatest(values: &[f32]) -> f32 {
    fold_in_parallel(values, f32::NEG_INFINITY, |top, value| if value > top { value } else { top })
}

/// For rows of `width` outputs, writes the exponential of each one's distance below its row's greatest.
pub fn exponentials(outputs: &[f32], width: usize, odds: &mut [f32]) {
    for (outputs, odds) in outputs.chunks_exact(width).zip(odds.chunks_exact_mut(width)) {
        let top = greatest(outputs);
        odds.iter_mut().zip(outputs).for_each(|(odds, output)| *odds = output - top);
    }
    vectorized(
        #[inline(always)]
        || odds.iter_mut().for_each(|odds| *odds = exp_below_zero(*odds)),
    );
}

/// Writes the probabilities, and returns the greatest output and the sum of the exponentials below it.
#[inline(always)]
pub fn softmax(outputs: &[f32], probabilities: &mut [f32]) -> (f32, f64) {
    if outputs.len() < 2 * PARTIALS {
        return plain_softmax(outputs, probabilities);
    }
    vectorized(
        #[inline(always)]
        || plain_softmax(outputs, probabilities),
    )
}

#[inline(always)]
fn plain_softmax(outputs: &[f32], probabilities: &mut [f32]) -> (f32, f64) {
    let top = greatest(outputs);
    for (probability, output) in probabilities.iter_mut().zip(outputs) {
        *probability = exp_below_zero(output - top);
    }
    let sum = fold_in_parallel(probabilities, 0.0f64, |sum, term| sum + term);
    let share = sum.recip() as f32;
    probabilities.iter_mut().for_each(|probability| *probability *= share);
    (top, sum)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::{MemberId, Purpose};

    #[test]
    fn any_number_of_classes_matches_double_precision() {
        for classes in 1..100 {
            let (mut outputs, mut probabilities) = (vec![0.0; classes], vec![0.0; classes]);
            MemberId::default().stream(Purpose::Sample, classes as u64).fill_uniform(&mut outputs, 200.0);
            let (top, sum) = softmax(&outputs, &mut probabilities);
            let total: f64 = outputs.iter().map(|&output| f64::from(output).exp()).sum();
            assert!((f64::from(top) + sum.ln() - total.ln()).abs() < 1e-6, "{classes}");
            for (&output, &probability) in outputs.iter().zip(&probabilities) {
                assert!((f64::from(output).exp() / total - f64::from(probability)).abs() < 1e-6, "{classes}");
            }
        }
    }
}
