//! Joining fits, and splitting a job into parts to be joined.

use std::collections::BTreeSet;

use super::{Data, Fit};
use crate::config::Options;
use crate::job::FloatMode;
use crate::rng::MemberId;
use crate::{Result, memory};

impl<D: Data> Fit<D> {
    /// Every member that was trained, whether it diverged or not.
    fn trained(&self) -> impl Iterator<Item = MemberId> {
        self.members.iter().map(|member| member.id).chain(self.about.diverged.iter().copied())
    }

    /// The indices of the first `times` members that this fit lacks.
    pub fn lacking(&self, times: usize) -> Result<Vec<u64>> {
        Options::check_times(times)?;
        let (first, trained) = (self.about.first, BTreeSet::from_iter(self.trained()));
        Options::check_total(trained.len() + times)?;
        memory::collect(
            (first.index..).filter(|&index| !trained.contains(&MemberId { index, ..first })).take(times),
        )
    }

    /// A fit of the same data and options with no members, which grows from this index on.
    pub fn emptied(&self, index: u64) -> Self {
        let mut emptied = self.clone();
        (emptied.about.first.index, emptied.about.diverged, emptied.members) =
            (index, Vec::new(), Vec::new());
        emptied
    }

    /// Takes in what `other` knows of the data, or says in words what keeps their members apart.
    pub(super) fn admit(&mut self, other: &Self) -> Option<String> {
        let (ours, theirs) = (&self.about, &other.about);
        let differences =
            [("data", ours.data_hash != theirs.data_hash), ("options (`keep`)", ours.keep != theirs.keep)];
        (ours.settings.difference(&theirs.settings))
            .or_else(|| {
                differences.iter().find(|difference| difference.1).map(|difference| difference.0.to_owned())
            })
            .or_else(|| self.data.join(&other.data, ours.first.seed == theirs.first.seed))
            .or_else(|| {
                (self.graph != other.graph).then(|| "layers, from another version of netbag,".to_owned())
            })
    }

    /// Joins fits of the same data and options. Their seeds may differ.
    pub fn merge(parts: &[&Self]) -> Result<Self> {
        let merged = Self::gather(parts, parts.iter().any(|part| part.about.interrupted))?;
        merged.require_members().map(|()| merged)
    }

    /// Joins the parts of one job, which may have no members between them.
    pub fn gather(parts: &[&Self], interrupted: bool) -> Result<Self> {
        let _mode = FloatMode::enter();
        let Some((&first, others)) = parts.split_first() else {
            bail!(Argument, "there are no fits to join")
        };
        let (mut merged, mut trained) = (first.clone(), BTreeSet::from_iter(first.trained()));
        for (place, other) in (2..).zip(others) {
            if let Some(difference) = merged.admit(other) {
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
            Options::check_total(trained.len())?;
            if other.about.first.seed == merged.about.first.seed {
                merged.about.first = merged.about.first.min(other.about.first);
            }
            merged.about.diverged.extend(&other.about.diverged);
            memory::reserve(&mut merged.members, other.members.len())?;
            merged.members.extend(other.members.iter().cloned());
        }
        merged.sort_members();
        merged.about.interrupted = interrupted;
        D::after_members(&mut merged, None).map(|()| merged)
    }
}
