//! Snapshots of keyed state that run beside processing, and hold only what has changed.
//!
//! Each barrier starts a new epoch, and each slot is stamped with the epoch of its last write. A slot that the
//! snapshot needs is serialized before its first write in the new epoch; a scan in paced steps saves the rest.

use super::Slot;
use super::slots::Slots;
use super::timer_service::TimerService;
use millstream_core::checkpoint::CheckpointId;
use millstream_core::codec::RoundTrip;
use millstream_core::key_files::TableKind;
use millstream_core::{Data, Key, Result};
use millstream_runtime::Budget;
use millstream_runtime::report::{EntriesKind, GroupWatermarks, KeyedSnapshot};
use millstream_runtime::snapshot::{EntryStream, Saving, Snapshot};
use millstream_runtime::timers::{TimerSet, TimerTag, Timers};

/// A key as a checkpoint holds it: with its state, event timers and processing timers, or with none if it is gone.
pub(crate) type SavedEntry<K, S, Tag> = (K, Option<(S, TimerSet<Tag>, TimerSet<Tag>)>);

/// Unchanged slots that the scan passes for one item of the budget.
const SKIPS_PER_ITEM: u32 = 16;
/// A file costs about as much to restore as this many entries.
const ENTRIES_PER_FILE: usize = 16;
const LONGEST_CHAIN: usize = 128;

struct Scan<K> {
    stream: EntryStream,
    kind: EntriesKind,
    removed: Vec<K>,
    next: u32,
    end: u32,
}

/// The files of the last snapshot: one full set and its deltas.
#[derive(Clone, Copy)]
struct Chain {
    id: CheckpointId,
    is_complete: bool,
    files: usize,
    entries: usize,
}

pub(crate) struct DeltaTracker<K> {
    epoch: u32,
    /// None if the next snapshot must be full.
    chain: Option<Chain>,
    /// Keys that the last snapshot held and that are gone since.
    removed: Vec<K>,
    scan: Option<Scan<K>>,
    round_trip: Box<RoundTrip>,
}

impl<K> Default for DeltaTracker<K> {
    fn default() -> Self {
        DeltaTracker { epoch: 0, chain: None, removed: Vec::new(), scan: None, round_trip: Box::default() }
    }
}

impl<K: Key> DeltaTracker<K> {
    #[inline]
    pub fn epoch(&self) -> u32 {
        self.epoch
    }

    /// While restoring, each file has an epoch of its own.
    pub fn next_epoch(&mut self) {
        self.epoch = self.epoch.wrapping_add(1);
    }

    /// Stamps a slot that is about to be written for the first time in this epoch.
    /// Returns whether that sent a chunk to storage.
    #[cold]
    pub fn before_first_write<S: Data, Tag: TimerTag>(
        &mut self,
        number: u32,
        key: &K,
        slot: &mut Slot<S>,
        timers: &Timers<Tag>,
    ) -> Result<bool> {
        let is_unswept = self.scan.as_ref().is_some_and(|scan| number >= scan.next);
        let sent = is_unswept && self.needs(slot) && self.save(key, Some((&slot.state, timers)))?;
        slot.written = self.epoch;
        Ok(sent)
    }

    #[inline]
    pub fn note_removed<S>(&mut self, key: K, slot: &Slot<S>, keys_left: usize) {
        if self.chain.is_some() && slot.born != self.epoch {
            self.removed.push(key);
            // The list must not grow without bound, and by now a full snapshot is the smaller one.
            if self.removed.len() > keys_left + ENTRIES_PER_FILE {
                self.end_chain();
            }
        }
    }

    /// Makes the next snapshot a full one.
    pub fn end_chain(&mut self) {
        (self.chain, self.removed) = (None, Vec::new());
    }

    pub fn begin<V>(
        &mut self,
        snapshot: &mut Snapshot,
        table: TableKind,
        watermarks: GroupWatermarks,
        slots: &Slots<K, V>,
    ) {
        let barrier = snapshot.barrier();
        // Compaction: once a restore would read twice what is live, the chain starts afresh.
        let is_worth_extending = |chain: &Chain| {
            let cost = chain.entries + chain.files * ENTRIES_PER_FILE;
            chain.is_complete && chain.files < LONGEST_CHAIN && cost <= 2 * slots.len() + 4 * ENTRIES_PER_FILE
        };
        let base =
            self.chain.filter(|chain| !barrier.is_last && !barrier.is_live_savepoint && is_worth_extending(chain));
        let (files, entries) = base.map_or((0, 0), |chain| (chain.files, chain.entries));
        self.chain = Some(Chain { id: barrier.id, is_complete: false, files: files + 1, entries });
        let kind = if base.is_some() { EntriesKind::Delta } else { EntriesKind::Full };
        let removed = Some(std::mem::take(&mut self.removed)).filter(|_| base.is_some()).unwrap_or_default();
        let stream = snapshot.save_keyed(KeyedSnapshot { table, kind, watermarks });
        self.scan = Some(Scan { stream, kind, removed, next: 0, end: slots.end() });
        self.round_trip.begin_checkpoint(barrier.is_last);
        self.next_epoch();
    }

    pub fn is_scanning(&self) -> bool {
        self.scan.is_some()
    }

    /// Saves what the budget allows, and at most one chunk.
    pub fn scan<S: Data, Tag: TimerTag>(
        &mut self,
        slots: &mut Slots<K, Slot<S>>,
        timer_service: &mut TimerService<Tag>,
        mut budget: Budget,
    ) -> Result<Saving> {
        while let Some(scan) = &mut self.scan {
            let sent = if let Some(key) = scan.removed.pop() {
                self.save::<S, Tag>(&key, None)?
            } else if scan.next < scan.end {
                let number = scan.next;
                scan.next += 1;
                match slots.get_mut(number).filter(|(_, slot)| self.needs(slot)) {
                    Some((key, slot)) => self.save(key, Some((&slot.state, &*timer_service.timers_mut(number))))?,
                    None if !number.is_multiple_of(SKIPS_PER_ITEM) => continue,
                    None => false,
                }
            } else {
                if let Some(scan) = self.scan.take() {
                    scan.stream.finish();
                }
                break;
            };
            if sent || !budget.spend() {
                return Ok(Saving::Moved);
            }
        }
        Ok(Saving::Done)
    }

    pub fn completed(&mut self, id: CheckpointId) {
        if let Some(chain) = &mut self.chain {
            chain.is_complete |= chain.id == id;
        }
    }

    /// A checkpoint that was aborted before it reached this subtask leaves the chain as it is.
    pub fn aborted(&mut self, id: CheckpointId) {
        self.scan = None;
        if self.chain.take_if(|chain| chain.id == id).is_some() {
            self.removed = Vec::new();
        }
    }

    fn needs<S>(&self, slot: &Slot<S>) -> bool {
        match self.scan.as_ref().map(|scan| scan.kind) {
            Some(EntriesKind::Full) => slot.written != self.epoch,
            Some(EntriesKind::Delta) => slot.written == self.epoch.wrapping_sub(1),
            None => false,
        }
    }

    fn save<S: Data, Tag: TimerTag>(&mut self, key: &K, slot: Option<(&S, &Timers<Tag>)>) -> Result<bool> {
        let entry = (key, slot.map(|(state, timers)| (state, &timers.event, &timers.processing)));
        if let Some(chain) = &mut self.chain {
            chain.entries += 1;
        }
        let Some(scan) = &mut self.scan else { return Ok(false) };
        scan.stream.write::<SavedEntry<K, S, Tag>>(&entry, &mut self.round_trip)
    }
}
