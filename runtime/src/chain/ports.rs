//! Type-level lists, for stages with any number of inputs and outputs.

use super::{Chain, Flush, Order, Push, Visitor};
use crate::sealed::Sealed;
use millstream_core::time::earliest;
use millstream_core::{Signal, Stamp, Timestamp};
use std::convert::Infallible;
use std::marker::PhantomData;

/// A list of record types: `()`, `Port<A>`, `Port<A, Port<B>>` and so on.
pub trait Ports: Sealed + 'static {
    /// The first record type; uninhabited for the empty list.
    type First: 'static;
    /// The others.
    type Rest: Ports;
}

/// A port for records of type `T`, followed by the ports `Rest`.
pub struct Port<T, Rest = ()>(PhantomData<fn() -> (T, Rest)>);

impl Sealed for () {}
impl<T, Rest> Sealed for Port<T, Rest> {}

impl Ports for () {
    type First = Infallible;
    type Rest = ();
}

impl<T: 'static, Rest: Ports> Ports for Port<T, Rest> {
    type First = T;
    type Rest = Rest;
}

/// One chain for each port of `P`. Signals go to all of them. Only millstream implements it.
pub trait Chains<P: Ports>: Chain {
    /// The chain of the first port.
    #[doc(hidden)]
    type First: Push<P::First>;
    /// The chains of the other ports.
    type Rest: Chains<P::Rest>;

    /// Pushes a record to the first port.
    fn emit(&mut self, record: P::First, stamp: Stamp);

    /// The first port alone, for a signal that the others must not get.
    #[doc(hidden)]
    fn first(&mut self) -> &mut Self::First;

    /// The ports after the first.
    fn rest(&mut self) -> &mut Self::Rest;

    /// Takes the list apart.
    #[doc(hidden)]
    fn split(self) -> (Self::First, Self::Rest);
}

/// The empty list of chains, and the chain that drops every record.
#[derive(Clone, Copy, Debug, Default)]
pub struct Void;

impl Chain for Void {
    #[inline]
    fn has_room(&self) -> bool {
        true
    }

    #[inline]
    fn resume(&mut self) -> bool {
        false
    }

    #[inline]
    fn signal(&mut self, _: Signal) {}

    fn flush(&mut self, _: Flush) {}

    fn prepare_barrier(&mut self) -> bool {
        true
    }

    fn next_alarm(&self) -> Option<Timestamp> {
        None
    }

    fn records_taken(&self) -> u64 {
        0
    }

    fn visit(&mut self, _: Order, _: &mut Visitor<'_>) {}

    #[inline]
    fn is_void(&self) -> bool {
        true
    }
}

impl<T> Push<T> for Void {
    #[inline]
    fn push(&mut self, _: T, _: Stamp) {}
}

impl Chains<()> for Void {
    type First = Void;
    type Rest = Void;

    fn emit(&mut self, record: Infallible, _: Stamp) {
        match record {}
    }

    fn first(&mut self) -> &mut Void {
        self
    }

    fn rest(&mut self) -> &mut Void {
        self
    }

    fn split(self) -> (Void, Void) {
        (Void, Void)
    }
}

/// Two chains side by side: as a list, the first port's chain and the rest.
pub struct Both<A, B>(pub A, pub B);

impl<A: Chain, B: Chain> Chain for Both<A, B> {
    #[inline(always)]
    fn has_room(&self) -> bool {
        self.0.has_room() && self.1.has_room()
    }

    fn resume(&mut self) -> bool {
        self.0.resume() | self.1.resume()
    }

    fn signal(&mut self, signal: Signal) {
        self.0.signal(signal);
        self.1.signal(signal);
    }

    fn flush(&mut self, cause: Flush) {
        self.0.flush(cause);
        self.1.flush(cause);
    }

    fn prepare_barrier(&mut self) -> bool {
        self.0.prepare_barrier() & self.1.prepare_barrier()
    }

    fn next_alarm(&self) -> Option<Timestamp> {
        earliest(self.0.next_alarm(), self.1.next_alarm())
    }

    fn records_taken(&self) -> u64 {
        self.0.records_taken() + self.1.records_taken()
    }

    fn visit(&mut self, order: Order, visitor: &mut Visitor<'_>) {
        if order == Order::HeadFirst {
            self.0.visit(order, visitor);
        }
        self.1.visit(order, visitor);
        if order == Order::TailFirst {
            self.0.visit(order, visitor);
        }
    }

    #[inline]
    fn is_void(&self) -> bool {
        self.0.is_void() && self.1.is_void()
    }
}

impl<T: 'static, P: Ports, A: Push<T>, B: Chains<P>> Chains<Port<T, P>> for Both<A, B> {
    type First = A;
    type Rest = B;

    #[inline(always)]
    fn emit(&mut self, record: T, stamp: Stamp) {
        self.0.push(record, stamp);
    }

    fn first(&mut self) -> &mut A {
        &mut self.0
    }

    #[inline(always)]
    fn rest(&mut self) -> &mut B {
        &mut self.1
    }

    fn split(self) -> (A, B) {
        (self.0, self.1)
    }
}
