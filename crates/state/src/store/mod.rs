//! The state and timers of all keys of one subtask, on that subtask's thread.
//!
//! Each key has a numbered slot. The timer queues and the snapshots refer to slots by number, and every change goes
//! through the store, which keeps the three consistent. Under a memory budget, keys may also be on disk; see [`spill`].

pub mod delta;
pub mod index;
mod recent;
mod restore;
pub mod slots;
pub mod spill;
mod timer_service;
mod watermarks;

use crate::Entry;
use crate::store::delta::DeltaTracker;
use crate::store::slots::Slots;
use crate::store::spill::Residency;
use crate::store::timer_service::TimerService;
use crate::store::watermarks::KeyGroupWatermarks;
use millstream_core::checkpoint::CheckpointId;
use millstream_core::metrics::{Measurement, StageStats};
use millstream_core::walk::weigh;
use millstream_core::{Data, Key, Result, TimeDomain, Timestamp};
use millstream_runtime::StageContext;
use millstream_runtime::snapshot::{Saving, Snapshot};
use millstream_runtime::timers::{TimerTag, Timers};

pub(crate) struct Slot<S> {
    pub state: S,
    /// The epochs of its last write and of its creation.
    pub written: u32,
    pub born: u32,
}

pub(crate) struct Store<K, S, Tag> {
    pub slots: Slots<K, Slot<S>>,
    pub timer_service: TimerService<Tag>,
    pub delta: DeltaTracker<K>,
    pub group_watermarks: KeyGroupWatermarks,
    /// Saving slots ahead of their writes has outrun the storage.
    pub is_congested: bool,
    pub context: StageContext,
    pub residency: Residency,
    is_empty: fn(&S) -> bool,
    /// The hash whose top bits are a key's group.
    hash: fn(&K) -> u64,
}

impl<K: Key, S: Data + Default, Tag: TimerTag> Store<K, S, Tag> {
    pub fn new(residency: Residency, is_empty: fn(&S) -> bool, hash: fn(&K) -> u64) -> Self {
        let ((slots, delta), context) = (Default::default(), residency.context.clone());
        Store {
            slots,
            timer_service: TimerService::new(residency.contents.has_timers),
            delta,
            group_watermarks: KeyGroupWatermarks::new(context.subtask()),
            is_congested: false,
            context,
            residency,
            is_empty,
            hash,
        }
    }

    pub fn end(&self) -> u32 {
        self.slots.end()
    }

    /// The slot of `key`, which must be written next. Other keys may lose theirs.
    #[inline(always)]
    pub fn find_or_insert(&mut self, key: &K) -> Result<u32> {
        if self.slots.len() >= self.residency.careful_from {
            self.find_or_load(key)
        } else {
            self.find_or_insert_in_memory(key)
        }
    }

    #[inline(always)]
    fn find_or_insert_in_memory(&mut self, key: &K) -> Result<u32> {
        self.slots.find_or_insert(key, |number| {
            self.timer_service.make_room_for(number);
            Slot { state: S::default(), written: self.delta.epoch(), born: self.delta.epoch() }
        })
    }

    /// The slot of a hot key. No snapshot needs it before its next write: each key that is found is then written, and
    /// all are forgotten when an epoch ends.
    #[inline(always)]
    pub fn find_ready(&self, key: &K) -> Option<u32> {
        if !self.slots.notes_recent() {
            return self.slots.find(key, |slot| slot.written == self.delta.epoch());
        }
        self.slots.find_recent(key)
    }

    /// Whether this is the slot of `key`, and no snapshot needs it before its next write.
    #[inline(always)]
    pub fn is_ready_for(&self, number: u32, key: &K) -> bool {
        self.slots.get(number).is_some_and(|(own, slot)| own == key && slot.written == self.delta.epoch())
    }

    /// Lends a slot, if it is in use. Then queues its timers, or forgets it if `is_empty` and it has none.
    /// `IS_READY` promises that no snapshot needs it first, and that all key groups have the same watermark.
    #[inline(always)]
    pub fn update<const IS_READY: bool>(
        &mut self,
        number: u32,
        is_empty: impl FnOnce(&S) -> bool,
        call: impl FnOnce(Entry<'_, K, S, Tag>) -> Result,
    ) -> Result {
        let Some((key, slot)) = self.slots.get_mut(number) else { return Ok(()) };
        let mut schedule = self.timer_service.lend(number);
        if !IS_READY && slot.written != self.delta.epoch() {
            std::hint::cold_path();
            if let Some(spill) = &mut self.residency.spill {
                spill.before_write(number, (key, self.hash), &slot.state, schedule.timers())?;
                slot.written = self.delta.epoch();
            } else if self.delta.before_first_write(number, key, slot, schedule.timers())? {
                self.is_congested = self.context.reports().is_congested();
            }
        }
        let watermark = if IS_READY { self.group_watermarks.lowest() } else { self.group_watermarks.of(key) };
        call(Entry { key, state: &mut slot.state, timers: schedule.timers(), watermark })?;
        if !schedule.give_back() && is_empty(&slot.state) {
            return self.free(number);
        }
        Ok(())
    }

    /// Lends a slot with no care for snapshots or queues, so [`Store::remove`] must follow.
    pub fn lend_to_remove(&mut self, number: u32) -> Option<Entry<'_, K, S, Tag>> {
        let ((key, slot), watermark) = (self.slots.get_mut(number)?, self.group_watermarks.lowest());
        Some(Entry { key, state: &mut slot.state, timers: self.timer_service.timers_mut(number), watermark })
    }

    pub fn remove(&mut self, number: u32) -> Result {
        *self.timer_service.timers_mut(number) = Timers::default();
        self.free(number)
    }

    /// The slot must have no timers.
    #[inline(never)]
    fn free(&mut self, number: u32) -> Result {
        if let Some(spill) = &mut self.residency.spill
            && let Some(key) = self.slots.key(number)
            && !spill.remove(number, (key, self.hash))?
        {
            return Ok(());
        }
        if let Some((key, slot)) = self.slots.remove(number) {
            self.delta.note_removed(key, &slot, self.slots.len());
        }
        self.timer_service.unqueue(number);
        Ok(())
    }

    /// No snapshot may be under way, and no key on disk.
    pub fn take_all(&mut self) -> impl Iterator<Item = (K, S)> + use<K, S, Tag> {
        self.timer_service = TimerService::new(self.timer_service.has_timers());
        self.delta.end_chain();
        std::mem::take(&mut self.slots).into_entries().map(|(key, slot)| (key, slot.state))
    }

    /// Keys are cold by the time that their timers fire.
    pub fn warm_due(&self, domain: TimeDomain, limit: Timestamp) {
        const MOST_WARMED: usize = 2048;
        // Reading a file passes much through the cache between two watermarks, so even few slots leave it.
        const FEW_BYTES: usize = 128 << 10;
        if !self.slots.fit_in_cache() || self.slots.len() * size_of::<(K, S)>() > FEW_BYTES {
            self.slots.warm(&self.timer_service.warm_due(domain, limit, MOST_WARMED), |slot| slot.written);
        }
    }

    /// Whether the slot has an event timer that the watermark of its key group has reached.
    pub fn is_overdue(&mut self, number: u32) -> bool {
        let Some(floor) = self.slots.get_mut(number).map(|(key, _)| self.group_watermarks.of(key)) else {
            return false;
        };
        floor > Timestamp::MIN
            && self.timer_service.timers_mut(number).event.earliest().is_some_and(|time| time <= floor)
    }

    pub fn snapshot(&mut self, snapshot: &mut Snapshot) {
        self.slots.forget_recent();
        let watermarks = self.group_watermarks.save();
        match &mut self.residency.spill {
            Some(spill) => {
                spill.begin_snapshot(snapshot, watermarks);
                self.delta.next_epoch();
            }
            None => self.delta.begin(snapshot, self.residency.contents.table, watermarks, &self.slots),
        }
    }

    pub fn continue_snapshot(&mut self) -> Result<Saving> {
        if self.residency.has_spilled() {
            let budget = self.context.budget();
            return self.cache().write_back(budget);
        }
        if self.delta.is_scanning() && self.context.reports().is_busy() {
            return Ok(Saving::Blocked);
        }
        self.delta.scan(&mut self.slots, &mut self.timer_service, self.context.budget())
    }

    pub fn checkpoint_completed(&mut self, id: CheckpointId) {
        self.delta.completed(id);
        if let Some(spill) = &mut self.residency.spill {
            spill.checkpoint_completed(id);
        }
    }

    pub fn checkpoint_aborted(&mut self, id: CheckpointId) -> Result {
        self.delta.aborted(id);
        self.cache().abandon_write_back()
    }

    pub fn stats(&self) -> StageStats {
        let [event_timers, processing_timers] = self.timer_service.count();
        let mut stats = StageStats::of_keys(self.slots.len() as u64, event_timers, processing_timers);
        stats += self.residency.stats();
        stats
    }

    /// Looks at about a thousand slots, and weighs fewer, however many there are.
    pub fn measure(&self) -> Measurement {
        // An odd stride, since keys of different sorts often come in turns of two or four.
        let stride = |most: u32| (self.end().div_ceil(most) | 1) as usize;
        let in_use = |most| (0..self.end()).step_by(stride(most)).filter_map(|n| Some((n, self.slots.get(n)?)));
        let keys = self.slots.len() as u64;
        let scaled = |sum: u64, seen: u64| (u128::from(sum) * u128::from(keys) / u128::from(seen.max(1))) as u64;
        let next = self.timer_service.earliest(TimeDomain::Event);
        let (mut seen, mut event, mut processing, mut first) = (0, 0, 0, (Timestamp::MAX, 0));
        for timers in in_use(1024).map(|(number, _)| self.timer_service.timers(number)) {
            seen += 1;
            event += timers.event.len() as u64;
            processing += timers.processing.len() as u64;
            if let Some(time) = timers.event.earliest().filter(|&time| time <= first.0) {
                first = (time, if time == first.0 { first.1 + 1 } else { 1 });
            }
        }
        let weights = in_use(128).map(|(_, (key, slot))| (weigh(key) + weigh(&slot.state)) as u64);
        let (weighed, bytes) = weights.fold((0, 0), |(count, sum), weight| (count + 1, sum + weight));
        let (event_timers, processing_timers) = (scaled(event, seen), scaled(processing, seen));
        // The queue knows of a timer that the sample has missed, but may also hold one that is gone.
        let missed = next.filter(|_| seen < keys).map(|time| (time, 1));
        let mut reading = Measurement::from(StageStats::of_keys(keys, event_timers, processing_timers));
        reading.state_bytes = scaled(bytes, weighed);
        reading.next_timer = if first.1 > 0 { Some((first.0, scaled(first.1, seen))) } else { missed };
        self.residency.add_to(&mut reading);
        reading
    }
}
