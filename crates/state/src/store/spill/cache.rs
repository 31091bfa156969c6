//! What eviction, loading and snapshots need of a store's slots.
//!
//! They are written against this trait, and so are compiled once and not for each type of state.

use super::{Residency, Spill};
use crate::store::delta::SavedEntry;
use crate::store::slots::Slots;
use crate::store::timer_service::TimerService;
use crate::store::{Slot, Store};
use millstream_core::codec::raw::{self, KeyEntry};
use millstream_core::walk::allocated;
use millstream_core::{Data, Key, Permanent, Result, codec};
use millstream_runtime::snapshot::Saving;
use millstream_runtime::timers::{TimerTag, Timers};

/// What a key takes in the index, which is between a third and two thirds full, and in the marks.
const INDEX_BYTES_PER_KEY: usize = 24;
/// What a timer takes beside its tag, in a key that has several.
const BYTES_PER_TIMER: usize = 48;

/// The keys in memory. Slots are named by number.
pub(crate) trait Cache {
    fn residency(&mut self) -> &mut Residency;

    fn key_count(&self) -> usize;

    /// One more than the highest number in use.
    fn end(&self) -> u32;

    fn epoch(&self) -> u32;

    /// The epoch of the slot's last write, if the slot is in use.
    fn stamp(&mut self, number: u32) -> Option<&mut u32>;

    /// What each slot takes in the tables.
    fn bytes_per_slot(&self) -> usize;

    /// What the slot's key, state and timers take besides, if it is in use.
    fn allocated(&self, number: u32) -> Option<usize>;

    fn save_if_dirty(&mut self, number: u32) -> Result;

    /// Gives the slot up, and leaves the disk as it is.
    fn vacate(&mut self, number: u32);

    /// Gives a slot to the key of an entry that has been read. If the key has one, that stays and counts as written.
    fn admit(&mut self, entry: &[u8]) -> Result<u32>;

    /// Counts as a write of the slot, which is freed if it is empty.
    fn touch(&mut self, number: u32) -> Result;

    /// Must come before a stamp is taken away.
    fn forget_recent(&mut self);

    /// Gives the memory of the slots back. None may be in use.
    fn reset(&mut self);

    /// Goes on with a snapshot of entries. Once that is done, the next such snapshot is a full one.
    fn finish_entries(&mut self) -> Result<Saving>;
}

impl dyn Cache + '_ {
    pub(super) fn spill(&mut self) -> Option<&mut Spill> {
        self.residency().spill.as_deref_mut()
    }
}

impl<K: Key, S: Data + Default, Tag: TimerTag> Store<K, S, Tag> {
    #[inline(always)]
    pub fn cache(&mut self) -> &mut dyn Cache {
        self
    }

    #[inline(never)]
    pub(in crate::store) fn find_or_load(&mut self, key: &K) -> Result<u32> {
        if let Some(number) = self.slots.find_and_note(key) {
            return Ok(number);
        }
        if self.slots.len() >= self.residency.check_at {
            self.cache().make_room()?;
        }
        if let Some(spill) = &mut self.residency.spill {
            let hash = spill.encode_key((key, self.hash))?;
            if let Some(number) = self.cache().load(hash)? {
                return Ok(number);
            }
        }
        self.insert(key, false)
    }

    /// The slot of a key that is only to be read, if the store has the key. Other keys may lose theirs.
    pub fn find_to_read(&mut self, key: &K) -> Result<Option<u32>> {
        let found = self.slots.find(key, |_| true);
        if found.is_some() || !self.residency.has_spilled() {
            return Ok(found);
        }
        if self.slots.len() >= self.residency.check_at {
            self.cache().make_room()?;
        }
        let Some(spill) = &mut self.residency.spill else { return Ok(None) };
        let hash = spill.encode_key((key, self.hash))?;
        let loaded = self.cache().load(hash)?;
        if let Some(number) = loaded {
            self.cache().mark_unchanged(number);
        }
        Ok(loaded)
    }

    /// The encoded state of a key, from memory or from disk. No key gains or loses a slot.
    #[cold]
    pub fn peek(&mut self, key: &K) -> Result<Option<Vec<u8>>> {
        if let Some((_, slot)) = self.slots.find(key, |_| true).and_then(|number| self.slots.get(number)) {
            return raw::encode(&slot.state).map(Some);
        }
        let Some(spill) = &mut self.residency.spill else { return Ok(None) };
        let hash = spill.encode_key((key, self.hash))?;
        if !spill.disk.get(hash, &spill.encoded, &mut spill.found)? {
            return Ok(None);
        }
        Ok(KeyEntry::parse(&spill.found)?.map(|entry| entry.state.0.to_vec()))
    }

    #[inline(never)]
    fn insert(&mut self, key: &K, is_on_disk: bool) -> Result<u32> {
        let number = self.find_or_insert_in_memory(key)?;
        if let Some(spill) = &mut self.residency.spill {
            spill.note_inserted(number, is_on_disk);
        }
        Ok(number)
    }

    /// Notes a key that a record is about to need, unless `guess` is its slot.
    pub fn expect(&mut self, key: &K, guess: u32) {
        if let Some(spill) = self.residency.spill.as_mut().filter(|_| self.slots.key(guess) != Some(key)) {
            spill.hashes.push((self.hash)(key));
        }
    }
}

impl<K: Key, S: Data + Default, Tag: TimerTag> Cache for Store<K, S, Tag> {
    fn residency(&mut self) -> &mut Residency {
        &mut self.residency
    }

    fn key_count(&self) -> usize {
        self.slots.len()
    }

    fn end(&self) -> u32 {
        self.slots.end()
    }

    fn epoch(&self) -> u32 {
        self.delta.epoch()
    }

    fn stamp(&mut self, number: u32) -> Option<&mut u32> {
        Some(&mut self.slots.get_mut(number)?.1.written)
    }

    fn bytes_per_slot(&self) -> usize {
        size_of::<Option<(K, Slot<S>)>>() + self.timer_service.bytes_per_slot() + INDEX_BYTES_PER_KEY
    }

    fn allocated(&self, number: u32) -> Option<usize> {
        let ((key, slot), Timers { event, processing }) = (self.slots.get(number)?, self.timer_service.timers(number));
        let of_timers = |count: usize| if count > 1 { count * (BYTES_PER_TIMER + size_of::<Tag>()) } else { 0 };
        Some(allocated(key) + allocated(&slot.state) + of_timers(event.len()) + of_timers(processing.len()))
    }

    fn save_if_dirty(&mut self, number: u32) -> Result {
        let (Some(spill), Some((key, slot))) = (&mut self.residency.spill, self.slots.get(number)) else {
            return Ok(());
        };
        spill.save_if_dirty(number, (key, self.hash), &slot.state, self.timer_service.timers(number))
    }

    fn vacate(&mut self, number: u32) {
        *self.timer_service.timers_mut(number) = Timers::default();
        self.slots.remove(number);
        self.timer_service.unqueue(number);
    }

    fn admit(&mut self, entry: &[u8]) -> Result<u32> {
        let (key, value) = codec::decode::<SavedEntry<K, S, Tag>>(entry).map_err(unreadable)?;
        if let Some(number) = self.slots.find(&key, |_| true) {
            return self.touch(number).map(|()| number);
        }
        let ((state, event, processing), number) =
            (value.ok_or("a key on disk has no state")?, self.insert(&key, true)?);
        if let Some((_, slot)) = self.slots.get_mut(number) {
            slot.state = state;
        }
        let mut schedule = self.timer_service.lend(number);
        *schedule.timers() = Timers { event, processing };
        schedule.give_back();
        Ok(number)
    }

    #[inline(never)]
    fn touch(&mut self, number: u32) -> Result {
        self.update::<false>(number, self.is_empty, |_| Ok(()))
    }

    fn forget_recent(&mut self) {
        self.slots.forget_recent();
    }

    fn reset(&mut self) {
        (self.slots, self.timer_service) = (Slots::default(), TimerService::new(self.timer_service.has_timers()));
    }

    fn finish_entries(&mut self) -> Result<Saving> {
        let saving = self.delta.scan(&mut self.slots, &mut self.timer_service, self.context.budget())?;
        if saving == Saving::Done {
            self.delta.end_chain();
        }
        Ok(saving)
    }
}

fn unreadable(error: millstream_core::BoxError) -> Permanent {
    Permanent(format!("a key on disk does not read back: {error}").into())
}
