//! Where the workers of one process leave their metrics, and where everyone else gets them.

mod holdups;
mod publisher;
mod sampler;
mod status;

pub(crate) use publisher::Publisher;
pub use sampler::Sampler;

use crate::Event;
use holdups::Holdups;
use millstream_core::checkpoint::CheckpointId;
use millstream_core::metrics::{
    Diagnosis, Failure, Instruments, JobMetrics, JobState, JobStatus, Resumption, Samples, SubtaskMetrics, TaskMetrics,
    describe,
};
use millstream_core::plan::Plan;
use millstream_core::{Clock, JobError, Span, Timestamp, lock};
use millstream_runtime::instruments::Probe;
use status::Status;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::task::Waker;
use std::time::{Duration, Instant};

/// Workers are asked at most this often, however many readers there are.
const ASK_EVERY: Duration = Duration::from_millis(50);
/// A worker that user code holds for longer is shown as it last was.
const ANSWER_WITHIN: Duration = Duration::from_millis(100);

/// The metrics of one run of a job. Clones share them, and they outlast the run.
#[derive(Clone, Default)]
pub struct Metrics(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// The number of the last request for metrics.
    request: AtomicU64,
    state: Mutex<State>,
    answered: Condvar,
    instruments: Arc<Mutex<Instruments>>,
}

#[derive(Default)]
struct State {
    /// All but what the workers tell.
    job: JobMetrics,
    status: Status,
    holdups: Holdups,
    clock: Option<Clock>,
    workers: BTreeMap<usize, WorkerReport>,
    samples: Vec<(Arc<Probe>, Samples)>,
    remote: BTreeMap<usize, JobMetrics>,
    asked_at: Option<Instant>,
}

struct WorkerReport {
    waker: Waker,
    /// The last request that it has answered, or the highest number once it has closed.
    answered: u64,
    probes: Vec<Arc<Probe>>,
    metrics: Arc<(Vec<SubtaskMetrics>, Vec<TaskMetrics>)>,
}

impl State {
    fn now(&self) -> Timestamp {
        self.clock.as_ref().map_or(0, Clock::now)
    }
}

impl Metrics {
    /// The metrics of this process. It asks the workers, unless that was done in the last 50 ms, and waits up to
    /// 100 ms for them.
    pub fn snapshot(&self) -> JobMetrics {
        let asked_at = self.state().asked_at.filter(|at| at.elapsed() < ASK_EVERY);
        if asked_at.is_none() {
            self.request();
        }
        let request = self.0.request.load(Ordering::Acquire);
        let is_awaited = |state: &mut State| state.workers.values().any(|report| report.answered < request);
        drop(self.0.answered.wait_timeout_while(self.state(), ANSWER_WITHIN, is_awaited));
        self.latest()
    }

    /// Like [`Metrics::snapshot`], merged with what the other processes of the job last sent.
    pub fn whole_job(&self) -> JobMetrics {
        self.with_remote(self.snapshot())
    }

    /// The job's state. It asks no worker.
    pub fn status(&self) -> JobStatus {
        self.state().status.shown().clone()
    }

    pub(crate) fn with_remote(&self, mut job: JobMetrics) -> JobMetrics {
        let remote = self.state().remote.clone();
        remote.values().for_each(|other| job.merge(other));
        job
    }

    /// Keeps the [`Metrics::snapshot`] of another process, until its next one or the next attempt.
    #[doc(hidden)]
    pub fn set_remote(&self, process: usize, snapshot: JobMetrics) {
        self.state().remote.insert(process, snapshot);
    }

    /// Asks each worker for its metrics, which it gives at its next step. It does not wait.
    #[doc(hidden)]
    pub fn request(&self) {
        self.0.request.fetch_add(1, Ordering::AcqRel);
        let mut state = self.state();
        state.asked_at = Some(Instant::now());
        state.workers.values().for_each(|report| report.waker.wake_by_ref());
    }

    /// The metrics of this process, as the workers last gave them.
    #[doc(hidden)]
    pub fn latest(&self) -> JobMetrics {
        let state = self.state();
        let mut job = state.job.clone();
        (job.taken_at, job.status) = (state.now(), state.status.shown().clone());
        let metrics = Vec::from_iter(state.workers.values().map(|report| Arc::clone(&report.metrics)));
        let samples = state.samples.iter().map(|(probe, samples)| ((probe.head, probe.subtask), samples.clone()));
        let mut samples = BTreeMap::from_iter(samples);
        let probes = state.workers.values().flat_map(|report| &report.probes).map(|probe| (probe.head, probe.subtask));
        let holdups = BTreeMap::from_iter(probes.filter_map(|task| Some((task, state.holdups.of(task.0, task.1)?))));
        drop(state);
        job.subtasks = metrics.iter().flat_map(|metrics| &metrics.0).cloned().collect();
        job.tasks = metrics.iter().flat_map(|metrics| &metrics.1).cloned().collect();
        for task in &mut job.tasks {
            task.task = job.stages.get(task.head).map_or(0, |head| head.task);
            task.samples = samples.remove(&(task.head, task.subtask));
            task.holdup = holdups.get(&(task.head, task.subtask)).copied();
        }
        job.custom = lock(self.instruments()).values();
        job.sort();
        job
    }

    /// Starts a round of the back-pressure monitor, if all workers of this process are running.
    #[doc(hidden)]
    pub fn sampler(&self) -> Option<Sampler> {
        let state = self.state();
        let is_running = |report: &WorkerReport| !report.probes.is_empty() && report.answered < u64::MAX;
        let probes = state.workers.values().flat_map(|report| report.probes.iter().cloned());
        (!state.workers.is_empty() && state.workers.values().all(is_running))
            .then(|| Sampler::new(self.clone(), probes.collect()))
    }

    /// Notes which tasks have not got on since the last call, which was this long ago.
    #[doc(hidden)]
    pub fn look_for_holdups(&self, since_last: Span) {
        let State { holdups, workers, job, .. } = &mut *self.state();
        let running = workers.values().filter(|report| report.answered < u64::MAX);
        holdups.look(running.flat_map(|report| &report.probes).map(Arc::as_ref), &job.stages, since_last);
    }

    pub(crate) fn longest_call(&self) -> Span {
        self.state().holdups.longest_call()
    }

    /// Says why the job is stuck, or that it is not. The event tells of a change.
    #[doc(hidden)]
    pub fn set_stuck(&self, cause: Option<String>) -> Option<Event> {
        self.change_status(|status, now| status.set_stuck(cause, now))
    }

    pub(crate) fn enter(&self, state: JobState, detail: Option<String>) -> Option<Event> {
        self.change_status(|status, now| status.enter(state, detail, now))
    }

    pub(crate) fn await_restart(&self, error: &JobError, due: Timestamp) -> Option<Event> {
        self.change_status(|status, now| {
            status.enter(JobState::Restarting, Some(error.to_string()), now);
            status.own.restarts_at = Some(due);
        })
    }

    fn change_status(&self, change: impl FnOnce(&mut Status, Timestamp)) -> Option<Event> {
        let mut state = self.state();
        let (before, now) = (state.status.shown().state, state.now());
        change(&mut state.status, now);
        let status = state.status.shown();
        (status.state != before).then(|| Event::StateChanged { before, status: status.clone() })
    }

    /// Replaces the diagnoses.
    #[doc(hidden)]
    pub fn set_diagnoses(&self, diagnoses: Vec<Diagnosis>) {
        self.state().job.diagnoses = diagnoses;
    }

    /// Counts checkpoints and restarts. The job's [`Observer`](crate::Observer) passes every event to this.
    #[doc(hidden)]
    pub fn record(&self, event: &Event) {
        let mut state = self.state();
        let now = state.now();
        let State { job, status, .. } = &mut *state;
        match event {
            Event::Waiting { whom, .. } => status.own.detail = Some(format!("it waits for {whom}")),
            Event::Restoring { id, report } => {
                job.resumed_from = Some(Resumption::new(id.0, report.location.clone()));
                status.own.detail = Some(format!("it reads checkpoint {id} at {}", report.location));
            }
            Event::CheckpointCompleted { id, bytes, duration } => {
                job.checkpoints_completed += 1;
                job.checkpoints_failed_in_a_row = 0;
                let checkpoint = job.checkpoint(id.0);
                (checkpoint.ended_at, checkpoint.duration, checkpoint.bytes) = (Some(now), Some(*duration), *bytes);
            }
            Event::CheckpointFailed { id, cause } => {
                job.checkpoints_failed += 1;
                job.checkpoints_failed_in_a_row += 1;
                let checkpoint = job.checkpoint(id.0);
                (checkpoint.ended_at, checkpoint.failure) = (Some(now), Some(cause.clone()));
            }
            Event::CheckpointDeclined { id, .. } => job.checkpoints.retain(|checkpoint| checkpoint.id != id.0),
            Event::Restarting { error, .. } => {
                job.restarts += 1;
                drop(state);
                self.record_failure(error);
            }
            _ => {}
        }
    }

    /// Keeps the error as the last failure.
    #[doc(hidden)]
    pub fn record_failure(&self, error: &JobError) {
        let mut state = self.state();
        state.job.last_failure = Some(Failure::new(state.now(), error.to_string()));
    }

    /// Shows the job's plan before its first attempt, which may be long in coming.
    #[doc(hidden)]
    pub fn begin_run(&self, plan: &Plan, parallelism: usize, clock: &Clock, takes_checkpoints: bool) {
        self.begin_attempt(plan, parallelism, clock);
        let mut state = self.state();
        state.status = Status::starting(state.now());
        (state.job.takes_checkpoints, state.job.resumed_from) = (takes_checkpoints, None);
    }

    /// Gives a final state to a run that was refused, or that had nothing to do.
    #[doc(hidden)]
    pub fn end_run(&self, error: Option<&JobError>) {
        if !self.status().state.has_ended() {
            self.enter(error.map_or(JobState::Finished, |_| JobState::Failed), error.map(JobError::to_string));
        }
    }

    pub(crate) fn begin_attempt(&self, plan: &Plan, parallelism: usize, clock: &Clock) {
        let mut state = self.state();
        if state.clock.replace(clock.clone()).is_none() {
            state.job.started_at = clock.now();
        }
        (state.job.stages, state.job.parallelism) = (describe(plan, parallelism), parallelism);
        state.job.checkpoints.retain(|checkpoint| checkpoint.ended_at.is_some());
        state.job.diagnoses.clear();
        (state.workers, state.samples, state.remote, state.holdups) = Default::default();
    }

    pub(crate) fn note_snapshot(&self, id: CheckpointId, start_delay: Span, alignment: Span) {
        let mut state = self.state();
        let checkpoint = state.job.checkpoint(id.0);
        checkpoint.start_delay = checkpoint.start_delay.max(start_delay);
        checkpoint.alignment = checkpoint.alignment.max(alignment);
    }

    pub(crate) fn instruments(&self) -> &Arc<Mutex<Instruments>> {
        &self.0.instruments
    }

    /// Samples of an attempt that is over are dropped.
    fn keep_samples(&self, mut samples: Vec<(Arc<Probe>, Samples)>) {
        let mut state = self.state();
        samples.retain(|(probe, _)| {
            state
                .workers
                .get(&probe.subtask)
                .is_some_and(|report| report.probes.iter().any(|own| Arc::ptr_eq(own, probe)))
        });
        state.samples = samples;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Metrics")
    }
}
