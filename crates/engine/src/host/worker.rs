//! One worker, which holds one subtask of every task and steps them in turn.
//!
//! A worker and its tasks stay on one thread. Tasks that follow each other thus share a core and its cache, and a
//! job needs no more threads than it has workers. All workers restore before any opens, and all open before any
//! reads a record.

use super::Pipeline;
use crate::control::Step;
use crate::execution::{Execution, Milestone};
use crate::metrics::Publisher;
use crate::queries::QueryMailbox;
use millstream_core::Timestamp;
use millstream_core::metrics::{JobState, StageStats};
use millstream_core::plan::StageId;
use millstream_runtime::assembly::Assembly;
use millstream_runtime::chain::Flush;
use millstream_runtime::context::WorkerContext;
#[cfg(feature = "cluster")]
use millstream_runtime::exchange::Remote;
use millstream_runtime::task::Task;
use std::rc::Rc;
use std::sync::Arc;

enum Phase {
    New(Pipeline),
    /// No operator opens until all state is known to be readable, so a refused restore has no effect outside.
    Restored,
    /// No record is read and no timer fires until every operator is open.
    Opened,
    Running,
    Closed,
}

pub(crate) struct Worker {
    execution: Arc<Execution>,
    context: Rc<WorkerContext>,
    tasks: Vec<Task>,
    #[cfg(feature = "cluster")]
    pub remote: Remote,
    phase: Phase,
    flushed_at: Timestamp,
    /// The last round found nothing to do.
    was_idle: bool,
    publisher: Publisher,
    /// Set while it runs.
    queries: Option<QueryMailbox>,
}

impl Worker {
    pub fn new(execution: Arc<Execution>, index: usize, pipeline: Pipeline) -> Worker {
        let flushed_at = execution.settings.clock.now();
        let context = WorkerContext::new(Arc::clone(&execution.job), execution.clone(), index);
        Worker {
            publisher: Publisher::new(&execution.settings.metrics, &context),
            execution,
            context,
            tasks: Vec::new(),
            #[cfg(feature = "cluster")]
            remote: Remote::default(),
            phase: Phase::New(pipeline),
            flushed_at,
            was_idle: false,
            queries: None,
        }
    }

    pub fn step(&mut self) -> Step {
        if matches!(self.phase, Phase::Closed) {
            return Step::Done;
        }
        let context = Rc::clone(&self.context);
        let step = if self.execution.has_failed() { None } else { context.catch_panic(|| self.advance()) };
        step.filter(|&step| step != Step::Done).unwrap_or_else(|| self.close())
    }

    pub fn stats(&mut self, mut each: impl FnMut(StageId, StageStats)) {
        for task in &mut self.tasks {
            task.stats(&mut each);
        }
    }

    /// Its tasks must have been restored.
    pub fn check_open(&mut self, is_chosen: &dyn Fn(StageId) -> bool) {
        self.tasks.iter_mut().rev().for_each(|task| task.check_open(is_chosen));
    }

    fn advance(&mut self) -> Step {
        let execution = &self.execution;
        match &self.phase {
            Phase::New(pipeline) => {
                let mut assembly = Assembly::new(Rc::clone(&self.context));
                pipeline.assemble(&mut assembly);
                #[cfg(feature = "cluster")]
                std::mem::swap(&mut self.remote, &mut assembly.remote);
                self.tasks = assembly.into_tasks();
                for task in &self.tasks {
                    execution.register_task(task.address());
                }
                for task in &mut self.tasks {
                    task.restore();
                }
                self.arrive(Milestone::Restored, Phase::Restored);
            }
            Phase::Restored if execution.may_open() => {
                self.tasks.iter_mut().rev().for_each(Task::open);
                self.arrive(Milestone::Opened, Phase::Opened);
            }
            Phase::Opened if execution.has_reached(Milestone::Opened) => {
                let (queries, index) = (&execution.settings.queries, self.context.subtask.index);
                self.queries = Some(QueryMailbox::open(queries, &execution.job.layout, index, self.context.waker()));
                self.phase = Phase::Running;
                execution.settings.enter(JobState::Running, None);
            }
            Phase::Restored | Phase::Opened => return Step::Idle { until: None },
            Phase::Running => return self.run_round(),
            Phase::Closed => return Step::Done,
        }
        Step::Moved
    }

    fn arrive(&mut self, milestone: Milestone, phase: Phase) {
        self.phase = phase;
        if !self.execution.has_failed() {
            self.execution.arrive(milestone);
        }
    }

    fn run_round(&mut self) -> Step {
        self.publisher.answer(&self.execution.job, &mut self.tasks);
        let settings = &self.execution.settings;
        let mut now = settings.clock.now();
        let mut moved = false;
        for task in 0..self.tasks.len() {
            if let Some(queries) = &mut self.queries {
                queries.answer(&mut self.tasks);
            }
            moved |= self.tasks[task].step(&mut now);
        }
        if self.tasks.iter().all(Task::is_done) {
            return Step::Done;
        }
        // What comes after a pause is likely to come alone, so it is sent on at once.
        let is_quiet = std::mem::replace(&mut self.was_idle, !moved) || !moved;
        if is_quiet || now.saturating_sub(self.flushed_at) >= settings.flush_after.as_millis() {
            self.flushed_at = now;
            let stalls = self.context.stalls.get();
            let cause = if is_quiet { Flush::Idle } else { Flush::Deadline };
            for task in &mut self.tasks {
                task.flush(cause, &mut now);
            }
            // What was flushed may have paused an operator, which nothing else would wake.
            moved |= self.context.stalls.get() != stalls;
        }
        if moved { Step::Moved } else { Step::Idle { until: self.tasks.iter_mut().filter_map(Task::next_alarm).min() } }
    }

    fn close(&mut self) -> Step {
        self.queries = None;
        let (context, execution) = (&self.context, &self.execution);
        for task in &mut self.tasks {
            task.close();
        }
        context.catch_panic(|| self.publisher.close(&execution.job, &mut self.tasks));
        for mut task in self.tasks.drain(..) {
            context.catch_panic(move || task.stats(|stage, stats| execution.add_final_stats(stage, stats)));
        }
        self.phase = Phase::Closed;
        execution.arrive(Milestone::Closed);
        Step::Done
    }
}
