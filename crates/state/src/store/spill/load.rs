//! Brings keys back from disk: for a record, for a timer, or for a visit to all.

use crate::store::Store;
use crate::store::delta::SavedEntry;
use millstream_core::key_groups::hash_of;
use millstream_core::{Data, Key, Permanent, Result, TimeDomain, Timestamp, codec};
use millstream_runtime::timers::{TimerTag, Timers};

/// Above every slot number.
const WALK_ENDED: u32 = u32::MAX;

impl<K: Key, S: Data + Default, Tag: TimerTag> Store<K, S, Tag> {
    #[inline(never)]
    pub(in crate::store) fn find_or_load(&mut self, key: &K) -> Result<u32> {
        if let Some(number) = self.slots.find_and_note(key) {
            return Ok(number);
        }
        self.make_room_if_due()?;
        let Some(spill) = &mut self.spill else { return self.insert(key, false) };
        let hash = spill.encode_key(key)?;
        if !spill.disk.get(hash, &spill.encoded, &mut spill.found)? {
            return self.insert(key, false);
        }
        self.disk_reads += 1;
        let (_, state, timers) = Self::decode(&spill.found)?;
        self.admit(key, state, timers)
    }

    fn make_room_if_due(&mut self) -> Result {
        if self.allowance.as_ref().is_some_and(|allowance| self.slots.len() >= allowance.check_at) {
            self.make_room()?;
        }
        Ok(())
    }

    #[inline(never)]
    fn decode(bytes: &[u8]) -> Result<(K, S, Timers<Tag>)> {
        let entry = codec::decode::<SavedEntry<K, S, Tag>>(bytes);
        let (key, value) =
            entry.map_err(|error| Permanent(format!("a key on disk does not read back: {error}").into()))?;
        let (state, event, processing) = value.ok_or("a key on disk has no state")?;
        Ok((key, state, Timers { event, processing }))
    }

    #[inline(never)]
    fn insert(&mut self, key: &K, is_on_disk: bool) -> Result<u32> {
        let number = self.find_or_insert_in_memory(key)?;
        if let Some(spill) = &mut self.spill {
            spill.note_inserted(number, is_on_disk);
        }
        Ok(number)
    }

    /// Gives a slot to a key that has been read and has none.
    #[inline(never)]
    fn admit(&mut self, key: &K, state: S, timers: Timers<Tag>) -> Result<u32> {
        let number = self.insert(key, true)?;
        if let Some((_, slot)) = self.slots.get_mut(number) {
            slot.state = state;
        }
        let mut schedule = self.timer_service.lend(number);
        *schedule.timers() = timers;
        schedule.give_back();
        Ok(number)
    }

    /// Notes a key that a record is about to need, and that may have no slot.
    pub fn expect(&mut self, key: &K) {
        if let Some(spill) = &mut self.spill {
            spill.hashes.push(hash_of(key));
        }
    }

    /// Starts to fetch the expected keys together.
    pub fn announce_expected(&mut self) {
        if let Some(spill) = &mut self.spill {
            spill.disk.announce(&spill.hashes);
            spill.hashes.clear();
        }
    }

    /// No key that is only on disk has a timer before this time.
    pub fn earliest_on_disk(&self, domain: TimeDomain) -> Option<Timestamp> {
        self.spill.as_ref()?.disk.earliest(domain)
    }

    /// Loads the keys of the next `most` timers on disk that are not after `limit`.
    pub fn load_due(&mut self, domain: TimeDomain, limit: Timestamp, most: usize) -> Result {
        self.make_room()?;
        let Some(spill) = &mut self.spill else { return Ok(()) };
        let mut found = std::mem::take(&mut spill.found);
        for entry in spill.disk.take_due(domain, limit, most, &mut found)? {
            let (key, state, timers) = Self::decode(entry.bytes)?;
            match self.slots.find(&key, |_| true) {
                // The disk has forgotten the timer, so the slot must be written back even if it does not change.
                Some(number) => self.touch(number)?,
                None => drop(self.admit(&key, state, timers)?),
            }
        }
        if let Some(spill) = &mut self.spill {
            spill.found = found;
        }
        Ok(())
    }

    /// Counts as a write of the slot, which is freed if it is empty.
    #[inline(never)]
    pub(super) fn touch(&mut self, number: u32) -> Result {
        self.update::<false>(number, self.traits.is_empty, |_| Ok(()))
    }

    /// Begins a walk over all keys, and gives the first slot. The walk has ended at a number from [`Store::end`] on.
    pub fn first_of_walk(&mut self) -> Result<u32> {
        if !self.has_spilled() {
            return Ok(0);
        }
        self.evict_all()?;
        if let Some(spill) = &mut self.spill {
            spill.walk = Some(spill.disk.scan()?);
        }
        self.load_next_of_walk()
    }

    /// The slot that follows `number` in the walk. It may be unused.
    #[inline]
    pub fn next_of_walk(&mut self, number: u32) -> Result<u32> {
        if self.has_spilled() { self.load_next_of_walk() } else { Ok(number + 1) }
    }

    #[inline(never)]
    fn load_next_of_walk(&mut self) -> Result<u32> {
        self.make_room_if_due()?;
        let Some(spill) = &mut self.spill else { return Ok(WALK_ENDED) };
        while let Some(entry) = spill.walk.as_mut().map(|walk| walk.next_entry()).transpose()?.flatten() {
            if !entry.is_removed {
                let (key, state, timers) = Self::decode(entry.bytes)?;
                return self.admit(&key, state, timers);
            }
        }
        spill.walk = None;
        Ok(WALK_ENDED)
    }
}
