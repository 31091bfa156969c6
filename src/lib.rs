//! A stream processor with Flink's semantics, compiled into your binary by a macro.
//!
//! [`stream!`] turns a pipeline into a [`Job`], and [`Options`] say how to run it.
//!
//! ```
//! use millstream::prelude::*;
//!
//! let counts = Collected::new();
//! let job = stream!({
//!     source(iter([('a', 100), ('b', 900), ('a', 400)]).watermarks(|(_, time)| *time, out_of_order(seconds(1))))
//!         .key_by(|(letter, _)| letter)
//!         .window(tumbling(minutes(1)))
//!         .aggregate(count())
//!         .map(|result| (result.key, result.value))
//!         .sink(collect(&counts));
//! });
//! job.run(&Options::default())?;
//! assert_eq!(counts.take_sorted(), [('a', 2), ('b', 1)]);
//! # Ok::<(), millstream::JobError>(())
//! ```
//!
//! | For | See |
//! |---|---|
//! | The stages | The methods of [`Stream`](operators::Stream). Inside the macro, each gives just its streams |
//! | Windows | [`window`] and [`aggregate`] |
//! | State and timers | [`process`] |
//! | Sources and sinks | [`connectors`], [`formats`], and the traits in [`runtime::source`] and [`runtime::sink`] |
//! | Looking into a running job | [`metrics`] and [`MonitorOptions`] |
//! | Tests | [`testing`] and [`simulator`] |
//!
//! The default features `compression`, `encodings` and `glob` let files be in gzip or zstd, be in UTF-16 or
//! Windows-1252, and be named by patterns. The default feature `dashboard` serves `--ui`.
//! The feature `async` adds the stage `map_async`, on tokio. The features `kafka`, `postgres` and `s3` add the
//! modules of those names to [`connectors`]. The feature `cluster` lets a job run on several machines.
//! The manual is in the repository's folder `book`.

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;
#[cfg(any(test, doctest))]
mod book;
mod checkpoint_options;
mod cluster_options;
mod command_line;
mod explain;
mod job;
mod log;
mod monitor_options;
mod options;
pub mod prelude;
mod progress;
mod signals;
#[cfg(feature = "simulator")]
pub mod simulator;
pub mod testing;
mod watch;

pub use checkpoint_options::CheckpointOptions;
pub use cluster_options::ClusterOptions;
pub use job::{Job, JobHandle, Summary};
pub use millstream_connectors as connectors;
pub use millstream_connectors::formats;
#[cfg(feature = "time")]
pub use millstream_connectors::time;
pub use millstream_macros::stream;
#[cfg(feature = "dashboard")]
pub use millstream_monitor::to_prometheus;
pub use millstream_operators as operators;
#[cfg(feature = "async")]
pub use millstream_operators::asynchronous;
pub use millstream_operators::{aggregate, process, window};
pub use millstream_runtime as runtime;
pub use millstream_runtime::checkpoint::Migrated;
pub use millstream_runtime::{BoxError, ErrorKind, JobError, Result, metrics};
pub use monitor_options::MonitorOptions;
pub use options::{Explain, OnSignal, Options};
