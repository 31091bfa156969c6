//! The streams that enter a loop beside the one that goes round.

use crate::fragment::shape::Shape;
use crate::fragment::{Four, Three, Two};
use crate::inputs::{Inputs, NoRecord};
use crate::partitioning::Partitioning;
use crate::{Either, Stream};
use millstream_core::plan::Declaration;
use millstream_core::time::{TimeKind, Untimed};
use millstream_core::{Data, Stamp};
use millstream_runtime::chain::{Chains, Port};

/// A list of streams whose records can each be sent to a port of their own.
pub trait Relay: Inputs {
    /// Sends `record` to the port of its stream.
    fn relay(record: Self::Record, out: &mut impl Chains<Self::Ports>);
}

impl Relay for () {
    fn relay(record: Self::Record, _: &mut impl Chains<()>) {
        match record {}
    }
}

impl<A: Data, Time: TimeKind, Rest: Relay> Relay for (Stream<A, Time>, Rest) {
    #[inline]
    fn relay(record: Self::Record, out: &mut impl Chains<Self::Ports>) {
        match record {
            Either::Left(record) => out.emit(record, Stamp::NONE),
            Either::Right(other) => Rest::relay(other, out.rest()),
        }
    }
}

/// A list of streams that the list `L` can follow.
pub(super) trait Before<L: Inputs>: Inputs {
    type All: Inputs;

    fn and(self, further: L) -> Self::All;

    /// Tells which of the two lists a record came from.
    fn part(record: <Self::All as Inputs>::Record) -> Either<Self::Record, L::Record>;
}

impl<L: Inputs> Before<L> for () {
    type All = L;

    fn and(self, further: L) -> L {
        further
    }

    #[inline(always)]
    fn part(record: L::Record) -> Either<NoRecord, L::Record> {
        Either::Right(record)
    }
}

impl<T: Data, P: Partitioning<T>, Rest: Before<L>, L: Inputs> Before<L> for (Stream<T, Untimed, P>, Rest) {
    type All = (Stream<T, Untimed, P>, Rest::All);

    fn and(self, further: L) -> Self::All {
        (self.0, self.1.and(further))
    }

    #[inline(always)]
    fn part(record: <Self::All as Inputs>::Record) -> Either<Self::Record, L::Record> {
        record.either(|first| Either::Left(Either::Left(first)), |other| Rest::part(other).map_left(Either::Right))
    }
}

/// The further inputs of a loop over records of type `T`.
#[diagnostic::on_unimplemented(
    message = "a loop cannot take these further inputs",
    note = "it takes up to three streams; `key_by`, `rebalance` and `broadcast` on them belong inside the step"
)]
pub trait FurtherInputs<T: 'static>: Relay {
    /// All inputs of the step.
    type Shape: Shape<Ports = Port<T, Self::Ports>> + ?Sized;

    /// Those inputs, as the outputs of the loop's head.
    fn handles(head: &Declaration) -> <Self::Shape as Shape>::Handles<Untimed>;
}

impl<T: 'static> FurtherInputs<T> for () {
    type Shape = T;

    fn handles(head: &Declaration) -> Stream<T> {
        Stream::from_origin(head.output(0))
    }
}

macro_rules! list {
    () => { () };
    ($first:ty $(, $rest:ty)*) => { ($first, list!($($rest),*)) };
}

macro_rules! further {
    ($shape:ident: $($record:ident $time:ident $port:literal),+) => {
        #[diagnostic::do_not_recommend]
        impl<T: 'static, $($record: Data, $time: TimeKind),+> FurtherInputs<T> for list!($(Stream<$record, $time>),+) {
            type Shape = $shape<T, $($record),+>;

            fn handles(head: &Declaration) -> (Stream<T>, $(Stream<$record>),+) {
                (Stream::from_origin(head.output(0)), $(Stream::from_origin(head.output($port))),+)
            }
        }
    };
}

further!(Two: A TimeA 1);
further!(Three: A TimeA 1, B TimeB 2);
further!(Four: A TimeA 1, B TimeB 2, C TimeC 3);
