//! What each task is doing, where another thread can see it even while user code holds the worker.

use super::{Metrics, Samples, TaskMetrics};
use crate::Timestamp;
use crate::plan::StageId;
use crate::time::millis;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering::Relaxed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    Idle,
    Busy,
    /// An exchange that it writes to is full.
    Blocked,
}

/// Only the task's worker writes to it.
pub(crate) struct Probe {
    pub(super) head: usize,
    pub(super) subtask: usize,
    activity: AtomicU8,
    /// One more than the stage that runs or is waited for, or 0 if that is not known.
    stage: AtomicUsize,
    /// By stage, over the steps that were timed.
    nanos: Box<[AtomicU64]>,
}

impl Probe {
    pub fn new(head: StageId, subtask: usize, stages: usize) -> Arc<Probe> {
        let (activity, stage) = Default::default();
        Arc::new(Probe { head: head.0, subtask, activity, stage, nanos: (0..stages).map(|_| 0.into()).collect() })
    }

    pub fn point_at(&self, stage: Option<StageId>) {
        self.stage.store(stage.map_or(0, |stage| stage.0 + 1), Relaxed);
    }

    pub fn charge(&self, stage: StageId, nanos: u64) {
        self.nanos[stage.0].store(self.nanos[stage.0].load(Relaxed) + nanos, Relaxed);
    }

    fn nanos(&self) -> impl Iterator<Item = u64> {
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

struct Tally {
    probe: Arc<Probe>,
    samples: Samples,
    hits: BTreeMap<usize, u64>,
    nanos_before: Vec<u64>,
}

impl Tally {
    fn take(&mut self) {
        let activity = self.probe.activity.load(Relaxed);
        self.samples.total += 1;
        self.samples.blocked += u32::from(activity == Activity::Blocked as u8);
        if activity == Activity::Busy as u8 {
            self.samples.busy += 1;
            let stage = self.probe.stage.load(Relaxed).checked_sub(1);
            stage.into_iter().for_each(|stage| *self.hits.entry(stage).or_default() += 1);
        }
    }

    /// Samples see waits and calls that never return. Only fast tasks, whose steps are seldom timed, need the times.
    fn finish(mut self) -> (Arc<Probe>, Samples) {
        if 2 * self.hits.values().sum::<u64>() <= u64::from(self.samples.busy) {
            let spent = self.probe.nanos().zip(self.nanos_before).map(|(now, before)| now - before);
            self.hits = spent.enumerate().filter(|&(_, nanos)| nanos > 0).collect();
        }
        let all = self.hits.values().sum::<u64>() as f64;
        self.samples.stages = self.hits.into_iter().map(|(stage, hits)| (stage, hits as f64 / all)).collect();
        (self.probe, self.samples)
    }
}

/// One round of the back-pressure monitor, over the tasks that this process had when it began.
pub struct Sampler {
    metrics: Metrics,
    tallies: Vec<Tally>,
}

impl Sampler {
    pub(super) fn new(metrics: Metrics, probes: Vec<Arc<Probe>>) -> Sampler {
        let tally = |probe: Arc<Probe>| Tally {
            nanos_before: probe.nanos().collect(),
            probe,
            samples: Samples::default(),
            hits: BTreeMap::new(),
        };
        Sampler { metrics, tallies: probes.into_iter().map(tally).collect() }
    }

    /// Looks at every task once. It disturbs no worker.
    pub fn sample(&mut self) {
        self.tallies.iter_mut().for_each(Tally::take);
    }

    /// Makes the result part of the metrics.
    pub fn finish(self) {
        self.metrics.keep_samples(self.tallies.into_iter().map(Tally::finish).collect());
    }
}
