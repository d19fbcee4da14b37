//! The host's data, checked and encoded for training.

use xxhash_rust::xxh3::Xxh3;

use super::{Ensemble, NewRows};
use crate::data::{Dataset, Features, Schema, Usable};
use crate::family::{Outcome, Targets};
use crate::job::Crew;
use crate::train::Ahead;
use crate::{Result, memory};

pub struct Prepared {
    pub usable: Usable,
    pub features: Features,
    pub targets: Targets,
    pub hash: u64,
}

fn hash(parts: &[&[u8]]) -> u64 {
    let mut hasher = Xxh3::new();
    parts.iter().for_each(|part| hasher.update(part));
    hasher.digest()
}

impl Prepared {
    /// `given` are the usable rows as the host gave them, and `individuals` what they come to, if that differs.
    pub fn new(
        data: &Dataset,
        (given, individuals): (Usable, Option<Usable>),
        schema: &Schema,
        outcome: &Outcome,
        crew: &Crew,
    ) -> Result<Self> {
        let rows = &individuals.as_ref().unwrap_or(&given).rows;
        // The hash tells whether codes without levels are those of training.
        let features = schema.match_table(&data.x, true)?.encode(rows.len(), |at| rows[at] as usize, crew)?;
        let mut targets = Targets::default();
        outcome.targets(data, rows.iter().map(|&row| row as usize), Some(&mut targets))?;
        use bytemuck::cast_slice as bytes;
        let hash = hash(&[
            bytes(features.cells()),
            bytes(&targets.values),
            bytes(&targets.shifts),
            bytes(&given.rows),
            bytes(&given.weights),
        ]);
        if outcome.family().is_robust() {
            targets.winsorize();
        }
        Ok(Self { usable: individuals.unwrap_or(given), features, targets, hash })
    }

    /// Prepares the data that an ensemble was fitted on, and refuses any other.
    pub fn again(ensemble: &Ensemble, data: &Dataset, crew: &Crew) -> Result<Self> {
        let (identity, training) = (&ensemble.about.identity, &ensemble.training);
        let other_data = || {
            error!(
                Data,
                "this is not the data that the ensemble was fitted on: its rows, their order, the weights and the offset must all be the same"
            )
        };
        let given = Usable::of(data)?;
        if data.x.rows() != identity.rows {
            return Err(other_data());
        }
        let individuals = Usable {
            rows: memory::collect(training.rows.iter().copied())?,
            weights: memory::collect(training.weights.iter().copied())?,
            ..Usable::default()
        };
        let prepared =
            Self::new(data, (given, Some(individuals)), &identity.schema, &identity.outcome, crew)?;
        if prepared.hash == identity.data_hash { Ok(prepared) } else { Err(other_data()) }
    }

    pub fn bytes(&self) -> usize {
        let floats = self.features.cells().len() + self.targets.values.len() + self.targets.shifts.len();
        floats * size_of::<f32>() + self.usable.rows.len() * (size_of::<u32>() + size_of::<f64>())
    }
}

/// Encodes the rows that members predict at fit time, and hashes them.
pub fn ahead(rows: NewRows, schema: &Schema, outcome: &Outcome, crew: &Crew) -> Result<(Ahead, u64)> {
    rows.check(outcome)?;
    let matched = schema.match_table(rows.x, false)?;
    let features = matched.encode(rows.x.rows(), |at| at, crew)?;
    let mut shifts = memory::filled(rows.x.rows(), 0.0)?;
    for (row, shift) in shifts.iter_mut().enumerate() {
        *shift = outcome.shift(rows.offset, row)?;
    }
    let hash = hash(&[bytemuck::cast_slice(features.cells()), bytemuck::cast_slice(&shifts)]);
    Ok((Ahead { features, shifts, warnings: matched.warnings() }, hash))
}
