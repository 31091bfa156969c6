//! The types that describe the inputs and outputs of a fragment.
//!
//! Any sized type stands for one stream of such records, tuples included. The other shapes are unsized, which is what
//! keeps them apart from record types.

use super::AnySelector;
use crate::{MetBy, Provides, Stream};
use millstream_core::KeySelector;
use millstream_core::time::{EventTime, TimeKind};
use millstream_runtime::chain::{Port, Ports};
use millstream_runtime::exchange::{ByKey, Forward};
use std::marker::PhantomData;

/// The streams on one side of a fragment.
pub trait Shape: 'static {
    /// Their record types.
    type Ports: Ports;
    /// Their handles, in a fragment whose time is `Time`.
    type Handles<Time: TimeKind>;

    /// The same handles under another time.
    fn retime<From: TimeKind, To: TimeKind>(handles: Self::Handles<From>) -> Self::Handles<To>;
}

/// The shape of a single stream.
pub trait OneStream: 'static {
    /// The type of its records.
    type Record: 'static;
    /// Its time, in a fragment whose time is `Time`.
    type Time<Time: TimeKind>: TimeKind;
    /// What it does to the time of the outputs, as a further input whose time is `Time`.
    type TimeAsSide<Time: TimeKind>: TimeKind;
    /// How it reaches the next stage.
    type Partitioning;
}

impl<S: OneStream + ?Sized> Shape for S {
    type Ports = Port<S::Record>;
    type Handles<Time: TimeKind> = Stream<S::Record, S::Time<Time>, S::Partitioning>;

    fn retime<From: TimeKind, To: TimeKind>(stream: Self::Handles<From>) -> Self::Handles<To> {
        stream.retimed()
    }
}

impl<T: 'static> OneStream for T {
    type Record = T;
    type Time<Time: TimeKind> = Time;
    type TimeAsSide<Time: TimeKind> = Time;
    type Partitioning = Forward;
}

/// A stream of `T` that has been keyed by a `K`.
pub struct KeyedStream<T, K> {
    _types: PhantomData<fn() -> (T, K)>,
    _unsized: [()],
}

impl<T: 'static, K: 'static> OneStream for KeyedStream<T, K> {
    type Record = T;
    type Time<Time: TimeKind> = Time;
    type TimeAsSide<Time: TimeKind> = Time;
    type Partitioning = ByKey<AnySelector<T, K>>;
}

/// A stream of `T` whose time is `Fixed`, whatever the fragment's: an input of rules that has no event time, or an
/// output that has gained or lost it.
pub struct WithTime<T, Fixed> {
    _types: PhantomData<fn() -> (T, Fixed)>,
    _unsized: [()],
}

impl<T: 'static, Fixed: TimeKind> OneStream for WithTime<T, Fixed> {
    type Record = T;
    type Time<Time: TimeKind> = Fixed;
    type TimeAsSide<Time: TimeKind> = EventTime;
    type Partitioning = Forward;
}

/// No stream at all: the output of a fragment that ends in sinks.
pub struct NoStream {
    _unsized: [()],
}

impl Shape for NoStream {
    type Ports = ();
    type Handles<Time: TimeKind> = ();

    fn retime<From: TimeKind, To: TimeKind>((): ()) {}
}

/// Handles that can stand for the shape `S` of a fragment whose time is `Needed`.
#[diagnostic::on_unimplemented(
    message = "the fragment's streams are `{S}`, but here they are `{Self}`",
    note = "their number and record types must agree; a `KeyedStream` needs `key_by` directly before it, and any other \
            stream must have no `key_by`, `rebalance` or `broadcast` pending"
)]
pub trait Fits<S: Shape + ?Sized, Needed: TimeKind> {
    /// The time that the streams have between them.
    type Time: TimeKind;

    /// Converts them.
    fn fit(self) -> S::Handles<Needed>;
}

impl<T: 'static, Time: TimeKind, Needed: TimeKind + MetBy<Time>> Fits<T, Needed> for Stream<T, Time> {
    type Time = Time;

    fn fit(self) -> Stream<T, Needed> {
        self.retimed()
    }
}

impl<T: 'static, Time: Provides<Fixed>, Fixed: TimeKind, Needed: TimeKind> Fits<WithTime<T, Fixed>, Needed>
    for Stream<T, Time>
{
    type Time = Time;

    fn fit(self) -> Stream<T, Fixed> {
        self.retimed()
    }
}

impl<T: 'static, Time: TimeKind, Needed: TimeKind + MetBy<Time>, K: 'static, S: KeySelector<T, Key = K>>
    Fits<KeyedStream<T, K>, Needed> for Stream<T, Time, ByKey<S>>
{
    type Time = Time;

    fn fit(self) -> Stream<T, Needed, ByKey<AnySelector<T, K>>> {
        let selector = AnySelector::new(self.partitioning.0.clone());
        self.partitioned(ByKey(selector)).retimed()
    }
}

impl<Needed: TimeKind> Fits<NoStream, Needed> for () {
    type Time = Needed;

    fn fit(self) {}
}

/// Handles with the shape that they plainly have, from which the types of a generic fragment are inferred.
#[diagnostic::on_unimplemented(
    message = "a fragment cannot take or give `{Self}`",
    note = "only `key_by` can cross the boundary of a fragment; move `rebalance`, `broadcast` or `global` to the side \
            of the stage that it is for"
)]
pub trait Shaped {
    /// That shape.
    type Shape: Shape + ?Sized;
}

#[diagnostic::do_not_recommend]
impl<T: 'static, Time> Shaped for Stream<T, Time> {
    type Shape = T;
}

#[diagnostic::do_not_recommend]
impl<T: 'static, Time, S: KeySelector<T>> Shaped for Stream<T, Time, ByKey<S>> {
    type Shape = KeyedStream<T, S::Key>;
}

#[diagnostic::do_not_recommend]
impl Shaped for () {
    type Shape = NoStream;
}

macro_rules! all_of {
    ($time:ty) => { $time };
    ($time:ty, $($rest:ty),+) => { <$time as TimeKind>::And<all_of!($($rest),+)> };
}

macro_rules! several {
    ($doc:literal $name:ident: $first:ident $handle:ident, $($shape:ident $other:ident $index:tt),+) => {
        #[doc = $doc]
        pub struct $name<$first: ?Sized, $($shape: ?Sized),+> {
            _types: PhantomData<fn(&$first, $(&$shape),+)>,
            _unsized: [()],
        }

        impl<$first: OneStream + ?Sized, $($shape: OneStream + ?Sized),+> Shape for $name<$first, $($shape),+> {
            type Ports = ports!($first::Record, $($shape::Record),+);
            type Handles<Time: TimeKind> = (<$first as Shape>::Handles<Time>, $(<$shape as Shape>::Handles<Time>),+);

            fn retime<From: TimeKind, To: TimeKind>(handles: Self::Handles<From>) -> Self::Handles<To> {
                (handles.0.retimed(), $(handles.$index.retimed()),+)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<$handle: Shaped<Shape: OneStream>, $($other: Shaped<Shape: OneStream>),+> Shaped for ($handle, $($other),+) {
            type Shape = $name<$handle::Shape, $($other::Shape),+>;
        }

        impl<Needed: TimeKind, $first: OneStream + ?Sized, $handle, $($shape: OneStream + ?Sized, $other),+>
            Fits<$name<$first, $($shape),+>, Needed> for ($handle, $($other),+)
        where
            $handle: Fits<$first, Needed>,
            $($other: Fits<$shape, Needed>),+
        {
            type Time = all_of!($handle::Time, $($shape::TimeAsSide<$other::Time>),+);

            fn fit(self) -> <$name<$first, $($shape),+> as Shape>::Handles<Needed> {
                (self.0.fit(), $(self.$index.fit()),+)
            }
        }
    };
}

several!("Two streams." Two: A HandleA, B HandleB 1);
several!("Three streams." Three: A HandleA, B HandleB 1, C HandleC 2);
several!("Four streams." Four: A HandleA, B HandleB 1, C HandleC 2, D HandleD 3);
