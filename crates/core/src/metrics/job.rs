//! A job's metrics as plain data, which can be sent to another process and merged there.
//!
//! Points in time are in milliseconds since the epoch. Counts of records and times start afresh with each attempt.

use super::{Buckets, CustomMetric, Holdup, JobStatus, Resumption, Samples, TimeOrigin};
use crate::plan::{LoopRole, Plan, Role, Route};
use crate::{Span, Timestamp};
use serde::{Deserialize, Serialize};
use std::fmt;

/// The checkpoints that are remembered.
const HISTORY: usize = 50;

/// What is known about a job at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobMetrics {
    /// When this was put together.
    pub taken_at: Timestamp,
    /// When the first attempt began.
    pub started_at: Timestamp,
    /// The job's state.
    #[serde(default)]
    pub status: JobStatus,
    /// What this attempt has restored. Its counts of records start there.
    #[serde(default)]
    pub resumed_from: Option<Resumption>,
    /// Whether the job has somewhere to keep checkpoints.
    #[serde(default)]
    pub takes_checkpoints: bool,
    /// The subtasks of each stage, in all processes.
    pub parallelism: usize,
    /// The plan. Other fields name a stage by its place here.
    pub stages: Vec<StageInfo>,
    /// The metrics of each stage's subtasks, sorted by stage and then by subtask.
    pub subtasks: Vec<SubtaskMetrics>,
    /// The metrics of each task's subtasks, sorted by task and then by subtask.
    pub tasks: Vec<TaskMetrics>,
    /// The counters, gauges and histograms of the job's own functions.
    pub custom: Vec<CustomMetric>,
    /// The last 50 checkpoints, oldest first.
    pub checkpoints: Vec<CheckpointMetrics>,
    /// The checkpoints that have become durable.
    pub checkpoints_completed: u64,
    /// The checkpoints that were given up.
    pub checkpoints_failed: u64,
    /// The checkpoints that were given up since the last one that completed.
    #[serde(default)]
    pub checkpoints_failed_in_a_row: u64,
    /// The attempts after the first.
    pub restarts: u64,
    /// What ended the last attempt that failed.
    pub last_failure: Option<Failure>,
    /// What is wrong with event time now.
    pub diagnoses: Vec<Diagnosis>,
}

/// One stage of the plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StageInfo {
    /// Its `name`, or else its `uid`, or else its kind. Two stages may have the same.
    pub name: String,
    /// The method that declared it, such as `map`.
    pub kind: String,
    /// The file and line that declare it.
    pub place: String,
    /// The task that it is fused into, numbered as by `--explain`.
    pub task: usize,
    /// Its inputs, in order.
    pub inputs: Vec<StageInput>,
    /// Whether it writes to a sink.
    pub is_sink: bool,
    /// If it ends a loop, the stage that begins it.
    #[serde(default)]
    pub loops_to: Option<usize>,
    /// What `--explain` says about it.
    pub facts: Vec<String>,
}

impl fmt::Display for StageInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.place)
    }
}

/// Where a stage's records come from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StageInput {
    /// The stage before it.
    pub from: usize,
    /// How the records are spread.
    pub route: Route,
}

/// One subtask of one stage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SubtaskMetrics {
    /// Its place in [`JobMetrics::stages`].
    pub stage: usize,
    /// Its number among the subtasks of all processes.
    pub subtask: usize,
    /// Records taken or, by a source, read. A stage that pre-aggregates counts them before its shuffle.
    pub records_in: u64,
    /// Records emitted, on all outputs.
    pub records_out: u64,
    /// The last watermark that came in or, at a source, went out, other than the one that ends the input.
    pub watermark: Option<Timestamp>,
    /// When the watermark was first seen where it is.
    pub watermark_since: Timestamp,
    /// When `records_in` was first seen where it is.
    pub records_since: Timestamp,
    /// All its input is idle.
    pub is_idle: bool,
    /// Event time has ended.
    pub has_ended: bool,
    /// Records dropped because they came behind the watermark.
    pub late_records: u64,
    /// Records too far ahead of the clock to move the watermark.
    pub future_records: u64,
    /// Records put aside as bad.
    pub dead_letters: u64,
    /// Keys that have state or timers.
    pub keys: u64,
    /// Event-time timers and open windows. It is estimated above 1,024 keys.
    pub event_timers: u64,
    /// Processing-time timers. It is estimated above 1,024 keys.
    pub processing_timers: u64,
    /// An estimate of keyed state in memory, plus other state as the last checkpoint saved it.
    pub state_bytes: u64,
    /// The files of the keyed state that `--state-memory` has moved to disk.
    pub state_disk_bytes: u64,
    /// Records whose keys had to be read from disk. All others were hits.
    pub state_disk_reads: u64,
    /// The earliest event-time timer, and how many keys wait for that time.
    pub next_timer: Option<(Timestamp, u64)>,
    /// Records that a source has yet to read, if it knows.
    pub records_behind: Option<u64>,
    /// The state of its own watermark, if it generates one.
    pub origin: Option<TimeOrigin>,
    /// The seconds that latency markers took from their sources to here.
    pub latency: Option<Buckets>,
}

/// One subtask of one chain of fused stages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskMetrics {
    /// The task, numbered as by `--explain`.
    pub task: usize,
    /// Its first stage.
    pub head: usize,
    /// Its number among the subtasks of all processes.
    pub subtask: usize,
    /// What it has read from its source or exchanges.
    pub records_in: u64,
    /// Time spent on its stages, or waiting for a sink or a service that they call.
    pub busy: Span,
    /// Time with no input, or waiting for its turn on the worker.
    pub idle: Span,
    /// Time blocked on a full exchange.
    pub back_pressured: Span,
    /// From the start of the last checkpoint to this task's first barrier.
    pub checkpoint_start_delay: Option<Span>,
    /// From that first barrier to the task's snapshot.
    pub checkpoint_alignment: Option<Span>,
    /// The last round of the back-pressure monitor.
    pub samples: Option<Samples>,
    /// What has blocked it since the monitor's last sample, or longer.
    #[serde(default)]
    pub holdup: Option<Holdup>,
}

/// One checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CheckpointMetrics {
    /// Its number.
    pub id: u64,
    /// When it was completed or given up. It is under way until then.
    pub ended_at: Option<Timestamp>,
    /// How long it took, if it was completed.
    pub duration: Option<Span>,
    /// The state that it wrote, without what it shares with earlier ones.
    pub bytes: u64,
    /// The longest start delay of any task.
    pub start_delay: Span,
    /// The longest alignment time of any task.
    pub alignment: Span,
    /// Why it was given up.
    pub failure: Option<String>,
}

/// The error that ended an attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// When it was reported.
    pub at: Timestamp,
    /// The stage and the cause.
    pub message: String,
}

impl Failure {
    #[doc(hidden)]
    pub fn new(at: Timestamp, message: String) -> Failure {
        Failure { at, message }
    }
}

/// Something that is wrong with a job's event time, in words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// What sort of trouble it is.
    pub kind: DiagnosisKind,
    /// The stage that suffers from it.
    pub stage: usize,
    /// The stage that causes it.
    pub culprit: usize,
    /// The split that causes it, if one does.
    pub split: Option<String>,
    /// What happens, why, and what to do.
    pub message: String,
}

impl Diagnosis {
    /// A diagnosis that blames no split.
    #[doc(hidden)]
    pub fn new(kind: DiagnosisKind, stage: usize, culprit: usize, message: String) -> Diagnosis {
        Diagnosis { kind, stage, culprit, split: None, message }
    }
}

/// The sorts of [`Diagnosis`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DiagnosisKind {
    /// A split or subtask that gets no records holds the watermark.
    SilentInput,
    /// Every input is idle, so nothing moves the watermark.
    AllInputsIdle,
    /// Records come, but their timestamps do not rise.
    TimeStandsStill,
    /// The watermark is queued behind records, or waits for a split that has not been read yet.
    HeldUp,
    /// More than half of a stage's records are dropped as late.
    MostlyLate,
    /// Timestamps look like seconds, microseconds or nanoseconds.
    WrongTimeUnit,
    /// The watermark moves, but more slowly than the clock.
    FallingBehind,
}

impl JobMetrics {
    /// Adds the metrics of another process of the same job.
    #[doc(hidden)]
    pub fn merge(&mut self, other: &JobMetrics) {
        // A process that has not joined this attempt yet may still tell of another plan.
        if other.stages.len() != self.stages.len() || other.parallelism != self.parallelism {
            return;
        }
        self.subtasks.extend(other.subtasks.iter().cloned());
        self.tasks.extend(other.tasks.iter().cloned());
        self.custom.extend(other.custom.iter().cloned());
        self.sort();
        for theirs in &other.checkpoints {
            if let Some(ours) = self.checkpoints.iter_mut().find(|ours| ours.id == theirs.id) {
                ours.start_delay = ours.start_delay.max(theirs.start_delay);
                ours.alignment = ours.alignment.max(theirs.alignment);
            }
        }
        self.restarts = self.restarts.max(other.restarts);
        let failures = self.last_failure.take().into_iter().chain(other.last_failure.clone());
        self.last_failure = failures.max_by_key(|failure| failure.at);
    }

    /// The subtasks of the stage at this place in [`JobMetrics::stages`].
    pub fn subtasks_of(&self, stage: usize) -> impl Iterator<Item = &SubtaskMetrics> + Clone {
        let start = self.subtasks.partition_point(|subtask| subtask.stage < stage);
        self.subtasks[start..].iter().take_while(move |subtask| subtask.stage == stage)
    }

    /// The last checkpoint that was completed, if it is still remembered.
    pub fn last_checkpoint(&self) -> Option<&CheckpointMetrics> {
        self.checkpoints.iter().rfind(|checkpoint| checkpoint.duration.is_some())
    }

    /// Adds a figure up over the subtasks of the stages that have this name.
    pub fn total(&self, name: &str, figure: impl Fn(&SubtaskMetrics) -> u64) -> u64 {
        self.subtasks.iter().filter(|subtask| self.stages[subtask.stage].name == name).map(figure).sum()
    }

    #[doc(hidden)]
    pub fn sort(&mut self) {
        self.subtasks.sort_by_key(|subtask| (subtask.stage, subtask.subtask));
        self.tasks.sort_by_key(|task| (task.task, task.head, task.subtask));
        self.custom.sort_by(|a, b| (&a.name, a.stage, a.subtask).cmp(&(&b.name, b.stage, b.subtask)));
    }

    #[doc(hidden)]
    pub fn checkpoint(&mut self, id: u64) -> &mut CheckpointMetrics {
        let place = self.checkpoints.iter().position(|checkpoint| checkpoint.id == id).unwrap_or_else(|| {
            self.checkpoints.drain(..self.checkpoints.len().saturating_sub(HISTORY - 1));
            self.checkpoints.push(CheckpointMetrics { id, ..CheckpointMetrics::default() });
            self.checkpoints.len() - 1
        });
        &mut self.checkpoints[place]
    }
}

/// The stages of `plan`, as the metrics show them.
pub fn describe(plan: &Plan, parallelism: usize) -> Vec<StageInfo> {
    // Loops do not nest, so a tail belongs to the last head before it.
    let last_head = |before| plan.stages()[..before].iter().rposition(|stage| stage.loop_role == LoopRole::Head);
    let mut stages = Vec::from_iter(plan.stages().iter().enumerate().map(|(place, stage)| StageInfo {
        name: stage.label.name.to_string(),
        kind: stage.kind.into(),
        place: format!("{}:{}", stage.label.file, stage.label.line),
        task: 0,
        inputs: stage.inputs.iter().map(|edge| StageInput { from: edge.from.0, route: edge.route }).collect(),
        is_sink: matches!(stage.role, Role::Sink(_)),
        loops_to: last_head(place).filter(|_| stage.loop_role == LoopRole::Tail),
        facts: stage.facts(),
    }));
    for (task, members) in plan.tasks(parallelism).into_iter().enumerate() {
        for stage in members {
            stages[stage.0].task = task;
        }
    }
    stages
}
