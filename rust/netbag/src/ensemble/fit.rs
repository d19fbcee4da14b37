//! From options and data to an ensemble.

use xxhash_rust::xxh3::xxh3_64;

use super::prepare::{self, Prepared};
use super::workshop::{Workshop, held};
use super::{About, Ensemble, Identity, Metrics, NewRows, Training, folder};
use crate::config::{Keep, Members, Options, Size};
use crate::data::{Dataset, Schema, Usable};
use crate::engine::Engine;
use crate::family::{Family, Outcome};
use crate::job::{Crew, Job};
use crate::rng::MemberId;
use crate::train::{Checkpoint, Plan};
use crate::{Result, memory};

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub data: &'a Dataset<'a>,
    pub options: &'a Options,
    /// The rows to predict, when `keep` is "predictions".
    pub ahead: Option<NewRows<'a>>,
    /// Used when neither the options nor a checkpoint give a seed.
    pub default_seed: u64,
    /// The step of the host's preprocessing that made predictors from the outcomes of all rows, if any did.
    pub outcome_seen_by: Option<&'a str>,
}

impl<'a> Request<'a> {
    pub fn new(data: &'a Dataset<'a>, options: &'a Options) -> Self {
        Self { data, options, ahead: None, default_seed: 0, outcome_seen_by: None }
    }
}

pub fn fit(request: Request, job: Job) -> Result<Ensemble> {
    let options = request.options;
    options.control.check()?;
    let fitted = job.run(options.control.threads(), |crew| {
        let stored = Checkpoint::stored_identity(&options.control)?;
        let (mut ensemble, workshop, indices) = set_up(request, stored, crew)?;
        let mut plan = workshop.plan(&ensemble, indices.clone().count())?;
        let mut checkpoint = Checkpoint::open(&options.control)?;
        if let Some(checkpoint) = &mut checkpoint {
            checkpoint.adopt(&mut ensemble.about, &mut plan, options.seed.is_some())?;
        }
        crew.monitor.expect(workshop.units(&ensemble, indices.clone().count()), indices.end - indices.start);
        workshop.hold_variance(&mut ensemble)?;
        workshop.add_members(&mut ensemble, indices.collect(), &plan, checkpoint)?;
        drop(workshop);
        ensemble.require_members()?;
        ensemble.assess().map(|()| ensemble)
    });
    memory::return_free_pages();
    fitted
}

/// The plan that [`fit`] would follow, or the refusal that it would give.
pub fn plan(request: Request, job: Job) -> Result<Plan> {
    request.options.control.check()?;
    job.run(request.options.control.threads(), |crew| {
        let (ensemble, workshop, indices) = set_up(request, None, crew)?;
        workshop.plan(&ensemble, indices.count())
    })
}

/// What [`fit`] has before it trains its first member, and the number of members that it would train.
/// Growing the one by the other gives the same ensemble.
pub fn begin(request: Request, job: Job) -> Result<(Ensemble, usize)> {
    request.options.control.check()?;
    job.run(request.options.control.threads(), |crew| {
        let (mut ensemble, workshop, indices) = set_up(request, None, crew)?;
        workshop.hold_variance(&mut ensemble).map(|()| (ensemble, indices.count()))
    })
}

/// A fit that resumes treats its data as the `stored` one did, whatever the defaults are now.
fn set_up<'a>(
    request: Request<'a>,
    stored: Option<Identity>,
    crew: &'a Crew,
) -> Result<(Ensemble, Workshop<'a>, Members)> {
    let Request { data, options, .. } = request;
    if let Some(network) = options.network.as_ref().filter(|network| network.reads_sequences()) {
        bail!(Option, "`network` is a {}, which reads a source of sequences and not a table", network.kind());
    }
    let given = Usable::of(data)?;
    let resample = options.resample();
    let individuals =
        match resample.draws_rows() && stored.as_ref().is_none_or(|stored| stored.has_individuals) {
            true => given.individuals(data, resample.draws_single_rows(), crew)?,
            false => None,
        };
    let (usable, has_individuals) = (individuals.as_ref().unwrap_or(&given), individuals.is_some());
    let inputs = options.inputs.or(stored.as_ref().map(|stored| stored.settings.inputs));
    let size = Size { rows: usable.rows.len(), predictors: data.x.columns().len() };
    let (settings, indices) = (
        Options { inputs, ..options.clone() }.settings(size, Family::infer(&data.y))?,
        options.members(size)?,
    );
    let mut outcome = Outcome::learn(settings.learning.likelihood.clone(), data, usable)?;
    if let Some(stored) = stored.filter(|stored| stored.outcome.names == outcome.names) {
        (outcome.centre, outcome.scale) = (stored.outcome.centre, stored.outcome.scale);
    }
    let schema = Schema::learn(&data.x, usable, settings.inputs, crew)?;
    let keep = folder::absolute(options.control.keep.clone().unwrap_or_default())?;
    let (ahead, ahead_hash) = match (request.ahead, keep == Keep::Predictions) {
        (Some(_), false) => {
            bail!(Option, "rows to predict are taken at fit time only when `keep` is \"predictions\"")
        }
        (rows, _) => rows.map(|rows| prepare::ahead(rows, &schema, &outcome, crew)).transpose()?.unzip(),
    };
    let prepared = Prepared::new(data, (given, individuals), &schema, &outcome, crew)?;

    let rows = &prepared.usable.rows;
    let mut observed = memory::with_capacity(rows.len() * outcome.names.len())?;
    observed.extend(
        rows.iter()
            .flat_map(|&row| data.y.columns().iter().map(move |column| column.values.get(row as usize))),
    );
    let training = Training {
        rows: memory::collect(rows.iter().copied())?.into(),
        observed: observed.into(),
        weights: memory::collect(prepared.usable.weights.iter().copied())?.into(),
        copies: memory::collect(prepared.usable.copies.as_flattened().iter().copied())?.into(),
        resample: serde_json::to_vec(options.resample()).expect("a scheme has only text keys").into(),
    };
    let about = About {
        resample: options.resample().name().to_owned(),
        missing_outcomes: prepared.usable.missing_outcomes,
        first: MemberId {
            seed: options.seed.map_or(request.default_seed, |seed| seed as u64),
            index: indices.start,
        },
        ahead_warnings: ahead.as_ref().map(|ahead| ahead.warnings.clone()).unwrap_or_default(),
        diverged: Vec::new(),
        interrupted: false,
        engine: Engine::Fused,
        batch_rows: 0,
        held_variance: options
            .pilot_variance
            .map(|variance| variance / outcome.scale[0].powi(2))
            .map(held)
            .transpose()?,
        variance_is_given: options.pilot_variance.is_some(),
        outcome_seen_by: request.outcome_seen_by.map(str::to_owned),
        transformation: None,
        calibration: None,
        metrics: Metrics::default(),
        identity: Identity {
            settings,
            schema,
            outcome,
            rows: data.x.rows(),
            data_hash: prepared.hash,
            has_individuals,
            resample_hash: xxh3_64(&training.resample),
            keep,
            ahead_rows: ahead.as_ref().map_or(0, |ahead| ahead.shifts.len()),
            ahead_hash: ahead_hash.unwrap_or(0),
        },
    };
    let workshop =
        Workshop { prepared, ahead, resample: options.resample(), control: &options.control, crew };
    Ok((Ensemble::empty(about, training)?, workshop, indices))
}
