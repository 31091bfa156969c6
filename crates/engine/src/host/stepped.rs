//! A host with no threads: the caller steps every worker, which makes a run repeatable.

use super::takeover::Takeover;
use super::worker::Worker;
use super::{Outcome, Pipeline};
use crate::Settings;
use crate::control::{Control, Step};
use crate::coordinator::Coordinator;
use crate::execution::{Execution, Milestone};
use millstream_core::WakeFlag;
use millstream_core::metrics::StageStats;
use millstream_core::{ErrorKind, JobError, Timestamp};
use std::sync::Arc;

/// Remembers that its waker was called.
/// Stands in for a thread. It runs only when a real one would, so that a lost wake-up shows here too.
struct Actor {
    flag: WakeFlag,
    last: Step,
}

impl Actor {
    fn new() -> Actor {
        Actor { flag: WakeFlag::default(), last: Step::Moved }
    }

    fn is_awake(&mut self, now: Timestamp) -> bool {
        if let Step::Idle { until } = self.last
            && (self.flag.take() || until.is_some_and(|time| time < now))
        {
            self.last = Step::Moved;
        }
        self.last == Step::Moved
    }
}

/// A job that runs only when it is stepped. Dropping it cancels the job.
pub struct SteppedJob {
    execution: Arc<Execution>,
    control: Control,
    /// That of the coordinator, and then one for each worker.
    actors: Vec<Actor>,
    coordinator: Coordinator,
    workers: Vec<Worker>,
}

impl SteppedJob {
    /// Sets one attempt of the job up, and runs none of it yet. It refuses a job that has already finished.
    pub fn new(pipeline: &Pipeline, settings: &Settings) -> Result<SteppedJob, JobError> {
        Self::unless_finished(pipeline, settings)?
            .ok_or_else(|| JobError::new(ErrorKind::Refused, "the job has finished"))
    }

    /// Like [`SteppedJob::new`], but gives none if the checkpoint folder holds the end of the job.
    pub fn unless_finished(pipeline: &Pipeline, settings: &Settings) -> Result<Option<SteppedJob>, JobError> {
        let Some(mut start) = Takeover::new(pipeline, settings, settings.parallelism)?.begin()? else {
            return Ok(None);
        };
        let actors: Vec<Actor> = (0..=settings.parallelism).map(|_| Actor::new()).collect();
        let (control, own_waker) = (Control::default(), actors[0].flag.waker());
        control.listen(&own_waker);
        let wakers = actors[1..].iter().map(|actor| actor.flag.waker()).collect();
        let mut job = start.job_context(pipeline.plan(), settings, wakers, own_waker);
        job.mode.is_stepped = true;
        let execution = Arc::new(Execution::new(job, settings, start.awaits_claim()));
        let worker = |index| Worker::new(Arc::clone(&execution), index, pipeline.clone());
        let workers = (0..settings.parallelism).map(worker).collect();
        let coordinator = Coordinator::new(Arc::clone(&execution), control.clone(), start.scheduler);
        Ok(Some(SteppedJob { execution, control, actors, coordinator, workers }))
    }

    /// Stops, drains or cancels the job, at its next steps.
    pub fn control(&self) -> &Control {
        &self.control
    }

    /// Steps the coordinator and each worker that has something to do, and returns whether any had.
    pub fn step(&mut self) -> bool {
        (0..self.actors.len()).fold(false, |ran, actor| self.step_actor(actor) | ran)
    }

    /// The actors that have something to do. Actor 0 is the coordinator, and the others are the workers.
    pub fn awake_actors(&mut self) -> Vec<usize> {
        let now = self.execution.settings.clock.now();
        (0..self.actors.len()).filter(|&actor| self.actors[actor].is_awake(now)).collect()
    }

    /// Steps one actor if it has something to do, and returns whether it had.
    pub fn step_actor(&mut self, actor: usize) -> bool {
        let is_awake = self.actors[actor].is_awake(self.execution.settings.clock.now());
        if is_awake {
            self.actors[actor].last = match actor.checked_sub(1) {
                None => self.coordinator.step(),
                Some(worker) => self.workers[worker].step(),
            };
        }
        is_awake
    }

    /// Some actor that is idle has something to do once the clock is past this time.
    pub fn next_alarm(&self) -> Option<Timestamp> {
        self.actors.iter().filter_map(|actor| if let Step::Idle { until } = actor.last { until } else { None }).min()
    }

    /// Starts a checkpoint at the next steps, or as soon as none is under way.
    pub fn request_checkpoint(&self) {
        self.execution.job.reports.request_checkpoint();
    }

    /// How the attempt ended, once it has.
    pub fn outcome(&self) -> Option<Outcome> {
        self.actors
            .iter()
            .all(|actor| actor.last == Step::Done)
            .then(|| Outcome::of(&self.execution, &self.coordinator))
    }

    /// Ends the attempt as a crash does: no operator is closed. Their destructors do run, to free their memory.
    pub fn kill(mut self) {
        self.actors.clear();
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
        for worker in &mut self.workers {
            worker.stats(|stage, part| stats[stage.0] += part);
        }
        stats
    }
}

impl Drop for SteppedJob {
    fn drop(&mut self) {
        self.control.cancel();
        while self.step() {}
    }
}
