//! The timers of every slot of a keyed subtask, and the queues that say which slot is due next.

use millstream_core::{TimeDomain, Timestamp};
use millstream_runtime::timers::{TimerQueue, TimerTag, Timers};

const DOMAINS: [TimeDomain; 2] = [TimeDomain::Event, TimeDomain::Processing];
/// Stands for "not in the queue". A timer at this very time is queued a millisecond later, and no watermark or clock
/// can tell the difference.
const UNQUEUED: Timestamp = Timestamp::MIN;
/// Queue entries whose timers are gone are scanned out once there are this many more than twice the slots.
const STALE_ALLOWANCE: usize = 4096;

struct DomainTimers<Tag> {
    timers: Timers<Tag>,
    // Invariant, for each domain: if there is a timer, the queue has an entry for this slot at this time, which is
    // not after the earliest timer. Any other entry for the slot is stale.
    queued: [Timestamp; 2],
}

impl<Tag> Default for DomainTimers<Tag> {
    fn default() -> Self {
        DomainTimers { timers: Timers::default(), queued: [UNQUEUED; 2] }
    }
}

impl<Tag: TimerTag> DomainTimers<Tag> {
    #[inline(never)]
    fn requeue_both(&mut self, number: u32, queues: &mut [TimerQueue; 2]) -> bool {
        self.requeue(number, TimeDomain::Event, queues) | self.requeue(number, TimeDomain::Processing, queues)
    }

    /// Returns whether the domain has a timer.
    #[inline(always)]
    fn requeue(&mut self, number: u32, domain: TimeDomain, queues: &mut [TimerQueue; 2]) -> bool {
        let Some(earliest) = self.timers.of(domain).earliest() else { return false };
        let (earliest, queued) = (earliest.max(UNQUEUED + 1), &mut self.queued[domain as usize]);
        // Subtracting one wraps `UNQUEUED` round to the highest time, so one comparison covers both cases.
        if earliest - 1 < queued.wrapping_sub(1) {
            *queued = earliest;
            queues[domain as usize].push(earliest, number);
        }
        self.timers.of(domain).note_queued();
        true
    }
}

/// The timers of one slot, which must be given back after a change.
pub(crate) struct Lent<'a, Tag> {
    number: u32,
    schedule: &'a mut DomainTimers<Tag>,
    queues: &'a mut [TimerQueue; 2],
}

impl<Tag: TimerTag> Lent<'_, Tag> {
    #[inline(always)]
    pub fn timers(&mut self) -> &mut Timers<Tag> {
        &mut self.schedule.timers
    }

    /// Brings the queues up to date, and returns whether any timer is set.
    #[inline(always)]
    pub fn give_back(self) -> bool {
        let Timers { event, processing } = &self.schedule.timers;
        if event.is_one_and_queued() && processing.is_empty() {
            return true;
        }
        !(event.is_empty() && processing.is_empty()) && self.schedule.requeue_both(self.number, self.queues)
    }
}

pub(crate) struct TimerService<Tag> {
    /// By slot number. They are apart from the state, so that a stage with no timers pays nothing for them.
    all: Vec<DomainTimers<Tag>>,
    /// Zero in such a stage, which lends every slot the one empty schedule.
    mask: u32,
    queues: [TimerQueue; 2],
}

impl<Tag: TimerTag> TimerService<Tag> {
    pub fn new(has_timers: bool) -> Self {
        TimerService {
            all: Vec::from([DomainTimers::default()]),
            mask: if has_timers { u32::MAX } else { 0 },
            queues: Default::default(),
        }
    }

    pub fn has_timers(&self) -> bool {
        self.mask != 0
    }

    /// What a slot takes here, with room for a stale entry in the queue.
    pub fn bytes_per_slot(&self) -> usize {
        usize::from(self.has_timers()) * (size_of::<DomainTimers<Tag>>() + 2 * size_of::<(Timestamp, u32)>())
    }

    /// Slot numbers are first used in order.
    pub fn make_room_for(&mut self, number: u32) {
        if (number & self.mask) as usize == self.all.len() {
            self.all.push(DomainTimers::default());
        }
    }

    pub fn timers(&self, number: u32) -> &Timers<Tag> {
        &self.all[(number & self.mask) as usize].timers
    }

    #[inline(always)]
    pub fn timers_mut(&mut self, number: u32) -> &mut Timers<Tag> {
        &mut self.all[(number & self.mask) as usize].timers
    }

    #[inline(always)]
    pub fn lend(&mut self, number: u32) -> Lent<'_, Tag> {
        Lent { number, schedule: &mut self.all[(number & self.mask) as usize], queues: &mut self.queues }
    }

    /// Makes the queue entries of a slot that has no timers stale.
    #[inline(always)]
    pub fn unqueue(&mut self, number: u32) {
        let queued = std::mem::replace(&mut self.all[(number & self.mask) as usize].queued, [UNQUEUED; 2]);
        if queued != [UNQUEUED; 2] {
            self.drop_stale_entries();
        }
    }

    /// Timers that are cancelled or moved forward leave their entries behind, perhaps far in the future.
    #[inline(never)]
    pub fn drop_stale_entries(&mut self) {
        for domain in DOMAINS {
            let queue = &mut self.queues[domain as usize];
            if queue.len() > 2 * self.all.len() + STALE_ALLOWANCE {
                std::hint::cold_path();
                *queue = TimerQueue::default();
                let entries = self.all.iter().map(|schedule| schedule.queued[domain as usize]).zip(0..);
                for (time, number) in entries.filter(|(time, _)| *time != UNQUEUED) {
                    queue.push(time, number);
                }
            }
        }
    }

    /// No timer of the domain is before this time, though none may be at it.
    pub fn earliest(&self, domain: TimeDomain) -> Option<Timestamp> {
        self.queues[domain as usize].earliest()
    }

    /// Lists up to `most` slots that are about to be due, and brings their timers into the cache.
    pub fn warm_due(&self, domain: TimeDomain, limit: Timestamp, most: usize) -> Vec<u32> {
        let mut due: Vec<u32> = Vec::new();
        for bucket in self.queues[domain as usize].nearly_due(limit) {
            if due.len() + bucket.len() > most {
                break;
            }
            due.extend(bucket.iter().map(|(_, number)| number));
        }
        std::hint::black_box(due.iter().fold(0, |sum, &number| sum ^ self.all[number as usize].queued[0]));
        due
    }

    /// Looks at the next queue entry at or below `limit`, if there is one. That gives a slot if its timer is due.
    #[inline(always)]
    pub fn next_due(&mut self, domain: TimeDomain, limit: Timestamp) -> Option<Option<u32>> {
        let refresh = |time, number| {
            let DomainTimers { timers, queued } = &mut self.all[number as usize];
            let queued = Some(&mut queued[domain as usize]).filter(|queued| **queued == time)?;
            let earliest = timers.of(domain).earliest().map(|earliest| earliest.max(time));
            *queued = earliest.unwrap_or(UNQUEUED);
            earliest
        };
        let (time, number) = self.queues[domain as usize].pop_due(limit, refresh)?;
        let schedule = &mut self.all[number as usize];
        if schedule.queued[domain as usize] != time {
            return Some(None);
        }
        schedule.queued[domain as usize] = UNQUEUED;
        if schedule.timers.of(domain).earliest().is_some_and(|earliest| earliest <= time) {
            return Some(Some(number));
        }
        schedule.requeue(number, domain, &mut self.queues);
        Some(None)
    }

    /// The numbers of event timers and of processing timers.
    pub fn count(&self) -> [u64; 2] {
        let total = |of: fn(&Timers<Tag>) -> usize| self.all.iter().map(|schedule| of(&schedule.timers) as u64).sum();
        [total(|timers| timers.event.len()), total(|timers| timers.processing.len())]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn postponing_queues_nothing_and_cancelled_timers_do_not_pile_up() {
        let mut timer_service = TimerService::new(true);
        for time in 0..100 {
            timer_service.timers_mut(0).event.postpone(time, ());
            timer_service.lend(0).give_back();
        }
        assert_eq!(timer_service.queues[0].len(), 1);
        assert!(std::iter::from_fn(|| timer_service.next_due(TimeDomain::Event, 98)).all(|due| due.is_none()));
        assert!(std::iter::from_fn(|| timer_service.next_due(TimeDomain::Event, 99)).flatten().eq([0]));

        for time in 1000..100_000 {
            timer_service.timers_mut(0).event.set(time, ());
            timer_service.lend(0).give_back();
            timer_service.timers_mut(0).event.delete(time, ());
            timer_service.unqueue(0);
        }
        assert!(timer_service.queues[0].len() <= STALE_ALLOWANCE + 2);
    }
}
