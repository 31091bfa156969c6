//! Does a writer's syncs and commits in order, off its worker's thread.

use millstream_core::Result;
use millstream_runtime::{Errand, StageContext};
use std::task::Poll;

/// A writer takes no more records while so many operations wait.
const MOST_WAITING: usize = 16;

type Operation = Box<dyn FnOnce() -> Result + Send>;

#[derive(Default)]
pub struct CommitQueue {
    running: Option<Errand<()>>,
    waiting: Vec<Operation>,
    /// No operation runs after one has failed, since it may rest on that one.
    has_failed: bool,
}

impl CommitQueue {
    pub fn add(&mut self, context: &StageContext, operation: impl FnOnce() -> Result + Send + 'static) -> Result {
        self.waiting.push(Box::new(operation));
        self.poll(context).map(drop)
    }

    pub fn has_room(&self) -> bool {
        self.waiting.len() < MOST_WAITING
    }

    /// Is ready once all are done.
    pub fn poll(&mut self, context: &StageContext) -> Result<Poll<()>> {
        loop {
            if let Some(done) = self.running.take_if(|running| running.is_done()) {
                done.wait().inspect_err(|_| self.has_failed = true)?;
            }
            if self.running.is_some() || self.has_failed {
                return Ok(Poll::Pending);
            }
            if self.waiting.is_empty() {
                return Ok(Poll::Ready(()));
            }
            let commit_queue = std::mem::take(&mut self.waiting);
            self.running =
                Some(context.in_background(|| commit_queue.into_iter().try_for_each(|operation| operation()))?);
        }
    }

    /// Waits for all.
    pub fn finish(&mut self) -> Result {
        let commit_queue = std::mem::take(&mut self.waiting).into_iter().filter(|_| !self.has_failed);
        let result = self
            .running
            .take()
            .map_or(Ok(()), Errand::wait)
            .and_then(|()| { commit_queue }.try_for_each(|operation| operation()));
        result.inspect_err(|_| self.has_failed = true)
    }
}
