//! An operator's view of a checkpoint that is being restored.

use crate::StageContext;
use crate::restored::{SavedKeys, SavedStage};
use millstream_core::key_files::TableKind;
use millstream_core::{Result, Subtask, codec};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::sync::Arc;

/// What the subtasks of a stage saved. There may have been more or fewer of them than there are now.
pub struct Saved {
    subtask: Subtask,
    stage: Arc<SavedStage>,
}

impl Saved {
    /// Gives none if the checkpoint has nothing for the stage.
    pub(crate) fn of(context: &StageContext) -> Option<Saved> {
        Some(Saved { subtask: context.subtask(), stage: Arc::clone(context.job().restored.0.get(&context.stage())?) })
    }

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

    /// The layout that the state was saved under, if the stage now has another.
    #[doc(hidden)]
    pub fn former_layout(&self) -> Option<&str> {
        self.stage.former_layout.as_deref()
    }

    #[doc(hidden)]
    pub fn table(&self, kind: TableKind) -> &[SavedKeys] {
        match kind {
            TableKind::Keys => &self.stage.keys,
            TableKind::Pages => &self.stage.pages,
        }
    }

    pub(crate) fn inputs_in_flight(&self) -> impl Iterator<Item = usize> {
        self.stage.in_flight.iter().map(|(input, _)| *input)
    }

    pub(crate) fn in_flight(&self, input: usize) -> impl Iterator<Item = &[u8]> {
        self.stage.in_flight.iter().filter(move |(to, _)| *to == input).map(|(_, records)| records.as_slice())
    }
}
