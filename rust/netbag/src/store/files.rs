//! Files that are whole or absent, and folders with one user at a time.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;

use crate::memory::{self, Array};
use crate::{Error, Result};

/// Starts the name of a file that is still being written.
pub const UNFINISHED_PREFIX: &str = ".netbag-unfinished-";

/// Without a lock, such a file may be another job's until it has lain untouched this long.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

pub fn io_error(action: &str, path: &Path, cause: &io::Error) -> Error {
    error!(Io, "could not {action} `{}`: {cause}", path.display())
}

/// The bytes in a regular file.
pub fn file_size(path: &Path) -> Result<usize> {
    let about = fs::metadata(path).map_err(|cause| io_error("read", path, &cause))?;
    // A pipe or a device could block, or never end.
    ensure!(about.is_file(), Io, "could not read `{}`: it is not a regular file", path.display());
    Ok(about.len() as usize)
}

pub fn read_file(path: &Path) -> Result<Bytes> {
    let mut bytes = memory::with_capacity(file_size(path)?)?;
    let read = File::open(path).and_then(|mut file| file.read_to_end(&mut bytes));
    read.map_err(|cause| io_error("read", path, &cause))?;
    Ok(Array::from(bytes).into_bytes())
}

/// Writes beside `path` and renames, so that a failure or a kill leaves the old file whole.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let attempt = || {
        // Replacing a file keeps its permissions, and a link keeps pointing at it.
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let old = fs::metadata(&target).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut builder = tempfile::Builder::new();
        let folder = target.parent().unwrap_or(&target);
        let unfinished = builder.prefix(UNFINISHED_PREFIX).make_in(folder, |name| File::create_new(name))?;
        if let Some(old) = old {
            unfinished.as_file().set_permissions(old.permissions())?;
        }
        let mut buffered = BufWriter::new(unfinished.as_file());
        write(&mut buffered)?;
        buffered.into_inner()?.sync_all()?;
        unfinished.persist(&target).map(drop).map_err(|failure| failure.error)
    };
    attempt().map_err(|cause| io_error("write", path, &cause))
}

/// Holds a folder for one job. The system lets go of it when the process dies.
pub struct FolderLock(File);

impl FolderLock {
    /// Creates the folder if need be, and removes what a killed job left half written.
    pub fn acquire(folder: &Path) -> Result<Self> {
        let failed = |cause| io_error("use the folder", folder, &cause);
        fs::create_dir_all(folder).map_err(failed)?;
        // Windows will not lock a file that is open for appending alone.
        let file = File::options()
            .create(true)
            .read(true)
            .append(true)
            .open(folder.join("netbag.lock"))
            .map_err(failed)?;
        let is_locked = match file.try_lock() {
            Ok(()) => true,
            Err(TryLockError::WouldBlock) => {
                bail!(Busy, "another fit is using the folder `{}`", folder.display())
            }
            Err(TryLockError::Error(cause)) if has_no_locks(&cause) => false,
            Err(TryLockError::Error(cause)) => return Err(failed(cause)),
        };
        for entry in fs::read_dir(folder).map_err(failed)?.flatten() {
            let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
            let is_unfinished = entry.file_name().to_string_lossy().starts_with(UNFINISHED_PREFIX);
            if is_unfinished && (is_locked || age().is_some_and(|age| age > ABANDONED_AFTER)) {
                fs::remove_file(entry.path()).map_err(failed)?;
            }
        }
        Ok(Self(file))
    }
}

/// Lustre and NFS may be mounted without locks. Every write is atomic, so a job is still safe there.
fn has_no_locks(cause: &io::Error) -> bool {
    cause.kind() == io::ErrorKind::Unsupported || (cfg!(unix) && cause.raw_os_error() == Some(libc::ENOLCK))
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        // Closing alone would leave the lock with any child forked meanwhile.
        let _ = self.0.unlock();
    }
}
