//! The records of one key that wait for the watermark.

use crate::automaton::Conditions;
use millstream_core::Timestamp;
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;
use std::collections::BinaryHeap;

#[derive(Serialize, Deserialize)]
pub(crate) struct Arrival<T> {
    pub time: Timestamp,
    /// Orders the records of one time.
    number: u64,
    pub verdicts: Conditions,
    pub record: T,
}

/// The earliest is the greatest, as the heap needs.
impl<T> Ord for Arrival<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.time, other.number).cmp(&(self.time, self.number))
    }
}

impl<T> PartialOrd for Arrival<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Arrival<T> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<T> Eq for Arrival<T> {}

/// A priority queue by timestamp, in which equal timestamps keep their order of arrival.
#[derive(Serialize, Deserialize)]
pub(crate) struct Arrivals<T> {
    /// Most keys have one record waiting at most, and then need no heap. It is none only if `later` is empty.
    earliest: Option<Arrival<T>>,
    later: BinaryHeap<Arrival<T>>,
    count: u64,
}

impl<T> Default for Arrivals<T> {
    fn default() -> Self {
        Arrivals { earliest: None, later: BinaryHeap::new(), count: 0 }
    }
}

impl<T> Arrivals<T> {
    #[inline]
    pub fn earliest_time(&self) -> Option<Timestamp> {
        self.earliest.as_ref().map(|arrival| arrival.time)
    }

    #[inline]
    pub fn push(&mut self, time: Timestamp, verdicts: Conditions, record: T) {
        let arrival = Arrival { time, number: self.count, verdicts, record };
        self.count += 1;
        match &mut self.earliest {
            None => self.earliest = Some(arrival),
            Some(earliest) if time < earliest.time => self.later.push(std::mem::replace(earliest, arrival)),
            Some(_) => self.later.push(arrival),
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Arrival<T>> {
        let next = self.later.pop();
        if next.is_none() && self.later.capacity() > 16 {
            self.later = BinaryHeap::new();
        }
        std::mem::replace(&mut self.earliest, next)
    }
}
