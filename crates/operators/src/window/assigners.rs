//! Which windows a record belongs to.

use super::{Grid, Window};
use millstream_core::time::{EventTime, TimeKind, Untimed};
use millstream_core::{Permanent, Result, Span, TimeDomain, Timestamp};
use std::marker::PhantomData;

/// Puts records into windows. The book's page "Windows" shows how to write one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not assign windows to records of type `{T}`",
    note = "use `tumbling(size)`, `sliding(size, slide)`, `session(gap)`, `dynamic_session(..)` or `global()`"
)]
pub trait WindowAssigner<T>: Clone + Send + 'static {
    /// [`EventTime`] if the compiler is to insist on watermarks, and otherwise [`Untimed`].
    type Needs: TimeKind;

    /// Whether its windows are a grid in event time, if its type tells.
    #[doc(hidden)]
    const IS_EVENT_TIME_GRID: Option<bool> = Some(false);

    /// The clock that the windows follow and are dropped by, or none if they never end.
    fn domain(&self) -> Option<TimeDomain>;

    /// Names the windows and their settings. A checkpoint taken under another description is refused.
    fn describe(&self) -> String;

    /// Says what is wrong with the settings, if anything.
    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    /// Whether windows of a key that overlap or touch become one.
    fn merges(&self) -> bool {
        false
    }

    /// The regular pattern of the windows, if they have one.
    #[doc(hidden)]
    fn grid(&self) -> Option<Grid> {
        None
    }

    /// Adds the windows of `record` to `windows`. `time` is its timestamp or the clock, as `domain` says.
    fn assign(&self, record: &T, time: Timestamp, windows: &mut Vec<Window>) -> Result;

    /// The window of any record at `time`, if there is just one and finding it is cheap. It spares a call of `assign`.
    #[doc(hidden)]
    #[inline]
    fn only_window(&self, _time: Timestamp) -> Option<Window> {
        None
    }

    /// Hides the assigner's type, so that a program can choose among assigners when it runs.
    fn boxed(self) -> BoxedAssigner<T> {
        BoxedAssigner(Box::new(self))
    }
}

pub(super) fn domain_of<Time: TimeKind>() -> Option<TimeDomain> {
    Some(if Time::IS_EVENT_TIME { TimeDomain::Event } else { TimeDomain::Processing })
}

/// Made by [`tumbling`] and [`sliding`].
#[derive(Clone, Copy, Debug)]
pub struct Regular<Time = EventTime>(Grid, PhantomData<Time>);

/// Windows of `size` that follow each other, aligned to the epoch.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
///     numbers
///         .window_all(tumbling(seconds(1)))
///         .aggregate(sum(|n| *n))
///         .map(|total| (total.window.start, total.window.end, total.value))
/// });
/// let (_, numbers, output) = Driver::start(fragment)?;
/// numbers.push(1, 0);
/// numbers.push(2, 999);
/// numbers.push(4, 1_000);
/// numbers.end();
/// assert_eq!(output.records()?, [(0, 1_000, 3), (1_000, 2_000, 4)]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn tumbling(size: Span) -> Regular {
    sliding(size, size)
}

/// Windows of `size`, one starting every `slide`, aligned to the epoch.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
///     numbers
///         .window_all(sliding(seconds(2), seconds(1)))
///         .aggregate(sum(|n| *n))
///         .map(|total| (total.window.start, total.window.end, total.value))
/// });
/// let (_, numbers, output) = Driver::start(fragment)?;
/// numbers.push(1, 1_500);
/// numbers.push(2, 2_500);
/// numbers.end();
/// assert_eq!(output.records()?, [(0, 2_000, 1), (1_000, 3_000, 3), (2_000, 4_000, 2)]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn sliding(size: Span, slide: Span) -> Regular {
    Regular(Grid::new(size, slide), PhantomData)
}

impl<Time> Regular<Time> {
    /// Shifts the windows later by `offset`, for hours that start at a quarter past, say.
    ///
    /// The offset never changes, so it does not give the days of a time zone that changes its clocks. Use
    /// `calendar_days` for those.
    pub fn offset(self, offset: Span) -> Self {
        Regular(Grid { offset: offset.as_millis(), ..self.0 }, PhantomData)
    }

    /// Follows the wall clock instead of the records' timestamps.
    pub fn processing_time(self) -> Regular<Untimed> {
        Regular(self.0, PhantomData)
    }
}

impl<T, Time: TimeKind> WindowAssigner<T> for Regular<Time> {
    type Needs = Time;
    const IS_EVENT_TIME_GRID: Option<bool> = Some(Time::IS_EVENT_TIME);

    #[inline]
    fn domain(&self) -> Option<TimeDomain> {
        domain_of::<Time>()
    }

    fn describe(&self) -> String {
        self.0.describe()
    }

    fn check(&self) -> Result<(), String> {
        self.0.check()
    }

    fn grid(&self) -> Option<Grid> {
        Some(self.0)
    }

    #[inline]
    fn assign(&self, _: &T, time: Timestamp, windows: &mut Vec<Window>) -> Result {
        windows.extend(self.0.pane_of(time)?.into_iter().flat_map(|pane| self.0.windows_of(pane)));
        Ok(())
    }
}

/// Made by [`session`] and [`dynamic_session`].
#[derive(Clone, Copy, Debug)]
pub struct Sessions<G, Time = EventTime>(G, PhantomData<Time>);

/// The gap of [`dynamic_session`].
#[derive(Clone, Copy, Debug)]
pub struct GapOf<F>(F);

/// Windows that last for as long as a key's records are at most `gap` apart, and end `gap` after the last.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
///     numbers
///         .window_all(session(seconds(1)))
///         .aggregate(sum(|n| *n))
///         .map(|total| (total.window.start, total.window.end, total.value))
/// });
/// let (_, numbers, output) = Driver::start(fragment)?;
/// numbers.push(1, 0);
/// numbers.push(2, 800);
/// numbers.push(4, 5_000);
/// numbers.end();
/// assert_eq!(output.records()?, [(0, 1_800, 3), (5_000, 6_000, 4)]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn session(gap: Span) -> Sessions<Span> {
    Sessions(gap, PhantomData)
}

/// Like [`session`], with a gap for each record.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
///     numbers
///         .window_all(dynamic_session(|n| seconds(i64::from(*n))))
///         .aggregate(sum(|n| *n))
///         .map(|total| (total.window.start, total.window.end, total.value))
/// });
/// let (_, numbers, output) = Driver::start(fragment)?;
/// numbers.push(3, 0);
/// numbers.push(1, 2_500);
/// numbers.push(1, 4_000);
/// numbers.end();
/// assert_eq!(output.records()?, [(0, 3_500, 4), (4_000, 5_000, 1)]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn dynamic_session<T, F: Fn(&T) -> Span>(gap: F) -> Sessions<GapOf<F>> {
    Sessions(GapOf(gap), PhantomData)
}

impl<G, Time> Sessions<G, Time> {
    /// Follows the wall clock instead of the records' timestamps.
    pub fn processing_time(self) -> Sessions<G, Untimed> {
        Sessions(self.0, PhantomData)
    }
}

/// The gap of a session: a [`Span`] or a [`GapOf`].
#[doc(hidden)]
pub trait Gap<T>: Clone + Send + 'static {
    /// The gap, if it is the same for all records.
    fn fixed(&self) -> Option<Span>;

    /// The gap after `record`.
    fn after(&self, record: &T) -> Result<Span>;
}

impl<T> Gap<T> for Span {
    fn fixed(&self) -> Option<Span> {
        Some(*self)
    }

    #[inline]
    fn after(&self, _: &T) -> Result<Span> {
        Ok(*self)
    }
}

impl<T, F: Fn(&T) -> Span + Clone + Send + 'static> Gap<T> for GapOf<F> {
    fn fixed(&self) -> Option<Span> {
        None
    }

    #[inline]
    fn after(&self, record: &T) -> Result<Span> {
        let gap = self.0(record);
        gap.require_positive("the session gap of a record").map_err(|cause| Permanent(cause.into()))?;
        Ok(gap)
    }
}

impl<T, G: Gap<T>, Time: TimeKind> WindowAssigner<T> for Sessions<G, Time> {
    type Needs = Time;

    #[inline]
    fn domain(&self) -> Option<TimeDomain> {
        domain_of::<Time>()
    }

    fn describe(&self) -> String {
        self.0
            .fixed()
            .map_or("sessions with a gap for each record".into(), |gap| format!("sessions with a gap of {gap}"))
    }

    fn check(&self) -> Result<(), String> {
        self.0.fixed().map_or(Ok(()), |gap| gap.require_positive("the gap of a session"))
    }

    #[inline]
    fn merges(&self) -> bool {
        true
    }

    #[inline(always)]
    fn only_window(&self, time: Timestamp) -> Option<Window> {
        Some(Window { start: time, end: time.checked_add(self.0.fixed()?.as_millis())? })
    }

    #[inline]
    fn assign(&self, record: &T, time: Timestamp, windows: &mut Vec<Window>) -> Result {
        windows.push(Window { start: time, end: time.saturating_add(self.0.after(record)?.as_millis()) });
        Ok(())
    }
}

/// Made by [`global`].
#[derive(Clone, Copy, Debug)]
pub struct GlobalWindow;

/// One window for each key, which never ends. It fires only if it is given a trigger.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// use millstream::window::triggers::on_count;
///
/// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
///     numbers.window_all(global()).trigger(on_count(2)).aggregate(sum(|n| *n)).map(|result| result.value)
/// });
/// let (_, numbers, output) = Driver::start(fragment)?;
/// [1, 2, 3, 4].into_iter().for_each(|n| numbers.push(n, 0));
/// assert_eq!(output.records()?, [3, 10]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn global() -> GlobalWindow {
    GlobalWindow
}

impl<T> WindowAssigner<T> for GlobalWindow {
    type Needs = Untimed;

    #[inline]
    fn domain(&self) -> Option<TimeDomain> {
        None
    }

    fn describe(&self) -> String {
        "global".into()
    }

    #[inline]
    fn assign(&self, _: &T, _: Timestamp, windows: &mut Vec<Window>) -> Result {
        windows.push(Window::GLOBAL);
        Ok(())
    }
}

/// Any assigner for `T`, made by [`WindowAssigner::boxed`]. Its need for watermarks is checked when the job starts.
pub struct BoxedAssigner<T>(Box<dyn AnyAssigner<T>>);

trait AnyAssigner<T>: Send {
    fn duplicate(&self) -> Box<dyn AnyAssigner<T>>;
    fn shape(&self) -> (Option<TimeDomain>, bool, Option<Grid>);
    fn settings(&self) -> (String, Result<(), String>);
    fn assign_any(&self, record: &T, time: Timestamp, windows: &mut Vec<Window>) -> Result;
}

impl<T, A: WindowAssigner<T>> AnyAssigner<T> for A {
    fn duplicate(&self) -> Box<dyn AnyAssigner<T>> {
        Box::new(self.clone())
    }

    fn shape(&self) -> (Option<TimeDomain>, bool, Option<Grid>) {
        (self.domain(), self.merges(), self.grid())
    }

    fn settings(&self) -> (String, Result<(), String>) {
        (self.describe(), self.check())
    }

    fn assign_any(&self, record: &T, time: Timestamp, windows: &mut Vec<Window>) -> Result {
        self.assign(record, time, windows)
    }
}

impl<T> Clone for BoxedAssigner<T> {
    fn clone(&self) -> Self {
        BoxedAssigner(self.0.duplicate())
    }
}

impl<T: 'static> WindowAssigner<T> for BoxedAssigner<T> {
    const IS_EVENT_TIME_GRID: Option<bool> = None;
    type Needs = Untimed;

    fn domain(&self) -> Option<TimeDomain> {
        self.0.shape().0
    }

    fn describe(&self) -> String {
        self.0.settings().0
    }

    fn check(&self) -> Result<(), String> {
        self.0.settings().1
    }

    fn merges(&self) -> bool {
        self.0.shape().1
    }

    fn grid(&self) -> Option<Grid> {
        self.0.shape().2
    }

    fn assign(&self, record: &T, time: Timestamp, windows: &mut Vec<Window>) -> Result {
        self.0.assign_any(record, time, windows)
    }
}
