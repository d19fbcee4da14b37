//! A folder from which a fit can go on after it was stopped or killed.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::file::Read;
use super::members::Begun;
use super::{Data, Fit, folder};
use crate::config::{Control, EngineChoice, Options};
use crate::engine::Engine;
use crate::error::name_of;
use crate::job::Workers;
use crate::resample::Resample;
use crate::rng::MemberId;
use crate::store::{Contents, FolderLock, Reader, Writer, io_error};
use crate::train::{Member, Plan, Saving, Widths};
use crate::{Error, Result, migrate};

const MANIFEST: &str = "checkpoint.safetensors";

/// The fit that a folder belongs to, without its members, and how it was run.
#[derive(Serialize, Deserialize)]
struct Manifest<F> {
    fit: F,
    /// Version 1 did not record this, and has its scheme here for want of tensors.
    times: Option<usize>,
    resample: Option<Resample>,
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
    /// What the folder's manifest says, once that has been read.
    stored: Option<Manifest<()>>,
    _lock: FolderLock,
}

impl<'a> Checkpoint<'a> {
    pub fn open(control: &'a Control) -> Result<Option<Self>> {
        let Some(folder) = control.checkpoint.as_deref() else { return Ok(None) };
        Ok(Some(Self { folder, control, stored: None, _lock: FolderLock::acquire(folder)? }))
    }

    fn refusal(&self, difference: &str) -> Error {
        let folder = self.folder.display();
        error!(
            Option,
            "the `checkpoint` `{folder}` belongs to a fit with other {difference}: repeat that call, or use another folder"
        )
    }

    /// The fit that the folder belongs to, if it belongs to one.
    fn stored_fit<D: Data>(&mut self, options: &Options) -> Result<Option<Fit<D>>> {
        let path = self.folder.join(MANIFEST);
        if !path.exists() {
            let entries =
                std::fs::read_dir(self.folder).map_err(|cause| io_error("read", self.folder, &cause))?;
            let mut names = entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
            ensure!(
                !names.any(|name| name.starts_with("finished-") || name.starts_with("running-")),
                Format,
                "the checkpoint `{}` has members but no `{MANIFEST}`, so they cannot be trusted: use another folder",
                self.folder.display()
            );
            return Ok(None);
        }
        let upgrade = |old, _: &Reader| migrate::checkpoint(old, options);
        Reader::load_upgraded(
            &path,
            Contents::Checkpoint,
            &upgrade,
            |reader, manifest: Manifest<Read<D::About>>| {
                let Manifest { fit, times, resample, engine, threads_in_step, piece_rows, recompute } =
                    manifest;
                self.stored = Some(Manifest {
                    fit: (),
                    times,
                    resample: None,
                    engine,
                    threads_in_step,
                    piece_rows,
                    recompute,
                });
                Fit::without_members(fit, &reader, resample).map(Some)
            },
        )
    }

    /// The stored fit with its input, and the members that it is to get. What the options leave out is as it was stored.
    pub fn resume<'i, D: Data>(
        &mut self,
        input: D::Input<'i>,
        options: &Options,
        workers: &Workers,
    ) -> Result<Option<Begun<'i, D>>> {
        let Some(mut fit) = self.stored_fit::<D>(options)? else { return Ok(None) };
        let keep = options.control.keep.clone().map(folder::absolute).transpose()?;
        let others = [
            ("seed", options.seed.is_some_and(|seed| seed as u64 != fit.about.first.seed)),
            ("keep", keep.is_some_and(|keep| keep != fit.about.keep)),
        ];
        let other = others.iter().find(|other| other.1).map(|other| format!("options (`{}`)", other.0));
        if let Some(difference) =
            fit.about.settings.conflict(options).or_else(|| fit.data.conflict(options)).or(other)
        {
            return Err(self.refusal(&difference));
        }
        let prepared = D::prepare(&mut fit, input, workers)?.map_err(|_| self.refusal("data"))?;
        let mut times =
            self.stored.as_ref().and_then(|stored| stored.times).unwrap_or(fit.data.usual_members()[1]);
        (fit.about.first.index, times) = options.members(fit.about.first.index, times)?;
        Ok(Some((fit, prepared, times)))
    }

    /// For a fit that is to grow: checks that the folder is new, or belongs to it.
    pub fn check_is_of<D: Data>(&mut self, fit: &Fit<D>) -> Result<()> {
        let Some(mut stored) =
            self.stored_fit::<D>(&Options { resample: fit.data.scheme().ok(), ..Options::default() })?
        else {
            return Ok(());
        };
        let seed = (stored.about.first.seed != fit.about.first.seed).then(|| "options (`seed`)".to_owned());
        seed.or_else(|| stored.admit(fit)).map_or(Ok(()), |difference| Err(self.refusal(&difference)))
    }

    /// A control that leaves the engine open gets that of the stored fit.
    pub fn engine_choice(&self, control: &Control) -> EngineChoice {
        match (control.engine, self.stored.as_ref().map(|stored| stored.engine)) {
            (EngineChoice::Auto, Some(Engine::Torch)) => EngineChoice::Torch,
            (choice, _) => choice,
        }
    }

    /// Takes from a stored fit what a resumed one must repeat: the engine, and the torch engine's threads and micro-batches.
    pub fn follow(&self, plan: &mut Plan) -> Result<()> {
        let Some(stored) = &self.stored else { return Ok(()) };
        if stored.engine != plan.engine {
            return Err(self.refusal(&format!("options (`engine` was \"{}\")", name_of(&stored.engine))));
        }
        if plan.engine == Engine::Torch {
            plan.spec.threads = stored.threads_in_step.max(1);
            plan.spec.recompute |= stored.recompute;
            plan.piece_rows = plan.piece_rows.min(stored.piece_rows.max(1));
        }
        Ok(())
    }

    /// Makes the folder this fit's, or records that the fit now has another number of members.
    pub fn write_manifest<D: Data>(&self, fit: &Fit<D>, times: usize, plan: &Plan) -> Result<()> {
        let times = Some(fit.members.len() + fit.about.diverged.len() + times);
        if self.stored.as_ref().is_some_and(|stored| stored.times == times) {
            return Ok(());
        }
        let emptied = fit.emptied(fit.about.first.index);
        let manifest = Manifest {
            fit: emptied.written(),
            times,
            resample: None,
            engine: plan.engine,
            threads_in_step: plan.spec.threads,
            piece_rows: plan.piece_rows,
            recompute: plan.spec.recompute,
        };
        let mut writer = Writer::new(Contents::Checkpoint, &manifest);
        fit.data.write(&mut writer);
        writer.save(&self.folder.join(MANIFEST))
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
    pub fn finished(&self, id: MemberId, data_hash: u64, widths: Widths) -> Result<Option<Option<Member>>> {
        let path = self.path("finished", id);
        if !path.exists() {
            return Ok(None);
        }
        let member = Reader::load(&path, Contents::Member, |reader, stamp: Stamp| {
            ensure!(stamp == Stamp { member: id, data_hash }, Format, "it belongs to another fit");
            Ok(Member::read_all(&reader, widths)?.pop())
        })?;
        self.prune(id).map(|()| Some(member))
    }

    pub fn finish(
        &self,
        id: MemberId,
        data_hash: u64,
        member: Option<&Member>,
        widths: Widths,
    ) -> Result<()> {
        let mut writer = Writer::new(Contents::Member, &Stamp { member: id, data_hash });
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
