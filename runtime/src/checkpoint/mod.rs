//! Checkpoints: barriers, what operators save at them, how that is stored, and how a job finds its way back.

mod briefing;
pub mod codec;
mod config;
mod coordinator;
mod damage;
mod deputy;
mod entries;
mod frames;
mod key_files;
mod ledger;
mod manifest;
mod matching;
mod pending;
mod recovery;
mod report;
mod saved;
mod savepoint;
mod schedule;
mod snapshot;
mod storage;
mod stored;

pub(crate) use briefing::Briefing;
pub use codec::Migrated;
pub(crate) use config::back_off;
pub use config::{Alignment, Checkpointing};
pub(crate) use coordinator::Coordinator;
pub(crate) use deputy::Deputy;
use entries::read_entries_unparsed;
pub(crate) use entries::{EntryStream, read_entries};
pub use frames::FORMAT_VERSION;
pub use matching::{Fate, RestoreReport, StateFate};
pub(crate) use recovery::{Proposal, Recovery, Start};
pub(crate) use report::{EntriesKind, GroupWatermarks, KeyedSnapshot, Report, Reports, SubtaskSnapshot};
pub(crate) use saved::Restored;
pub use saved::Saved;
pub(crate) use schedule::Claim;
pub use snapshot::{Saving, Snapshot};
pub(crate) use storage::Unavailable;
pub use storage::{Fault, LocalStorage, MemoryStorage, Operation, Storage, Upload};
pub use stored::Stored;

use crate::Timestamp;
use serde::{Deserialize, Serialize};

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
    /// When the coordinator started the checkpoint.
    pub started_at: crate::Timestamp,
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
    /// Names the job's history: drawn at its first start, and kept by every checkpoint and savepoint since.
    pub lineage: u64,
    /// Higher than that of every earlier run on the same checkpoint folder, and of the run that was restored.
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
