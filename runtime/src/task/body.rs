//! The typed part of a task: its input, and the chain that the input pushes into.
//!
//! A [`Task`](super::Task) holds it behind a trait object. The task's own logic is thus compiled once, and costs
//! one dynamic call for each step, while the loop over records is compiled for each chain.

use crate::chain::{Chain, Lifecycle, Push};
use millstream_core::checkpoint::{Barrier, CheckpointId};
use millstream_core::{Result, Timestamp};
use std::marker::PhantomData;

/// The side of an input that does not depend on its chain.
pub trait InputControl: Lifecycle {
    /// Looks at what other threads have sent.
    fn receive(&mut self) {}

    /// A checkpoint starts. Only an input that no task sends to acts on this.
    fn trigger(&mut self, barrier: Barrier);

    /// The barrier at which the input stands. It is not pumped until that is settled.
    fn barrier_due(&self) -> Option<Barrier>;

    /// When it reached the checkpoint's barrier on the first of its channels.
    fn first_barrier_at(&self, _id: CheckpointId) -> Option<Timestamp> {
        None
    }

    /// The checkpoints up to `id` are snapshotted or aborted.
    fn settle(&mut self, id: CheckpointId);

    /// Ends the input early. Only a source acts on this.
    fn drain(&mut self) {}

    /// The input has something to do once the clock is past this time.
    fn next_alarm(&self, is_pumped: bool) -> Option<Timestamp>;

    /// Whether it has pushed the end of the data.
    fn has_ended(&self) -> bool;
}

/// Where a task's input comes from: a source, or gates.
pub trait TaskInput<T, C>: InputControl {
    /// Pushes input while the chain has room and the budget lasts, and returns whether anything moved.
    fn pump(&mut self, chain: &mut C) -> Result<bool>;
}

pub(crate) struct Body<T, F, C> {
    input: F,
    chain: C,
    record: PhantomData<T>,
}

impl<T, F: TaskInput<T, C>, C: Push<T>> Body<T, F, C> {
    pub fn new(input: F, chain: C) -> Self {
        Body { input, chain, record: PhantomData }
    }
}

/// A body with its types hidden, so that the task loop is compiled once.
pub(crate) trait AnyBody {
    fn input(&mut self) -> &mut dyn InputControl;
    fn chain(&mut self) -> &mut dyn Chain;
    fn pump(&mut self) -> Result<bool>;
}

impl<T, F: TaskInput<T, C>, C: Push<T>> AnyBody for Body<T, F, C> {
    fn input(&mut self) -> &mut dyn InputControl {
        &mut self.input
    }

    fn chain(&mut self) -> &mut dyn Chain {
        &mut self.chain
    }

    fn pump(&mut self) -> Result<bool> {
        self.input.pump(&mut self.chain)
    }
}
