//! The plain types that all other crates of millstream share. Nothing here starts a thread or runs a job.
//!
//! Only what the crate `millstream` exports of it is promised to stay.

mod answer;
mod bad_record;
pub mod change;
pub mod checkpoint;
mod clock;
pub mod codec;
mod data;
mod debug;
mod element;
mod error;
pub mod frames;
pub mod key_files;
pub mod key_groups;
mod layout;
pub mod metrics;
pub mod plan;
pub mod prefetch;
pub mod progress;
mod sealed;
mod stage;
pub mod time;
mod wake_flag;
pub mod walk;
#[cfg(feature = "cluster")]
pub mod wire;

pub use answer::{Answer, Reply};
pub use bad_record::{BadRecord, RecordPlace};
pub use clock::{Clock, ManualClock};
pub use data::{Data, Key, KeySelector};
pub use element::{Attributes, Element, LatencyMarker, Signal, Stamp, Status};
pub use error::{BoxError, CannotReplay, ErrorKind, JobError, Permanent, Result};
pub use layout::{Layout, Subtask};
pub use time::{IntoTimestamp, Span, TimeDomain, Timestamp};
pub use wake_flag::WakeFlag;

/// Locks a mutex whose data a panic cannot leave half changed. The panic itself already fails the job.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
