//! Restores runs without reading their keys.
//!
//! That is safe only for the program that wrote them. Another may have other types, so it must decode every key before it
//! takes the checkpoint folder over.

use super::cache::Cache;
use super::{Residency, Spill};
use millstream_core::key_files::{KeyFileName, SavedRuns, TableKind};
use millstream_core::key_groups::KeyGroup;
use millstream_core::{Result, Span, TimeDomain};
use millstream_disk::RunFile;
use millstream_runtime::restored::SavedKeys;
use std::collections::hash_map::{Entry, HashMap};
use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};
use std::sync::{Arc, LazyLock};

/// Tells this program's file from that of another build. Without a file, it tells this process from all others.
static PROGRAM: LazyLock<String> = LazyLock::new(|| {
    let file = std::env::current_exe().and_then(std::fs::metadata);
    let build = file.and_then(|file| Ok(format!("{} {:?}", file.len(), file.modified()?)));
    build.unwrap_or_else(|_| RandomState::new().hash_one(0).to_string())
});

/// What the meaning of a store's entries depends on, beside the program.
pub(crate) struct Contents {
    pub table: TableKind,
    /// The names of the types of the key, the state and the timers.
    pub types: &'static str,
    pub has_timers: bool,
    pub time_to_live: Option<(TimeDomain, Span)>,
}

impl Contents {
    /// What [`SavedRuns::writer`] says of runs with these contents that this program writes.
    pub(super) fn writer(&self) -> String {
        let mut hasher = DefaultHasher::new();
        (&*PROGRAM, self.types, self.has_timers, format!("{:?}", self.time_to_live)).hash(&mut hasher);
        format!("{:016x}", hasher.finish())
    }
}

impl Residency {
    pub fn can_adopt(&self, runs: &SavedRuns) -> bool {
        self.has_budget() && runs.writer == self.contents.writer()
    }
}

impl dyn Cache + '_ {
    /// Takes over the runs of every old subtask whose runs it can adopt.
    pub(in crate::store) fn adopt(&mut self, saved: &[SavedKeys]) -> Result {
        let (mine, mut opened) = (KeyGroup::owned_by(self.residency().context.subtask()), HashMap::new());
        for keys in saved {
            let theirs = KeyGroup::owned_by(keys.subtask);
            let overlaps = mine.start < theirs.end && theirs.start < mine.end;
            if let Some(runs) = keys.runs.as_ref().filter(|runs| overlaps && self.residency().can_adopt(runs)) {
                self.begin_spilling()?;
                if let Some(spill) = self.spill() {
                    spill.adopt(keys, runs, &mut opened)?;
                }
            }
        }
        Ok(())
    }
}

impl Spill {
    fn adopt(
        &mut self,
        keys: &SavedKeys,
        saved: &SavedRuns,
        opened: &mut HashMap<KeyFileName, Arc<RunFile>>,
    ) -> Result {
        let mine = KeyGroup::owned_by(self.context.subtask());
        for (run, file) in saved.runs.iter().zip(&keys.files) {
            let groups = run.groups.start.max(mine.start)..run.groups.end.min(mine.end);
            if groups.is_empty() {
                continue;
            }
            if let Entry::Vacant(unopened) = opened.entry(run.file.name) {
                let folder = self.disk.folder();
                // If the file is missing or damaged, reading it gives the error that says what to do.
                let linked = file.local_path().and_then(|path| RunFile::link(folder, &path, run.file.digest).ok());
                let local = Arc::new(linked.map_or_else(|| RunFile::copy(folder, |each| file.read(each)), Ok)?);
                if file.is_reusable() {
                    self.checkpoints.stored.push((Arc::downgrade(&local), run.file));
                }
                unopened.insert(local);
            }
            self.disk.adopt(Arc::clone(&opened[&run.file.name]), groups, run.timers_taken)?;
        }
        for (group, &count) in KeyGroup::owned_by(keys.subtask).zip(&saved.keys) {
            self.disk.adopt_key_count(group, count);
        }
        Ok(())
    }
}
