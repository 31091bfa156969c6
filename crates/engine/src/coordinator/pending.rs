//! The checkpoint under way: collects the tasks' parts, and writes their keyed state as it comes.

use crate::checkpoint::key_files::{KeyFiles, KeysPart, WrittenKeys};
use crate::checkpoint::manifest::{StageState, SubtaskKeys};
use millstream_core::checkpoint::Barrier;
use millstream_core::key_files::{KeyFile, TableId, TableKind};
use millstream_core::plan::Plan;
use millstream_core::{Result, Timestamp};
use millstream_io::storage::Storage;
use millstream_runtime::report::{EntriesKind, SubtaskSnapshot};
use std::collections::{BTreeMap, HashMap};

/// The files of each keyed subtask in one checkpoint.
pub(crate) type Chains = HashMap<TableId, Vec<KeyFile>>;

pub(crate) struct Pending {
    pub barrier: Barrier,
    pub started: Timestamp,
    tasks_left: usize,
    parts: Vec<SubtaskSnapshot>,
    own_files: KeyFiles,
    written: BTreeMap<TableId, WrittenKeys>,
    /// The checkpoint may have been published, so only clean-up may delete its files.
    pub is_in_doubt: bool,
}

impl Pending {
    pub fn new(barrier: Barrier, started: Timestamp, generation: u64, tasks: usize) -> Pending {
        let ((parts, written, is_in_doubt), own_files) = (Default::default(), KeyFiles::new(generation, barrier.id));
        Pending { barrier, started, tasks_left: tasks, parts, own_files, written, is_in_doubt }
    }

    pub fn add_task(&mut self, parts: Vec<SubtaskSnapshot>) {
        self.tasks_left -= 1;
        self.parts.extend(parts);
    }

    pub fn add_keys(&mut self, storage: &dyn Storage, from: TableId, part: KeysPart) -> Result {
        if let Some(keys) = self.own_files.add(storage, from, part)? {
            self.add_written(keys);
        }
        Ok(())
    }

    pub fn add_written(&mut self, keys: WrittenKeys) {
        self.written.insert(keys.from, keys);
    }

    /// Gives the checkpoint up, and returns the files to delete.
    pub fn abandon(mut self) -> Vec<String> {
        let finished = self.written.values().flat_map(|keys| &keys.new_files).filter(|_| !self.is_in_doubt);
        finished.map(|file| file.name.to_string()).chain(self.own_files.abandon()).collect()
    }

    pub fn is_whole(&self) -> bool {
        self.tasks_left == 0 && self.parts.iter().map(|part| part.keyed.len()).sum::<usize>() == self.written.len()
    }

    /// What the checkpoint is waiting for.
    pub fn progress(&self) -> String {
        match self.tasks_left {
            0 => "keyed state was still being written".into(),
            left => format!("its barrier had not passed {left} of the tasks"),
        }
    }

    pub fn written_bytes(&self) -> u64 {
        self.written.values().flat_map(|keys| &keys.new_files).map(|file| file.digest.bytes).sum()
    }

    /// Sorts the parts by stage. A delta extends its subtask's chain in `base`.
    pub fn assemble(&mut self, plan: &Plan, base: &Chains) -> Result<(Vec<StageState>, Chains)> {
        let empty = |stage: &millstream_core::plan::StagePlan| StageState {
            uid: stage.uid.clone(),
            name: stage.label.to_string(),
            spec: stage.state.clone(),
            values: Vec::new(),
            in_flight: Vec::new(),
            keys: Vec::new(),
            pages: Vec::new(),
        };
        let (mut stages, mut chains): (Vec<_>, _) = (plan.stages().iter().map(empty).collect(), Chains::new());
        self.parts.sort_by_key(|part| part.subtask.index);
        for part in self.parts.drain(..) {
            let stage = &mut stages[part.stage.0];
            stage.values.extend(part.value);
            stage.in_flight.extend(part.in_flight);
            for keyed in part.keyed {
                let from = TableId { stage: part.stage, subtask: part.subtask.index, kind: keyed.table };
                let mut files = match keyed.kind {
                    EntriesKind::Full => Vec::new(),
                    EntriesKind::Delta => base.get(&from).ok_or("a delta came with no checkpoint to extend")?.clone(),
                };
                let WrittenKeys { new_files, runs, .. } = self.written.get(&from).ok_or("keyed state is missing")?;
                if runs.is_none() {
                    files.extend(new_files);
                }
                chains.insert(from, files.clone());
                let saved = SubtaskKeys { watermarks: keyed.watermarks, files, runs: runs.clone() };
                match keyed.table {
                    TableKind::Keys => stage.keys.push(saved),
                    TableKind::Pages => stage.add_pages(part.subtask, saved),
                }
            }
        }
        stages.retain(|stage| stage.spec.is_some() || !stage.is_empty());
        Ok((stages, chains))
    }
}
