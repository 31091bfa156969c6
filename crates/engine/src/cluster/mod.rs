//! One process's part in a job that runs in several. A host supplies the threads and the network.
//!
//! Process 0 leads: it claims the checkpoint folder, coordinates, recovers the sinks and lists the splits. There is one
//! attempt. A failure anywhere ends it everywhere.

mod follower;
mod handler;
mod messages;
mod start_info;
mod worker;

pub use messages::Network;
pub use worker::{ClusterWorker, Pause, WorkerAssignment};

use crate::control::{Control, Step};
use crate::coordinator::{Coordinator, Recovery, Start};
use crate::execution::Execution;
use crate::host::takeover::Takeover;
use crate::host::threads::{CLOSING_TIME, step_until_done, waker_of};
use crate::host::{Outcome, Pipeline};
use crate::{Event, Settings};
use crossbeam_utils::sync::Parker;
use follower::Follower;
use handler::Received;
use messages::{ControlMessage, Sender};
use millstream_core::key_groups::KEY_GROUPS;
use millstream_core::plan::Plan;
use millstream_core::{ErrorKind, JobError, Layout, lock};
use start_info::StartInfo;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Waker;

/// One process's part in a job that runs in several. Process 0 leads, and a failure in any ends the job in all.
pub struct ClusterNode {
    plan: Arc<Plan>,
    settings: Settings,
    control: Control,
    layout: Layout,
    network: Arc<dyn Network>,
    peers: Sender,
    /// Set under the lock of `received`.
    execution: OnceLock<Arc<Execution>>,
    received: Mutex<Received>,
    /// The thread in [`ClusterNode::run`].
    runner: OnceLock<Waker>,
}

impl ClusterNode {
    /// Refuses what a run would, so that a host can do so before it waits for the other processes.
    pub fn check(pipeline: &Pipeline, settings: &Settings) -> Result<(), JobError> {
        Recovery::new(pipeline.plan(), settings).map(drop)
    }

    /// `settings.parallelism` must be what `layout` gives this process.
    pub fn new(
        pipeline: &Pipeline,
        settings: &Settings,
        control: &Control,
        layout: Layout,
        network: Arc<dyn Network>,
    ) -> Arc<ClusterNode> {
        Arc::new(ClusterNode {
            plan: Arc::clone(pipeline.plan()),
            settings: settings.clone(),
            control: control.clone(),
            peers: Sender { network: Arc::clone(&network), layout: layout.clone() },
            layout,
            network,
            execution: OnceLock::new(),
            received: Mutex::default(),
            runner: OnceLock::new(),
        })
    }

    /// Runs the job to its end. `wakers` wake this process's workers, and `assignment` hands each its work, unless the job
    /// does not start. After a failure it may return while a worker is stuck.
    pub fn run(
        self: &Arc<Self>,
        pipeline: &Pipeline,
        wakers: Vec<Waker>,
        mut assignment: impl FnMut(WorkerAssignment),
    ) -> Outcome {
        let parker = Parker::new();
        let runner = self.runner.get_or_init(|| waker_of(&parker));
        self.control.listen(runner);
        wakers.iter().chain([runner]).for_each(|waker| self.settings.clock.wake_on_jumps(waker));
        let run = || {
            let Some(mut start) = self.begin(pipeline, &parker)? else { return Ok(Outcome::without_running(Ok(()))) };
            let mut job = start.job_context(&self.plan, &self.settings, wakers, runner.clone());
            job.layout = self.layout.clone();
            let mut execution = Execution::new(job, &self.settings, start.awaits_claim());
            execution.peers = Some(Arc::new(self.peers.clone()));
            let execution = self.install(execution)?;
            for index in self.layout.own_workers() {
                assignment(WorkerAssignment {
                    node: Arc::clone(self),
                    execution: execution.clone(),
                    index,
                    pipeline: pipeline.clone(),
                });
            }
            Ok(if self.layout.leads() { self.lead(execution, start, &parker) } else { self.follow(execution, &parker) })
        };
        let outcome = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| Err(JobError::from_panic(&*panic)));
        outcome.unwrap_or_else(|error| {
            self.fail(error.clone());
            Outcome::without_running(Err(error))
        })
    }

    fn begin(&self, pipeline: &Pipeline, parker: &Parker) -> Result<Option<Start>, JobError> {
        if self.layout.all_workers() > KEY_GROUPS {
            let cause = format!("a job has at most {KEY_GROUPS} workers, but this has {}", self.layout.all_workers());
            return Err(JobError::new(ErrorKind::Refused, cause));
        }
        self.settings.enter_attempt();
        if self.layout.leads() {
            let start = Takeover::new(pipeline, &self.settings, self.layout.all_workers())?.begin()?;
            self.peers.send_to_all(ControlMessage::Start(start.as_ref().map(StartInfo::of)));
            return Ok(start);
        }
        let start_info = self.wait_for(parker, |received| received.start.take())?;
        if let (None, Some(config)) = (&start_info, &self.settings.checkpoints) {
            self.settings.observer.tell(Event::AlreadyFinished { folder: config.storage.locate("") });
        }
        start_info.map(|start_info| start_info.follow(&self.plan, &self.settings)).transpose()
    }

    fn lead(&self, execution: Arc<Execution>, start: Start, parker: &Parker) -> Outcome {
        let mut coordinator = Coordinator::new(Arc::clone(&execution), self.control.clone(), start.scheduler);
        self.drive(&execution, parker, || coordinator.step());
        let outcome = Outcome::of(&execution, &coordinator);
        if outcome.result.is_ok() {
            self.peers.send_to_all(ControlMessage::End {
                stats: outcome.stats.clone(),
                savepoint: outcome.savepoint.clone(),
            });
        }
        outcome
    }

    fn follow(&self, execution: Arc<Execution>, parker: &Parker) -> Outcome {
        let mut follower = Follower::new(Arc::clone(&execution), self.control.clone(), self.peers.clone());
        self.drive(&execution, parker, || follower.step());
        let end = self.wait_for(parker, |received| received.end.take());
        lock(&execution.savepoint_requests).waiting.clear();
        match end {
            Ok((stats, savepoint)) => {
                let stopped = savepoint.clone().map(|savepoint| Event::Stopped { savepoint });
                if let Some(event) = stopped {
                    self.settings.observer.tell(event);
                }
                Outcome { result: Ok(()), stats, savepoint }
            }
            Err(error) => Outcome { result: Err(error), stats: execution.final_stats(), savepoint: None },
        }
    }

    fn drive(&self, execution: &Execution, parker: &Parker, mut step: impl FnMut() -> Step) {
        let (clock, mut deadline) = (millstream_core::Clock::system(), None);
        step_until_done(parker, &self.settings.clock, || {
            self.check_presence();
            match step() {
                Step::Idle { .. } if execution.has_failed() => {
                    let deadline = *deadline.get_or_insert(clock.now() + CLOSING_TIME.as_millis());
                    if let Some(wait) = clock.wait_to_pass(deadline) {
                        parker.park_timeout(wait);
                    }
                    if clock.now() > deadline { Step::Done } else { Step::Moved }
                }
                step => step,
            }
        });
    }

    /// Waits for a message from the leader, or for a failure.
    fn wait_for<T>(&self, parker: &Parker, take: impl Fn(&mut Received) -> Option<T>) -> Result<T, JobError> {
        loop {
            let found = take(&mut lock(&self.received));
            match found.map(Ok).or_else(|| self.failure().map(Err)) {
                Some(result) => return result,
                None if self.control.is_cancelled() => {
                    return Err(JobError::new(ErrorKind::Cancelled, "the job was cancelled"));
                }
                None => parker.park(),
            }
        }
    }

    fn check_presence(&self) {
        self.network.require_presence().unwrap_or_else(|error| self.fail(error));
    }
}
