//! Brings keys back from disk: for a record, for a timer, or for a visit to all.

use super::cache::Cache;
use millstream_core::{Result, TimeDomain, Timestamp};

/// Above every slot number.
const WALK_ENDED: u32 = u32::MAX;

impl dyn Cache + '_ {
    /// Gives a slot to the key that has just been encoded, if the disk has it.
    pub(super) fn load(&mut self, hash: u64) -> Result<Option<u32>> {
        let Some(spill) = self.spill() else { return Ok(None) };
        if !spill.disk.get(hash, &spill.encoded, &mut spill.found)? {
            return Ok(None);
        }
        let found = std::mem::take(&mut spill.found);
        let number = self.admit(&found)?;
        self.residency().disk_reads += 1;
        self.keep_for_reuse(found);
        Ok(Some(number))
    }

    /// Spares a slot that has just been loaded its write-back. Without a stamp, its next write makes it dirty again.
    pub(super) fn mark_unchanged(&mut self, number: u32) {
        let earlier = self.epoch().wrapping_sub(1);
        if let Some(stamp) = self.stamp(number) {
            *stamp = earlier;
        }
        if let Some(spill) = self.spill() {
            spill.marks[number as usize].is_dirty = false;
        }
    }

    /// Loads the keys of the next `most` timers on disk that are not after `limit`.
    pub fn load_due(&mut self, domain: TimeDomain, limit: Timestamp, most: usize) -> Result {
        self.make_room()?;
        let Some(spill) = self.spill() else { return Ok(()) };
        let mut found = std::mem::take(&mut spill.found);
        // The disk forgets these timers, so a key that has a slot already must be written back too. `admit` sees to that.
        for entry in spill.disk.take_due(domain, limit, most, &mut found)? {
            self.admit(entry.bytes)?;
        }
        self.keep_for_reuse(found);
        Ok(())
    }

    fn keep_for_reuse(&mut self, found: Vec<u8>) {
        if let Some(spill) = self.spill() {
            spill.found = found;
        }
    }

    /// Begins a walk over all keys, and gives the first slot. The walk has ended at a number from [`Cache::end`] on.
    pub fn first_of_walk(&mut self) -> Result<u32> {
        if !self.residency().has_spilled() {
            return Ok(0);
        }
        self.evict_all()?;
        if let Some(spill) = self.spill() {
            spill.walk = Some(spill.disk.scan()?);
        }
        self.next_of_walk(0)
    }

    /// The slot that follows `number` in the walk. It may be unused.
    pub fn next_of_walk(&mut self, number: u32) -> Result<u32> {
        if !self.residency().has_spilled() {
            return Ok(number + 1);
        }
        if self.key_count() >= self.residency().check_at {
            self.make_room()?;
        }
        let Some(mut walk) = self.spill().and_then(|spill| spill.walk.take()) else { return Ok(WALK_ENDED) };
        let number = loop {
            match walk.next_entry()? {
                Some(entry) if entry.is_removed => {}
                Some(entry) => break self.admit(entry.bytes)?,
                None => return Ok(WALK_ENDED),
            }
        };
        if let Some(spill) = self.spill() {
            spill.walk = Some(walk);
        }
        Ok(number)
    }
}
