//! A folder from which a fit can go on after it was stopped or killed.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::{Member, Plan, Saving, Widths};
use crate::Result;
use crate::config::Control;
use crate::engine::Engine;
use crate::error::name_of;
use crate::rng::MemberId;
use crate::store::{Contents, FolderLock, Reader, Writer, io_error};

const MANIFEST: &str = "checkpoint.safetensors";

/// What a fit must say of itself to own a folder.
pub trait Claim {
    /// Its options and its data.
    type Identity: Clone + Serialize + DeserializeOwned;

    fn identity(&self) -> &Self::Identity;

    /// In words, what sets `other` apart, if anything does.
    fn difference(&self, other: &Self::Identity) -> Option<String>;

    fn data_hash(&self) -> u64;

    /// The seed, and a density network's held variance.
    fn draws(&self) -> (u64, Option<f64>);

    fn repeat_draws(&mut self, draws: (u64, Option<f64>));
}

/// The fit that a folder belongs to.
#[derive(Serialize, Deserialize)]
struct Manifest<I> {
    identity: I,
    seed: u64,
    held_variance: Option<f64>,
    engine: Engine,
    /// The torch engine's bits depend on these three.
    threads_in_step: usize,
    piece_rows: usize,
    recompute: bool,
}

/// Ties a member's file to its fit, in case the file was copied from another folder.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp {
    member: MemberId,
    data_hash: u64,
}

pub struct Checkpoint<'a> {
    folder: &'a Path,
    control: &'a Control,
    /// Whether the manifest is already there.
    resumed: bool,
    data_hash: u64,
    _lock: FolderLock,
}

impl<'a> Checkpoint<'a> {
    pub fn open(control: &'a Control) -> Result<Option<Self>> {
        let Some(folder) = control.checkpoint.as_deref() else { return Ok(None) };
        let _lock = FolderLock::acquire(folder)?;
        Ok(Some(Self { folder, control, resumed: folder.join(MANIFEST).exists(), data_hash: 0, _lock }))
    }

    /// The options and data of the fit that the folder belongs to, if it belongs to one.
    pub fn stored_identity<I: DeserializeOwned>(control: &Control) -> Result<Option<I>> {
        let path =
            control.checkpoint.as_ref().map(|folder| folder.join(MANIFEST)).filter(|path| path.exists());
        let identity = |_, saved: Manifest<I>| Ok(saved.identity);
        path.map(|path| Reader::load(&path, Contents::Checkpoint, identity)).transpose()
    }

    /// The seed of the fit that the folder belongs to, if it belongs to one.
    pub fn seed(&self) -> Result<Option<u64>> {
        let seed = |_, saved: Manifest<IgnoredAny>| Ok(saved.seed);
        self.resumed
            .then(|| Reader::load(&self.folder.join(MANIFEST), Contents::Checkpoint, seed))
            .transpose()
    }

    /// Checks that the folder belongs to this fit, and takes from it what a resumed fit must repeat:
    /// the seed unless one was given, the pilot's result, and the torch engine's threads and pieces.
    pub fn adopt<C: Claim>(&mut self, about: &mut C, plan: &mut Plan, seed_given: bool) -> Result<()> {
        let folder = self.folder.display();
        self.data_hash = about.data_hash();
        if !self.resumed {
            let mut entries = std::fs::read_dir(self.folder)
                .map_err(|cause| io_error("read", self.folder, &cause))?
                .flatten();
            let orphaned = entries.any(|entry| {
                ["finished-", "running-"]
                    .iter()
                    .any(|kind| entry.file_name().to_string_lossy().starts_with(kind))
            });
            ensure!(
                !orphaned,
                Format,
                "the checkpoint `{folder}` has members but no `{MANIFEST}`, so they cannot be trusted: use another folder"
            );
            return Ok(());
        }
        let saved = Reader::load(
            &self.folder.join(MANIFEST),
            Contents::Checkpoint,
            |_, saved: Manifest<C::Identity>| Ok(saved),
        )?;
        let (seed, held_variance) = about.draws();
        let others = [
            ("options (`seed`)".to_owned(), seed_given && saved.seed != seed),
            (
                "options (`pilot_variance`)".to_owned(),
                held_variance.is_some() && held_variance != saved.held_variance,
            ),
            (format!("options (`engine` was \"{}\")", name_of(&saved.engine)), saved.engine != plan.engine),
        ];
        let difference = about
            .difference(&saved.identity)
            .or_else(|| others.into_iter().find(|other| other.1).map(|other| other.0));
        if let Some(difference) = difference {
            bail!(
                Option,
                "the `checkpoint` `{folder}` belongs to a fit with other {difference}: repeat that call, or use another folder"
            );
        }
        about.repeat_draws((saved.seed, saved.held_variance));
        if plan.engine == Engine::Torch {
            plan.spec.threads = saved.threads_in_step.max(1);
            plan.spec.recompute |= saved.recompute;
            plan.piece_rows = plan.piece_rows.min(saved.piece_rows.max(1));
        }
        Ok(())
    }

    /// Claims the folder for this fit.
    pub fn begin(&self, about: &impl Claim, plan: &Plan) -> Result<()> {
        if self.resumed {
            return Ok(());
        }
        let (seed, held_variance) = about.draws();
        let manifest = Manifest {
            identity: about.identity().clone(),
            seed,
            held_variance,
            engine: plan.engine,
            threads_in_step: plan.spec.threads,
            piece_rows: plan.piece_rows,
            recompute: plan.recompute,
        };
        Writer::new(Contents::Checkpoint, &manifest).save(&self.folder.join(MANIFEST))
    }

    fn path(&self, kind: &str, id: MemberId) -> PathBuf {
        self.folder.join(format!("{kind}-{:06}.safetensors", id.index + 1))
    }

    pub fn saving(&self, id: MemberId) -> Saving {
        Saving {
            path: self.path("running", id),
            interval: Duration::try_from_secs_f64(self.control.checkpoint_seconds()).unwrap_or(Duration::MAX),
            steps: self.control.checkpoint_steps.map_or(u64::MAX, |steps| steps.get() as u64),
        }
    }

    /// A member that has finished before. The inner None is one that diverged.
    pub fn finished(&self, id: MemberId, widths: Widths) -> Result<Option<Option<Member>>> {
        let path = self.path("finished", id);
        if !path.exists() {
            return Ok(None);
        }
        let member = Reader::load(&path, Contents::Member, |reader, stamp: Stamp| {
            ensure!(
                stamp == Stamp { member: id, data_hash: self.data_hash },
                Format,
                "it belongs to another fit"
            );
            Ok(Member::read_all(&reader, widths)?.pop())
        })?;
        self.prune(id).map(|()| Some(member))
    }

    pub fn finish(&self, id: MemberId, member: Option<&Member>, widths: Widths) -> Result<()> {
        let mut writer = Writer::new(Contents::Member, &Stamp { member: id, data_hash: self.data_hash });
        Member::write_all(member.map_or(&[], std::slice::from_ref), widths, &mut writer)?;
        writer.save(&self.path("finished", id))?;
        self.prune(id)
    }

    fn prune(&self, id: MemberId) -> Result<()> {
        let running = self.path("running", id);
        if running.exists() {
            std::fs::remove_file(&running).map_err(|cause| io_error("remove", &running, &cause))
        } else {
            Ok(())
        }
    }
}
