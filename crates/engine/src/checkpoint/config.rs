//! The knobs of checkpoints and recovery.

use super::Stored;
use millstream_core::Span;
use millstream_core::time::{minutes, seconds};
use millstream_io::storage::Storage;
use std::sync::Arc;

/// What a task does between the first and the last barrier of a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alignment {
    /// It waits for the barrier on every channel.
    Aligned,
    /// Once the checkpoint is this old, its barriers overtake queued records, which are saved with it.
    UnalignedAfter(Span),
    /// It reads on, so a restore may apply some records twice.
    AtLeastOnce,
}

/// Where and how a job takes checkpoints, and what it starts from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Checkpointing {
    /// The checkpoint folder. The job resumes from the latest checkpoint there.
    pub storage: Arc<dyn Storage>,
    /// The time from the end of one checkpoint to the start of the next.
    pub interval: Span,
    /// A checkpoint that takes longer fails.
    pub timeout: Span,
    /// How barriers pass tasks with several channels.
    pub alignment: Alignment,
    /// The number of checkpoints that are kept.
    pub retained: usize,
    /// The attempt fails when more checkpoints than this have failed in a row.
    pub tolerated_failures: u32,
    /// A savepoint to start from, unless the folder's checkpoints already descend from it.
    pub restore: Option<Stored>,
    /// `restore` starts a second job, which sinks take for another than the one that saved it.
    pub is_fork: bool,
    /// A savepoint is taken whenever the clock passes a multiple of this.
    pub savepoint_interval: Option<Span>,
    /// The number of those savepoints that are kept.
    pub retained_savepoints: usize,
    /// The job stops with a savepoint once its sources have read their history.
    pub ends_with_savepoint: bool,
    /// Go back to `restore` although later output has been committed.
    pub allow_repeated_output: bool,
    /// The uids whose saved state is left behind, once.
    pub drop_state: Vec<String>,
    /// How often a failed job is started again in this process. The count starts afresh after ten good minutes.
    pub max_restarts: u32,
    /// The wait before the first restart. It doubles each time, up to a minute.
    pub restart_delay: Span,
    /// Tells this process from all others on the folder. It is drawn at random if it is not given.
    pub process_id: Option<u64>,
}

impl Checkpointing {
    /// The usual settings.
    pub fn new(storage: Arc<dyn Storage>) -> Checkpointing {
        Checkpointing {
            storage,
            interval: seconds(10),
            timeout: minutes(10),
            alignment: Alignment::Aligned,
            retained: 2,
            tolerated_failures: 10,
            restore: None,
            is_fork: false,
            savepoint_interval: None,
            retained_savepoints: 3,
            ends_with_savepoint: false,
            allow_repeated_output: false,
            drop_state: Vec::new(),
            max_restarts: 3,
            restart_delay: seconds(1),
            process_id: None,
        }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        self.interval.require_positive("the checkpoint interval")?;
        self.timeout.require_positive("the checkpoint timeout")?;
        self.restart_delay.require_not_negative("the restart delay")?;
        if let Alignment::UnalignedAfter(wait) = self.alignment {
            wait.require_not_negative("the time before a checkpoint turns unaligned")?;
        }
        self.savepoint_interval.map_or(Ok(()), |interval| interval.require_positive("the savepoint interval"))?;
        if self.retained_savepoints == 0 {
            return Err("at least 1 savepoint must be retained".into());
        }
        if self.retained == 0 { Err("at least 1 checkpoint must be retained".into()) } else { Ok(()) }
    }
}
