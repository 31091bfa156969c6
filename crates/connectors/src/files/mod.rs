//! Sources that read files, and a sink that writes a folder of them. With the feature `s3`, each also takes paths such as
//! `s3://bucket/folder`.

#[macro_use]
mod address;
#[cfg(feature = "avro")]
mod avro;
mod block_index;
mod block_start;
mod blocks;
mod doubts;
mod follow;
#[cfg(feature = "compression")]
mod gzip;
mod hole;
mod identity;
mod input;
mod namesakes;
#[cfg(feature = "s3")]
mod object_reader;
#[cfg(any(feature = "avro", feature = "parquet", feature = "s3"))]
mod objects;
mod options;
#[cfg(any(feature = "avro", feature = "parquet", feature = "s3"))]
mod parallel;
#[cfg(feature = "parquet")]
mod parquet;
mod paths;
mod pipe;
mod reader;
pub(crate) mod records;
#[cfg(feature = "s3")]
mod retries;
mod sink;
mod source;
mod split_reader;
mod stamp;
mod stdin;
mod text_buffer;
mod transport;
#[cfg(feature = "encodings")]
mod utf16;

#[cfg(feature = "avro")]
pub use avro::{AvroFiles, avro, avro_dir};
pub use follow::Followed;
#[cfg(feature = "parquet")]
pub use parquet::{ParquetCodec, ParquetFiles, ToParquet, parquet, parquet_dir};
pub use paths::Paths;
pub use sink::{ByFunction, PartFiles, Unpartitioned};
pub use source::Files;
pub use stdin::{Stdin, stdin};

use crate::formats::{Csv, Json, Text, ToCsv, ToJson, ToText};
use millstream_core::BoxError;
use serde::de::DeserializeOwned;
use std::path::Path;

/// Reads a JSON value from each line of some files and folders.
pub fn jsonl<T: DeserializeOwned + 'static>(paths: impl Paths) -> Files<Json<T>> {
    Files::new(paths, Json::default())
}

/// Reads a record from each row of some CSV files and folders; see [`Csv`].
pub fn csv<T: DeserializeOwned + 'static>(paths: impl Paths) -> Files<Csv<T>> {
    Files::new(paths, Csv::default())
}

/// Reads each line of some files and folders, and skips the blank lines.
pub fn lines(paths: impl Paths) -> Files<Text> {
    Files::new(paths, Text::default())
}

/// Writes JSON Lines to new files in `folder`, exactly once; see [`PartFiles`].
pub fn jsonl_dir(folder: impl AsRef<Path>) -> PartFiles {
    PartFiles::new(folder, ToJson)
}

/// Writes CSV to new files in `folder`, exactly once; see [`PartFiles`] and [`ToCsv`].
pub fn csv_dir(folder: impl AsRef<Path>) -> PartFiles<ToCsv> {
    PartFiles::new(folder, ToCsv::default())
}

/// Writes a line of text for each record to new files in `folder`, exactly once; see [`PartFiles`].
pub fn lines_dir(folder: impl AsRef<Path>) -> PartFiles<ToText> {
    PartFiles::new(folder, ToText)
}

/// Says what could not be done to which path, as in "cannot read x.csv: permission denied".
fn cannot<'a>(verb: &'a str, path: &'a Path) -> impl Fn(std::io::Error) -> BoxError + 'a {
    move |error| format!("cannot {verb} {}: {error}", path.display()).into()
}
