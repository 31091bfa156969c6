//! How a manifest names the files that hold keyed state. The names of these fields are part of the stored format.

use crate::checkpoint::CheckpointId;
use crate::frames::{Digest, Version};
use crate::plan::StageId;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::{fmt, io};

/// A file of entries, or a sorted run.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct KeyFile {
    /// Its name in the checkpoint folder.
    pub name: KeyFileName,
    /// What it must contain.
    pub digest: Digest,
}

/// One of the two tables of keyed state that a subtask can save.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum TableKind {
    /// The state and timers of each key.
    #[default]
    Keys,
    /// The pages of state that is too large to be saved as one value.
    Pages,
}

impl TableKind {
    fn is_keys(&self) -> bool {
        *self == TableKind::Keys
    }

    /// What the names of its files start with.
    fn prefix(self) -> &'static str {
        if self.is_keys() { "keys-" } else { "pages-" }
    }
}

/// One table of one subtask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableId {
    /// The stage.
    pub stage: StageId,
    /// The number of the subtask.
    pub subtask: usize,
    /// Which of its tables it is.
    pub kind: TableKind,
}

/// Numbers and no text, so that a manifest cannot point outside its folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KeyFileName {
    /// That of the attempt which stored the file.
    pub generation: u64,
    /// The checkpoint that it was first stored for.
    pub id: CheckpointId,
    /// The stage's place in that attempt's plan.
    pub stage: usize,
    /// The subtask that stored it.
    pub subtask: usize,
    /// For a sorted run, its place among those of the subtask.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<usize>,
    /// The table that it belongs to.
    #[serde(default, skip_serializing_if = "TableKind::is_keys")]
    pub table: TableKind,
}

impl fmt::Display for KeyFileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}-{}-{}-{}", self.table.prefix(), self.generation, self.id, self.stage, self.subtask)?;
        self.run.map_or(Ok(()), |run| write!(f, "-{run}"))
    }
}

impl KeyFileName {
    /// The name of a file that `table` stores for a checkpoint.
    pub fn new(generation: u64, id: CheckpointId, table: TableId, run: Option<usize>) -> KeyFileName {
        KeyFileName { generation, id, stage: table.stage.0, subtask: table.subtask, run, table: table.kind }
    }

    /// The generation that wrote the file, if it is one of keys.
    pub fn generation_of(name: &str) -> Option<u64> {
        let rest = [TableKind::Keys, TableKind::Pages].iter().find_map(|kind| name.strip_prefix(kind.prefix()))?;
        let numbers: Option<Vec<u64>> = rest.split('-').map(|part| part.parse().ok()).collect();
        match numbers?[..] {
            [generation, _, _, _] | [generation, _, _, _, _] => Some(generation),
            _ => None,
        }
    }

    /// The version in the file's header.
    pub fn version(&self) -> Version {
        if self.run.is_some() { Version::Runs } else { Version::Entries }
    }
}

/// All keys of a subtask whose state had outgrown its memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedRuns {
    /// Names the program and the settings that wrote the keys. Only they may use the runs without reading them first.
    pub writer: String,
    /// The number of keys in each of the subtask's key groups.
    pub keys: Vec<u64>,
    /// Oldest first. A key's entry in a later run replaces those before it.
    pub runs: Vec<SavedRun>,
}

/// One sorted run, which subtasks share after a change of parallelism.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedRun {
    /// Where it is.
    pub file: KeyFile,
    /// The key groups whose entries count.
    pub groups: Range<usize>,
    /// How many of its event timers and of its processing timers had been taken.
    pub timers_taken: [u64; 2],
}

/// An open file on this machine that no longer changes. It stays readable if its folder is deleted.
#[derive(Debug)]
pub struct LocalFile {
    /// Where it was opened.
    pub path: PathBuf,
    /// Read it only by [`LocalFile::read_at`], since threads share it.
    pub file: File,
    /// It is deleted once nothing refers to it.
    pub is_temporary: bool,
}

impl LocalFile {
    /// Reads from `offset`, and returns how many bytes came.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        #[cfg(unix)]
        return std::os::unix::fs::FileExt::read_at(&self.file, buffer, offset);
        #[cfg(windows)]
        return std::os::windows::fs::FileExt::seek_read(&self.file, buffer, offset);
    }

    /// Reads on from `offset`.
    pub fn reader(&self, offset: u64) -> impl io::Read + '_ {
        struct Reader<'a>(&'a LocalFile, u64);

        impl io::Read for Reader<'_> {
            fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                self.0.read_at(buffer, self.1).inspect(|&count| self.1 += count as u64)
            }
        }

        Reader(self, offset)
    }
}

impl Drop for LocalFile {
    fn drop(&mut self) {
        if self.is_temporary {
            // What this leaves goes with the attempt's folder.
            let _ = std::fs::remove_file(&self.path);
        }
    }
}
