//! The checkpoint under way: collects the tasks' parts, and writes their keyed state as it comes.

use super::frames::FrameWriter;
use super::manifest::{KeyFile, KeyFileName, StageState, SubtaskKeys};
use super::storage::Storage;
use super::{Barrier, EntriesKind, SubtaskSnapshot};
use crate::plan::{Plan, StageId};
use crate::{Result, Timestamp};
use std::collections::{BTreeMap, HashMap};

/// The files of each keyed subtask in one checkpoint.
pub(super) type Chains = HashMap<(StageId, usize), Vec<KeyFile>>;

pub(super) struct Pending {
    pub barrier: Barrier,
    pub started: Timestamp,
    generation: u64,
    tasks_left: usize,
    parts: Vec<SubtaskSnapshot>,
    open: BTreeMap<(StageId, usize), FrameWriter>,
    /// None for a subtask that had no entries.
    written: BTreeMap<(StageId, usize), Option<KeyFile>>,
    /// The name of every file that may exist.
    pub files: Vec<String>,
}

impl Pending {
    pub fn new(barrier: Barrier, started: Timestamp, generation: u64, tasks: usize) -> Pending {
        let (parts, open, written, files) = Default::default();
        Pending { barrier, started, generation, tasks_left: tasks, parts, open, written, files }
    }

    pub fn add_task(&mut self, parts: Vec<SubtaskSnapshot>) {
        self.tasks_left -= 1;
        self.parts.extend(parts);
    }

    pub fn add_entries(
        &mut self,
        storage: &dyn Storage,
        from: (StageId, usize),
        chunk: &[u8],
        is_last: bool,
    ) -> Result {
        let name = KeyFileName { generation: self.generation, id: self.barrier.id, stage: from.0.0, subtask: from.1 };
        let mut file = self.open.remove(&from);
        if file.is_none() && !chunk.is_empty() {
            self.files.push(name.to_string());
            file = Some(FrameWriter::create(storage, name.to_string())?);
        }
        file.iter_mut().filter(|_| !chunk.is_empty()).try_for_each(|file| file.write(storage, chunk))?;
        if is_last {
            let digest = file.map(|file| file.finish(storage)).transpose()?;
            self.written.insert(from, digest.map(|digest| KeyFile { name, digest }));
        } else {
            self.open.extend(file.map(|file| (from, file)));
        }
        Ok(())
    }

    pub fn is_whole(&self) -> bool {
        self.tasks_left == 0 && self.parts.iter().filter(|part| part.keyed.is_some()).count() == self.written.len()
    }

    /// What the checkpoint is waiting for.
    pub fn progress(&self) -> String {
        match self.tasks_left {
            0 => "keyed state was still being written".into(),
            left => format!("its barrier had not passed {left} of the tasks"),
        }
    }

    pub fn written_bytes(&self) -> u64 {
        self.written.values().flatten().map(|file| file.digest.bytes).sum()
    }

    /// Sorts the parts by stage. A delta extends its subtask's chain in `base`.
    pub fn assemble(&mut self, plan: &Plan, base: &Chains) -> Result<(Vec<StageState>, Chains)> {
        let empty = |stage: &crate::plan::StagePlan| StageState {
            uid: stage.uid.clone(),
            name: stage.label.to_string(),
            spec: stage.state.clone(),
            values: Vec::new(),
            in_flight: Vec::new(),
            keys: Vec::new(),
        };
        let (mut stages, mut chains): (Vec<_>, _) = (plan.stages().iter().map(empty).collect(), Chains::new());
        self.parts.sort_by_key(|part| part.subtask.index);
        for part in self.parts.drain(..) {
            let (stage, from) = (&mut stages[part.stage.0], (part.stage, part.subtask.index));
            stage.values.extend(part.value.map(Into::into));
            stage.in_flight.extend(part.in_flight.into_iter().map(|(input, records)| (input, records.into())));
            let Some(keyed) = part.keyed else { continue };
            let mut files = match keyed.kind {
                EntriesKind::Full => Vec::new(),
                EntriesKind::Delta => base.get(&from).ok_or("a delta came with no checkpoint to extend")?.clone(),
            };
            files.extend(self.written.get(&from).copied().flatten());
            chains.insert(from, files.clone());
            stage.keys.push(SubtaskKeys { watermarks: keyed.watermarks, files });
        }
        stages.retain(|stage| stage.spec.is_some() || !stage.is_empty());
        Ok((stages, chains))
    }
}
