//! What an operator says about itself when it is measured.

use crate::Timestamp;
use serde::{Deserialize, Serialize};

/// What an operator holds and has dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct StageStats {
    /// Keys that have state or timers.
    pub keys: u64,
    /// Event-time timers that have not fired.
    pub event_timers: u64,
    /// Processing-time timers that have not fired.
    pub processing_timers: u64,
    /// Records dropped because they came behind the watermark.
    pub late_records: u64,
    /// Records too far ahead of the clock to move the watermark.
    pub future_records: u64,
}

impl StageStats {
    #[doc(hidden)]
    pub fn of_keys(keys: u64, event_timers: u64, processing_timers: u64) -> StageStats {
        StageStats { keys, event_timers, processing_timers, ..StageStats::default() }
    }
}

impl std::ops::AddAssign for StageStats {
    fn add_assign(&mut self, other: StageStats) {
        self.keys += other.keys;
        self.event_timers += other.event_timers;
        self.processing_timers += other.processing_timers;
        self.late_records += other.late_records;
        self.future_records += other.future_records;
    }
}

/// What an operator says about itself when it is measured.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Measurement {
    /// What it holds and has dropped.
    pub stats: StageStats,
    /// An estimate of its keyed state.
    pub state_bytes: u64,
    /// The files of the keyed state that it has moved to disk.
    pub disk_bytes: u64,
    /// The records whose keys it had to read from disk.
    pub disk_reads: u64,
    /// Its earliest event-time timer, and how many keys wait for that time.
    pub next_timer: Option<(Timestamp, u64)>,
    /// Records that it has yet to read.
    pub records_behind: Option<u64>,
    /// How its own watermark stands, if it makes one.
    pub origin: Option<TimeOrigin>,
}

impl From<StageStats> for Measurement {
    fn from(stats: StageStats) -> Measurement {
        Measurement { stats, ..Measurement::default() }
    }
}

/// A subtask that makes watermarks: one of a source with event time, or of `assign_timestamps`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TimeOrigin {
    /// The last watermark that it emitted, other than the one that ends the input.
    pub watermark: Option<Timestamp>,
    /// The highest watermark of any of its splits.
    pub highest: Option<Timestamp>,
    /// It has told the stages after it to go on without it.
    pub is_idle: bool,
    /// It has ended event time.
    pub has_ended: bool,
    /// Up to 64 splits that have not ended: first those that are not idle, lowest watermark first.
    pub splits: Vec<SplitMetrics>,
}

impl TimeOrigin {
    /// An origin with no splits, whose last watermark is `emitted`.
    #[doc(hidden)]
    pub fn new(emitted: Timestamp, is_idle: bool) -> TimeOrigin {
        let watermark = TimeOrigin::finite(emitted);
        TimeOrigin { watermark, highest: watermark, is_idle, has_ended: emitted == Timestamp::MAX, splits: Vec::new() }
    }

    #[doc(hidden)]
    pub fn finite(watermark: Timestamp) -> Option<Timestamp> {
        (Timestamp::MIN < watermark && watermark < Timestamp::MAX).then_some(watermark)
    }
}

/// One split of a source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SplitMetrics {
    /// Its name, such as a path or a partition.
    pub id: String,
    /// Its watermark, once it has one.
    pub watermark: Option<Timestamp>,
    /// Whether it has records.
    pub state: SplitState,
    /// Records that it has yet to give, if its reader knows.
    pub records_behind: Option<u64>,
}

impl SplitMetrics {
    #[doc(hidden)]
    pub fn new(id: String, watermark: Timestamp, state: SplitState, records_behind: Option<u64>) -> SplitMetrics {
        SplitMetrics { id, watermark: TimeOrigin::finite(watermark), state, records_behind }
    }
}

/// Whether a split has records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum SplitState {
    /// It has not been read yet.
    Unread,
    /// Its last read gave a record, or its reader is fetching some.
    Flowing,
    /// It has had no record since this time, and still delays the watermark.
    Silent(Timestamp),
    /// It has had no record since this time, and no longer delays the watermark.
    Idle(Timestamp),
}
