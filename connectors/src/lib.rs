//! The sources and sinks of millstream. They use only the public traits of the runtime, as yours can.

pub mod channel;
mod closure;
mod console;
pub mod files;
pub mod formats;
mod iso_time;
mod iter;

pub use channel::{channel, channels};
pub use closure::{Collected, ForEach, collect, for_each};
pub use console::{Console, stderr, stdout};
pub use iso_time::IsoTime;
pub use iter::{Iter, iter, iter_splits};

/// Locks a mutex whose data a panic cannot leave half changed.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// An error that running the job again cannot cure.
fn permanent(cause: String) -> millstream_runtime::BoxError {
    millstream_runtime::Permanent(cause.into()).into()
}
