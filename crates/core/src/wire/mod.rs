//! How records travel between processes.
//!
//! Like the codec of checkpoints it describes itself, which `flatten`, `untagged` and `skip_serializing_if` need, and
//! keeps `None`, `Some(None)` and `Some(())` apart. Both ends run the same binary, so it is built for speed alone:
//! a value is a tag and a number of fixed width, and the name of a field or variant is spelled once in a batch.

mod reader;
#[cfg(test)]
mod tests;
mod writer;

use crate::codec::Error;
use crate::{Data, Stamp, Timestamp};
use reader::Reader;
use serde::Serialize;
use writer::Writer;

mod tag {
    pub const UNIT: u8 = 0;
    pub const NONE: u8 = 1;
    pub const SOME: u8 = 2;
    pub const BOOL: u8 = 3;
    pub const U8: u8 = 4;
    pub const U16: u8 = 5;
    pub const U32: u8 = 6;
    pub const U64: u8 = 7;
    pub const U128: u8 = 8;
    pub const I8: u8 = 9;
    pub const I16: u8 = 10;
    pub const I32: u8 = 11;
    pub const I64: u8 = 12;
    pub const I128: u8 = 13;
    pub const F32: u8 = 14;
    pub const F64: u8 = 15;
    pub const CHAR: u8 = 16;
    /// These five are followed by a count.
    pub const TEXT: u8 = 17;
    pub const BYTES: u8 = 18;
    pub const NEW_NAME: u8 = 19;
    pub const SEQ: u8 = 20;
    pub const MAP: u8 = 21;
    /// These three have a number below [`SMALL`] added to them.
    pub const NAME: u8 = 0x40;
    pub const SHORT_SEQ: u8 = 0x80;
    pub const SHORT_MAP: u8 = 0xc0;
    pub const SMALL: u8 = 0x40;
}

/// Appends a batch. If all its records have the same stamp, as they do without event time, that is written once.
pub fn encode<T: Serialize>(records: &[(T, Stamp)], bytes: &mut Vec<u8>) -> Result<(), Error> {
    let time = |stamp: Stamp| stamp.get().unwrap_or(Timestamp::MIN).to_le_bytes();
    let first = records.first().map_or(Stamp::NONE, |(_, stamp)| *stamp);
    let is_uniform = records.iter().all(|(_, stamp)| *stamp == first);
    let mut writer = Writer::new(std::mem::take(bytes));
    writer.counted(is_uniform.into(), records.len())?;
    writer.raw(time(first));
    for (record, stamp) in records {
        if !is_uniform {
            writer.raw(time(*stamp));
        }
        record.serialize(&mut writer)?;
    }
    *bytes = writer.into_bytes();
    Ok(())
}

/// Reads the records that `encode` has written.
pub fn decode<T: Data>(bytes: &[u8]) -> Result<Vec<(T, Stamp)>, Error> {
    let mut reader = Reader::new(bytes);
    let (is_uniform, count) = (reader.raw()? == [1], reader.count()?);
    let mut stamp = Stamp::at(Timestamp::from_le_bytes(reader.raw()?));
    let mut records = Vec::with_capacity(count.min(bytes.len()));
    for _ in 0..count {
        if !is_uniform {
            stamp = Stamp::at(Timestamp::from_le_bytes(reader.raw()?));
        }
        records.push((T::deserialize(&mut reader)?, stamp));
    }
    reader.finish().map(|()| records)
}
