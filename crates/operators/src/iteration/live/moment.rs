//! The time of a live loop's own timers and watermarks: a period in the high bits, and a round in the low.
//!
//! Round 0 takes up the period's input, and the last possible round emits its results. Checkpoints hold these numbers.

use millstream_core::Timestamp;

const ROUND_BITS: u32 = 20;
const EMITTING: i64 = (1 << ROUND_BITS) - 1;

pub(super) const MOST_ROUNDS: u32 = 1_000_000;
/// Periods are numbered from the epoch, and must be within this many of it.
pub(super) const MOST_PERIODS: u64 = 1 << (62 - ROUND_BITS);

pub(super) type Moment = Timestamp;

pub(super) fn start_of(period: i64) -> Moment {
    period << ROUND_BITS
}

pub(super) fn period_of(moment: Moment) -> i64 {
    moment >> ROUND_BITS
}

pub(super) fn round_of(moment: Moment) -> i64 {
    moment & EMITTING
}

/// The moment at which the period of `moment` emits its results.
pub(super) fn end_of(moment: Moment) -> Moment {
    moment | EMITTING
}
