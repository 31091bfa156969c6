//! Parquet files as a source and as a sink, on the column readers and writers of Apache's crate.
//!
//! Both start from the [shape](shape) of the record's type. The source matches that with a file's schema, and makes
//! records straight from the decoded columns. The sink stages rows in its hidden files, and turns each into Parquet when
//! it is published.

mod probe;
mod read;
mod shape;
mod write;

pub use read::{ParquetFiles, parquet};
pub(super) use write::convert;
pub use write::{ParquetCodec, ToParquet, parquet_dir};
