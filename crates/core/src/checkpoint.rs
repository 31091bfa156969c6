//! The names and markers of checkpoints, which pass between tasks, connectors and the coordinator.

use crate::Timestamp;
use serde::{Deserialize, Serialize};
use std::{fmt, io};

/// The number of a checkpoint. Those of completed checkpoints rise through all the runs of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CheckpointId(pub u64);

impl std::fmt::Display for CheckpointId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// Divides a stream into the records that a checkpoint includes and those that it does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Barrier {
    /// The checkpoint.
    pub id: CheckpointId,
    /// What a task with several input channels does when the barrier has come on only some.
    #[doc(hidden)]
    pub handling: Handling,
    /// The job stops after this checkpoint, so sinks should close what they have open.
    pub is_last: bool,
    /// The checkpoint is to become a savepoint, and the job goes on.
    #[doc(hidden)]
    pub is_live_savepoint: bool,
    /// When the coordinator started the checkpoint.
    pub started_at: Timestamp,
}

impl Barrier {
    #[doc(hidden)]
    pub fn new(id: CheckpointId, handling: Handling, is_last: bool, started_at: Timestamp) -> Barrier {
        Barrier { id, handling, is_last, is_live_savepoint: false, started_at }
    }
}

/// How a task waits for a barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Handling {
    /// A channel that has delivered the barrier is not read until all have.
    Aligned,
    /// Aligned until the clock reaches this time. Then the barrier overtakes queued records, which are saved with it.
    OvertakeAt(Timestamp),
    /// Every channel is read on, so a restore may apply some records twice.
    AtLeastOnce,
}

/// One run of a job, as a sink needs to know it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attempt {
    /// Whether the job takes checkpoints. If not, nothing is ever replayed and the other fields are unset.
    pub checkpointing: bool,
    /// Identifies the job across its runs. It is drawn at the first start, and kept by every checkpoint and savepoint
    /// since.
    pub lineage: u64,
    /// A number that is higher than that of every earlier run on the same checkpoint folder, and of the run that was
    /// restored.
    pub generation: u64,
    /// The checkpoint that this run starts from.
    pub restored_from: Option<CheckpointId>,
    /// The user accepts that output committed after `restored_from` is written a second time.
    pub allow_repeated_output: bool,
    /// The checkpoint is a savepoint or the end of a finished job, so the run that took it went on to commit its output.
    #[doc(hidden)]
    pub follows_stop: bool,
}

impl Attempt {
    /// A run that takes checkpoints, for a test of a sink's recovery. The default is one that takes none.
    #[doc(hidden)]
    pub fn new(generation: u64, restored_from: Option<CheckpointId>) -> Attempt {
        Attempt { checkpointing: true, generation, restored_from, ..Attempt::default() }
    }
}

/// An operation of the storage failed, and may succeed if it is tried again.
#[derive(Debug)]
pub struct Unavailable {
    /// What could not be done, and why.
    pub message: String,
    /// That of the storage's error.
    pub kind: io::ErrorKind,
}

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Unavailable {}
