//! Chains that hold no operator of their own: fan-out, a choice made at job start, and the cut of a long chain.

use super::{Both, Chain, Flush, Order, Push, Run, Visitor};
use crate::RoomWatch;
use millstream_core::{Signal, Stamp, Timestamp};
use std::marker::PhantomData;

/// The methods of [`Chain`] other than the count, each handed to the inner chain by the macro `$to`.
macro_rules! delegate_chain {
    ($to:ident) => {
        #[inline(always)]
        fn has_room(&self) -> bool {
            $to!(self, has_room())
        }

        fn resume(&mut self) -> bool {
            $to!(self, resume())
        }

        fn signal(&mut self, signal: Signal) {
            $to!(self, signal(signal))
        }

        fn flush(&mut self, cause: Flush) {
            $to!(self, flush(cause))
        }

        fn prepare_barrier(&mut self) -> bool {
            $to!(self, prepare_barrier())
        }

        fn next_alarm(&self) -> Option<Timestamp> {
            $to!(self, next_alarm())
        }

        fn visit(&mut self, order: Order, visitor: &mut Visitor<'_>) {
            $to!(self, visit(order, visitor))
        }

        #[inline]
        fn is_void(&self) -> bool {
            $to!(self, is_void())
        }
    };
}

/// The same for the methods of [`Push`].
macro_rules! delegate_push {
    ($to:ident) => {
        #[inline(always)]
        fn push(&mut self, record: T, stamp: Stamp) {
            $to!(self, push(record, stamp))
        }

        #[inline(always)]
        fn push_borrowed(&mut self, record: &T, stamp: Stamp)
        where
            T: Clone,
        {
            $to!(self, push_borrowed(record, stamp))
        }

        #[inline]
        fn push_run(&mut self, run: impl Run<T>, room: RoomWatch) {
            $to!(self, push_run(run, room))
        }
    };
}

macro_rules! to_field {
    ($this:ident, $($call:tt)*) => { $this.0.$($call)* };
}

macro_rules! to_variant {
    ($this:ident, $($call:tt)*) => {
        match $this {
            Choice::First(chain) => chain.$($call)*,
            Choice::Second(chain) => chain.$($call)*,
        }
    };
}

macro_rules! to_possible {
    ($this:ident, $($call:tt)*) => {
        if Case::IS_POSSIBLE { $this.0.$($call)* } else { unreachable!("a chain was built for a case that was ruled out") }
    };
}

/// Gives every record to two chains.
pub struct Tee<A, B>(Both<A, B>);

impl<A, B> Tee<A, B> {
    /// `first` is lent each record, and `second` gets it.
    pub fn new(first: A, second: B) -> Self {
        Tee(Both(first, second))
    }
}

impl<A: Chain, B: Chain> Chain for Tee<A, B> {
    delegate_chain!(to_field);

    fn records_taken(&self) -> u64 {
        self.0.0.records_taken().max(self.0.1.records_taken())
    }
}

impl<T: Clone, A: Push<T>, B: Push<T>> Push<T> for Tee<A, B> {
    #[inline(always)]
    fn push(&mut self, record: T, stamp: Stamp) {
        let Both(first, second) = &mut self.0;
        if second.is_void() {
            return first.push(record, stamp);
        }
        if !first.is_void() {
            first.push_borrowed(&record, stamp);
        }
        second.push(record, stamp);
    }

    #[inline(always)]
    fn push_borrowed(&mut self, record: &T, stamp: Stamp) {
        let Both(first, second) = &mut self.0;
        if !first.is_void() {
            first.push_borrowed(record, stamp);
        }
        if !second.is_void() {
            second.push_borrowed(record, stamp);
        }
    }
}

/// One of two chains, picked when the job starts.
#[repr(u8)]
pub enum Choice<A, B> {
    /// The first was picked.
    First(A),
    /// The second was picked.
    Second(B),
}

impl<A: Chain, B: Chain> Chain for Choice<A, B> {
    delegate_chain!(to_variant);

    fn records_taken(&self) -> u64 {
        to_variant!(self, records_taken())
    }
}

impl<T, A: Push<T>, B: Push<T>> Push<T> for Choice<A, B> {
    delegate_push!(to_variant);
}

/// A case that the types of a stage may rule out.
pub trait Possibility: 'static {
    /// Whether they leave it open.
    const IS_POSSIBLE: bool;
}

/// One side of a [`Choice`], whose code is compiled only if its case is possible.
pub struct Possible<Case, C>(C, PhantomData<Case>);

impl<Case, C> Possible<Case, C> {
    /// Call it only under `if Case::IS_POSSIBLE`.
    pub fn new(chain: C) -> Self {
        Possible(chain, PhantomData)
    }
}

impl<Case: Possibility, C: Chain> Chain for Possible<Case, C> {
    delegate_chain!(to_possible);

    fn records_taken(&self) -> u64 {
        to_possible!(self, records_taken())
    }
}

impl<T, Case: Possibility, C: Push<T>> Push<T> for Possible<Case, C> {
    delegate_push!(to_possible);
}

/// A chain behind a pointer.
pub struct Cut<T>(Box<dyn Push<T>>);

/// Hides a chain's type. The compiler cannot build a type that nests much more than a hundred operators.
pub fn cut<T: 'static>(chain: impl Push<T>) -> Cut<T> {
    Cut(Box::new(chain))
}

impl<T: 'static> Chain for Cut<T> {
    delegate_chain!(to_field);

    fn records_taken(&self) -> u64 {
        self.0.records_taken()
    }
}

impl<T: 'static> Push<T> for Cut<T> {
    #[inline]
    fn push(&mut self, record: T, stamp: Stamp) {
        self.0.push(record, stamp);
    }
}
