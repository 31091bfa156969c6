//! A value that all subtasks of a stage share, in however many processes they are.
//!
//! Each process has a copy. Changes go through the leader, which passes them on in the order in which it applied them.

use crate::StageContext;
use crate::context::{Publisher, Subscriber, Subscription};
use millstream_core::{Data, Result, lock};
use std::sync::{Mutex, MutexGuard};

/// A value whose copies stay equal, because they are given the same changes in the same order.
pub trait Replica: Default + Send + 'static {
    /// Describes a change. Changes cross the network, so they should be small and rare.
    type Change: Data;

    /// Makes the change, on any thread, and wakes the subtasks that wait for it.
    fn apply(&mut self, change: Self::Change);
}

/// A subtask's hold on a [`Replica`], from [`StageContext::replicated`].
pub struct Replicated<R: Replica>(Subscription<LocalCopy<R>>);

#[derive(Default)]
struct LocalCopy<R>(Mutex<R>);

impl<R: Replica> Subscriber for LocalCopy<R> {
    const TOPIC: &'static str = "replica";
    type Message = R::Change;

    fn receive(&self, _: usize, change: R::Change, publisher: &Publisher<R::Change>) {
        let mut copy = lock(&self.0);
        if publisher.is_leader() {
            publisher.send_to_all(&change);
        }
        copy.apply(change);
    }
}

impl<R: Replica> Replicated<R> {
    /// This process's copy. Change it directly only to set it up, in the same way in every process.
    pub fn lock(&self) -> MutexGuard<'_, R> {
        lock(&self.0.0)
    }

    /// Has every copy changed, after this subtask's earlier changes. In a cluster, that may be after the call returns.
    /// The copy must not be locked, and the stage must be running.
    pub fn submit(&self, change: R::Change) -> Result {
        let publisher = &self.0.publisher;
        if publisher.is_leader() {
            self.0.receive(0, change, publisher);
        } else {
            publisher.send_to_leader(&change);
        }
        Ok(())
    }
}

impl StageContext {
    /// The one [`Replica`] of this stage in this attempt. Ask for it while the stage is being attached.
    #[doc(hidden)]
    pub fn replicated<R: Replica>(&self) -> Replicated<R> {
        Replicated(self.subscribe())
    }
}
