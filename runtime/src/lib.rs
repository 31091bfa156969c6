//! The task runtime of millstream. Only what the crate `millstream` exports of it is promised to stay.
//!
//! A job is a [`plan`] of stages. Each worker puts its own subtask of every stage together ([`assembly`]) into tasks:
//! a mailbox, a feed and one [`chain`] of operators behind a step that never blocks. A [`host`] drives the workers.

pub mod assembly;
mod budget;
pub mod chain;
pub mod checkpoint;
mod clock;
mod context;
mod data;
mod debug;
mod element;
mod errand;
mod error;
mod event;
pub mod exchange;
mod execution;
pub mod host;
pub mod input;
mod layout;
pub mod metrics;
mod peers;
pub mod plan;
mod prefetch;
mod replicated;
mod sealed;
mod settings;
pub mod sink;
pub mod source;
pub mod state;
mod task;
pub mod time;
pub mod timers;

pub use budget::{Budget, RoomWatch};
pub use clock::{Clock, ManualClock};
pub use context::{StageContext, Subtask};
pub use data::{Data, Key, KeySelector};
pub use element::{Attributes, Element, LatencyMarker, Signal, Stamp, Status};
pub use errand::Errand;
pub use error::{BoxError, CannotReplay, ErrorKind, JobError, Permanent, Result};
pub use event::{Event, Observer};
pub use replicated::{Replica, Replicated};
pub use settings::Settings;
pub use time::{IntoTimestamp, Span, TimeDomain, Timestamp};

/// Locks a mutex whose data a panic cannot leave half changed. The panic itself already fails the job.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
