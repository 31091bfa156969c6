//! What nearly every job needs: `use millstream::prelude::*`.
//!
//! No release that is compatible with this one adds a name here, since it could clash with a name that a program gets
//! from another `*`. A name that you define or import yourself takes precedence.

pub use crate::stream;
pub use crate::{Job, Options};
#[cfg(feature = "time")]
pub use millstream_connectors::IsoTime;
#[cfg(feature = "files")]
pub use millstream_connectors::files;
#[cfg(feature = "kafka")]
pub use millstream_connectors::kafka;
#[cfg(feature = "postgres")]
pub use millstream_connectors::postgres;
pub use millstream_connectors::{
    Collected, channel, channels, collect, for_each, iter, iter_splits, slices, stderr, stdout,
};
pub use millstream_operators::aggregate::{
    Aggregate, count, count_distinct, count_if, folding, max, max_by_key, mean, min, min_by_key, sum, top_n,
    top_n_by_key,
};
#[cfg(feature = "async")]
pub use millstream_operators::asynchronous::requests;
pub use millstream_operators::fragment::{Four, Fragment, KeyedStream, NoStream, Three, Two, WithTime};
pub use millstream_operators::iteration::{rounds, until_all};
pub use millstream_operators::process::{
    BroadcastProcess, CoProcess, Context, KeyedContext, KeyedProcess, Process, Timer, Visit,
};
pub use millstream_operators::window::{Window, WindowResult, dynamic_session, global, session, sliding, tumbling};
pub use millstream_operators::{Either, Stream};
pub use millstream_operators::{source, try_source};
pub use millstream_runtime::source::{Source, monotonous, out_of_order};
pub use millstream_runtime::time::{EventTime, Untimed, days, hours, millis, minutes, seconds};
pub use millstream_runtime::{Result, Span, Timestamp};
pub use std::process::ExitCode;
