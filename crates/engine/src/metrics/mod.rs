//! Where the workers of one process leave their metrics, and where everyone else gets them.

mod sampler;

pub use sampler::Sampler;

use crate::Event;
use millstream_core::checkpoint::CheckpointId;
use millstream_core::metrics::{
    Diagnosis, Failure, Instruments, JobMetrics, Samples, SubtaskMetrics, TaskMetrics, describe,
};
use millstream_core::plan::Plan;
use millstream_core::{Clock, JobError, Span, lock};
use millstream_runtime::context::JobContext;
use millstream_runtime::context::WorkerContext;
use millstream_runtime::instruments::Probe;
use millstream_runtime::task::Task;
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
/// Measuring state must be earned by a pause so many times as long.
const PAUSE_PER_MEASURING: u32 = 200;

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
    fn now(&self) -> millstream_core::Timestamp {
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
        let mut job = self.snapshot();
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
        job.taken_at = state.now();
        let metrics = Vec::from_iter(state.workers.values().map(|report| Arc::clone(&report.metrics)));
        let samples = state.samples.iter().map(|(probe, samples)| ((probe.head, probe.subtask), samples.clone()));
        let mut samples = BTreeMap::from_iter(samples);
        drop(state);
        job.subtasks = metrics.iter().flat_map(|metrics| &metrics.0).cloned().collect();
        job.tasks = metrics.iter().flat_map(|metrics| &metrics.1).cloned().collect();
        for task in &mut job.tasks {
            task.task = job.stages.get(task.head).map_or(0, |head| head.task);
            task.samples = samples.remove(&(task.head, task.subtask));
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

    /// Replaces the diagnoses.
    #[doc(hidden)]
    pub fn set_diagnoses(&self, diagnoses: Vec<Diagnosis>) {
        self.state().job.diagnoses = diagnoses;
    }

    /// Counts checkpoints and restarts. The job's [`Observer`](crate::Observer) passes every event to this.
    #[doc(hidden)]
    pub fn record(&self, event: &Event) {
        let mut state = self.state();
        let (now, job) = (state.now(), &mut state.job);
        match event {
            Event::CheckpointCompleted { id, bytes, duration } => {
                job.checkpoints_completed += 1;
                let checkpoint = job.checkpoint(id.0);
                (checkpoint.ended_at, checkpoint.duration, checkpoint.bytes) = (Some(now), Some(*duration), *bytes);
            }
            Event::CheckpointFailed { id, cause } => {
                job.checkpoints_failed += 1;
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

    pub(crate) fn begin_attempt(&self, plan: &Plan, parallelism: usize, clock: &Clock) {
        let mut state = self.state();
        if state.clock.replace(clock.clone()).is_none() {
            state.job.started_at = clock.now();
        }
        (state.job.stages, state.job.parallelism) = (describe(plan, parallelism), parallelism);
        state.job.checkpoints.retain(|checkpoint| checkpoint.ended_at.is_some());
        state.job.diagnoses.clear();
        (state.workers, state.samples, state.remote) = Default::default();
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

/// A worker's side of the [`Metrics`].
pub(crate) struct Publisher {
    metrics: Metrics,
    index: usize,
    /// None until the first metrics are out.
    answered: Option<u64>,
    measures_at: Instant,
    last: Arc<(Vec<SubtaskMetrics>, Vec<TaskMetrics>)>,
}

impl Publisher {
    pub fn new(metrics: &Metrics, worker: &WorkerContext) -> Publisher {
        let (metrics, index) = (metrics.clone(), worker.subtask.index);
        let report =
            WorkerReport { waker: worker.waker().clone(), answered: 0, probes: Vec::new(), metrics: Arc::default() };
        metrics.state().workers.insert(index, report);
        Publisher { metrics, index, answered: None, measures_at: Instant::now(), last: Arc::default() }
    }

    /// Gives the metrics if they have been asked for. Looking is one load.
    #[inline]
    pub fn answer(&mut self, job: &JobContext, tasks: &mut [Task]) {
        let request = self.metrics.0.request.load(Ordering::Acquire);
        if self.answered != Some(request) {
            self.publish(job, tasks, request);
        }
    }

    /// Gives the metrics for the last time.
    pub fn close(&mut self, job: &JobContext, tasks: &mut [Task]) {
        self.publish(job, tasks, u64::MAX);
    }

    fn publish(&mut self, job: &JobContext, tasks: &mut [Task], request: u64) {
        let started = Instant::now();
        if started >= self.measures_at || request == u64::MAX || job.mode.is_stepped {
            for task in tasks.iter_mut() {
                task.measure();
            }
            self.measures_at = started + started.elapsed() * PAUSE_PER_MEASURING;
        }
        let now = job.settings.clock.now();
        let mut stages = BTreeMap::new();
        let own_tasks = Vec::from_iter(tasks.iter_mut().filter_map(|task| task.report_metrics(&mut stages, now)));
        let mut subtasks = Vec::from_iter(stages.into_values().map(|(subtask, _)| subtask));
        for (place, new) in subtasks.iter_mut().enumerate() {
            let old = self.last.0.get(place);
            new.watermark_since =
                old.filter(|old| old.watermark == new.watermark).map_or(now, |old| old.watermark_since);
            new.records_since = old.filter(|old| old.records_in == new.records_in).map_or(now, |old| old.records_since);
        }
        (self.answered, self.last) = (Some(request), Arc::new((subtasks, own_tasks)));
        if let Some(report) = self.metrics.state().workers.get_mut(&self.index) {
            report.probes = tasks.iter().map(|task| Arc::clone(task.probe())).collect();
            (report.answered, report.metrics) = (request, Arc::clone(&self.last));
        }
        self.metrics.0.answered.notify_all();
    }
}
