//! The typed part of a task: a feed and the chain that it pushes into.

use crate::chain::{Chain, Lifecycle, Push};
use millstream_core::checkpoint::{Barrier, CheckpointId};
use millstream_core::{Result, Timestamp};
use std::marker::PhantomData;

/// The side of a feed that does not depend on its chain.
pub trait FeedControl: Lifecycle {
    /// Looks at what other threads have sent.
    fn receive(&mut self) {}

    /// A checkpoint starts. Only a feed that no task sends to acts on this.
    fn trigger(&mut self, barrier: Barrier);

    /// The barrier at which the feed stands. It is not pumped until that is settled.
    fn barrier_due(&self) -> Option<Barrier>;

    /// When it reached the checkpoint's barrier on the first of its channels.
    fn first_barrier_at(&self, _id: CheckpointId) -> Option<Timestamp> {
        None
    }

    /// The checkpoints up to `id` are snapshotted or aborted.
    fn settle(&mut self, id: CheckpointId);

    /// Ends the input early. Only a source acts on this.
    fn drain(&mut self) {}

    /// The feed has something to do once the clock is past this time.
    fn next_alarm(&self, is_pumped: bool) -> Option<Timestamp>;

    /// Whether it has pushed the end of the data.
    fn has_ended(&self) -> bool;
}

/// Where a task's input comes from: a source, or gates.
pub trait Feed<T, C>: FeedControl {
    /// Pushes input while the chain has room and the budget lasts, and returns whether anything moved.
    fn pump(&mut self, chain: &mut C) -> Result<bool>;
}

pub(crate) struct Body<T, F, C> {
    feed: F,
    chain: C,
    record: PhantomData<T>,
}

impl<T, F: Feed<T, C>, C: Push<T>> Body<T, F, C> {
    pub fn new(feed: F, chain: C) -> Self {
        Body { feed, chain, record: PhantomData }
    }
}

/// A body with its types hidden, so that the task loop is compiled once.
pub(crate) trait AnyBody {
    fn feed(&mut self) -> &mut dyn FeedControl;
    fn chain(&mut self) -> &mut dyn Chain;
    fn pump(&mut self) -> Result<bool>;
}

impl<T, F: Feed<T, C>, C: Push<T>> AnyBody for Body<T, F, C> {
    fn feed(&mut self) -> &mut dyn FeedControl {
        &mut self.feed
    }

    fn chain(&mut self) -> &mut dyn Chain {
        &mut self.chain
    }

    fn pump(&mut self) -> Result<bool> {
        self.feed.pump(&mut self.chain)
    }
}
