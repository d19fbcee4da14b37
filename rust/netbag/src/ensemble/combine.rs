//! Adding members to an ensemble, and joining ensembles.

use std::collections::BTreeSet;

use super::prepare::{self, Prepared};
use super::workshop::Workshop;
use super::{Ensemble, NewRows};
use crate::config::{Control, Keep, Options};
use crate::data::Dataset;
use crate::job::{FloatMode, Job};
use crate::resample::Resample;
use crate::rng::MemberId;
use crate::train::Checkpoint;
use crate::{Result, memory};

impl Ensemble {
    /// A copy that shares this one's arrays.
    fn share(&self) -> Result<Self> {
        let members = memory::collect(self.members.iter().cloned())?;
        Ok(Self {
            members,
            host: self.host.clone(),
            ..Self::empty(self.about.clone(), self.training.clone())?
        })
    }

    /// Every member that was trained, whether it diverged or not.
    fn trained(&self) -> impl Iterator<Item = MemberId> {
        self.members.iter().map(|member| member.id).chain(self.about.diverged.iter().copied())
    }

    /// The indices of the first `times` members that this ensemble lacks.
    pub fn lacking(&self, times: usize) -> Result<Vec<u64>> {
        Options::check_times(times)?;
        Options::check_total(self.trained().count() + times)?;
        let (first, trained) = (self.about.first, BTreeSet::from_iter(self.trained()));
        memory::collect(
            (first.index..).filter(|&index| !trained.contains(&MemberId { index, ..first })).take(times),
        )
    }

    /// An ensemble of the same data and options with no members, which grows from this index on.
    pub fn emptied(&self, index: u64) -> Result<Self> {
        let mut about = self.about.clone();
        (about.first.index, about.diverged) = (index, Vec::new());
        Ok(Self { host: self.host.clone(), ..Self::empty(about, self.training.clone())? })
    }

    /// A new ensemble with `times` more members: the first that this one lacks, so that it also fills
    /// the gaps that an interrupt left. `data` and `ahead` must be those of the fit.
    pub fn grow(
        &self,
        data: &Dataset,
        ahead: Option<NewRows>,
        times: usize,
        control: &Control,
        job: Job,
    ) -> Result<Self> {
        control.check()?;
        let indices = self.lacking(times)?;
        let identity = &self.about.identity;
        let keep = self.keep_for_growing(control)?;
        let grown = job.run(control.threads(), |crew| {
            let prepared = Prepared::again(self, data, crew)?;
            let (ahead, hash) = ahead
                .map(|rows| prepare::ahead(rows, &identity.schema, &identity.outcome, crew))
                .transpose()?
                .unzip();
            ensure!(
                hash.unwrap_or(0) == identity.ahead_hash,
                Data,
                "{}",
                if identity.keep == Keep::Predictions {
                    "growing needs the same rows to predict as the fit had"
                } else {
                    "this fit took no rows to predict"
                }
            );
            let resample: Resample = serde_json::from_slice(&self.training.resample)
                .map_err(|cause| error!(Format, "the resampling scheme cannot be read: {cause}"))?;
            resample.check()?;

            let (mut grown, workshop) =
                (self.share()?, Workshop { prepared, ahead, resample: &resample, control, crew });
            grown.about.identity.keep = keep;
            let (mut plan, mut checkpoint) = (workshop.plan(self, times)?, Checkpoint::open(control)?);
            if let Some(checkpoint) = &mut checkpoint {
                checkpoint.adopt(&mut grown.about, &mut plan, true)?;
            }
            crew.monitor.expect(workshop.units(self, times), times as u64);
            workshop.add_members(&mut grown, indices, &plan, checkpoint)?;
            grown.assess().map(|()| grown)
        });
        memory::return_free_pages();
        grown
    }

    /// Joins fits of the same data and options. Their seeds may differ.
    pub fn merge(parts: &[&Self]) -> Result<Self> {
        let merged = Self::gather(parts, parts.iter().any(|part| part.about.interrupted))?;
        merged.require_members().map(|()| merged)
    }

    /// Joins the parts of one job, which may have no members between them.
    pub fn gather(parts: &[&Self], interrupted: bool) -> Result<Self> {
        let _mode = FloatMode::enter();
        let Some((first, others)) = parts.split_first() else { bail!(Argument, "there are no fits to join") };
        let mut merged = first.share()?;
        let mut trained = BTreeSet::from_iter(first.trained());
        for (place, other) in (2..).zip(others) {
            let other_variance = || {
                merged.about.has_other_variance(&other.about).then(|| "options (`pilot_variance`)".to_owned())
            };
            if let Some(difference) =
                first.about.identity.difference(&other.about.identity).or_else(other_variance)
            {
                bail!(Argument, "fit {place} has other {difference} than fit 1, so they cannot be joined");
            }
            if let Some(MemberId { seed, index }) = other.trained().find(|&id| !trained.insert(id)) {
                bail!(
                    Argument,
                    "fit {place} repeats member {} of seed {}: use another `seed` or `first_member`",
                    index + 1,
                    seed as i64
                );
            }
            if other.about.first.seed == merged.about.first.seed {
                merged.about.first = merged.about.first.min(other.about.first);
            }
            Options::check_total(trained.len())?;
            merged.about.variance_is_given |= other.about.variance_is_given;
            merged.about.outcome_seen_by =
                merged.about.outcome_seen_by.or(other.about.outcome_seen_by.clone());
            merged.about.diverged.extend(&other.about.diverged);
            memory::reserve(&mut merged.members, other.members.len())?;
            merged.members.extend(other.members.iter().cloned());
        }
        merged.take_in(Vec::new());
        merged.about.interrupted = interrupted;
        merged.assess().map(|()| merged)
    }
}
