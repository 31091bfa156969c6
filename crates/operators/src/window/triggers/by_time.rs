//! Triggers that follow a clock.

use super::{Action, Trigger, TriggerContext};
use crate::window::Window;
use millstream_core::{Result, Span, TimeDomain, Timestamp};
use millstream_runtime::timers::Timer;

/// Fires a window that event time has already closed, or else sets a timer for its end.
#[inline(always)]
fn await_end(domain: TimeDomain, context: &mut TriggerContext) -> Action {
    let last = context.window().last();
    if domain == TimeDomain::Event && last <= context.watermark() {
        return Action::Fire;
    }
    context.set_timer(domain, last);
    Action::Continue
}

fn name_of(domain: TimeDomain) -> &'static str {
    if domain == TimeDomain::Event { "event time" } else { "processing time" }
}

/// Made by [`on_event_time`] and [`on_processing_time`].
#[derive(Clone, Copy, Debug)]
pub struct AtEnd(TimeDomain);

/// Fires when the watermark reaches the end of the window, and again for each late record that is still allowed.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// use millstream::window::triggers::on_event_time;
///
/// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
///     numbers
///         .window_all(tumbling(seconds(1)))
///         .trigger(on_event_time())
///         .aggregate(sum(|n| *n))
///         .map(|result| result.value)
/// });
/// let (_, numbers, output) = Driver::start(fragment)?;
/// numbers.push(1, 0);
/// numbers.watermark(998);
/// assert!(output.records()?.is_empty());
/// numbers.watermark(999);
/// assert_eq!(output.records()?, [1]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn on_event_time() -> AtEnd {
    AtEnd(TimeDomain::Event)
}

/// Fires when the clock has passed the end of the window.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// use millstream::window::triggers::on_processing_time;
///
/// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
///     numbers
///         .window_all(tumbling(seconds(1)).processing_time())
///         .trigger(on_processing_time())
///         .aggregate(sum(|n| *n))
///         .map(|result| result.value)
/// });
/// let (driver, numbers, output) = Driver::start(fragment)?;
/// numbers.push_untimed(1);
/// driver.advance_clock(seconds(1));
/// assert_eq!(output.records()?, [1]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn on_processing_time() -> AtEnd {
    AtEnd(TimeDomain::Processing)
}

impl AtEnd {
    #[inline(always)]
    fn answer(self, timer: Timer, context: &TriggerContext) -> Action {
        Action::fire_if(
            timer.domain == self.0 && (self.0 == TimeDomain::Processing || timer.time == context.window().last()),
        )
    }
}

impl<T> Trigger<T> for AtEnd {
    type State = ();

    fn describe(&self) -> String {
        format!("at the end in {}", name_of(self.0))
    }

    #[inline]
    fn on_record(&self, _: &T, _: &mut Option<()>, context: &mut TriggerContext) -> Result<Action> {
        Ok(await_end(self.0, context))
    }

    #[inline]
    fn on_timer(&self, timer: Timer, _: &mut Option<()>, context: &mut TriggerContext) -> Result<Action> {
        Ok(self.answer(timer, context))
    }

    fn can_merge(&self) -> bool {
        true
    }

    #[inline]
    fn clear(&self, _: Option<&()>, context: &mut TriggerContext) -> Result {
        context.delete_timer(self.0, context.window().last());
        Ok(())
    }
}

/// The trigger of a window that was given none: at its end, by the clock that it follows. A global window never fires.
#[derive(Clone, Copy, Debug)]
pub struct DefaultTrigger;

impl<T> Trigger<T> for DefaultTrigger {
    const IS_DEFAULT: bool = true;
    type State = ();

    fn describe(&self) -> String {
        "at the end".into()
    }

    #[inline(always)]
    fn on_record(&self, _: &T, _: &mut Option<()>, context: &mut TriggerContext) -> Result<Action> {
        Ok(context.domain.map_or(Action::Continue, |domain| await_end(domain, context)))
    }

    #[inline]
    fn on_timer(&self, timer: Timer, _: &mut Option<()>, context: &mut TriggerContext) -> Result<Action> {
        Ok(context.domain.map_or(Action::Continue, |domain| AtEnd(domain).answer(timer, context)))
    }

    fn can_merge(&self) -> bool {
        true
    }

    #[inline(always)]
    fn clear(&self, _: Option<&()>, context: &mut TriggerContext) -> Result {
        if let Some(domain) = context.domain {
            context.delete_timer(domain, context.window().last());
        }
        Ok(())
    }
}

/// Made by [`continuous_event_time`] and [`continuous_processing_time`]. Its state is the time of its next firing.
#[derive(Clone, Copy, Debug)]
pub struct Continuous {
    domain: TimeDomain,
    interval: Span,
}

/// Fires at each multiple of `interval` in event time after the window's first record, and at its end.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// use millstream::window::triggers::continuous_event_time;
///
/// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
///     numbers
///         .window_all(tumbling(seconds(1)))
///         .trigger(continuous_event_time(millis(500)))
///         .aggregate(sum(|n| *n))
///         .map(|result| result.value)
/// });
/// let (_, numbers, output) = Driver::start(fragment)?;
/// numbers.push(1, 100);
/// numbers.watermark(500);
/// numbers.push(2, 600);
/// numbers.watermark(999);
/// assert_eq!(output.records()?, [1, 3]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn continuous_event_time(interval: Span) -> Continuous {
    Continuous { domain: TimeDomain::Event, interval }
}

/// Fires at each multiple of `interval` on the clock after the window's first record, up to its end.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// use millstream::window::triggers::continuous_processing_time;
///
/// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
///     numbers
///         .window_all(global())
///         .trigger(continuous_processing_time(millis(500)))
///         .aggregate(sum(|n| *n))
///         .map(|result| result.value)
/// });
/// let (driver, numbers, output) = Driver::start(fragment)?;
/// numbers.push(1, 0);
/// driver.set_clock(501);
/// numbers.push(2, 0);
/// driver.set_clock(1_001);
/// assert_eq!(output.records()?, [1, 3]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn continuous_processing_time(interval: Span) -> Continuous {
    Continuous { domain: TimeDomain::Processing, interval }
}

impl Continuous {
    fn plan_from(self, time: Timestamp, next: &mut Option<Timestamp>, context: &mut TriggerContext) {
        let window = context.window();
        // At the end of the input, a global window would otherwise fire once for every interval up to `i64::MAX`.
        let is_endless =
            window == Window::GLOBAL && self.domain == TimeDomain::Event && context.watermark() == Timestamp::MAX;
        let step = if is_endless { Timestamp::MAX } else { time.saturating_add(self.interval.as_millis()) };
        context.set_timer(self.domain, *next.insert(step.min(window.last())));
    }
}

impl<T> Trigger<T> for Continuous {
    type State = Timestamp;

    fn describe(&self) -> String {
        format!("continuously in {}", name_of(self.domain))
    }

    fn check(&self) -> Result<(), String> {
        self.interval.require_positive("the interval of a continuous trigger")
    }

    fn on_record(&self, _: &T, next: &mut Option<Timestamp>, context: &mut TriggerContext) -> Result<Action> {
        if self.domain == TimeDomain::Event && await_end(self.domain, context).fires() {
            return Ok(Action::Fire);
        }
        if next.is_none() {
            let time = if self.domain == TimeDomain::Event { context.event_time()? } else { context.now() };
            self.plan_from(time - time % self.interval.as_millis(), next, context);
        }
        Ok(Action::Continue)
    }

    fn on_timer(&self, timer: Timer, next: &mut Option<Timestamp>, context: &mut TriggerContext) -> Result<Action> {
        let is_end = timer.time == context.window().last();
        let is_planned = !is_end && *next == Some(timer.time);
        if timer.domain == self.domain && is_planned {
            self.plan_from(timer.time, next, context);
        }
        Ok(Action::fire_if(timer.domain == self.domain && (is_end || is_planned)))
    }

    fn can_merge(&self) -> bool {
        true
    }

    fn merge(&self, next: &mut Option<Timestamp>, old: &Timestamp, context: &mut TriggerContext) -> Result {
        if next.is_none_or(|next| *old < next) {
            if let Some(later) = next.replace(*old) {
                context.delete_timer(self.domain, later);
            }
            context.set_timer(self.domain, *old);
        }
        Ok(())
    }

    fn clear(&self, next: Option<&Timestamp>, context: &mut TriggerContext) -> Result {
        if let Some(&next) = next {
            context.delete_timer(self.domain, next);
        }
        Ok(())
    }
}
