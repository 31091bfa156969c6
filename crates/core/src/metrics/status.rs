//! The one state that a job is in, and what keeps a task from going on.

use super::{JobMetrics, TaskMetrics};
use crate::time::millis;
use crate::{Span, Timestamp};
use serde::{Deserialize, Serialize};
use std::fmt;

/// Where a job is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JobState {
    /// It opens its sources and sinks.
    #[default]
    Starting,
    /// It waits for the other processes of its cluster.
    WaitingForPeers,
    /// It looks for its latest checkpoint, or reads it.
    Restoring,
    /// It processes records as they come. It may be idle or back-pressured.
    Running,
    /// A call has not returned, or a sink has taken nothing, for `--stuck-after`.
    Stuck,
    /// An attempt has failed, and it waits to make the next.
    Restarting,
    /// It has been asked to stop or to drain.
    Stopping,
    /// Its input has ended, and all output is committed.
    Finished,
    /// It has stopped with a savepoint.
    Stopped,
    /// It was cancelled.
    Cancelled,
    /// It has ended with an error.
    Failed,
}

impl JobState {
    #[doc(hidden)]
    pub const NAMES: [&str; 11] = [
        "starting",
        "waiting_for_peers",
        "restoring",
        "running",
        "stuck",
        "restarting",
        "stopping",
        "finished",
        "stopped",
        "cancelled",
        "failed",
    ];

    /// Its name in the metrics and in JSON.
    pub fn name(self) -> &'static str {
        JobState::NAMES[self as usize]
    }

    /// Whether the job can make progress without help, or has ended without an error. `/healthz` says this.
    pub fn is_healthy(self) -> bool {
        !matches!(self, JobState::Stuck | JobState::Failed)
    }

    /// Whether the run is over.
    pub fn has_ended(self) -> bool {
        matches!(self, JobState::Finished | JobState::Stopped | JobState::Cancelled | JobState::Failed)
    }
}

/// A job's state, with its reason.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobStatus {
    /// The state.
    pub state: JobState,
    /// When the job entered it.
    pub since: Timestamp,
    /// What the job waits for, what it is stuck in, where its savepoint is, or its error.
    pub detail: Option<String>,
    /// When the next attempt begins, if the job is restarting.
    pub restarts_at: Option<Timestamp>,
}

impl fmt::Display for JobStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.state.name().replace('_', " "))?;
        self.detail.iter().try_for_each(|detail| write!(f, ": {detail}"))
    }
}

/// The checkpoint or savepoint from which an attempt started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Resumption {
    /// Its number.
    pub checkpoint: u64,
    /// Where it is.
    pub location: String,
}

impl Resumption {
    #[doc(hidden)]
    pub fn new(checkpoint: u64, location: String) -> Resumption {
        Resumption { checkpoint, location }
    }
}

/// What has blocked one subtask of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Holdup {
    /// A call has not returned. Otherwise the task waits for a sink or a service, and its worker is free.
    pub is_call: bool,
    /// The stage at fault. In a call it is known only if the step was timed stage by stage.
    pub stage: Option<usize>,
    /// For how long it has been seen.
    pub lasted: Span,
}

impl Holdup {
    #[doc(hidden)]
    pub fn new(is_call: bool, stage: Option<usize>, lasted: Span) -> Holdup {
        Holdup { is_call, stage, lasted }
    }
}

impl JobMetrics {
    /// Says which stage has been held up for at least this long. A call comes first, because it also holds up the other
    /// tasks of its worker.
    #[doc(hidden)]
    pub fn explain_holdup(&self, at_least: Span) -> Option<String> {
        let held = self.tasks.iter().filter_map(|task| Some((task, task.holdup.filter(|h| h.lasted >= at_least)?)));
        let (task, holdup) = held.max_by_key(|(_, holdup)| (holdup.is_call, holdup.lasted))?;
        let whole_seconds = millis(holdup.lasted.as_millis() / 1000 * 1000);
        let lasted = if whole_seconds > Span::ZERO { whole_seconds } else { holdup.lasted };
        let what = if holdup.is_call { "has been in one call" } else { "has not taken or written a record" };
        Some(format!("subtask {} of {} {what} for {lasted}", task.subtask, self.suspects(task, holdup)))
    }

    fn suspects(&self, task: &TaskMetrics, holdup: Holdup) -> String {
        let is_suspect = |&(place, stage): &(usize, &super::StageInfo)| {
            holdup.stage.map_or(stage.task == task.task, |known| known == place)
        };
        Vec::from_iter(self.stages.iter().enumerate().filter(is_suspect).map(|(_, stage)| stage.to_string()))
            .join(" or ")
    }
}

#[test]
fn a_state_has_one_name_in_json_and_in_the_metrics() {
    for name in JobState::NAMES {
        let from_json = serde::de::value::StrDeserializer::<serde::de::value::Error>::new(name);
        assert_eq!(JobState::deserialize(from_json).unwrap().name(), name);
    }
}
