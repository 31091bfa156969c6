//! Runs: many records pushed in one call.
//!
//! Stateless operators wrap a run and hand it on. The loop over its records is then compiled inside the first operator
//! that has state, which checks its mode once for all of them and can keep what it changes in registers.

use crate::StageContext;
use millstream_core::Stamp;

/// Records that are made as they are taken.
pub trait Run<T> {
    /// Gives records to `take` until that says no or the run ends, and returns how many it gave.
    fn feed(self, take: impl FnMut(T, Stamp) -> bool) -> usize;
}

/// A run whose records pass through a function of the stage of `context`, which may drop them.
pub struct Filtered<'a, R, F, T> {
    run: R,
    filter: F,
    context: &'a StageContext,
    input: std::marker::PhantomData<T>,
}

impl<'a, T, R: Run<T>, F> Filtered<'a, R, F, T> {
    /// Wraps `run`.
    #[inline(always)]
    pub fn new(run: R, filter: F, context: &'a StageContext) -> Self {
        Filtered { run, filter, context, input: std::marker::PhantomData }
    }
}

impl<T, U, R: Run<T>, F: Fn(T) -> Option<U>> Run<U> for Filtered<'_, R, F, T> {
    #[inline(always)]
    fn feed(self, mut take: impl FnMut(U, Stamp) -> bool) -> usize {
        let mut dropped = 0;
        let taken = self.run.feed(
            #[inline(always)]
            |record, stamp| {
                let blame = self.context.blame_for_panics();
                let kept = (self.filter)(record);
                blame.release();
                let Some(record) = kept else {
                    dropped += 1;
                    return true;
                };
                take(record, stamp)
            },
        );
        taken.saturating_sub(dropped)
    }
}

/// Like [`Filtered`], for a function that drops nothing. The compiler cannot always remove the test of an `Option` that
/// holds an enum.
pub struct Mapped<'a, R, F, T> {
    run: R,
    map: F,
    context: &'a StageContext,
    input: std::marker::PhantomData<T>,
}

impl<'a, T, R: Run<T>, F> Mapped<'a, R, F, T> {
    /// Wraps `run`.
    #[inline(always)]
    pub fn new(run: R, map: F, context: &'a StageContext) -> Self {
        Mapped { run, map, context, input: std::marker::PhantomData }
    }
}

impl<T, U, R: Run<T>, F: Fn(T) -> U> Run<U> for Mapped<'_, R, F, T> {
    #[inline(always)]
    fn feed(self, mut take: impl FnMut(U, Stamp) -> bool) -> usize {
        self.run.feed(
            #[inline(always)]
            |record, stamp| {
                let blame = self.context.blame_for_panics();
                let mapped = (self.map)(record);
                blame.release();
                take(mapped, stamp)
            },
        )
    }
}

/// A run that adds its length to `count`, once.
pub(super) struct Counted<'a, R> {
    pub run: R,
    pub count: &'a mut i64,
}

impl<T, R: Run<T>> Run<T> for Counted<'_, R> {
    #[inline(always)]
    fn feed(self, take: impl FnMut(T, Stamp) -> bool) -> usize {
        let given = self.run.feed(take);
        *self.count += given as i64;
        given
    }
}

/// Pushes records one by one in a step that is timed, since the stages of a run cannot be told apart.
#[cold]
#[inline(never)]
pub(crate) fn push_timed<T>(run: impl Run<T>, push: &mut dyn FnMut(T, Stamp) -> bool) {
    run.feed(push);
}

/// Up to `limit` records of an iterator. What is left of the limit stays in it.
pub(crate) struct Slice<'a, I> {
    pub records: &'a mut I,
    pub limit: &'a mut usize,
    pub has_ended: &'a mut bool,
}

impl<T, I: Iterator<Item = (T, Stamp)>> Run<T> for Slice<'_, I> {
    #[inline(always)]
    fn feed(self, take: impl FnMut(T, Stamp) -> bool) -> usize {
        let left;
        (left, *self.has_ended) = feed_from(self.records, *self.limit, take);
        std::mem::replace(self.limit, left) - left
    }
}

/// A function of its own, so that the compiler knows that nothing else touches `records`.
#[inline]
fn feed_from<T>(
    records: &mut impl Iterator<Item = (T, Stamp)>,
    mut left: usize,
    mut take: impl FnMut(T, Stamp) -> bool,
) -> (usize, bool) {
    while left > 0 {
        let Some((record, stamp)) = records.next() else { return (left, true) };
        left -= 1;
        if !take(record, stamp) {
            break;
        }
    }
    (left, false)
}
