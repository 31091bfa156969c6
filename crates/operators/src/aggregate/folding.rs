//! An aggregate made of closures.

use super::{Aggregate, UNNAMED};
use millstream_core::{Data, Result};

/// Made by [`folding`].
#[derive(Clone)]
#[must_use]
pub struct Folding<A, Add, Merge, const IS_ORDER_INSENSITIVE: bool = false> {
    initial: A,
    add: Add,
    merge: Merge,
    description: String,
}

/// An aggregate whose result is its accumulator. Merging `initial` into an accumulator must change nothing.
///
/// ```
/// # use millstream::prelude::*;
/// let output = Collected::new();
/// let job = stream!({
///     source(iter([0b001, 0b100, 0b001]))
///         .key_by(|_| ())
///         .aggregate(folding(0, |bits, flag| *bits |= flag, |bits, other| *bits |= other))
///         .map(|(_, so_far)| so_far)
///         .sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), [0b001, 0b101, 0b101]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub fn folding<T, A, Add, Merge>(initial: A, add: Add, merge: Merge) -> Folding<A, Add, Merge>
where
    Add: Fn(&mut A, &T),
    Merge: Fn(&mut A, &A),
{
    Folding { initial, add, merge, description: UNNAMED.into() }
}

impl<A, Add, Merge> Folding<A, Add, Merge> {
    /// Promises that order does not matter: see [`Aggregate::IS_ORDER_INSENSITIVE`].
    pub fn in_any_order(self) -> Folding<A, Add, Merge, true> {
        Folding { initial: self.initial, add: self.add, merge: self.merge, description: self.description }
    }
}

impl<A, Add, Merge, const ANY_ORDER: bool> Folding<A, Add, Merge, ANY_ORDER> {
    /// Names what the accumulator means: see [`Aggregate::describe`].
    pub fn described_as(self, description: impl Into<String>) -> Self {
        Folding { description: description.into(), ..self }
    }
}

impl<T, A: Data + Clone, Add, Merge, const ANY_ORDER: bool> Aggregate<T> for Folding<A, Add, Merge, ANY_ORDER>
where
    Add: Fn(&mut A, &T) + Clone + Send + 'static,
    Merge: Fn(&mut A, &A) + Clone + Send + 'static,
{
    const IS_ORDER_INSENSITIVE: bool = ANY_ORDER;
    type Accumulator = A;
    type Output = A;

    fn describe(&self) -> String {
        self.description.clone()
    }

    #[inline]
    fn create(&self) -> A {
        self.initial.clone()
    }

    #[inline(always)]
    fn add(&self, accumulator: &mut A, record: &T) {
        (self.add)(accumulator, record);
    }

    #[inline]
    fn merge(&self, accumulator: &mut A, other: &A) {
        (self.merge)(accumulator, other);
    }

    #[inline]
    fn finish(&self, accumulator: &A) -> Result<A> {
        Ok(accumulator.clone())
    }
}
