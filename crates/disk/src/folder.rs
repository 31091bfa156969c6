//! The folder of one attempt's runs in one process.
//!
//! Beside it lies a file that the process keeps locked. The system releases a lock however a process ends, so a later
//! run can tell the folders of dead runs from those of live ones, and deletes them.

use millstream_core::Result;
use std::fs::{self, DirBuilder, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

const PREFIX: &str = "millstream-state-";
const LOCK_EXTENSION: &str = "lock";

/// It is deleted when it is dropped. Any thread may use it.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    _lock: File,
    files_named: AtomicU64,
    /// The file operation that is to fail, counted down.
    #[cfg(test)]
    pub(crate) operations_until_fault: std::sync::atomic::AtomicI64,
}

impl Folder {
    /// Makes a new folder in `parent`, and deletes those that dead runs have left there.
    pub fn create(parent: &Path) -> Result<Folder> {
        let path = parent.join(format!("{PREFIX}{:016x}", RandomState::new().hash_one(0)));
        let lock = fs::create_dir_all(parent).and_then(|()| File::create_new(path.with_extension(LOCK_EXTENSION)));
        let lock = lock.and_then(|lock| lock.lock().map(|()| lock));
        let lock = lock.map_err(|error| format!("cannot keep state in {}: {error}", parent.display()))?;
        delete_abandoned(parent);
        Ok(Folder {
            path,
            _lock: lock,
            files_named: AtomicU64::new(0),
            #[cfg(test)]
            operations_until_fault: i64::MAX.into(),
        })
    }

    /// A path that no file has. The folder is made if it is missing, as it is at first and after someone has deleted it.
    pub(crate) fn new_path(&self) -> Result<PathBuf> {
        let path = self.path.join(format!("run-{}", self.files_named.fetch_add(1, Ordering::Relaxed)));
        let mut folder = DirBuilder::new();
        // The default parent is open to all users of the machine.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        self.attempt("create", &path, || folder.recursive(true).create(&self.path))?;
        Ok(path)
    }

    /// Every operation on a file of state goes through here, which names the file in its error.
    #[inline]
    pub(crate) fn attempt<T>(&self, verb: &str, path: &Path, operation: impl FnOnce() -> io::Result<T>) -> Result<T> {
        #[cfg(test)]
        let operation = || match self.operations_until_fault.fetch_sub(1, Ordering::Relaxed) {
            0 => Err(io::ErrorKind::StorageFull.into()),
            _ => operation(),
        };
        operation().map_err(|error| format!("cannot {verb} the state file {}: {error}", path.display()).into())
    }
}

/// What cannot be deleted belongs to another user, or is left for the next run.
fn delete_abandoned(parent: &Path) {
    for lock in fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let id = lock.file_stem().and_then(|stem| stem.to_str()?.strip_prefix(PREFIX));
        let is_ours = id.is_some_and(|id| id.len() == 16 && u64::from_str_radix(id, 16).is_ok())
            && lock.extension().is_some_and(|extension| extension == LOCK_EXTENSION)
            && lock.is_file();
        if is_ours && File::open(&lock).is_ok_and(|file| file.try_lock().is_ok()) {
            delete(&lock.with_extension(""));
        }
    }
}

fn delete(folder: &Path) {
    if fs::remove_dir_all(folder).is_ok() || !folder.exists() {
        let _ = fs::remove_file(folder.with_extension(LOCK_EXTENSION));
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        delete(&self.path);
    }
}
