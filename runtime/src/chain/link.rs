//! Joins one operator to the chains after it. Every record passes one link for each stage.
//!
//! A link belongs to its task's thread. It counts records, turns an error or a panic into the job's failure, and
//! keeps input in order while its operator is paused. Links nest in one type, so the compiler inlines a whole chain
//! into one loop.

use super::run::Counted;
use super::{Chain, Chains, Flow, Flush, Operator, Order, Ports, Push, Run, Visitor};
use crate::{RoomWatch, StageContext};
use millstream_core::time::earliest;
use millstream_core::{Element, Result, Signal, Stamp, Timestamp};
use std::collections::VecDeque;
use std::marker::PhantomData;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Ready,
    Full,
    Paused,
    Failed,
}

/// The sign bit of a link's count. One instruction then both counts a record and finds out that nothing else is to do.
const SLOW_PATH: i64 = i64::MIN;

/// An operator and everything after it in its task.
pub struct Link<In, Out, Op, Next> {
    operator: Op,
    next: Next,
    state: State,
    // The records taken. Invariant: `SLOW_PATH` is set while the link is stopped or its step is timed. The first
    // record after that clears it.
    taken: i64,
    // Invariant: empty unless `state` is `Paused`. It holds at most what one callback upstream emits,
    // because the link reports no room meanwhile.
    backlog: VecDeque<Element<In>>,
    context: StageContext,
    ports: PhantomData<Out>,
}

impl<In, Out: Ports, Op: Operator<In, Out>, Next: Chains<Out>> Link<In, Out, Op, Next> {
    /// Puts `operator`, a subtask of the stage of `context`, in front of `next`.
    pub fn new(context: StageContext, operator: Op, next: Next) -> Self {
        // A restored operator may have work left that new input must not overtake.
        let state = if Op::IMMEDIATE || context.is_dormant() { State::Ready } else { State::Paused };
        Link { operator, next, state, taken: SLOW_PATH, backlog: VecDeque::new(), context, ports: PhantomData }
    }

    #[inline(always)]
    fn call<R>(&mut self, call: impl FnOnce(&mut Op, &mut Next) -> Result<R>) -> Option<R> {
        let blame = self.context.blame_for_panics();
        let result = call(&mut self.operator, &mut self.next);
        blame.release();
        self.settle(result)
    }

    #[inline(always)]
    fn call_timed<R>(&mut self, call: impl FnOnce(&mut Op, &mut Next) -> Result<R>) -> Option<R> {
        self.context.enter();
        let result = self.call(call);
        self.context.leave();
        result
    }

    #[inline(always)]
    fn settle<R>(&mut self, result: Result<R>) -> Option<R> {
        match result {
            Ok(value) => Some(value),
            Err(error) => {
                self.context.fail(error);
                self.stall(State::Failed);
                None
            }
        }
    }

    /// Only `resume` makes a link ready again, so the usual outcome costs no store.
    #[inline(always)]
    fn note(&mut self, flow: Option<Flow>) {
        match flow {
            Some(Flow::Ready) | None => {}
            Some(Flow::Paused) => self.stall(State::Paused),
            Some(Flow::Full) => self.stall(State::Full),
        }
    }

    #[inline(always)]
    fn stall(&mut self, state: State) {
        self.state = state;
        self.taken |= SLOW_PATH;
        self.context.note_stall();
    }

    #[inline(always)]
    fn is_stopped(&self) -> bool {
        !Op::IMMEDIATE && matches!(self.state, State::Paused | State::Failed)
    }

    #[cold]
    #[inline(never)]
    fn hold(&mut self, element: Element<In>) {
        if self.state == State::Paused {
            self.backlog.push_back(element);
        }
    }

    #[cold]
    #[inline(never)]
    fn push_on_slow_path(&mut self, record: In, stamp: Stamp) {
        if self.is_stopped() {
            return self.hold(Element::Record(record, stamp));
        }
        if !self.context.is_timed() {
            self.taken &= !SLOW_PATH;
        }
        self.handle_record(record, stamp);
    }

    #[inline(never)]
    fn handle_record(&mut self, record: In, stamp: Stamp) {
        let flow = self.call_timed(|operator, next| operator.record(record, stamp, next));
        self.note(flow);
    }

    fn handle_signal(&mut self, signal: Signal) {
        self.context.meter().note(signal, self.context.clock());
        let flow = self.call_timed(|operator, next| operator.signal(signal, next));
        self.note(flow);
    }

    fn work_off_backlog(&mut self) {
        let mut budget = self.context.budget();
        while !self.is_stopped() && !self.backlog.is_empty() {
            if !self.next.has_room() || !budget.spend() {
                self.state = State::Paused;
                self.taken |= SLOW_PATH;
                return;
            }
            match self.backlog.pop_front() {
                Some(Element::Record(record, stamp)) => self.handle_record(record, stamp),
                Some(Element::Signal(signal)) => self.handle_signal(signal),
                None => {}
            }
        }
    }
}

impl<In: 'static, Out: Ports, Op: Operator<In, Out>, Next: Chains<Out>> Chain for Link<In, Out, Op, Next> {
    #[inline(always)]
    fn has_room(&self) -> bool {
        (Op::IMMEDIATE || self.state == State::Ready) && self.next.has_room()
    }

    fn resume(&mut self) -> bool {
        if self.context.is_timed() {
            self.taken |= SLOW_PATH;
        }
        let moved = self.next.resume();
        let rests = self.state == State::Failed || self.context.is_dormant() || self.context.awaits_snapshot();
        if Op::IMMEDIATE || rests || !self.next.has_room() {
            return moved;
        }
        let before = std::mem::replace(&mut self.state, State::Ready);
        let flow = self.call_timed(|operator, next| operator.resume(next));
        self.note(flow);
        self.work_off_backlog();
        moved || before == State::Paused || before != self.state || !self.next.has_room()
    }

    fn signal(&mut self, signal: Signal) {
        if self.context.is_dormant() {
            self.next.signal(signal);
        } else if self.is_stopped() {
            self.hold(Element::Signal(signal));
        } else {
            self.handle_signal(signal);
        }
    }

    fn flush(&mut self, cause: Flush) {
        if !self.is_stopped() && !self.context.is_dormant() {
            self.call_timed(|operator, next| operator.flush(cause, next));
        }
        self.next.flush(cause);
    }

    fn prepare_barrier(&mut self) -> bool {
        if self.state == State::Failed || !self.backlog.is_empty() {
            return false;
        }
        let ready = self.context.is_dormant()
            || self.call_timed(|operator, next| operator.prepare_barrier(next)).is_some_and(|poll| poll.is_ready());
        // Going on with paused work now could keep a slow sink from ever getting ready.
        self.context.set_awaits_snapshot(ready);
        ready && self.next.prepare_barrier()
    }

    fn next_alarm(&self) -> Option<Timestamp> {
        earliest(self.operator.next_alarm(), self.next.next_alarm())
    }

    fn records_taken(&self) -> u64 {
        (self.taken & !SLOW_PATH).cast_unsigned()
    }

    fn visit(&mut self, order: Order, visitor: &mut Visitor<'_>) {
        if order == Order::TailFirst {
            self.next.visit(order, visitor);
        }
        if !self.context.is_dormant() {
            let meter = self.context.meter();
            meter.records_in.set(self.records_taken());
            meter.records_out.set(self.next.records_taken());
            meter.is_full.set(self.state == State::Full);
            meter.is_immediate.set(Op::IMMEDIATE);
            visitor(&self.context, &mut self.operator);
        }
        if order == Order::HeadFirst {
            self.next.visit(order, visitor);
        }
    }
}

impl<In: 'static, Out: Ports, Op: Operator<In, Out>, Next: Chains<Out>> Push<In> for Link<In, Out, Op, Next> {
    #[inline(always)]
    fn push(&mut self, record: In, stamp: Stamp) {
        self.taken = self.taken.wrapping_add(1);
        if self.taken < 0 {
            std::hint::cold_path();
            // An immediate operator stays on this path, or each would add a copy of the whole chain after it.
            if !Op::IMMEDIATE {
                return self.push_on_slow_path(record, stamp);
            }
            self.context.enter();
        }
        let flow = self.call(
            #[inline(always)]
            |operator, next| operator.record(record, stamp, next),
        );
        self.note(flow);
        if Op::IMMEDIATE && self.taken < 0 {
            std::hint::cold_path();
            if !self.context.leave() {
                self.taken &= !SLOW_PATH;
            }
        }
    }

    #[inline(always)]
    fn push_borrowed(&mut self, record: &In, stamp: Stamp)
    where
        In: Clone,
    {
        let outcome = if self.taken < 0 {
            Some(None)
        } else {
            self.call(|operator, next| operator.record_borrowed(record, stamp, next))
        };
        if outcome == Some(None) {
            return self.push(record.clone(), stamp);
        }
        self.taken += 1;
        self.note(outcome.flatten());
    }

    /// The operator takes the blame for panics itself, record by record, since the run holds other stages' code.
    #[inline]
    fn push_run(&mut self, run: impl Run<In>, room: RoomWatch) {
        let run = Counted { run, count: &mut self.taken };
        let flow = self.operator.records(run, room, &self.context, &mut self.next);
        let flow = self.settle(flow);
        self.note(flow);
    }
}
