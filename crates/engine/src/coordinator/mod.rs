//! Decides for the whole job when it takes checkpoints, and how it ends.
//!
//! It has a thread of its own, in the leading process, and a host steps it like a worker. It does all writing to
//! the checkpoint storage, so that no worker waits for a disk. It talks to tasks only through their mailboxes and
//! their reports.

mod live_savepoints;
mod pending;
mod recovery;
mod scheduler;

pub(crate) use recovery::{Proposal, Recovery, Start};
pub(crate) use scheduler::Claim;

use crate::Event;
use crate::control::{Control, Request, Step};
use crate::execution::{Execution, Milestone};
use millstream_core::metrics::JobState;
use millstream_core::plan::Role;
use millstream_core::{ErrorKind, JobError, Permanent};
use millstream_runtime::context::JobServices;
use millstream_runtime::report::Report;
use millstream_runtime::task::{Mail, Priority};
use scheduler::{CheckpointScheduler, Purpose};
use std::sync::Arc;

/// Reports between two looks at the clock and at requests.
const REPORTS_PER_STEP: usize = 64;

#[derive(Debug)]
enum Phase {
    Starting,
    Running,
    /// No routine checkpoint is taken: one could pair the last watermark with sources that have more to read.
    Draining,
    Finishing,
    Stopping,
}

pub(crate) struct Coordinator {
    execution: Arc<Execution>,
    control: Control,
    scheduler: Option<CheckpointScheduler>,
    phase: Phase,
    ended_tasks: usize,
    /// The source subtasks that have history left, in a job that stops at its end.
    reading_history: Option<usize>,
    /// Where the savepoint is, once the job has stopped with one.
    pub savepoint: Option<String>,
}

impl Coordinator {
    pub fn new(execution: Arc<Execution>, control: Control, mut scheduler: Option<CheckpointScheduler>) -> Coordinator {
        let sources = execution.job.plan.stages().iter().filter(|stage| matches!(stage.role, Role::Source(_))).count();
        let reading_history =
            execution.settings.ends_with_savepoint().then(|| sources * execution.job.layout.all_workers());
        if let Some(scheduler) = scheduler.as_mut().filter(|_| execution.settings.batch_memory.is_some()) {
            scheduler.remove_timeout();
        }
        let phase = if execution.job.mode.is_finished { Phase::Finishing } else { Phase::Starting };
        Coordinator { execution, control, scheduler, phase, ended_tasks: 0, reading_history, savepoint: None }
    }

    pub fn step(&mut self) -> Step {
        let execution = &*Arc::clone(&self.execution);
        if execution.has_reached(Milestone::Closed) {
            self.wind_up();
            return Step::Done;
        }
        let (request, is_batch) = (self.control.request(), execution.settings.batch_memory.is_some());
        let cancel = |why| execution.fail(JobError::new(ErrorKind::Cancelled, why));
        match request {
            Some(Request::Cancel) => cancel("the job was cancelled"),
            Some(Request::Stop) if self.scheduler.is_none() => {
                cancel("the job was stopped, and has no checkpoint folder")
            }
            Some(Request::Stop) if is_batch && self.reading_history != Some(0) => {
                cancel("the job was stopped, and batch mode has no savepoint before the end of its input")
            }
            Some(Request::Stop) => execution.note_stopping(),
            Some(Request::Drain) => execution.settings.enter(JobState::Stopping, None),
            _ => {}
        }
        self.take_savepoint_requests(is_batch);
        if is_batch && self.scheduler.is_some() && execution.job.reports.take_checkpoint_request() {
            let cause = "a stage needs a checkpoint to go on, as a full Kafka or PostgreSQL sink does, and batch mode has \
                         only one; write to files, or leave out --batch";
            execution.fail(JobError::new(ErrorKind::Failed, Permanent(cause.into())));
        }
        let mut received = 0;
        for report in std::iter::from_fn(|| execution.job.reports.receive()).take(REPORTS_PER_STEP) {
            received += 1;
            match (report, &mut self.scheduler) {
                (Report::TaskEnded, _) => self.ended_tasks += 1,
                (Report::HistoryEnded, _) => self.reading_history = self.reading_history.map(|left| left - 1),
                (report, Some(scheduler)) if !execution.has_failed() => scheduler.take(execution, report),
                _ => {}
            }
        }
        while let Some(report) = execution.key_file_reports.pop() {
            if let Some(scheduler) = self.scheduler.as_mut().filter(|_| !execution.has_failed()) {
                scheduler.take_key_file(execution, report);
            }
        }
        let step = if execution.has_failed() { Step::Idle { until: None } } else { self.advance(execution, request) };
        if received == REPORTS_PER_STEP { Step::Moved } else { step }
    }

    fn take_savepoint_requests(&mut self, is_batch: bool) {
        let replies = self.control.take_savepoint_requests();
        let cause = match &mut self.scheduler {
            Some(_) if is_batch => "batch mode has no savepoint before the end of its input",
            Some(scheduler) => return scheduler.request_savepoints(replies),
            None => "a savepoint needs --checkpoint-dir",
        };
        for reply in replies {
            self.execution.warn(cause.into());
            reply.send(Err(cause.into()));
        }
    }

    pub fn claim(&self) -> Claim {
        self.scheduler.as_ref().map_or(Claim::Won, |scheduler| scheduler.claim)
    }

    fn advance(&mut self, execution: &Execution, request: Option<Request>) -> Step {
        if let Some(scheduler) = self.scheduler.as_mut().filter(|scheduler| scheduler.claim == Claim::Pending)
            && execution.has_reached(Milestone::Restored)
        {
            match scheduler.claim() {
                Ok(Some(_)) => execution.note_claimed(),
                Ok(None) => execution.fail(JobError::new(ErrorKind::Cancelled, "another run has a later checkpoint")),
                Err(error) => execution.fail(error),
            }
        }
        match self.phase {
            Phase::Starting if execution.has_reached(Milestone::Opened) => {
                if let Some(scheduler) = &mut self.scheduler {
                    scheduler.clear_leftovers(execution);
                }
                self.phase = Phase::Running;
            }
            Phase::Starting | Phase::Finishing | Phase::Stopping => return Step::Idle { until: None },
            Phase::Running | Phase::Draining => {}
        }
        if let Some(scheduler) = &mut self.scheduler {
            match scheduler.conclude(execution) {
                Some(Purpose::Final) => return self.enter(Phase::Finishing, Mail::Finish),
                Some(Purpose::Savepoint) => return self.enter(Phase::Stopping, Mail::Stop),
                Some(Purpose::Routine | Purpose::LiveSavepoint) | None => {}
            }
            scheduler.tend_savepoints(execution, false);
            if scheduler.deadline().is_some() || execution.has_failed() {
                return Step::Idle { until: scheduler.deadline().filter(|_| !execution.has_failed()) };
            }
        }
        if !execution.are_outcomes_posted() {
            return Step::Idle { until: None };
        }
        let purpose = match (&self.phase, request) {
            _ if self.ended_tasks == execution.task_count() => Purpose::Final,
            (Phase::Draining, _) => return Step::Idle { until: None },
            (_, Some(Request::Drain)) => return self.enter(Phase::Draining, Mail::Drain),
            (_, Some(Request::Stop)) => Purpose::Savepoint,
            _ if self.reading_history == Some(0) => Purpose::Savepoint,
            _ if execution.settings.batch_memory.is_some() => return Step::Idle { until: None },
            _ => Purpose::Routine,
        };
        match &mut self.scheduler {
            Some(scheduler) => match scheduler.start_when_due(execution, purpose) {
                Some(due) => Step::Idle { until: Some(due - 1) },
                None => Step::Idle { until: scheduler.deadline() },
            },
            None if purpose == Purpose::Final => self.enter(Phase::Finishing, Mail::Finish),
            None => Step::Idle { until: None },
        }
    }

    fn enter(&mut self, phase: Phase, mail: Mail) -> Step {
        self.phase = phase;
        self.execution.post(Priority::Normal, mail);
        Step::Moved
    }

    fn wind_up(&mut self) {
        let execution = &self.execution;
        if let Some(scheduler) = self.scheduler.as_mut().filter(|_| !execution.has_failed()) {
            scheduler.tend_savepoints(execution, true);
        }
        match (&self.phase, &mut self.scheduler) {
            _ if execution.has_failed() => {}
            (Phase::Finishing, Some(scheduler)) => scheduler.note_committed(execution),
            (Phase::Stopping, Some(scheduler)) => match scheduler.write_savepoint(execution) {
                Ok(location) => {
                    execution.settings.observer.tell(Event::Stopped { savepoint: location.clone() });
                    self.savepoint = Some(location);
                }
                Err(error) => {
                    let cause =
                        format!("the job stopped at a checkpoint and can resume, but has no savepoint: {error}");
                    execution.fail(JobError::new(ErrorKind::Failed, cause));
                }
            },
            _ => {}
        }
    }
}
