//! The value of a time, in a form that is cheap to make and to round.

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use std::fmt;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
/// The last second of the year 9999, which is a day later than a `jiff::Timestamp` goes.
const LAST_SECOND: i64 = 253_402_300_799;

// Invariant: it is between `jiff::Timestamp::MIN` and the end of `LAST_SECOND`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant {
    /// Since 1970, rounded down.
    pub second: i64,
    pub nanos: u32,
}

impl Instant {
    /// None if it is out of range.
    pub fn since_epoch(nanos: i128) -> Option<Instant> {
        let second = i64::try_from(nanos.div_euclid(1_000_000_000)).ok()?;
        Instant::new(second, nanos.rem_euclid(1_000_000_000) as u32)
    }

    /// None if it is out of range.
    #[inline]
    pub fn new(second: i64, nanos: u32) -> Option<Instant> {
        (Timestamp::MIN.as_second()..=LAST_SECOND).contains(&second).then_some(Instant { second, nanos })
    }

    /// None if it is out of range.
    pub fn of_local(local: DateTime, offset: Offset) -> Option<Instant> {
        Instant::since_epoch(local.duration_since(EPOCH).as_nanos() - i128::from(offset.seconds()) * 1_000_000_000)
    }
}

impl From<Timestamp> for Instant {
    fn from(instant: Timestamp) -> Instant {
        let nanos = instant.subsec_nanosecond();
        let second = instant.as_second() - i64::from(nanos < 0);
        Instant { second, nanos: nanos.rem_euclid(1_000_000_000).cast_unsigned() }
    }
}

impl fmt::Display for Instant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nanos = self.nanos.cast_signed();
        match Timestamp::new(self.second, nanos) {
            Ok(instant) => instant.fmt(f),
            Err(_) => {
                EPOCH.checked_add(SignedDuration::new(self.second, nanos)).map_err(|_| fmt::Error)?.fmt(f)?;
                f.write_str("Z")
            }
        }
    }
}

impl fmt::Debug for Instant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
