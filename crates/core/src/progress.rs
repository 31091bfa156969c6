//! How much of the input has been read.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The sizes that the sources of this process report, summed over their splits. Clones share the sums.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<(AtomicU64, AtomicU64)>);

impl Progress {
    /// The size that has been read, and the size of everything.
    pub fn get(&self) -> (u64, u64) {
        (self.0.0.load(Relaxed), self.0.1.load(Relaxed))
    }
}

/// One subtask's part of the sums, which it takes back when its attempt ends.
pub struct Share {
    sums: Progress,
    read: u64,
    total: u64,
}

impl Share {
    /// A part that is still empty.
    pub fn new(sums: Progress) -> Share {
        Share { sums, read: 0, total: 0 }
    }

    /// Adds to the size that has been read, and to that of everything.
    pub fn add(&mut self, read: u64, total: u64) {
        self.sums.0.1.fetch_add(total, Relaxed);
        self.sums.0.0.fetch_add(read, Relaxed);
        (self.read, self.total) = (self.read + read, self.total + total);
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.sums.0.0.fetch_sub(self.read, Relaxed);
        self.sums.0.1.fetch_sub(self.total, Relaxed);
    }
}
