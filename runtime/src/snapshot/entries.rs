//! Keyed state travels to and from storage as chunks of entries, so that neither end holds it all.
//!
//! An entry is its length in 4 little-endian bytes, and then that many bytes of one encoded value.

use crate::StageContext;
use crate::report::Report;
use millstream_core::checkpoint::CheckpointId;
use millstream_core::codec::RoundTrip;
use millstream_core::key_files::TableId;
use millstream_core::{Data, Result, codec};
use serde::Serialize;

const CHUNK_BYTES: usize = 256 << 10;
const LENGTH_BYTES: usize = size_of::<u32>();

/// Sends one subtask's entries for one checkpoint.
pub struct EntryStream {
    id: CheckpointId,
    table: TableId,
    context: StageContext,
    chunk: Vec<u8>,
}

impl EntryStream {
    pub(super) fn new(id: CheckpointId, table: TableId, context: StageContext) -> EntryStream {
        EntryStream { id, table, context, chunk: Vec::new() }
    }

    /// Adds an entry that will be restored as a `T`, and returns whether that filled a chunk.
    pub fn write<T: Data>(&mut self, entry: &impl Serialize, round_trip: &mut RoundTrip) -> Result<bool> {
        let start = self.chunk.len();
        self.chunk.extend([0; LENGTH_BYTES]);
        let form = codec::encode_with_form(entry, &mut self.chunk)?;
        round_trip.sample::<T>(&self.chunk[start + LENGTH_BYTES..], form, &self.context)?;
        let length = u32::try_from(self.chunk.len() - start - LENGTH_BYTES);
        let length = length.map_err(|_| "the state of one key is above 4 GiB, which a checkpoint cannot hold")?;
        self.chunk[start..start + LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
        let is_full = self.chunk.len() >= CHUNK_BYTES;
        if is_full {
            self.send(false);
            self.chunk.reserve(CHUNK_BYTES + CHUNK_BYTES / 8);
        }
        Ok(is_full)
    }

    /// Sends the last chunk.
    pub fn finish(mut self) {
        self.send(true);
    }

    fn send(&mut self, is_last: bool) {
        let chunk = std::mem::take(&mut self.chunk);
        self.context.reports().send(Report::Entries { id: self.id, table: self.table, chunk, is_last });
    }
}

/// Shows the bytes of each entry of a chunk.
pub fn read_entries_unparsed(mut chunk: &[u8], mut each: impl FnMut(&[u8]) -> Result) -> Result {
    while !chunk.is_empty() {
        let split = chunk.split_first_chunk::<LENGTH_BYTES>();
        let split = split.and_then(|(length, rest)| rest.split_at_checked(u32::from_le_bytes(*length) as usize));
        let (entry, rest) = split.ok_or("an entry of keyed state is cut short")?;
        each(entry)?;
        chunk = rest;
    }
    Ok(())
}
