//! How state and in-flight records are written: MessagePack with field names.

use crate::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Appends the encoding of `value` to `bytes`.
pub fn encode_into<T: Serialize + ?Sized>(value: &T, bytes: &mut Vec<u8>) -> Result {
    Ok(value.serialize(&mut rmp_serde::Serializer::new(bytes).with_struct_map().with_human_readable())?)
}

/// Reads the value that `bytes` holds.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    Ok(T::deserialize(&mut rmp_serde::Deserializer::from_read_ref(bytes).with_human_readable())?)
}

/// Describes the serialized form of `T`.
pub fn shape_of<T: DeserializeOwned>() -> String {
    std::any::type_name::<T>().to_owned()
}

/// A value of a hidden type. If it could not be encoded, saving or decoding it reports why.
#[derive(Clone, Debug)]
pub struct Encoded(Result<Vec<u8>, String>);

impl Encoded {
    pub(crate) fn new(value: &impl Serialize) -> Encoded {
        let mut bytes = Vec::new();
        Encoded(encode_into(value, &mut bytes).map(|()| bytes).map_err(|error| error.to_string()))
    }

    pub(crate) fn decode<T: DeserializeOwned>(self) -> Result<T> {
        decode(&self.0?)
    }
}

impl Serialize for Encoded {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.as_ref().map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> serde::Deserialize<'de> for Encoded {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(|bytes| Encoded(Ok(bytes)))
    }
}
