//! Limits the rate of all sources together. Readers reserve slots in turn, so that none starves another.

use millstream_core::{Timestamp, lock};
use std::sync::Mutex;

const NANOS_PER_MILLI: i128 = 1_000_000;
/// Time that went unused is made up for only this far back, which covers a worker that wakes a little late.
const CATCH_UP_MILLIS: i64 = 20;

pub(crate) struct Throttle {
    per_second: u64,
    /// When the next slot starts, in nanoseconds.
    next_slot: Mutex<Option<i128>>,
}

/// Leave to read some records, once the clock has reached `from`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Reservation {
    pub records: usize,
    pub from: Timestamp,
}

impl Throttle {
    pub fn new(per_second: u64) -> Throttle {
        Throttle { per_second, next_slot: Mutex::new(None) }
    }

    /// Reserves about two milliseconds' worth of records.
    pub(super) fn reserve(&self, now: Timestamp) -> Reservation {
        let records = (self.per_second / 500).clamp(1, 4096);
        let nanos = |time: Timestamp| i128::from(time) * NANOS_PER_MILLI;
        let mut next_slot = lock(&self.next_slot);
        let start = next_slot.map_or(nanos(now), |slot| slot.max(nanos(now.saturating_sub(CATCH_UP_MILLIS))));
        *next_slot = Some(start + i128::from((records * 1_000_000_000).div_ceil(self.per_second)));
        Reservation { records: records as usize, from: (start / NANOS_PER_MILLI) as Timestamp }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reservations_are_spaced_by_the_rate_and_a_long_pause_earns_no_burst() {
        let throttle = Throttle::new(100);
        assert_eq!([0; 3].map(|now| throttle.reserve(now).from), [0, 10, 20]);
        assert_eq!([5000; 4].map(|now| throttle.reserve(now).from), [4980, 4990, 5000, 5010]);
        assert_eq!(Throttle::new(1_000_000).reserve(0), Reservation { records: 2000, from: 0 });
    }
}
