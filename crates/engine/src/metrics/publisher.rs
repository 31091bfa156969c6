//! Gives a worker's metrics when they are asked for. It runs on the worker's thread, between steps.

use super::{Metrics, WorkerReport};
use millstream_core::metrics::{SubtaskMetrics, TaskMetrics};
use millstream_runtime::context::{JobContext, WorkerContext};
use millstream_runtime::task::Task;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

/// Measuring state must be earned by a pause so many times as long.
const PAUSE_PER_MEASURING: u32 = 200;

/// A worker's side of the [`Metrics`].
pub(crate) struct Publisher {
    metrics: Metrics,
    index: usize,
    /// None until the first metrics are out.
    answered: Option<u64>,
    measures_at: Instant,
    last: Arc<(Vec<SubtaskMetrics>, Vec<TaskMetrics>)>,
}

impl Publisher {
    pub fn new(metrics: &Metrics, worker: &WorkerContext) -> Publisher {
        let (metrics, index) = (metrics.clone(), worker.subtask.index);
        let report =
            WorkerReport { waker: worker.waker().clone(), answered: 0, probes: Vec::new(), metrics: Arc::default() };
        metrics.state().workers.insert(index, report);
        Publisher { metrics, index, answered: None, measures_at: Instant::now(), last: Arc::default() }
    }

    /// Gives the metrics if they have been asked for. Looking is one load.
    #[inline]
    pub fn answer(&mut self, job: &JobContext, tasks: &mut [Task]) {
        let request = self.metrics.0.request.load(Ordering::Acquire);
        if self.answered != Some(request) {
            self.publish(job, tasks, request);
        }
    }

    /// Gives the metrics for the last time.
    pub fn close(&mut self, job: &JobContext, tasks: &mut [Task]) {
        self.publish(job, tasks, u64::MAX);
    }

    fn publish(&mut self, job: &JobContext, tasks: &mut [Task], request: u64) {
        let started = Instant::now();
        if started >= self.measures_at || request == u64::MAX || job.mode.is_stepped {
            for task in tasks.iter_mut() {
                task.measure();
            }
            self.measures_at = started + started.elapsed() * PAUSE_PER_MEASURING;
        }
        let now = job.settings.clock.now();
        let mut stages = BTreeMap::new();
        let own_tasks = Vec::from_iter(tasks.iter_mut().filter_map(|task| task.report_metrics(&mut stages, now)));
        let mut subtasks = Vec::from_iter(stages.into_values().map(|(subtask, _)| subtask));
        for (place, new) in subtasks.iter_mut().enumerate() {
            let old = self.last.0.get(place);
            new.watermark_since =
                old.filter(|old| old.watermark == new.watermark).map_or(now, |old| old.watermark_since);
            new.records_since = old.filter(|old| old.records_in == new.records_in).map_or(now, |old| old.records_since);
        }
        (self.answered, self.last) = (Some(request), Arc::new((subtasks, own_tasks)));
        if let Some(report) = self.metrics.state().workers.get_mut(&self.index) {
            report.probes = tasks.iter().map(|task| Arc::clone(task.probe())).collect();
            (report.answered, report.metrics) = (request, Arc::clone(&self.last));
        }
        self.metrics.0.answered.notify_all();
    }
}
