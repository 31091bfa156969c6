//! A stream processor with Flink's semantics, compiled into your binary by a macro.

mod explain;
mod job;
mod options;
pub mod prelude;

pub use job::{Job, JobHandle, Summary};
pub use millstream_operators as operators;
pub use millstream_runtime as runtime;
pub use millstream_runtime::{BoxError, ErrorKind, JobError, Result};
pub use options::{Explain, Options};
