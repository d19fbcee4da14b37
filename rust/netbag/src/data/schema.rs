//! What a model remembers of its predictors: names, scaling, levels and missing values.

use std::collections::HashMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{MOST_COLUMNS, Table, Usable};
use crate::job::Workers;
use crate::rng::{MemberId, Purpose};
use crate::{Result, memory};

/// Quartiles are estimated from at most this many rows.
const QUARTILE_ROWS: usize = 8192;

/// Soft clipping keeps inputs within this many units of the centre.
const CLIP: f64 = 3.0;

/// Keeps sums of inputs inside the range of f32, however far new data strays.
const FARTHEST: f64 = 1e12;

/// How numeric predictors are prepared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inputs {
    /// Scaled by quartiles and softly clipped; the network then learns a scale and an embedding for each.
    #[default]
    Auto,
    /// Centred and scaled, and nothing more.
    Standardize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    /// It has one value in the training rows, so the network never sees it.
    #[default]
    Constant,
    /// `(x - centre) / scale`, and 0 where missing.
    Numeric { centre: f64, scale: f64 },
    /// One input for each level in `seen`, and one more for all that are `pooled`. A missing level is spread over the
    /// inputs by `shares`.
    Factor {
        seen: Vec<usize>,
        shares: Vec<f32>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pooled: Vec<usize>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Predictor {
    pub name: String,
    /// The levels as the host declared them, for a factor.
    pub levels: Option<Vec<String>>,
    pub encoding: Encoding,
    /// Whether training had missing values, and so an input marks them.
    pub marks_missing: bool,
    /// Ascending quantiles of a number, if an input gives its rank among them, from -1 to 1.
    #[serde(default)]
    pub knots: Vec<f64>,
}

/// What is learnt of the predictors beyond their scaling.
#[derive(Clone, Copy, Debug, Default)]
pub struct Refinements {
    /// The most intervals between a number's knots. With none, it gets no rank.
    pub bins: usize,
    pub pools_rare_levels: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Described {
    inputs: Inputs,
    /// Scaled values are clipped softly to within this.
    clip: Option<f64>,
    named: bool,
    predictors: Vec<Predictor>,
}

/// Where one predictor lies in a row of cells, which is a row of inputs with each factor still one code.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Place {
    pub value: Option<usize>,
    pub marker: Option<usize>,
    pub rank: Option<usize>,
    /// A factor's inputs.
    pub indicators: Range<usize>,
}

/// Where an input comes from in a row of cells, for an engine that expands the rows itself.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputSource {
    pub cell: usize,
    /// For an indicator: the code at which it is 1, and its value where the code is missing.
    pub level: Option<(usize, f32)>,
}

/// The predictors of a model. Inputs are ordered: numeric values, missing markers, ranks, factor indicators.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Described", into = "Described")]
pub struct Schema {
    described: Described,
    pub(super) places: Vec<Place>,
    /// The predictors that are encoded as factors.
    pub(super) factors: Vec<usize>,
    /// The leading cells, which are inputs as they stand.
    pub(super) plain_cells: usize,
    width: usize,
}

impl From<Schema> for Described {
    fn from(schema: Schema) -> Self {
        schema.described
    }
}

impl TryFrom<Described> for Schema {
    type Error = crate::Error;

    fn try_from(described: Described) -> Result<Self> {
        let mut places = vec![Place::default(); described.predictors.len()];
        let mut cells = 0..;
        for (predictor, place) in described.predictors.iter().zip(&mut places) {
            if let Encoding::Numeric { .. } = predictor.encoding {
                place.value = cells.next();
            }
        }
        for (predictor, place) in described.predictors.iter().zip(&mut places) {
            if predictor.marks_missing {
                place.marker = cells.next();
            }
        }
        for (predictor, place) in described.predictors.iter().zip(&mut places) {
            if !predictor.knots.is_empty() {
                let ascend =
                    predictor.knots.len() > 1 && predictor.knots.is_sorted_by(|lower, upper| lower < upper);
                ensure!(ascend, Format, "the knots of `{}` do not ascend", predictor.name);
                place.rank = cells.next();
            }
        }
        let plain_cells = cells.start;
        let (mut width, mut factors) = (plain_cells, Vec::new());
        for (at, (predictor, place)) in described.predictors.iter().zip(&mut places).enumerate() {
            if let Encoding::Factor { seen, shares, pooled } = &predictor.encoding {
                let declared = predictor.levels.as_ref().map_or(0, Vec::len);
                let whole = seen.len() + usize::from(!pooled.is_empty()) == shares.len()
                    && seen.iter().chain(pooled).all(|&level| level < declared);
                ensure!(whole, Format, "the levels of `{}` do not add up", predictor.name);
                place.value = cells.next();
                place.indicators = width..width + shares.len();
                width += shares.len();
                factors.push(at);
            }
        }
        Ok(Self { described, places, factors, plain_cells, width })
    }
}

impl Schema {
    pub fn learn(
        table: &Table,
        usable: &Usable,
        inputs: Inputs,
        refinements: Refinements,
        workers: &Workers,
    ) -> Result<Self> {
        let names = table.names("x")?;
        let mut predictors =
            memory::collect(names.into_iter().map(|name| Predictor { name, ..Predictor::default() }))?;
        let sample = memory::collect(
            MemberId::default().stream(Purpose::Sample, 0).sample(0..usable.rows.len(), QUARTILE_ROWS),
        )?;
        workers.each(predictors.iter_mut().zip(table.columns()), |(predictor, column)| {
            match column.levels {
                Some(levels) => predictor.learn_factor(column, levels, usable, refinements.pools_rare_levels),
                None => predictor.learn_numeric(
                    column,
                    usable,
                    (inputs == Inputs::Auto).then_some(&sample),
                    refinements.bins,
                ),
            }
        })?;
        let named = table.columns().iter().all(|column| column.name.is_some());
        Described { inputs, clip: (inputs == Inputs::Auto).then_some(CLIP), named, predictors }.try_into()
    }

    /// Numeric predictors `x1`, `x2`, ... that reach the network unchanged.
    pub fn unscaled(features: usize) -> Result<Self> {
        ensure!(
            (1..=MOST_COLUMNS).contains(&features),
            Argument,
            "`features` must be from 1 to {MOST_COLUMNS}, not {features}"
        );
        let encoding = Encoding::Numeric { centre: 0.0, scale: 1.0 };
        let predictor =
            |at| Predictor { name: format!("x{at}"), encoding: encoding.clone(), ..Predictor::default() };
        let predictors = memory::collect((1..=features).map(predictor))?;
        Described { inputs: Inputs::Standardize, clip: None, named: false, predictors }.try_into()
    }

    pub fn predictors(&self) -> &[Predictor] {
        &self.described.predictors
    }

    pub fn inputs(&self) -> Inputs {
        self.described.inputs
    }

    /// Whether the training columns had names.
    pub fn named(&self) -> bool {
        self.described.named
    }

    /// The number of inputs to the network.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The number of cells in an encoded row.
    pub fn cells(&self) -> usize {
        self.plain_cells + self.factors.len()
    }

    /// The number of leading inputs that are numeric values.
    pub fn numeric_inputs(&self) -> usize {
        self.predictors()
            .iter()
            .filter(|predictor| matches!(predictor.encoding, Encoding::Numeric { .. }))
            .count()
    }

    /// The inputs that are ranks.
    pub fn ranks(&self) -> Vec<usize> {
        self.places.iter().filter_map(|place| place.rank).collect()
    }

    pub fn positions(&self) -> HashMap<&str, usize> {
        self.predictors().iter().enumerate().map(|(at, predictor)| (predictor.name.as_str(), at)).collect()
    }

    /// The cells that hold a predictor.
    pub fn cells_of(&self, predictor: usize) -> impl Iterator<Item = usize> + use<> {
        let place = &self.places[predictor];
        place.value.into_iter().chain(place.marker).chain(place.rank)
    }

    /// The predictor that each input comes from.
    pub fn origins(&self) -> Vec<usize> {
        let mut origins = vec![0; self.width];
        for (predictor, place) in self.places.iter().enumerate() {
            let plain = self.cells_of(predictor).filter(|&cell| cell < self.plain_cells);
            plain.chain(place.indicators.clone()).for_each(|input| origins[input] = predictor);
        }
        origins
    }

    /// Writes one predictor into a row of cells. For a factor, `value` is a position among its seen levels.
    #[inline(always)]
    pub fn encode(&self, predictor: usize, value: f64, cells: &mut [f32]) {
        self.encode_rows(predictor, &mut [value], cells, 0);
    }

    /// The same for several rows, `stride` apart. It spends `values`, in loops simple enough to be vectorised.
    #[inline(always)]
    pub fn encode_rows(&self, predictor: usize, values: &mut [f64], cells: &mut [f32], stride: usize) {
        let place = &self.places[predictor];
        if let Some(marker) = place.marker {
            values
                .iter()
                .enumerate()
                .for_each(|(row, value)| cells[row * stride + marker] = value.is_nan().into());
        }
        if let Some(cell) = place.rank {
            let knots = &self.described.predictors[predictor].knots;
            values
                .iter()
                .enumerate()
                .for_each(|(row, &value)| cells[row * stride + cell] = rank(knots, value));
        }
        let Some(cell) = place.value else { return };
        if let Encoding::Numeric { centre, scale } = self.described.predictors[predictor].encoding {
            for value in &mut *values {
                let scaled = ((*value - centre) / scale).clamp(-FARTHEST, FARTHEST);
                *value = if value.is_nan() { 0.0 } else { scaled };
            }
            if let Some(clip) = self.described.clip {
                for value in &mut *values {
                    *value = (*value as f32 / (1.0 + (*value * *value / (clip * clip)) as f32).sqrt()).into();
                }
            }
        }
        values.iter().enumerate().for_each(|(row, &value)| cells[row * stride + cell] = value as f32);
    }

    /// What [`Self::expand`] does, as data.
    pub fn input_sources(&self) -> Vec<InputSource> {
        let mut sources = Vec::from_iter((0..self.plain_cells).map(|cell| InputSource { cell, level: None }));
        for (cell, &predictor) in (self.plain_cells..).zip(&self.factors) {
            if let Encoding::Factor { shares, .. } = &self.described.predictors[predictor].encoding {
                sources.extend(
                    shares.iter().copied().enumerate().map(|level| InputSource { cell, level: Some(level) }),
                );
            }
        }
        sources
    }

    /// Turns a row of cells into a row of inputs.
    #[inline(always)]
    pub fn expand(&self, cells: &[f32], inputs: &mut [f32]) {
        let (plain, codes) = cells.split_at(self.plain_cells);
        copy_row(plain, &mut inputs[..plain.len()]);
        if codes.is_empty() {
            return;
        }
        inputs[plain.len()..].fill(0.0);
        for (&predictor, &code) in self.factors.iter().zip(codes) {
            let indicators = &mut inputs[self.places[predictor].indicators.clone()];
            match &self.described.predictors[predictor].encoding {
                Encoding::Factor { shares, .. } if code.is_nan() => indicators.copy_from_slice(shares),
                _ => indicators[code as usize] = 1.0,
            }
        }
    }
}

/// Linear between knots, which are evenly spaced from -1 to 1, and constant beyond them. A missing value gets 0.
#[inline(always)]
fn rank(knots: &[f64], value: f64) -> f32 {
    let bins = knots.len() - 1;
    let bin = knots[1..bins].partition_point(|&knot| knot <= value);
    let within = ((value - knots[bin]) / (knots[bin + 1] - knots[bin])).clamp(0.0, 1.0);
    if within.is_nan() { 0.0 } else { (2.0 * (bin as f64 + within) / bins as f64 - 1.0) as f32 }
}

/// For a short row, a call of memcpy costs more than the copy, and keeps rows from being fetched together.
#[inline(always)]
fn copy_row(from: &[f32], to: &mut [f32]) {
    let copy_eight = |at: usize| to[at..at + 8].copy_from_slice(&from[at..at + 8]);
    match from.len() {
        len @ 4..8 => {
            [0, len - 4].into_iter().for_each(|at| to[at..at + 4].copy_from_slice(&from[at..at + 4]))
        }
        len @ 8..=16 => [0, len - 8].into_iter().for_each(copy_eight),
        len @ 17..=32 => [0, 8, len - 16, len - 8].into_iter().for_each(copy_eight),
        _ => to.copy_from_slice(from),
    }
}
