//! The slots of one keyed subtask, kept in step with its timer queues and its snapshots.

use super::Entry;
use super::changes::{Changes, SavedEntry};
use super::floors::Floors;
use super::slots::Slots;
use crate::chain::StageStats;
use crate::checkpoint::{Saved, Saving, Snapshot, read_entries};
use crate::exchange::KeyGroup;
use crate::timers::{TimerQueue, TimerTag, Timers};
use crate::{Data, Key, Result, StageContext, TimeDomain, Timestamp};

const DOMAINS: [TimeDomain; 2] = [TimeDomain::Event, TimeDomain::Processing];
/// Stands for "not in the queue". A timer at this very time is queued a millisecond later, and no watermark or clock
/// can tell the difference.
const UNQUEUED: Timestamp = Timestamp::MIN;
/// Queue entries whose timers are gone are swept out once there are this many more than twice the keys.
const STALE_ALLOWANCE: usize = 4096;

pub(super) struct Slot<S, Tag> {
    pub state: S,
    pub timers: Timers<Tag>,
    // Invariant, for each domain: if there is a timer, the queue has an entry for this slot at this time, which is
    // not after the earliest timer. Any other entry for the slot is stale.
    queued: [Timestamp; 2],
    /// The epochs of its last write and of its creation.
    pub written: u32,
    pub born: u32,
}

pub(super) struct Store<K, S, Tag> {
    slots: Slots<K, Slot<S, Tag>>,
    queues: [TimerQueue; 2],
    pub changes: Changes<K>,
    pub floors: Floors,
    /// Saving slots ahead of their writes has outrun the storage.
    pub is_congested: bool,
    context: StageContext,
}

impl<K: Key, S: Data + Default, Tag: TimerTag> Store<K, S, Tag> {
    pub fn new(context: StageContext) -> Self {
        let (slots, queues, changes) = Default::default();
        Store { slots, queues, changes, floors: Floors::new(context.subtask()), is_congested: false, context }
    }

    pub fn end(&self) -> u32 {
        self.slots.end()
    }

    #[inline(always)]
    pub fn find_or_insert(&mut self, key: &K) -> Result<u32> {
        let changes = &self.changes;
        self.slots.find_or_insert(key, || Slot {
            state: S::default(),
            timers: Timers::default(),
            queued: [UNQUEUED; 2],
            written: changes.epoch(),
            born: changes.epoch(),
        })
    }

    /// Lends a slot, if it is in use. Then queues its timers, or forgets it if `is_empty` and it has none.
    #[inline(always)]
    pub fn update(
        &mut self,
        number: u32,
        is_empty: impl FnOnce(&S) -> bool,
        call: impl FnOnce(Entry<'_, K, S, Tag>) -> Result,
    ) -> Result {
        let Some((key, slot)) = self.slots.get_mut(number) else { return Ok(()) };
        if slot.written != self.changes.epoch() && self.changes.before_first_write(number, key, slot)? {
            self.is_congested = self.context.execution().reports.is_congested();
        }
        call(Entry { key, state: &mut slot.state, timers: &mut slot.timers, watermark: self.floors.of(key) })?;
        for domain in DOMAINS {
            queue_if_needed(slot, number, domain, &mut self.queues);
        }
        if is_empty(&slot.state) && slot.timers.event.is_empty() && slot.timers.processing.is_empty() {
            self.remove(number);
        }
        Ok(())
    }

    #[inline(never)]
    fn remove(&mut self, number: u32) {
        if let Some((key, slot)) = self.slots.remove(number) {
            self.changes.note_removed(key, &slot, self.slots.len());
        }
        self.drop_stale_entries();
    }

    /// Timers that are cancelled or moved forward leave their entries behind, perhaps far in the future.
    pub fn drop_stale_entries(&mut self) {
        for domain in DOMAINS {
            let queue = &mut self.queues[domain as usize];
            if queue.len() > 2 * self.slots.end() as usize + STALE_ALLOWANCE {
                *queue = TimerQueue::default();
                let entries = self.slots.iter().map(|(number, _, slot)| (slot.queued[domain as usize], number));
                entries.filter(|(time, _)| *time != UNQUEUED).for_each(|(time, number)| queue.push(time, number));
            }
        }
    }

    /// No timer of the domain is before this time, though none may be at it.
    pub fn earliest(&self, domain: TimeDomain) -> Option<Timestamp> {
        self.queues[domain as usize].earliest()
    }

    /// Looks at the next queue entry at or below `limit`, if there is one. That gives a slot if its timer is due.
    #[inline]
    pub fn next_due(&mut self, domain: TimeDomain, limit: Timestamp) -> Option<Option<u32>> {
        let (time, number) = self.queues[domain as usize].pop_due(limit)?;
        let Some((_, slot)) = self.slots.get_mut(number).filter(|(_, slot)| slot.queued[domain as usize] == time)
        else {
            return Some(None);
        };
        slot.queued[domain as usize] = UNQUEUED;
        if slot.timers.of(domain).earliest().is_some_and(|earliest| earliest <= time) {
            return Some(Some(number));
        }
        queue_if_needed(slot, number, domain, &mut self.queues);
        Some(None)
    }

    /// Whether the slot has an event timer that the watermark of its key group has reached.
    pub fn is_overdue(&mut self, number: u32) -> bool {
        let Some((key, slot)) = self.slots.get_mut(number) else { return false };
        slot.timers.event.earliest().is_some_and(|time| time <= self.floors.of(key) && self.floors.of(key) > UNQUEUED)
    }

    pub fn snapshot(&mut self, snapshot: &mut Snapshot) {
        self.changes.begin(snapshot, self.floors.save(), &self.slots);
    }

    pub fn continue_snapshot(&mut self) -> Result<Saving> {
        if self.changes.is_sweeping() && self.context.execution().reports.is_congested() {
            return Ok(Saving::Blocked);
        }
        self.changes.sweep(&mut self.slots, self.context.budget())
    }

    pub fn restore(&mut self, saved: &Saved) -> Result {
        let mine = KeyGroup::owned_by(self.context.subtask());
        self.floors.restore(saved.keys().iter().map(|keys| (keys.subtask, &keys.watermarks)));
        for keys in saved.keys() {
            let theirs = KeyGroup::owned_by(keys.subtask);
            for file in keys.files.iter().filter(|_| theirs.start < mine.end && mine.start < theirs.end) {
                self.changes.next_epoch();
                file.read(&mut |chunk| {
                    read_entries(chunk, |entry: SavedEntry<K, S, Tag>| match KeyGroup::of(&entry.0).index() {
                        group if !theirs.contains(&group) => Err("a key no longer serializes as it did".into()),
                        group if mine.contains(&group) => self.restore_entry(entry),
                        _ => Ok(()),
                    })
                })?;
            }
        }
        Ok(())
    }

    fn restore_entry(&mut self, (key, value): SavedEntry<K, S, Tag>) -> Result {
        let keys_before = self.slots.len();
        let number = self.find_or_insert(&key)?;
        let (is_new, epoch) = (self.slots.len() > keys_before, self.changes.epoch());
        let Some((state, event, processing)) = value else {
            // A key that went and came back is in one delta twice, in either order.
            if is_new || self.slots.get_mut(number).is_some_and(|(_, slot)| slot.written != epoch) {
                self.remove(number);
            }
            return Ok(());
        };
        let overwrite = |entry: Entry<'_, K, S, Tag>| {
            (*entry.state, *entry.timers) = (state, Timers { event, processing });
            Ok(())
        };
        self.update(number, |_| false, overwrite)
    }

    pub fn stats(&self) -> StageStats {
        let mut stats = StageStats { keys: self.slots.len() as u64, ..StageStats::default() };
        for (_, _, slot) in self.slots.iter() {
            stats.event_timers += slot.timers.event.iter().count() as u64;
            stats.processing_timers += slot.timers.processing.iter().count() as u64;
        }
        stats
    }
}

#[inline(always)]
fn queue_if_needed<S, Tag: TimerTag>(
    slot: &mut Slot<S, Tag>,
    number: u32,
    domain: TimeDomain,
    queues: &mut [TimerQueue; 2],
) {
    let Some(earliest) = slot.timers.of(domain).earliest() else { return };
    let (earliest, queued) = (earliest.max(UNQUEUED + 1), &mut slot.queued[domain as usize]);
    // Subtracting one wraps `UNQUEUED` round to the highest time, so one comparison covers both cases.
    if earliest - 1 < queued.wrapping_sub(1) {
        *queued = earliest;
        queues[domain as usize].push(earliest, number);
    }
}
