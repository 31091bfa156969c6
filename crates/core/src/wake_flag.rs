//! A waker for code that is stepped by hand, and so has no thread to wake.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};

/// Remembers that it was woken.
#[derive(Default)]
pub struct WakeFlag(Arc<Flag>);

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Release);
    }
}

impl WakeFlag {
    /// A waker that sets the flag.
    pub fn waker(&self) -> Waker {
        Arc::clone(&self.0).into()
    }

    /// Whether it was woken since the last call.
    pub fn take(&self) -> bool {
        self.0.0.swap(false, Ordering::AcqRel)
    }
}
