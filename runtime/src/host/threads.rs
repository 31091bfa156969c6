//! The local host: a thread for each worker, which parks when it has nothing to do.

use super::worker::Worker;
use super::{Control, Outcome, Pipeline, Step};
use crate::checkpoint::{Attempt, Coordinator, Restored};
use crate::execution::{Execution, Milestone};
use crate::{Clock, ErrorKind, JobError, Settings};
use crossbeam::sync::{Parker, Unparker};
use std::sync::Arc;
use std::task::{Wake, Waker};

/// A chain is a nest of calls, with large frames in a debug build. Only the pages that are touched cost memory.
const WORKER_STACK_BYTES: usize = 32 << 20;

struct Unpark(Unparker);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.unpark();
    }
}

fn waker_of(parker: &Parker) -> Waker {
    Arc::new(Unpark(parker.unparker().clone())).into()
}

fn step_until_done(parker: &Parker, clock: &Clock, mut step: impl FnMut() -> Step) {
    loop {
        match step() {
            Step::Moved => {}
            Step::Idle { until } => match until.and_then(|time| clock.wait_to_pass(time)) {
                Some(wait) => parker.park_timeout(wait),
                None => parker.park(),
            },
            Step::Done => return,
        }
    }
}

/// Runs a job to its end. The calling thread coordinates.
pub fn run(pipeline: &Pipeline, settings: &Settings, control: &Control) -> Outcome {
    if let Err(cause) = settings.check() {
        return Outcome { result: Err(JobError::new(ErrorKind::Refused, cause)), stats: Vec::new() };
    }
    let own_parker = Parker::new();
    let own_waker = waker_of(&own_parker);
    control.listen(&own_waker);
    settings.clock.wake_on_jumps(&own_waker);
    let parkers: Vec<Parker> = (0..settings.parallelism).map(|_| Parker::new()).collect();
    let execution = Arc::new(Execution::new(
        Arc::clone(pipeline.plan()),
        settings.clone(),
        Attempt::default(),
        Restored::default(),
        parkers.iter().map(waker_of).collect(),
        own_waker,
    ));
    std::thread::scope(|scope| {
        for (index, parker) in parkers.into_iter().enumerate() {
            let (shared, pipeline) = (Arc::clone(&execution), pipeline.clone());
            let thread = std::thread::Builder::new().name(format!("worker-{index}")).stack_size(WORKER_STACK_BYTES);
            let spawned = thread.spawn_scoped(scope, move || {
                let mut worker = Worker::new(shared, index, pipeline);
                step_until_done(&parker, &settings.clock, || worker.step());
            });
            if let Err(error) = spawned {
                execution.fail(JobError::new(ErrorKind::Failed, format!("cannot start worker {index}: {error}")));
                execution.arrive(Milestone::Closed);
            }
        }
        let mut coordinator = Coordinator::new(Arc::clone(&execution), control.clone());
        step_until_done(&own_parker, &settings.clock, || coordinator.step());
    });
    Outcome { result: execution.failure().map_or(Ok(()), Err), stats: execution.final_stats() }
}
