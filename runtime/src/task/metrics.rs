//! Measures where a task's time goes, and adds up what its operators have counted.
//!
//! It runs on the task's own thread, between steps. Only the task's probe is read from elsewhere.

use super::Task;
use crate::StageContext;
use crate::chain::Order;
use crate::instruments::{Activity, Probe, Side, TimeSheet};
use millstream_core::checkpoint::Barrier;
use millstream_core::metrics::{SubtaskMetrics, TaskMetrics};
use millstream_core::plan::StageId;
use millstream_core::time::millis;
use millstream_core::{Span, Timestamp};
use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) struct TaskMeter {
    sheet: TimeSheet,
    /// No step is timed stage by stage before this time, in microseconds.
    timed_from: i128,
    /// The last step was, and so a flush is too.
    was_timed: bool,
    /// The start delay and the alignment time of the last checkpoint.
    checkpoint: Option<(Span, Span)>,
    snapshots: u64,
}

impl TaskMeter {
    pub fn new(context: &StageContext) -> TaskMeter {
        let probe = Probe::new(context.stage(), context.worker().subtask.index, context.plan().stages().len());
        // Timing changes the size of steps, and a stepped job must be repeatable.
        let timed_from = if context.run_mode().is_stepped { i128::MAX } else { i128::MIN };
        let sheet = TimeSheet::new(probe, context.now());
        TaskMeter { sheet, timed_from, was_timed: false, checkpoint: None, snapshots: 0 }
    }
}

impl Task {
    /// What other threads can see of the task.
    pub fn probe(&self) -> &Arc<Probe> {
        &self.meter.sheet.probe
    }

    pub(super) fn begin_step(&mut self, now: Timestamp) {
        self.meter.was_timed = i128::from(now) * 1000 + 999 >= self.meter.timed_from;
        self.begin_work(now);
    }

    pub(super) fn begin_work(&mut self, now: Timestamp) {
        self.meter.sheet.switch(Activity::Busy, now);
        self.probe().count_turn();
        if self.meter.was_timed {
            self.worker.stopwatch.start(self.probe(), self.context.stage());
        } else {
            self.probe().point_at(None);
        }
    }

    /// A task that waits for a sink or a service of its own stays busy. Only a full exchange is back-pressure.
    pub(super) fn end_work(&mut self, started: Timestamp, now: Timestamp) {
        if self.meter.was_timed {
            let pause = self.worker.stopwatch.stop().as_micros().cast_signed();
            self.meter.timed_from = self.meter.timed_from.max(i128::from(started) * 1000) + pause;
        }
        let (mut activity, mut awaited, snapshots) = (Activity::Idle, None, self.meter.snapshots);
        if !self.body.chain().has_room() || self.awaits_stage {
            self.visit(Order::HeadFirst, |context, _| {
                let meter = context.meter();
                let progress = snapshots + meter.records_in.get() + meter.records_out.get();
                match (meter.holds_task_up(), context.side()) {
                    (true, Side::Exchange) => activity = Activity::Blocked,
                    (true, _) => awaited = Some((context.stage(), progress)),
                    (false, _) => {}
                }
            });
        }
        self.probe().point_at(awaited.map(|(stage, _)| stage));
        self.probe().note_wait(awaited);
        self.probe().count_turn();
        let is_waiting = activity == Activity::Idle && awaited.is_some();
        self.meter.sheet.switch(if is_waiting { Activity::Busy } else { activity }, now);
    }

    pub(super) fn note_snapshot(&mut self, barrier: Barrier) {
        let now = self.context.now();
        let first = self.body.input().first_barrier_at(barrier.id).unwrap_or(now);
        let (delay, alignment) = (millis((first - barrier.started_at).max(0)), millis(now - first));
        self.meter.checkpoint = Some((delay, alignment));
        self.meter.snapshots += 1;
        self.worker.services.note_snapshot(barrier.id, delay, alignment);
    }

    /// Has each operator estimate its state, for the next report.
    pub fn measure(&mut self) {
        self.visit(Order::HeadFirst, |context, operator| context.meter().keep(operator.measure()));
    }

    /// Adds its operators to their stages. A task that only passes signals on has no metrics of its own.
    pub fn report_metrics(
        &mut self,
        stages: &mut BTreeMap<StageId, (SubtaskMetrics, Option<Side>)>,
        now: Timestamp,
    ) -> Option<TaskMetrics> {
        let (head, subtask) = (self.context.stage(), self.worker.subtask.index);
        let records_in = self.body.chain().records_taken();
        self.context.meter().records_in.set(records_in);
        self.context.meter().records_out.set(records_in);
        let plan = Arc::clone(&self.worker.job.plan);
        self.visit(Order::HeadFirst, |context, _| {
            let (stage, side) = (context.stage(), context.side());
            let is_elsewhere = subtask > 0 && plan.stage(stage).is_single;
            if !is_elsewhere || (side == Side::Sender && !context.meter().is_immediate.get()) {
                let (stage_metrics, entered) = stages.entry(stage).or_default();
                (stage_metrics.stage, stage_metrics.subtask) = (stage.0, subtask);
                context.meter().add_to(stage_metrics, side, entered);
            }
        });
        let mut task = TaskMetrics::default();
        (task.head, task.subtask, task.records_in) = (head.0, subtask, records_in);
        (task.checkpoint_start_delay, task.checkpoint_alignment) = self.meter.checkpoint.unzip();
        self.meter.sheet.fill_in(&mut task, now);
        (subtask == 0 || !plan.stage(head).is_single).then_some(task)
    }
}
