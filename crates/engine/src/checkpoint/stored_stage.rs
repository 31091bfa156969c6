//! What a stored checkpoint holds of one stage, for tools that do not run the job.

use super::manifest::{StageState, SubtaskKeys};
use super::{Stored, entries};
use millstream_core::codec::raw::Item;
use millstream_core::key_files::TableKind;
use millstream_core::plan::StateSpec;
use millstream_core::{Result, Timestamp};
use std::fmt;

/// One stage of a [`Stored`]. It prints as a few lines that need no file of keys.
#[derive(Clone, Debug)]
pub struct StoredStage {
    stored: Stored,
    index: usize,
}

impl Stored {
    /// The stages that have state, in the order of the job.
    pub fn stages(&self) -> impl Iterator<Item = StoredStage> {
        (0..self.checkpoint.stages.len()).map(|index| StoredStage { stored: self.clone(), index })
    }

    /// The stage that has this uid. The error lists those that there are.
    pub fn stage(&self, uid: &str) -> Result<StoredStage> {
        self.stages().find(|stage| stage.uid() == uid).ok_or_else(|| {
            let uids = Vec::from_iter(self.stages().map(|stage| format!("`{}`", stage.uid())));
            format!("{} has no state with the uid `{uid}`; it has {}", self.location, uids.join(", ")).into()
        })
    }
}

impl StoredStage {
    pub(super) fn state(&self) -> &StageState {
        &self.stored.checkpoint.stages[self.index]
    }

    /// The name of its state.
    pub fn uid(&self) -> &str {
        &self.state().uid
    }

    /// What its state means.
    pub fn spec(&self) -> Option<&StateSpec> {
        self.state().spec.as_ref()
    }

    /// The state that belongs to each subtask, and to no key.
    pub fn values(&self) -> impl Iterator<Item = Item<'_>> {
        self.state().values.iter().map(|value| Item(value))
    }

    fn table(&self, kind: TableKind) -> &[SubtaskKeys] {
        match kind {
            TableKind::Keys => &self.state().keys,
            TableKind::Pages => &self.state().pages,
        }
    }

    /// The number of subtasks that saved a table, which is 0 if the stage has none.
    pub fn subtasks(&self, kind: TableKind) -> usize {
        self.table(kind).len()
    }

    /// Shows each entry that one subtask saved, in the same order every time.
    pub fn read_subtask(&self, kind: TableKind, subtask: usize, each: &mut dyn FnMut(&[u8]) -> Result) -> Result {
        let keys = self.table(kind).get(subtask).ok_or_else(|| format!("`{}` had no subtask {subtask}", self.uid()))?;
        entries::for_each(&*self.stored.storage, keys, each)
    }

    /// Shows the entries of all subtasks.
    pub fn read(&self, kind: TableKind, each: &mut dyn FnMut(&[u8]) -> Result) -> Result {
        (0..self.subtasks(kind)).try_for_each(|subtask| self.read_subtask(kind, subtask, each))
    }
}

impl fmt::Display for StoredStage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stage = self.state();
        writeln!(f, "{}: {}, {} bytes", stage.uid, stage.name, stage.bytes())?;
        if let Some(spec) = &stage.spec {
            writeln!(f, "  state: {spec}")?;
        }
        if !stage.keys.is_empty() {
            let watermark = stage.keys.iter().flat_map(|keys| &keys.watermarks.0).map(|(_, time)| *time).min();
            let watermark =
                watermark.filter(|&time| time > Timestamp::MIN).map_or("none".into(), |time| time.to_string());
            writeln!(f, "  files of keys: {}, watermark: {watermark}", stage.files().count())?;
        }
        if !stage.in_flight.is_empty() {
            writeln!(f, "  in flight: {} bytes", stage.in_flight.iter().map(|(_, part)| part.len()).sum::<usize>())?;
        }
        Ok(())
    }
}
