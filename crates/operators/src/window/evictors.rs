//! Evictors remove records from a window for good, each time that it fires.

use super::paging::{Buffer, EarlierPages};
use millstream_core::{Data, Result, Span, Stamp, Timestamp};
use serde::{Deserialize, Serialize};

/// The records of a window, in order of arrival. After sessions have merged, those of the earlier one come first.
#[derive(Debug, Serialize, Deserialize)]
pub struct WindowRecords<T> {
    records: Vec<T>,
    stamps: Vec<Stamp>,
    /// Empty whenever an evictor or a function sees the records.
    #[serde(default, skip_serializing_if = "EarlierPages::is_empty")]
    earlier: EarlierPages,
}

impl<T> Default for WindowRecords<T> {
    fn default() -> Self {
        WindowRecords { records: Vec::new(), stamps: Vec::new(), earlier: EarlierPages::default() }
    }
}

impl<T> WindowRecords<T> {
    /// The records.
    pub fn records(&self) -> &[T] {
        &self.records
    }

    /// Their timestamps.
    pub fn timestamps(&self) -> impl Iterator<Item = Option<Timestamp>> {
        self.stamps.iter().map(|stamp| stamp.get())
    }

    /// Keeps the records at the indices for which `keep` says yes. It sees all as they were before the call.
    pub fn retain(&mut self, mut keep: impl FnMut(usize, &Self) -> bool) {
        let verdicts: Vec<bool> = (0..self.records.len()).map(|index| keep(index, self)).collect();
        let (mut for_records, mut for_stamps) = (verdicts.iter(), verdicts.iter());
        self.records.retain(|_| for_records.next() == Some(&true));
        self.stamps.retain(|_| for_stamps.next() == Some(&true));
    }

    pub(super) fn push(&mut self, record: T, stamp: Stamp) {
        self.records.push(record);
        self.stamps.push(stamp);
    }
}

impl<T: Data> Buffer for WindowRecords<T> {
    #[inline(always)]
    fn len(&self) -> usize {
        self.records.len()
    }

    #[inline(always)]
    fn earlier(&mut self) -> &mut EarlierPages {
        &mut self.earlier
    }

    fn append(&mut self, mut later: Self) {
        self.records.append(&mut later.records);
        self.stamps.append(&mut later.stamps);
    }

    fn split_off_last(&mut self, count: usize) -> Self {
        let start = self.records.len().saturating_sub(count);
        let (records, stamps) = (self.records.drain(start..).collect(), self.stamps.drain(start..).collect());
        WindowRecords { records, stamps, earlier: EarlierPages::default() }
    }
}

/// Removes records from a window when it fires. A window with an evictor keeps all its records, even under an
/// aggregate.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an evictor for records of type `{T}`",
    note = "use `keep_last(n)`, `keep_recent(span)` or `keep_near(..)`"
)]
pub trait Evictor<T>: Clone + Send + 'static {
    /// Says what is wrong with the settings, if anything.
    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    /// Called before the window's function.
    fn before(&self, window: &mut WindowRecords<T>);

    /// Called after the window's function.
    fn after(&self, _window: &mut WindowRecords<T>) {}

    /// Hides the evictor's type, so that a program can choose among evictors when it runs.
    fn boxed(self) -> BoxedEvictor<T> {
        BoxedEvictor(Box::new(self))
    }
}

/// The evictor of a window that has none.
#[derive(Clone, Copy, Debug)]
pub struct NoEvictor;

impl<T> Evictor<T> for NoEvictor {
    fn before(&self, _: &mut WindowRecords<T>) {}
}

/// Made by [`keep_last`].
#[derive(Clone, Copy, Debug)]
pub struct KeepLast(usize);

/// Keeps the last `count` records.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// use millstream::window::evictors::keep_last;
///
/// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
///     numbers
///         .window_all(tumbling(seconds(1)))
///         .evictor(keep_last(2))
///         .aggregate(sum(|n| *n))
///         .map(|result| result.value)
/// });
/// let (_, numbers, output) = Driver::start(fragment)?;
/// [1, 2, 4].into_iter().for_each(|n| numbers.push(n, 0));
/// numbers.end();
/// assert_eq!(output.records()?, [6]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn keep_last(count: usize) -> KeepLast {
    KeepLast(count)
}

impl<T> Evictor<T> for KeepLast {
    fn before(&self, window: &mut WindowRecords<T>) {
        let surplus = window.records.len().saturating_sub(self.0);
        window.records.drain(..surplus);
        window.stamps.drain(..surplus.min(window.stamps.len()));
    }
}

/// Made by [`keep_recent`].
#[derive(Clone, Copy, Debug)]
pub struct KeepRecent(Span);

/// Keeps the records that are less than `span` older than the latest, and any that have no timestamp.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// use millstream::window::evictors::keep_recent;
///
/// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
///     numbers
///         .window_all(tumbling(seconds(1)))
///         .evictor(keep_recent(millis(500)))
///         .aggregate(sum(|n| *n))
///         .map(|result| result.value)
/// });
/// let (_, numbers, output) = Driver::start(fragment)?;
/// numbers.push(1, 100);
/// numbers.push(2, 600);
/// numbers.push(4, 900);
/// numbers.end();
/// assert_eq!(output.records()?, [6]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn keep_recent(span: Span) -> KeepRecent {
    KeepRecent(span)
}

impl<T> Evictor<T> for KeepRecent {
    fn check(&self) -> Result<(), String> {
        self.0.require_not_negative("the span of `keep_recent`")
    }

    fn before(&self, window: &mut WindowRecords<T>) {
        let Some(latest) = window.timestamps().flatten().max() else { return };
        let is_recent = |time: Timestamp| latest.abs_diff(time) < self.0.as_millis().unsigned_abs();
        window.retain(|index, window| window.stamps.get(index).and_then(|stamp| stamp.get()).is_none_or(is_recent));
    }
}

/// Made by [`keep_near`].
#[derive(Clone, Copy, Debug)]
pub struct KeepNear<D, F> {
    threshold: D,
    delta: F,
}

/// Keeps the records whose `delta` from the last one is below `threshold`.
///
/// ```
/// # use millstream::prelude::*;
/// # use millstream::testing::Driver;
/// use millstream::window::evictors::keep_near;
///
/// let fragment = stream!(|numbers: Stream<u32, EventTime>| {
///     numbers
///         .window_all(tumbling(seconds(1)))
///         .evictor(keep_near(3, |n, last| n.abs_diff(*last)))
///         .aggregate(sum(|n| *n))
///         .map(|result| result.value)
/// });
/// let (_, numbers, output) = Driver::start(fragment)?;
/// [1, 2, 4].into_iter().for_each(|n| numbers.push(n, 0));
/// numbers.end();
/// assert_eq!(output.records()?, [6]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn keep_near<T, D: PartialOrd, F: Fn(&T, &T) -> D>(threshold: D, delta: F) -> KeepNear<D, F> {
    KeepNear { threshold, delta }
}

impl<T, D, F> Evictor<T> for KeepNear<D, F>
where
    D: PartialOrd + Clone + Send + 'static,
    F: Fn(&T, &T) -> D + Clone + Send + 'static,
{
    fn before(&self, window: &mut WindowRecords<T>) {
        let is_near = |record: &T, last: &T| (self.delta)(record, last) < self.threshold;
        window.retain(|index, window| window.records.last().is_some_and(|last| is_near(&window.records[index], last)));
    }
}

/// Made by [`after_function`].
#[derive(Clone, Copy, Debug)]
pub struct AfterFunction<E>(E);

/// Makes `evictor` act after the window's function instead of before it.
pub fn after_function<E>(evictor: E) -> AfterFunction<E> {
    AfterFunction(evictor)
}

impl<T, E: Evictor<T>> Evictor<T> for AfterFunction<E> {
    fn check(&self) -> Result<(), String> {
        self.0.check()
    }

    fn before(&self, _: &mut WindowRecords<T>) {}

    fn after(&self, window: &mut WindowRecords<T>) {
        self.0.before(window);
        self.0.after(window);
    }
}

/// Any evictor for `T`, made by [`Evictor::boxed`].
pub struct BoxedEvictor<T>(Box<dyn AnyEvictor<T>>);

trait AnyEvictor<T>: Send {
    fn duplicate(&self) -> Box<dyn AnyEvictor<T>>;
    fn check_any(&self) -> Result<(), String>;
    fn before_any(&self, window: &mut WindowRecords<T>);
    fn after_any(&self, window: &mut WindowRecords<T>);
}

impl<T, E: Evictor<T>> AnyEvictor<T> for E {
    fn duplicate(&self) -> Box<dyn AnyEvictor<T>> {
        Box::new(self.clone())
    }

    fn check_any(&self) -> Result<(), String> {
        self.check()
    }

    fn before_any(&self, window: &mut WindowRecords<T>) {
        self.before(window);
    }

    fn after_any(&self, window: &mut WindowRecords<T>) {
        self.after(window);
    }
}

impl<T> Clone for BoxedEvictor<T> {
    fn clone(&self) -> Self {
        BoxedEvictor(self.0.duplicate())
    }
}

impl<T: 'static> Evictor<T> for BoxedEvictor<T> {
    fn check(&self) -> Result<(), String> {
        self.0.check_any()
    }

    fn before(&self, window: &mut WindowRecords<T>) {
        self.0.before_any(window);
    }

    fn after(&self, window: &mut WindowRecords<T>) {
        self.0.after_any(window);
    }
}
