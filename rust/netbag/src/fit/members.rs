//! Training a fit's members: afresh, from a checkpoint, or to grow it.

use std::sync::Mutex;

use super::checkpoint::Checkpoint;
use super::{Data, Fit, folder};
use crate::config::{Control, Options};
use crate::job::{Job, Workers, lock};
use crate::rng::MemberId;
use crate::train::{Member, Plan, Run, train_members};
use crate::{Kind, Result, memory};

/// A fit with its input, and the number of members that it is to get.
pub(super) type Begun<'a, D> = (Fit<D>, <D as Data>::Prepared<'a>, usize);

/// Runs work that may leave much memory behind.
fn on_pool<T: Send>(
    control: &Control,
    job: Job,
    work: impl FnOnce(&Workers) -> Result<T> + Send,
) -> Result<T> {
    control.check()?;
    let result = job.run(control.threads(), work);
    memory::return_free_pages();
    result
}

impl<D: Data> Fit<D> {
    /// `default_seed` is used when neither the options nor a checkpoint give a seed.
    #[expect(clippy::self_named_constructors, reason = "users know it as `Ensemble::fit`")]
    pub fn fit(input: D::Input<'_>, options: &Options, default_seed: u64, job: Job) -> Result<Self> {
        let control = &options.control;
        on_pool(control, job, |workers| {
            let mut checkpoint = Checkpoint::open(control)?;
            let stored = checkpoint.as_mut().map(|checkpoint| checkpoint.resume(input, options, workers));
            let (mut fit, prepared, times) = match stored.transpose()?.flatten() {
                Some(resumed) => resumed,
                None => Self::set_up(input, options, default_seed, workers)?,
            };
            fit.train(&prepared, times, control, checkpoint, workers)?;
            fit.require_members().map(|()| fit)
        })
    }

    /// The plan that [`Self::fit`] would follow, or the refusal that it would give.
    pub fn plan(input: D::Input<'_>, options: &Options, job: Job) -> Result<Plan> {
        on_pool(&options.control, job, |workers| {
            let (fit, prepared, times) = Self::set_up(input, options, 0, workers)?;
            D::plan(&fit, &prepared, times, &options.control)
        })
    }

    /// What [`Self::fit`] has before it trains its first member, and the number of members that it would train.
    /// Growing the one by the other gives the same fit.
    pub fn begin(
        input: D::Input<'_>,
        options: &Options,
        default_seed: u64,
        job: Job,
    ) -> Result<(Self, usize)> {
        on_pool(&options.control, job, |workers| {
            let (mut fit, prepared, times) = Self::set_up(input, options, default_seed, workers)?;
            D::before_members(&mut fit, &prepared, &options.control, workers).map(|()| (fit, times))
        })
    }

    fn set_up<'a>(
        input: D::Input<'a>,
        options: &Options,
        default_seed: u64,
        workers: &Workers,
    ) -> Result<Begun<'a, D>> {
        let seed = options.seed.map_or(default_seed, |seed| seed as u64);
        let (mut fit, prepared) = D::begin(input, options, seed, workers)?;
        let times;
        (fit.about.first.index, times) = options.members(0, fit.data.usual_members()[0])?;
        Ok((fit, prepared, times))
    }

    /// A new fit with `times` more members: the first that this one lacks, so that it also fills the gaps that an
    /// interrupt left. The input must be that of the fit.
    pub fn grow(&self, input: D::Input<'_>, times: usize, control: &Control, job: Job) -> Result<Self> {
        Options::check_times(times)?;
        self.complete(input, times, control, job)
    }

    /// As [`Self::grow`], also by no members: that works out what joining cannot without the input.
    pub fn complete(&self, input: D::Input<'_>, times: usize, control: &Control, job: Job) -> Result<Self> {
        on_pool(control, job, |workers| {
            let mut grown = self.clone();
            grown.about.keep = self.keep_for_growing(control)?;
            let prepared = D::prepare(&mut grown, input, workers)??;
            let mut checkpoint = Checkpoint::open(control)?;
            checkpoint.as_mut().map(|checkpoint| checkpoint.check_is_of(&grown)).transpose()?;
            match times {
                0 => D::after_members(&mut grown, Some((&prepared, control, workers))),
                _ => grown.train(&prepared, times, control, checkpoint, workers),
            }
            .map(|()| grown)
        })
    }

    fn train(
        &mut self,
        prepared: &D::Prepared<'_>,
        times: usize,
        control: &Control,
        checkpoint: Option<Checkpoint>,
        workers: &Workers,
    ) -> Result<()> {
        let indices = self.lacking(times)?;
        let engine =
            checkpoint.as_ref().map_or(control.engine, |checkpoint| checkpoint.engine_choice(control));
        let control = &Control { engine, ..control.clone() };
        let mut plan = D::plan(self, prepared, times, control)?;
        checkpoint.as_ref().map(|checkpoint| checkpoint.follow(&mut plan)).transpose()?;
        (self.about.engine, self.about.batch_rows, self.about.recompute) =
            (plan.engine, plan.batch_rows, plan.recompute);
        workers.monitor.expect(times as u64 * D::policy(self).units, times as u64);
        D::before_members(self, prepared, control, workers)?;
        checkpoint.as_ref().map(|checkpoint| checkpoint.write_manifest(self, times, &plan)).transpose()?;

        let trained = self
            .add_members(prepared, &indices, &plan, checkpoint.as_ref(), workers)
            .and_then(|()| D::after_members(self, Some((prepared, control, workers))));
        self.about.interrupted = trained.is_err();
        match trained {
            Err(error) if error.kind == Kind::Cancelled && workers.monitor.wants_finished_members() => {
                if self.members.is_empty() { Err(error) } else { D::after_members(self, None) }
            }
            other => other,
        }
    }

    /// Trains the members with these indices, or takes them from the checkpoint. Those that finish before a failure stay.
    pub(crate) fn add_members(
        &mut self,
        prepared: &D::Prepared<'_>,
        indices: &[u64],
        plan: &Plan,
        checkpoint: Option<&Checkpoint>,
        workers: &Workers,
    ) -> Result<()> {
        let (policy, widths) = (D::policy(self), self.widths());
        let (mut finished, mut wanted) =
            (memory::with_capacity(indices.len())?, memory::with_capacity(indices.len())?);
        for id in indices.iter().map(|&index| MemberId { index, ..self.about.first }) {
            match checkpoint
                .map_or(Ok(None), |checkpoint| checkpoint.finished(id, self.about.data_hash, widths))?
            {
                Some(member) => {
                    finished.push((id, member));
                    workers.monitor.advance(policy.units);
                    workers.monitor.member_finished();
                }
                None => wanted.push(id),
            }
        }

        let finished = Mutex::new(finished);
        let deliver = |run: &Run, member: Result<Member>| {
            let member = match member {
                Err(error) if error.kind == Kind::Diverged => None,
                member => Some(folder::put_away(member?, &self.about.keep, &self.graph)?),
            };
            // Where a member may end early, its last running state is worth more than a record that it did.
            let cut_short = run.failure.clone().filter(|failure| failure.kind == Kind::Cancelled);
            let is_final = cut_short.is_none() && (member.is_some() || !policy.keeps_unfinished);
            if let Some(checkpoint) = checkpoint.filter(|_| is_final) {
                checkpoint.finish(run.id, self.about.data_hash, member.as_ref(), widths)?;
            }
            lock(&finished).push((run.id, member));
            cut_short.map_or(Ok(()), Err).map(|()| workers.monitor.member_finished())
        };
        // A stack has fixed members, because their rounding may depend on who is beside them.
        let (groups, queue) = (plan.workers.min(wanted.len()), Mutex::new(wanted.iter()));
        let shares = wanted.chunks(wanted.len().div_ceil(groups.max(1)).max(1));
        let shares = Vec::from_iter(shares.chain(std::iter::repeat(&[][..])).take(groups));
        let trained = workers.each(shares.into_iter(), |share| {
            let mut plan = plan.clone();
            plan.spec.stack = plan.stack.min(share.len()).max(1);
            let (mut own, is_fixed) = (share.iter(), plan.stack > 1);
            let next = || if is_fixed { own.next() } else { lock(&queue).next() };
            let waiting =
                std::iter::from_fn(next).map(|&id| (id, checkpoint.map(|checkpoint| checkpoint.saving(id))));
            train_members(
                D::group(self, prepared, &plan, workers)?.as_mut(),
                policy,
                waiting,
                &deliver,
                workers,
            )
        });
        for (id, member) in std::mem::take(&mut *lock(&finished)) {
            match member {
                Some(member) => self.members.push(member),
                None => self.about.diverged.push(id),
            }
        }
        self.sort_members();
        trained
    }

    pub(super) fn sort_members(&mut self) {
        self.members.sort_unstable_by_key(|member| member.id);
        self.about.diverged.sort_unstable();
    }
}
