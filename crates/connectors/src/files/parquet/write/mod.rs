//! The sink's encoder, which stages rows, and the conversion of a staged file to Parquet.
//!
//! Parquet cannot be appended to, and wants many rows of a column together. So a part grows as rows, like one of text,
//! with the same small buffer however many partitions are open and however often checkpoints come.
//!
//! A staged file starts with [`MAGIC`], and then has a [`Header`] as JSON and the [rows](staged), each after its length
//! in 4 bytes. It describes itself, so that a changed program can publish what an earlier one has left.

mod conversion;
mod schema;
mod staged;

pub use conversion::convert;

use super::probe::ask;
use super::shape::Shape;
use crate::files::PartFiles;
use crate::formats::{Encoder, Warning};
use crate::permanent;
use millstream_core::Result;
use millstream_core::time::minutes;
use schema::Column;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::sync::Arc;

const MAGIC: &[u8; 8] = b"MSROWS1\n";

/// Writes Parquet to new files in `folder`, exactly once; see [`PartFiles`].
///
/// The schema comes from the record's type, which needs `Deserialize` as well as `Serialize`. A part stays open for
/// five minutes, whatever the interval of checkpoints; [`roll_after`](PartFiles::roll_after) sets another age.
pub fn parquet_dir(folder: impl AsRef<Path>) -> PartFiles<ToParquet> {
    let encoder =
        ToParquet { codec: ParquetCodec::default(), timestamps: Arc::default(), header: None, has_rounded: false };
    PartFiles::new(folder, encoder).roll_after(minutes(5))
}

/// How the pages of a Parquet file are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ParquetCodec {
    /// Fast, and known to every reader.
    #[default]
    Snappy,
    /// Smaller, and a little slower.
    Zstd,
    /// For readers that lack zstd.
    Gzip,
    /// No compression.
    Uncompressed,
}

#[derive(Debug, Serialize, Deserialize)]
struct Header {
    codec: ParquetCodec,
    root: Column,
}

/// The encoder of [`parquet_dir`]. No other sink can use it.
#[derive(Clone, Debug)]
pub struct ToParquet {
    codec: ParquetCodec,
    timestamps: Arc<[String]>,
    header: Option<Arc<Header>>,
    has_rounded: bool,
}

impl<P> PartFiles<ToParquet, P> {
    /// Sets the compression. It is Snappy by default.
    pub fn codec(mut self, codec: ParquetCodec) -> Self {
        self.encoder.codec = codec;
        self
    }

    /// Writes these fields of the type `Timestamp` as timestamps, which would otherwise be plain numbers. A nested field
    /// is named as in `order.placed_at`.
    pub fn timestamps(mut self, fields: impl IntoIterator<Item: Into<String>>) -> Self {
        self.encoder.timestamps = fields.into_iter().map(Into::into).collect();
        self
    }
}

impl ToParquet {
    fn header(&self) -> Result<&Header> {
        self.header.as_deref().ok_or_else(|| permanent("Parquet is written only by `files::parquet_dir`".into()))
    }
}

/// Appends what `write` does, after its length.
fn framed<T>(bytes: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Result<T>) -> Result<T> {
    let start = bytes.len();
    bytes.extend([0; 4]);
    let written = write(bytes)?;
    let length =
        i32::try_from(bytes.len() - start - 4).map_err(|_| permanent("a record has more than 2 GiB".into()))?;
    bytes[start..][..4].copy_from_slice(&length.to_le_bytes());
    Ok(written)
}

impl<T: Serialize + DeserializeOwned> Encoder<T> for ToParquet {
    const NAME: &'static str = "Parquet";
    const EXTENSION: &'static str = "parquet";
    const IS_STAGED: bool = true;

    fn open(&mut self) -> Result {
        let root = Column::of_record(&Shape::of(ask::<T>), &self.timestamps).map_err(permanent)?;
        self.header = Some(Arc::new(Header { codec: self.codec, root }));
        Ok(())
    }

    fn encode(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result {
        let has_rounded = staged::write(&self.header()?.root, record, bytes);
        self.has_rounded |= has_rounded.map_err(|error| permanent(error.to_string()))?;
        Ok(())
    }

    fn write_header(&mut self, _: &T, bytes: &mut Vec<u8>) -> Result {
        bytes.extend(MAGIC);
        framed(bytes, |bytes| Ok(serde_json::to_writer(bytes, self.header()?)?))
    }

    fn write_record(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result {
        framed(bytes, |bytes| self.encode(record, bytes))
    }

    fn take_warning(&mut self) -> Option<Warning> {
        let cause = "a time is rounded down to the microsecond, which is the unit of its column";
        std::mem::take(&mut self.has_rounded).then(|| Warning::new("nanoseconds", cause))
    }
}
