//! Chains: the operators of one task, nested in one type so that a record passes them with no dynamic call.
//!
//! Only the task's own thread touches a chain. Records and signals may be pushed at any time and keep their order.
//! [`Chain::has_room`] is what bounds memory: whoever pushes in a loop asks it each time round.

mod budget;
mod fork;
mod link;
mod operator;
mod ports;
mod run;

pub use budget::{Budget, RoomWatch};
pub use fork::{Choice, Cut, Possibility, Possible, Tee, cut};
pub use link::Link;
pub use operator::{Flow, Flush, Lifecycle, Operator, each_record};
pub use ports::{Both, Chains, Port, Ports, Void};
pub use run::{Filtered, Mapped, Run};
pub(crate) use run::{Slice, push_timed};

use crate::StageContext;
use millstream_core::{Signal, Stamp, Timestamp};

/// The direction of a walk over a chain. Each is the exact reverse of the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// With the records.
    HeadFirst,
    /// Against the records.
    TailFirst,
}

/// Called for each operator of a chain.
pub type Visitor<'a> = dyn FnMut(&StageContext, &mut dyn Lifecycle) + 'a;

/// The side of a chain that does not depend on its record type.
///
/// Only millstream implements it.
pub trait Chain: 'static {
    /// Whether the chain wants more input. If not, call [`Chain::resume`] until it does.
    fn has_room(&self) -> bool;

    /// Goes on with suspended work, for a bounded time. Returns whether anything moved;
    /// if not, the worker is woken when it can.
    #[doc(hidden)]
    fn resume(&mut self) -> bool;

    /// Takes a signal.
    fn signal(&mut self, signal: Signal);

    /// Sends on whatever waits in a buffer only for efficiency.
    #[doc(hidden)]
    fn flush(&mut self, cause: Flush);

    /// Asks every operator to get ready for a snapshot, and returns whether all are.
    #[doc(hidden)]
    fn prepare_barrier(&mut self) -> bool;

    /// The earliest processing timer of any operator.
    #[doc(hidden)]
    fn next_alarm(&self) -> Option<Timestamp>;

    /// The records that have been pushed into it.
    #[doc(hidden)]
    fn records_taken(&self) -> u64;

    /// Shows each operator to `visitor`.
    #[doc(hidden)]
    fn visit(&mut self, order: Order, visitor: &mut Visitor<'_>);

    /// Whether the chain drops everything, so that nothing need be cloned for it.
    #[inline]
    #[doc(hidden)]
    fn is_void(&self) -> bool {
        false
    }
}

/// A chain that takes records of type `T`.
pub trait Push<T>: Chain {
    /// Takes a record.
    fn push(&mut self, record: T, stamp: Stamp);

    /// Takes a record that the caller keeps. It is cloned unless the first operator only looks at it.
    #[inline(always)]
    #[doc(hidden)]
    fn push_borrowed(&mut self, record: &T, stamp: Stamp)
    where
        Self: Sized,
        T: Clone,
    {
        self.push(record.clone(), stamp);
    }

    /// Takes records of `run` until it has no more room. It must have room to begin with.
    #[inline(never)]
    fn push_run(&mut self, run: impl Run<T>, mut room: RoomWatch)
    where
        Self: Sized,
    {
        run.feed(
            #[inline(always)]
            |record, stamp| {
                self.push(record, stamp);
                room.is_left(self)
            },
        );
    }
}
