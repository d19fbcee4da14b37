//! Which rows a member trains on, and how the rest are split for cross-fitting.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::rng::{MemberId, Purpose};
use crate::{Result, memory};

/// The members that share one shuffle of the rows under [`Resample::Reweighted`].
const FOLDS: usize = 5;

fn default_fraction() -> f64 {
    0.8
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[serde(expecting = r#"a scheme, such as {"type": "subsample"}"#)]
pub enum Resample {
    /// All but a fold of the rows, with random counts that vary as much as a bootstrap's.
    Reweighted {},
    /// As many rows as there are, drawn with replacement.
    Bootstrap {},
    /// A share of the rows, drawn without replacement.
    Subsample {
        #[serde(default = "default_fraction")]
        fraction: f64,
    },
    /// A share of the blocks of `size` consecutive rows.
    Blocks {
        size: usize,
        #[serde(default = "default_fraction")]
        fraction: f64,
    },
    /// A share of the groups, given as a number for each row.
    Groups {
        #[serde(deserialize_with = "crate::config::one_or_more")]
        groups: Vec<u64>,
        #[serde(default = "default_fraction")]
        fraction: f64,
    },
    /// One random split into training, validation and perhaps test rows, shared by all members.
    Split {
        #[serde(deserialize_with = "crate::config::one_or_more")]
        proportions: Vec<f64>,
    },
    /// For each member, how often each row is drawn.
    Inbag { counts: Vec<Vec<u32>> },
    /// Every row, with none left out.
    None {},
}

/// One member's rows, as positions among the usable rows.
#[derive(Debug, Default, PartialEq)]
pub struct Bag {
    /// The distinct rows that it trains on, in order.
    pub train: Vec<u32>,
    /// How often each usable row was drawn. A row drawn twice is seen once an epoch, at twice the weight.
    pub counts: Vec<u32>,
    /// The rows that stop it early: the first half, and then the second, each in order.
    pub valid: Vec<u32>,
    /// The length of the first half.
    pub first_half: usize,
    /// Rows that play no part in training or stopping.
    pub test: Vec<u32>,
}

impl Resample {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Reweighted {} => "reweighted",
            Self::Bootstrap {} => "bootstrap",
            Self::Subsample { .. } => "subsample",
            Self::Blocks { .. } => "blocks",
            Self::Groups { .. } => "groups",
            Self::Split { .. } => "split",
            Self::Inbag { .. } => "inbag",
            Self::None {} => "none",
        }
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a scheme has only text keys")
    }

    /// The number of members, where the scheme sets it.
    pub fn members(&self) -> Option<usize> {
        if let Self::Inbag { counts } = self { Some(counts.len()) } else { None }
    }

    /// Whether it is the scheme that chooses which rows are left out, so that copies must be kept together.
    pub fn draws_rows(&self) -> bool {
        !matches!(self, Self::Inbag { .. } | Self::None {})
    }

    /// Whether it draws rows one by one, so that the individuals that a weight counts can part.
    pub fn draws_single_rows(&self) -> bool {
        self.draws_rows() && !matches!(self, Self::Blocks { .. } | Self::Groups { .. })
    }

    /// Whether members have rows on which to stop early.
    pub fn validates(&self) -> bool {
        match self {
            Self::None {} => false,
            Self::Subsample { fraction } | Self::Blocks { fraction, .. } | Self::Groups { fraction, .. } => {
                *fraction < 1.0
            }
            Self::Split { proportions } => proportions.get(1).is_some_and(|&share| share > 0.0),
            Self::Reweighted {} | Self::Bootstrap {} | Self::Inbag { .. } => true,
        }
    }

    /// How many of `count` a split gives to training, validation and testing. Any other scheme has them all train.
    pub fn sizes(&self, count: usize) -> [usize; 3] {
        let Self::Split { proportions } = self else { return [count, 0, 0] };
        let train = share(proportions[0] / proportions.iter().sum::<f64>(), count);
        let valid = match proportions[1] {
            0.0 => 0,
            valid => share(valid / proportions[1..].iter().sum::<f64>(), count - train),
        };
        [train, valid, count - train - valid]
    }

    /// Checks what can be checked without data.
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Blocks { size: 0, .. } => bail!(Option, "`resample.size` must be at least 1"),
            Self::Subsample { fraction } | Self::Blocks { fraction, .. } | Self::Groups { fraction, .. } => {
                ensure!(
                    *fraction > 0.0 && *fraction <= 1.0,
                    Option,
                    "`resample.fraction` must be above 0 and at most 1, not {fraction}"
                );
            }
            Self::Split { proportions } => ensure!(
                matches!(proportions.len(), 2 | 3)
                    && proportions[0] > 0.0
                    && proportions.iter().all(|&share| share >= 0.0)
                    && proportions.iter().sum::<f64>().is_finite(),
                Option,
                "`resample.proportions` must be the shares of training, validation and (optionally) test rows, with the first above 0"
            ),
            Self::Inbag { counts } => ensure!(!counts.is_empty(), Option, "`resample.counts` has no members"),
            Self::Reweighted {} | Self::Bootstrap {} | Self::None {} => {}
        }
        Ok(())
    }
}

/// Rounding leaves neither side empty where both are asked for.
fn share(fraction: f64, of: usize) -> usize {
    match fraction {
        1.0.. => of,
        _ => ((fraction * of as f64).round() as usize).min(of.saturating_sub(1)).max(1).min(of),
    }
}

/// A scheme applied to the usable rows of a table.
pub struct Sampler {
    /// Any counts in it are for the usable rows alone.
    scheme: Resample,
    rows: usize,
    /// The block or group of each usable row, numbered from 0. None where each row is its own unit.
    unit_of: Option<Vec<u32>>,
    units: usize,
}

impl Sampler {
    pub fn new(mut scheme: Resample, usable: &[u32], table_rows: usize) -> Result<Self> {
        let mut numbers = HashMap::new();
        let mut number = |label: u64| {
            let next = numbers.len() as u32;
            numbers
                .try_reserve(1)
                .map_err(|_| error!(Memory, "could not allocate a table of {next} groups"))?;
            Ok(*numbers.entry(label).or_insert(next))
        };
        let unit_of = match &mut scheme {
            Resample::Blocks { size, .. } => {
                Some(memory::try_collect(usable.iter().map(|&row| number(u64::from(row) / *size as u64)))?)
            }
            Resample::Groups { groups, .. } => {
                ensure!(
                    groups.len() == table_rows,
                    Option,
                    "`resample.groups` has {} entries, but the data has {table_rows} rows",
                    groups.len()
                );
                Some(memory::try_collect(usable.iter().map(|&row| number(groups[row as usize])))?)
            }
            Resample::Inbag { counts } => {
                for (member, counts) in (1..).zip(counts) {
                    ensure!(
                        counts.len() == table_rows,
                        Option,
                        "`resample.counts` has {} rows for member {member}, but the data has {table_rows}",
                        counts.len()
                    );
                    *counts = memory::collect(usable.iter().map(|&row| counts[row as usize]))?;
                    ensure!(
                        counts.iter().any(|&count| count > 0),
                        Option,
                        "`resample.counts` leaves member {member} with no rows to train on"
                    );
                }
                None
            }
            _ => None,
        };
        let units = if unit_of.is_some() { numbers.len() } else { usable.len() };
        ensure!(
            units > 1 || unit_of.is_none() || !scheme.validates(),
            Option,
            "`resample` needs at least two {} to leave one out, but all rows fall in one",
            scheme.name()
        );
        Ok(Self { scheme, rows: usable.len(), unit_of, units })
    }

    pub fn scheme(&self) -> &Resample {
        &self.scheme
    }

    /// At least as many distinct rows as any member trains on.
    pub fn most_training_rows(&self) -> usize {
        match self.scheme {
            Resample::Reweighted {} => self.rows - self.rows / FOLDS,
            Resample::Subsample { fraction } => share(fraction, self.rows),
            Resample::Split { .. } => self.scheme.sizes(self.rows)[0],
            _ => self.rows,
        }
    }

    /// About how many distinct rows a member trains on.
    pub fn typical_training_rows(&self) -> usize {
        let share = match &self.scheme {
            Resample::Reweighted {} => 1.0 - 1.0 / FOLDS as f64,
            Resample::Bootstrap {} => 1.0 - (-1f64).exp(),
            Resample::Subsample { fraction }
            | Resample::Blocks { fraction, .. }
            | Resample::Groups { fraction, .. } => *fraction,
            Resample::Split { proportions } => proportions[0] / proportions.iter().sum::<f64>(),
            Resample::Inbag { counts } => {
                crate::stats::mean(counts[0].iter().map(|&count| f64::from(count > 0)))
            }
            Resample::None {} => 1.0,
        };
        (self.rows as f64 * share).ceil() as usize
    }

    pub fn draw(&self, member: MemberId) -> Result<Bag> {
        let (drawn, tested) = self.draw_units(member)?;
        let rows = 0..self.rows as u32;
        let unit = |row: u32| self.unit_of.as_ref().map_or(row, |unit_of| unit_of[row as usize]) as usize;
        let counts = memory::collect(rows.clone().map(|row| drawn[unit(row)]))?;
        let train = memory::collect(rows.clone().filter(|&row| counts[row as usize] > 0))?;

        // 0 and 1 are the halves. Whole units go to each, so that neither half leaks into the other.
        const NEITHER: u8 = 2;
        let mut half_of = memory::collect(drawn.iter().map(|&count| if count > 0 { NEITHER } else { 0 }))?;
        tested.iter().for_each(|&unit| half_of[unit as usize] = NEITHER);
        let mut left_out =
            memory::collect((0..self.units as u32).filter(|&unit| half_of[unit as usize] == 0))?;
        member.stream(Purpose::Halves, 0).shuffle(&mut left_out);
        left_out.iter().skip(1).step_by(2).for_each(|&unit| half_of[unit as usize] = 1);

        let half = |half: u8| {
            let half_of = &half_of;
            rows.clone().filter(move |&row| half_of[unit(row)] == half)
        };
        let mut valid = memory::with_capacity(rows.len() - train.len())?;
        valid.extend(half(0));
        let first_half = if left_out.len() == 1 { valid.len().div_ceil(2) } else { valid.len() };
        valid.extend(half(1));
        Ok(Bag { train, counts, valid, first_half, test: tested })
    }

    /// How often each unit is drawn, and the units that are set aside for testing.
    fn draw_units(&self, member: MemberId) -> Result<(Vec<u32>, Vec<u32>)> {
        let units = self.units;
        let mut drawn = memory::filled(units, 0)?;
        let mut tested = Vec::new();
        let mut stream = member.stream(Purpose::Bag, 0);
        match &self.scheme {
            Resample::Reweighted {} => {
                let (round, fold) = (member.index / FOLDS as u64, (member.index % FOLDS as u64) as usize);
                let start = fold * units / FOLDS;
                let end = ((fold + 1) * units / FOLDS).max(start + 1);
                drawn.fill(1);
                drawn[start..end].fill(u32::from(units == 1));
                MemberId { index: round, ..member }.stream(Purpose::Split, 1).shuffle(&mut drawn);
                // Geometric, with the chance of stopping that makes the variance of all counts their mean squared.
                for count in drawn.iter_mut().filter(|count| **count > 0) {
                    while stream.below(FOLDS) >= 2 {
                        *count += 1;
                    }
                }
            }
            Resample::Bootstrap {} => (0..units).for_each(|_| drawn[stream.below(units)] += 1),
            Resample::Subsample { fraction }
            | Resample::Blocks { fraction, .. }
            | Resample::Groups { fraction, .. } => {
                drawn[..share(*fraction, units)].fill(1);
                stream.shuffle(&mut drawn);
            }
            Resample::Split { .. } => {
                let mut order = memory::collect(0..units as u32)?;
                MemberId { index: 0, ..member }.stream(Purpose::Split, 0).shuffle(&mut order);
                let [train, valid, _] = self.scheme.sizes(units);
                let (train, rest) = order.split_at(train);
                train.iter().for_each(|&row| drawn[row as usize] = 1);
                tested = memory::collect(rest[valid..].iter().copied())?;
                tested.sort_unstable();
            }
            Resample::Inbag { counts } => {
                let Some(counts) = counts.get(member.index as usize) else {
                    bail!(
                        Option,
                        "`resample.counts` has {} members, too few for member {}",
                        counts.len(),
                        member.index + 1
                    )
                };
                drawn.copy_from_slice(counts);
            }
            Resample::None {} => drawn.fill(1),
        }
        Ok((drawn, tested))
    }
}
