//! What an operator writes its state to at a barrier, and reads it from at a restore.
//!
//! Both happen on the task's thread. State is encoded there and handed to the coordinator as bytes, so it need not
//! be shared between threads.

mod entries;
mod saved;

pub use entries::{EntryStream, read_entries_unparsed};
pub use saved::Saved;

use crate::StageContext;
use crate::report::{KeyedSnapshot, SubtaskSnapshot};
use millstream_core::checkpoint::Barrier;
use millstream_core::key_files::TableId;
use millstream_core::{Data, Result, Stamp, codec};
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
        let part = SubtaskSnapshot { stage, subtask, value: None, in_flight: Vec::new(), keyed: Vec::new() };
        Snapshot { barrier, context: context.clone(), part }
    }

    /// The barrier that the state belongs to.
    pub fn barrier(&self) -> Barrier {
        self.barrier
    }

    /// Saves this subtask's state, as one value. [`Snapshot::save_as`] also checks it.
    pub fn save<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        codec::encode_into(value, self.start_value()?)
    }

    /// Saves this subtask's state, as one value that will be restored as a `T`. It fails if it finds that the value would
    /// not read back as it is, which it checks for every savepoint and for a sample of checkpoints.
    pub fn save_as<T: Data>(&mut self, value: &(impl Serialize + ?Sized)) -> Result {
        let (context, is_last) = (self.context.clone(), self.barrier.is_last);
        write_checked::<T>(value, self.start_value()?, is_last, &context)
    }

    fn start_value(&mut self) -> Result<&mut Vec<u8>> {
        if self.context.plan().stage(self.part.stage).state.is_none() {
            return Err(millstream_core::Permanent("it saves state, but its declaration names none".into()).into());
        }
        Ok(self.part.value.insert(Default::default()))
    }

    pub(crate) fn save_in_flight<T: Data>(&mut self, input: usize, records: &[&(T, Stamp)]) -> Result {
        if !records.is_empty() {
            let mut bytes = Vec::new();
            write_checked::<Vec<(T, Stamp)>>(records, &mut bytes, false, &self.context)?;
            self.part.in_flight.push((input, bytes.into()));
        }
        Ok(())
    }

    /// Promises keyed state, which follows on the stream, or else as runs.
    #[doc(hidden)]
    pub fn save_keyed(&mut self, keyed: KeyedSnapshot) -> EntryStream {
        let table = TableId { stage: self.part.stage, subtask: self.part.subtask.index, kind: keyed.table };
        self.part.keyed.push(keyed);
        EntryStream::new(self.barrier.id, table, self.context.clone())
    }

    pub(crate) fn into_part(self) -> Option<SubtaskSnapshot> {
        let part = self.part;
        self.context.meter().saved_bytes.set(part.value.as_ref().map_or(0, |value| value.len() as u64));
        (part.value.is_some() || !part.keyed.is_empty() || !part.in_flight.is_empty()).then_some(part)
    }
}

fn write_checked<T: Data>(
    value: &(impl Serialize + ?Sized),
    bytes: &mut Vec<u8>,
    is_last: bool,
    context: &StageContext,
) -> Result {
    let form = codec::encode_with_form(value, bytes)?;
    let mut round_trip = context.round_trip().borrow_mut();
    round_trip.begin_checkpoint(is_last);
    round_trip.sample::<T>(bytes, form, context)
}
