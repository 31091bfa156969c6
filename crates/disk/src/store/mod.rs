//! The map from keys to entries: a write buffer over a stack of runs. Only its subtask's thread uses it.
//!
//! After an error it is not used again, because the attempt has failed.

mod compaction;
mod layer;
mod timers;

use crate::buffer::WriteBuffer;
use crate::run::TimerCursor;
use crate::{Entry, Folder, RunFile, Scan, group_of};
use layer::{Layer, ReadWatch};
use millstream_core::Result;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// The keys of one subtask that are on disk.
pub struct DiskStore {
    folder: Arc<Folder>,
    groups: Range<usize>,
    buffer: WriteBuffer,
    buffer_bytes: usize,
    /// Oldest first.
    layers: Vec<Layer>,
    /// The number of keys in each group, and their sum.
    keys_by_group: Vec<u64>,
    keys: u64,
    read_watch: ReadWatch,
    is_abandoned: Arc<AtomicBool>,
}

impl DiskStore {
    /// An empty store for these key groups, whose write buffer takes about `buffer_bytes` of memory.
    pub fn new(folder: Arc<Folder>, groups: Range<usize>, buffer_bytes: usize) -> DiskStore {
        let ((buffer, layers, keys, read_watch, is_abandoned), keys_by_group) =
            (Default::default(), vec![0; groups.len()]);
        DiskStore { folder, groups, buffer, buffer_bytes, layers, keys_by_group, keys, read_watch, is_abandoned }
    }

    /// Where its files are.
    pub fn folder(&self) -> &Arc<Folder> {
        &self.folder
    }

    /// Adds a run as the newest one. Only the entries of `groups` count, which must be some of the store's own.
    pub fn adopt(&mut self, file: Arc<RunFile>, groups: Range<usize>, timers_taken: [u64; 2]) -> Result {
        let cursor = |domain: usize| TimerCursor::at(&file, domain, groups.clone(), timers_taken[domain]);
        let timers = [cursor(0)?, cursor(1)?];
        self.layers.push(Layer::new(file, groups, timers));
        Ok(())
    }

    /// Counts the keys that adopted runs have in a group, if that is one of the store's own.
    pub fn adopt_key_count(&mut self, group: usize, keys: u64) {
        if self.groups.contains(&group) {
            self.keys_by_group[group - self.groups.start] += keys;
            self.keys += keys;
        }
    }

    /// The runs, oldest first, each with its groups and the numbers of its timers that have been taken.
    pub fn runs(&self) -> impl Iterator<Item = (&Arc<RunFile>, Range<usize>, [u64; 2])> {
        self.layers
            .iter()
            .map(|layer| (&layer.file, layer.groups.clone(), layer.timers.each_ref().map(TimerCursor::taken)))
    }

    /// The number of keys that it has.
    pub fn key_count(&self) -> u64 {
        self.keys
    }

    /// The same for each of its groups.
    pub fn keys_by_group(&self) -> &[u64] {
        &self.keys_by_group
    }

    /// Its share of its files.
    pub fn bytes_on_disk(&self) -> u64 {
        self.layers.iter().map(|layer| layer.share_of(layer.file.file.length)).sum()
    }

    /// What its buffer may take, and its filters and indexes do. A merge builds these anew for its runs.
    pub fn bytes_in_memory(&self) -> usize {
        let of_layer = |layer: &Layer| layer.file.memory() * (1 + usize::from(layer.is_merging));
        self.buffer_bytes + self.layers.iter().map(of_layer).sum::<usize>()
    }

    /// Writes or removes a key. The caller has looked it up, and says whether the store has it.
    pub fn put(&mut self, entry: Entry<'_>, was_present: bool) -> Result {
        if u32::try_from(entry.bytes.len()).is_err() {
            return Err("the state of one key is above 4 GiB, which cannot be written to disk".into());
        }
        let group = group_of(entry.hash).checked_sub(self.groups.start);
        let keys = group.and_then(|group| self.keys_by_group.get_mut(group));
        let keys = keys.ok_or("a key has reached a subtask that does not own it; equal keys must serialize alike")?;
        let change = i64::from(!entry.is_removed) - i64::from(was_present);
        *keys = keys.checked_add_signed(change).ok_or("two keys that are not equal serialize alike")?;
        self.keys = self.keys.wrapping_add_signed(change);
        self.buffer.put(entry);
        if self.buffer.size() >= self.buffer_bytes { self.flush() } else { Ok(()) }
    }

    /// Turns the write buffer into a run.
    pub fn flush(&mut self) -> Result {
        if self.buffer.is_empty() {
            return Ok(());
        }
        let run = self.buffer.flush(&self.folder, self.groups.clone())?;
        self.adopt(Arc::new(run), self.groups.clone(), [0; 2])
    }

    /// Returns whether it has the key, and if so puts the entry's bytes in `found`.
    pub fn get(&mut self, hash: u64, key: &[u8], found: &mut Vec<u8>) -> Result<bool> {
        let copy = |entry: Entry<'_>| {
            found.clear();
            found.extend_from_slice(entry.bytes);
            !entry.is_removed
        };
        Ok(self.latest(hash, key, 0, copy)?.unwrap_or(false))
    }

    /// Shows the key's latest entry, from the buffer or from the layers that start at `oldest`.
    #[inline]
    fn latest<T>(
        &mut self,
        hash: u64,
        key: &[u8],
        oldest: usize,
        show: impl FnOnce(Entry<'_>) -> T,
    ) -> Result<Option<T>> {
        if let Some(entry) = self.buffer.with_hash(hash).find(|entry| entry.key() == key) {
            return Ok(Some(show(entry)));
        }
        for layer in self.layers[oldest..].iter_mut().rev().filter(|layer| layer.may_have(hash)) {
            if let Some(entry) = layer.with_hash(hash, &mut self.read_watch)?.find(|entry| entry.key() == key) {
                return Ok(Some(show(entry)));
            }
        }
        Ok(None)
    }

    /// Prepares for lookups of these hashes, so that their cache misses overlap, and so do their reads from the disk.
    pub fn announce(&self, hashes: &[u64]) {
        for layer in &self.layers {
            for &hash in hashes {
                if std::hint::black_box(layer.may_have(hash)) & self.read_watch.are_slow() {
                    layer.announce(hash);
                }
            }
        }
    }

    /// Begins to read all keys, as they are now.
    pub fn scan(&mut self) -> Result<Scan> {
        self.flush()?;
        Scan::new(self.layers.iter().map(|layer| (Arc::clone(&layer.file), layer.groups.clone())))
    }
}

impl Drop for DiskStore {
    fn drop(&mut self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
    }
}
