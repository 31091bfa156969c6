//! What the workers and the coordinator of one attempt share. Nothing here is touched for each record.

use crate::chain::StageStats;
use crate::checkpoint::{Attempt, Reports, Restored, Start};
use crate::plan::{Plan, StageId};
use crate::source::{AlignmentGroups, Throttle};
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
    /// One for each worker.
    pub wakers: Vec<Waker>,
    pub reports: Reports,
    pub throttle: Option<Throttle>,
    pub alignment: AlignmentGroups,
    /// Workers that have restored their tasks, opened them and closed them.
    pub arrivals: [AtomicUsize; 3],
    has_failed: AtomicBool,
    failure: Mutex<Option<JobError>>,
    tasks: Mutex<Vec<Address<Mail>>>,
    shared: Mutex<HashMap<(StageId, usize, TypeId), Arc<dyn Any + Send + Sync>>>,
    final_stats: Mutex<Vec<StageStats>>,
}

/// A point that every worker passes before any goes further.
#[derive(Clone, Copy)]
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
            plan,
            settings,
            attempt: start.attempt.clone(),
            restored: std::mem::take(&mut start.restored),
            is_finished: start.is_finished,
            is_stepped: false,
            wakers,
            alignment: AlignmentGroups::default(),
            arrivals: Default::default(),
            has_failed: AtomicBool::new(false),
            failure: Mutex::default(),
            tasks: Mutex::default(),
            shared: Mutex::default(),
        }
    }

    /// The one value of its type that the subtasks of `stage` share under the number `slot`.
    pub fn shared<T: Send + Sync + 'static>(&self, stage: StageId, slot: usize, make: impl FnOnce() -> T) -> Arc<T> {
        let mut shared = lock(&self.shared);
        let value = shared.entry((stage, slot, TypeId::of::<T>())).or_insert_with(|| Arc::new(make()));
        Arc::clone(value).downcast().expect("a shared value is filed under its own type")
    }

    /// Stops the attempt. The first error is the one reported.
    pub fn fail(&self, error: JobError) {
        match &mut *lock(&self.failure) {
            Some(first) => first.add_later(error),
            none => *none = Some(error),
        }
        if !self.has_failed.swap(true, Ordering::AcqRel) {
            self.post(Priority::Urgent, Mail::Cancel);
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
        lock(&self.tasks).len()
    }

    /// Sends `mail` to every task that still takes mail.
    pub fn post(&self, priority: Priority, mail: Mail) {
        for task in lock(&self.tasks).iter() {
            // The coordinator has one checkpoint under way at a time, so only a task that is closing refuses mail.
            let _ = task.post(priority, mail);
        }
    }

    pub fn arrive(&self, milestone: Milestone) {
        self.arrivals[milestone as usize].fetch_add(1, Ordering::AcqRel);
        if self.has_reached(milestone) {
            self.wake_all();
        }
    }

    pub fn has_reached(&self, milestone: Milestone) -> bool {
        self.arrivals[milestone as usize].load(Ordering::Acquire) == self.wakers.len()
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
