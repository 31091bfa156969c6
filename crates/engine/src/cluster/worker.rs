//! A worker as a host of several processes drives it.

use super::ClusterNode;
use crate::control::Step;
use crate::execution::Execution;
use crate::host::Pipeline;
use crate::host::worker::Worker;
use millstream_core::{ErrorKind, JobError};
use std::sync::Arc;
use std::time::Duration;

/// The work of one worker, on its way to that worker's thread.
pub struct WorkerAssignment {
    pub(super) node: Arc<ClusterNode>,
    pub(super) execution: Arc<Execution>,
    pub(super) index: usize,
    pub(super) pipeline: Pipeline,
}

impl WorkerAssignment {
    /// The stack that the thread needs.
    pub const STACK_BYTES: usize = crate::host::threads::WORKER_STACK_BYTES;

    /// The worker's number in the job.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Makes the worker, which stays on this thread.
    pub fn take(self) -> ClusterWorker {
        let WorkerAssignment { node, execution, index, pipeline } = self;
        ClusterWorker { worker: Worker::new(Arc::clone(&execution), index, pipeline), node, execution }
    }
}

/// When a worker is to be stepped again, unless it is woken or sent a frame before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// At once.
    None,
    /// After this long.
    For(Duration),
    /// Only then.
    UntilWoken,
    /// Never: it has closed.
    ForEver,
}

/// A worker that exchanges frames with those of other processes. Credits bound the bytes that are under way.
pub struct ClusterWorker {
    worker: Worker,
    node: Arc<ClusterNode>,
    execution: Arc<Execution>,
}

impl ClusterWorker {
    /// Takes a frame that the worker `from` has sent. Those of one sender must come in order.
    pub fn receive(&mut self, from: usize, frame: &[u8]) {
        if !self.execution.has_failed()
            && let Err(error) = self.worker.remote.take(from, frame)
        {
            self.node.fail(JobError::new(ErrorKind::Failed, format!("worker {from} makes no sense: {error}")));
        }
    }

    /// Does a bounded amount of work, and gives `send` each frame with the worker that it is for.
    pub fn step(&mut self, mut send: impl FnMut(usize, &[u8])) -> Pause {
        self.node.check_presence();
        let step = self.worker.step();
        if !self.execution.has_failed() {
            self.worker.remote.send(&mut send);
        }
        match step {
            Step::Moved => Pause::None,
            Step::Idle { until } => {
                let wait = until.and_then(|time| self.execution.settings.clock.wait_to_pass(time));
                wait.map_or(Pause::UntilWoken, Pause::For)
            }
            Step::Done => Pause::ForEver,
        }
    }
}
