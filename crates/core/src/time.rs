//! Points and lengths of time, in milliseconds.

use crate::sealed::Sealed;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::{Add, AddAssign, Mul, Sub, SubAssign};
use std::time::{Duration, SystemTime};

/// Milliseconds since the Unix epoch.
pub type Timestamp = i64;

/// A field type that can serve as a record's event time.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an event time",
    note = "return milliseconds since the epoch as an `i64`, as in `record.time as i64`; or implement `IntoTimestamp`"
)]
pub trait IntoTimestamp {
    /// Milliseconds since the Unix epoch.
    fn into_timestamp(self) -> Timestamp;
}

impl IntoTimestamp for i64 {
    #[inline]
    fn into_timestamp(self) -> Timestamp {
        self
    }
}

impl IntoTimestamp for SystemTime {
    /// Rounds down, so that an instant never moves into a later window.
    fn into_timestamp(self) -> Timestamp {
        match self.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(after) => Span::from(after).0,
            Err(before) => -Span::from(before.duration().saturating_add(Duration::from_nanos(999_999))).0,
        }
    }
}

/// The clock that a timer, window or time-to-live follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TimeDomain {
    /// The records' own timestamps, advanced by watermarks.
    Event,
    /// The wall clock of the machine.
    Processing,
}

/// Marks a stream whose records have timestamps and that carries watermarks.
#[derive(Clone, Copy, Debug)]
pub enum EventTime {}

/// Marks a stream that is not known to have event time.
#[derive(Clone, Copy, Debug)]
pub enum Untimed {}

/// [`EventTime`] or [`Untimed`].
pub trait TimeKind: Sealed + Copy + Send + 'static {
    /// Whether this is [`EventTime`].
    const IS_EVENT_TIME: bool;
    /// The kind of a stream that merges one of this kind with one of `Other`.
    type And<Other: TimeKind>: TimeKind;
}

impl Sealed for EventTime {}
impl Sealed for Untimed {}

impl TimeKind for EventTime {
    const IS_EVENT_TIME: bool = true;
    type And<Other: TimeKind> = Other;
}

impl TimeKind for Untimed {
    const IS_EVENT_TIME: bool = false;
    type And<Other: TimeKind> = Untimed;
}

/// A signed length of time. Build one with [`millis`], [`seconds`], [`minutes`], [`hours`] or [`days`].
///
/// It can be added to and subtracted from a [`Timestamp`] or another span. All its arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Span(i64);

impl Span {
    /// No time at all.
    pub const ZERO: Span = Span(0);

    /// The length in milliseconds.
    #[inline]
    pub const fn as_millis(self) -> i64 {
        self.0
    }

    /// Refuses a length of zero or less, naming it as `what`.
    #[doc(hidden)]
    pub fn require_positive(self, what: &str) -> Result<(), String> {
        if self.0 > 0 { Ok(()) } else { Err(format!("{what} must be positive, but is {self}")) }
    }

    /// Refuses a length below zero, naming it as `what`.
    #[doc(hidden)]
    pub fn require_not_negative(self, what: &str) -> Result<(), String> {
        if self.0 >= 0 { Ok(()) } else { Err(format!("{what} must not be negative, but is {self}")) }
    }
}

/// A length in milliseconds.
pub const fn millis(count: i64) -> Span {
    Span(count)
}

/// A length in seconds. Like the longer units, it saturates at the limits of `i64` milliseconds.
pub const fn seconds(count: i64) -> Span {
    Span(count.saturating_mul(1_000))
}

/// A length in minutes.
pub const fn minutes(count: i64) -> Span {
    Span(count.saturating_mul(60_000))
}

/// A length in hours.
pub const fn hours(count: i64) -> Span {
    Span(count.saturating_mul(3_600_000))
}

/// A length in days of 24 hours.
pub const fn days(count: i64) -> Span {
    Span(count.saturating_mul(86_400_000))
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Span {
        Span(i64::try_from(duration.as_millis()).unwrap_or(i64::MAX))
    }
}

impl std::ops::Neg for Span {
    type Output = Span;

    fn neg(self) -> Span {
        Span(self.0.saturating_neg())
    }
}

macro_rules! shifts {
    ($($operator:ident $method:ident, $assigning:ident $assign:ident, $saturating:ident;)*) => {$(
        impl $operator<Span> for Timestamp {
            type Output = Timestamp;

            #[inline]
            fn $method(self, span: Span) -> Timestamp {
                self.$saturating(span.0)
            }
        }

        impl $assigning<Span> for Timestamp {
            #[inline]
            fn $assign(&mut self, span: Span) {
                *self = self.$saturating(span.0);
            }
        }

        impl $operator for Span {
            type Output = Span;

            #[inline]
            fn $method(self, other: Span) -> Span {
                Span(self.0.$saturating(other.0))
            }
        }
    )*};
}

shifts! {
    Add add, AddAssign add_assign, saturating_add;
    Sub sub, SubAssign sub_assign, saturating_sub;
}

impl Mul<i64> for Span {
    type Output = Span;

    fn mul(self, times: i64) -> Span {
        Span(self.0.saturating_mul(times))
    }
}

const UNITS: [(&str, Span); 5] =
    [("d", days(1)), ("h", hours(1)), ("m", minutes(1)), ("s", seconds(1)), ("ms", Span(1))];

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match UNITS.iter().find(|(_, unit)| self.0 != 0 && self.0 % unit.0 == 0) {
            Some((name, unit)) => write!(f, "{}{name}", self.0 / unit.0),
            None => f.write_str("0s"),
        }
    }
}

impl std::str::FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Span, String> {
        let (count, name) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let unit = UNITS.iter().find(|(unit, _)| *unit == name.trim_start());
        let length = count.parse::<i64>().ok().zip(unit).and_then(|(count, (_, unit))| count.checked_mul(unit.0));
        length.map(Span).ok_or_else(|| format!("`{text}` is not a duration such as 50ms, 10s, 2m, 1h or 7d"))
    }
}

/// `if condition { a } else { b }` with no branch, for a condition that the processor could not predict.
#[doc(hidden)]
#[inline(always)]
pub fn pick(condition: bool, a: Timestamp, b: Timestamp) -> Timestamp {
    // The compiler turns any selection that it recognises back into a branch.
    b ^ ((a ^ b) & std::hint::black_box(-i64::from(condition)))
}

/// The earlier of two optional times.
#[inline]
pub fn earliest(a: Option<Timestamp>, b: Option<Timestamp>) -> Option<Timestamp> {
    a.into_iter().chain(b).min()
}

/// Doubles `first` for each earlier failure, up to `longest` or `first`, whichever is longer.
pub fn back_off(first: Span, earlier_failures: u32, longest: Span) -> Span {
    millis(first.as_millis().saturating_mul(1 << earlier_failures.min(32))).min(longest.max(first))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_print_in_their_largest_whole_unit_and_parse_back() {
        for (span, text) in [(millis(1500), "1500ms"), (seconds(120), "2m"), (hours(48), "2d"), (Span::ZERO, "0s")] {
            assert_eq!(span.to_string(), text);
            assert_eq!(text.parse(), Ok(span));
        }
    }

    #[test]
    fn text_without_a_unit_or_out_of_range_is_refused() {
        for text in ["10", "", "s", "-1s", "1.5s", "9223372036854775807d"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_span_shifts_a_timestamp_and_saturates() {
        let mut time: Timestamp = 500;
        time += minutes(1) + seconds(2) * 3 - millis(1);
        assert_eq!((time, time - hours(1)), (66_499, -3_533_501));
        assert_eq!((Timestamp::MAX + days(1), Timestamp::MIN - days(1)), (Timestamp::MAX, Timestamp::MIN));
    }

    #[test]
    fn a_system_time_is_rounded_down_on_both_sides_of_the_epoch() {
        let (epoch, odd) = (SystemTime::UNIX_EPOCH, Duration::from_micros(1_500));
        let times = [epoch + odd, epoch, epoch - odd, epoch - Duration::from_millis(1)];
        assert_eq!(times.map(IntoTimestamp::into_timestamp), [1, 0, -2, -1]);
    }

    #[test]
    fn long_spans_saturate() {
        assert_eq!(days(i64::MAX).as_millis(), i64::MAX);
        assert_eq!(Span::from(Duration::MAX).as_millis(), i64::MAX);
    }
}
