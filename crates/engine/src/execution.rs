//! What the workers and the coordinator of one attempt share in one process: its failure, the addresses of its tasks, and
//! how far the workers are with starting and closing.
//!
//! Any thread may use it. Tasks do not know it, and reach it only as their [`JobServices`].

use crate::checkpoint::key_files::KeyFileReport;
use crate::{Event, Settings};
use crossbeam::queue::SegQueue;
use millstream_core::checkpoint::CheckpointId;
use millstream_core::metrics::{JobState, StageStats};
use millstream_core::plan::StageId;
use millstream_core::{ErrorKind, JobError, Span, lock};
use millstream_runtime::context::{JobContext, JobServices, TopicMessage};
use millstream_runtime::task::{Address, Mail, Priority};
use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

pub(crate) struct Execution {
    pub job: Arc<JobContext>,
    pub settings: Settings,
    /// None for a job in one process.
    pub peers: Option<Arc<dyn Peers>>,
    /// At most one for each keyed subtask of the other processes and each checkpoint.
    pub key_file_reports: SegQueue<KeyFileReport>,
    #[cfg(feature = "cluster")]
    pub savepoint_requests: Mutex<SavepointRequests>,
    /// The attempt restores before it claims the checkpoint folder, and has not claimed it yet.
    awaits_claim: AtomicBool,
    /// Workers that have restored their tasks, opened them and closed them.
    arrivals: [AtomicUsize; 3],
    /// The other processes whose workers all have.
    remote_arrivals: [AtomicUsize; 3],
    is_leader_open: AtomicBool,
    /// Copies of checkpoints' outcomes that other processes have not yet posted to their tasks.
    outcomes_under_way: AtomicUsize,
    failure: Mutex<Option<JobError>>,
    tasks: Mutex<Vec<Address<Mail>>>,
    final_stats: Mutex<Vec<StageStats>>,
}

/// The requests for savepoints that a process has passed on to the leader.
#[cfg(feature = "cluster")]
#[derive(Default)]
pub(crate) struct SavepointRequests {
    pub waiting: std::collections::HashMap<u64, millstream_core::Reply<String>>,
    count: u64,
}

#[cfg(feature = "cluster")]
impl SavepointRequests {
    /// Returns the request's number.
    pub fn add(&mut self, reply: millstream_core::Reply<String>) -> u64 {
        self.count += 1;
        self.waiting.insert(self.count, reply);
        self.count
    }
}

/// The other processes of a cluster.
pub(crate) trait Peers: Send + Sync {
    /// Queues a message for the execution in `process`. Messages to one process keep their order.
    fn send(&self, process: usize, message: PeerMessage);
}

/// What the executions of one attempt send each other.
#[derive(Serialize, Deserialize)]
pub(crate) enum PeerMessage {
    Mail(Mail),
    Reached(Milestone),
    Topic(TopicMessage),
    Failed(ErrorKind, String),
    Stopping,
}

/// A point that every worker passes before any goes further.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Milestone {
    Restored,
    Opened,
    Closed,
}

impl JobServices for Execution {
    /// The first error is the one reported.
    fn fail(&self, error: JobError) {
        // The others are told first, because this process may end as soon as its workers know.
        if !self.has_failed() {
            self.send_to_all(|| PeerMessage::Failed(error.kind(), error.to_string()));
        }
        self.fail_here(error);
    }

    fn warn(&self, text: String) {
        self.settings.observer.tell(Event::Warning(text));
    }

    fn note_snapshot(&self, id: CheckpointId, start_delay: Span, alignment: Span) {
        self.settings.metrics.note_snapshot(id, start_delay, alignment);
    }

    fn send(&self, process: usize, message: TopicMessage) {
        if let Some(peers) = &self.peers {
            peers.send(process, PeerMessage::Topic(message));
        }
    }
}

impl Execution {
    pub fn new(job: JobContext, settings: &Settings, awaits_claim: bool) -> Execution {
        settings.metrics.begin_attempt(&job.plan, job.layout.all_workers(), &settings.clock);
        if job.attempt.restored_from.is_none() {
            settings.enter(JobState::Starting, None);
        }
        Execution {
            final_stats: Mutex::new(vec![StageStats::default(); job.plan.stages().len()]),
            job: Arc::new(job),
            settings: settings.clone(),
            peers: None,
            key_file_reports: SegQueue::new(),
            #[cfg(feature = "cluster")]
            savepoint_requests: Mutex::default(),
            awaits_claim: awaits_claim.into(),
            arrivals: Default::default(),
            remote_arrivals: Default::default(),
            is_leader_open: AtomicBool::new(false),
            outcomes_under_way: AtomicUsize::new(0),
            failure: Mutex::default(),
            tasks: Mutex::default(),
        }
    }

    fn send_to_all(&self, message: impl Fn() -> PeerMessage) {
        if let Some(peers) = &self.peers {
            self.job.layout.others().for_each(|process| peers.send(process, message()));
        }
    }

    /// Lets the connectors of all processes know that the job has been asked to stop.
    pub fn note_stopping(&self) {
        self.settings.enter(JobState::Stopping, None);
        if !self.job.is_stopping.swap(true, Ordering::Relaxed) {
            self.send_to_all(|| PeerMessage::Stopping);
        }
    }

    pub fn fail_here(&self, error: JobError) {
        match &mut *lock(&self.failure) {
            Some(first) => first.add_later(error),
            none => *none = Some(error),
        }
        if self.job.mark_failed() {
            self.post_here(Priority::Urgent, Mail::Cancel);
            self.wake_all();
        }
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        self.job.has_failed()
    }

    pub fn failure(&self) -> Option<JobError> {
        lock(&self.failure).clone()
    }

    pub fn register_task(&self, address: Address<Mail>) {
        if self.job.mode.is_finished {
            // The mailbox is new, so it has room.
            let _ = address.post(Priority::Normal, Mail::Finish);
        }
        lock(&self.tasks).push(address);
    }

    /// The tasks of all workers. The number is final once [`Milestone::Restored`] is reached.
    pub fn task_count(&self) -> usize {
        lock(&self.tasks).len() / self.job.wakers.len() * self.job.layout.all_workers()
    }

    /// Sends `mail` to every task that still takes mail, in all processes.
    pub fn post(&self, priority: Priority, mail: Mail) {
        if matches!(mail, Mail::Completed(_) | Mail::Aborted(_)) {
            self.outcomes_under_way.fetch_add(self.job.layout.others().count(), Ordering::AcqRel);
        }
        self.send_to_all(|| PeerMessage::Mail(mail));
        self.post_here(priority, mail);
    }

    /// Until every mailbox has the outcome of the last checkpoint, a barrier of the next could overtake it.
    pub fn are_outcomes_posted(&self) -> bool {
        self.outcomes_under_way.load(Ordering::Acquire) == 0
    }

    #[cfg(feature = "cluster")]
    pub fn note_outcome_posted(&self) {
        self.outcomes_under_way.fetch_sub(1, Ordering::AcqRel);
    }

    pub fn post_here(&self, priority: Priority, mail: Mail) {
        for task in lock(&self.tasks).iter() {
            // The coordinator has one checkpoint under way at a time, so only a task that is closing refuses mail.
            let _ = task.post(priority, mail);
        }
    }

    pub fn arrive(&self, milestone: Milestone) {
        if self.arrivals[milestone as usize].fetch_add(1, Ordering::AcqRel) + 1 == self.job.wakers.len() {
            // A follower reports the closing, with the metrics of its process.
            if milestone != Milestone::Closed {
                self.send_to_all(|| PeerMessage::Reached(milestone));
            }
            self.wake_all();
        }
    }

    #[cfg(feature = "cluster")]
    pub fn note_arrival_of(&self, process: usize, milestone: Milestone) {
        self.is_leader_open.fetch_or(process == 0 && milestone == Milestone::Opened, Ordering::AcqRel);
        self.remote_arrivals[milestone as usize].fetch_add(1, Ordering::AcqRel);
        self.wake_all();
    }

    pub fn has_reached_here(&self, milestone: Milestone) -> bool {
        self.arrivals[milestone as usize].load(Ordering::Acquire) == self.job.wakers.len()
    }

    /// After a failure, nobody waits for other processes to close.
    pub fn has_reached(&self, milestone: Milestone) -> bool {
        let others = self.remote_arrivals[milestone as usize].load(Ordering::Acquire);
        self.has_reached_here(milestone)
            && (others + 1 == self.job.layout.process().count || (milestone == Milestone::Closed && self.has_failed()))
    }

    /// The leader opens first, so that the others find the sinks recovered and the splits listed.
    pub fn may_open(&self) -> bool {
        self.has_reached(Milestone::Restored)
            && !self.awaits_claim()
            && (self.job.layout.leads() || self.is_leader_open.load(Ordering::Acquire))
    }

    pub fn awaits_claim(&self) -> bool {
        self.awaits_claim.load(Ordering::Acquire)
    }

    pub fn note_claimed(&self) {
        self.awaits_claim.store(false, Ordering::Release);
        self.wake_all();
    }

    pub fn add_final_stats(&self, stage: StageId, stats: StageStats) {
        lock(&self.final_stats)[stage.0] += stats;
    }

    pub fn final_stats(&self) -> Vec<StageStats> {
        lock(&self.final_stats).clone()
    }

    fn wake_all(&self) {
        for waker in &self.job.wakers {
            waker.wake_by_ref();
        }
        self.job.reports.wake_coordinator();
    }
}
