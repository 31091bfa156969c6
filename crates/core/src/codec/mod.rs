//! How state and in-flight records are written: CBOR with field names, mapped so that nothing is lost.
//!
//! The usual mappings of serde to CBOR, MessagePack and JSON write `None`, `Some(None)` and `Some(())` alike, and skip
//! fields that the reading type lacks. Here `None` is null, a unit is undefined and `Some` is a tag, and a saved field
//! with nowhere to go is an error.

mod difference;
mod error;
mod migrated;
pub mod raw;
mod reader;
mod round_trip;
mod shape;
#[cfg(test)]
mod tests;
mod writer;

pub use error::Error;
pub use migrated::Migrated;
pub use round_trip::{Checked, RoundTrip, Trip};
pub use shape::shape_of;
pub(crate) use writer::Form;

use crate::{Permanent, Result};
use reader::Reader;
use serde::Serialize;
use serde::de::DeserializeOwned;
use writer::Writer;

const SOME_TAG: u64 = 7;
/// Version `n` of a [`Migrated`] value has this tag plus `n`.
const VERSION_TAGS: u64 = 0x6d00;
/// The name by which [`Migrated`] makes itself known to the writer and the reader.
pub(crate) const MIGRATED: &str = "millstream::Migrated";
/// The writer has the reader's limit, so that it saves nothing that could not be restored.
const DEEPEST: u32 = 256;

/// Appends the encoding of `value` to `bytes`.
pub fn encode_into<T: Serialize + ?Sized>(value: &T, bytes: &mut Vec<u8>) -> Result {
    encode_with_form(value, bytes).map(drop)
}

/// Like [`encode_into`], and says which variants and fields the value has.
pub fn encode_with_form<T: Serialize + ?Sized>(value: &T, bytes: &mut Vec<u8>) -> Result<Form> {
    write(value, Writer::new(bytes))
}

/// Appends bytes that are the same for keys which are in one key group, and so differ from those of `encode_into`.
pub fn encode_key_into(key: &impl Serialize, bytes: &mut Vec<u8>) -> Result {
    let mut writer = Writer::new(bytes);
    writer.is_key = true;
    write(key, writer).map(drop)
}

/// Starts the encoding of a pair, with `key` as [`encode_key_into`] writes it. The second value must follow.
pub fn begin_pair(key: &impl Serialize, bytes: &mut Vec<u8>) -> Result {
    minicbor::Encoder::new(&mut *bytes).array(2)?;
    encode_key_into(key, bytes)
}

#[inline]
fn write<T: Serialize + ?Sized>(value: &T, mut writer: Writer<'_>) -> Result<Form> {
    value.serialize(&mut writer).map_err(|error| Permanent(error.into()))?;
    Ok(writer.form)
}

/// Reads the value that `bytes` holds.
pub fn decode<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let mut reader = Reader::new(bytes);
    let value = T::deserialize(&mut reader)?;
    // With `flatten` and `untagged`, serde drops unknown fields out of the reader's sight. Writing the value shows them.
    let buffered = reader.finish()?;
    if !buffered.is_empty() {
        let mut again = Vec::with_capacity(bytes.len());
        encode_into(&value, &mut again)?;
        let kept = reader::texts(&again)?;
        if let Some(lost) = buffered.iter().find(|&name| !kept.contains(name)) {
            return Err(Error::lost_field(lost).into());
        }
    }
    Ok(value)
}

/// A value of a hidden type. If it could not be encoded, saving or decoding it reports why.
#[derive(Clone, Debug)]
pub struct Encoded(Result<Vec<u8>, String>);

impl Encoded {
    /// Encodes `value`.
    pub fn new(value: &impl Serialize) -> Encoded {
        let mut bytes = Vec::new();
        Encoded(encode_into(value, &mut bytes).map(|()| bytes).map_err(|error| error.to_string()))
    }

    /// A copy of a value that is encoded already.
    pub fn from_item(item: raw::Item<'_>) -> Encoded {
        Encoded(Ok(item.0.to_vec()))
    }

    /// The encoded value.
    pub fn item(&self) -> Result<raw::Item<'_>> {
        Ok(raw::Item(self.0.as_ref().map_err(String::as_str)?))
    }

    /// Reads the value as a `T`.
    pub fn decode<T: Serialize + DeserializeOwned>(&self) -> Result<T> {
        decode(self.0.as_ref().map_err(String::as_str)?)
    }
}

impl Serialize for Encoded {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0.as_ref().map_err(serde::ser::Error::custom)?)
    }
}

impl<'de> serde::Deserialize<'de> for Encoded {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_bytes::deserialize(deserializer).map(|bytes| Encoded(Ok(bytes)))
    }
}
