//! Orders the slots of a keyed stage by their next deadline: a radix heap with 64 buckets to a level.
//!
//! Time mostly moves forward, so an entry is filed by the highest digit in which it differs from the current time.
//! Pushing is constant time, and an entry moves down at most once for each level. Entries pushed behind the current
//! time go to an ordinary heap. The windows of many keys end together, so one such batch is kept as a plain list.

use millstream_core::Timestamp;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

const DIGIT_BITS: u32 = 6;
const DIGITS: usize = 1 << DIGIT_BITS;
const LEVELS: usize = u64::BITS.div_ceil(DIGIT_BITS) as usize;
/// An emptied bucket keeps room for this many entries.
const KEPT_CAPACITY: usize = 1024;
/// One batch in this many is sorted.
const SORT_EVERY: usize = 8;

/// A time as an unsigned number of the same order.
type Rank = u64;

#[inline]
fn rank_of(time: Timestamp) -> Rank {
    time.cast_unsigned() ^ (1 << 63)
}

#[inline]
fn time_of(rank: Rank) -> Timestamp {
    (rank ^ (1 << 63)).cast_signed()
}

#[derive(Clone, Default)]
struct Bucket {
    entries: Vec<(Rank, u32)>,
    /// Meaningful only while there are entries.
    lowest: Rank,
}

pub trait Refresh: FnMut(Timestamp, u32) -> Option<Timestamp> {}

impl<F: FnMut(Timestamp, u32) -> Option<Timestamp>> Refresh for F {}

/// Slots that are all due at one time.
#[derive(Default)]
struct TimerBatch {
    rank: Rank,
    slots: Vec<u32>,
}

/// The numbers of the slots that have timers, by time.
#[derive(Default)]
pub struct TimerQueue {
    // Invariant: `current` is not after `run`, which is not after any entry of a bucket or of `waiting`. Every entry
    // of `behind` is before `run`.
    current: Rank,
    /// Allocated at the first push, because most stages use one time domain or none.
    buckets: Vec<Bucket>,
    /// For each level, a bit for each bucket that has entries.
    occupied: [u64; LEVELS],
    /// The entries that are being popped.
    run: TimerBatch,
    waiting: TimerBatch,
    last_pushed: Rank,
    crowds_popped: usize,
    behind: BinaryHeap<Reverse<(Rank, u32)>>,
    len: usize,
}

impl TimerQueue {
    /// The number of entries.
    #[expect(clippy::len_without_is_empty, reason = "it is only compared with the number of live timers")]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Adds an entry.
    #[inline(always)]
    pub fn push(&mut self, time: Timestamp, slot: u32) {
        self.len += 1;
        match rank_of(time) {
            rank if rank == self.waiting.rank && !self.waiting.slots.is_empty() => self.waiting.slots.push(slot),
            rank => self.push_elsewhere(rank, slot),
        }
    }

    #[inline(never)]
    fn push_elsewhere(&mut self, rank: Rank, slot: u32) {
        if rank < self.run.rank {
            self.behind.push(Reverse((rank, slot)));
        } else if std::mem::replace(&mut self.last_pushed, rank) == rank && self.waiting.slots.is_empty() {
            self.waiting.rank = rank;
            self.waiting.slots.push(slot);
        } else {
            if self.buckets.is_empty() {
                std::hint::cold_path();
                self.buckets = vec![Bucket::default(); LEVELS * DIGITS];
            }
            self.file(rank, slot);
        }
    }

    /// The time of the first entry.
    pub fn earliest(&self) -> Option<Timestamp> {
        let batches =
            [&self.run, &self.waiting].into_iter().filter(|batch| !batch.slots.is_empty()).map(|batch| batch.rank);
        let filed = self.first_bucket().map(|(level, digit)| self.buckets[level * DIGITS + digit].lowest);
        batches.chain(filed).chain(self.behind.peek().map(|Reverse((rank, _))| *rank)).min().map(time_of)
    }

    /// The entries of the buckets that start at or before `limit`, earliest bucket first, without taking them.
    pub fn nearly_due(&self, limit: Timestamp) -> impl Iterator<Item = &[(Rank, u32)]> {
        let digits = |bits: u64| {
            std::iter::successors(Some(bits), |bits| Some(bits & bits.wrapping_sub(1))).take_while(|&bits| bits != 0)
        };
        let occupied = (0..LEVELS).flat_map(move |level| {
            digits(self.occupied[level]).map(move |bits| level * DIGITS + bits.trailing_zeros() as usize)
        });
        occupied
            .map(|index| &self.buckets[index])
            .take_while(move |bucket| bucket.lowest <= rank_of(limit))
            .map(|bucket| &bucket.entries[..])
    }

    /// Takes the earliest entry, unless it is after `limit`. Entries that are nearly due may first be shown to `refresh`,
    /// which gives their time or a later one, or none to drop them. That spares a postponed timer a second trip.
    #[inline(always)]
    pub fn pop_due(&mut self, limit: Timestamp, refresh: impl Refresh) -> Option<(Timestamp, u32)> {
        let limit = rank_of(limit);
        let digit = self.occupied[0].trailing_zeros() as usize;
        let (rank, slot) = match (self.behind.is_empty(), self.run.slots.is_empty()) {
            (true, false) if self.run.rank <= limit => (self.run.rank, self.run.slots.pop()?),
            (true, true) if digit < DIGITS && self.is_before_waiting(self.buckets[digit].lowest, limit) => {
                self.pop_lowest(digit)?
            }
            _ => self.pop_elsewhere(limit, refresh)?,
        };
        self.len -= 1;
        Some((time_of(rank), slot))
    }

    #[inline(always)]
    fn is_before_waiting(&self, rank: Rank, limit: Rank) -> bool {
        rank <= limit && (self.waiting.slots.is_empty() || rank <= self.waiting.rank)
    }

    /// All entries of a bucket of the lowest level are equal.
    #[inline(always)]
    fn pop_lowest(&mut self, digit: usize) -> Option<(Rank, u32)> {
        let bucket = &mut self.buckets[digit];
        (self.current, self.run.rank) = (bucket.lowest, bucket.lowest);
        let entry = bucket.entries.pop();
        // Whether that was the last is hard to predict.
        self.occupied[0] &= !(u64::from(bucket.entries.is_empty()) << digit);
        if bucket.entries.capacity() > KEPT_CAPACITY && bucket.entries.is_empty() {
            bucket.entries = Vec::new();
        }
        entry
    }

    #[inline(never)]
    fn pop_elsewhere(&mut self, limit: Rank, mut refresh: impl Refresh) -> Option<(Rank, u32)> {
        if let Some(Reverse((rank, _))) = self.behind.peek() {
            return if *rank <= limit { self.behind.pop().map(|Reverse(entry)| entry) } else { None };
        }
        if !self.run.slots.is_empty() {
            return self.run.slots.pop_if(|_| self.run.rank <= limit).map(|slot| (self.run.rank, slot));
        }
        let waiting = Some(self.waiting.rank).filter(|&rank| rank <= limit && !self.waiting.slots.is_empty());
        while let Some((level, digit)) = self.first_bucket()
            && let bucket = &mut self.buckets[level * DIGITS + digit]
            && bucket.lowest <= waiting.unwrap_or(limit)
        {
            if level == 0 {
                return self.pop_lowest(digit);
            }
            (self.current, self.run.rank) = (bucket.lowest, bucket.lowest);
            self.spread(level, digit, &mut refresh);
        }
        waiting?;
        self.start_waiting_run()
    }

    /// Makes the waiting entries the current run, and pops the first.
    #[inline(never)]
    fn start_waiting_run(&mut self) -> Option<(Rank, u32)> {
        std::mem::swap(&mut self.run, &mut self.waiting);
        self.waiting.slots.shrink_to(2 * self.run.slots.len());
        // In the order of their slots, the keys' memory is read in one sweep. That order wears off only slowly.
        self.crowds_popped += 1;
        if self.crowds_popped.is_multiple_of(SORT_EVERY) {
            self.run.slots.sort_unstable();
        }
        self.run.slots.pop().map(|slot| (self.run.rank, slot))
    }

    /// Moves the entries of the bucket that holds the current time to lower levels.
    #[inline(never)]
    fn spread(&mut self, level: usize, digit: usize, refresh: &mut impl Refresh) {
        self.occupied[level] &= !(1 << digit);
        let mut entries = std::mem::take(&mut self.buckets[level * DIGITS + digit].entries);
        if level == 1 {
            let before = entries.len();
            entries
                .retain_mut(|(rank, slot)| refresh(time_of(*rank), *slot).map(|time| *rank = rank_of(time)).is_some());
            self.len -= before - entries.len();
        }
        entries.drain(..).for_each(|(rank, slot)| self.file(rank, slot));
        entries.shrink_to(KEPT_CAPACITY);
        self.buckets[level * DIGITS + digit].entries = entries;
    }

    #[inline(always)]
    fn file(&mut self, rank: Rank, slot: u32) {
        let level = ((rank ^ self.current) | 1).ilog2() / DIGIT_BITS;
        let digit = (rank >> (level * DIGIT_BITS)) as usize % DIGITS;
        let bucket = &mut self.buckets[level as usize * DIGITS + digit];
        bucket.lowest = rank.min(bucket.lowest | u64::from(bucket.entries.is_empty()).wrapping_neg());
        bucket.entries.push((rank, slot));
        self.occupied[level as usize] |= 1 << digit;
    }

    #[inline]
    fn first_bucket(&self) -> Option<(usize, usize)> {
        let level = self.occupied.iter().position(|&bits| bits != 0)?;
        Some((level, self.occupied[level].trailing_zeros() as usize))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn times() -> impl Strategy<Value = Timestamp> {
        prop_oneof![-1..3i64, -1..3i64, -70..70i64, -5_000..500_000i64, any::<i64>(), Just(i64::MIN), Just(i64::MAX)]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_pops_what_a_sorted_list_pops(steps in prop::collection::vec((any::<bool>(), times()), 0..200)) {
            let (mut queue, mut model) = (TimerQueue::default(), Vec::new());
            for (slot, (is_push, time)) in (0..).zip(steps) {
                if is_push {
                    queue.push(time, slot);
                    model.push((time, slot));
                } else if let Some(entry) = queue.pop_due(time, |time, _| Some(time)) {
                    prop_assert!(entry.0 <= time && model.iter().all(|(other, _)| *other >= entry.0));
                    model.remove(model.iter().position(|other| *other == entry).unwrap());
                } else {
                    prop_assert!(model.iter().all(|(other, _)| *other > time));
                }
                prop_assert_eq!(queue.earliest(), model.iter().map(|(time, _)| *time).min());
                prop_assert_eq!(queue.len(), model.len());
            }
        }
    }
}
