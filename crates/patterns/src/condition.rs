//! What a part asks of a record.

use crate::history::{Records, Trace};
use std::sync::Arc;

/// A test of a record alone, and further tests that also read the partial match.
///
/// The first runs once for each record. The others run for each partial match, and only if the first has passed.
pub struct Condition<T> {
    alone: Arc<dyn Fn(&T) -> bool + Send + Sync>,
    in_context: Vec<Arc<dyn Fn(&T, SoFar<'_, T>) -> bool + Send + Sync>>,
}

impl<T> Clone for Condition<T> {
    fn clone(&self) -> Self {
        Condition { alone: Arc::clone(&self.alone), in_context: self.in_context.clone() }
    }
}

impl<T> Condition<T> {
    /// Holds for the records that pass `test`.
    pub fn new(test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        Condition { alone: Arc::new(test), in_context: Vec::new() }
    }

    /// Holds only if `test` passes too, which may read what the partial match has taken.
    #[must_use]
    pub fn and(mut self, test: impl Fn(&T, SoFar<'_, T>) -> bool + Send + Sync + 'static) -> Self {
        self.in_context.push(Arc::new(test));
        self
    }

    pub(crate) fn reads_context(&self) -> bool {
        !self.in_context.is_empty()
    }

    #[inline]
    pub(crate) fn holds_alone(&self, record: &T) -> bool {
        (self.alone)(record)
    }

    #[inline]
    pub(crate) fn holds_in_context(&self, record: &T, so_far: SoFar<'_, T>) -> bool {
        self.in_context.iter().all(|test| test(record, so_far))
    }
}

/// A part of a configured pattern, as [`PartNames::find`](crate::PartNames::find) gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartId(pub(crate) usize);

/// What a partial match has taken before the record that is being tested.
pub struct SoFar<'a, T> {
    pub(crate) trace: Trace<'a, T>,
    /// How many parts that take records come before the one that the condition belongs to.
    pub(crate) parts_before: usize,
}

impl<T> Clone for SoFar<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for SoFar<'_, T> {}

impl<'a, T> SoFar<'a, T> {
    /// The records that `part` has taken.
    pub fn of(self, part: PartId) -> Records<'a, T> {
        self.trace.of_parts(part.0..part.0 + 1)
    }
}
