//! A record that a source could not read.

use serde::{Deserialize, Serialize};
use std::fmt;

/// A record that could not be read, as the error of `SplitReader::read`.
///
/// A reader that returns one has moved past it, and can be read on. Under `source(..)` it stops the job for good; under
/// `try_source(..)` it goes to the second stream.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BadRecord {
    /// Where it is.
    pub place: RecordPlace,
    /// What is wrong with it.
    pub cause: String,
    /// Its content. It is serialized as text if it is UTF-8, and as a list of numbers if not.
    #[serde(with = "text_or_numbers")]
    pub bytes: Vec<u8>,
    /// The record was past a size limit, and `bytes` is only its start.
    pub is_cut: bool,
}

/// Where a record is in its source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum RecordPlace {
    /// The line of a file on which the record starts, from 1.
    Line { file: String, line: u64 },
    /// An offset in a partition of a log.
    Offset { partition: String, offset: u64 },
    /// The number of a row in a Parquet or Avro file, from 1.
    Row { file: String, row: u64 },
}

impl BadRecord {
    /// A record that is kept whole.
    pub fn new(place: RecordPlace, bytes: impl Into<Vec<u8>>, cause: impl Into<String>) -> BadRecord {
        BadRecord { place, cause: cause.into(), bytes: bytes.into(), is_cut: false }
    }
}

impl fmt::Display for RecordPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            RecordPlace::Line { file, line } => write!(f, "{file}:{line}"),
            RecordPlace::Offset { partition, offset } => write!(f, "{partition} at offset {offset}"),
            RecordPlace::Row { file, row } => write!(f, "{file}, row {row}"),
        }
    }
}

impl fmt::Display for BadRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.cause)
    }
}

impl std::error::Error for BadRecord {}

mod text_or_numbers {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(bytes) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => serializer.collect_seq(bytes),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Content {
            Text(String),
            Numbers(Vec<u8>),
        }
        Ok(match Content::deserialize(deserializer)? {
            Content::Text(text) => text.into_bytes(),
            Content::Numbers(bytes) => bytes,
        })
    }
}
