//! Random streams keyed by (seed, member, purpose, position).
//!
//! No stream depends on another's use, so a member is the same whatever ran before or beside it.

use serde::{Deserialize, Serialize};

/// Names one member in every ensemble that holds it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MemberId {
    pub seed: u64,
    /// Counted from 0 here, and from 1 wherever users see it.
    pub index: u64,
}

/// The numbers are part of what a seed means: add to them, and change none.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    Weights = 1,
    Bag = 2,
    Halves = 3,
    Shuffle = 4,
    Dropout = 5,
    Split = 6,
    Permutation = 7,
    Sample = 8,
}

/// A SplitMix64 sequence.
#[derive(Clone, Debug)]
pub struct Stream(u64);

pub const GOLDEN_GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

/// A key is mixed by z = (z ^ (z >> shift)) * factor, for each of these in turn.
pub const MIXING_ROUNDS: [(u32, u64); 3] =
    [(30, 0xbf58_476d_1ce4_e5b9), (27, 0x94d0_49bb_1331_11eb), (31, 1)];

/// Derives an unrelated key from a key and a position.
#[inline(always)]
pub fn subkey(key: u64, position: u64) -> u64 {
    let z = key.wrapping_add(position.wrapping_add(1).wrapping_mul(GOLDEN_GAMMA));
    MIXING_ROUNDS.iter().fold(z, |z, &(shift, factor)| (z ^ (z >> shift)).wrapping_mul(factor))
}

impl MemberId {
    pub fn key(self, purpose: Purpose, position: u64) -> u64 {
        let parts = [self.seed, self.index, purpose as u64, position];
        parts.into_iter().fold(0, subkey)
    }

    pub fn stream(self, purpose: Purpose, position: u64) -> Stream {
        Stream(self.key(purpose, position))
    }
}

impl Stream {
    pub fn keyed(key: u64) -> Self {
        Self(key)
    }

    #[inline]
    pub fn bits(&mut self) -> u64 {
        let bits = subkey(self.0, 0);
        self.0 = self.0.wrapping_add(GOLDEN_GAMMA);
        bits
    }

    /// A whole number in `0..bound`.
    #[inline]
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.bits()) * bound as u128) >> 64) as usize
    }

    /// Fills `values` uniformly from `-bound..bound`.
    pub fn fill_uniform(&mut self, values: &mut [f32], bound: f32) {
        let step = bound / 2f32.powi(31);
        for pair in values.chunks_mut(2) {
            let bits = self.bits();
            pair[0] = bits as i32 as f32 * step;
            if let Some(second) = pair.get_mut(1) {
                *second = (bits >> 32) as i32 as f32 * step;
            }
        }
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }

    /// At most `most` of the items, in their order, with every such subset equally likely.
    pub fn sample<T>(
        mut self,
        items: impl ExactSizeIterator<Item = T>,
        most: usize,
    ) -> impl Iterator<Item = T> {
        let (mut left, mut wanted) = (items.len(), most);
        let chosen = items.filter(move |_| {
            let taken = self.below(left) < wanted;
            (left, wanted) = (left - 1, wanted - usize::from(taken));
            taken
        });
        chosen.take(most)
    }
}

/// A shuffle of `0..count` that takes no memory: a Feistel network over the next even power of two,
/// applied again to any number that lands outside.
#[derive(Clone, Copy, Debug)]
pub struct Permutation {
    count: u64,
    half_bits: u32,
    key: u64,
}

impl Permutation {
    const ROUNDS: u64 = 6;

    pub fn new(count: usize, key: u64) -> Self {
        // Halves of fewer than three bits would favour some orders.
        let half_bits = count.next_power_of_two().trailing_zeros().div_ceil(2).max(3);
        Self { count: count as u64, half_bits, key: subkey(key, 0) }
    }

    /// The item at `position`.
    pub fn get(&self, position: usize) -> usize {
        self.walk(position, |halves| {
            (0..Self::ROUNDS).fold(halves, |(high, low), round| (low, high ^ self.scramble(round, low)))
        })
    }

    /// The inverse of [`Self::get`].
    pub fn position_of(&self, item: usize) -> usize {
        self.walk(item, |halves| {
            (0..Self::ROUNDS).rfold(halves, |(high, low), round| (low ^ self.scramble(round, high), high))
        })
    }

    fn low_half(&self, bits: u64) -> u64 {
        bits & ((1 << self.half_bits) - 1)
    }

    fn scramble(&self, round: u64, half: u64) -> u64 {
        self.low_half(subkey(self.key, round << 32 | half))
    }

    fn walk(&self, start: usize, mix: impl Fn((u64, u64)) -> (u64, u64)) -> usize {
        let mut number = start as u64;
        assert!(number < self.count, "{number} is outside a permutation of {}", self.count);
        loop {
            let (high, low) = mix((number >> self.half_bits, self.low_half(number)));
            number = high << self.half_bits | low;
            if number < self.count {
                return number as usize;
            }
        }
    }
}
