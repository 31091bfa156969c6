//! What an operator or a connector can ask of the worker that runs it. It stays on that worker's thread.

use crate::checkpoint::codec::RoundTrip;
use crate::checkpoint::{Attempt, CheckpointId};
use crate::execution::Execution;
use crate::metrics::{Counter, Gauge, Histogram, Meter, Side, Stopwatch};
use crate::plan::{Edge, StageId, StageLabel};
use crate::{BoxError, Budget, Clock, ErrorKind, JobError, Span, Timestamp};
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

/// One of the parallel instances of a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Subtask {
    /// Its number, from 0.
    pub index: usize,
    /// How many there are.
    pub count: usize,
}

pub(crate) struct WorkerContext {
    pub execution: Arc<Execution>,
    pub subtask: Subtask,
    /// Its place among the workers of this process.
    pub place: usize,
    /// The budget of the task that is being stepped.
    pub budget: Cell<usize>,
    /// How long that task has had no room so far.
    pub back_pressured: Cell<Span>,
    /// The earliest wake-up that the task being stepped has asked for.
    pub wake_up: Cell<Option<Timestamp>>,
    /// Rises whenever an operator of this worker runs out of room.
    pub stalls: Cell<u32>,
    pub stopwatch: Stopwatch,
    blamed: Cell<Option<StageId>>,
}

impl WorkerContext {
    pub fn new(execution: Arc<Execution>, index: usize) -> Rc<WorkerContext> {
        let subtask = Subtask { index, count: execution.layout.all_workers() };
        Rc::new(WorkerContext {
            place: index - execution.layout.own_workers().start,
            execution,
            subtask,
            budget: Cell::new(1),
            back_pressured: Cell::default(),
            wake_up: Cell::default(),
            stalls: Cell::new(0),
            stopwatch: Stopwatch::default(),
            blamed: Cell::new(None),
        })
    }

    pub fn waker(&self) -> &Waker {
        &self.execution.wakers[self.place]
    }

    /// Runs `work`, and turns a panic into the job's failure.
    pub fn catch_panic<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        let report = |payload: Box<dyn std::any::Any + Send>| {
            let stage = self.blamed.take().map(|stage| self.execution.plan.stage(stage).label.clone());
            self.execution.fail(JobError::from_panic(&*payload).in_stage(stage));
        };
        catch_unwind(AssertUnwindSafe(work)).map_err(report).ok()
    }
}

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
    /// Each errand holds a clone until its result is taken.
    errands: Arc<()>,
}

/// How far a source is with [`StageContext::checkpoint_before_reading`].
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum SourceStart {
    /// A restart would begin at the same place, so it may read.
    #[default]
    Safe,
    Unsaved,
    /// This checkpoint and all later ones hold it, but none is durable yet.
    SavedFrom(CheckpointId),
}

impl StageContext {
    pub(crate) fn new(worker: Rc<WorkerContext>, stage: StageId, side: Side) -> StageContext {
        let is_single = side == Side::Main && worker.execution.plan.stage(stage).is_single;
        let subtask = if is_single { Subtask { index: 0, count: 1 } } else { worker.subtask };
        let is_dormant = is_single && worker.subtask.index > 0;
        let (awaits_snapshot, start, meter, round_trip, errands) = Default::default();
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
            errands,
        }))
    }

    /// Which subtask this is, among those of all processes.
    pub fn subtask(&self) -> Subtask {
        self.0.subtask
    }

    /// Whether the simulator runs the job. It cannot wait for other threads, so a stage that uses one must.
    pub fn is_simulated(&self) -> bool {
        self.execution().settings.is_simulated
    }

    /// Which process of a cluster this is, and of how many. A job on one machine is process 0 of 1.
    pub fn process(&self) -> Subtask {
        self.execution().layout.process()
    }

    /// The stage's name, file and line.
    pub fn label(&self) -> &StageLabel {
        &self.execution().plan.stage(self.0.stage).label
    }

    /// The name under which checkpoints hold the stage's state. No other stage of the job has it.
    pub fn uid(&self) -> &str {
        &self.execution().plan.stage(self.0.stage).uid
    }

    /// The stage's inputs, in order.
    #[doc(hidden)]
    pub fn inputs(&self) -> &[Edge] {
        &self.execution().plan.stage(self.0.stage).inputs
    }

    /// The run that this subtask belongs to.
    pub fn attempt(&self) -> &Attempt {
        &self.execution().attempt
    }

    /// The processing-time clock.
    pub fn clock(&self) -> &Clock {
        &self.execution().settings.clock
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
        wake_up.set(crate::chain::earliest(wake_up.get(), Some(time)));
    }

    /// How many items a loop may handle before it lets the rest of the worker run.
    pub fn budget(&self) -> Budget {
        Budget::new(&self.0.worker)
    }

    /// Asks for a checkpoint as soon as none is under way. It does nothing in a job that takes no checkpoints.
    pub fn request_checkpoint(&self) {
        self.execution().reports.request_checkpoint();
    }

    /// For a source that has just settled on a start that a restart would not find again, such as "the present end":
    /// asks for a checkpoint, and reads nothing until one is complete. It does nothing in a job that takes none.
    pub fn checkpoint_before_reading(&self) {
        if self.attempt().checkpointing {
            self.0.start.set(SourceStart::Unsaved);
            self.request_checkpoint();
        }
    }

    /// Whether the attempt has failed or been cancelled, so that whatever waits should give up.
    pub fn is_failing(&self) -> bool {
        self.execution().has_failed()
    }

    /// Tells the job's observer of something amiss that does not stop the job.
    pub fn warn(&self, text: impl std::fmt::Display) {
        self.execution().settings.observer.tell(crate::Event::Warning(format!("{}: {text}", self.label())));
    }

    /// This subtask's counter of that name. A name has lower-case letters, digits and `_`; any other fails the job.
    pub fn counter(&self, name: &'static str) -> Counter {
        let counter = self.execution().settings.metrics.instruments().counter(self.address(name));
        self.or_refuse(counter)
    }

    /// This subtask's gauge of that name.
    pub fn gauge(&self, name: &'static str) -> Gauge {
        let gauge = self.execution().settings.metrics.instruments().gauge(self.address(name));
        self.or_refuse(gauge)
    }

    /// This subtask's histogram of that name. The first call sets the upper bounds of its buckets, which must rise.
    pub fn histogram(&self, name: &'static str, bounds: &[f64]) -> Histogram {
        let histogram = self.execution().settings.metrics.instruments().histogram(self.address(name), bounds);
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
        instrument.map_err(|cause| self.fail(crate::Permanent(cause.into()).into())).unwrap_or_default()
    }

    /// The one value of type `T` that the subtasks of this stage share in this process and attempt.
    pub fn shared<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.execution().shared(self.0.stage, 0, T::default)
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

    pub(crate) fn stage(&self) -> StageId {
        self.0.stage
    }

    pub(crate) fn worker(&self) -> &WorkerContext {
        &self.0.worker
    }

    pub(crate) fn side(&self) -> Side {
        self.0.side
    }

    pub(crate) fn meter(&self) -> &Meter {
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

    pub(crate) fn execution(&self) -> &Arc<Execution> {
        &self.0.worker.execution
    }

    /// The stage runs at parallelism 1 and on another worker, so here it only passes signals on.
    pub(crate) fn is_dormant(&self) -> bool {
        self.0.is_dormant
    }

    pub(crate) fn is_rehearsal(&self) -> bool {
        self.execution().is_rehearsal
    }

    pub(crate) fn round_trip(&self) -> &RefCell<RoundTrip> {
        &self.0.round_trip
    }

    pub(crate) fn count_errand(&self) -> Arc<()> {
        Arc::clone(&self.0.errands)
    }

    pub(crate) fn has_errands(&self) -> bool {
        Arc::strong_count(&self.0.errands) > 1
    }

    pub(crate) fn source_start(&self) -> &Cell<SourceStart> {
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
    pub(crate) fn fail(&self, cause: BoxError) {
        self.fail_as(ErrorKind::Failed, cause);
    }

    pub(crate) fn fail_as(&self, kind: ErrorKind, cause: BoxError) {
        self.execution().fail(JobError::new(kind, cause).in_stage(Some(self.label().clone())));
    }

    #[inline(always)]
    pub(crate) fn blame_for_panics(&self) -> Blame<'_> {
        Blame(self)
    }

    /// Runs a call of this stage, and turns its error or panic into the job's failure.
    pub(crate) fn guard<R>(&self, call: impl FnOnce() -> crate::Result<R>) -> Option<R> {
        self.0.worker.catch_panic(|| self.blaming(call))?.map_err(|error| self.fail(error)).ok()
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
