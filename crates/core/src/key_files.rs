//! How a manifest names the files that hold keyed state. The names of these fields are part of the stored format.

use crate::checkpoint::CheckpointId;
use crate::frames::{Digest, Version};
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
}

impl fmt::Display for KeyFileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "keys-{}-{}-{}-{}", self.generation, self.id, self.stage, self.subtask)?;
        self.run.map_or(Ok(()), |run| write!(f, "-{run}"))
    }
}

impl KeyFileName {
    /// The generation that wrote the file, if it is one of keys.
    pub fn generation_of(name: &str) -> Option<u64> {
        let numbers: Option<Vec<u64>> = name.strip_prefix("keys-")?.split('-').map(|part| part.parse().ok()).collect();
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
