//! The local host: a thread for each worker, which parks when it has nothing to do.

use super::restarts::Restarts;
use super::spin_wait::SpinWait;
use super::takeover::Takeover;
use super::worker::Worker;
use super::{Outcome, Pipeline};
use crate::Settings;
use crate::control::{Control, Step};
use crate::coordinator::{Claim, Coordinator, Start};
use crate::execution::{Execution, Milestone};
use crossbeam_utils::sync::{Parker, Unparker};
use millstream_core::time::{millis, seconds};
use millstream_core::{CannotReplay, Clock, ErrorKind, JobError, Span};
use millstream_runtime::context::JobServices;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// A chain is a nest of calls, with large frames in a debug build. Only the pages that are touched cost memory.
pub(crate) const WORKER_STACK_BYTES: usize = 32 << 20;

/// The least time that a failed attempt gives a worker which is in user code.
pub(crate) const CLOSING_TIME: Span = seconds(3);

struct Unpark(Unparker);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.unpark();
    }
}

pub(crate) fn waker_of(parker: &Parker) -> Waker {
    Arc::new(Unpark(parker.unparker().clone())).into()
}

pub(crate) fn step_until_done(parker: &Parker, clock: &Clock, mut step: impl FnMut() -> Step) {
    let mut spin_wait = SpinWait::default();
    loop {
        match step() {
            Step::Moved => spin_wait.note_work(),
            Step::Idle { .. } if spin_wait.keeps_polling(Instant::now()) => std::hint::spin_loop(),
            Step::Idle { until } => {
                match until.and_then(|time| clock.wait_to_pass(time)) {
                    Some(wait) => parker.park_timeout(wait),
                    None => parker.park(),
                }
                spin_wait.wake(Instant::now());
            }
            Step::Done => return,
        }
    }
}

/// Runs a job to its end. With checkpoints, it resumes from the latest, and restarts after a failure that may pass.
/// The calling thread coordinates.
pub fn run(pipeline: &Pipeline, settings: &Settings, control: &Control) -> Outcome {
    let mut takeover = match Takeover::new(pipeline, settings, settings.parallelism) {
        Ok(takeover) => takeover,
        Err(refusal) => return Outcome::without_running(Err(refusal)),
    };
    let (parker, clock, mut restarts) = (Parker::new(), &settings.clock, Restarts::default());
    control.listen(&waker_of(&parker));
    clock.wake_on_jumps(&waker_of(&parker));
    let is_unwanted = || control.is_unwanted();
    let mut last_failure: Option<JobError> = None;
    loop {
        let started = clock.now();
        settings.enter_attempt();
        let mut has_stuck_worker = false;
        let outcome = takeover.run(|start| attempt(pipeline, settings, control, start, &parker, &mut has_stuck_worker));
        let mut outcome = outcome.unwrap_or_else(|error| Outcome::without_running(Err(error)));
        if has_stuck_worker {
            return outcome;
        }
        if let Some((mut cause, error)) = last_failure.take().zip(outcome.result.as_ref().err())
            && error.cause().is::<CannotReplay>()
        {
            cause.add_later(error.clone());
            outcome.result = Err(cause);
            return outcome;
        }
        let failure = outcome.result.as_ref().err().zip(settings.checkpoints.as_ref()).filter(|_| !is_unwanted());
        let restart = failure.and_then(|(error, config)| restarts.after(error, millis(clock.now() - started), config));
        let Some((delay, event)) = restart else { return outcome };
        let due = clock.now().saturating_add(delay.as_millis());
        settings.observer.tell(event);
        last_failure = outcome.result.clone().err();
        let change = last_failure.as_ref().and_then(|error| settings.metrics.await_restart(error, due));
        change.into_iter().for_each(|change| settings.observer.tell(change));
        let wait =
            || if clock.now() >= due || is_unwanted() { Step::Done } else { Step::Idle { until: Some(due - 1) } };
        step_until_done(&parker, clock, wait);
        if is_unwanted() {
            return outcome;
        }
    }
}

fn attempt(
    pipeline: &Pipeline,
    settings: &Settings,
    control: &Control,
    mut start: Start,
    own_parker: &Parker,
    has_stuck_worker: &mut bool,
) -> (Outcome, Claim) {
    let parkers: Vec<Parker> = (0..settings.parallelism).map(|_| Parker::new()).collect();
    let job =
        start.job_context(pipeline.plan(), settings, parkers.iter().map(waker_of).collect(), waker_of(own_parker));
    let execution = Arc::new(Execution::new(job, settings, start.awaits_claim()));
    let mut coordinator = Coordinator::new(Arc::clone(&execution), control.clone(), start.scheduler);
    let mut threads = Vec::new();
    for (index, parker) in parkers.into_iter().enumerate() {
        settings.clock.wake_on_jumps(&execution.job.wakers[index]);
        let (shared, pipeline, clock) = (Arc::clone(&execution), pipeline.clone(), settings.clock.clone());
        let thread = std::thread::Builder::new().name(format!("worker-{index}")).stack_size(WORKER_STACK_BYTES);
        let spawned = thread.spawn(move || {
            let mut worker = Worker::new(shared, index, pipeline);
            step_until_done(&parker, &clock, || worker.step());
        });
        match spawned {
            Ok(thread) => threads.push(thread),
            Err(error) => {
                execution.fail(JobError::new(ErrorKind::Failed, format!("cannot start worker {index}: {error}")));
                execution.arrive(Milestone::Closed);
            }
        }
    }
    // The workers would wait for ever on a coordinator that a storage or an observer had brought down.
    let step = || match catch_unwind(AssertUnwindSafe(|| coordinator.step())) {
        Ok(_) if execution.has_failed() => Step::Done,
        Ok(step) => step,
        Err(panic) => {
            execution.fail(JobError::from_panic(&*panic));
            Step::Done
        }
    };
    step_until_done(own_parker, &settings.clock, step);
    *has_stuck_worker = !await_closing(&execution, control, own_parker, &threads);
    if !*has_stuck_worker {
        threads.into_iter().for_each(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
    }
    (Outcome::of(&execution, &coordinator), coordinator.claim())
}

/// Waits for the workers of an attempt that is over, unless one is stuck in a call. Nothing can end its thread, and it
/// may hold what a restart would need, so the run then ends without it.
fn await_closing(execution: &Execution, control: &Control, parker: &Parker, threads: &[JoinHandle<()>]) -> bool {
    let (settings, ended_at) = (&execution.settings, Instant::now());
    while !execution.has_reached(Milestone::Closed) && !threads.iter().all(JoinHandle::is_finished) {
        let patience = if control.is_cancelled() { CLOSING_TIME } else { settings.stuck_after.max(CLOSING_TIME) };
        if Span::from(ended_at.elapsed()) >= CLOSING_TIME && settings.metrics.longest_call() >= patience {
            let culprit = settings.metrics.latest().explain_holdup(patience).unwrap_or_default();
            execution.fail(JobError::new(ErrorKind::Failed, format!("{culprit}, so the run ends without it")));
            return false;
        }
        parker.park_timeout(Duration::from_millis(100));
    }
    true
}
