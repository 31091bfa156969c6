//! Writes the keyed state of this process's subtasks for one checkpoint, as it comes.

use super::frames::FrameWriter;
use super::manifest::{KeyFile, KeyFileName};
use millstream_core::Result;
use millstream_core::checkpoint::CheckpointId;
use millstream_core::plan::StageId;
use millstream_io::storage::Storage;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// All entries of one subtask are durable.
#[derive(Serialize, Deserialize)]
pub(crate) struct WrittenKeys {
    pub(crate) from: (StageId, usize),
    /// None if it had no entries.
    pub(crate) file: Option<KeyFile>,
}

/// Another process has written the entries of one of its subtasks, or says why it could not.
#[derive(Serialize, Deserialize)]
pub(crate) struct KeyFileReport {
    pub id: CheckpointId,
    pub written: Result<WrittenKeys, String>,
}

pub(crate) struct KeyFiles {
    pub id: CheckpointId,
    generation: u64,
    /// None once writing has failed.
    unfinished: BTreeMap<(StageId, usize), Option<FrameWriter>>,
}

impl KeyFiles {
    pub fn new(generation: u64, id: CheckpointId) -> KeyFiles {
        KeyFiles { id, generation, unfinished: BTreeMap::new() }
    }

    /// Returns the file once its last chunk is written. After an error, the checkpoint must be given up.
    pub fn add(
        &mut self,
        storage: &dyn Storage,
        from: (StageId, usize),
        chunk: &[u8],
        is_last: bool,
    ) -> Result<Option<WrittenKeys>> {
        let name = self.name(from);
        if !chunk.is_empty() {
            let file = match self.unfinished.entry(from).or_default() {
                Some(file) => file,
                none => none.insert(FrameWriter::create(storage, name.to_string())?),
            };
            file.write(storage, chunk)?;
        }
        if !is_last {
            return Ok(None);
        }
        let digest = self.unfinished.get_mut(&from).and_then(Option::take).map(|file| file.finish(storage));
        let file = digest.transpose()?.map(|digest| KeyFile { name, digest });
        self.unfinished.remove(&from);
        Ok(Some(WrittenKeys { from, file }))
    }

    /// Closes the files that were begun and not finished, and returns their names. No manifest can refer to them.
    pub fn abandon(&mut self) -> Vec<String> {
        std::mem::take(&mut self.unfinished).into_keys().map(|from| self.name(from).to_string()).collect()
    }

    fn name(&self, (stage, subtask): (StageId, usize)) -> KeyFileName {
        KeyFileName { generation: self.generation, id: self.id, stage: stage.0, subtask }
    }
}
