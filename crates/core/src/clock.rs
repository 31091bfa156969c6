//! The processing-time clock. Nothing else in the runtime reads the time.

use crate::{Span, Timestamp, lock};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::{Duration, Instant, SystemTime};

/// A source of processing time that never goes backwards.
#[derive(Clone, Debug)]
pub struct Clock(Kind);

#[derive(Clone, Debug)]
enum Kind {
    System { started: Instant, since_epoch: Duration },
    Manual(ManualClock),
}

impl Clock {
    /// The machine's clock: the wall time at this call, plus the monotonic time since.
    pub fn system() -> Clock {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Clock(Kind::System { started: Instant::now(), since_epoch })
    }

    /// The current time.
    pub fn now(&self) -> Timestamp {
        match &self.0 {
            Kind::System { started, since_epoch } => Span::from(*since_epoch + started.elapsed()).as_millis(),
            Kind::Manual(clock) => clock.now(),
        }
    }

    /// How long to sleep until the clock is past `time`. A manual clock wakes its watchers instead.
    #[doc(hidden)]
    pub fn wait_to_pass(&self, time: Timestamp) -> Option<Duration> {
        const LONGEST_SLEEP: i64 = 3_600_000;
        let left = time.saturating_add(1).saturating_sub(self.now()).clamp(0, LONGEST_SLEEP);
        (left == 0 || matches!(self.0, Kind::System { .. })).then(|| Duration::from_millis(left.unsigned_abs()))
    }

    #[doc(hidden)]
    pub fn wake_on_jumps(&self, waker: &Waker) {
        if let Kind::Manual(clock) = &self.0 {
            lock(&clock.0.watchers).push(waker.clone());
        }
    }
}

impl Default for Clock {
    fn default() -> Clock {
        Clock::system()
    }
}

/// A clock that moves only when told to. It starts at 0, and its clones move together.
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<Hands>);

#[derive(Debug, Default)]
struct Hands {
    now: AtomicI64,
    watchers: Mutex<Vec<Waker>>,
}

impl ManualClock {
    /// The current time.
    pub fn now(&self) -> Timestamp {
        self.0.now.load(Ordering::Acquire)
    }

    /// Jumps to `time`, unless that is in the past.
    pub fn set(&self, time: Timestamp) {
        self.0.now.fetch_max(time, Ordering::AcqRel);
        for waker in lock(&self.0.watchers).iter() {
            waker.wake_by_ref();
        }
    }

    /// Jumps forward by `span`.
    pub fn advance(&self, span: Span) {
        self.set(self.now().saturating_add(span.as_millis()));
    }
}

impl From<ManualClock> for Clock {
    fn from(clock: ManualClock) -> Clock {
        Clock(Kind::Manual(clock))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manual_clock_never_goes_back_and_is_never_slept_on() {
        let manual = ManualClock::default();
        let clock = Clock::from(manual.clone());
        manual.set(10);
        manual.set(5);
        assert_eq!(clock.now(), 10);
        assert_eq!(clock.wait_to_pass(10), None);
        assert_eq!(clock.wait_to_pass(9), Some(Duration::ZERO));
    }
}
