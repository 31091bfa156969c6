//! What the connectors to outside services share: retries, secrets, and sinks that deliver from a thread of their own.

#[cfg(any(feature = "avro", feature = "kafka", feature = "postgres", feature = "protobuf"))]
pub mod io_thread;
#[cfg(any(feature = "kafka", feature = "postgres"))]
pub mod progress;
pub mod retry;
mod secret;
#[cfg(any(feature = "kafka", feature = "postgres"))]
pub mod writer;

pub use secret::Secret;
