//! Partial dependence, accumulated local effects and average marginal effects.
//! Each is formed for each member, which gives it a band.

mod design;

use serde::{Deserialize, Serialize};

use self::design::{Change, Design, Point, Probe};
use super::explain::Altered;
use super::query::check_level;
use super::{Ensemble, NewRows};
use crate::config::Control;
use crate::data::{Encoding, Features, Matched, Values};
use crate::engine::Pass;
use crate::job::{Job, Workers};
use crate::rng::{MemberId, Purpose};
use crate::stats::{Band, Bands};
use crate::train::{Member, Runner};
use crate::{Result, memory};

const GRID_SIZE: usize = 20;
const MOST_GRID_SIZE: usize = 1000;
const SAMPLE_ROWS: usize = 500;

/// The rows, over all their predictors, whose designs are held at once.
const DESIGNED_ROWS: usize = 1 << 14;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// Partial dependence.
    #[default]
    Pdp,
    /// Accumulated local effects.
    Ale,
    /// Average marginal effects.
    Ame,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EffectsQuery {
    /// The default is every predictor that varies.
    pub variables: Option<Vec<String>>,
    pub method: Method,
    pub grid_size: Option<usize>,
    /// The most rows to average over. A fixed sample is drawn from longer data.
    pub sample_rows: Option<usize>,
    pub level: Option<f64>,
    /// As in a prediction's query.
    pub prepared: bool,
    pub control: Control,
}

/// One point of an effect, on the scale of the response.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Effect {
    pub variable: String,
    /// Where a numeric predictor stands. An average marginal effect has none.
    pub value: Option<f64>,
    /// The level of a factor.
    pub category: Option<String>,
    /// The outcome, or the class.
    pub output: String,
    #[serde(flatten)]
    pub band: Band,
}

/// The rows that effects are averaged over.
struct Sample {
    /// Positions in the host's table.
    rows: Vec<usize>,
    weights: Vec<f64>,
    shifts: Vec<f32>,
    features: Features,
}

impl Ensemble {
    fn design(
        &self,
        predictor: usize,
        matched: &Matched,
        sample: &Sample,
        query: &EffectsQuery,
    ) -> Result<Design> {
        let pair = |(&row, &weight)| Ok((matched.value(predictor, row)?, weight));
        let values = memory::try_collect(sample.rows.iter().zip(&sample.weights).map(pair))?;
        let (mut design, described) =
            (Design { predictor, values, ..Design::default() }, &self.schema().predictors()[predictor]);
        match (&described.encoding, &described.levels) {
            (Encoding::Factor { seen, pooled, .. }, Some(levels)) => {
                let rest = (!pooled.is_empty()).then(|| "(rare levels)".to_owned());
                design.for_factor(
                    seen.iter().map(|&level| levels[level].clone()).chain(rest).collect(),
                    query.method,
                )?
            }
            (Encoding::Numeric { .. }, _) => {
                design.for_numeric(query.method, query.grid_size.unwrap_or(GRID_SIZE))?
            }
            _ => ensure!(
                query.variables.is_none(),
                Option,
                "`{}` was constant in training, or had no level in two rows, so it has no effect",
                described.name
            ),
        }
        Ok(design)
    }

    /// Draws from the rows whose case weight is not zero.
    fn sample(
        &self,
        new: NewRows,
        weights: Option<Values>,
        matched: &Matched,
        most: usize,
        workers: &Workers,
    ) -> Result<Sample> {
        let (count, weight) =
            (new.x.rows(), |row: usize| weights.map_or(Ok(1.0), |weights| weights.weight(row)));
        let given = weights.map_or(count, |weights| weights.len());
        ensure!(given == count, Data, "`weights` has {given} rows, but the predictors have {count}");
        let mut counted = memory::with_capacity(count)?;
        for row in 0..count {
            counted.extend((weight(row)? > 0.0).then_some(row));
        }
        ensure!(!counted.is_empty(), Data, "every row has a weight of zero");
        let rows = memory::collect(
            MemberId::default().stream(Purpose::Sample, 1).sample(counted.into_iter(), most),
        )?;
        Ok(Sample {
            weights: memory::try_collect(rows.iter().map(|&row| weight(row)))?,
            shifts: memory::try_collect(rows.iter().map(|&row| self.outcome().shift(new.offset, row)))?,
            features: matched.encode(rows.len(), |at| rows[at], workers)?,
            rows,
        })
    }

    /// Adds a member's mean for each probe of the designs, and in it for each output, to `means`.
    fn probe(
        &self,
        (designs, sample): (&[Design], &Sample),
        (member, weights): (&Member, &[f32]),
        runner: &mut Runner,
        means: &mut [f64],
        workers: &Workers,
    ) -> Result<()> {
        let (schema, points) = (self.schema(), self.outcome().points());
        let probes = designs.iter().flat_map(|design| design.probes.iter().map(move |probe| (design, probe)));
        let (mut set, mut shifts) =
            (memory::filled(schema.cells(), 0.0)?, memory::with_capacity(sample.rows.len())?);
        for ((design, Probe { rows, weight, change }), means) in
            probes.zip(means.chunks_exact_mut(points.len()))
        {
            if let Change::To(value) = *change {
                schema.encode(design.predictor, value, &mut set);
            }
            let own: Vec<_> = schema.cells_of(design.predictor).collect();
            let alter = |at: usize, cells: &mut [f32]| match *change {
                Change::To(_) => own.iter().for_each(|&cell| cells[cell] = set[cell]),
                Change::By(step, (least, most)) => schema.encode(
                    design.predictor,
                    (design.values[rows[at] as usize].0 + step).clamp(least, most),
                    cells,
                ),
            };
            let altered = Altered { schema, features: &sample.features, rows, alter };
            shifts.clear();
            shifts.extend(rows.iter().map(|&row| sample.shifts[row as usize]));
            runner.forward(&altered, Pass::Lent(weights), workers, |first, reports| {
                self.data.readout.each_unscaled(reports, &member.anchors, &shifts[first..], |at, readouts| {
                    for (mean, point) in means.iter_mut().zip(points.clone()) {
                        let pairs = readouts.chunks_exact(self.data.readout.width()).zip(&rows[first + at..]);
                        *mean = pairs.fold(*mean, |sum, (readout, &row)| {
                            sum + sample.weights[row as usize] * readout[point]
                        });
                    }
                })
            })?;
            means.iter_mut().for_each(|mean| *mean /= weight);
        }
        Ok(())
    }

    /// Effects averaged over `rows`, which are usually the training rows, with any warnings.
    pub fn effects(
        &self,
        rows: NewRows,
        weights: Option<Values>,
        query: &EffectsQuery,
        job: Job,
    ) -> Result<(Vec<Effect>, Vec<String>)> {
        query.control.check()?;
        self.require_members()?;
        rows.check(self.outcome())?;
        let (level, schema, points) = (check_level(query.level)?, self.schema(), self.outcome().points());
        ensure!(
            query.grid_size.is_none_or(|size| (2..=MOST_GRID_SIZE).contains(&size)),
            Option,
            "`grid_size` must be from 2 to {MOST_GRID_SIZE}"
        );
        ensure!(
            query.grid_size.is_none() || query.method != Method::Ame,
            Option,
            "`grid_size` has no effect when `method` is \"ame\""
        );
        ensure!(query.sample_rows != Some(0), Option, "`sample_rows` must be at least 1");
        ensure!(rows.x.rows() > 0, Data, "the data has no rows");
        let predictors: Vec<_> = query
            .variables
            .as_ref()
            .map_or(Ok((0..schema.predictors().len()).collect()), |names| self.predictors_named(names))?;
        let matched = self.match_new_rows(rows.x, query.prepared)?;
        job.run(query.control.threads(), |workers| {
            let sample =
                &self.sample(rows, weights, &matched, query.sample_rows.unwrap_or(SAMPLE_ROWS), workers)?;
            let (held, members) = (size_of_val(sample.features.cells()), self.members.len());
            let runners = &mut self.runners(&[&self.graph], sample.rows.len(), held, &query.control)?;
            let (bands, mut effects) = (Bands::new(level, members), Vec::new());
            let turns = predictors.chunks(DESIGNED_ROWS.div_ceil(sample.rows.len()));
            workers.monitor.expect((members * turns.len()) as u64, 0);
            for predictors in turns {
                let designs = memory::try_collect(
                    predictors.iter().map(|&at| self.design(at, &matched, sample, query)),
                )?;
                let width = points.len() * designs.iter().map(|design| design.probes.len()).sum::<usize>();
                let means = self.ask_each_member(
                    width,
                    runners,
                    &query.control,
                    workers,
                    |runners, member, weights, means| {
                        self.probe((&designs, sample), (member, weights), &mut runners[0], means, workers)
                    },
                )?;
                let mut first = 0;
                for design in designs {
                    memory::reserve(&mut effects, design.points.len() * points.len())?;
                    for (output, name) in self.outcome().point_names().iter().enumerate() {
                        for Point { value, category, coefficients } in &design.points {
                            let band = bands.of(means.chunks_exact(width).map(|means| {
                                let mean = |probe: usize| means[(first + probe) * points.len() + output];
                                coefficients
                                    .iter()
                                    .map(|&(probe, coefficient)| coefficient * mean(probe))
                                    .sum()
                            }));
                            effects.push(Effect {
                                variable: schema.predictors()[design.predictor].name.clone(),
                                value: *value,
                                category: category.clone(),
                                output: name.clone(),
                                band: if query.method == Method::Pdp {
                                    band.within(self.outcome().link().bounds())
                                } else {
                                    band
                                },
                            });
                        }
                    }
                    first += design.probes.len();
                }
            }
            Ok((effects, matched.warnings()))
        })
    }
}
