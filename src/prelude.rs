//! What nearly every job needs: `use millstream::prelude::*`.

pub use crate::stream;
pub use crate::{Job, Options};
#[cfg(feature = "files")]
pub use millstream_connectors::files;
#[cfg(feature = "kafka")]
pub use millstream_connectors::kafka;
#[cfg(feature = "postgres")]
pub use millstream_connectors::postgres;
pub use millstream_connectors::{
    Collected, channel, channels, collect, for_each, iter, iter_splits, slices, stderr, stdout,
};
#[cfg(feature = "time")]
pub use millstream_connectors::{IsoTime, Time};
pub use millstream_operators::aggregate::{Aggregate, count, count_if, folding, max, mean, min, sum, top_n};
#[cfg(feature = "async")]
pub use millstream_operators::asynchronous::{Failed, requests};
pub use millstream_operators::fragment::{Four, Fragment, KeyedStream, NoStream, Three, Two, WithTime};
pub use millstream_operators::iteration::{rounds, until_all};
pub use millstream_operators::process::{
    BroadcastProcess, CoProcess, Context, KeyedContext, KeyedProcess, Local, Process, Timer, Visit,
};
pub use millstream_operators::window::{Window, WindowResult, dynamic_session, global, session, sliding, tumbling};
pub use millstream_operators::{Either, Stream};
pub use millstream_operators::{source, try_source};
pub use millstream_runtime::source::{BadRecord, Source, monotonous, out_of_order};
pub use millstream_runtime::time::{EventTime, Untimed, days, hours, millis, minutes, seconds};
pub use millstream_runtime::{Result, Span, Timestamp};
pub use std::process::ExitCode;
