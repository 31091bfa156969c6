//! The hidden folder in which one sink of one job keeps its [markers](super::markers) and its uncommitted parts, and the
//! steps that publish them.

use super::markers::{MarkerFolder, Markers, folder_of};
use super::partition::create_below;
use super::store::{Part, PartStore, Recoverable};
use crate::files::cannot;
use crate::files::paths::names_in;
use crate::permanent;
use millstream_core::checkpoint::Attempt;
use millstream_core::{BoxError, Result};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use tempfile::TempPath;

struct LocalMarkers(PathBuf);

impl MarkerFolder for LocalMarkers {
    fn exists(&self) -> Result<bool> {
        Ok(self.0.exists())
    }

    fn names_starting(&self, prefix: &str) -> Result<Vec<String>> {
        let names = if self.0.exists() { names_in(&self.0)? } else { Vec::new() };
        Ok(names.into_iter().filter(|name| name.starts_with(prefix)).collect())
    }

    fn add(&self, name: &str) -> Result {
        create_folder(&self.0)?;
        let marker = self.0.join(name);
        File::create(&marker).map_err(cannot("create", &marker))?;
        sync_folder(&self.0)
    }

    fn remove(&self, name: &str) -> Result {
        remove(&self.0.join(name))
    }
}

pub struct CommitLog {
    output: PathBuf,
    folder: PathBuf,
    markers: Markers,
}

impl CommitLog {
    pub fn new(output: &Path, owner: u64, attempt: &Attempt) -> CommitLog {
        let (folder, generation) = (output.join(folder_of(owner)), attempt.generation);
        let markers = Markers {
            folder: Box::new(LocalMarkers(folder.clone())),
            output: output.display().to_string(),
            generation,
        };
        CommitLog { output: output.to_owned(), folder, markers }
    }

    fn path_of(&self, part: &Part) -> PathBuf {
        self.folder.join(format!("{}.{}.pending", part.generation, part.name))
    }

    /// Those of `parts` that are still hidden, with their two paths. It fails if one is lost.
    fn unpublished<'a>(&self, checkpoint: u64, parts: &'a [Part]) -> Result<Vec<(&'a Part, PathBuf, PathBuf)>> {
        let is_repeat = self.markers.has_committed(checkpoint)?;
        let mut unpublished = Vec::new();
        for part in parts {
            let (hidden, public) = (self.path_of(part), self.output.join(&part.folder).join(&part.name));
            match (length_of(&hidden)?, length_of(&public)?) {
                (_, Some(length))
                    if part.is_staged || length == part.bytes || (!part.is_complete && length > part.bytes) => {}
                (_, Some(_)) => return Err(permanent(format!("{} exists with other content", public.display()))),
                (Some(length), None) if length >= part.bytes => unpublished.push((part, hidden, public)),
                // Whoever reads the output may have taken the file away. A run commits its own parts only once, and
                // the marker may be another subtask's.
                (None, None) if is_repeat && part.generation < self.markers.generation => {}
                _ => return Err(self.markers.lost(checkpoint, hidden.display())),
            }
        }
        Ok(unpublished)
    }

    /// For a part that is converted, and for one that was open, to which a stale process may still be appending.
    fn publish_copy(&self, part: &Part, hidden: &Path, public: &Path) -> Result {
        let copy = self.folder.join(format!("{}.{}.copy{}", part.generation, part.name, self.markers.generation));
        part.write_final(hidden, &copy)?.sync_all().map_err(cannot("write", &copy))?;
        publish(&copy, public)
    }
}

impl PartStore for CommitLog {
    fn hidden_path(&self, part: &Part) -> Result<PathBuf> {
        Ok(self.path_of(part))
    }

    fn sync(&self, parts: &[Part]) -> Result {
        parts.iter().try_for_each(|part| sync_file(&self.path_of(part))).map_err(|error| self.explain(error))?;
        sync_folder(&self.folder)
    }

    fn commit(&self, checkpoint: u64, parts: &[Part]) -> Result {
        self.markers.check_fence()?;
        let unpublished = self.unpublished(checkpoint, parts)?;
        self.markers.begin_commit(checkpoint)?;
        for (part, hidden, public) in unpublished {
            create_below(&self.output, &part.folder)?;
            match part.is_complete && !part.is_staged {
                true => publish(&hidden, &public)?,
                false => self.publish_copy(part, &hidden, &public).map_err(|error| self.explain(error))?,
            }
        }
        sync_folders_of(parts, &self.output)?;
        parts.iter().try_for_each(|part| remove(&self.path_of(part)))
    }

    /// A newer run deletes the parts of an older one.
    fn explain(&self, error: BoxError) -> BoxError {
        self.markers.check_fence().err().unwrap_or(error)
    }
}

impl Recoverable for CommitLog {
    fn markers(&self) -> &Markers {
        &self.markers
    }

    fn check_parts(&self, checkpoint: u64, parts: &[Part]) -> Result {
        self.unpublished(checkpoint, parts).map(drop)
    }

    fn commit_restored(&self, checkpoint: u64, parts: &[Part]) -> Result {
        self.commit(checkpoint, parts)
    }

    fn discard_leftovers(&self) -> Result {
        let mut leftovers = names_in(&self.folder)?.into_iter().filter(|name| self.markers.is_of_older_run(name));
        leftovers.try_for_each(|name| remove(&self.folder.join(name)))
    }
}

pub fn sync_file(path: &Path) -> Result {
    File::options().append(true).open(path).and_then(|file| file.sync_data()).map_err(cannot("sync", path))
}

/// Renames a file, unless that would replace another.
pub fn publish(hidden: &Path, public: &Path) -> Result {
    let mut file = TempPath::try_from_path(hidden).map_err(cannot("publish", public))?;
    file.disable_cleanup(true);
    file.persist_noclobber(public).map_err(|failure| cannot("publish", public)(failure.error))
}

/// Makes the names of published parts durable.
pub fn sync_folders_of(parts: &[Part], output: &Path) -> Result {
    let folders = BTreeSet::from_iter(parts.iter().map(|part| output.join(&part.folder)));
    // Whoever reads the output may have taken a folder away.
    folders.iter().filter(|folder| folder.exists()).try_for_each(|folder| sync_folder(folder))
}

/// Makes a folder and those above it, so that their names survive a power cut.
pub fn create_folder(folder: &Path) -> Result {
    let missing = Vec::from_iter(folder.ancestors().take_while(|path| !path.as_os_str().is_empty() && !path.exists()));
    fs::create_dir_all(folder).map_err(cannot("create", folder))?;
    let parent_of = |path: &Path| path.parent().filter(|parent| !parent.as_os_str().is_empty()).map(Path::to_owned);
    missing.into_iter().try_for_each(|path| sync_folder(&parent_of(path).unwrap_or_else(|| ".".into())))
}

pub fn sync_folder(folder: &Path) -> Result {
    // Only Unix can open a folder, and only there does a new name need a sync of its own.
    if cfg!(unix) {
        File::open(folder).and_then(|open| open.sync_all()).map_err(cannot("sync", folder))
    } else {
        Ok(())
    }
}

pub fn remove(path: &Path) -> Result {
    unless_missing(fs::remove_file(path)).map(drop).map_err(cannot("delete", path))
}

fn length_of(path: &Path) -> Result<Option<u64>> {
    unless_missing(fs::metadata(path).map(|file| file.len())).map_err(cannot("read", path))
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use millstream_core::checkpoint::CheckpointId;
    use tempfile::TempDir;

    fn attempt(generation: u64, restored: Option<u64>) -> Attempt {
        Attempt::new(generation, restored.map(CheckpointId))
    }

    fn start(output: &TempDir, attempt: Attempt) -> Result<CommitLog> {
        let commit_log = CommitLog::new(output.path(), 7, &attempt);
        commit_log.markers.take_over(&attempt).map(|()| commit_log)
    }

    fn write(commit_log: &CommitLog, name: &str, content: &str) -> Part {
        let part = Part {
            name: name.into(),
            folder: String::new(),
            generation: commit_log.markers.generation,
            bytes: content.len() as u64,
            is_complete: true,
            is_staged: false,
        };
        fs::write(commit_log.path_of(&part), content).unwrap();
        part
    }

    fn visible(output: &TempDir) -> String {
        let mut names = names_in(output.path()).unwrap();
        names.sort();
        names.iter().filter_map(|name| fs::read_to_string(output.path().join(name)).ok()).collect()
    }

    #[test]
    fn a_deleted_part_is_missed_although_another_subtask_has_committed_the_checkpoint() {
        let output = TempDir::new().unwrap();
        let commit_log = start(&output, attempt(1, None)).unwrap();
        let (kept, lost) = (write(&commit_log, "a", "1\n"), write(&commit_log, "b", "2\n"));
        remove(&commit_log.path_of(&lost)).unwrap();
        commit_log.commit(5, &[kept]).unwrap();
        assert!(commit_log.commit(5, &[lost]).unwrap_err().to_string().contains("cut or deleted"));
    }

    #[test]
    fn a_commit_that_is_killed_after_any_step_is_finished_by_two_restores() {
        for steps in 0..=4 {
            let output = TempDir::new().unwrap();
            let first = start(&output, attempt(1, None)).unwrap();
            let parts = [write(&first, "a", "1\n"), write(&first, "b", "2\n")];
            write(&first, "c", "not in the checkpoint\n");
            let paths = |index: usize| (first.path_of(&parts[index]), output.path().join(&parts[index].name));
            for step in 0..steps {
                match step {
                    0 => first.markers.begin_commit(5).unwrap(),
                    1 => publish(&paths(0).0, &paths(0).1).unwrap(),
                    // Where a rename cannot refuse to overwrite, it is a link and an unlink.
                    2 => fs::hard_link(paths(1).0, paths(1).1).unwrap(),
                    _ => remove(&paths(1).0).unwrap(),
                }
            }
            for generation in [2, 3] {
                let next = start(&output, attempt(generation, Some(5))).unwrap();
                next.commit(5, &parts).unwrap();
                next.discard_leftovers().unwrap();
                assert_eq!(visible(&output), "1\n2\n");
                assert!(!names_in(&next.folder).unwrap().iter().any(|name| name.ends_with(".pending")));
            }
        }
    }

    #[test]
    fn a_part_that_was_open_is_published_up_to_the_checkpoint_whatever_its_writer_does_later() {
        let output = TempDir::new().unwrap();
        let first = start(&output, attempt(1, None)).unwrap();
        let part = Part { bytes: 2, is_complete: false, ..write(&first, "a", "1\n2\n") };
        let mut stale = File::options().append(true).open(first.path_of(&part)).unwrap();
        start(&output, attempt(2, Some(5))).unwrap().commit(5, &[part]).unwrap();
        io::Write::write_all(&mut stale, b"3\n").unwrap();
        assert_eq!(visible(&output), "1\n");
    }

    #[test]
    fn a_run_that_wakes_after_its_successor_started_cannot_commit() {
        let output = TempDir::new().unwrap();
        let stale = start(&output, attempt(1, None)).unwrap();
        let part = write(&stale, "a", "1\n");
        start(&output, attempt(2, None)).unwrap();
        assert!(stale.commit(1, &[part]).unwrap_err().to_string().contains("a newer run"));
        assert_eq!(visible(&output), "");
    }

    #[test]
    fn an_older_checkpoint_is_refused_unless_repeats_are_allowed() {
        let output = TempDir::new().unwrap();
        let first = start(&output, attempt(1, None)).unwrap();
        first.commit(6, &[write(&first, "a", "1\n")]).unwrap();
        let error = start(&output, attempt(2, Some(5))).err().unwrap().to_string();
        assert!(error.contains("holds output of checkpoint 6, so a run from checkpoint 5"), "{error}");
        first.commit(7, &[write(&first, "b", "2\n")]).unwrap();

        let mut repeating = attempt(2, Some(5));
        repeating.allow_repeated_output = true;
        start(&output, repeating).unwrap();
        start(&output, attempt(3, Some(5))).unwrap();
        assert_eq!(visible(&output), "1\n2\n");
    }

    #[test]
    fn a_part_that_is_lost_or_whose_name_is_taken_is_an_error_every_time() {
        let output = TempDir::new().unwrap();
        let commit_log = start(&output, attempt(1, None)).unwrap();
        let (lost, blocked) = ([write(&commit_log, "a", "1\n")], [write(&commit_log, "b", "2\n")]);
        remove(&commit_log.path_of(&lost[0])).unwrap();
        fs::write(output.path().join("b"), "theirs").unwrap();
        for _ in 0..2 {
            assert!(commit_log.commit(1, &lost).unwrap_err().to_string().contains("cut or deleted"));
            assert!(commit_log.commit(1, &blocked).unwrap_err().to_string().contains("exists with other content"));
        }
        assert!(publish(&commit_log.path_of(&blocked[0]), &output.path().join("b")).is_err());
        assert_eq!(visible(&output), "theirs");
    }
}
