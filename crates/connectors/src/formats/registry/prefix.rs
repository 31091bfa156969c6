//! Confluent's wire format: a byte 0 and a schema's id, or a byte 1 and its GUID, and for Protobuf the path of the message
//! type. It stands before the data, or in a header.

use crate::formats::varint;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaId {
    Number(u32),
    Guid(u128),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            SchemaId::Number(number) => write!(f, "{number}"),
            SchemaId::Guid(guid) => {
                let hex = format!("{guid:032x}");
                write!(f, "{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
            }
        }
    }
}

/// Gives the schema, and where the data starts in `message`. A message of another type than `indexes` is refused.
pub fn read(message: &[u8], header: Option<&[u8]>, indexes: Option<&[u32]>) -> Result<(SchemaId, usize), String> {
    const CUT: &str = "it ends within the id of its schema";
    let (id, mut rest) = match header.unwrap_or(message) {
        [0, rest @ ..] => rest.split_first_chunk().map(|(id, rest)| (SchemaId::Number(u32::from_be_bytes(*id)), rest)),
        [1, rest @ ..] => rest.split_first_chunk().map(|(id, rest)| (SchemaId::Guid(u128::from_be_bytes(*id)), rest)),
        [] => None,
        [first, ..] => return Err(format!("it starts with the byte {first}, so it names no schema in a registry")),
    }
    .ok_or(CUT)?;
    if let Some(expected) = indexes {
        let mut next = || varint::read(&mut rest).ok().and_then(|number| u32::try_from(number).ok());
        let found =
            next().and_then(|count| if count == 0 { Some(vec![0]) } else { (0..count).map(|_| next()).collect() });
        let found = found.ok_or("the indexes of its message type are damaged")?;
        if found != expected {
            return Err(format!("its message type has the indexes {found:?}, and `message_indexes` is {expected:?}"));
        }
    }
    Ok((id, if header.is_some() { 0 } else { message.len() - rest.len() }))
}

pub fn write(id: u32, indexes: Option<&[u32]>, bytes: &mut Vec<u8>) {
    bytes.push(0);
    bytes.extend(id.to_be_bytes());
    match indexes {
        None => {}
        Some([0]) => bytes.push(0),
        Some(indexes) => {
            varint::write(indexes.len() as i64, bytes);
            for &index in indexes {
                varint::write(index.into(), bytes);
            }
        }
    }
}
