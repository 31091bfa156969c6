//! The hidden folder of a writer in a job without checkpoints.
//!
//! The writer holds a lock on a file in it. The system releases that however the process ends, so a later run can tell
//! the folder of a job that was killed from that of one which is still writing.

use super::commit_log::{Part, publish, sync_folders_of};
use super::partition::create_below;
use crate::files::cannot;
use millstream_core::Result;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

const PREFIX: &str = ".millstream-run-";
const LOCK: &str = "lock";

/// Dropping it deletes what has not been published.
pub struct Staging {
    output: PathBuf,
    folder: PathBuf,
    _lock: File,
}

impl Staging {
    pub fn create(output: &Path, writer: &str) -> Result<Staging> {
        let folder = output.join(format!("{PREFIX}{writer}"));
        let create = || -> io::Result<File> {
            fs::create_dir(&folder)?;
            let unlocked = folder.join("unlocked");
            let file = File::create_new(&unlocked)?;
            // Where the file system has no locks, the folder is never taken for abandoned.
            if file.try_lock().is_ok() {
                fs::rename(unlocked, folder.join(LOCK))?;
            }
            Ok(file)
        };
        let _lock = create().map_err(cannot("create", &folder))?;
        Ok(Staging { output: output.to_owned(), folder, _lock })
    }

    pub fn hidden_path(&self, part: &Part) -> PathBuf {
        self.folder.join(format!("{}.pending", part.name))
    }

    pub fn publish(&self, parts: &[Part]) -> Result {
        for part in parts {
            create_below(&self.output, &part.folder)?;
            publish(&self.hidden_path(part), &self.output.join(&part.folder).join(&part.name))?;
        }
        sync_folders_of(parts, &self.output)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // What cannot be deleted now is found by the next run.
        let _ = fs::remove_dir_all(&self.folder);
    }
}

/// Deletes the unpublished parts of jobs that were killed.
pub fn discard_abandoned(output: &Path) -> Result {
    let entries = fs::read_dir(output).into_iter().flatten().flatten();
    for folder in
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)).map(|entry| entry.path())
    {
        if File::options().write(true).open(folder.join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok()) {
            let ignore_missing =
                |error: io::Error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) };
            fs::remove_dir_all(&folder).or_else(ignore_missing).map_err(cannot("delete", &folder))?;
        }
    }
    Ok(())
}
