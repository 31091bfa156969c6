//! Reads the keys of one subtask from a checkpoint, without the job and in little memory.

use super::frames::{FrameReader, read_key_file};
use super::manifest::SubtaskKeys;
use millstream_core::Result;
use millstream_core::codec::raw::Item;
use millstream_core::key_files::{KeyFile, SavedRun};
use millstream_disk::{entries_of_frame, group_of};
use millstream_io::storage::Storage;
use millstream_runtime::snapshot::read_entries_unparsed;
use std::collections::{HashSet, VecDeque};
use xxhash_rust::xxh3::xxh3_128;

/// Shows the latest entry of each key that is not gone. The order is the same every time.
pub(super) fn for_each(storage: &dyn Storage, keys: &SubtaskKeys, each: &mut dyn FnMut(&[u8]) -> Result) -> Result {
    match &keys.runs {
        Some(saved) => merge_runs(storage, &saved.runs, each),
        None => read_chain(storage, &keys.files, each),
    }
}

/// Reads the newest file first, and remembers a hash of each key in a delta. A savepoint has no deltas.
fn read_chain(storage: &dyn Storage, files: &[KeyFile], each: &mut dyn FnMut(&[u8]) -> Result) -> Result {
    let mut replaced = HashSet::new();
    for (place, file) in files.iter().enumerate().rev() {
        // A key that went and came back is in one delta twice, in either order, so a file hides only older ones.
        let mut own = Vec::new();
        read_key_file(storage, file, &mut |chunk| {
            read_entries_unparsed(chunk, |entry| {
                if files.len() == 1 {
                    return each(entry);
                }
                let [key, value] = Item(entry).tuple()?;
                let hash = xxh3_128(key.0);
                own.extend((place > 0).then_some(hash));
                if value.option().is_some() && !replaced.contains(&hash) { each(entry) } else { Ok(()) }
            })
        })?;
        replaced.extend(own);
    }
    Ok(())
}

struct RunEntry {
    hash: u64,
    bytes: Vec<u8>,
    key_length: usize,
    is_removed: bool,
}

impl RunEntry {
    /// What a run is sorted by.
    fn order(&self) -> (u64, &[u8]) {
        (self.hash, &self.bytes[..self.key_length])
    }
}

struct RunCursor<'a> {
    run: &'a SavedRun,
    frames: FrameReader<'a>,
    /// Invariant: it is empty only at the end of the run.
    block: VecDeque<RunEntry>,
}

impl RunCursor<'_> {
    fn fill(&mut self) -> Result {
        while self.block.is_empty()
            && let Some(payload) = self.frames.next_payload()?
        {
            entries_of_frame(payload, |entry| {
                if self.run.groups.contains(&group_of(entry.hash)) {
                    let (hash, key_length, is_removed) = (entry.hash, entry.key_length, entry.is_removed);
                    self.block.push_back(RunEntry { hash, bytes: entry.bytes.to_vec(), key_length, is_removed });
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn take_if(&mut self, is_wanted: impl FnOnce(&mut RunEntry) -> bool) -> Result<Option<RunEntry>> {
        let Some(entry) = self.block.pop_front_if(is_wanted) else { return Ok(None) };
        self.fill().map(|()| Some(entry))
    }
}

fn merge_runs(storage: &dyn Storage, runs: &[SavedRun], each: &mut dyn FnMut(&[u8]) -> Result) -> Result {
    let mut newest_first = Vec::new();
    for run in runs.iter().rev() {
        let mut cursor =
            RunCursor { run, frames: FrameReader::of_key_file(storage, &run.file)?, block: VecDeque::new() };
        cursor.fill()?;
        newest_first.push(cursor);
    }
    loop {
        let heads =
            newest_first.iter().enumerate().filter_map(|(age, cursor)| Some((cursor.block.front()?.order(), age)));
        let Some((_, age)) = heads.min() else { return Ok(()) };
        let Some(latest) = newest_first[age].take_if(|_| true)? else { return Ok(()) };
        for older in &mut newest_first[age + 1..] {
            older.take_if(|entry| entry.order() == latest.order())?;
        }
        if !latest.is_removed {
            each(&latest.bytes)?;
        }
    }
}
