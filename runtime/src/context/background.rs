//! Runs a slow call on another thread, and wakes the worker when it is done.
//!
//! A worker runs many tasks, so a connector that waited for a disk or a server on the worker's thread would hold
//! all of them up.

use crate::StageContext;
use millstream_core::{Result, lock};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

/// Work that was started by [`StageContext::in_background`]. Dropping it does not stop the work.
#[doc(alias = "background task")]
pub struct Errand<T> {
    outcome: Arc<Outcome<T>>,
    _counted: Arc<()>,
}

/// A channel would do the same, but it compiles to thousands of lines for each type of result.
struct Outcome<T> {
    result: Mutex<Option<std::thread::Result<Result<T>>>>,
    is_set: Condvar,
}

impl<T> Errand<T> {
    /// Whether [`Errand::wait`] would return at once.
    pub fn is_done(&self) -> bool {
        lock(&self.outcome.result).is_some()
    }

    /// Waits for the result. A panic of the work goes on here.
    pub fn wait(self) -> Result<T> {
        let mut guard = lock(&self.outcome.result);
        loop {
            if let Some(result) = guard.take() {
                drop(guard);
                return result.unwrap_or_else(|panic| resume_unwind(panic));
            }
            guard = self.outcome.is_set.wait(guard).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

impl StageContext {
    /// Runs `work` on a new thread, and wakes the worker when it is done. Under the test driver and the simulator it
    /// runs at once instead, which keeps their runs repeatable.
    pub fn in_background<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<Errand<T>> {
        let outcome = Arc::new(Outcome { result: Mutex::new(None), is_set: Condvar::new() });
        let shared = Arc::clone(&outcome);
        self.run_and_wake(Box::new(move || {
            let result = catch_unwind(AssertUnwindSafe(work));
            *lock(&shared.result) = Some(result);
            shared.is_set.notify_one();
        }))?;
        Ok(Errand { outcome, _counted: self.count_background_task() })
    }

    fn run_and_wake(&self, work: Box<dyn FnOnce() + Send>) -> Result {
        let waker = self.waker().clone();
        let run = move || {
            work();
            waker.wake();
        };
        if self.run_mode().is_stepped {
            run();
        } else {
            std::thread::Builder::new().name("millstream-errand".into()).spawn(run)?;
        }
        Ok(())
    }
}
