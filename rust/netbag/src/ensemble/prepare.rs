//! The host's data, checked and encoded for training.

use xxhash_rust::xxh3::Xxh3;

use super::{Ensemble, NewRows};
use crate::data::{Dataset, Features, Schema, Usable};
use crate::family::{Outcome, Targets};
use crate::job::Workers;
use crate::memory::Array;
use crate::store::{Reader, Writer};
use crate::train::KeptRows;
use crate::{Result, memory};

pub struct Prepared {
    pub usable: Usable,
    pub features: Features,
    pub targets: Targets,
    pub hash: u64,
}

/// What an ensemble keeps of its training rows. It keeps no predictor.
#[derive(Clone, Default)]
pub struct Training {
    /// The usable rows' positions in the host's table. The next two follow these rows.
    pub rows: Array<u32>,
    /// Outcomes in the host's units, or codes of classes.
    pub observed: Array<f64>,
    pub weights: Array<f64>,
    /// Pairs of a copied row and the row that stands for it, both in the host's table.
    pub copies: Array<u32>,
}

impl Training {
    pub fn of(data: &Dataset, usable: &Usable) -> Result<Self> {
        let mut observed = memory::with_capacity(usable.rows.len() * data.y.columns().len())?;
        let outcomes =
            |&row: &u32| data.y.columns().iter().map(move |column| column.values.get(row as usize));
        observed.extend(usable.rows.iter().flat_map(outcomes));
        Ok(Self {
            rows: memory::collect(usable.rows.iter().copied())?.into(),
            observed: observed.into(),
            weights: memory::collect(usable.weights.iter().copied())?.into(),
            copies: memory::collect(usable.copies.as_flattened().iter().copied())?.into(),
        })
    }

    pub fn write(&self, outcomes: usize, writer: &mut Writer) {
        writer.vector("rows", self.rows.clone());
        writer.matrix("observed", outcomes, [self.observed.clone()]);
        writer.vector("case_weights", self.weights.clone());
        writer.matrix("copies", 2, [self.copies.clone()]);
    }

    pub fn read(outcomes: usize, reader: &Reader) -> Result<Self> {
        let rows = reader.array::<u32>("rows")?;
        Ok(Self {
            observed: reader.matrix("observed", rows.len(), outcomes)?,
            weights: reader.matrix("case_weights", rows.len(), 1)?,
            copies: if reader.has("copies") { reader.array("copies")? } else { Array::default() },
            rows,
        })
    }

    /// Gives each copied row the `width` numbers of the row that stands for it.
    pub fn fill_in_copies(&self, numbers: &mut [f64], width: usize) {
        for &[copy, first] in self.copies.as_chunks().0 {
            numbers.copy_within(first as usize * width..(first as usize + 1) * width, copy as usize * width);
        }
    }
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
        workers: &Workers,
    ) -> Result<Self> {
        let rows = &individuals.as_ref().unwrap_or(&given).rows;
        // The hash tells whether codes without levels are those of training.
        let features =
            schema.match_table(&data.x, true)?.encode(rows.len(), |at| rows[at] as usize, workers)?;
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
        if outcome.family().traits().is_robust {
            targets.winsorize();
        }
        Ok(Self { usable: individuals.unwrap_or(given), features, targets, hash })
    }

    /// Prepares the data that an ensemble was fitted on, and refuses any other.
    pub fn again(ensemble: &Ensemble, data: &Dataset, workers: &Workers) -> Result<Self> {
        let (about, training) = (&ensemble.data.about, &ensemble.data.training);
        let other_data = || {
            error!(
                Data,
                "this is not the data that the ensemble was fitted on: its rows, their order, the weights and the offset must all be the same"
            )
        };
        let given = Usable::of(data)?;
        if data.x.rows() != about.rows || training.rows.iter().any(|&row| row as usize >= about.rows) {
            return Err(other_data());
        }
        let individuals = Usable {
            rows: memory::collect(training.rows.iter().copied())?,
            weights: memory::collect(training.weights.iter().copied())?,
            ..Usable::default()
        };
        let prepared = Self::new(data, (given, Some(individuals)), &about.schema, &about.outcome, workers)?;
        if prepared.hash == ensemble.about.data_hash { Ok(prepared) } else { Err(other_data()) }
    }

    pub fn bytes(&self) -> usize {
        let floats = self.features.cells().len() + self.targets.values.len() + self.targets.shifts.len();
        floats * size_of::<f32>() + self.usable.rows.len() * (size_of::<u32>() + size_of::<f64>())
    }
}

/// Encodes the rows that members predict at fit time, and hashes them.
pub fn kept_rows(
    rows: Option<NewRows>,
    schema: &Schema,
    outcome: &Outcome,
    workers: &Workers,
) -> Result<(Option<KeptRows>, u64)> {
    let Some(rows) = rows else { return Ok((None, 0)) };
    rows.check(outcome)?;
    let matched = schema.match_table(rows.x, false)?;
    let features = matched.encode(rows.x.rows(), |at| at, workers)?;
    let mut shifts = memory::filled(rows.x.rows(), 0.0)?;
    for (row, shift) in shifts.iter_mut().enumerate() {
        *shift = outcome.shift(rows.offset, row)?;
    }
    let hash = hash(&[bytemuck::cast_slice(features.cells()), bytemuck::cast_slice(&shifts)]);
    Ok((Some(KeptRows { features, shifts, warnings: matched.warnings() }), hash))
}
