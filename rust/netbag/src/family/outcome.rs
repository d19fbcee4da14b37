//! What a model remembers of its outcome, and the way between the host's units and the network's.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::rules::{Takes, Widths};
use super::{Family, Likelihood, Link};
use crate::data::{Dataset, MOST_COLUMNS, Table, Usable, Values, level_code};
use crate::error::name_of;
use crate::network::Head;
use crate::{Result, memory, stats};

/// A multinomial outcome with more classes than this is probably an identifier or free text.
const MOST_CLASSES: usize = 100_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub likelihood: Likelihood,
    pub names: Vec<String>,
    /// The levels of a factor outcome.
    pub classes: Option<Vec<String>>,
    /// For each outcome. The identity link standardises y to `(y - centre) / scale`. The others add
    /// `centre` to the output, and the log link divides y by `scale`.
    pub centre: Vec<f64>,
    pub scale: Vec<f64>,
    pub has_offset: bool,
}

/// Standardised outcomes, row by row, with each row's [`super::Context::shift`].
#[derive(Default)]
pub struct Targets {
    pub width: usize,
    pub values: Vec<f32>,
    pub shifts: Vec<f32>,
}

impl Targets {
    #[inline]
    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.width..][..self.width]
    }

    /// Brings outliers to within reach. A robust loss has the same gradient there, but its value no longer
    /// drowns the gains that early stopping looks for, or passes for a member that ran away.
    pub fn winsorize(&mut self) {
        const REACH: f32 = 500.0;
        for (row, &shift) in self.values.chunks_exact_mut(self.width).zip(&self.shifts) {
            row.iter_mut().for_each(|value| *value = value.clamp(shift - REACH, shift + REACH));
        }
    }
}

impl Family {
    /// The family of an outcome whose user has not named one.
    pub fn infer(y: &Table) -> Self {
        match y.columns().first().and_then(|column| column.levels) {
            Some([_, _, _, ..]) => Self::Multinomial,
            Some(_) => Self::Binomial,
            None => Self::Gaussian,
        }
    }
}

impl Outcome {
    pub fn learn(likelihood: Likelihood, data: &Dataset, usable: &Usable) -> Result<Self> {
        let names = match data.y.columns() {
            [only] => vec![only.name.unwrap_or("y").to_owned()],
            _ => data.y.names("y")?,
        };
        if let Some(at) =
            data.y.columns().iter().position(|column| column.levels.is_some() && names.len() > 1)
        {
            bail!(Data, "several outcomes must all be numeric, but `{}` is a factor", names[at]);
        }
        let classes = data.y.columns()[0].levels.map(<[String]>::to_vec);
        let mut outcome = Self::unscaled(likelihood, names, classes, data.offset.is_some())?;
        // Nothing may be learnt from values that are out of range.
        outcome.targets(data, usable.rows.iter().map(|&row| row as usize), None)?;
        for (at, column) in data.y.columns().iter().enumerate() {
            (outcome.centre[at], outcome.scale[at]) =
                outcome.standardization(at, column.values, data.offset, usable)?;
        }
        Ok(outcome)
    }

    /// `outputs` is the number of outcomes, or of classes for a family that takes those.
    pub fn of_trainer(likelihood: Likelihood, outputs: usize) -> Result<Self> {
        ensure!(
            (1..=MOST_COLUMNS).contains(&outputs),
            Argument,
            "`outputs` must be from 1 to {MOST_COLUMNS}, not {outputs}"
        );
        let has_classes = likelihood.family.traits().takes == Takes::Classes;
        ensure!(
            outputs > 1 || !has_classes,
            Argument,
            "`outputs` must be the number of classes, at least 2, for `family` \"{}\"",
            name_of(&likelihood.family)
        );
        let labels = |prefix: &str| (1..=outputs).map(|at| format!("{prefix}{at}")).collect();
        let names = if has_classes || outputs == 1 { vec!["y".to_owned()] } else { labels("y") };
        Self::unscaled(likelihood, names, has_classes.then(|| labels("")), false)
    }

    /// An outcome that reaches the network in the host's units.
    pub fn unscaled(
        likelihood: Likelihood,
        names: Vec<String>,
        classes: Option<Vec<String>>,
        has_offset: bool,
    ) -> Result<Self> {
        let (centre, scale) = (vec![0.0; names.len()], vec![1.0; names.len()]);
        let outcome = Self { likelihood, names, classes, centre, scale, has_offset };
        outcome.check().map(|()| outcome)
    }

    /// Checks that the family suits the outcome. A file's outcome is checked too.
    pub fn check(&self) -> Result<()> {
        let (family, count) = (self.family(), self.names.len());
        ensure!(
            count > 0 && self.centre.len() == count && self.scale.len() == count,
            Data,
            "the outcome has no columns, or no scaling"
        );
        let takes = family.traits().takes;
        let (called, name) = (name_of(&family), &self.names[0]);
        ensure!(
            count == 1 || takes == Takes::AnyNumbers,
            Option,
            "`family` \"{called}\" takes one outcome, not {count}"
        );
        ensure!(
            family != Family::Quantile || !self.likelihood.quantile_levels.is_empty(),
            Option,
            "`quantile_levels` is empty"
        );
        ensure!(self.likelihood.huber_delta > 0.0, Option, "`huber_delta` must be above 0");
        match (takes, self.classes.as_ref().map(Vec::len)) {
            (_, Some(0 | 1)) => {
                bail!(Data, "the outcome `{name}` has only one class, and at least two are needed")
            }
            (Takes::OneNumberOrTwoClasses, Some(2)) | (Takes::Classes, Some(..=MOST_CLASSES)) => {}
            (Takes::Classes, Some(classes)) => {
                bail!(Data, "the outcome `{name}` has {classes} classes, and the limit is {MOST_CLASSES}")
            }
            (Takes::Classes, None) => {
                bail!(Option, "`family` \"{called}\" needs a factor, but the outcome `{name}` is numeric")
            }
            (_, Some(classes)) => bail!(
                Option,
                "`family` \"{called}\" cannot fit the outcome `{name}`, a factor with {classes} classes"
            ),
            (_, None) => {}
        }
        ensure!(
            !self.has_offset || (count == 1 && takes != Takes::Classes),
            Option,
            "`offset` needs one numeric outcome, or two classes"
        );
        Ok(())
    }

    fn standardization(
        &self,
        at: usize,
        y: Values,
        offset: Option<Values>,
        usable: &Usable,
    ) -> Result<(f64, f64)> {
        let name = &self.names[at];
        let offsets =
            || usable.rows.iter().map(move |&row| offset.map_or(0.0, |offset| offset.get(row as usize)));
        let weighted_offsets = || offsets().zip(usable.weights.iter().copied());
        let first = y.get(usable.rows[0] as usize);
        let constant = usable.pairs(y).all(|(value, _)| value == first);
        if let Some(classes) = self.classes.as_ref().filter(|_| constant) {
            bail!(
                Data,
                "the outcome `{name}` has only one class, \"{}\", and at least two are needed",
                classes[first as usize]
            );
        }
        let mean = stats::moments(usable.pairs(y)).0;
        let (centre, scale) = match self.link() {
            Link::Identity => {
                let pairs = usable.pairs(y).zip(offsets()).map(|((y, weight), offset)| (y - offset, weight));
                let (centre, scale) = match self.family().traits().is_robust {
                    true => stats::moments_without_outliers(pairs)?,
                    false => stats::moments(pairs),
                };
                // The network's noise must vanish beside a constant outcome.
                (
                    centre,
                    if stats::is_rounding(centre, scale) {
                        f64::EPSILON * centre.abs().max(f64::EPSILON)
                    } else {
                        scale
                    },
                )
            }
            Link::Log => {
                ensure!(mean > 0.0, Data, "the outcome `{name}` is 0 in every row");
                let top = offsets().fold(f64::NEG_INFINITY, f64::max);
                let exposure = stats::weighted_mean(
                    weighted_offsets().map(|(offset, weight)| ((offset - top).exp(), weight)),
                );
                (-top - exposure.ln(), mean)
            }
            Link::Logit => {
                ensure!(
                    !constant || first.fract() != 0.0,
                    Data,
                    "the outcome `{name}` has only one class, {first}, and two are needed"
                );
                let share = mean.clamp(1e-9, 1.0 - 1e-9);
                ((share / (1.0 - share)).ln() - stats::weighted_mean(weighted_offsets()), 1.0)
            }
            Link::Softmax => (0.0, 1.0),
        };
        ensure!(
            centre.is_finite() && scale.is_normal(),
            Data,
            "the outcome `{name}` has values too large or too small to scale"
        );
        Ok((centre, scale))
    }

    /// Checks the outcomes in `rows`, and puts them in `targets` if given.
    pub fn targets(
        &self,
        data: &Dataset,
        rows: impl ExactSizeIterator<Item = usize>,
        mut targets: Option<&mut Targets>,
    ) -> Result<()> {
        let (columns, family) = (data.y.columns(), self.family());
        ensure!(
            columns.len() == self.names.len(),
            Data,
            "the outcome has {} columns, and the model takes {}",
            columns.len(),
            self.names.len()
        );
        if let Some(targets) = &mut targets {
            targets.width = columns.len();
            targets.values.clear();
            targets.shifts.clear();
            memory::reserve(&mut targets.values, rows.len() * columns.len())?;
            memory::reserve(&mut targets.shifts, rows.len())?;
        }
        for row in rows {
            for (at, (column, name)) in columns.iter().zip(&self.names).enumerate() {
                let value = column.values.finite(row, format_args!("the outcome `{name}`"))?;
                if let Some(classes) = &self.classes {
                    level_code(value, classes.len(), name, row)?;
                } else if let Some(range) = family.objection(value) {
                    bail!(
                        Data,
                        "the outcome `{name}` is {value} in row {}, but must be {range} for `family` \"{}\"",
                        row + 1,
                        name_of(&family)
                    );
                }
                if let Some(targets) = &mut targets {
                    let centre = if self.link() == Link::Identity { self.centre[at] } else { 0.0 };
                    targets.values.push(((value - centre) / self.scale[at]) as f32);
                }
            }
            let shift = self.shift(data.offset, row)?;
            if let Some(targets) = &mut targets {
                targets.shifts.push(shift);
            }
        }
        Ok(())
    }

    /// What is added to a row's first output.
    #[inline]
    pub fn shift(&self, offsets: Option<Values>, row: usize) -> Result<f32> {
        let offset = offsets.map_or(Ok(0.0), |offsets| offsets.finite(row, "`offset`"))?;
        Ok(match self.link() {
            Link::Identity if offsets.is_none() => 0.0,
            Link::Identity => (offset / self.scale[0]) as f32,
            Link::Log | Link::Logit | Link::Softmax => (offset + self.centre[0]) as f32,
        })
    }

    pub fn family(&self) -> Family {
        self.likelihood.family
    }

    #[inline(always)]
    pub fn link(&self) -> Link {
        self.family().traits().link
    }

    pub fn head(&self) -> Head {
        let Widths { outputs, constants, .. } = self.widths();
        Head { outputs, constants }
    }

    /// The number of responses in a row.
    pub fn responses(&self) -> usize {
        self.widths().responses
    }

    /// The responses that predict the outcome itself: its means, or the probabilities of its classes.
    pub fn points(&self) -> Range<usize> {
        self.widths().points
    }

    /// The names of [`Self::points`].
    pub fn point_names(&self) -> &[String] {
        self.classes.as_ref().unwrap_or(&self.names)
    }

    /// The (constant, factor) that take the first output, without an offset, to the scale of the link in the host's units.
    pub fn link_units(&self) -> (f64, f64) {
        match self.link() {
            Link::Identity => (self.centre[0], self.scale[0]),
            Link::Log | Link::Logit | Link::Softmax => (self.centre[0] + self.scale[0].ln(), 1.0),
        }
    }
}
