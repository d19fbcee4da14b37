//! The rows that a fit learns from, with their weights.

use std::iter::repeat_n;

use super::identical_rows::{IdenticalRows, may_have_identical_rows};
use super::{Dataset, Values};
use crate::job::Workers;
use crate::{Result, memory, stats};

/// Counts become at most about this many rows, or this many for each row of the table if that is more. Past
/// that, a row stands for several individuals.
const MOST_INDIVIDUALS: (usize, usize) = (20_000, 4);

#[derive(Clone, Debug, Default)]
pub struct Usable {
    /// Positions in the host's table, in order. A row that stands for several individuals is there once for each.
    pub rows: Vec<u32>,
    /// One for each of `rows`, scaled to a mean of one.
    pub weights: Vec<f64>,
    /// Each copied row, and the first row that it repeats. Only that one is in `rows`, with the weight of them all.
    pub copies: Vec<[u32; 2]>,
    /// How many rows were left out because their outcome is missing.
    pub missing_outcomes: usize,
}

impl Usable {
    /// Leaves out the rows with a missing outcome or a weight of zero, before they can influence anything.
    pub fn of(data: &Dataset) -> Result<Self> {
        data.check()?;
        let total = data.x.rows();
        let mut usable = Self::with_capacity(total)?;
        for row in 0..total {
            let weight = data.weight(row)?;
            if data.y.columns().iter().any(|column| column.values.get(row).is_nan()) {
                usable.missing_outcomes += 1;
            } else if weight > 0.0 {
                usable.rows.push(row as u32);
                usable.weights.push(weight);
            }
        }
        ensure!(
            !usable.rows.is_empty(),
            Data,
            "no rows are left to fit: {} of {total} have a missing outcome, and {} have a weight of zero",
            usable.missing_outcomes,
            total - usable.missing_outcomes
        );
        Ok(usable.with_unit_mean())
    }

    fn with_capacity(rows: usize) -> Result<Self> {
        Ok(Self {
            rows: memory::with_capacity(rows)?,
            weights: memory::with_capacity(rows)?,
            ..Self::default()
        })
    }

    fn with_unit_mean(mut self) -> Self {
        let mean = stats::moments(self.weights.iter().map(|&weight| (weight, 1.0))).0;
        self.weights.iter_mut().for_each(|weight| *weight /= mean);
        self
    }

    /// One row for each individual, or None if that is what these rows are. Copies are merged, and with
    /// `expands_counts`, a row whose weight counts separate individuals is repeated. So a table with whole weights
    /// and the expanded table come to the same rows.
    pub fn individuals(
        &self,
        data: &Dataset,
        expands_counts: bool,
        workers: &Workers,
    ) -> Result<Option<Self>> {
        if data.weights.is_none() && !may_have_identical_rows(data, &self.rows)? {
            return Ok(None);
        }
        let weights = memory::try_collect(self.rows.iter().map(|&row| data.weight(row as usize)))?;
        let IdenticalRows { sets, set_of, unit_weight } =
            IdenticalRows::find(data, &self.rows, &weights, workers)?;
        let set = |at: usize| &sets[set_of[at] as usize];
        let positions = 0..self.rows.len();

        let counted: f64 = positions.clone().filter(|&at| !set(at).is_copied).map(|at| weights[at]).sum();
        let least_weight = counted / MOST_INDIVIDUALS.0.max(MOST_INDIVIDUALS.1 * self.rows.len()) as f64;
        let unit_weight =
            unit_weight.filter(|_| expands_counts).map_or(f64::INFINITY, |unit| unit.max(least_weight));
        let repeats = |at: usize| match set(at).is_copied {
            true => usize::from(self.rows[at] == set(at).first),
            false => ((weights[at] / unit_weight).round() as usize).max(1),
        };
        if positions.clone().all(|at| repeats(at) == 1) {
            return Ok(None);
        }

        // Whole weights add up exactly, and any others must not overflow.
        let shrink = if weights.iter().sum::<f64>().is_finite() { 1.0 } else { f64::EPSILON };
        let mut set_weights = memory::filled(sets.len(), 0.0)?;
        positions.clone().for_each(|at| set_weights[set_of[at] as usize] += shrink * weights[at]);
        let mut individuals = Self::with_capacity(positions.clone().map(repeats).sum())?;
        individuals.missing_outcomes = self.missing_outcomes;
        for (at, &row) in self.rows.iter().enumerate() {
            let weight =
                if set(at).is_copied { set_weights[set_of[at] as usize] } else { shrink * weights[at] };
            individuals.rows.extend(repeat_n(row, repeats(at)));
            individuals.weights.extend(repeat_n(weight / repeats(at) as f64, repeats(at)));
        }
        let copies = positions.filter(|&at| repeats(at) == 0).map(|at| [self.rows[at], set(at).first]);
        individuals.copies = memory::collect(copies)?;
        Ok(Some(individuals.with_unit_mean()))
    }

    /// The (value, weight) of each usable row where `values` is not missing.
    pub fn pairs<'a>(&'a self, values: Values<'a>) -> impl Iterator<Item = (f64, f64)> + Clone + 'a {
        let pairs = self
            .rows
            .iter()
            .zip(&self.weights)
            .map(move |(&row, &weight)| (values.get(row as usize), weight));
        pairs.filter(|pair| !pair.0.is_nan())
    }
}
