//! The entries that have been written and are in no run yet.

use crate::run::Timer;
use crate::run::{RunFile, RunWriter};
use crate::{Entry, Folder};
use foldhash::HashMap;
use millstream_core::Result;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

/// What an entry takes beside its bytes: its place in the map and in the order, and a timer.
const BYTES_PER_ENTRY: usize = 80;

#[derive(Default)]
pub(crate) struct WriteBuffer {
    /// Entries in the order of their writing. Replaced ones stay until the buffer is cleared.
    bytes: Vec<u8>,
    /// Where the latest entry of each hash starts.
    latest: HashMap<u64, usize>,
    /// Where those of the other keys with the hash start, in the rare case that there are any.
    colliding: HashMap<u64, Vec<usize>>,
    /// A timer may belong to an entry that has been replaced.
    timers: [BinaryHeap<Reverse<Timer>>; 2],
    written: usize,
}

impl WriteBuffer {
    pub fn is_empty(&self) -> bool {
        self.latest.is_empty()
    }

    /// The memory that it takes.
    pub fn size(&self) -> usize {
        self.bytes.len() + self.written * BYTES_PER_ENTRY
    }

    fn entry_at(&self, start: usize) -> Entry<'_> {
        Entry::take(&mut &self.bytes[start..]).expect("the buffer holds whole entries")
    }

    pub fn put(&mut self, entry: Entry<'_>) {
        let before = self.latest.insert(entry.hash, self.bytes.len());
        if let Some(before) = before.filter(|&before| self.entry_at(before).key() != entry.key()) {
            let mut others = self.colliding.remove(&entry.hash).unwrap_or_default();
            others.retain(|&other| self.entry_at(other).key() != entry.key());
            others.push(before);
            self.colliding.insert(entry.hash, others);
        }
        entry.write(&mut self.bytes);
        self.written += 1;
        for (queue, time) in self.timers.iter_mut().zip(entry.timers) {
            queue.extend(time.map(|time| Reverse(Timer { time, hash: entry.hash })));
        }
    }

    /// The latest entry of each key with this hash.
    #[inline]
    pub fn with_hash(&self, hash: u64) -> impl Iterator<Item = Entry<'_>> {
        let latest = self.latest.get(&hash);
        let others = latest.and_then(|_| self.colliding.get(&hash)).into_iter().flatten();
        latest.into_iter().chain(others).map(|&start| self.entry_at(start))
    }

    pub fn next_timer(&self, domain: usize) -> Option<Timer> {
        self.timers[domain].peek().map(|timer| timer.0)
    }

    pub fn take_timer(&mut self, domain: usize) {
        self.timers[domain].pop();
    }

    pub fn timer_count(&self, domain: usize) -> u64 {
        self.timers[domain].len() as u64
    }

    /// Writes its entries as a run, and is then empty. The run has the timers that were taken too.
    pub fn flush(&mut self, folder: &Arc<Folder>, groups: Range<usize>) -> Result<RunFile> {
        let others = self.colliding.iter().flat_map(|(&hash, starts)| starts.iter().map(move |&start| (hash, start)));
        let mut order = Vec::from_iter(self.latest.iter().map(|(&hash, &start)| (hash, start)).chain(others));
        order.sort_unstable_by_key(|&(hash, _)| hash);
        let mut writer = RunWriter::create(folder, groups, order.len() as u64)?;
        let mut timers = [Vec::new(), Vec::new()];
        for same_hash in order.chunk_by_mut(|a, b| a.0 == b.0) {
            same_hash.sort_unstable_by_key(|&(_, start)| self.entry_at(start).key());
            for &(hash, start) in &*same_hash {
                let entry = self.entry_at(start);
                writer.add(entry)?;
                for (timers, time) in timers.iter_mut().zip(entry.timers) {
                    timers.extend(time.map(|time| Timer { time, hash }));
                }
            }
        }
        for (domain, mut timers) in timers.into_iter().enumerate() {
            timers.sort_unstable();
            timers.into_iter().try_for_each(|timer| writer.add_timer(domain, timer))?;
        }
        let run = writer.finish()?;
        self.bytes.clear();
        self.latest.clear();
        self.colliding.clear();
        self.timers.iter_mut().for_each(BinaryHeap::clear);
        self.written = 0;
        Ok(run)
    }
}
