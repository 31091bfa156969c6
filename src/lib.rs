//! A stream processor with Flink's semantics, compiled into your binary by a macro.

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;
mod checkpoint_options;
mod explain;
mod job;
mod options;
pub mod prelude;
mod signals;
pub mod simulator;
pub mod testing;

pub use checkpoint_options::CheckpointOptions;
pub use job::{Job, JobHandle, Summary};
pub use millstream_connectors as connectors;
pub use millstream_macros::stream;
pub use millstream_operators as operators;
#[cfg(feature = "async")]
pub use millstream_operators::asynchronous;
pub use millstream_operators::{aggregate, process, window};
pub use millstream_runtime as runtime;
pub use millstream_runtime::checkpoint::Migrated;
pub use millstream_runtime::{BoxError, ErrorKind, JobError, Result};
pub use options::{Explain, OnSignal, Options};
