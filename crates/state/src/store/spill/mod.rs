//! The keys of one subtask that do not fit in its share of `--state-memory`.
//!
//! A store gets a [`Spill`] when it first passes its budget. From then on its slots are a write-back cache of a
//! [`DiskStore`]: a key that has no slot is read from there, with its timers, and a cold one is written there and loses
//! its slot. A checkpoint writes back the changed slots, and then consists of the runs.
//!
//! The quick lookups only find slots that are stamped with the current epoch. Taking that stamp away is therefore
//! enough to learn of a slot's next use, and costs the hot path nothing.

mod adopt;
mod cache;
mod evict;
mod load;
mod merges;
mod snapshot;

use super::delta::SavedEntry;
use crate::allowance::Allowance;
pub(crate) use adopt::Contents;
use merges::Merges;
use millstream_core::codec::{self, RoundTrip, Trip};
use millstream_core::key_groups::KeyGroup;
use millstream_core::metrics::{Measurement, StageStats};
use millstream_core::{Data, Key, Result, TimeDomain, Timestamp};
use millstream_disk::{DiskStore, Entry, Folder, Scan};
use millstream_runtime::StageContext;
use millstream_runtime::timers::{TimerTag, Timers};
use snapshot::Checkpoints;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// The write buffer gets an eighth of the subtask's memory, within these bounds. Its flush pauses the worker.
const BUFFER_BYTES: RangeInclusive<usize> = 4 << 10..=32 << 20;

/// A key with its store's hash function.
type Hashable<'a, K> = (&'a K, fn(&K) -> u64);

/// Where the keys of one store are, and may be.
pub(crate) struct Residency {
    allowance: Option<Allowance>,
    /// Set while any key is on disk. The delta tracker then only counts epochs.
    pub(super) spill: Option<Box<Spill>>,
    /// With this many keys in memory, a lookup must mind the budget and the disk.
    pub(super) careful_from: usize,
    /// With this many, the memory is looked at before another is added.
    check_at: usize,
    disk_reads: u64,
    pub(super) contents: Contents,
    pub(super) context: StageContext,
}

impl Residency {
    /// Without an allowance, all keys stay in memory.
    pub fn new(context: &StageContext, allowance: Option<Allowance>, contents: Contents) -> Residency {
        let (check_at, context) = (if allowance.is_some() { 1 } else { usize::MAX }, context.clone());
        Residency { allowance, spill: None, careful_from: check_at, check_at, disk_reads: 0, contents, context }
    }

    #[inline]
    pub fn has_budget(&self) -> bool {
        self.allowance.is_some()
    }

    #[inline]
    pub fn has_spilled(&self) -> bool {
        self.spill.is_some()
    }

    /// The bytes that the store may use now, if the job has a budget.
    pub fn memory_limit(&self) -> Option<usize> {
        self.allowance.as_ref().map(Allowance::limit)
    }

    /// Fails at the start, and not at the first eviction, if the folder that the user chose cannot be used.
    pub fn check_folder(&self) -> Result {
        if self.has_budget() && self.context.settings().state_dir.is_some() {
            folder(&self.context)?;
        }
        Ok(())
    }

    /// No key that is only on disk has a timer before this time.
    #[inline]
    pub fn earliest_on_disk(&self, domain: TimeDomain) -> Option<Timestamp> {
        self.spill.as_ref()?.disk.earliest(domain)
    }

    /// Begins to read the keys that are on disk, as they are now.
    pub fn scan(&mut self) -> Result<Option<Scan>> {
        self.spill.as_mut().map(|spill| spill.disk.scan()).transpose()
    }

    /// Starts to fetch the expected keys together.
    pub fn announce_expected(&mut self) {
        if let Some(spill) = &mut self.spill {
            spill.disk.announce(&spill.hashes);
            spill.hashes.clear();
        }
    }

    /// Counts the keys that have no slot. Their timers are estimated, as at most one for each key and domain.
    pub fn stats(&self) -> StageStats {
        let Some(spill) = &self.spill else { return StageStats::default() };
        let keys = spill.disk.key_count().saturating_sub(spill.cached_keys);
        let timers = |domain| spill.disk.timer_count(domain).min(keys);
        StageStats::of_keys(keys, timers(TimeDomain::Event), timers(TimeDomain::Processing))
    }

    /// Completes a measurement of the slots.
    pub fn add_to(&self, reading: &mut Measurement) {
        let (Some(allowance), stats) = (&self.allowance, self.stats()) else { return };
        reading.stats += stats;
        (reading.state_bytes, reading.disk_reads) = (allowance.used() as u64, self.disk_reads);
        reading.disk_bytes = self.spill.as_ref().map_or(0, |spill| spill.disk.bytes_on_disk());
        let on_disk = self.earliest_on_disk(TimeDomain::Event).filter(|_| stats.event_timers > 0).map(|time| (time, 1));
        reading.next_timer = reading.next_timer.into_iter().chain(on_disk).min_by_key(|(time, _)| *time);
    }
}

/// How a slot stands to the disk.
#[derive(Clone, Copy)]
struct Marks {
    /// The disk has a version of the key.
    is_on_disk: bool,
    /// That version is missing or outdated, or its timer has been taken.
    is_dirty: bool,
    /// The key has been emptied, and stays until the snapshot under way is complete.
    awaits_removal: bool,
}

impl Marks {
    const NEW: Marks = Marks { is_on_disk: false, is_dirty: true, awaits_removal: false };
}

pub(crate) struct Spill {
    // It is dropped first, which makes the merges end early.
    disk: DiskStore,
    merges: Merges,
    /// By slot number. Those of unused slots are [`Marks::NEW`].
    marks: Vec<Marks>,
    /// The keys that both have a slot and are on disk.
    cached_keys: u64,
    /// The slot that eviction looks at next.
    hand: u32,
    checkpoints: Checkpoints,
    /// Set during a visit to all keys.
    walk: Option<Scan>,
    /// The entry that is being written or looked up, and those that have been read.
    encoded: Vec<u8>,
    found: Vec<u8>,
    hashes: Vec<u64>,
    round_trip: RoundTrip,
    context: StageContext,
}

/// The folder of this process's runs, which is made at the first call.
fn folder(context: &StageContext) -> Result<Arc<Folder>> {
    let parent = || context.settings().state_dir.clone().unwrap_or_else(std::env::temp_dir);
    let folder = context.shared_in_job(|| Folder::create(&parent()).map(Arc::new).map_err(|error| error.to_string()));
    Ok((*folder).clone().map_err(|cause| format!("{cause}; --state-dir chooses the folder"))?)
}

impl Spill {
    /// For a subtask that may use `limit` bytes of memory, and has used `slots` slot numbers.
    fn new(context: &StageContext, limit: usize, slots: u32, contents: &Contents) -> Result<Box<Spill>> {
        let buffer_bytes = (limit / 8).clamp(*BUFFER_BYTES.start(), *BUFFER_BYTES.end());
        let (merges, cached_keys, hand, walk, encoded, found, hashes) = Default::default();
        Ok(Box::new(Spill {
            disk: DiskStore::new(folder(context)?, KeyGroup::owned_by(context.subtask()), buffer_bytes),
            merges,
            marks: vec![Marks::NEW; slots as usize],
            cached_keys,
            hand,
            checkpoints: Checkpoints::new(contents),
            walk,
            encoded,
            found,
            hashes,
            round_trip: RoundTrip::new(Trip::Eviction),
            context: context.clone(),
        }))
    }

    /// A key has been given the slot.
    fn note_inserted(&mut self, number: u32, is_on_disk: bool) {
        if number as usize >= self.marks.len() {
            self.marks.resize(number as usize + 1, Marks::NEW);
        }
        self.marks[number as usize].is_on_disk = is_on_disk;
        self.cached_keys += u64::from(is_on_disk);
    }

    /// The slot is about to be given up.
    fn note_vacated(&mut self, number: u32) {
        self.cached_keys -= u64::from(std::mem::replace(&mut self.marks[number as usize], Marks::NEW).is_on_disk);
    }

    /// For a slot that has no stamp of this epoch, and is about to get one.
    #[inline(never)]
    pub fn before_write<K: Key, S: Data, Tag: TimerTag>(
        &mut self,
        number: u32,
        key: Hashable<'_, K>,
        state: &S,
        timers: &Timers<Tag>,
    ) -> Result {
        if self.checkpoints.is_under_way() {
            self.save_if_dirty(number, key, state, timers)?;
        }
        self.marks[number as usize].is_dirty = true;
        Ok(())
    }

    /// Starts an entry in `encoded`, and returns the key's hash.
    #[inline(never)]
    fn encode_key<K: Key>(&mut self, (key, hash): Hashable<'_, K>) -> Result<u64> {
        self.encoded.clear();
        codec::begin_pair(key, &mut self.encoded).map(|()| hash(key))
    }

    #[inline(never)]
    fn save_if_dirty<K: Key, S: Data, Tag: TimerTag>(
        &mut self,
        number: u32,
        key: Hashable<'_, K>,
        state: &S,
        timers: &Timers<Tag>,
    ) -> Result {
        if !self.marks[number as usize].is_dirty {
            return Ok(());
        }
        let (hash, key_length) = (self.encode_key(key)?, self.encoded.len());
        let form = codec::encode_with_form(&Some((state, &timers.event, &timers.processing)), &mut self.encoded)?;
        self.round_trip.sample::<SavedEntry<K, S, Tag>>(&self.encoded, form, &self.context)?;
        self.put_encoded(number, hash, key_length, [timers.event.earliest(), timers.processing.earliest()])
    }

    fn put_encoded(&mut self, number: u32, hash: u64, key_length: usize, timers: [Option<Timestamp>; 2]) -> Result {
        let marks = &mut self.marks[number as usize];
        self.disk.put(Entry { hash, bytes: &self.encoded, key_length, timers, is_removed: false }, marks.is_on_disk)?;
        self.cached_keys += u64::from(!marks.is_on_disk);
        (marks.is_on_disk, marks.is_dirty) = (true, false);
        Ok(())
    }

    /// Removes an emptied key from the disk, and returns whether its slot may be given up.
    #[inline(never)]
    pub fn remove<K: Key>(&mut self, number: u32, key: Hashable<'_, K>) -> Result<bool> {
        let hash = if self.marks[number as usize].is_on_disk { Some(self.encode_key(key)?) } else { None };
        self.remove_encoded(number, hash)
    }

    /// The hash is that of the key in `encoded`, if the disk has the key.
    fn remove_encoded(&mut self, number: u32, hash: Option<u64>) -> Result<bool> {
        if let Some(hash) = hash {
            if self.checkpoints.is_under_way() {
                self.marks[number as usize].awaits_removal = true;
                return Ok(false);
            }
            let key_length = self.encoded.len();
            codec::encode_into(&None::<()>, &mut self.encoded)?;
            self.disk
                .put(Entry { hash, bytes: &self.encoded, key_length, timers: [None; 2], is_removed: true }, true)?;
        }
        self.note_vacated(number);
        Ok(true)
    }
}
