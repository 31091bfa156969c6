//! Wakes a Timely operator from any thread.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::Wake;
use timely::scheduling::SyncActivator;

/// Activates an operator from any thread, and only once until it has run.
#[derive(Default)]
pub(crate) struct OperatorWaker {
    activator: OnceLock<SyncActivator>,
    is_armed: AtomicBool,
}

impl OperatorWaker {
    /// An operator runs once unasked, so nothing that woke it before this is missed.
    pub fn connect(&self, activator: SyncActivator) {
        self.activator.get_or_init(|| activator);
    }

    /// The operator calls this before it looks for work.
    pub fn arm(&self) {
        self.is_armed.swap(true, Ordering::AcqRel);
    }

    pub fn activate(&self) {
        if self.is_armed.swap(false, Ordering::AcqRel) {
            // It fails once the thread has ended.
            let _ = self.activator.get().map(SyncActivator::activate);
        }
    }
}

impl Wake for OperatorWaker {
    fn wake(self: Arc<Self>) {
        self.activate();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.activate();
    }
}
