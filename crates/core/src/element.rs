//! What flows through a stream: records, and the signals between them.

use crate::Timestamp;
use serde::{Deserialize, Serialize};

/// A record's optional timestamp, in the space of one `i64`: `i64::MIN` stands for "none".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
#[doc(alias = "timestamp")]
pub struct Stamp(Timestamp);

impl Stamp {
    /// The stamp of a record that has no event time.
    pub const NONE: Stamp = Stamp(Timestamp::MIN);

    /// The stamp of a record that happened at `time`.
    #[inline]
    pub const fn at(time: Timestamp) -> Stamp {
        Stamp(time)
    }

    /// The timestamp, if there is one.
    #[inline]
    pub const fn get(self) -> Option<Timestamp> {
        if self.0 == Timestamp::MIN { None } else { Some(self.0) }
    }

    /// The timestamp, for a stage that cannot work without one.
    #[inline]
    pub fn required(self) -> crate::Result<Timestamp> {
        #[cold]
        fn missing() -> crate::BoxError {
            "a record has no event time: its timestamp is i64::MIN, or a processing-time timer emitted it; \
             give it one with `assign_timestamps`"
                .into()
        }
        self.get().ok_or_else(missing)
    }
}

/// Whether a stream takes part in event time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    /// Its watermark holds back the stages after it.
    Active,
    /// It expects no records for now, so the stages after it go on without it.
    Idle,
}

/// A probe that travels with the records and measures how long they queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LatencyMarker {
    /// The processing time at which a source emitted it.
    pub emitted_at: Timestamp,
}

impl LatencyMarker {
    #[doc(hidden)]
    pub fn new(emitted_at: Timestamp) -> LatencyMarker {
        LatencyMarker { emitted_at }
    }
}

/// Facts about the records that follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attributes {
    /// The source is catching up on old records, so throughput matters more than latency.
    pub backlog: bool,
}

impl Attributes {
    #[doc(hidden)]
    pub fn new(backlog: bool) -> Attributes {
        Attributes { backlog }
    }
}

/// A stream element other than a record. Signals keep their place among the records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Signal {
    /// No record with a timestamp at or below this one is expected any more.
    Watermark(Timestamp),
    /// The stream has gone idle, or come back.
    Status(Status),
    /// See [`LatencyMarker`].
    Latency(LatencyMarker),
    /// See [`Attributes`].
    Attributes(Attributes),
    /// Processing timers below this time are due. It runs down one task's chain and never crosses an exchange.
    #[doc(alias = "processing-time timer")]
    Alarm(Timestamp),
    /// The sources before this point have ended. The highest watermark comes next, and marks only that end.
    Ending,
    /// No record follows. Barriers still may.
    EndOfData,
}

/// A record or a signal.
#[derive(Clone, Debug, PartialEq)]
pub enum Element<T> {
    /// A record and its timestamp.
    Record(T, Stamp),
    /// Anything else.
    Signal(Signal),
}
