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
//! | The stages | The methods of [`Stream`]. Inside the macro, each gives just its streams |
//! | Windows | [`window`] and [`aggregate`] |
//! | Joins, loops and reusable parts | [`join`], [`iteration`] and [`fragment`] |
//! | Sequences of records | [`pattern`] |
//! | State and timers | [`process`] |
//! | Sources and sinks | [`connectors`], [`formats`], and the traits in [`runtime::source`] and [`runtime::sink`] |
//! | Looking into a running job | [`metrics`], [`MonitorOptions`] and [`query`] |
//! | Reading and editing saved state | [`savepoint`] |
//! | Tests | [`testing`] and [`simulator`] |
//!
//! # Features
//!
//! | Default feature | Adds |
//! |---|---|
//! | `cli` | Flags and `MILLSTREAM_*` variables for [`Job::main`], and clap 4's `Args` for [`Options`] |
//! | `compact-str` | `CompactString`, a string that needs no allocation up to 24 bytes |
//! | `files` | The module `files`, CSV, and the spill files of `--batch` |
//! | `compression`, `encodings`, `glob` | Files in gzip or zstd, in other encodings than UTF-8, and named by patterns |
//! | `time` | The module `time`, with `IsoTime`, and calendar windows |
//! | `sketches` | The aggregates `approx_quantile` and `approx_count_distinct` |
//! | `signals` | A savepoint on SIGTERM and Ctrl-C |
//! | `dashboard` | `--ui` |
//! | `tracing` | Logs for the program's `tracing` subscriber |
//! | `simulator` | The module `simulator` |
//!
//! | Optional feature | Adds |
//! |---|---|
//! | `async` | The stage `map_async`, on tokio, and the module `embed` |
//! | `kafka`, `postgres`, `s3` | The modules of those names in [`connectors`], and `s3://` paths for files |
//! | `parquet` | `files::parquet` and `files::parquet_dir` |
//! | `avro`, `protobuf` | Those [`formats`], with a schema registry |
//! | `cluster` | Running on several machines |
//!
//! The manual is in the repository's folder `book`.

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;
#[cfg(any(test, doctest))]
mod book;
mod command_line;
pub mod connectors;
mod explain;
mod handle;
mod inspect;
mod job;
mod log;
pub mod metrics;
mod monitoring;
mod options;
pub mod pattern;
pub mod prelude;
mod progress;
pub mod query;
pub mod runtime;
pub mod savepoint;
mod signals;
#[cfg(feature = "simulator")]
pub mod simulator;
pub mod table;
pub mod testing;

/// The parser of the flags, for those of [your own](Options::with_own_flags).
#[cfg(feature = "cli")]
#[doc(no_inline)]
pub use clap;
/// A string that holds up to 24 bytes in itself, and so spares most fields and keys an allocation.
///
/// It has the key hash and the saved form of `String`, so a job can change from one to the other and still restore.
#[cfg(feature = "compact-str")]
#[doc(no_inline)]
pub use compact_str::CompactString;
pub use handle::JobHandle;
pub use job::{Job, Summary};
#[cfg(feature = "async")]
pub use millstream_connectors::embed;
pub use millstream_connectors::formats;
#[cfg(feature = "time")]
pub use millstream_connectors::time;
pub use millstream_core::codec::Migrated;
pub use millstream_core::{Answer, BoxError, ErrorKind, JobError, Result};
pub use millstream_macros::stream;
#[cfg(feature = "async")]
pub use millstream_operators::asynchronous;
pub use millstream_operators::{Either, Emitter, KeepingLate, Stream, source, try_source};
pub use millstream_operators::{aggregate, fragment, iteration, join, process, stage, window};
pub use options::{CheckpointOptions, ClusterOptions, Explain, MonitorOptions, OnSignal, Options};
