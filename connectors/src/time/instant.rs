//! The value of a time, in a form that is cheap to make and to round.

use std::fmt;

// Invariant: it is within the range of a `jiff::Timestamp`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant {
    /// Since 1970, rounded down.
    pub second: i64,
    pub nanos: u32,
}

impl From<jiff::Timestamp> for Instant {
    fn from(instant: jiff::Timestamp) -> Instant {
        let nanos = instant.subsec_nanosecond();
        let second = instant.as_second() - i64::from(nanos < 0);
        Instant { second, nanos: nanos.rem_euclid(1_000_000_000).cast_unsigned() }
    }
}

impl fmt::Display for Instant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        jiff::Timestamp::new(self.second, self.nanos.cast_signed()).map_err(|_| fmt::Error)?.fmt(f)
    }
}

impl fmt::Debug for Instant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
