//! Decides for the whole job: when it drains, and when it has finished. Like a worker, it is stepped by a host.

use super::Report;
use crate::execution::{Execution, Milestone};
use crate::host::{Control, Request, Step};
use crate::task::{Mail, Priority};
use crate::{ErrorKind, JobError};
use std::sync::Arc;

pub(crate) struct Coordinator {
    execution: Arc<Execution>,
    control: Control,
    is_draining: bool,
    ended_tasks: usize,
}

impl Coordinator {
    pub fn new(execution: Arc<Execution>, control: Control) -> Coordinator {
        Coordinator { execution, control, is_draining: false, ended_tasks: 0 }
    }

    pub fn step(&mut self) -> Step {
        let execution = &self.execution;
        if execution.has_reached(Milestone::Closed) {
            return Step::Done;
        }
        match self.control.request() {
            Some(Request::Cancel) => execution.fail(JobError::new(ErrorKind::Cancelled, "the job was cancelled")),
            Some(Request::Drain) if !self.is_draining && execution.has_reached(Milestone::Opened) => {
                self.is_draining = true;
                execution.post(Priority::Normal, Mail::Drain);
            }
            Some(Request::Drain) | None => {}
        }
        while let Some(report) = execution.reports.receive() {
            if matches!(report, Report::TaskEnded) {
                self.ended_tasks += 1;
                if self.ended_tasks == execution.task_count() {
                    execution.post(Priority::Normal, Mail::Finish);
                }
            }
        }
        Step::Idle { until: None }
    }
}
