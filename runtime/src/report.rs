//! Carries snapshots and other reports from the tasks to the checkpoint coordinator.
//!
//! Any worker may send, and the coordinator's thread receives. Workers therefore never write to storage themselves.
//! The queue counts the bytes that wait, so that tasks can slow down when the storage falls behind.

use crossbeam::queue::SegQueue;
use millstream_core::checkpoint::CheckpointId;
use millstream_core::key_files::{KeyFile, LocalFile, SavedRuns, TableId, TableKind};
use millstream_core::plan::StageId;
use millstream_core::{Subtask, Timestamp};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::Waker;

/// Keyed state that may wait to be written before its operators are made to wait.
const MOST_UNWRITTEN_BYTES: usize = 96 << 20;
/// Scans of the keys wait much sooner, which leaves the rest to keys that records are about to change.
const MOST_SCANNED_AHEAD_BYTES: usize = 4 << 20;

/// What a task tells the coordinator.
#[expect(missing_docs, reason = "each variant describes its fields")]
#[derive(Serialize, Deserialize)]
pub enum Report {
    /// A task has taken its snapshot. Each keyed part is whole once its last chunk has come, before or after this.
    Snapshotted { id: CheckpointId, parts: Vec<SubtaskSnapshot> },
    /// Whole entries of one table of keyed state.
    Entries { id: CheckpointId, table: TableId, chunk: Vec<u8>, is_last: bool },
    /// A task cannot take part in this checkpoint, through no fault.
    Declined { id: CheckpointId, reason: String },
    /// A task has processed the end of its data. It still answers checkpoints.
    TaskEnded,
    /// A source subtask has read its history, at whose end the job is to stop.
    HistoryEnded,
    /// All of a table that keeps some entries on disk. It never leaves its process.
    #[serde(skip)]
    Runs { id: CheckpointId, table: TableId, runs: LocalRuns },
}

/// The runs of one subtask, with the files that the checkpoint folder does not have yet.
pub struct LocalRuns {
    /// What the manifest is to say.
    pub saved: SavedRuns,
    /// What is to be stored.
    pub new_files: Vec<(KeyFile, Arc<LocalFile>)>,
}

/// What one operator or feed saved. A stage may have two for one subtask: its input's and its operator's.
#[derive(Serialize, Deserialize)]
pub struct SubtaskSnapshot {
    /// The stage that saved it.
    pub stage: StageId,
    /// The subtask that saved it.
    pub subtask: Subtask,
    /// The state that belongs to the subtask.
    pub value: Option<ByteBuf>,
    /// Records that the barrier overtook, by the number of their input.
    pub in_flight: Vec<(usize, ByteBuf)>,
    /// The tables of keyed state that follow, as [`Report::Entries`] or [`Report::Runs`].
    pub keyed: Vec<KeyedSnapshot>,
}

/// What a keyed subtask saves at the barrier. Its entries come later.
#[derive(Serialize, Deserialize)]
pub struct KeyedSnapshot {
    /// The table that they are from.
    pub table: TableKind,
    /// Which keys the entries have.
    pub kind: EntriesKind,
    /// How far event time had got.
    pub watermarks: GroupWatermarks,
}

/// Which keys a snapshot has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EntriesKind {
    /// Every key.
    Full,
    /// The changes since the last completed checkpoint, which this subtask took in this attempt.
    Delta,
}

/// The watermark of each key group of a subtask, in order, as runs of a length and a watermark.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupWatermarks(pub Vec<(usize, Timestamp)>);

/// The queue of reports. Each task adds a few for a checkpoint, apart from chunks, which are bounded in bytes.
pub struct Reports {
    queue: SegQueue<Report>,
    unwritten_bytes: AtomicUsize,
    wants_checkpoint: AtomicBool,
    coordinator: Waker,
    workers: Vec<Waker>,
}

impl Reports {
    pub(crate) fn new(coordinator: Waker, workers: Vec<Waker>) -> Reports {
        let (unwritten_bytes, wants_checkpoint) = Default::default();
        Reports { queue: SegQueue::new(), unwritten_bytes, wants_checkpoint, coordinator, workers }
    }

    /// Queues a report, and wakes the coordinator.
    pub fn send(&self, report: Report) {
        if let Report::Entries { chunk, .. } = &report {
            self.unwritten_bytes.fetch_add(chunk.len(), Ordering::AcqRel);
        }
        self.queue.push(report);
        self.wake_coordinator();
    }

    /// Takes the oldest report.
    pub fn receive(&self) -> Option<Report> {
        let report = self.queue.pop()?;
        if let Report::Entries { chunk, .. } = &report
            && self.unwritten_bytes.fetch_sub(chunk.len(), Ordering::AcqRel) >= MOST_SCANNED_AHEAD_BYTES
        {
            for waker in &self.workers {
                waker.wake_by_ref();
            }
        }
        Some(report)
    }

    /// Whether chunks come faster than they are written. The workers are woken when that may have ended.
    pub fn is_congested(&self) -> bool {
        self.unwritten_bytes.load(Ordering::Acquire) >= MOST_UNWRITTEN_BYTES
    }

    /// Whether the storage has enough to do for now. The workers are woken when that may have ended.
    pub fn is_busy(&self) -> bool {
        self.unwritten_bytes.load(Ordering::Acquire) >= MOST_SCANNED_AHEAD_BYTES
    }

    /// Asks the coordinator for a checkpoint as soon as none is under way.
    pub fn request_checkpoint(&self) {
        self.wants_checkpoint.store(true, Ordering::Release);
        self.wake_coordinator();
    }

    /// Whether a checkpoint has been asked for since the last call.
    pub fn take_checkpoint_request(&self) -> bool {
        self.wants_checkpoint.swap(false, Ordering::AcqRel)
    }

    /// Makes the coordinator look at the job again.
    pub fn wake_coordinator(&self) {
        self.coordinator.wake_by_ref();
    }
}
