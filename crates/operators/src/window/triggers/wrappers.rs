//! Triggers that go around another.

use super::{Action, Trigger, TriggerContext};
use millstream_core::TimeDomain::Processing;
use millstream_core::{Result, Span, Timestamp};
use millstream_runtime::timers::Timer;
use serde::{Deserialize, Serialize};

/// Made by [`purging`].
#[derive(Clone, Copy, Debug)]
pub struct Purging<Inner>(Inner);

/// Empties the window each time that `inner` fires it.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// use millstream::window::triggers::{on_count, purging};
///
/// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
///     numbers
///         .window_all(global())
///         .trigger(purging(on_count(2)))
///         .aggregate(sum(|n| *n))
///         .map(|result| result.value)
/// });
/// let (_, numbers, output) = Driver::start(fragment)?;
/// [1, 2, 3, 4].into_iter().for_each(|n| numbers.push(n, 0));
/// assert_eq!(output.records()?, [3, 7]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn purging<Inner>(inner: Inner) -> Purging<Inner> {
    Purging(inner)
}

fn purge_too(action: Action) -> Action {
    if action.fires() { Action::FireAndPurge } else { action }
}

impl<T, Inner: Trigger<T>> Trigger<T> for Purging<Inner> {
    type State = Inner::State;

    fn describe(&self) -> String {
        format!("{}, purging", self.0.describe())
    }

    fn check(&self) -> Result<(), String> {
        self.0.check()
    }

    #[inline]
    fn on_record(&self, record: &T, state: &mut Option<Inner::State>, context: &mut TriggerContext) -> Result<Action> {
        self.0.on_record(record, state, context).map(purge_too)
    }

    fn on_timer(&self, timer: Timer, state: &mut Option<Inner::State>, context: &mut TriggerContext) -> Result<Action> {
        self.0.on_timer(timer, state, context).map(purge_too)
    }

    fn can_merge(&self) -> bool {
        self.0.can_merge()
    }

    fn merge(&self, state: &mut Option<Inner::State>, old: &Inner::State, context: &mut TriggerContext) -> Result {
        self.0.merge(state, old, context)
    }

    fn clear(&self, state: Option<&Inner::State>, context: &mut TriggerContext) -> Result {
        self.0.clear(state, context)
    }
}

/// Made by [`with_timeout`].
#[derive(Clone, Copy, Debug)]
pub struct Timeout<Inner> {
    inner: Inner,
    timeout: Span,
    resets_on_record: bool,
    clears_on_timeout: bool,
}

/// Fires when `inner` does, and also once `timeout` has passed on the clock since the first record that did not fire
/// it. As in Flink, every timer of the window fires it, and a timeout clears `inner` unless told otherwise.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// use millstream::window::triggers::{on_count, with_timeout};
///
/// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
///     numbers
///         .window_all(global())
///         .trigger(with_timeout(on_count(100), seconds(1)))
///         .aggregate(sum(|n| *n))
///         .map(|result| result.value)
/// });
/// let (driver, numbers, output) = Driver::start(fragment)?;
/// [1, 2].into_iter().for_each(|n| numbers.push(n, 0));
/// driver.advance_clock(seconds(2));
/// assert_eq!(output.records()?, [3]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn with_timeout<Inner>(inner: Inner, timeout: Span) -> Timeout<Inner> {
    Timeout { inner, timeout, resets_on_record: false, clears_on_timeout: true }
}

impl<Inner> Timeout<Inner> {
    /// Says whether each record starts the timeout again.
    pub fn reset_on_record(self, resets_on_record: bool) -> Self {
        Timeout { resets_on_record, ..self }
    }

    /// Says whether a timer clears this trigger and the inner one. If not, the timeout comes only once.
    pub fn clear_on_timeout(self, clears_on_timeout: bool) -> Self {
        Timeout { clears_on_timeout, ..self }
    }
}

/// The state of a [`Timeout`].
#[derive(Serialize, Deserialize)]
pub struct TimeoutState<S> {
    inner: Option<S>,
    deadline: Option<Timestamp>,
}

fn started<S>(state: &mut Option<TimeoutState<S>>) -> &mut TimeoutState<S> {
    state.get_or_insert(TimeoutState { inner: None, deadline: None })
}

impl<T, Inner: Trigger<T>> Trigger<T> for Timeout<Inner> {
    type State = TimeoutState<Inner::State>;

    fn describe(&self) -> String {
        format!("{}, with a timeout", self.inner.describe())
    }

    fn check(&self) -> Result<(), String> {
        self.timeout.require_not_negative("the timeout of a trigger")?;
        self.inner.check()
    }

    fn on_record(&self, record: &T, state: &mut Option<Self::State>, context: &mut TriggerContext) -> Result<Action> {
        let own = started(state);
        let action = self.inner.on_record(record, &mut own.inner, context)?;
        if action.fires() {
            self.clear(state.take().as_ref(), context)?;
        } else if own.deadline.is_none() || self.resets_on_record {
            let deadline = context.now().saturating_add(self.timeout.as_millis());
            if let Some(old) = own.deadline.replace(deadline) {
                context.delete_timer(Processing, old);
            }
            context.set_timer(Processing, deadline);
        }
        Ok(action)
    }

    fn on_timer(&self, timer: Timer, state: &mut Option<Self::State>, context: &mut TriggerContext) -> Result<Action> {
        let action = self.inner.on_timer(timer, &mut started(state).inner, context)?;
        if self.clears_on_timeout {
            self.clear(state.take().as_ref(), context)?;
        }
        Ok(if action.purges() { Action::FireAndPurge } else { Action::Fire })
    }

    fn clear(&self, state: Option<&Self::State>, context: &mut TriggerContext) -> Result {
        state
            .and_then(|state| state.deadline)
            .into_iter()
            .for_each(|deadline| context.delete_timer(Processing, deadline));
        self.inner.clear(state.and_then(|state| state.inner.as_ref()), context)
    }
}
