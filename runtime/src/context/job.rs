//! What the tasks of one attempt share in one process, and the few things that they ask of the engine.
//!
//! Any thread may use a [`JobContext`]. Nothing here is touched for each record. The runtime does not know the engine, so a
//! test can run a task with a context and services of its own.

use super::topics::{TopicMessage, Topics};
use crate::report::Reports;
use crate::restored::Restored;
use millstream_core::checkpoint::{Attempt, CheckpointId};
use millstream_core::metrics::Instruments;
use millstream_core::plan::{Plan, StageId};
use millstream_core::progress::Progress;
use millstream_core::{Clock, JobError, Layout, Span, lock};
use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Waker;

type SharedKey = (Option<StageId>, usize, TypeId);
type SharedValue = Arc<dyn Any + Send + Sync>;

/// What tasks ask of the engine, from any thread.
pub trait JobServices: Send + Sync + 'static {
    /// Stops the attempt in all processes. It must call [`JobContext::mark_failed`].
    fn fail(&self, error: JobError);

    /// Reports something amiss that does not stop the job.
    fn warn(&self, text: String);

    /// Records how long a barrier took to reach a task, and how long the task then waited for its other channels.
    fn note_snapshot(&self, id: CheckpointId, start_delay: Span, alignment: Span);

    /// Queues a message for [`JobContext::deliver`] in another process. Messages to one process keep their order.
    fn send(&self, process: usize, message: TopicMessage);
}

/// The settings that tasks, sources and keyed state go by.
pub struct TaskSettings {
    /// The source of processing time.
    pub clock: Clock,
    /// The bytes that may wait for one subtask on one input, shared among its senders.
    pub buffer_bytes: usize,
    /// The most records that a source reads between two watermarks, and that a task handles in one step.
    pub batch_records: usize,
    /// The most records a second that all sources together read.
    pub max_rate: Option<u64>,
    /// How often each source subtask emits a latency marker.
    pub latency_interval: Option<Span>,
    /// Batch mode, with the bytes that all sorts together may hold in memory.
    pub batch_memory: Option<usize>,
    /// Sources read only their history, and then wait for the job to stop.
    pub ends_with_savepoint: bool,
    /// The bytes that all keyed state of the process may take in memory.
    pub state_memory: Option<usize>,
    /// Where the rest of it goes, if not to the temporary folder.
    pub state_dir: Option<PathBuf>,
    /// A value that reads back changed is warned of, and does not fail the job.
    pub allows_lossy_serde: bool,
    /// A seed decides all that happens, so a stage waits for work that it gives to other threads.
    pub is_simulated: bool,
    /// Where the sources say how much of their input they have read.
    pub progress: Progress,
    /// The counters, gauges and histograms of users' code.
    pub instruments: Arc<Mutex<Instruments>>,
}

/// How an attempt differs from an ordinary one.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunMode {
    /// The job had finished at the restored checkpoint, so its operators only open, to repeat their commits.
    pub is_finished: bool,
    /// The user has asked to restore the last checkpoint of a finished job.
    pub is_end_requested: bool,
    /// One thread steps everything, and the run must be repeatable.
    pub is_stepped: bool,
    /// The tasks are only built and restored, to find out whether that works.
    pub is_dry_run: bool,
}

/// One attempt, as the tasks of one process see it.
pub struct JobContext {
    /// The job's stages.
    pub plan: Arc<Plan>,
    /// What the tasks go by.
    pub settings: TaskSettings,
    /// Which process has which workers.
    pub layout: Layout,
    /// One for each worker of this process.
    pub wakers: Vec<Waker>,
    /// The queue to the coordinator.
    pub reports: Reports,
    /// Which run of the job this is.
    pub attempt: Attempt,
    /// The state that it starts from.
    pub restored: Restored,
    /// How it differs from an ordinary one.
    pub mode: RunMode,
    /// Whether the job has been asked to stop with a savepoint.
    pub is_stopping: Arc<AtomicBool>,
    has_failed: AtomicBool,
    shared: Mutex<HashMap<SharedKey, SharedValue>>,
    pub(super) topics: Topics,
}

impl JobContext {
    /// An ordinary attempt with no checkpoints, in one process with a worker for each of `wakers`.
    pub fn new(plan: Arc<Plan>, settings: TaskSettings, wakers: Vec<Waker>, coordinator: Waker) -> JobContext {
        JobContext {
            plan,
            settings,
            layout: Layout::alone(wakers.len()),
            reports: Reports::new(coordinator, wakers.clone()),
            wakers,
            attempt: Attempt::default(),
            restored: Restored::default(),
            mode: RunMode::default(),
            is_stopping: Arc::default(),
            has_failed: AtomicBool::new(false),
            shared: Mutex::default(),
            topics: Topics::default(),
        }
    }

    /// Whether the attempt has failed or been cancelled.
    #[inline]
    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::Acquire)
    }

    /// Makes every loop over records end soon. Returns whether this is the first failure.
    pub fn mark_failed(&self) -> bool {
        !self.has_failed.swap(true, Ordering::AcqRel)
    }

    /// The one value of its type under the number `slot`, for the subtasks of one stage or else for all stages.
    pub(crate) fn shared<T: Send + Sync + 'static>(
        &self,
        stage: Option<StageId>,
        slot: usize,
        make: impl FnOnce() -> T,
    ) -> Arc<T> {
        let value = self.find_or_make((stage, slot, TypeId::of::<T>()), Box::new(|| Arc::new(make())));
        value.downcast().expect("a shared value is filed under its own type")
    }

    /// This part is compiled once for all types.
    fn find_or_make(&self, key: SharedKey, make: Box<dyn FnOnce() -> SharedValue + '_>) -> SharedValue {
        Arc::clone(lock(&self.shared).entry(key).or_insert_with(make))
    }
}
