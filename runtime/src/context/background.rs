//! Runs a slow call on another thread, and wakes the worker when it is done.
//!
//! A worker runs many tasks, so a connector that waited for a disk or a server on the worker's thread would hold
//! all of them up.

use crate::StageContext;
use crossbeam_channel::{Receiver, bounded};
use millstream_core::Result;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

/// Work that was started by [`StageContext::in_background`]. Dropping it does not stop the work.
#[doc(alias = "background task")]
pub struct Errand<T> {
    result: Receiver<std::thread::Result<Result<T>>>,
    _counted: Arc<()>,
}

impl<T> Errand<T> {
    /// Whether [`Errand::wait`] would return at once.
    pub fn is_done(&self) -> bool {
        !self.result.is_empty()
    }

    /// Waits for the result. A panic of the work goes on here.
    pub fn wait(self) -> Result<T> {
        self.result.recv()?.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

impl StageContext {
    /// Runs `work` on a new thread, and wakes the worker when it is done. Under the test driver and the simulator it
    /// runs at once instead, which keeps their runs repeatable.
    pub fn in_background<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<Errand<T>> {
        let ((sender, result), waker) = (bounded(1), self.waker().clone());
        let run = move || {
            let _ = sender.send(catch_unwind(AssertUnwindSafe(work)));
            waker.wake();
        };
        if self.run_mode().is_stepped {
            run();
        } else {
            std::thread::Builder::new().name("millstream-errand".into()).spawn(run)?;
        }
        Ok(Errand { result, _counted: self.count_background_task() })
    }
}
