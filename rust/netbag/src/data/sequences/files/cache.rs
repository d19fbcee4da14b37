//! The cache of some files: one file of records, their offsets, and a footer that says what they came from.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use etcetera::BaseStrategy;
use serde::{Deserialize, Serialize};
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::FileOptions;
use super::input::regular_file;
use super::sink::Sink;
use crate::data::sequences::Notes;
use crate::data::sequences::records::{Extent, Records};
use crate::job::{Job, Monitor, Workers, default_threads};
use crate::store::{FolderLock, io_error};
use crate::{Kind, Result, memory};

/// Raise it when the layout changes, or a reader would make other records of the same file.
const VERSION: u32 = 2;

const EXTENSION: &str = "netbag-cache";
const UNUSED_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);
const LOCK_POLL: Duration = Duration::from_millis(50);

/// Writing is serial, and keeps up with no more parsers than this.
const MOST_THREADS: usize = 8;

/// How much of each end of a file is hashed, to catch a change that its times are too coarse for.
const SAMPLED_BYTES: u64 = 1 << 16;

/// What is known of a file without reading it all.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp {
    path: String,
    bytes: u64,
    hash: u64,
}

impl Stamp {
    fn of(path: &Path) -> Result<Self> {
        let about = regular_file(path)?;
        let attempt = || {
            let mut evidence = format!("{:?}", about.modified()?).into_bytes();
            // Unlike the time of modification, this one is not put back by a copy.
            #[cfg(unix)]
            {
                use std::os::unix::fs::MetadataExt;
                evidence.extend(bytemuck::cast_slice(&[about.ctime(), about.ctime_nsec()]));
            }
            let mut file = File::open(path)?;
            for start in [0, about.len().saturating_sub(SAMPLED_BYTES)] {
                file.seek(SeekFrom::Start(start))?;
                file.by_ref().take(SAMPLED_BYTES).read_to_end(&mut evidence)?;
            }
            let path = fs::canonicalize(path)?.to_string_lossy().into();
            Ok(Self { path, bytes: about.len(), hash: xxh3_64(&evidence) })
        };
        attempt().map_err(|cause| io_error("read", path, &cause))
    }

    fn is_current(&self) -> bool {
        Self::of(Path::new(&self.path)).is_ok_and(|now| now == *self)
    }
}

/// JSON, followed by its length and its hash.
#[derive(Serialize, Deserialize)]
struct Footer {
    stamps: Vec<Stamp>,
    extent: Extent,
    notes: Notes,
}

impl Footer {
    fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let mut bytes = serde_json::to_vec(self)?;
        let seal = [bytes.len() as u64, xxh3_64(&bytes)];
        bytes.extend(bytemuck::cast_slice(&seal));
        Ok(bytes)
    }

    /// The footer of a file that is a whole cache.
    fn of(mut file: &File) -> Option<Self> {
        let mut seal = [0u64; 2];
        let end = file.seek(SeekFrom::End(-(size_of_val(&seal) as i64))).ok()?;
        file.read_exact(bytemuck::cast_slice_mut(&mut seal)).ok()?;
        let start = file.seek(SeekFrom::Start(end.checked_sub(seal[0])?)).ok()?;
        let mut bytes = memory::filled(u32::try_from(seal[0]).ok()? as usize, 0).ok()?;
        file.read_exact(&mut bytes).ok()?;
        let footer: Self = serde_json::from_slice(&bytes).ok()?;
        let offsets = (footer.extent.count as u64).checked_mul(size_of::<u64>() as u64)?;
        (xxh3_64(&bytes) == seal[1] && footer.extent.bytes.checked_add(offsets)? == start).then_some(footer)
    }
}

/// The records of the cache that matches the files and the options, which `build` fills if there is none.
pub fn open(
    options: &FileOptions,
    items: &str,
    job: Job,
    build: impl FnOnce(&Workers, &mut Sink) -> Result<Notes> + Send,
) -> Result<(Records, Notes)> {
    ensure!(options.threads != Some(0), Option, "`threads` must be at least 1");
    let folder = folder_for(options)?;
    job.run(options.threads.unwrap_or_else(default_threads).min(MOST_THREADS), |workers| {
        let stamp_all = || options.path.iter().map(|path| Stamp::of(path)).collect::<Result<Vec<_>>>();
        let stamps = stamp_all()?;
        let sources: Vec<_> = stamps.iter().map(|stamp| &stamp.path).collect();
        let request = json!([VERSION, items, sources, options.formats()?, options]).to_string();
        let path = folder.join(format!("{:016x}.{EXTENSION}", xxh3_64(request.as_bytes())));
        let opened = |(file, footer): (File, Footer)| {
            Ok((Records::on_disk(file, &path, footer.extent)?, footer.notes))
        };
        if let Some(cache) = reuse(&path, &stamps) {
            return opened(cache);
        }
        let _lock = wait_for(&folder, workers.monitor)?;
        // Whoever held the folder may have built this very cache.
        if let Some(cache) = reuse(&path, &stamps) {
            return opened(cache);
        }
        remove_stale(&folder);
        workers.monitor.expect(stamps.iter().map(|stamp| stamp.bytes).sum(), 0);
        let mut sink = Sink::new(&folder, options.skip_bad_lines)?;
        let notes = build(workers, &mut sink)?;
        let notes = Notes { bad_lines: sink.bad_lines.clone(), ..notes };
        if let Some((_, changed)) = stamp_all()?.iter().zip(&stamps).find(|(now, before)| now != before) {
            bail!(Io, "`{}` changed while it was being read", changed.path);
        }
        ensure!(!sink.is_empty(), Data, "{}", nothing_in(&options.path, items, &notes));
        ensure!(
            sink.extent().bytes > 0,
            Data,
            "all the {items} in `{}` are empty",
            options.path[0].display()
        );
        let footer = Footer { stamps, extent: sink.extent(), notes };
        let finished = footer.to_bytes().and_then(|bytes| sink.finish(&bytes, &path));
        opened((finished.map_err(|cause| io_error("write", &path, &cause))?, footer))
    })
}

/// A folder of our own within the one that was named, which may be shared.
fn folder_for(options: &FileOptions) -> Result<PathBuf> {
    let parent = match &options.cache {
        Some(folder) => folder.clone(),
        None => {
            let homeless = |_| error!(Option, "there is no home folder, so `cache` must name a folder");
            etcetera::choose_base_strategy().map_err(homeless)?.cache_dir().join("netbag")
        }
    };
    let parent = std::path::absolute(parent).map_err(|_| error!(Option, "`cache` must name a folder"))?;
    Ok(parent.join("corpora"))
}

fn reuse(path: &Path, stamps: &[Stamp]) -> Option<(File, Footer)> {
    let file = File::open(path).ok()?;
    let footer = Footer::of(&file).filter(|footer| footer.stamps == stamps)?;
    // The time marks its last use. A cache that cannot be written still serves.
    drop(File::options().write(true).open(path).and_then(|file| file.set_modified(SystemTime::now())));
    Some((file, footer))
}

fn wait_for(folder: &Path, monitor: &Monitor) -> Result<FolderLock> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder
        .recursive(true)
        .create(folder)
        .map_err(|cause| io_error("make the cache folder", folder, &cause))?;
    loop {
        match FolderLock::acquire(folder) {
            Err(error) if error.kind == Kind::Busy => monitor.check()?,
            outcome => return outcome,
        }
        std::thread::sleep(LOCK_POLL);
    }
}

/// Removes the caches that are damaged, long unused, or of files that have changed or gone.
fn remove_stale(folder: &Path) {
    let is_wanted = |path: &Path| {
        let file = File::open(path).ok()?;
        let unused = file.metadata().and_then(|about| about.modified()).ok()?.elapsed().unwrap_or_default();
        Some(unused < UNUSED_FOR && Footer::of(&file)?.stamps.iter().all(Stamp::is_current))
    };
    for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if path.extension().is_some_and(|extension| extension == EXTENSION) && is_wanted(&path) != Some(true)
        {
            drop(fs::remove_file(path));
        }
    }
}

fn nothing_in(paths: &[PathBuf], items: &str, notes: &Notes) -> String {
    let others = if paths.len() > 1 { " or the other files" } else { "" };
    let mut message = format!("there are no {items} in `{}`{others}", paths[0].display());
    if notes.too_long > 0 {
        message += &format!("; longer than `max_length`: {}", notes.too_long);
    }
    if let Some(first) = &notes.bad_lines.first {
        message += &format!("; bad lines: {}, the first at {first}", notes.bad_lines.count);
    }
    message
}
