//! A host with no threads: the caller steps every worker, which makes a run repeatable.

use super::worker::Worker;
use super::{Control, Pipeline, Step};
use crate::chain::StageStats;
use crate::checkpoint::{Attempt, Coordinator, Restored};
use crate::execution::{Execution, Milestone};
use crate::{ErrorKind, JobError, Settings, Timestamp};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};

/// Remembers that its waker was called.
#[derive(Default)]
pub(crate) struct WakeFlag(Arc<Flag>);

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Release);
    }
}

impl WakeFlag {
    pub fn waker(&self) -> Waker {
        Arc::clone(&self.0).into()
    }

    pub fn take(&self) -> bool {
        self.0.0.swap(false, Ordering::AcqRel)
    }
}

/// Stands in for a thread. It runs only when a real one would, so that a lost wake-up shows here too.
struct Actor {
    flag: WakeFlag,
    last: Step,
}

impl Actor {
    fn new() -> Actor {
        Actor { flag: WakeFlag::default(), last: Step::Moved }
    }

    fn run_if_awake(&mut self, now: Timestamp, step: impl FnOnce() -> Step) -> bool {
        let is_awake = match self.last {
            Step::Moved => true,
            Step::Idle { until } => self.flag.take() || until.is_some_and(|time| time < now),
            Step::Done => false,
        };
        if is_awake {
            self.last = step();
        }
        is_awake
    }
}

/// A job that runs only when it is stepped. Dropping it cancels the job.
pub struct SteppedJob {
    execution: Arc<Execution>,
    control: Control,
    workers: Vec<(Actor, Worker)>,
    coordinator: (Actor, Coordinator),
}

impl SteppedJob {
    /// Sets the job up, and runs none of it yet.
    pub fn new(pipeline: &Pipeline, settings: &Settings) -> Result<SteppedJob, JobError> {
        settings.check().map_err(|cause| JobError::new(ErrorKind::Refused, cause))?;
        let (control, own_actor) = (Control::default(), Actor::new());
        control.listen(&own_actor.flag.waker());
        let actors: Vec<Actor> = (0..settings.parallelism).map(|_| Actor::new()).collect();
        let execution = Arc::new(Execution::new(
            Arc::clone(pipeline.plan()),
            settings.clone(),
            Attempt::default(),
            Restored::default(),
            actors.iter().map(|actor| actor.flag.waker()).collect(),
            own_actor.flag.waker(),
        ));
        let worker = |(index, actor)| (actor, Worker::new(Arc::clone(&execution), index, pipeline.clone()));
        let workers = actors.into_iter().enumerate().map(worker).collect();
        let coordinator = (own_actor, Coordinator::new(Arc::clone(&execution), control.clone()));
        Ok(SteppedJob { execution, control, workers, coordinator })
    }

    /// Drains or cancels the job, at its next steps.
    pub fn control(&self) -> &Control {
        &self.control
    }

    /// Steps the coordinator and each worker that has something to do, and returns whether any had.
    pub fn step(&mut self) -> bool {
        let now = self.execution.settings.clock.now();
        let (actor, coordinator) = &mut self.coordinator;
        let ran = actor.run_if_awake(now, || coordinator.step());
        self.workers.iter_mut().fold(ran, |ran, (actor, worker)| actor.run_if_awake(now, || worker.step()) | ran)
    }

    /// Steps until nothing more happens without new input or a later clock, and returns the job's failure if any.
    pub fn settle(&mut self) -> Result<(), JobError> {
        while self.step() {}
        self.execution.failure().map_or(Ok(()), Err)
    }

    /// Whether every operator has been closed.
    pub fn has_ended(&self) -> bool {
        self.execution.has_reached(Milestone::Closed)
    }

    /// What each stage of the plan holds and has dropped, over all its subtasks.
    pub fn stats(&mut self) -> Vec<StageStats> {
        let mut stats = self.execution.final_stats();
        self.workers.iter_mut().for_each(|(_, worker)| worker.stats(|stage, part| stats[stage.0] += part));
        stats
    }
}

impl Drop for SteppedJob {
    fn drop(&mut self) {
        self.control.cancel();
        while self.step() {}
    }
}
