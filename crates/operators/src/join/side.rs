//! The records that an interval join keeps for one key and one input.
//!
//! While the other input is far ahead in event time, nothing searches these records before they expire. So a long side
//! first appends its records as they come, and sorts them only when their order matters.

use crate::timeline::Timeline;
use millstream_core::Timestamp;
use millstream_core::time::earliest;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A side with fewer records sorts each at once.
const LONG: usize = 64;
/// This bounds the time that one callback spends on sorting.
const MOST_UNSORTED: usize = 16_384;
/// A pass over the unsorted records must drop one in this many, or they are sorted. So each is passed a few times at most.
const PASSED_PER_DROPPED: usize = 8;

/// A record, and whether it has found a partner.
pub(super) type Kept<T> = (T, bool);

/// They came after all the sorted ones.
struct Unsorted<T> {
    records: Vec<(Timestamp, Kept<T>)>,
    /// The lowest and the highest timestamp. They are the wrong way round while there is no record.
    span: (Timestamp, Timestamp),
}

const NO_SPAN: (Timestamp, Timestamp) = (Timestamp::MAX, Timestamp::MIN);

#[inline(always)]
fn widened((first, last): (Timestamp, Timestamp), time: Timestamp) -> (Timestamp, Timestamp) {
    (first.min(time), last.max(time))
}

pub struct Side<T> {
    sorted: Timeline<Kept<T>>,
    unsorted: Option<Box<Unsorted<T>>>,
}

impl<T> Default for Side<T> {
    fn default() -> Self {
        Side { sorted: Timeline::default(), unsorted: None }
    }
}

impl<T> Side<T> {
    #[inline]
    fn unsorted(&self) -> Option<&Unsorted<T>> {
        self.unsorted.as_deref().filter(|unsorted| !unsorted.records.is_empty())
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.sorted.is_empty() && self.unsorted().is_none()
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.sorted.len() + self.unsorted.as_ref().map_or(0, |unsorted| unsorted.records.len())
    }

    /// Takes all records out, in order.
    pub fn take_all(&mut self) -> impl Iterator<Item = (Timestamp, Kept<T>)> + use<T> {
        self.sort();
        let mut sorted = std::mem::take(self).sorted;
        std::iter::from_fn(move || sorted.pop_earliest())
    }

    #[inline]
    pub fn earliest_time(&self) -> Option<Timestamp> {
        earliest(self.sorted.time_at(0), self.unsorted().map(|unsorted| unsorted.span.0))
    }

    /// Returns whether the record may now be the earliest.
    #[inline(always)]
    pub fn insert(&mut self, time: Timestamp, record: Kept<T>) -> bool {
        let Some(unsorted) = self.unsorted.as_mut().filter(|unsorted| unsorted.records.len() < MOST_UNSORTED) else {
            return self.insert_sorted(time, record);
        };
        let may_be_earliest = time < unsorted.span.0 || unsorted.records.is_empty();
        unsorted.span = widened(unsorted.span, time);
        unsorted.records.push((time, record));
        may_be_earliest
    }

    #[inline(never)]
    fn insert_sorted(&mut self, time: Timestamp, record: Kept<T>) -> bool {
        if self.unsorted.is_some() {
            self.sort();
        } else if self.sorted.len() >= LONG {
            self.unsorted = Some(Box::new(Unsorted { records: Vec::new(), span: NO_SPAN }));
        }
        self.sorted.insert(time, record)
    }

    /// For filling an empty side. Unlike [`Side::insert`], it leaves the record ready to expire.
    pub fn insert_sorted_only(&mut self, time: Timestamp, record: Kept<T>) {
        self.sorted.insert(time, record);
    }

    #[inline(never)]
    fn sort(&mut self) {
        if let Some(unsorted) = &mut self.unsorted {
            unsorted.span = NO_SPAN;
            unsorted.records.drain(..).for_each(|(time, record)| _ = self.sorted.insert(time, record));
            unsorted.records.shrink_to(LONG);
        }
    }

    /// Shows the records from `first` to `last`, both included, in order.
    #[inline(always)]
    pub fn for_each_between(&mut self, first: Timestamp, last: Timestamp, each: impl FnMut(Timestamp, &mut Kept<T>)) {
        if self.unsorted.as_ref().is_some_and(|unsorted| unsorted.span.0 <= last && first <= unsorted.span.1) {
            self.sort();
        }
        self.sorted.for_each_between(first, last, each);
    }

    /// Drops a bounded number of the expired records that are silent. Afterwards, no expired record is unsorted.
    pub fn drop_silent(&mut self, has_expired: impl Fn(Timestamp) -> bool, is_silent: impl Fn(&Kept<T>) -> bool) {
        let is_needed = |time, record: &Kept<T>| !(has_expired(time) && is_silent(record));
        if let Some(Unsorted { records, span }) = self.unsorted.as_deref_mut().filter(|own| has_expired(own.span.0)) {
            let before = records.len();
            records.retain(|(time, record)| is_needed(*time, record));
            *span = records.iter().fold(NO_SPAN, |span, (time, _)| widened(span, *time));
            if has_expired(span.0) || (before - records.len()) * PASSED_PER_DROPPED < before {
                self.sort();
            }
        }
        self.sorted.trim(is_needed);
        if self.unsorted().is_none() && self.sorted.len() < LONG {
            self.unsorted = None;
        }
    }

    /// The earliest record must have expired, and so be sorted.
    pub fn pop_expired(&mut self) -> Option<Kept<T>> {
        self.sorted.pop_earliest().map(|(_, record)| record)
    }
}

/// It is saved as one timeline.
impl<T: Serialize> Serialize for Side<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Some(unsorted) = self.unsorted() else { return self.sorted.serialize(serializer) };
        let mut all = Vec::from_iter(self.sorted.iter().chain(&unsorted.records));
        all.sort_by_key(|(time, _)| *time);
        all.serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Side<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Timeline::deserialize(deserializer).map(|sorted| Side { sorted, unsorted: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    /// How often a record is looked at when `count` come nearly in order, and time moves on after every `step`.
    fn looks(count: i64, step: i64, kept: i64) -> i64 {
        let (mut side, looks) = (Side::default(), Cell::new(0));
        for now in 0..count {
            side.insert(now - now % 3 * 2, ((), true));
            let has_expired = |time| {
                looks.update(|looks| looks + 1);
                time <= now - kept
            };
            while now % step == 0 && side.earliest_time().is_some_and(has_expired) {
                side.drop_silent(has_expired, |_| true);
            }
            assert!(
                side.sorted.len() + side.unsorted().map_or(0, |own| own.records.len()) <= (kept + step + 5) as usize
            );
        }
        looks.get()
    }

    #[test]
    fn expiring_looks_at_each_record_a_few_times_however_many_are_kept() {
        for (step, kept) in [(1, 100), (1, 20_000), (100, 1_000), (100, 20_000), (4_000, 500)] {
            assert!(looks(50_000, step, kept) < 12 * 50_000, "steps of {step} with {kept} kept");
        }
    }
}
