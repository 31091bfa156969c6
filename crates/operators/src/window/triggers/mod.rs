//! Triggers say when a window fires, and whether firing empties it.

mod boxed;
mod by_records;
mod by_time;
mod wrappers;

pub use boxed::BoxedTrigger;
pub use by_records::{OnCount, OnDelta, on_count, on_delta};
pub use by_time::{
    AtEnd, Continuous, DefaultTrigger, continuous_event_time, continuous_processing_time, on_event_time,
    on_processing_time,
};
pub use wrappers::{Purging, Timeout, purging, with_timeout};

use super::Window;
use millstream_core::{Data, Result, Stamp, TimeDomain, Timestamp};
use millstream_runtime::StageContext;
use millstream_runtime::timers::{Timer, Timers};

/// What a trigger wants done with its window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Do nothing.
    Continue,
    /// Emit a result, and keep the contents.
    Fire,
    /// Drop the contents.
    Purge,
    /// Emit a result, and drop the contents.
    FireAndPurge,
}

impl Action {
    /// [`Action::Fire`] if `condition` holds, and otherwise [`Action::Continue`].
    #[inline]
    pub fn fire_if(condition: bool) -> Action {
        if condition { Action::Fire } else { Action::Continue }
    }

    /// Whether a result is emitted.
    #[inline]
    pub fn fires(self) -> bool {
        matches!(self, Action::Fire | Action::FireAndPurge)
    }

    /// Whether the contents are dropped.
    #[inline]
    pub fn purges(self) -> bool {
        matches!(self, Action::Purge | Action::FireAndPurge)
    }
}

/// Decides when a window fires. It has a state and timers for each key and window.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// use millstream::window::triggers::{Action, Trigger, TriggerContext};
///
/// /// Ends a batch at each zero.
/// #[derive(Clone)]
/// struct AtZero;
///
/// impl Trigger<u32> for AtZero {
///     type State = ();
///
///     fn describe(&self) -> String {
///         "at each zero".into()
///     }
///
///     fn on_record(&self, number: &u32, _: &mut Option<()>, _: &mut TriggerContext) -> Result<Action> {
///         Ok(if *number == 0 { Action::FireAndPurge } else { Action::Continue })
///     }
/// }
///
/// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
///     numbers.window_all(global()).trigger(AtZero).aggregate(sum(|n| *n)).map(|result| result.value)
/// });
/// let (_, numbers, output) = Driver::start(fragment)?;
/// [1, 2, 0, 4, 0, 8].into_iter().for_each(|n| numbers.push(n, 0));
/// assert_eq!(output.records()?, [3, 4]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a trigger for records of type `{T}`",
    note = "see `millstream::window::triggers`"
)]
pub trait Trigger<T>: Clone + Send + 'static {
    /// Whether this is [`DefaultTrigger`], which lets windows share panes.
    #[doc(hidden)]
    const IS_DEFAULT: bool = false;
    /// What it keeps for one window.
    type State: Data;

    /// Names the trigger. A checkpoint taken under another description is refused, so leave out any setting that can
    /// safely change.
    fn describe(&self) -> String;

    /// Says what is wrong with the settings, if anything.
    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    /// A record has gone into the window.
    fn on_record(&self, record: &T, state: &mut Option<Self::State>, context: &mut TriggerContext) -> Result<Action>;

    /// One of its timers has fired, or the timer after which the window is dropped.
    fn on_timer(
        &self,
        _timer: Timer,
        _state: &mut Option<Self::State>,
        _context: &mut TriggerContext,
    ) -> Result<Action> {
        Ok(Action::Continue)
    }

    /// Whether it can serve session windows.
    fn can_merge(&self) -> bool {
        false
    }

    /// A session has grown. Called for each old window that has a state, with the new window's state and context.
    /// The old window is cleared afterwards, and then `on_record` is called for the new one.
    fn merge(&self, _state: &mut Option<Self::State>, _old: &Self::State, _context: &mut TriggerContext) -> Result {
        Ok(())
    }

    /// Deletes the trigger's timers. Its state is dropped afterwards.
    fn clear(&self, _state: Option<&Self::State>, _context: &mut TriggerContext) -> Result {
        Ok(())
    }

    /// Hides the trigger's type, so that a program can choose and nest triggers when it runs.
    fn boxed(self) -> BoxedTrigger<T> {
        BoxedTrigger::new(self)
    }
}

/// What a trigger can see and do, for one key and window.
pub struct TriggerContext<'a> {
    pub(super) window: Window,
    pub(super) domain: Option<TimeDomain>,
    /// The time in `domain` after which the window is dropped.
    pub(super) cleanup: Timestamp,
    /// The trigger has deleted the timer that also cleans up. It still fires, but the trigger is not told.
    pub(super) is_cleanup_muted: &'a mut bool,
    pub(super) stamp: Stamp,
    pub(super) watermark: Timestamp,
    pub(super) timers: &'a mut Timers<Window>,
    pub(super) stage: &'a StageContext,
}

impl TriggerContext<'_> {
    /// The window.
    #[inline]
    pub fn window(&self) -> Window {
        self.window
    }

    /// The timestamp of the record that is being handled.
    pub fn event_time(&self) -> Result<Timestamp> {
        self.stamp.required()
    }

    /// How far event time has got.
    #[inline]
    pub fn watermark(&self) -> Timestamp {
        self.watermark
    }

    /// The processing time.
    pub fn now(&self) -> Timestamp {
        self.stage.now()
    }

    /// Sets a timer for this window.
    #[inline(always)]
    pub fn set_timer(&mut self, domain: TimeDomain, time: Timestamp) {
        if self.is_cleanup(domain, time) {
            *self.is_cleanup_muted = false;
        }
        self.timers.of(domain).set(time, self.window);
    }

    /// Deletes a timer of this window.
    #[inline(always)]
    pub fn delete_timer(&mut self, domain: TimeDomain, time: Timestamp) {
        if self.is_cleanup(domain, time) {
            *self.is_cleanup_muted = true;
        } else {
            self.timers.of(domain).delete(time, self.window);
        }
    }

    #[inline(always)]
    pub(super) fn is_cleanup(&self, domain: TimeDomain, time: Timestamp) -> bool {
        self.domain == Some(domain) && self.cleanup == time
    }
}
