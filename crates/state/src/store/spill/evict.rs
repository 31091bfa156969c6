//! Keeps a store within its memory, by the clock algorithm.
//!
//! A hand goes round the slots. It takes the stamp off a slot that has been used since it last came by, and evicts a
//! slot that has none.

use super::{Spill, folder};
use crate::store::slots::Slots;
use crate::store::timer_service::TimerService;
use crate::store::{Slot, Store};
use millstream_core::walk::allocated;
use millstream_core::{Data, Key, Result};
use millstream_runtime::snapshot::Saving;
use millstream_runtime::timers::{TimerTag, Timers};

/// What a key takes in the index, which is between a third and two thirds full, and in the marks.
const INDEX_BYTES_PER_KEY: usize = 24;
/// What a timer takes in a key that has several.
const BYTES_PER_TIMER: usize = 48;
const SAMPLED_KEYS: u32 = 16;
const MOST_EVICTED_TOGETHER: usize = 256;
/// Fewer slots than this are not worth giving back.
const FEW_SLOTS: usize = 4096;

impl<K: Key, S: Data + Default, Tag: TimerTag> Store<K, S, Tag> {
    pub fn has_spilled(&self) -> bool {
        self.spill.is_some()
    }

    /// The bytes that it may use now, if the job has a budget.
    pub fn memory_limit(&self) -> Option<usize> {
        self.allowance.as_ref().map(|allowance| allowance.limit())
    }

    /// Fails at the start, and not at the first eviction, if the folder that the user chose cannot be used.
    pub fn check_folder(&self) -> Result {
        if self.allowance.is_some() && self.context.settings().state_dir.is_some() {
            folder(&self.context)?;
        }
        Ok(())
    }

    /// Called in each step in which no slot number is held.
    #[inline]
    pub fn tend(&mut self) -> Result {
        if self.allowance.is_some() { self.tend_budget() } else { Ok(()) }
    }

    #[inline(never)]
    fn tend_budget(&mut self) -> Result {
        if self.spill.as_ref().is_some_and(|spill| spill.disk.key_count() == 0 && !spill.checkpoints.is_under_way()) {
            self.spill = None;
        }
        let most_keys = self.make_room()?;
        // Slots are not freed one by one, so a store whose share has shrunk starts afresh.
        let is_oversized = self.end() as usize > FEW_SLOTS + 2 * most_keys;
        if is_oversized && self.spill.as_ref().is_some_and(|spill| !spill.checkpoints.is_under_way()) {
            self.evict_all()?;
        }
        Ok(())
    }

    /// Evicts keys if there is no room for another, and returns for how many there is room in all.
    #[inline(never)]
    pub(super) fn make_room(&mut self) -> Result<usize> {
        self.weigh_sample();
        let Some(allowance) = &self.allowance else { return Ok(usize::MAX) };
        let slot_bytes = size_of::<Option<(K, Slot<S>)>>() + self.timer_service.bytes_per_slot() + INDEX_BYTES_PER_KEY;
        let (limit, key_bytes) = (allowance.limit(), slot_bytes + allowance.allocated_per_key());
        let for_disk = self.spill.as_ref().map_or(0, |spill| spill.disk.bytes_in_memory());
        // The filters of very many keys may pass the budget, but they never leave the slots with nothing.
        let most_keys = limit.saturating_sub(for_disk).max(limit / 8) / key_bytes;
        if self.slots.len() >= most_keys.max(1) {
            self.begin_spilling()?;
            self.evict_down_to(most_keys - (most_keys / 16).clamp(1, MOST_EVICTED_TOGETHER).min(most_keys))?;
        }
        if let Some(spill) = self.spill.as_mut().filter(|spill| !spill.checkpoints.is_under_way()) {
            spill.merges.tend(&mut spill.disk, &spill.context)?;
        }
        let keys = self.slots.len();
        let check_at = most_keys.min(keys + keys / 8 + 1);
        self.careful_from = if self.has_spilled() { 0 } else { check_at };
        if let Some(allowance) = &mut self.allowance {
            allowance.check_at = check_at;
            allowance.note_use(keys * key_bytes + for_disk);
        }
        Ok(most_keys)
    }

    fn weigh_sample(&mut self) {
        let Some(allowance) = &mut self.allowance else { return };
        let Some(offset) = allowance.next_sample() else { return };
        // An odd stride, since keys of different sorts often come in turns of two or four.
        let stride = self.slots.end().div_ceil(SAMPLED_KEYS) | 1;
        let (mut weighed, mut bytes) = (0, 0);
        for number in (offset % stride..self.slots.end()).step_by(stride as usize) {
            let Some((key, slot)) = self.slots.get(number) else { continue };
            let Timers { event, processing } = self.timer_service.timers(number);
            let timers = [event.len(), processing.len()].into_iter().filter(|&timers| timers > 1).sum::<usize>();
            bytes += allocated(key) + allocated(&slot.state) + timers * (BYTES_PER_TIMER + size_of::<Tag>());
            weighed += 1;
        }
        allowance.add_sample(weighed, bytes, self.slots.len());
    }

    pub(super) fn begin_spilling(&mut self) -> Result {
        if self.has_spilled() {
            return Ok(());
        }
        // A snapshot that has begun as entries ends as entries.
        while !self.context.is_failing()
            && self.delta.scan(&mut self.slots, &mut self.timer_service, self.context.budget())? != Saving::Done
        {
        }
        self.delta.end_chain();
        let limit = self.memory_limit().unwrap_or(usize::MAX);
        (self.spill, self.careful_from) = (Some(Spill::new(&self.context, limit, self.end(), self.writer())?), 0);
        Ok(())
    }

    fn evict_down_to(&mut self, keys: usize) -> Result {
        self.turn_hand(keys)?;
        if self.slots.len() > keys {
            // All that are left have been written since the barrier, and must not reach the snapshot's runs.
            self.finish_write_back()?;
            self.turn_hand(keys)?;
        }
        Ok(())
    }

    /// Stops at `keys`, or after two rounds.
    fn turn_hand(&mut self, keys: usize) -> Result {
        let (end, epoch) = (self.end(), self.delta.epoch());
        let Some(spill) = &mut self.spill else { return Ok(()) };
        self.slots.forget_recent();
        for _ in 0..2 * u64::from(end) {
            if self.slots.len() <= keys {
                break;
            }
            let number = if spill.hand < end { spill.hand } else { 0 };
            spill.hand = number + 1;
            let Some((key, slot)) = self.slots.get_mut(number) else { continue };
            if slot.written != epoch {
                let timers = std::mem::take(self.timer_service.timers_mut(number));
                spill.save_if_dirty(number, key, &slot.state, &timers)?;
                spill.note_vacated(number);
                self.slots.remove(number);
                self.timer_service.unqueue(number);
            } else if !spill.checkpoints.is_under_way() {
                slot.written = epoch.wrapping_sub(1);
            }
        }
        Ok(())
    }

    /// Moves every key to disk, and gives the memory of the slots back.
    pub(super) fn evict_all(&mut self) -> Result {
        self.evict_down_to(0)?;
        if self.slots.len() == 0 {
            (self.slots, self.timer_service) = (Slots::default(), TimerService::new(self.traits.has_timers));
        }
        Ok(())
    }
}
