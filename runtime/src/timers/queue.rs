//! Orders the slots of a keyed stage by their next deadline: a radix heap with 64 buckets to a level.
//!
//! Time mostly moves forward, so an entry is filed by the highest digit in which it differs from the current time.
//! Pushing is constant time, and an entry moves down at most once for each level. Entries pushed behind the current
//! time go to an ordinary heap.

use crate::Timestamp;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

const DIGIT_BITS: u32 = 6;
const DIGITS: usize = 1 << DIGIT_BITS;
const LEVELS: usize = u64::BITS.div_ceil(DIGIT_BITS) as usize;
/// An emptied bucket keeps room for this many entries.
const KEPT_CAPACITY: usize = 1024;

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

#[derive(Default)]
pub(crate) struct TimerQueue {
    // Invariant: every entry in a bucket is at or after `current`, and every entry of `behind` is before it.
    current: Rank,
    /// Allocated at the first push, because most stages use one time domain or none.
    buckets: Vec<Bucket>,
    /// For each level, a bit for each bucket that has entries.
    occupied: [u64; LEVELS],
    /// Entries at `current` that have left their bucket, so that popping a run of equal times searches for nothing.
    run: Vec<(Rank, u32)>,
    behind: BinaryHeap<Reverse<(Rank, u32)>>,
    len: usize,
}

impl TimerQueue {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(never)]
    pub fn push(&mut self, time: Timestamp, slot: u32) {
        self.len += 1;
        match rank_of(time) {
            rank if rank < self.current || self.buckets.is_empty() => self.push_unusual(rank, slot),
            rank => self.file(rank, slot),
        }
    }

    #[cold]
    fn push_unusual(&mut self, rank: Rank, slot: u32) {
        self.buckets.resize(LEVELS * DIGITS, Bucket::default());
        if rank < self.current { self.behind.push(Reverse((rank, slot))) } else { self.file(rank, slot) }
    }

    pub fn earliest(&self) -> Option<Timestamp> {
        let nearest = self.behind.peek().map(|Reverse(entry)| entry).or(self.run.last()).map(|(rank, _)| *rank);
        nearest
            .or_else(|| self.first_bucket().map(|(level, digit)| self.buckets[level * DIGITS + digit].lowest))
            .map(time_of)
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

    /// Takes the earliest entry, unless it is after `limit`.
    #[inline(always)]
    pub fn pop_due(&mut self, limit: Timestamp) -> Option<(Timestamp, u32)> {
        let limit = rank_of(limit);
        let is_running = self.behind.is_empty() && !self.run.is_empty() && self.current <= limit;
        let (rank, slot) = if is_running { self.run.pop()? } else { self.pop_elsewhere(limit)? };
        self.len -= 1;
        Some((time_of(rank), slot))
    }

    #[inline(never)]
    fn pop_elsewhere(&mut self, limit: Rank) -> Option<(Rank, u32)> {
        if let Some(Reverse((rank, _))) = self.behind.peek() {
            return if *rank <= limit { self.behind.pop().map(|Reverse(entry)| entry) } else { None };
        }
        while self.run.is_empty() {
            let (level, digit) = self.first_bucket()?;
            let bucket = &mut self.buckets[level * DIGITS + digit];
            if bucket.lowest > limit {
                return None;
            }
            self.current = bucket.lowest;
            self.occupied[level] &= !(1 << digit);
            // The entries of the lowest level are all equal, and so are those of windows that end together.
            if level == 0 || bucket.entries.iter().all(|(rank, _)| *rank == self.current) {
                self.run.shrink_to(KEPT_CAPACITY);
                std::mem::swap(&mut self.run, &mut bucket.entries);
                // In the order of their slots, the keys' memory is read in one sweep. They are mostly in order already.
                if self.run.len() > DIGITS {
                    self.run.sort_by_key(|(_, slot)| *slot);
                }
            } else {
                self.spread(level, digit);
            }
        }
        self.run.pop_if(|(rank, _)| *rank <= limit)
    }

    /// Moves the entries of the bucket that holds the current time to lower levels.
    #[inline(never)]
    fn spread(&mut self, level: usize, digit: usize) {
        let mut entries = std::mem::take(&mut self.buckets[level * DIGITS + digit].entries);
        entries.drain(..).for_each(|(rank, slot)| self.file(rank, slot));
        entries.shrink_to(KEPT_CAPACITY);
        self.buckets[level * DIGITS + digit].entries = entries;
    }

    #[inline(always)]
    fn file(&mut self, rank: Rank, slot: u32) {
        let level = ((rank ^ self.current) | 1).ilog2() / DIGIT_BITS;
        let digit = (rank >> (level * DIGIT_BITS)) as usize % DIGITS;
        let bucket = &mut self.buckets[level as usize * DIGITS + digit];
        bucket.lowest = if bucket.entries.is_empty() { rank } else { bucket.lowest.min(rank) };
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
        prop_oneof![-70..70i64, -5_000..500_000i64, any::<i64>(), Just(i64::MIN), Just(i64::MAX)]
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
                } else if let Some(entry) = queue.pop_due(time) {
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
