//! Keeps the job's state. Being stuck hides the state in which the job got stuck, and ends with it or by itself.

use millstream_core::Timestamp;
use millstream_core::metrics::{JobState, JobStatus};

#[derive(Default)]
pub(super) struct Status {
    pub own: JobStatus,
    stuck: Option<JobStatus>,
}

fn status(state: JobState, detail: Option<String>, now: Timestamp) -> JobStatus {
    let mut status = JobStatus::default();
    (status.state, status.since, status.detail) = (state, now, detail);
    status
}

impl Status {
    pub fn starting(now: Timestamp) -> Status {
        Status { own: status(JobState::Starting, None, now), stuck: None }
    }

    pub fn shown(&self) -> &JobStatus {
        self.stuck.as_ref().unwrap_or(&self.own)
    }

    /// Workers and peers report when they come to it, so a report that the job has gone past is ignored.
    pub fn enter(&mut self, state: JobState, detail: Option<String>, now: Timestamp) {
        let is_outdated = match state {
            JobState::Running => !matches!(self.own.state, JobState::Starting | JobState::Restoring),
            JobState::Stopping => self.own.state != JobState::Running,
            _ => false,
        };
        if !is_outdated {
            self.own = status(state, detail, if state == self.own.state { self.own.since } else { now });
            self.stuck.take_if(|_| state != JobState::Stopping);
        }
    }

    pub fn set_stuck(&mut self, cause: Option<String>, now: Timestamp) {
        let cause = cause.filter(|_| matches!(self.own.state, JobState::Running | JobState::Stopping));
        let since = self.stuck.take().map(|stuck| stuck.since);
        self.stuck = cause.map(|cause| status(JobState::Stuck, Some(cause), since.unwrap_or(now)));
        if since.is_some() && self.stuck.is_none() {
            self.own.since = now;
        }
    }
}

#[test]
fn a_stop_does_not_hide_being_stuck_and_a_late_report_does_not_hide_the_end() {
    let mut job = Status::starting(0);
    job.set_stuck(Some("a slow restore".into()), 1);
    assert_eq!(job.shown().state, JobState::Starting);
    job.enter(JobState::Running, None, 2);
    job.set_stuck(Some("a sink".into()), 3);
    job.enter(JobState::Stopping, None, 4);
    job.set_stuck(Some("the same sink".into()), 5);
    assert_eq!((job.shown().to_string().as_str(), job.shown().since), ("stuck: the same sink", 3));
    job.set_stuck(None, 6);
    assert_eq!(job.shown().state, JobState::Stopping);
    for state in [JobState::Failed, JobState::Running, JobState::Stopping] {
        job.enter(state, None, 7);
    }
    assert_eq!(job.shown().state, JobState::Failed);
}
