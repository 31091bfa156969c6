//! A value that all subtasks of a stage share, in however many processes they are.
//!
//! Each process has a copy. Changes go through the leader, which passes them on in the order in which it applied them.

use crate::checkpoint::codec;
use crate::peers::{Note, Peers};
use crate::plan::StageId;
use crate::{Data, Result, StageContext, lock};
use serde_bytes::ByteBuf;
use std::sync::{Arc, Mutex, MutexGuard};

/// A value whose copies stay equal, because they are given the same changes in the same order.
pub trait Replica: Default + Send + 'static {
    /// Describes a change. Changes cross the network, so they should be small and rare.
    type Change: Data;

    /// Makes the change, on any thread, and wakes the subtasks that wait for it.
    fn apply(&mut self, change: Self::Change);
}

/// A subtask's hold on a [`Replica`], from [`StageContext::replicated`].
pub struct Replicated<R> {
    copy: Arc<Mutex<R>>,
    context: StageContext,
}

impl<R: Replica> Replicated<R> {
    /// This process's copy. Change it directly only to set it up, in the same way in every process.
    pub fn lock(&self) -> MutexGuard<'_, R> {
        lock(&self.copy)
    }

    /// Has every copy changed, after this subtask's earlier changes. In a cluster, that may be after the call returns.
    /// The copy must not be locked, and the stage must be running.
    pub fn submit(&self, change: R::Change) -> Result {
        let (execution, stage, mut bytes) = (self.context.execution(), self.context.stage(), Vec::new());
        codec::encode_into(&change, &mut bytes)?;
        if execution.layout.leads() {
            return self.copy.take(stage, bytes.into(), &execution.peers);
        }
        execution.peers.tell_leader(Note::Proposal(stage, bytes.into()));
        Ok(())
    }
}

pub(crate) trait AnyReplica: Send + Sync {
    /// Applies a change, and passes it on to `followers`.
    fn take(&self, stage: StageId, change: ByteBuf, followers: &Peers) -> Result;
}

impl<R: Replica> AnyReplica for Mutex<R> {
    fn take(&self, stage: StageId, bytes: ByteBuf, followers: &Peers) -> Result {
        let (change, mut copy) = (codec::decode(&bytes)?, lock(self));
        followers.tell_all(|| Note::Change(stage, bytes));
        copy.apply(change);
        Ok(())
    }
}

impl StageContext {
    /// The one [`Replica`] of this stage in this attempt. Ask for it while the stage is being attached.
    #[doc(hidden)]
    pub fn replicated<R: Replica>(&self) -> Replicated<R> {
        let copy = self.shared::<Mutex<R>>();
        lock(&self.execution().replicas).insert(self.stage(), copy.clone());
        Replicated { copy, context: self.clone() }
    }
}
