//! An operator's view of a checkpoint that is being restored.

use super::{GroupWatermarks, codec};
use crate::plan::StageId;
use crate::{Result, StageContext, Subtask};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::HashMap;
use std::sync::Arc;

/// One full set or one delta of a subtask's keyed entries, in storage.
pub(crate) trait EntryFile: Send + Sync {
    /// Shows each chunk in turn, as it was sent.
    fn read(&self, each: &mut dyn FnMut(&[u8]) -> Result) -> Result;
}

pub(crate) struct SavedKeys {
    pub subtask: Subtask,
    pub watermarks: GroupWatermarks,
    /// A full set, and then each delta in order.
    pub files: Vec<Box<dyn EntryFile>>,
}

/// What all subtasks of one stage saved, each list in the order of the subtasks.
#[derive(Default)]
pub(crate) struct SavedStage {
    pub values: Vec<Vec<u8>>,
    /// Records that the barrier overtook, by the number of their input.
    pub in_flight: Vec<(usize, Vec<u8>)>,
    pub keys: Vec<SavedKeys>,
}

/// The checkpoint that an attempt starts from, matched to the stages of its plan. It is empty on a fresh start.
#[derive(Clone, Default)]
pub(crate) struct Restored(pub HashMap<StageId, Arc<SavedStage>>);

impl Restored {
    pub fn has_in_flight(&self, stage: StageId) -> bool {
        self.0.get(&stage).is_some_and(|saved| !saved.in_flight.is_empty())
    }

    pub fn saved_for(&self, context: &StageContext) -> Option<Saved> {
        Some(Saved { subtask: context.subtask(), stage: Arc::clone(self.0.get(&context.stage())?) })
    }
}

/// What the subtasks of a stage saved. There may have been more or fewer of them than there are now.
pub struct Saved {
    subtask: Subtask,
    stage: Arc<SavedStage>,
}

impl Saved {
    /// The value of every subtask, in order.
    pub fn all<T: Serialize + DeserializeOwned>(&self) -> Result<Vec<T>> {
        self.stage.values.iter().map(|bytes| codec::decode(bytes)).collect()
    }

    /// This subtask's share of the values: each goes to exactly one subtask.
    pub fn share<T: Serialize + DeserializeOwned>(&self) -> Result<Vec<T>> {
        let mine = self.stage.values.iter().skip(self.subtask.index).step_by(self.subtask.count);
        mine.map(|bytes| codec::decode(bytes)).collect()
    }

    /// One value for this subtask, for state of which every subtask has a copy.
    pub fn copy<T: Serialize + DeserializeOwned>(&self) -> Result<Option<T>> {
        let values = &self.stage.values;
        self.subtask.index.checked_rem(values.len()).map(|old| codec::decode(&values[old])).transpose()
    }

    pub(crate) fn keys(&self) -> &[SavedKeys] {
        &self.stage.keys
    }

    pub(crate) fn inputs_in_flight(&self) -> impl Iterator<Item = usize> {
        self.stage.in_flight.iter().map(|(input, _)| *input)
    }

    pub(crate) fn in_flight(&self, input: usize) -> impl Iterator<Item = &[u8]> {
        self.stage.in_flight.iter().filter(move |(to, _)| *to == input).map(|(_, records)| records.as_slice())
    }
}
