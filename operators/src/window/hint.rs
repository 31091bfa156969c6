//! Lets `stream!` tell the closures of aggregates and assigners their record type. It is no public API.

use super::Windowed;
use crate::Stream;
use std::marker::PhantomData;

/// Knows that the records are of type `T`.
pub struct Hint<T>(PhantomData<T>);

impl<T> Hint<T> {
    /// The closure itself.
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
