//! The sources and sinks of millstream. They use only the public traits of the runtime, as yours can.

#[cfg(all(feature = "files", any(test, feature = "fuzzing")))]
#[doc(hidden)]
pub mod agreement;
pub mod channel;
mod closure;
mod console;
pub mod debezium;
mod debug;
#[cfg(feature = "async")]
pub mod embed;
mod excerpt;
#[cfg(feature = "files")]
pub mod files;
pub mod formats;
mod iter;
#[cfg(feature = "kafka")]
pub mod kafka;
mod memory;
#[cfg(feature = "postgres")]
pub mod postgres;
#[cfg(feature = "s3")]
pub mod s3;
#[cfg(any(feature = "avro", feature = "kafka", feature = "postgres", feature = "protobuf", feature = "s3"))]
mod service;

#[doc(hidden)]
pub mod status_line;
#[cfg(feature = "time")]
pub mod time;

pub use channel::{channel, channels};
pub use closure::{Collected, ForEach, collect, for_each};
pub use console::{Console, stderr, stdout};
pub use iter::{Iter, iter, iter_splits};
pub use memory::{Slices, slices};
#[cfg(any(feature = "avro", feature = "kafka", feature = "postgres", feature = "protobuf", feature = "s3"))]
pub use service::Secret;
#[cfg(feature = "time")]
pub use time::{IsoTime, Time};

/// An error that running the job again cannot cure.
fn permanent(cause: String) -> millstream_core::BoxError {
    millstream_core::Permanent(cause.into()).into()
}

use millstream_core::lock;
