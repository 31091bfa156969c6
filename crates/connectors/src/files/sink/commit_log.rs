//! The hidden folder in which one sink of one job keeps its uncommitted parts, and the steps that publish them.
//!
//! Beside the parts it holds two kinds of empty file, of which only the highest number counts:
//! `generation-N`, the newest run, and `committed-N`, the newest checkpoint of which any output may be visible.
//! A commit writes its marker and then looks for a newer run; a new run writes its generation and then looks at the
//! marker. So of a stale process and its successor, at least one sees the other. A kill may come between any two steps.

use super::partition::create_below;
use crate::files::cannot;
use crate::files::paths::names_in;
use crate::permanent;
use millstream_core::Result;
use millstream_core::checkpoint::Attempt;
use millstream_runtime::StageContext;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use tempfile::TempPath;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const GENERATION: &str = "generation-";
const COMMITTED: &str = "committed-";

/// A part file, as far as a checkpoint covers it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    /// The name under which it is published.
    pub name: String,
    /// The folder within the output that it goes to.
    #[serde(default)]
    pub folder: String,
    pub generation: u64,
    pub bytes: u64,
    /// If not, its writer went on after `bytes`.
    pub is_complete: bool,
}

#[derive(Clone)]
pub struct CommitLog {
    output: PathBuf,
    folder: PathBuf,
    generation: u64,
}

/// Stands for the job's lineage and the sink's uid, which keeps two sinks of one job apart if they share a folder.
pub fn owner_of(context: &StageContext) -> u64 {
    xxh3_64_with_seed(context.uid().as_bytes(), context.attempt().lineage)
}

impl CommitLog {
    pub fn new(output: &Path, owner: u64, attempt: &Attempt) -> CommitLog {
        let folder = output.join(format!(".millstream-{owner:016x}"));
        CommitLog { output: output.to_owned(), folder, generation: attempt.generation }
    }

    pub fn hidden_path(&self, part: &Part) -> PathBuf {
        self.folder.join(format!("{}.{}.pending", part.generation, part.name))
    }

    /// Whether a run of this job has written to the output folder.
    pub fn exists(&self) -> bool {
        self.folder.exists()
    }

    /// Fails if `take_over` would, and changes nothing.
    pub fn check_take_over(&self, attempt: &Attempt) -> Result {
        if attempt.allow_repeated_output {
            return Ok(());
        }
        self.check_fence()?;
        self.check_nothing_is_newer(attempt.restored_from.map(|id| id.0))
    }

    /// Makes this run the only one that can commit. A run that is refused changes nothing.
    pub fn take_over(&self, attempt: &Attempt) -> Result {
        create_folder(&self.folder)?;
        let restored = attempt.restored_from.map(|id| id.0);
        if attempt.allow_repeated_output {
            if let Some(restored) =
                restored.filter(|&restored| self.highest(COMMITTED).is_ok_and(|at| at > Some(restored)))
            {
                self.mark(COMMITTED, restored)?;
            }
            self.unmark(COMMITTED, |checkpoint| Some(checkpoint) > restored)?;
            self.unmark(GENERATION, |generation| generation > self.generation)?;
        }
        self.check_fence()?;
        self.check_nothing_is_newer(restored)?;
        self.mark(GENERATION, self.generation)?;
        self.check_nothing_is_newer(restored)
    }

    fn check_nothing_is_newer(&self, restored: Option<u64>) -> Result {
        let Some(committed) = self.highest(COMMITTED)?.filter(|&committed| Some(committed) > restored) else {
            return Ok(());
        };
        let start = restored.map_or("the beginning".into(), |checkpoint| format!("checkpoint {checkpoint}"));
        Err(permanent(format!(
            "{} holds output of checkpoint {committed}, so a run from {start} would write some of it again; restore \
             the latest checkpoint, write to another folder, or pass --allow-repeated-output",
            self.output.display()
        )))
    }

    pub fn check_fence(&self) -> Result {
        match self.highest(GENERATION)? {
            Some(newest) if newest > self.generation => Err(permanent(format!(
                "a newer run of this job (generation {newest}; this is {}) has taken over {}",
                self.generation,
                self.output.display()
            ))),
            _ => Ok(()),
        }
    }

    /// Deletes what earlier runs left uncommitted.
    pub fn discard_leftovers(&self) -> Result {
        let is_older = |name: &String| {
            let generation = name.split_once('.').and_then(|(number, _)| number.parse::<u64>().ok());
            generation.is_some_and(|generation| generation < self.generation)
        };
        names_in(&self.folder)?.into_iter().filter(is_older).try_for_each(|name| remove(&self.folder.join(name)))
    }

    /// Makes the names of the parts durable.
    pub fn sync(&self) -> Result {
        sync_folder(&self.folder)
    }

    /// Those of `parts` that are still hidden, with their two paths. It fails if one is lost.
    pub fn unpublished<'a>(&self, checkpoint: u64, parts: &'a [Part]) -> Result<Vec<(&'a Part, PathBuf, PathBuf)>> {
        let is_repeat = self.highest(COMMITTED)? >= Some(checkpoint);
        let mut unpublished = Vec::new();
        for part in parts {
            let (hidden, public) = (self.hidden_path(part), self.output.join(&part.folder).join(&part.name));
            match (length_of(&hidden)?, length_of(&public)?) {
                (_, Some(length)) if length == part.bytes || (!part.is_complete && length > part.bytes) => {}
                (_, Some(_)) => return Err(permanent(format!("{} exists with other content", public.display()))),
                (Some(length), None) if length >= part.bytes => unpublished.push((part, hidden, public)),
                // Whoever reads the output may have taken the file away. A run commits its own parts only once, and
                // the marker may be another subtask's.
                (None, None) if is_repeat && part.generation < self.generation => {}
                (None, None) if !self.exists() => {
                    return Err(permanent(format!(
                        "checkpoint {checkpoint} holds output that may not be committed, and {} does not have it; go on \
                         with the folder that the job wrote to, or give that output up with --drop-state",
                        self.output.display()
                    )));
                }
                _ => return Err(permanent(format!("{} has been cut or deleted before its commit", hidden.display()))),
            }
        }
        Ok(unpublished)
    }

    /// Publishes `parts`, which an earlier call may have done in whole or in part.
    pub fn commit(&self, checkpoint: u64, parts: &[Part]) -> Result {
        self.check_fence()?;
        let unpublished = self.unpublished(checkpoint, parts)?;
        self.mark(COMMITTED, checkpoint)?;
        self.check_fence()?;
        for (part, hidden, public) in unpublished {
            create_below(&self.output, &part.folder)?;
            if part.is_complete { publish(&hidden, &public)? } else { self.publish_start(part, &public)? }
        }
        sync_folders_of(parts, &self.output)?;
        parts.iter().try_for_each(|part| remove(&self.hidden_path(part)))
    }

    /// It is a copy that is published, because a stale process may still be appending to the part itself.
    fn publish_start(&self, part: &Part, public: &Path) -> Result {
        let copy = self.folder.join(format!("{}.{}.copy{}", part.generation, part.name, self.generation));
        let write = || {
            let mut file = File::create(&copy)?;
            io::copy(&mut File::open(self.hidden_path(part))?.take(part.bytes), &mut file)?;
            file.sync_all()
        };
        write().map_err(cannot("write", &copy))?;
        publish(&copy, public)
    }

    fn numbers(&self, kind: &str) -> Result<Vec<u64>> {
        let names = if self.exists() { names_in(&self.folder)? } else { Vec::new() };
        Ok(names.iter().filter_map(|name| name.strip_prefix(kind)?.parse().ok()).collect())
    }

    fn highest(&self, kind: &str) -> Result<Option<u64>> {
        Ok(self.numbers(kind)?.into_iter().max())
    }

    fn mark(&self, kind: &str, number: u64) -> Result {
        let marker = self.folder.join(format!("{kind}{number}"));
        File::create(&marker).map_err(cannot("create", &marker))?;
        self.sync()?;
        // A listing may miss a file that is made or removed meanwhile, so the marker before this one stays.
        let before = self.numbers(kind)?.into_iter().filter(|&other| other < number).max();
        self.unmark(kind, |other| Some(other) < before)
    }

    fn unmark(&self, kind: &str, is_obsolete: impl Fn(u64) -> bool) -> Result {
        let mut obsolete = self.numbers(kind)?.into_iter().filter(|&number| is_obsolete(number));
        obsolete.try_for_each(|number| remove(&self.folder.join(format!("{kind}{number}"))))
    }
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
        commit_log.take_over(&attempt).map(|()| commit_log)
    }

    fn write(commit_log: &CommitLog, name: &str, content: &str) -> Part {
        let part = Part {
            name: name.into(),
            folder: String::new(),
            generation: commit_log.generation,
            bytes: content.len() as u64,
            is_complete: true,
        };
        fs::write(commit_log.hidden_path(&part), content).unwrap();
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
        remove(&commit_log.hidden_path(&lost)).unwrap();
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
            let paths = |index: usize| (first.hidden_path(&parts[index]), output.path().join(&parts[index].name));
            for step in 0..steps {
                match step {
                    0 => first.mark(COMMITTED, 5).unwrap(),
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
        let mut stale = File::options().append(true).open(first.hidden_path(&part)).unwrap();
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
        remove(&commit_log.hidden_path(&lost[0])).unwrap();
        fs::write(output.path().join("b"), "theirs").unwrap();
        for _ in 0..2 {
            assert!(commit_log.commit(1, &lost).unwrap_err().to_string().contains("cut or deleted"));
            assert!(commit_log.commit(1, &blocked).unwrap_err().to_string().contains("exists with other content"));
        }
        assert!(publish(&commit_log.hidden_path(&blocked[0]), &output.path().join("b")).is_err());
        assert_eq!(visible(&output), "theirs");
    }
}
