//! Writes the keyed state of this process's subtasks for one checkpoint, as it comes.

use super::frames::FrameWriter;
use super::runs;
use millstream_core::Result;
use millstream_core::checkpoint::CheckpointId;
use millstream_core::key_files::{KeyFile, KeyFileName, SavedRuns, TableId};
use millstream_io::storage::Storage;
use millstream_runtime::report::LocalRuns;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// All entries of one subtask are durable.
#[derive(Serialize, Deserialize)]
pub(crate) struct WrittenKeys {
    pub(crate) from: TableId,
    /// The files that were stored for this checkpoint.
    pub(crate) new_files: Vec<KeyFile>,
    /// Set if those are runs.
    pub(crate) runs: Option<SavedRuns>,
}

/// Another process has written the entries of one of its subtasks, or says why it could not.
#[derive(Serialize, Deserialize)]
pub(crate) struct KeyFileReport {
    pub id: CheckpointId,
    pub written: Result<WrittenKeys, String>,
}

/// What a subtask hands over at one time.
pub(crate) enum KeysPart {
    Entries { chunk: Vec<u8>, is_last: bool },
    Runs(LocalRuns),
}

pub(crate) struct KeyFiles {
    pub id: CheckpointId,
    generation: u64,
    /// None once writing has failed.
    unfinished: BTreeMap<TableId, Option<FrameWriter>>,
}

impl KeyFiles {
    pub fn new(generation: u64, id: CheckpointId) -> KeyFiles {
        KeyFiles { id, generation, unfinished: BTreeMap::new() }
    }

    /// Returns the subtask's files once all are written. After an error, the checkpoint must be given up.
    pub fn add(&mut self, storage: &dyn Storage, from: TableId, part: KeysPart) -> Result<Option<WrittenKeys>> {
        match part {
            KeysPart::Entries { chunk, is_last } => self.add_entries(storage, from, &chunk, is_last),
            KeysPart::Runs(LocalRuns { saved, new_files }) => {
                runs::store_all(storage, &new_files)?;
                let new_files = new_files.into_iter().map(|(file, _)| file).collect();
                Ok(Some(WrittenKeys { from, new_files, runs: Some(saved) }))
            }
        }
    }

    fn add_entries(
        &mut self,
        storage: &dyn Storage,
        from: TableId,
        chunk: &[u8],
        is_last: bool,
    ) -> Result<Option<WrittenKeys>> {
        let name = self.name(from);
        if !chunk.is_empty() {
            let file = match self.unfinished.entry(from).or_default() {
                Some(file) => file,
                none => none.insert(FrameWriter::create(storage, name)?),
            };
            file.write(storage, chunk)?;
        }
        if !is_last {
            return Ok(None);
        }
        let digest = self.unfinished.get_mut(&from).and_then(Option::take).map(|file| file.finish(storage));
        let file = digest.transpose()?.map(|digest| KeyFile { name, digest });
        self.unfinished.remove(&from);
        Ok(Some(WrittenKeys { from, new_files: Vec::from_iter(file), runs: None }))
    }

    /// Closes the files that were begun and not finished, and returns their names. No manifest can refer to them.
    pub fn abandon(&mut self) -> Vec<String> {
        std::mem::take(&mut self.unfinished).into_keys().map(|from| self.name(from).to_string()).collect()
    }

    fn name(&self, table: TableId) -> KeyFileName {
        KeyFileName::new(self.generation, self.id, table, None)
    }
}
