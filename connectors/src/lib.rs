//! The sources and sinks of millstream. They use only the public traits of the runtime, as yours can.

mod closure;
mod console;
mod iter;

pub use closure::{Collected, ForEach, collect, for_each};
pub use console::{Console, stderr, stdout};
pub use iter::{Iter, iter, iter_splits};

/// Locks a mutex whose data a panic cannot leave half changed.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
