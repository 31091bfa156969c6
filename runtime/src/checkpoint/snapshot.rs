//! An operator's view of a checkpoint that is being taken.

use super::{Barrier, EntryStream, KeyedSnapshot, SubtaskSnapshot, codec};
use crate::{Result, StageContext};
use serde::Serialize;

/// How far a snapshot that runs beside processing has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Saving {
    /// Everything is handed over.
    Done,
    /// It waits for storage, which will wake the worker.
    Blocked,
    /// More is left for the next step.
    Moved,
}

/// Receives one subtask's state at a barrier.
pub struct Snapshot {
    barrier: Barrier,
    context: StageContext,
    part: SubtaskSnapshot,
}

impl Snapshot {
    pub(crate) fn new(barrier: Barrier, context: &StageContext) -> Snapshot {
        let (stage, subtask) = (context.stage(), context.subtask());
        let part = SubtaskSnapshot { stage, subtask, value: None, in_flight: Vec::new(), keyed: None };
        Snapshot { barrier, context: context.clone(), part }
    }

    /// The barrier that the state belongs to.
    pub fn barrier(&self) -> Barrier {
        self.barrier
    }

    /// Saves this subtask's state, as one value.
    pub fn save<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        if self.context.execution().plan.stage(self.part.stage).state.is_none() {
            return Err(crate::Permanent("it saves state, but its declaration names none".into()).into());
        }
        codec::encode_into(value, self.part.value.insert(Default::default()))
    }

    pub(crate) fn save_in_flight(&mut self, input: usize, records: Vec<u8>) {
        self.part.in_flight.push((input, records.into()));
    }

    /// Promises keyed state, which follows on the stream.
    pub(crate) fn save_keyed(&mut self, keyed: KeyedSnapshot) -> EntryStream {
        self.part.keyed = Some(keyed);
        EntryStream::new(self.barrier.id, self.context.clone())
    }

    pub(crate) fn into_part(self) -> Option<SubtaskSnapshot> {
        let part = self.part;
        self.context.meter().saved_bytes.set(part.value.as_ref().map_or(0, |value| value.len() as u64));
        (part.value.is_some() || part.keyed.is_some() || !part.in_flight.is_empty()).then_some(part)
    }
}
