//! Which of the host's columns and labels stand for a model's predictors and levels.

use std::collections::HashMap;

use super::{Column, Predictor, Schema};
use crate::{Result, memory};

impl Schema {
    /// The column for each predictor. Names are honoured wherever both sides have them. Columns without are taken
    /// by position, if that leaves no doubt.
    pub(super) fn columns_for<'t, 'a>(&self, columns: &'t [Column<'a>]) -> Result<Vec<&'t Column<'a>>> {
        let predictors = self.predictors();
        let has_name = |at: usize| self.named() || !is_default_name(&predictors[at].name, at);
        let is_in_place = |(at, column): (usize, &Column)| {
            column.name.is_none_or(|name| name == predictors[at].name || !has_name(at))
        };
        let is_as_wide = columns.len() == predictors.len();
        if is_as_wide && columns.iter().enumerate().all(is_in_place) {
            return memory::collect(columns);
        }
        ensure!(
            columns.iter().any(|column| column.name.is_some()) && (0..predictors.len()).any(has_name),
            Data,
            "the data has {} columns, but the model has {} predictors",
            columns.len(),
            predictors.len()
        );

        let mut by_name = HashMap::new();
        for column in columns {
            by_name.entry(column.name).and_modify(|only| *only = None).or_insert(Some(column));
        }
        let named = |predictor: &Predictor| by_name.get(&Some(predictor.name.as_str())).copied();
        // With one predictor and one column left over, each stands for the other, unless their names differ.
        let positions = self.positions();
        let mut left_over =
            columns.iter().filter(|column| column.name.is_none_or(|name| !positions.contains_key(name)));
        let only_left_over = left_over.next().filter(|_| is_as_wide && left_over.next().is_none());
        let has_unnamed = by_name.contains_key(&None);
        memory::try_collect(predictors.iter().enumerate().map(|(at, predictor)| {
            match (named(predictor), only_left_over) {
                (Some(Some(column)), _) => Ok(column),
                (Some(None), _) => bail!(Data, "two columns are named `{}`", predictor.name),
                (None, Some(column)) if column.name.is_none() || !has_name(at) => Ok(column),
                (None, _) if has_unnamed || !has_name(at) => bail!(
                    Data,
                    "the data has no column `{}`, and its named columns are not in the order of training: \
                     name every column, or give them in that order",
                    predictor.name
                ),
                (None, _) => bail!(Data, "the data has no column `{}`", predictor.name),
            }
        }))
    }
}

/// Whether this is the name that [`Column::name_or`] gives to an unnamed predictor.
fn is_default_name(name: &str, position: usize) -> bool {
    name.strip_prefix('x').and_then(|number| number.parse().ok()) == Some(position + 1)
}

/// Finds labels among the levels of training.
pub struct Levels<'a> {
    by_label: HashMap<&'a str, usize>,
    /// Those that are numbers, by their bits, and whether each has an exponent. Filled when first needed.
    by_number: Option<HashMap<u64, (usize, bool)>>,
}

impl<'a> Levels<'a> {
    pub fn new(positions: impl Iterator<Item = (&'a str, usize)>) -> Self {
        Self { by_label: positions.collect(), by_number: None }
    }

    /// R labels 400000 as "400000" or "4e+05", by the type that holds it. Codes such as "07" and "7" stay apart.
    pub fn position(&mut self, label: &str) -> Option<usize> {
        if let Some(&position) = self.by_label.get(label) {
            return Some(position);
        }
        let (bits, has_exponent) = as_number(label)?;
        let by_number = self.by_number.get_or_insert_with(|| {
            let mut levels = Vec::from_iter(self.by_label.iter());
            levels.sort_unstable();
            let numbers = levels.into_iter().filter_map(|(label, &at)| Some((as_number(label)?, at)));
            numbers.map(|((bits, has_exponent), at)| (bits, (at, has_exponent))).collect()
        });
        by_number.get(&bits).filter(|level| has_exponent || level.1).map(|level| level.0)
    }
}

fn as_number(label: &str) -> Option<(u64, bool)> {
    Some((label.parse::<f64>().ok()?.to_bits(), label.contains("e+") || label.contains("e-")))
}
