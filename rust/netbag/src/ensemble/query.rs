//! What can be asked of an ensemble, and the columns that each answer has.

use serde::{Deserialize, Serialize};

use super::Ensemble;
use crate::Result;
use crate::config::Control;
use crate::error::name_of;
use crate::family::Family;
use crate::network::Role;

const LEVEL: f64 = 0.95;
const QUANTILE_LEVELS: [f64; 5] = [0.05, 0.25, 0.5, 0.75, 0.95];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    Numeric,
    Class,
    Prob,
    Members,
    ConfInt,
    PredInt,
    Quantile,
    Density,
    Terms,
    States,
    Coefficients,
    Embedding,
    /// "prob" for classes, and otherwise "numeric".
    Response,
}

/// How terms, states and coefficients are given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Across {
    #[default]
    Mean,
    /// A lower and an upper column for each.
    Band,
    /// A column for each member.
    Members,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Query {
    /// The default is "numeric", or "class" for a factor.
    pub r#type: Option<Type>,
    pub level: Option<f64>,
    pub quantile_levels: Option<Vec<f64>>,
    pub across: Option<Across>,
    /// Whose embedding to give, from 1. Units mean different things in different members.
    pub member: Option<usize>,
    /// The caller's word that the columns have been through the model's formula or recipe, and that codes without
    /// levels are those of training.
    pub prepared: bool,
    pub control: Control,
}

impl From<Type> for Query {
    fn from(r#type: Type) -> Self {
        Self { r#type: Some(r#type), ..Self::default() }
    }
}

pub fn check_level(level: Option<f64>) -> Result<f64> {
    let level = level.unwrap_or(LEVEL);
    ensure!(level > 0.0 && level < 1.0, Option, "`level` must be between 0 and 1, not {level}");
    Ok(level)
}

/// How a row of the answer comes from the members' readouts.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// These columns of the readout.
    Columns(Vec<usize>, Across),
    Class,
    /// For each outcome, its conformal quantiles at these levels.
    Conformal(Vec<f64>),
    Density,
    /// The last hidden layer of the member at this position.
    Embedding(usize),
}

/// A checked query.
#[derive(Clone, Debug)]
pub struct Asked {
    pub r#type: Type,
    pub answer: Answer,
    pub level: f64,
    pub width: usize,
}

impl Ensemble {
    pub(super) fn ask(&self, query: &Query) -> Result<Asked> {
        query.control.check()?;
        self.require_members()?;
        let (outcome, members) = (self.outcome(), self.members.len());
        let has_classes = outcome.classes.is_some();
        let r#type = query.r#type.unwrap_or(if has_classes { Type::Class } else { Type::Numeric });
        let is_term = matches!(r#type, Type::Terms | Type::States | Type::Coefficients);
        let has_level = matches!(r#type, Type::ConfInt | Type::PredInt) || query.across == Some(Across::Band);
        let idle = [
            ("level", query.level.is_some() && !has_level),
            ("quantile_levels", query.quantile_levels.is_some() && r#type != Type::Quantile),
            ("across", query.across.is_some() && !is_term),
            ("member", query.member.is_some() && r#type != Type::Embedding),
        ];
        if let Some((option, _)) = idle.iter().find(|option| option.1) {
            bail!(Option, "`{option}` has no effect on this `type`, \"{}\"", name_of(&r#type));
        }
        let needs = |holds: bool, need: &str| -> Result<()> {
            ensure!(holds, Option, "`type` \"{}\" needs {need}", name_of(&r#type));
            Ok(())
        };
        match r#type {
            Type::Numeric | Type::PredInt | Type::Quantile | Type::Density => {
                needs(!has_classes, "a numeric outcome; try \"class\" or \"prob\"")?
            }
            Type::Class | Type::Prob => needs(has_classes, "a factor outcome; try \"numeric\"")?,
            _ => {}
        }
        let level = check_level(query.level)?;
        let points = || outcome.points().collect();
        let answer = match r#type {
            Type::Numeric | Type::Prob | Type::Response => Answer::Columns(points(), Across::Mean),
            Type::Members => Answer::Columns(points(), Across::Members),
            Type::ConfInt => Answer::Columns(points(), Across::Band),
            Type::Class => Answer::Class,
            Type::PredInt => Answer::Conformal(vec![0.5 - level / 2.0, 0.5 + level / 2.0]),
            Type::Quantile => self.quantile_answer(query)?,
            Type::Density => Answer::Density,
            Type::Terms | Type::States | Type::Coefficients => {
                let columns = self.term_columns(r#type);
                needs(
                    !columns.is_empty(),
                    if r#type == Type::Terms {
                        "a network of hemispheres"
                    } else {
                        "a hemisphere with a coefficient"
                    },
                )?;
                Answer::Columns(columns, query.across.unwrap_or_default())
            }
            Type::Embedding => {
                let member = query.member.unwrap_or(1);
                ensure!(
                    (1..=members).contains(&member),
                    Option,
                    "`member` must be from 1 to {members}, not {member}"
                );
                Answer::Embedding(member - 1)
            }
        };
        if matches!(answer, Answer::Conformal(_) | Answer::Density | Answer::Columns(_, Across::Band)) {
            self.require_honest_out_of_bag()?;
        }
        let width = match &answer {
            Answer::Columns(columns, Across::Mean) => columns.len(),
            Answer::Columns(columns, Across::Band) => {
                needs(members > 1, "at least two members for a band").map(|()| 2 * columns.len())?
            }
            Answer::Columns(columns, Across::Members) => members * columns.len(),
            Answer::Class => 1,
            Answer::Conformal(levels) => needs(!self.data.scores.is_empty(), "out-of-bag rows")
                .map(|()| levels.len() * outcome.names.len())?,
            Answer::Density => needs(
                !self.data.scores.is_empty() || outcome.family().traits().fits_deviation,
                "out-of-bag rows",
            )
            .map(|()| 2 * outcome.names.len())?,
            Answer::Embedding(_) => self.graph.hidden.iter().map(|&node| self.graph.nodes[node].width).sum(),
        };
        needs(width > 0, "a hidden layer or a predictor that varies")?;
        Ok(Asked { r#type, answer, level, width })
    }

    /// The quantile family answers with the levels that it fitted. The others answer from their residuals.
    fn quantile_answer(&self, query: &Query) -> Result<Answer> {
        let likelihood = &self.outcome().likelihood;
        if likelihood.family != Family::Quantile {
            let levels = query.quantile_levels.clone().unwrap_or(QUANTILE_LEVELS.to_vec());
            ensure!(
                !levels.is_empty() && levels.iter().all(|&level| level > 0.0 && level < 1.0),
                Option,
                "`quantile_levels` must be between 0 and 1"
            );
            return Ok(Answer::Conformal(levels));
        }
        let fitted = &likelihood.quantile_levels;
        let position = |level: &f64| {
            let found = fitted.iter().position(|fitted| (fitted - level).abs() < 1e-9);
            found.ok_or_else(|| {
                error!(Option, "`quantile_levels` has {level}, but this fit has only {fitted:?}")
            })
        };
        let columns =
            query.quantile_levels.as_ref().unwrap_or(fitted).iter().map(position).collect::<Result<_>>()?;
        Ok(Answer::Columns(columns, Across::Mean))
    }

    fn term_columns(&self, r#type: Type) -> Vec<usize> {
        let wanted = match r#type {
            Type::States => Role::State,
            Type::Coefficients => Role::Coefficient,
            _ => Role::Component,
        };
        // The intercept comes last, and counts among the components.
        let roles = self.data.readout.terms.iter().map(|term| term.role).chain([Role::Component]);
        self.data
            .readout
            .term_columns()
            .zip(roles)
            .filter(|&(_, role)| role == wanted)
            .map(|(column, _)| column)
            .collect()
    }

    /// The number of columns in the answer to a query.
    pub fn width(&self, query: &Query) -> Result<usize> {
        self.ask(query).map(|asked| asked.width)
    }

    /// The levels that an answer of `type` "quantile" has for each outcome.
    pub fn quantile_levels(&self, query: &Query) -> Result<Vec<f64>> {
        let fitted = &self.outcome().likelihood.quantile_levels;
        Ok(match self.quantile_answer(query)? {
            Answer::Conformal(levels) => levels,
            Answer::Columns(columns, _) => columns.iter().map(|&column| fitted[column]).collect(),
            _ => Vec::new(),
        })
    }

    /// The names of those columns, as tidymodels would have them.
    pub fn column_names(&self, query: &Query) -> Result<Vec<String>> {
        let (asked, outcome) = (self.ask(query)?, self.outcome());
        let suffix =
            |name: &str| if outcome.point_names().len() > 1 { format!("_{name}") } else { String::new() };
        let for_each_outcome = |stems: Vec<String>| -> Vec<String> {
            outcome
                .names
                .iter()
                .flat_map(|name| {
                    stems.iter().map(|stem| format!("{stem}{}", suffix(name))).collect::<Vec<_>>()
                })
                .collect()
        };
        // The stem of a column's name, and what ends it.
        let parts = |column: usize| match column.checked_sub(self.data.readout.term_columns().start) {
            Some(term) => (
                self.data.readout.terms.get(term).map_or(".intercept", |term| &term.group).to_owned(),
                String::new(),
            ),
            None if asked.r#type == Type::Quantile => {
                (format!(".pred_{}", outcome.likelihood.quantile_levels[column]), String::new())
            }
            None => (".pred".to_owned(), suffix(&outcome.point_names()[column - outcome.points().start])),
        };
        Ok(match &asked.answer {
            Answer::Columns(columns, across) => {
                let middles = match across {
                    Across::Mean => vec![String::new()],
                    Across::Band => vec!["_lower".to_owned(), "_upper".to_owned()],
                    Across::Members => {
                        (1..=self.members.len()).map(|member| format!("_member_{member}")).collect()
                    }
                };
                columns
                    .iter()
                    .map(|&column| parts(column))
                    .flat_map(|(stem, end)| middles.iter().map(move |middle| format!("{stem}{middle}{end}")))
                    .collect()
            }
            Answer::Class => vec![".pred_class".to_owned()],
            Answer::Conformal(_) if asked.r#type == Type::PredInt => {
                for_each_outcome(vec![".pred_lower".to_owned(), ".pred_upper".to_owned()])
            }
            Answer::Conformal(levels) => {
                for_each_outcome(levels.iter().map(|level| format!(".pred_{level}")).collect())
            }
            Answer::Density => for_each_outcome(vec![".pred".to_owned(), ".sd".to_owned()]),
            Answer::Embedding(_) => (1..=asked.width).map(|unit| format!(".embedding_{unit}")).collect(),
        })
    }
}
