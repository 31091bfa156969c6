//! Lets `stream!` tell the closures of aggregates, triggers, sinks and the like their record type. It is no public API.

use crate::join::Pair;
use crate::window::Windowed;
use crate::{Either, KeepingLate, Stream};
use std::marker::PhantomData;

/// Knows that the records are of type `T`.
pub struct Hint<T>(PhantomData<T>);

impl<T> Hint<T> {
    /// A closure that takes a record.
    pub fn takes<R, F: Fn(T) -> R>(&self, closure: F) -> F {
        closure
    }

    /// A closure that borrows two records.
    pub fn compares<R, F: Fn(&T, &T) -> R>(&self, closure: F) -> F {
        closure
    }

    /// An accumulator, and a closure that adds a record to it.
    pub fn folds<A, F: Fn(&mut A, &T)>(&self, initial: A, closure: F) -> (A, F) {
        (initial, closure)
    }

    /// A closure that borrows a record.
    pub fn reads<R, F: Fn(&T) -> R>(&self, closure: F) -> F {
        closure
    }
}

/// A stream, or a window over one.
pub trait HasRecords {
    /// The type of its records.
    type Record;

    /// A hint of that type.
    fn hint(&self) -> Hint<Self::Record> {
        Hint(PhantomData)
    }
}

impl<T, Time, P> HasRecords for Stream<T, Time, P> {
    type Record = T;
}

impl<Input: HasRecords, A, Tr, E, L> HasRecords for Windowed<Input, A, Tr, E, L> {
    type Record = Input::Record;
}

impl<Left: HasRecords, Right: HasRecords> HasRecords for Pair<Left, Right> {
    type Record = Either<Left::Record, Right::Record>;
}

impl<S: HasRecords> HasRecords for KeepingLate<S> {
    type Record = S::Record;
}
