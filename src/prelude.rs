//! What nearly every job needs: `use millstream::prelude::*`.
//!
//! No release that is compatible with this one adds a name here, since it could clash with a name that a program gets
//! from another `*`. A name that you define or import yourself takes precedence. The modules `kafka` and
//! `postgres` are in [`connectors`](crate::connectors) only, because there are crates of those names.

#[cfg(feature = "files")]
#[doc(no_inline)]
pub use crate::connectors::files;
#[doc(no_inline)]
pub use crate::connectors::{
    Collected, channel, channels, collect, for_each, iter, iter_splits, slices, stderr, stdout,
};
#[doc(no_inline)]
pub use crate::stream;
#[cfg(feature = "time")]
#[doc(no_inline)]
pub use crate::time::IsoTime;
#[doc(no_inline)]
pub use crate::{Job, Options};
pub use millstream_core::time::{EventTime, Untimed, days, hours, millis, minutes, seconds};
pub use millstream_core::{Result, Span, Timestamp};
pub use millstream_io::source::{Source, monotonous, out_of_order};
#[doc(no_inline)]
pub use millstream_operators::aggregate::{
    Aggregate, count, count_distinct, count_if, folding, max, max_by_key, mean, min, min_by_key, sum, top_n,
    top_n_by_key,
};
#[cfg(feature = "async")]
#[doc(no_inline)]
pub use millstream_operators::asynchronous::requests;
#[doc(no_inline)]
pub use millstream_operators::fragment::{Four, Fragment, KeyedStream, NoStream, Three, Two, WithTime};
#[doc(no_inline)]
pub use millstream_operators::iteration::{rounds, until_all};
#[doc(no_inline)]
pub use millstream_operators::process::{
    BroadcastProcess, CoProcess, Context, KeyedContext, KeyedProcess, Process, Timer, Visit,
};
#[doc(no_inline)]
pub use millstream_operators::window::{Window, WindowResult, dynamic_session, global, session, sliding, tumbling};
#[doc(no_inline)]
pub use millstream_operators::{Either, Stream};
#[doc(no_inline)]
pub use millstream_operators::{source, try_source};
pub use std::process::ExitCode;
