//! Carries requests to stop, drain or cancel a job, or to take a savepoint, from any thread to its coordinator.

use millstream_core::{Answer, Reply, Timestamp, lock};
use std::sync::{Arc, Mutex};
use std::task::Waker;

/// A later variant overrides an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub(crate) enum Request {
    Stop,
    Drain,
    Cancel,
}

/// Ends a job from any thread. Its clones control the same job.
#[derive(Clone, Debug, Default)]
pub struct Control(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    request: Option<Request>,
    coordinator: Option<Waker>,
    /// Who waits for a savepoint that has not been started.
    savepoints: Vec<Reply<String>>,
    is_closed: bool,
}

impl Control {
    /// Stops the job with a savepoint. No window fires early. A job that has no checkpoint folder is cancelled.
    pub fn stop(&self) {
        self.ask(Request::Stop);
    }

    /// Ends the sources now, as if their input had ended: every window fires, and the job finishes.
    pub fn drain(&self) {
        self.ask(Request::Drain);
    }

    /// Stops the job at once. No window fires, and output that is not committed is given up.
    pub fn cancel(&self) {
        self.ask(Request::Cancel);
    }

    /// Takes a savepoint while the job goes on. The answer says where it is.
    pub fn savepoint(&self) -> Answer<String> {
        let (reply, answer) = Answer::pending();
        self.ask_for_savepoint(reply);
        answer
    }

    /// The same, for a caller that does not wait.
    pub fn ask_for_savepoint(&self, reply: Reply<String>) {
        let mut state = lock(&self.0);
        if !state.is_closed {
            state.savepoints.push(reply);
        }
        if let Some(waker) = &state.coordinator {
            waker.wake_by_ref();
        }
    }

    /// The run is over, so every request for a savepoint fails.
    pub fn close(&self) {
        lock(&self.0).is_closed = true;
        drop(self.take_savepoint_requests());
    }

    pub(crate) fn take_savepoint_requests(&self) -> Vec<Reply<String>> {
        std::mem::take(&mut lock(&self.0).savepoints)
    }

    /// Whether the job has been asked to stop or has been cancelled, so that an attempt should not start.
    pub fn is_unwanted(&self) -> bool {
        matches!(self.request(), Some(Request::Stop | Request::Cancel))
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.request() == Some(Request::Cancel)
    }

    pub(crate) fn request(&self) -> Option<Request> {
        lock(&self.0).request
    }

    pub(crate) fn listen(&self, coordinator: &Waker) {
        lock(&self.0).coordinator = Some(coordinator.clone());
    }

    pub(crate) fn ask(&self, request: Request) {
        let mut state = lock(&self.0);
        state.request = state.request.max(Some(request));
        if let Some(waker) = &state.coordinator {
            waker.wake_by_ref();
        }
    }
}

/// What came of stepping a worker or the coordinator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// It did something, and should be stepped again.
    Moved,
    /// It has nothing to do until it is woken, or the clock is past `until`.
    Idle {
        until: Option<Timestamp>,
    },
    Done,
}
