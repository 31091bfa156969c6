//! Windows: an assigner puts records into windows, a trigger says when one fires, an evictor may remove some of its
//! records, and a function makes its result.
//!
//! Event-time tumbling and sliding windows with an order-insensitive aggregate, the default trigger and no lateness
//! take a faster path, with the same results: they share panes, and aggregate before the shuffle. Sliding
//! windows with lateness share panes too.

pub mod assigners;
mod blocks;
mod builder;
#[cfg(feature = "time")]
mod calendar;
pub mod evictors;
pub(crate) mod functions;
pub(crate) mod general;
mod grid;
mod late_panes;
pub(crate) mod paging;
mod panes;
mod partial;
mod pre_aggregate;
mod rules;
#[doc(hidden)]
pub mod saved;
mod small_list;
mod stage;
mod tables;
pub mod triggers;
pub(crate) mod two_level;
mod upgrade;

pub use assigners::{WindowAssigner, dynamic_session, global, session, sliding, tumbling};
pub(crate) use builder::WindowSpec;
pub use builder::Windowed;
#[cfg(feature = "time")]
pub use calendar::{Calendar, calendar_days, calendar_months, calendar_weeks, calendar_weeks_from_sunday};
pub use evictors::Evictor;
use grid::Grid;
pub use triggers::Trigger;

use millstream_core::time::millis;
use millstream_core::{Span, Timestamp};
use serde::{Deserialize, Serialize};

/// A stretch of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Window {
    /// Its first moment.
    pub start: Timestamp,
    /// The moment after its last.
    pub end: Timestamp,
}

impl Window {
    /// The one window of [`global`] and of count windows.
    pub const GLOBAL: Window = Window { start: Timestamp::MIN, end: Timestamp::MAX };

    /// Its length. That of a session includes the gap after its last record.
    #[doc(alias = "duration", alias = "len", alias = "length", alias = "span")]
    pub fn size(self) -> Span {
        millis(self.end.saturating_sub(self.start))
    }

    /// Its last moment, which is the timestamp of its results.
    #[inline]
    pub fn last(self) -> Timestamp {
        if self == Window::GLOBAL { Timestamp::MAX } else { self.end.saturating_sub(1) }
    }
}

/// What one firing of a window emits.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WindowResult<K, V> {
    /// The key; `()` after `window_all`.
    pub key: K,
    /// The window.
    pub window: Window,
    /// What the window's function gave.
    pub value: V,
    /// This result replaces an earlier one: the window, or a session merged into it, has fired and was not purged.
    pub is_update: bool,
    /// The window may lack records, because it was open when an upgrade began or dropped some of its state. The field
    /// is serialized and printed only when it is set.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_partial: bool,
}

impl<K: std::fmt::Debug, V: std::fmt::Debug> std::fmt::Debug for WindowResult<K, V> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("WindowResult");
        fields.field("key", &self.key).field("window", &self.window).field("value", &self.value);
        fields.field("is_update", &self.is_update);
        if self.is_partial {
            fields.field("is_partial", &true);
        }
        fields.finish()
    }
}

impl<K, V> WindowResult<K, V> {
    /// The first result of a window, for a test to feed or compare with.
    pub fn new(key: K, window: Window, value: V) -> Self {
        WindowResult { key, window, value, is_update: false, is_partial: false }
    }

    /// The same firing with another value.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// # use millstream::testing::Driver;
    /// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
    ///     numbers
    ///         .window_all(tumbling(seconds(1)))
    ///         .aggregate(count())
    ///         .map(|result| result.map(|count| count > 1))
    ///
    /// });
    /// let (_, numbers, output) = Driver::start(fragment)?;
    /// [1, 2].into_iter().for_each(|n| numbers.push(n, 0));
    /// numbers.watermark(999);
    /// assert_eq!(output.records()?, [WindowResult::new((), Window { start: 0, end: 1_000 }, true)]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    pub fn map<U>(self, map: impl FnOnce(V) -> U) -> WindowResult<K, U> {
        let WindowResult { key, window, value, is_update, is_partial } = self;
        WindowResult { key, window, value: map(value), is_update, is_partial }
    }
}
