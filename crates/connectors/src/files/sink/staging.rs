//! A hidden folder of one writer, for parts that no later run needs: those of a job without checkpoints, and the local
//! copies of those that go to S3.
//!
//! The writer holds a lock on a file in it. The system releases that however the process ends, so a later run can tell
//! the folder of a job that was killed from that of one which is still writing.

use super::commit_log::{publish, remove, sync_file, sync_folders_of};
use super::partition::create_below;
use super::store::{Part, PartStore};
use crate::files::cannot;
use crate::lock;
use millstream_core::Result;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

const PREFIX: &str = ".millstream-run-";
const LOCK: &str = "lock";
/// The name of the lock's file until the writer holds it. The folder has nothing else so long.
const UNLOCKED: &str = "unlocked";
const ATTEMPTS_TO_CREATE: usize = 10;

/// Dropping it deletes what has not been published.
pub struct Staging {
    output: PathBuf,
    folder: PathBuf,
    /// None until the folder is made for its first part.
    lock: Mutex<Option<File>>,
}

impl Staging {
    pub fn new(output: &Path, writer: &str) -> Staging {
        Staging { output: output.to_owned(), folder: output.join(format!("{PREFIX}{writer}")), lock: Mutex::new(None) }
    }

    /// Another job that starts may delete the folder while it has no lock yet.
    fn create(&self) -> io::Result<File> {
        for _ in 1..ATTEMPTS_TO_CREATE {
            match self.create_once() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => _ = fs::remove_dir(&self.folder),
                outcome => return outcome,
            }
        }
        self.create_once()
    }

    fn create_once(&self) -> io::Result<File> {
        let mut builder = DirBuilder::new();
        // It may be in the temporary folder that all users share.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(
            &mut builder,
            if self.output == std::env::temp_dir() { 0o700 } else { 0o777 },
        );
        builder.create(&self.folder)?;
        let unlocked = self.folder.join(UNLOCKED);
        let file = File::create_new(&unlocked)?;
        // Where the file system has no locks, the folder is never taken for abandoned.
        fs::rename(unlocked, self.folder.join(if file.try_lock().is_ok() { LOCK } else { "no-lock" }))?;
        Ok(file)
    }

    /// Turns the hidden file of a part into what is to be published, and gives the path of that.
    pub fn finalize(&self, part: &Part) -> Result<PathBuf> {
        let hidden = self.hidden_path(part)?;
        if !part.is_staged {
            return Ok(hidden);
        }
        let converted = hidden.with_extension("converted");
        part.write_final(&hidden, &converted)?;
        remove(&hidden).map(|()| converted)
    }
}

impl PartStore for Staging {
    fn hidden_path(&self, part: &Part) -> Result<PathBuf> {
        if let none @ None = &mut *lock(&self.lock) {
            *none = Some(self.create().map_err(cannot("create", &self.folder))?);
        }
        Ok(self.folder.join(format!("{}.pending", part.name)))
    }

    fn sync(&self, parts: &[Part]) -> Result {
        parts.iter().filter(|part| !part.is_staged).try_for_each(|part| sync_file(&self.hidden_path(part)?))
    }

    fn commit(&self, _: u64, parts: &[Part]) -> Result {
        for part in parts {
            let hidden = self.finalize(part)?;
            if part.is_staged {
                sync_file(&hidden)?;
            }
            create_below(&self.output, &part.folder)?;
            publish(&hidden, &self.output.join(&part.folder).join(&part.name))?;
        }
        sync_folders_of(parts, &self.output)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // What cannot be deleted now is found by the next run.
        let _ = delete(&self.folder);
    }
}

/// The lock's file goes last, so that a later run still knows the folder if this is cut short.
fn delete(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)?.flatten().filter(|entry| entry.file_name() != LOCK) {
        // `remove_dir_all` reports any that cannot be deleted.
        let _ = fs::remove_file(entry.path());
    }
    fs::remove_dir_all(folder)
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
            delete(&folder).or_else(ignore_missing).map_err(cannot("delete", &folder))?;
        } else {
            // Its writer may have been killed while it made the folder. These fail on one that is in use.
            let _ = fs::remove_file(folder.join(UNLOCKED));
            let _ = fs::remove_dir(&folder);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_discarded_wherever_its_writer_was_killed_and_not_while_it_lives() {
        let output = tempfile::tempdir().unwrap();
        let left: [&[&str]; 5] = [&[], &[UNLOCKED], &[LOCK], &[LOCK, "a.pending"], &["no-lock"]];
        for (writer, files) in left.into_iter().enumerate() {
            let folder = output.path().join(format!("{PREFIX}{writer}"));
            fs::create_dir(&folder).unwrap();
            files.iter().for_each(|name| fs::write(folder.join(name), "").unwrap());
        }
        let living = Staging::new(output.path(), "living");
        let _lock = living.create().unwrap();
        discard_abandoned(output.path()).unwrap();
        let mut kept = Vec::from_iter(fs::read_dir(&output).unwrap().map(|entry| entry.unwrap().file_name()));
        kept.sort();
        assert_eq!(kept, [".millstream-run-4", ".millstream-run-living"]);
    }
}
