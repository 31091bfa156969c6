//! The built-in sources and sinks. Yours implement the traits in [`runtime::source`](crate::runtime::source) and
//! [`runtime::sink`](crate::runtime::sink), as these do.

#[cfg(any(feature = "avro", feature = "kafka", feature = "postgres", feature = "protobuf", feature = "s3"))]
pub use millstream_connectors::Secret;
#[cfg(feature = "files")]
pub use millstream_connectors::files;
#[cfg(feature = "kafka")]
pub use millstream_connectors::kafka;
#[cfg(feature = "postgres")]
pub use millstream_connectors::postgres;
#[cfg(feature = "s3")]
pub use millstream_connectors::s3;
pub use millstream_connectors::{
    Collected, Console, ForEach, Iter, Slices, channel, channels, collect, for_each, iter, iter_splits, slices, stderr,
    stdout,
};
pub use millstream_io::source::{Backfill, backfill};
