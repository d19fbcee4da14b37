//! What a fit remembers of a table, and what it needs done with one.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::density::Density;
use super::predict::IdleWorkspace;
use super::prepare::{self, Prepared, Training};
use super::{Ensemble, Metrics, NewRows, Transformation};
use crate::config::{Control, Keep, Options, Settings, Size};
use crate::data::{Dataset, MOST_ROWS, Schema, Usable};
use crate::engine::Spec;
use crate::family::{ClassCalibration, Family, Outcome, Readout, Scoring};
use crate::fit::Data;
use crate::job::Workers;
use crate::memory::Array;
use crate::network::{self, Graph, Tuning};
use crate::resample::{Resample, Sampler};
use crate::store::{Contents, Reader, Writer};
use crate::train::{Demand, Group, HISTORY_COLUMNS, KeptRows, Plan, Policy, TrainingTable, Widths};
use crate::{Result, migrate};

/// A plan counts on at most this many rows of history for a member that may stop early.
const PLANNED_HISTORY: usize = 1000;

#[derive(Clone, Copy)]
pub struct TableInput<'a> {
    pub data: &'a Dataset<'a>,
    /// The rows to predict, when `keep` is "predictions".
    pub ahead: Option<NewRows<'a>>,
    /// The step of the host's preprocessing that made predictors from the outcomes of all rows, if any did.
    pub outcome_seen_by: Option<&'a str>,
}

impl<'a> From<&'a Dataset<'a>> for TableInput<'a> {
    fn from(data: &'a Dataset<'a>) -> Self {
        Self { data, ahead: None, outcome_seen_by: None }
    }
}

/// What a model file says of a table in JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableAbout {
    pub schema: Schema,
    pub outcome: Outcome,
    /// The rows of the host's table, used or not.
    pub rows: usize,
    pub missing_outcomes: usize,
    pub resample: String,
    pub resample_hash: u64,
    /// The rows given at fit time, when only predictions are kept, and what a prediction for them warns of.
    pub ahead_rows: usize,
    pub ahead_hash: u64,
    pub ahead_warnings: Vec<String>,
    pub outcome_seen_by: Option<String>,
    /// What the host that saved the model does to its columns first.
    pub transformation: Option<Transformation>,
    pub density: Option<Density>,
    #[serde(default)]
    pub class_calibration: Option<ClassCalibration>,
    pub metrics: Metrics,
}

#[derive(Clone)]
pub struct Tables {
    pub(super) about: TableAbout,
    pub(super) readout: Readout,
    pub(super) training: Training,
    /// The resampling scheme as JSON, apart from the metadata since it can be as long as the data.
    scheme: Array<u8>,
    /// For each numeric outcome in turn, its out-of-bag residuals over their spreads, sorted.
    pub(super) scores: Array<f64>,
    pub(super) idle: IdleWorkspace,
}

pub struct PreparedTable {
    rows: Prepared,
    kept: Option<KeptRows>,
    pub(super) sampler: Sampler,
}

impl Tables {
    pub(super) fn new(about: TableAbout, graph: &Graph, training: Training, scheme: Array<u8>) -> Self {
        let mut readout = Readout::new(about.outcome.clone(), graph);
        readout.hook = about.density.as_ref().and_then(Density::hook);
        readout.calibration = about.class_calibration.clone();
        Self { about, readout, training, scheme, scores: Array::default(), idle: IdleWorkspace::default() }
    }
}

impl Data for Tables {
    const CONTENTS: Contents = Contents::Ensemble;

    type About = TableAbout;
    type Input<'a> = TableInput<'a>;
    type Prepared<'a> = PreparedTable;

    fn begin<'a>(
        input: Self::Input<'a>,
        options: &Options,
        seed: u64,
        workers: &Workers,
    ) -> Result<(Ensemble, Self::Prepared<'a>)> {
        if let Some(network) = options.network.as_ref().filter(|network| network.reads_sequences()) {
            bail!(
                Option,
                "`network` is a {}, which reads a source of sequences and not a table",
                network.kind()
            );
        }
        let (data, resample) = (input.data, options.resample());
        let given = Usable::of(data)?;
        let individuals =
            resample.draws_rows().then(|| given.individuals(data, resample.draws_single_rows(), workers));
        let individuals = individuals.transpose()?.flatten();
        let usable = individuals.as_ref().unwrap_or(&given);
        let size = Size { rows: usable.rows.len(), predictors: data.x.columns().len() };
        let settings =
            options.table_settings(size, Density::family(options)?.unwrap_or(Family::infer(&data.y)))?;
        let likelihood = settings.learning.likelihood.clone().expect("a table's settings have one");
        let outcome = Outcome::learn(likelihood, data, usable)?;
        let refinements = options.refinements(&settings, size);
        let schema =
            Schema::learn(&data.x, usable, settings.inputs.unwrap_or_default(), refinements, workers)?;
        ensure!(
            input.ahead.is_none() || options.control.keep == Some(Keep::Predictions),
            Option,
            "rows to predict are taken at fit time only when `keep` is \"predictions\""
        );
        let (kept, ahead_hash) = prepare::kept_rows(input.ahead, &schema, &outcome, workers)?;
        let rows = Prepared::new(data, (given, individuals), &schema, &outcome, workers)?;
        let embedding = settings.numeric_embedding.unwrap_or(0);
        let network = network::build(
            &settings.learning.network,
            &schema,
            embedding,
            outcome.head(),
            Tuning::default(),
        )?;

        let is_calibrated = options.leaves_the_network_to_us(&settings)
            && outcome.scoring() == Scoring::Probabilities
            && !outcome.has_offset;
        let scheme = resample.to_json();
        let about = TableAbout {
            rows: data.x.rows(),
            missing_outcomes: rows.usable.missing_outcomes,
            resample: resample.name().to_owned(),
            resample_hash: xxh3_64(&scheme),
            ahead_rows: kept.as_ref().map_or(0, |kept| kept.shifts.len()),
            ahead_hash,
            ahead_warnings: kept.as_ref().map(|kept| kept.warnings.clone()).unwrap_or_default(),
            outcome_seen_by: input.outcome_seen_by.map(str::to_owned),
            transformation: None,
            density: Density::new(options, &outcome)?,
            class_calibration: is_calibrated.then(|| ClassCalibration::neutral(outcome.responses())),
            metrics: Metrics::default(),
            schema,
            outcome,
        };
        let tables = Self::new(about, &network.0, Training::of(data, &rows.usable)?, scheme.into());
        let sampler = Sampler::new(resample.clone(), &rows.usable.rows, data.x.rows())?;
        let ensemble = Ensemble::empty(tables, (settings, rows.hash), network, seed, &options.control)?;
        Ok((ensemble, PreparedTable { rows, kept, sampler }))
    }

    fn prepare<'a>(
        fit: &mut Ensemble,
        input: Self::Input<'a>,
        workers: &Workers,
    ) -> Result<Result<Self::Prepared<'a>>> {
        if fit.data.training.rows.is_empty() {
            // A checkpoint of version 1 has no rows, and took them as they were given.
            let usable = Usable::of(input.data)?;
            (fit.data.training, fit.data.about.missing_outcomes) =
                (Training::of(input.data, &usable)?, usable.missing_outcomes);
        }
        let rows = match Prepared::again(fit, input.data, workers) {
            Err(error) if error.kind == crate::Kind::Data => return Ok(Err(error)),
            rows => rows?,
        };
        let about = &mut fit.data.about;
        let (kept, hash) = prepare::kept_rows(input.ahead, &about.schema, &about.outcome, workers)?;
        if hash != about.ahead_hash {
            return Ok(Err(match fit.about.keep {
                Keep::Predictions => error!(Data, "growing needs the same rows to predict as the fit had"),
                _ => error!(Data, "this fit took no rows to predict"),
            }));
        }
        about.ahead_warnings = kept.as_ref().map(|kept| kept.warnings.clone()).unwrap_or_default();
        about.outcome_seen_by = about.outcome_seen_by.take().or(input.outcome_seen_by.map(str::to_owned));
        let sampler = Sampler::new(fit.data.scheme()?, &rows.usable.rows, fit.data.about.rows)?;
        Ok(Ok(PreparedTable { rows, kept, sampler }))
    }

    fn usual_members(&self) -> [usize; 2] {
        let size = Size { rows: self.training.rows.len(), predictors: self.about.schema.predictors().len() };
        [size.times(), migrate::usual_members(size.rows)]
    }

    fn plan(fit: &Ensemble, prepared: &PreparedTable, members: usize, control: &Control) -> Result<Plan> {
        let (settings, widths, floats) = (&fit.about.settings, fit.widths(), size_of::<f32>());
        let rows = prepared.rows.usable.rows.len();
        let training_rows = prepared.sampler.typical_training_rows().min(rows);
        let (left_out, parameters) = (rows - training_rows, fit.graph.parameter_count());
        let needs_whole_batch = fit.data.about.density.is_some();
        // A batch that cannot be split must fit whichever rows a member draws.
        let batch_rows = settings.batch_size.get().min(if fit.graph.coupling_node().is_some() {
            rows
        } else {
            training_rows
        });
        let scored_rows = if needs_whole_batch { left_out.max(batch_rows) } else { left_out };
        let history = settings.epochs.min(PLANNED_HISTORY) * HISTORY_COLUMNS.len() * size_of::<f64>();
        let member = floats
            * (widths.weights + left_out * (1 + widths.readout) + widths.ahead_rows * widths.readout)
            + history;
        // A member's packed weights, unless they stay as its result; and a copy of every slot for a checkpoint.
        let copies = usize::from(widths.weights == 0) + if control.checkpoint.is_some() { 4 } else { 0 };
        let reports = scored_rows * 2 * fit.data.readout.report_width();
        let demand = Demand {
            batch_rows,
            least_piece_rows: 0,
            companions: 0,
            prefers_whole_batch: needs_whole_batch,
            tasks: members,
            stackable: true,
            scored_rows: left_out,
            snapshot: prepared.sampler.scheme().validates(),
            data: prepared.rows.bytes()
                + prepared.kept.as_ref().map_or(0, |kept| size_of_val(kept.features.cells())),
            rows,
            bookkeeping: floats * (3 * rows + training_rows + reports + copies * parameters),
            results: member.saturating_mul(members)
                + rows * (floats + (2 + widths.readout) * size_of::<f64>()),
        };
        Plan::new(
            Spec::of_stack(
                fit.graph.clone(),
                control,
                Some(settings.learning.descent.optimizer),
                members,
                batch_rows,
            )?,
            &demand,
            control,
        )
    }

    fn policy(fit: &Ensemble) -> Policy<'_> {
        let settings = &fit.about.settings;
        Policy { settings, units: settings.epochs as u64, row_steps: u64::MAX, keeps_unfinished: false }
    }

    fn before_members(
        fit: &mut Ensemble,
        prepared: &PreparedTable,
        control: &Control,
        workers: &Workers,
    ) -> Result<()> {
        Density::before_members(fit, prepared, control, workers)
    }

    fn group<'a>(
        fit: &'a Ensemble,
        prepared: &'a PreparedTable,
        plan: &Plan,
        workers: &'a Workers,
    ) -> Result<Box<dyn Group + 'a>> {
        let Prepared { usable, features, targets, .. } = &prepared.rows;
        let table = TrainingTable {
            settings: &fit.about.settings,
            schema: fit.schema(),
            features,
            targets,
            weights: &usable.weights,
            sampler: &prepared.sampler,
            readout: &fit.data.readout,
            kept: prepared.kept.as_ref().filter(|_| fit.data.about.ahead_rows > 0),
            workers,
        };
        table.group(plan)
    }

    fn after_members(fit: &mut Ensemble, _: Option<(&PreparedTable, &Control, &Workers)>) -> Result<()> {
        fit.assess()
    }

    fn conflict(&self, options: &Options) -> Option<String> {
        let is_other = |scheme: &Resample| xxh3_64(&scheme.to_json()) != self.about.resample_hash;
        let resample =
            options.resample.as_ref().is_some_and(is_other).then(|| "options (`resample`)".to_owned());
        resample.or_else(|| Density::conflict(&self.about, options))
    }

    fn join(&mut self, other: &Self, is_same_seed: bool) -> Option<String> {
        let (ours, theirs) = (&mut self.about, &other.about);
        let differences = [
            (
                "options (`network` or `numeric_embedding`)",
                ours.schema.ranks().is_empty() != theirs.schema.ranks().is_empty(),
            ),
            (
                "data",
                (&ours.schema, &ours.outcome, ours.rows) != (&theirs.schema, &theirs.outcome, theirs.rows),
            ),
            ("options (`resample`)", ours.resample_hash != theirs.resample_hash),
            ("rows to predict", (ours.ahead_rows, ours.ahead_hash) != (theirs.ahead_rows, theirs.ahead_hash)),
        ];
        ours.outcome_seen_by = ours.outcome_seen_by.take().or(theirs.outcome_seen_by.clone());
        let first =
            differences.iter().find(|difference| difference.1).map(|difference| difference.0.to_owned());
        first.or_else(|| ours.density.as_mut()?.join(theirs.density.as_ref()?, is_same_seed))
    }

    fn scheme(&self) -> Result<Resample> {
        let scheme: Resample = serde_json::from_slice(&self.scheme)
            .map_err(|cause| error!(Format, "the resampling scheme cannot be read: {cause}"))?;
        scheme.check().map(|()| scheme)
    }

    fn widths(&self) -> Widths {
        let (anchors, readout) = (self.readout.neutral_anchors().len(), self.readout.width());
        Widths { anchors, readout, ahead_rows: self.about.ahead_rows, ..Widths::default() }
    }

    fn about(&self) -> &TableAbout {
        &self.about
    }

    fn write(&self, writer: &mut Writer) {
        self.training.write(self.about.outcome.names.len(), writer);
        writer.vector("scores", self.scores.clone());
        writer.vector("resample", self.scheme.clone());
    }

    fn read(
        about: TableAbout,
        _: &Settings,
        graph: &Graph,
        reader: &Reader,
        resample: Option<Resample>,
    ) -> Result<Self> {
        about.outcome.check()?;
        graph.check(about.schema.width(), about.outcome.head())?;
        Density::check(&about)?;
        let has_classes = about.outcome.scoring() == Scoring::Probabilities && graph.terms.is_empty();
        let suits =
            |calibration: &ClassCalibration| has_classes && calibration.suits(about.outcome.responses());
        ensure!(
            about.class_calibration.as_ref().is_none_or(suits),
            Format,
            "its calibration does not suit its classes"
        );
        if let Some(scheme) = resample {
            return Ok(Self::new(about, graph, Training::default(), scheme.to_json().into()));
        }
        let training = Training::read(about.outcome.names.len(), reader)?;
        Ok(Self {
            scores: reader.array("scores")?,
            ..Self::new(about, graph, training, reader.array("resample")?)
        })
    }

    fn is_consistent(fit: &Ensemble) -> bool {
        let (about, Training { rows, observed, copies, .. }) = (&fit.data.about, &fit.data.training);
        let classes = about.outcome.classes.as_ref().map(|classes| 0.0..classes.len() as f64);
        about.rows.max(about.ahead_rows) <= MOST_ROWS
            && rows.is_sorted()
            && rows.iter().chain(copies.iter()).all(|&row| (row as usize) < about.rows)
            && classes.is_none_or(|classes| observed.iter().all(|code| classes.contains(code)))
            && fit.members.iter().all(|member| member.oob_rows.iter().all(|&row| (row as usize) < rows.len()))
    }
}
