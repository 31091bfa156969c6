//! Timers of keyed stages.
//!
//! A key's timers live in its own slot ([`Timers`]). A queue for each time domain only says which slot to look at
//! when, so moving a timer to a later time touches nothing but the slot.

mod many;
mod queue;
mod set;

pub use queue::TimerQueue;
pub use set::{TimerSet, TimerTag, Timers};

use millstream_core::{TimeDomain, Timestamp};

/// A timer that has fired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timer<Tag = ()> {
    /// The time that it was set for.
    pub time: Timestamp,
    /// The clock that it followed.
    pub domain: TimeDomain,
    /// What tells it from the key's other timers at that time.
    pub tag: Tag,
}

impl<Tag> Timer<Tag> {
    /// A timer as a stage is told of it.
    pub fn new(time: Timestamp, domain: TimeDomain, tag: Tag) -> Self {
        Timer { time, domain, tag }
    }

    /// The same timer with another tag.
    pub fn with_tag<Other>(&self, tag: Other) -> Timer<Other> {
        Timer { time: self.time, domain: self.domain, tag }
    }
}
