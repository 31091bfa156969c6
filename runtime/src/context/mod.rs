//! What an operator or a connector can ask of the worker that runs it.
//!
//! There are three levels. A [`JobContext`] is shared by all threads of a process, and holds what is fixed for an
//! attempt. A [`WorkerContext`] and its [`StageContext`]s stay on one worker's thread, so they need no locks.

mod background;
mod job;
mod topics;
mod worker;

pub use background::Errand;
pub use job::{JobContext, JobServices, RunMode, TaskSettings};
pub use topics::{Publisher, Subscriber, Subscription, TopicMessage};
pub use worker::WorkerContext;

use crate::instruments::{Meter, Side};
use crate::report::Reports;
use millstream_core::checkpoint::{Attempt, CheckpointId};
use millstream_core::codec::{Checked, RoundTrip};
use millstream_core::metrics::{Counter, Gauge, Histogram};
use millstream_core::plan::{Edge, Plan, StageId, StageLabel};
use millstream_core::time::earliest;
use millstream_core::{BoxError, Clock, ErrorKind, JobError, Layout, Span, Subtask, Timestamp, lock};
use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::task::Waker;

/// One subtask of one stage, in one attempt.
#[derive(Clone)]
pub struct StageContext(Rc<Inner>);

struct Inner {
    worker: Rc<WorkerContext>,
    stage: StageId,
    subtask: Subtask,
    is_dormant: bool,
    awaits_snapshot: Cell<bool>,
    start: Cell<SourceStart>,
    side: Side,
    meter: Meter,
    /// For what the subtask saves other than keyed state.
    round_trip: RefCell<RoundTrip>,
    /// Each background task holds a clone until its result is taken.
    background_tasks: Arc<()>,
}

/// How far a source is with [`StageContext::checkpoint_before_reading`].
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum SourceStart {
    /// A restart would begin at the same place, so it may read.
    #[default]
    Safe,
    /// No checkpoint holds the start yet.
    Unsaved,
    /// This checkpoint and all later ones hold it, but none is durable yet.
    SavedFrom(CheckpointId),
}

impl StageContext {
    pub(crate) fn new(worker: Rc<WorkerContext>, stage: StageId, side: Side) -> StageContext {
        let is_single = side == Side::Main && worker.job.plan.stage(stage).is_single;
        let subtask = if is_single { Subtask { index: 0, count: 1 } } else { worker.subtask };
        let is_dormant = is_single && worker.subtask.index > 0;
        let (awaits_snapshot, start, meter, round_trip, background_tasks) = Default::default();
        StageContext(Rc::new(Inner {
            worker,
            stage,
            subtask,
            is_dormant,
            awaits_snapshot,
            start,
            side,
            meter,
            round_trip,
            background_tasks,
        }))
    }

    /// Which subtask this is, among those of all processes.
    pub fn subtask(&self) -> Subtask {
        self.0.subtask
    }

    /// Whether the simulator runs the job. It cannot wait for other threads, so a stage that uses one must.
    pub fn is_simulated(&self) -> bool {
        self.job().settings.is_simulated
    }

    /// Which process of a cluster this is, and of how many. A job on one machine is process 0 of 1.
    pub fn process(&self) -> Subtask {
        self.job().layout.process()
    }

    /// The stage's name, file and line.
    pub fn label(&self) -> &StageLabel {
        &self.job().plan.stage(self.0.stage).label
    }

    /// The name under which checkpoints hold the stage's state. No other stage of the job has it.
    pub fn uid(&self) -> &str {
        &self.job().plan.stage(self.0.stage).uid
    }

    /// The layout of the stage's state.
    #[doc(hidden)]
    pub fn state_layout(&self) -> &str {
        self.job().plan.stage(self.0.stage).state.as_ref().map_or("", |state| &state.layout)
    }

    /// The stage's inputs, in order.
    #[doc(hidden)]
    pub fn inputs(&self) -> &[Edge] {
        &self.job().plan.stage(self.0.stage).inputs
    }

    /// The run that this subtask belongs to.
    pub fn attempt(&self) -> &Attempt {
        &self.job().attempt
    }

    /// The processing-time clock.
    pub fn clock(&self) -> &Clock {
        &self.job().settings.clock
    }

    /// The processing time.
    pub fn now(&self) -> Timestamp {
        self.clock().now()
    }

    /// For how long this subtask's task has been unable to take input so far.
    #[doc(hidden)]
    pub fn time_back_pressured(&self) -> Span {
        self.0.worker.back_pressured.get()
    }

    /// Makes the worker step this subtask again. It can be cloned and called from any thread.
    pub fn waker(&self) -> &Waker {
        self.0.worker.waker()
    }

    /// Makes the worker step this subtask once the clock is past `time`. Unlike an alarm, it works while the chain is
    /// full and after the input has ended. It lasts until the next step, so ask again in each `resume`.
    pub fn wake_after(&self, time: Timestamp) {
        let wake_up = &self.0.worker.wake_up;
        wake_up.set(earliest(wake_up.get(), Some(time)));
    }

    /// Asks for a checkpoint as soon as none is under way. It does nothing in a job that takes no checkpoints.
    pub fn request_checkpoint(&self) {
        self.job().reports.request_checkpoint();
    }

    /// For a source that has just chosen a start that a restart would not find again, such as "the present end": asks
    /// for a checkpoint, and reads nothing until one is complete. It does nothing in a job that takes none.
    pub fn checkpoint_before_reading(&self) {
        // Batch mode starts afresh after a crash, and has then committed nothing.
        if self.attempt().checkpointing && self.settings().batch_memory.is_none() {
            self.0.start.set(SourceStart::Unsaved);
            self.request_checkpoint();
        }
    }

    /// Whether the attempt has failed or been cancelled, so that whatever waits should give up.
    pub fn is_failing(&self) -> bool {
        self.job().has_failed()
    }

    /// It is set once the job has been asked to stop, so that a thread can cut its retries short.
    #[doc(hidden)]
    pub fn stop_flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.job().is_stopping)
    }

    /// Reports a problem that does not stop the job to its observer.
    pub fn warn(&self, text: impl std::fmt::Display) {
        self.0.worker.services.warn(format!("{}: {text}", self.label()));
    }

    /// This subtask's counter of that name. A name has lower-case letters, digits and `_`; any other fails the job.
    pub fn counter(&self, name: &'static str) -> Counter {
        let counter = lock(&self.settings().instruments).counter(self.address(name));
        self.or_refuse(counter)
    }

    /// This subtask's gauge of that name.
    pub fn gauge(&self, name: &'static str) -> Gauge {
        let gauge = lock(&self.settings().instruments).gauge(self.address(name));
        self.or_refuse(gauge)
    }

    /// This subtask's histogram of that name. The first call sets the upper bounds of its buckets, which must rise.
    pub fn histogram(&self, name: &'static str, bounds: &[f64]) -> Histogram {
        let histogram = lock(&self.settings().instruments).histogram(self.address(name), bounds);
        self.or_refuse(histogram)
    }

    /// The count of records that this subtask has put aside as bad.
    pub fn dead_letters(&self) -> Counter {
        self.meter().dead_letters.get_or_init(Counter::default).clone()
    }

    fn address(&self, name: &'static str) -> (&'static str, usize, usize) {
        (name, self.0.stage.0, self.0.subtask.index)
    }

    fn or_refuse<T: Default>(&self, instrument: Result<T, String>) -> T {
        instrument.map_err(|cause| self.fail(millstream_core::Permanent(cause.into()).into())).unwrap_or_default()
    }

    /// The one value of type `T` that the subtasks of this stage share in this process and attempt.
    pub fn shared<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.job().shared(Some(self.0.stage), 0, T::default)
    }

    /// Runs `call`, and names this stage if it panics. Only [`records`](crate::chain::Operator::records) needs this.
    #[inline(always)]
    #[doc(hidden)]
    pub fn blaming<R>(&self, call: impl FnOnce() -> R) -> R {
        let blame = self.blame_for_panics();
        let result = call();
        blame.release();
        result
    }

    #[doc(hidden)]
    pub fn stage(&self) -> StageId {
        self.0.stage
    }

    #[doc(hidden)]
    pub fn worker(&self) -> &Rc<WorkerContext> {
        &self.0.worker
    }

    pub(crate) fn side(&self) -> Side {
        self.0.side
    }

    #[doc(hidden)]
    pub fn meter(&self) -> &Meter {
        &self.0.meter
    }

    /// Whether the step under way is timed stage by stage.
    #[inline]
    pub(crate) fn is_timed(&self) -> bool {
        self.0.worker.stopwatch.is_running()
    }

    /// Runs `call` on this stage's time. It is too slow for each record of a step that is not timed.
    #[inline(always)]
    pub(crate) fn timing<R>(&self, call: impl FnOnce() -> R) -> R {
        self.enter();
        let result = call();
        self.leave();
        result
    }

    #[inline(never)]
    pub(crate) fn enter(&self) {
        if self.is_timed() {
            self.0.worker.stopwatch.enter(self.0.stage);
        }
    }

    /// Returns whether the step is timed.
    #[inline(never)]
    pub(crate) fn leave(&self) -> bool {
        self.is_timed().then(|| self.0.worker.stopwatch.leave()).is_some()
    }

    pub(crate) fn job(&self) -> &JobContext {
        &self.0.worker.job
    }

    #[doc(hidden)]
    pub fn plan(&self) -> &Plan {
        &self.job().plan
    }

    #[doc(hidden)]
    pub fn settings(&self) -> &TaskSettings {
        &self.job().settings
    }

    #[doc(hidden)]
    pub fn layout(&self) -> &Layout {
        &self.job().layout
    }

    #[doc(hidden)]
    pub fn run_mode(&self) -> RunMode {
        self.job().mode
    }

    /// The queue to the checkpoint coordinator.
    #[doc(hidden)]
    pub fn reports(&self) -> &Reports {
        &self.job().reports
    }

    /// The one value of type `T` that all stages share in this process and attempt.
    #[doc(hidden)]
    pub fn shared_in_job<T: Send + Sync + 'static>(&self, make: impl FnOnce() -> T) -> Arc<T> {
        self.job().shared(None, 0, make)
    }

    /// The stage runs at parallelism 1 and on another worker, so here it only passes signals on.
    pub(crate) fn is_dormant(&self) -> bool {
        self.0.is_dormant
    }

    pub(crate) fn round_trip(&self) -> &RefCell<RoundTrip> {
        &self.0.round_trip
    }

    pub(crate) fn count_background_task(&self) -> Arc<()> {
        Arc::clone(&self.0.background_tasks)
    }

    #[doc(hidden)]
    pub fn has_background_tasks(&self) -> bool {
        Arc::strong_count(&self.0.background_tasks) > 1
    }

    #[doc(hidden)]
    pub fn source_start(&self) -> &Cell<SourceStart> {
        &self.0.start
    }

    pub(crate) fn awaits_snapshot(&self) -> bool {
        self.0.awaits_snapshot.get()
    }

    pub(crate) fn set_awaits_snapshot(&self, awaits: bool) {
        self.0.awaits_snapshot.set(awaits);
    }

    /// An operator of this stage has paused, filled up or failed.
    #[cold]
    pub(crate) fn note_stall(&self) {
        self.0.worker.stalls.set(self.0.worker.stalls.get().wrapping_add(1));
    }

    #[cold]
    #[doc(hidden)]
    pub fn fail(&self, cause: BoxError) {
        self.fail_as(ErrorKind::Failed, cause);
    }

    pub(crate) fn fail_as(&self, kind: ErrorKind, cause: BoxError) {
        self.0.worker.services.fail(JobError::new(kind, cause).in_stage(Some(self.label().clone())));
    }

    #[inline(always)]
    pub(crate) fn blame_for_panics(&self) -> Blame<'_> {
        Blame(self)
    }

    /// Runs a call of this stage, and turns its error or panic into the job's failure.
    pub(crate) fn guard<R>(&self, call: impl FnOnce() -> millstream_core::Result<R>) -> Option<R> {
        self.0.worker.catch_panic(|| self.blaming(call))?.map_err(|error| self.fail(error)).ok()
    }
}

impl Checked for StageContext {
    fn allows_lossy_serde(&self) -> bool {
        self.settings().allows_lossy_serde
    }

    fn warn_once(&self, field: Option<&'static str>, text: String) {
        #[derive(Default)]
        struct Warned(Mutex<HashSet<Option<&'static str>>>);

        if lock(&self.shared::<Warned>().0).insert(field) {
            self.warn(text);
        }
    }
}

/// Names the stage if a panic unwinds through it, and costs nothing otherwise. The innermost stage is named.
pub(crate) struct Blame<'a>(&'a StageContext);

impl Blame<'_> {
    #[inline(always)]
    pub fn release(self) {
        std::mem::forget(self);
    }
}

impl Drop for Blame<'_> {
    #[cold]
    fn drop(&mut self) {
        let Inner { worker, stage, .. } = &*self.0.0;
        worker.blamed.set(worker.blamed.get().or(Some(*stage)));
    }
}
