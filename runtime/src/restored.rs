//! The checkpoint that an attempt starts from, as the engine hands it to the tasks.

use crate::report::GroupWatermarks;
use millstream_core::key_files::SavedRuns;
use millstream_core::plan::StageId;
use millstream_core::{Result, Subtask};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

/// One full set, delta or run of a subtask's keyed entries, in storage.
pub trait EntryFile: Send + Sync {
    /// Shows each chunk in turn, as it was sent.
    fn read(&self, each: &mut dyn FnMut(&[u8]) -> Result) -> Result;

    /// Where it is, if it is in this machine's file system.
    fn local_path(&self) -> Option<PathBuf>;

    /// Whether it is in the job's checkpoint folder, so that later checkpoints may refer to it.
    fn is_reusable(&self) -> bool;
}

/// The keyed state that one subtask saved.
pub struct SavedKeys {
    /// The subtask, which gives its key groups.
    pub subtask: Subtask,
    /// How far event time had got.
    pub watermarks: GroupWatermarks,
    /// A full set and then each delta in order, or else one for each of the runs.
    pub files: Vec<Box<dyn EntryFile>>,
    /// Set if the subtask kept keys on disk.
    pub runs: Option<SavedRuns>,
}

/// What all subtasks of one stage saved, each list in the order of the subtasks.
#[derive(Default)]
pub struct SavedStage {
    /// The layout that they were saved under, if the stage now has another.
    pub former_layout: Option<String>,
    /// The state that belongs to each subtask.
    pub values: Vec<Vec<u8>>,
    /// Records that the barrier overtook, by the number of their input.
    pub in_flight: Vec<(usize, Vec<u8>)>,
    /// The keyed state.
    pub keys: Vec<SavedKeys>,
    /// The pages of large state.
    pub pages: Vec<SavedKeys>,
}

/// The checkpoint that an attempt starts from, matched to the stages of its plan. It is empty on a fresh start.
#[derive(Clone, Default)]
pub struct Restored(pub HashMap<StageId, Arc<SavedStage>>);

impl Restored {
    pub(crate) fn has_in_flight(&self, stage: StageId) -> bool {
        self.0.get(&stage).is_some_and(|saved| !saved.in_flight.is_empty())
    }
}
