//! Keeps a store within its memory, by the clock algorithm.
//!
//! A hand goes round the slots. It takes the stamp off a slot that has been used since it last came by, and evicts a
//! slot that has none.

use super::Spill;
use super::cache::Cache;
use millstream_core::Result;
use millstream_runtime::snapshot::Saving;

const SAMPLED_KEYS: u32 = 16;
const MOST_EVICTED_TOGETHER: usize = 256;
/// Fewer slots than this are not worth giving back.
const FEW_SLOTS: usize = 4096;

impl dyn Cache + '_ {
    /// The spill, unless a snapshot needs it to stay as it is.
    fn free_spill(&mut self) -> Option<&mut Spill> {
        self.spill().filter(|spill| !spill.checkpoints.is_under_way())
    }

    /// Called in each step in which no slot number is held.
    pub fn tend(&mut self) -> Result {
        if self.free_spill().is_some_and(|spill| spill.disk.key_count() == 0) {
            self.residency().spill = None;
        }
        let most_keys = self.make_room()?;
        // Slots are not freed one by one, so a store whose share has shrunk starts afresh.
        if self.end() as usize > most_keys.saturating_mul(2).saturating_add(FEW_SLOTS) && self.free_spill().is_some() {
            self.evict_all()?;
        }
        Ok(())
    }

    /// Evicts keys if there is no room for another, and returns for how many there is room in all.
    pub(super) fn make_room(&mut self) -> Result<usize> {
        self.weigh_sample();
        let Some(allowance) = &self.residency().allowance else { return Ok(usize::MAX) };
        let (limit, key_bytes) = (allowance.limit(), allowance.allocated_per_key() + self.bytes_per_slot());
        let for_disk = self.spill().map_or(0, |spill| spill.disk.bytes_in_memory());
        // The filters of very many keys may pass the budget, but they never leave the slots with nothing.
        let most_keys = limit.saturating_sub(for_disk).max(limit / 8) / key_bytes;
        if self.key_count() >= most_keys.max(1) {
            self.begin_spilling()?;
            self.evict_down_to(most_keys.saturating_sub((most_keys / 16).clamp(1, MOST_EVICTED_TOGETHER)))?;
        }
        if let Some(spill) = self.free_spill() {
            spill.merges.tend(&mut spill.disk, &spill.context)?;
        }
        let (keys, residency) = (self.key_count(), self.residency());
        residency.check_at = most_keys.min(keys + keys / 8 + 1);
        residency.careful_from = if residency.has_spilled() { 0 } else { residency.check_at };
        if let Some(allowance) = &mut residency.allowance {
            allowance.note_use(keys * key_bytes + for_disk);
        }
        Ok(most_keys)
    }

    fn weigh_sample(&mut self) {
        let Some(offset) = self.residency().allowance.as_mut().and_then(|allowance| allowance.next_sample()) else {
            return;
        };
        // An odd stride, since keys of different sorts often come in turns of two or four.
        let stride = self.end().div_ceil(SAMPLED_KEYS) | 1;
        let sample = (offset % stride..self.end()).step_by(stride as usize).filter_map(|number| self.allocated(number));
        let ((weighed, bytes), keys) =
            (sample.fold((0, 0), |(count, sum), bytes| (count + 1, sum + bytes)), self.key_count());
        if let Some(allowance) = &mut self.residency().allowance {
            allowance.add_sample(weighed, bytes, keys);
        }
    }

    pub fn begin_spilling(&mut self) -> Result {
        if self.residency().has_spilled() {
            return Ok(());
        }
        // A snapshot that has begun as entries ends as entries.
        while !self.residency().context.is_failing() && self.finish_entries()? != Saving::Done {}
        let (slots, residency) = (self.end(), self.residency());
        let limit = residency.memory_limit().unwrap_or(usize::MAX);
        residency.spill = Some(Spill::new(&residency.context, limit, slots, &residency.contents)?);
        residency.careful_from = 0;
        Ok(())
    }

    fn evict_down_to(&mut self, keys: usize) -> Result {
        self.turn_hand(keys)?;
        if self.key_count() > keys {
            // All that are left have been written since the barrier, and must not reach the snapshot's runs.
            self.finish_write_back()?;
            self.turn_hand(keys)?;
        }
        Ok(())
    }

    /// Stops at `keys`, or after two rounds.
    fn turn_hand(&mut self, keys: usize) -> Result {
        let (end, epoch, may_take_stamps) = (self.end(), self.epoch(), self.free_spill().is_some());
        let Some(hand) = self.spill().map(|spill| spill.hand.min(end)) else { return Ok(()) };
        let mut excess = self.key_count().saturating_sub(keys);
        self.forget_recent();
        for number in (hand..end).chain(0..end).chain(0..hand) {
            match self.stamp(number) {
                _ if excess == 0 => break,
                Some(stamp) if *stamp != epoch => {
                    self.evict(number)?;
                    excess -= 1;
                }
                Some(stamp) if may_take_stamps => *stamp = epoch.wrapping_sub(1),
                _ => {}
            }
        }
        Ok(())
    }

    fn evict(&mut self, number: u32) -> Result {
        self.save_if_dirty(number)?;
        self.vacate(number);
        if let Some(spill) = self.spill() {
            spill.note_vacated(number);
            spill.hand = number + 1;
        }
        Ok(())
    }

    /// Moves every key to disk, and gives the memory of the slots back.
    pub fn evict_all(&mut self) -> Result {
        self.evict_down_to(0)?;
        if self.key_count() == 0 {
            self.reset();
        }
        Ok(())
    }
}
