//! What the workers and the coordinator of one attempt share in one process. Nothing here is touched for each record.

use crate::chain::StageStats;
use crate::checkpoint::{Attempt, Claim, Reports, Restored, Start};
use crate::layout::Layout;
use crate::peers::{Note, Peers};
use crate::plan::{Plan, StageId};
use crate::replicated::AnyReplica;
use crate::source::{AlignmentGroups, SplitId, Throttle};
use crate::task::{Address, Mail, Priority};
use crate::{JobError, Settings, lock};
use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Waker;

pub(crate) struct Execution {
    pub plan: Arc<Plan>,
    pub settings: Settings,
    pub attempt: Attempt,
    pub restored: Restored,
    /// The job had finished at the restored checkpoint, so its operators only open, to repeat their commits.
    pub is_finished: bool,
    /// One thread steps everything, and the run must be repeatable.
    pub is_stepped: bool,
    /// The tasks are only built and restored, to find out whether that works.
    pub is_rehearsal: bool,
    /// The attempt restores before it claims the checkpoint folder, and has not claimed it yet.
    awaits_claim: AtomicBool,
    pub layout: Layout,
    pub peers: Peers,
    /// One for each worker of this process.
    pub wakers: Vec<Waker>,
    pub reports: Reports,
    pub throttle: Option<Throttle>,
    pub alignment: AlignmentGroups,
    /// Workers that have restored their tasks, opened them and closed them.
    pub arrivals: [AtomicUsize; 3],
    /// The other processes whose workers all have.
    remote_arrivals: [AtomicUsize; 3],
    is_leader_open: AtomicBool,
    /// Copies of checkpoints' outcomes that other processes have not yet posted to their tasks.
    outcomes_under_way: AtomicUsize,
    /// The splits of each source, as the leader has listed them.
    pub listings: Mutex<HashMap<StageId, Vec<SplitId>>>,
    pub replicas: Mutex<HashMap<StageId, Arc<dyn AnyReplica>>>,
    has_failed: AtomicBool,
    failure: Mutex<Option<JobError>>,
    tasks: Mutex<Vec<Address<Mail>>>,
    shared: Mutex<HashMap<(StageId, usize, TypeId), Arc<dyn Any + Send + Sync>>>,
    final_stats: Mutex<Vec<StageStats>>,
}

/// A point that every worker passes before any goes further.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Milestone {
    Restored,
    Opened,
    Closed,
}

impl Execution {
    pub fn new(
        plan: Arc<Plan>,
        settings: Settings,
        start: &mut Start,
        wakers: Vec<Waker>,
        coordinator: Waker,
    ) -> Execution {
        settings.metrics.begin_attempt(&plan, settings.parallelism, &settings.clock);
        Execution {
            throttle: settings.max_rate.map(Throttle::new),
            final_stats: Mutex::new(vec![StageStats::default(); plan.stages().len()]),
            reports: Reports::new(coordinator, wakers.clone()),
            layout: Layout::alone(wakers.len()),
            peers: Peers::default(),
            plan,
            settings,
            attempt: start.attempt.clone(),
            restored: std::mem::take(&mut start.restored),
            is_finished: start.is_finished,
            is_stepped: false,
            is_rehearsal: false,
            awaits_claim: start.schedule.as_ref().is_some_and(|schedule| schedule.claim == Claim::Pending).into(),
            wakers,
            alignment: AlignmentGroups::default(),
            arrivals: Default::default(),
            remote_arrivals: Default::default(),
            is_leader_open: AtomicBool::new(false),
            outcomes_under_way: AtomicUsize::new(0),
            listings: Mutex::default(),
            replicas: Mutex::default(),
            has_failed: AtomicBool::new(false),
            failure: Mutex::default(),
            tasks: Mutex::default(),
            shared: Mutex::default(),
        }
    }

    /// Makes this one process's part of a larger attempt.
    pub fn among(self, layout: Layout, peers: Peers) -> Execution {
        self.settings.metrics.begin_attempt(&self.plan, layout.all_workers(), &self.settings.clock);
        Execution { layout, peers, ..self }
    }

    /// The one value of its type that the subtasks of `stage` share under the number `slot`.
    pub fn shared<T: Send + Sync + 'static>(&self, stage: StageId, slot: usize, make: impl FnOnce() -> T) -> Arc<T> {
        let mut shared = lock(&self.shared);
        let value = shared.entry((stage, slot, TypeId::of::<T>())).or_insert_with(|| Arc::new(make()));
        Arc::clone(value).downcast().expect("a shared value is filed under its own type")
    }

    /// Stops the attempt in all processes. The first error is the one reported.
    pub fn fail(&self, error: JobError) {
        // The others are told first, because this process may end as soon as its workers know.
        if !self.has_failed() {
            self.peers.tell_all(|| Note::Failed(error.kind(), error.to_string()));
        }
        self.fail_here(error);
    }

    pub fn fail_here(&self, error: JobError) {
        match &mut *lock(&self.failure) {
            Some(first) => first.add_later(error),
            none => *none = Some(error),
        }
        if !self.has_failed.swap(true, Ordering::AcqRel) {
            self.post_here(Priority::Urgent, Mail::Cancel);
            self.wake_all();
        }
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::Acquire)
    }

    pub fn failure(&self) -> Option<JobError> {
        lock(&self.failure).clone()
    }

    pub fn register_task(&self, address: Address<Mail>) {
        if self.is_finished {
            // The mailbox is new, so it has room.
            let _ = address.post(Priority::Normal, Mail::Finish);
        }
        lock(&self.tasks).push(address);
    }

    /// The tasks of all workers. The number is final once [`Milestone::Restored`] is reached.
    pub fn task_count(&self) -> usize {
        lock(&self.tasks).len() / self.wakers.len() * self.layout.all_workers()
    }

    /// Sends `mail` to every task that still takes mail, in all processes.
    pub fn post(&self, priority: Priority, mail: Mail) {
        if matches!(mail, Mail::Completed(_) | Mail::Aborted(_)) {
            self.outcomes_under_way.fetch_add(self.layout.others().count(), Ordering::AcqRel);
        }
        self.peers.tell_all(|| Note::Mail(mail));
        self.post_here(priority, mail);
    }

    /// Until every mailbox has the outcome of the last checkpoint, a barrier of the next could overtake it.
    pub fn are_outcomes_posted(&self) -> bool {
        self.outcomes_under_way.load(Ordering::Acquire) == 0
    }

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
        if self.arrivals[milestone as usize].fetch_add(1, Ordering::AcqRel) + 1 == self.wakers.len() {
            // A deputy reports the closing, with the figures of its process.
            if milestone != Milestone::Closed {
                self.peers.tell_all(|| Note::Reached(milestone));
            }
            self.wake_all();
        }
    }

    pub fn note_arrival_of(&self, process: usize, milestone: Milestone) {
        self.is_leader_open.fetch_or(process == 0 && milestone == Milestone::Opened, Ordering::AcqRel);
        self.remote_arrivals[milestone as usize].fetch_add(1, Ordering::AcqRel);
        self.wake_all();
    }

    pub fn has_reached_here(&self, milestone: Milestone) -> bool {
        self.arrivals[milestone as usize].load(Ordering::Acquire) == self.wakers.len()
    }

    /// After a failure, nobody waits for other processes to close.
    pub fn has_reached(&self, milestone: Milestone) -> bool {
        let others = self.remote_arrivals[milestone as usize].load(Ordering::Acquire);
        self.has_reached_here(milestone)
            && (others + 1 == self.layout.process().count || (milestone == Milestone::Closed && self.has_failed()))
    }

    /// The leader opens first, so that the others find the sinks recovered and the splits listed.
    pub fn may_open(&self) -> bool {
        self.has_reached(Milestone::Restored)
            && !self.awaits_claim()
            && (self.layout.leads() || self.is_leader_open.load(Ordering::Acquire))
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
        self.wakers.iter().for_each(Waker::wake_by_ref);
        self.reports.wake_coordinator();
    }
}
