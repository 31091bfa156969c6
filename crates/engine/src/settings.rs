//! The knobs of the runtime. The launcher fills them from its flags.

use crate::Observer;
use crate::checkpoint::Checkpointing;
use crate::metrics::Metrics;
use crate::queries::Queries;
use millstream_core::key_groups::KEY_GROUPS;
use millstream_core::metrics::JobState;
use millstream_core::progress::Progress;
use millstream_core::time::millis;
use millstream_core::{Clock, Span};
use millstream_runtime::context::TaskSettings;
use std::path::PathBuf;
use std::sync::Arc;

/// How a job is run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The number of workers, and so of subtasks of each stage.
    pub parallelism: usize,
    /// The most records a second that all sources together read.
    pub max_rate: Option<u64>,
    /// The bytes that may wait for one subtask on one input, shared among its senders.
    pub buffer_bytes: usize,
    /// The most records that a source reads between two watermarks, and that a task handles in one step.
    pub batch_records: usize,
    /// The longest that output waits in a buffer while its worker is busy.
    pub flush_after: Span,
    /// How often each source subtask emits a latency marker.
    pub latency_interval: Option<Span>,
    /// The source of processing time.
    pub clock: Clock,
    /// Checkpoints and recovery, if the job has them.
    pub checkpoints: Option<Checkpointing>,
    /// Batch mode, with the bytes that all sorts together may hold in memory.
    pub batch_memory: Option<usize>,
    /// The bytes that all keyed state of the process may take in memory. The rest goes to disk.
    pub state_memory: Option<usize>,
    /// The folder for that state, if it is not the temporary one.
    pub state_dir: Option<PathBuf>,
    /// A value that reads back changed is warned of, and does not fail the job.
    pub allows_lossy_serde: bool,
    /// The job is stuck once a call or a wait for a sink has lasted this long.
    pub stuck_after: Span,
    /// Is told of checkpoints, restarts and warnings.
    pub observer: Observer,
    /// Where the sources say how much of their input they have read.
    pub progress: Progress,
    /// Where the workers leave their metrics.
    pub metrics: Metrics,
    /// Where the workers get queries from.
    pub queries: Queries,
    /// A seed decides all that happens, so a stage waits for work that it gives to other threads.
    pub is_simulated: bool,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            parallelism: 1,
            max_rate: None,
            buffer_bytes: 1 << 20,
            batch_records: 4096,
            flush_after: millis(10),
            latency_interval: None,
            clock: Clock::system(),
            checkpoints: None,
            batch_memory: None,
            state_memory: None,
            state_dir: None,
            allows_lossy_serde: false,
            stuck_after: millis(60_000),
            observer: Observer::default(),
            progress: Progress::default(),
            metrics: Metrics::default(),
            queries: Queries::default(),
            is_simulated: false,
        }
    }
}

impl Settings {
    /// Whether the job stops with a savepoint once its sources have read their history.
    pub fn ends_with_savepoint(&self) -> bool {
        self.checkpoints.as_ref().is_some_and(|config| config.ends_with_savepoint)
    }

    /// Puts the job in a state, and tells the observer if that is a change.
    #[doc(hidden)]
    pub fn enter(&self, state: JobState, detail: Option<String>) {
        self.metrics.enter(state, detail).into_iter().for_each(|change| self.observer.tell(change));
    }

    /// An attempt begins by looking for a checkpoint, if the job has them.
    pub(crate) fn enter_attempt(&self) {
        let folder = self.checkpoints.as_ref().map(|config| config.storage.locate(""));
        let state = if folder.is_some() { JobState::Restoring } else { JobState::Starting };
        self.enter(state, folder.map(|folder| format!("it looks for the latest checkpoint in {folder}")));
    }

    pub(crate) fn for_tasks(&self) -> TaskSettings {
        TaskSettings {
            clock: self.clock.clone(),
            buffer_bytes: self.buffer_bytes,
            batch_records: self.batch_records,
            max_rate: self.max_rate,
            latency_interval: self.latency_interval,
            batch_memory: self.batch_memory,
            ends_with_savepoint: self.ends_with_savepoint(),
            state_memory: self.state_memory,
            state_dir: self.state_dir.clone(),
            allows_lossy_serde: self.allows_lossy_serde,
            is_simulated: self.is_simulated,
            progress: self.progress.clone(),
            instruments: Arc::clone(self.metrics.instruments()),
        }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        if !(1..=KEY_GROUPS).contains(&self.parallelism) {
            return Err(format!("the parallelism must be from 1 to {KEY_GROUPS}, but is {}", self.parallelism));
        }
        if self.max_rate == Some(0) {
            return Err("the maximum rate must be at least 1 record a second".into());
        }
        if self.buffer_bytes == 0 || self.batch_records == 0 {
            return Err("the buffer size and the batch size must be at least 1".into());
        }
        if self.batch_memory == Some(0) {
            return Err("the memory of batch mode must be at least 1 byte".into());
        }
        if self.state_memory == Some(0) {
            return Err("the memory for keyed state must be at least 1 byte".into());
        }
        if self.batch_memory.is_some() && self.checkpoints.is_some() && !self.ends_with_savepoint() {
            let cause = "batch mode cannot take checkpoints, which would not hold the records being sorted";
            return Err(format!("{cause}; for a savepoint at its end, add --end-with-savepoint"));
        }
        if let Some(checkpointing) = &self.checkpoints {
            checkpointing.check()?;
        }
        self.flush_after.require_not_negative("the flush deadline")?;
        self.latency_interval.map_or(Ok(()), |interval| interval.require_positive("the latency interval"))
    }
}
