//! Tells copied rows from separate individuals that are identical by chance.
//!
//! A copy of a left-out row among the training rows flatters the out-of-bag error. But leaving out every first-class
//! woman who survived, and training on those who died, misleads just as much. `docs/statistics.md` gives the rule.

use super::{Column, Dataset, Values};
use crate::job::Workers;
use crate::rng::subkey;
use crate::{Result, memory};

/// The rows that one task hashes.
const BLOCK_ROWS: usize = 1024;

/// An outcome is common if a set's cell would hold it at least this often by chance.
const COMMON_OUTCOME: f64 = 0.2;

/// Oversampling makes a rare class frequent, but leaves it this many times rarer among the distinct rows.
const RARER_CLASS: u32 = 4;

/// Dependence between columns makes more repeats than independence predicts, by up to this factor.
const DEPENDENCE: f64 = 1.5;

/// For each set that its cell shows to be chance, this many more may repeat in cells with one outcome.
const SETS_PER_MIXED_SET: f64 = 1.5;

/// A point mass, such as customers who bought nothing, has at least this many rows and this share of them all.
const POINT_MASS: (usize, f64) = (10, 0.05);

/// It may have this many values that no other row has, apart from zeros and missing ones. An oversampled row has more.
const POINT_MASS_OWN_VALUES: usize = 3;

/// Rows that agree in every predictor, the offset and the outcome.
#[derive(Clone, Copy)]
pub struct Set {
    /// Its first row in the host's table.
    pub first: u32,
    pub is_copied: bool,
    rows: usize,
    /// The sum of its rows' counts.
    individuals: f64,
    /// Sets with the same predictors are in one cell. They are consecutive, in order of their outcomes.
    cell: u64,
}

pub struct IdenticalRows {
    pub sets: Vec<Set>,
    /// For each usable row, its place among the sets.
    pub set_of: Vec<u32>,
    /// The weight that stands for one individual. None if the weights are not counts.
    pub unit_weight: Option<f64>,
}

/// Equal numbers get equal bits: the two zeros do, and so do all NaNs.
#[inline(always)]
fn bits(value: f64) -> u64 {
    if value.is_nan() { u64::MAX } else { (value + 0.0).to_bits() }
}

/// A quick look, which most tables pass after two columns: rows whose hash so far is theirs alone drop out.
pub fn may_have_identical_rows(data: &Dataset, rows: &[u32]) -> Result<bool> {
    const SLOTS_PER_ROW: usize = 16;
    const ROUNDS_AFTER_LAST_COLUMN: usize = 6;
    let columns = memory::collect(data.y.columns().iter().chain(data.x.columns()))?;
    let mut tied = memory::collect(rows.iter().map(|&row| (0u64, row)))?;
    let (mut unread, mut at_once, mut rounds_left) = (&columns[..], 2, ROUNDS_AFTER_LAST_COLUMN);
    while !tied.is_empty() && rounds_left > 0 {
        let read;
        (read, unread) = unread.split_at(at_once.min(unread.len()));
        (at_once, rounds_left) = (2 * read.len(), rounds_left - usize::from(read.is_empty()));
        // For each slot, a bit that a row has come to it, and a bit that a second has.
        let slots = (SLOTS_PER_ROW * tied.len()).next_power_of_two().max(64);
        let mut marks = memory::filled(slots / 64, [0u64; 2])?;
        let place = |hash: u64| ((hash as usize & (slots - 1)) / 64, 1 << (hash % 64));
        for block in tied.chunks_mut(BLOCK_ROWS) {
            for column in read {
                block
                    .iter_mut()
                    .for_each(|(hash, row)| *hash = subkey(*hash, bits(column.values.get(*row as usize))));
            }
            for (hash, _) in block {
                *hash = subkey(*hash, 0);
                let (word, bit) = place(*hash);
                let [once, twice] = &mut marks[word];
                (*once, *twice) = (*once | bit, *twice | (*once & bit));
            }
        }
        tied.retain(|&(hash, _)| marks[place(hash).0][1] & place(hash).1 != 0);
    }
    Ok(!tied.is_empty())
}

impl IdenticalRows {
    /// `rows` are the usable rows, and `weights` theirs as the host gave them.
    pub fn find(data: &Dataset, rows: &[u32], weights: &[f64], workers: &Workers) -> Result<Self> {
        let (outcome, other_outcomes) = data.y.columns().split_last().expect("a table has a column");
        let offset = data.offset.map(Column::unnamed);
        let predictors = memory::collect(data.x.columns().iter().chain(other_outcomes).chain(&offset))?;
        let mut found = Self::group(&predictors, outcome.values, rows, workers)?;
        found.count_individuals(weights);
        if found.sets.iter().any(|set| set.individuals > 1.0) {
            found.mark_copies(&predictors, outcome, workers)?;
        }
        Ok(found)
    }

    fn group(predictors: &[&Column], outcome: Values, rows: &[u32], workers: &Workers) -> Result<Self> {
        let mut cells = memory::collect((0..rows.len() as u32).map(|at| (0u64, at)))?;
        workers.each(cells.chunks_mut(BLOCK_ROWS).zip(rows.chunks(BLOCK_ROWS)), |(cells, rows)| {
            for column in predictors {
                for ((cell, _), &row) in cells.iter_mut().zip(rows) {
                    *cell = subkey(*cell, bits(column.values.get(row as usize)));
                }
            }
            Ok(())
        })?;
        cells.sort_unstable_by_key(|&(cell, _)| cell);

        let (mut sets, mut set_of) = (memory::with_capacity(rows.len())?, memory::filled(rows.len(), 0)?);
        let outcome_at = |at: u32| outcome.get(rows[at as usize] as usize) + 0.0;
        for cell in cells.chunk_by_mut(|left, right| left.0 == right.0) {
            cell.sort_unstable_by(|&(_, left), &(_, right)| {
                outcome_at(left).total_cmp(&outcome_at(right)).then(left.cmp(&right))
            });
            for set in cell.chunk_by(|left, right| outcome_at(left.1) == outcome_at(right.1)) {
                set.iter().for_each(|&(_, at)| set_of[at as usize] = sets.len() as u32);
                let (cell, first) = (set[0].0, rows[set[0].1 as usize]);
                sets.push(Set { first, is_copied: false, rows: set.len(), individuals: 0.0, cell });
            }
        }
        Ok(Self { sets, set_of, unit_weight: None })
    }

    fn cells(&self) -> impl Iterator<Item = &[Set]> {
        self.sets.chunk_by(|left, right| left.cell == right.cell)
    }

    /// Whole weights are counts. So are the shares in a table of frequencies, which has each row once and most
    /// cells with several outcomes.
    fn count_individuals(&mut self, weights: &[f64]) {
        self.unit_weight = if weights.iter().all(|weight| weight.fract() == 0.0) {
            Some(1.0)
        } else {
            let mixed_cells = self.cells().filter(|cell| cell.len() > 1).count();
            let is_frequency_table =
                self.sets.len() == weights.len() && 2 * mixed_cells >= self.cells().count();
            is_frequency_table.then(|| weights.iter().copied().fold(f64::MAX, f64::min))
        };
        for (&set, weight) in self.set_of.iter().zip(weights) {
            self.sets[set as usize].individuals +=
                self.unit_weight.map_or(1.0, |unit| (weight / unit).round());
        }
    }

    /// Repeats are copies unless the set's own cell, its size, or the table as a whole shows them to be chance.
    fn mark_copies(&mut self, predictors: &[&Column], outcome: &Column, workers: &Workers) -> Result<()> {
        let mut evidence = self.evidence_of_outcomes(outcome)?;
        let mixed_sets = evidence.iter().filter(|set| set.is_chance).count();
        self.weigh_predictors(predictors, &mut evidence, workers)?;

        let open = || self.sets.iter().zip(&evidence).filter(|(_, evidence)| !evidence.is_chance);
        let repeated = open().filter(|(set, _)| set.individuals > 1.0).count();
        let expected: f64 = open().map(|(_, evidence)| evidence.repeats.min(1.0)).sum();
        if repeated as f64 > (DEPENDENCE * expected).max(SETS_PER_MIXED_SET * mixed_sets as f64) {
            self.sets
                .iter_mut()
                .zip(evidence)
                .for_each(|(set, evidence)| set.is_copied = !evidence.is_chance);
        }
        Ok(())
    }

    /// Copies share their outcome too. So a cell with several outcomes is one that individuals reach by chance,
    /// and what is left to ask is whether they would share an outcome.
    fn evidence_of_outcomes(&self, outcome: &Column) -> Result<Vec<Evidence>> {
        let (sharing, step) = self.sharing(outcome)?;
        let value = |at: usize| outcome.values.get(self.sets[at].first as usize);
        let (cells, others) = (self.cells().count() as f64, (self.sets.len() - 1).max(1) as f64);
        let mut evidence: Vec<Evidence> = memory::with_capacity(self.sets.len())?;
        for cell in self.cells() {
            let own = evidence.len()..evidence.len() + cell.len();
            for at in own.clone() {
                let share = f64::from(sharing[at] - 1) / others;
                let is_neighbour = |other: usize| {
                    own.contains(&other)
                        && (outcome.levels.is_some() || (value(other) - value(at)).abs() < 1.5 * step)
                        && sharing[other] <= RARER_CLASS * sharing[at]
                };
                let is_mixed = cell.len() > 1;
                let repeats = if is_mixed {
                    (cell.len() - 1) as f64 * share
                } else if outcome.levels.is_some() || share >= COMMON_OUTCOME {
                    cells
                } else {
                    cells * share
                };
                let is_chance = is_mixed
                    && (repeats >= COMMON_OUTCOME
                        || is_neighbour(at.wrapping_sub(1))
                        || is_neighbour(at + 1));
                evidence.push(Evidence {
                    repeats,
                    is_chance,
                    is_mixed,
                    own_values: usize::from(share == 0.0),
                });
            }
        }
        Ok(evidence)
    }

    /// For the sets that are alone in their cells, takes the predictors to be independent.
    fn weigh_predictors(
        &self,
        predictors: &[&Column],
        evidence: &mut [Evidence],
        workers: &Workers,
    ) -> Result<()> {
        let least_rows = POINT_MASS.0.max((POINT_MASS.1 * self.set_of.len() as f64) as usize);
        let is_point_mass = |set: &Set, evidence: &Evidence| {
            set.rows >= least_rows && evidence.own_values <= POINT_MASS_OWN_VALUES
        };
        for column in predictors {
            workers.monitor.check()?;
            let expected: f64 = evidence.iter().filter(|set| !set.is_mixed).map(|set| set.repeats).sum();
            let has_point_mass =
                self.sets.iter().zip(&*evidence).any(|(set, found)| is_point_mass(set, found));
            // One continuous column settles it, and the rest need not be read.
            if expected < 0.01 && !has_point_mass {
                break;
            }
            for ((evidence, set), sharing) in evidence.iter_mut().zip(&self.sets).zip(self.sharing(column)?.0)
            {
                let is_own = sharing == 1 && column.levels.is_none();
                evidence.own_values +=
                    usize::from(is_own && column.values.get(set.first as usize).abs() > 0.0);
                if !evidence.is_mixed {
                    evidence.repeats *=
                        if is_own { 0.0 } else { f64::from(sharing) / self.sets.len() as f64 };
                }
            }
        }
        for (set, evidence) in self.sets.iter().zip(evidence) {
            evidence.is_chance |= is_point_mass(set, evidence);
        }
        Ok(())
    }

    /// For each set, how many sets have its value in this column; and the least gap between two values.
    fn sharing(&self, column: &Column) -> Result<(Vec<u32>, f64)> {
        let keyed =
            (0u32..).zip(&self.sets).map(|(at, set)| (bits(column.values.get(set.first as usize)), at));
        let mut sorted = memory::collect(keyed)?;
        sorted.sort_unstable_by_key(|&(bits, _)| bits);
        let mut sharing = memory::filled(sorted.len(), 0)?;
        for equal in sorted.chunk_by(|left, right| left.0 == right.0) {
            equal.iter().for_each(|&(_, at)| sharing[at as usize] = equal.len() as u32);
        }
        // In the order of their bits, numbers of one sign are in the order of their sizes.
        let gaps =
            sorted.windows(2).map(|pair| (f64::from_bits(pair[1].0) - f64::from_bits(pair[0].0)).abs());
        Ok((sharing, gaps.filter(|&gap| gap > 0.0).fold(f64::INFINITY, f64::min)))
    }
}

/// What is known of one set's repeats.
#[derive(Clone, Copy)]
struct Evidence {
    /// How many other distinct rows chance would make identical to it.
    repeats: f64,
    is_chance: bool,
    /// Whether its cell has other outcomes.
    is_mixed: bool,
    /// The numeric columns in which no other set has its value.
    own_values: usize,
}
