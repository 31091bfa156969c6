//! What the tasks of one worker share. It stays on that worker's thread, so it is made of plain cells.

use super::{JobContext, JobServices};
use crate::instruments::Stopwatch;
use millstream_core::plan::StageId;
use millstream_core::{JobError, Span, Subtask, Timestamp};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

/// One worker, in one attempt.
pub struct WorkerContext {
    pub(crate) job: Arc<JobContext>,
    pub(crate) services: Arc<dyn JobServices>,
    /// Its place among the workers of all processes.
    pub subtask: Subtask,
    /// Its place among the workers of this process.
    pub place: usize,
    /// The budget of the task that is being stepped.
    pub(crate) budget: Cell<usize>,
    /// How long that task has had no room so far.
    pub(crate) back_pressured: Cell<Span>,
    /// The earliest wake-up that the task being stepped has asked for.
    pub(crate) wake_up: Cell<Option<Timestamp>>,
    /// Rises whenever an operator of this worker runs out of room.
    pub stalls: Cell<u32>,
    pub(crate) stopwatch: Stopwatch,
    /// The innermost stage that a panic has unwound through.
    pub(super) blamed: Cell<Option<StageId>>,
}

impl WorkerContext {
    /// `index` counts the workers of all processes.
    pub fn new(job: Arc<JobContext>, services: Arc<dyn JobServices>, index: usize) -> Rc<WorkerContext> {
        Rc::new(WorkerContext {
            subtask: Subtask { index, count: job.layout.all_workers() },
            place: index - job.layout.own_workers().start,
            job,
            services,
            budget: Cell::new(1),
            back_pressured: Cell::default(),
            wake_up: Cell::default(),
            stalls: Cell::new(0),
            stopwatch: Stopwatch::default(),
            blamed: Cell::new(None),
        })
    }

    /// Makes the worker step its tasks again.
    pub fn waker(&self) -> &Waker {
        &self.job.wakers[self.place]
    }

    /// Runs `work`, and turns a panic into the job's failure.
    pub fn catch_panic<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        catch_unwind(AssertUnwindSafe(work)).map_err(|payload| self.fail(JobError::from_panic(&*payload))).ok()
    }

    #[cold]
    fn fail(&self, panic: JobError) {
        let stage = self.blamed.take().map(|stage| self.job.plan.stage(stage).label.clone());
        self.services.fail(panic.in_stage(stage));
    }
}
