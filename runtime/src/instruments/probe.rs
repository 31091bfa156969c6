//! What each task is doing, where another thread can see it even while user code holds the worker.

use millstream_core::Timestamp;
use millstream_core::metrics::TaskMetrics;
use millstream_core::plan::StageId;
use millstream_core::time::millis;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering::Relaxed};

/// What a task is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// It has no input, or its worker runs another task.
    Idle,
    /// It runs, or waits for a sink or a service of its own.
    Busy,
    /// An exchange that it writes to is full.
    Blocked,
}

/// Only the task's worker writes to it.
pub struct Probe {
    /// The task's first stage.
    pub head: usize,
    /// The task's worker.
    pub subtask: usize,
    activity: AtomicU8,
    /// One more than the stage that runs or is waited for, or 0 if that is not known.
    stage: AtomicUsize,
    /// Counts the starts and the ends of the task's turns, so it is odd during one.
    turns: AtomicU64,
    /// One more than the stage that was waited for at the end of the last turn, or 0.
    awaited: AtomicUsize,
    /// It changes whenever that stage gets on.
    progress: AtomicU64,
    /// By stage, over the steps that were timed.
    nanos: Box<[AtomicU64]>,
}

impl Probe {
    pub(crate) fn new(head: StageId, subtask: usize, stages: usize) -> Arc<Probe> {
        let (activity, stage, turns, awaited, progress) = Default::default();
        let nanos = (0..stages).map(|_| 0.into()).collect();
        Arc::new(Probe { head: head.0, subtask, activity, stage, turns, awaited, progress, nanos })
    }

    pub(crate) fn count_turn(&self) {
        self.turns.store(self.turns.load(Relaxed) + 1, Relaxed);
    }

    pub(crate) fn note_wait(&self, wait: Option<(StageId, u64)>) {
        let (awaited, progress) = wait.map_or((0, 0), |(stage, progress)| (stage.0 + 1, progress));
        self.awaited.store(awaited, Relaxed);
        self.progress.store(progress, Relaxed);
    }

    /// The number of the turn that is under way.
    pub fn turn(&self) -> Option<u64> {
        Some(self.turns.load(Relaxed)).filter(|turns| turns % 2 == 1)
    }

    /// The stage that the task waits for, and a number that stays the same for as long as that stage is at a standstill.
    pub fn wait(&self) -> Option<(StageId, u64)> {
        Some((StageId(self.awaited.load(Relaxed).checked_sub(1)?), self.progress.load(Relaxed)))
    }

    pub(crate) fn point_at(&self, stage: Option<StageId>) {
        self.stage.store(stage.map_or(0, |stage| stage.0 + 1), Relaxed);
    }

    pub(crate) fn charge(&self, stage: StageId, nanos: u64) {
        self.nanos[stage.0].store(self.nanos[stage.0].load(Relaxed) + nanos, Relaxed);
    }

    /// What the task is doing now.
    pub fn activity(&self) -> Activity {
        [Activity::Idle, Activity::Busy, Activity::Blocked][usize::from(self.activity.load(Relaxed))]
    }

    /// The stage that runs or is waited for, if that is known.
    pub fn stage(&self) -> Option<StageId> {
        self.stage.load(Relaxed).checked_sub(1).map(StageId)
    }

    /// The time of each stage, over the steps that were timed.
    pub fn nanos(&self) -> impl Iterator<Item = u64> {
        self.nanos.iter().map(|nanos| nanos.load(Relaxed))
    }
}

/// Divides all of a task's time among its activities.
pub(crate) struct TimeSheet {
    pub probe: Arc<Probe>,
    activity: Activity,
    since: Timestamp,
    millis: [i64; 3],
}

impl TimeSheet {
    pub fn new(probe: Arc<Probe>, now: Timestamp) -> TimeSheet {
        TimeSheet { probe, activity: Activity::Idle, since: now, millis: [0; 3] }
    }

    pub fn switch(&mut self, activity: Activity, now: Timestamp) {
        self.millis[self.activity as usize] += now - self.since;
        (self.activity, self.since) = (activity, now);
        self.probe.activity.store(activity as u8, Relaxed);
    }

    pub fn fill_in(&mut self, task: &mut TaskMetrics, now: Timestamp) {
        self.switch(self.activity, now);
        [task.idle, task.busy, task.back_pressured] = self.millis.map(millis);
    }
}
