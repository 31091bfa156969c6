//! What nearly every job needs: `use millstream::prelude::*`.

pub use crate::{Job, Options};
pub use millstream_operators::{Either, Stream};
pub use millstream_runtime::source::{Source, monotonous, out_of_order};
pub use millstream_runtime::time::{EventTime, Untimed, days, hours, millis, minutes, seconds};
pub use millstream_runtime::{Span, Timestamp};
pub use std::process::ExitCode;
