//! The input of a keyed stage in batch mode: it is sorted first, and then given back one key at a time.

mod sort;

use crate::batch::sort::{Merge, Sorter};
use millstream_core::codec::{RoundTrip, Trip};
use millstream_core::plan::{LoopRole, LoopScope};
use millstream_core::{BoxError, Data, Key, Result, Stamp, Timestamp, codec};
use millstream_runtime::StageContext;
use millstream_runtime::exchange::KeyAudit;

/// How records of type `T` are written to a spill file and read back.
pub struct RecordCodec<T> {
    encode: fn(&T, &mut Vec<u8>, &mut RoundTrip, &StageContext) -> Result,
    decode: fn(&[u8]) -> Result<T>,
}

impl<T: Data> Default for RecordCodec<T> {
    fn default() -> Self {
        let encode = |record: &T, bytes: &mut Vec<u8>, round_trip: &mut RoundTrip, context: &StageContext| {
            let form = codec::encode_with_form(record, bytes)?;
            round_trip.sample::<T>(bytes, form, context)
        };
        RecordCodec { encode, decode: codec::decode }
    }
}

/// What a [`SortedInput`] gives next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// A record of the current key, which is due once event time has got to this watermark.
    Record(Timestamp),
    /// The current key has no more.
    EndOfKey,
    /// No key is left.
    EndOfInput,
}

/// Sorts a stage's records by key and time, within its share of the memory of batch mode.
pub struct SortedInput<T> {
    codec: RecordCodec<T>,
    sorter: Sorter,
    sorted: Merge,
    scratch: (Vec<u8>, Vec<u8>),
    /// The encoded key whose records are being given back.
    key: Option<Vec<u8>>,
    /// The slot that the last of them went to.
    pub(crate) slot: u32,
    /// Event time stops here for every key. Until the replay, it is the last watermark of the input.
    pub(crate) last_watermark: Timestamp,
    round_trip: RoundTrip,
    key_audit: KeyAudit,
    context: StageContext,
}

/// A stage in a loop is left as it is: it must hand each round on.
pub(crate) fn must_sort(context: &StageContext) -> bool {
    context.settings().batch_memory.is_some()
        && context.plan().stage(context.stage()).loop_role != LoopRole::Head
        && context.inputs().iter().all(|input| input.loop_scope == LoopScope::Once)
}

/// A batch run that ends with a savepoint keeps each key that still has state at the end of its records.
pub(crate) fn holds_one_key(context: &StageContext) -> bool {
    must_sort(context) && !context.settings().ends_with_savepoint
}

fn spill_failed(error: std::io::Error) -> BoxError {
    format!("cannot spill sorted records to {}: {error}", std::env::temp_dir().display()).into()
}

impl<T> SortedInput<T> {
    /// Gives none unless the stage is to sort. The budget is divided equally among the subtasks of all keyed stages.
    pub fn new(codec: RecordCodec<T>, context: &StageContext) -> Option<Box<Self>> {
        let memory = context.settings().batch_memory.filter(|_| must_sort(context))?;
        let keyed = context.plan().stages().iter().filter_map(|stage| stage.state.as_ref()?.key.as_ref());
        let sorter = Sorter::new(memory / keyed.count().max(1) / context.layout().own_workers().len());
        let (sorted, scratch) = Default::default();
        Some(Box::new(SortedInput {
            codec,
            sorter,
            sorted,
            scratch,
            key: None,
            slot: 0,
            last_watermark: Timestamp::MIN,
            round_trip: RoundTrip::new(Trip::Spill),
            key_audit: KeyAudit::new(context),
            context: context.clone(),
        }))
    }

    /// Adds a record.
    pub fn push(&mut self, key: &impl Key, record: &T, stamp: Stamp) -> Result {
        let (key_bytes, record_bytes) = &mut self.scratch;
        key_bytes.clear();
        record_bytes.clear();
        if self.key_audit.wanted_of(1) > 0 {
            self.key_audit.check(key)?;
        }
        codec::encode_key_into(key, key_bytes)?;
        (self.codec.encode)(record, record_bytes, &mut self.round_trip, &self.context)?;
        self.sorter.push(key_bytes, stamp.get().unwrap_or(Timestamp::MIN), record_bytes).map_err(spill_failed)
    }

    /// Ends the adding, and begins the giving back.
    pub fn seal(&mut self) -> Result {
        self.sorted = self.sorter.finish().map_err(spill_failed)?;
        Ok(())
    }

    /// What comes next.
    pub fn peek(&self) -> Next {
        match (self.sorted.peek(), &self.key) {
            (None, None) => Next::EndOfInput,
            (Some(item), key) if key.as_ref().is_none_or(|key| *key == item.key) => {
                Next::Record(item.time.saturating_sub(1))
            }
            _ => Next::EndOfKey,
        }
    }

    /// Takes the next record.
    pub fn take(&mut self) -> Result<Option<(T, Stamp)>> {
        let Some(item) = self.sorted.pop().map_err(spill_failed)? else { return Ok(None) };
        self.key = Some(item.key);
        Ok(Some(((self.codec.decode)(&item.record)?, Stamp::at(item.time))))
    }

    /// Moves on after [`Next::EndOfKey`].
    pub fn end_key(&mut self) {
        self.key = None;
    }
}
