//! A thread that makes the calls to a service in order, and retries them, so that no worker waits on the network.

use super::retry::{Failure, Outcome, retry};
use crate::permanent;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};
use millstream_core::{BoxError, Result, Span};
use millstream_runtime::StageContext;
use std::convert::Infallible;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;
use std::time::{Duration, Instant};

/// How often a worker that waits looks whether the job is failing.
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// How long a job that has been asked to stop waits for a service that is away.
pub const STOP_GRACE: Duration = Duration::from_secs(5);

type Call<D> = Box<dyn FnMut(&mut D) -> Outcome + Send>;

enum CallEvent {
    /// A call has failed for the first time, and is being retried.
    Delayed(String),
    Ended(Outcome),
}

/// Dropping it waits a moment for a thread to end, so that a process does not exit while a client is shutting down.
pub struct JoinOnDrop {
    ended: Receiver<Infallible>,
    patience: Duration,
}

impl JoinOnDrop {
    pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinOnDrop> {
        let (presence, ended) = bounded(0);
        let run = move || {
            work();
            drop(presence);
        };
        std::thread::Builder::new()
            .name(name.into())
            .spawn(run)
            .map(|_| JoinOnDrop { ended, patience: Duration::from_secs(1) })
    }

    #[cfg(feature = "kafka")]
    pub fn waiting(mut self, patience: Duration) -> JoinOnDrop {
        self.patience = patience;
        self
    }
}

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        let _ = self.ended.recv_timeout(self.patience);
    }
}

/// Dropping it ends the retries, but a call that is under way may still take effect.
pub struct IoThread<D> {
    name: String,
    retry_timeout: Span,
    context: StageContext,
    /// Its length is for the caller to bound, by `is_busy`. Each call causes at most two events.
    calls: Sender<Call<D>>,
    events: Receiver<CallEvent>,
    unfinished: usize,
    _presence: Sender<Infallible>,
    _thread: JoinOnDrop,
}

impl<D: Send + 'static> IoThread<D> {
    /// `name` says in messages what `service` is.
    pub fn start(service: D, name: &str, retry_timeout: Span, context: &StageContext) -> Result<IoThread<D>> {
        let ((calls, inbox), (outbox, events), (_presence, owner)) = (unbounded(), unbounded(), bounded(0));
        let (waker, is_stopping) = (context.waker().clone(), context.stop_flag());
        let call_loop = CallLoop { inbox, outbox, owner, waker, retry_timeout, is_stopping };
        let _thread = JoinOnDrop::spawn("millstream-io", move || call_loop.run(service))?;
        let (name, context) = (name.into(), context.clone());
        Ok(IoThread { name, retry_timeout, context, calls, events, unfinished: 0, _presence, _thread })
    }

    /// Queues a call, which must be safe to repeat. After one has failed for good, no later one is made.
    pub fn send(&mut self, call: impl FnMut(&mut D) -> Outcome + Send + 'static) {
        self.unfinished += 1;
        // If the thread has ended, an event says why.
        let _ = self.calls.send(Box::new(call));
    }

    /// Whether some call was unfinished at the last `poll`.
    pub fn is_busy(&self) -> bool {
        self.unfinished > 0
    }

    /// Ready once every call has succeeded. The worker is woken whenever the answer may have changed.
    #[cfg(any(feature = "kafka", feature = "postgres"))]
    pub fn poll(&mut self) -> Result<std::task::Poll<()>> {
        use crossbeam_channel::TryRecvError;
        use std::task::Poll;

        while self.is_busy() {
            match self.events.try_recv() {
                Err(TryRecvError::Empty) => return Ok(Poll::Pending),
                events => self.hear(events.ok())?,
            }
        }
        Ok(Poll::Ready(()))
    }

    /// Makes one call while the worker waits, which it may do before the job runs.
    pub fn wait_for<T: Send + 'static>(
        mut self,
        mut call: impl FnMut(&mut D) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = bounded(1);
        self.send(move |service| call(service).map(|value| drop(reply.send(value))));
        while self.is_busy() {
            match self.events.recv_timeout(LOOK_EVERY) {
                Err(RecvTimeoutError::Timeout) if self.context.is_failing() => {
                    return Err(format!("{} had not answered when the job stopped", self.name).into());
                }
                Err(RecvTimeoutError::Timeout) => {}
                events => self.hear(events.ok())?,
            }
        }
        Ok(answer.try_recv()?)
    }

    fn hear(&mut self, events: Option<CallEvent>) -> Result {
        match events.ok_or_else(|| format!("{}: an earlier call has failed", self.name))? {
            CallEvent::Delayed(cause) => {
                self.context.warn(format_args!("{}: {cause}; retrying for up to {}", self.name, self.retry_timeout));
            }
            CallEvent::Ended(Ok(())) => self.unfinished -= 1,
            CallEvent::Ended(Err(failure)) => return Err(error_of(&self.name, failure)),
        }
        Ok(())
    }
}

/// The job is restarted after a transient failure, and not after a permanent one.
pub fn into_error(failure: Failure) -> BoxError {
    match failure {
        Failure::Transient(cause) => cause.into(),
        Failure::Permanent(cause) => permanent(cause),
    }
}

/// The same, with the name of the service.
pub fn error_of(name: &str, mut failure: Failure) -> BoxError {
    let (Failure::Transient(cause) | Failure::Permanent(cause)) = &mut failure;
    *cause = format!("{name}: {cause}");
    into_error(failure)
}

/// The thread's side.
struct CallLoop<D> {
    inbox: Receiver<Call<D>>,
    outbox: Sender<CallEvent>,
    /// It disconnects when the I/O thread is dropped.
    owner: Receiver<Infallible>,
    waker: Waker,
    retry_timeout: Span,
    is_stopping: Arc<AtomicBool>,
}

impl<D> CallLoop<D> {
    fn run(self, mut service: D) {
        for mut call in &self.inbox {
            let mut is_reported = false;
            let wait = |pause, cause: &str| {
                if !std::mem::replace(&mut is_reported, true) {
                    self.tell(CallEvent::Delayed(cause.into()));
                }
                self.is_wanted_after(pause)
            };
            let started = Instant::now();
            let attempt = || match call(&mut service) {
                Err(Failure::Transient(cause))
                    if self.is_stopping.load(Ordering::Relaxed) && started.elapsed() >= STOP_GRACE =>
                {
                    Err(Failure::Permanent(format!(
                        "it is away, so the job stops with no savepoint, and will resume from its last checkpoint: {cause}"
                    )))
                }
                outcome => outcome,
            };
            let outcome = catch_unwind(AssertUnwindSafe(|| retry(self.retry_timeout, wait, attempt)))
                .unwrap_or_else(|_| Err(Failure::Transient("its client panicked".into())));
            let has_failed = outcome.is_err();
            self.tell(CallEvent::Ended(outcome));
            if has_failed || !self.is_wanted_after(Duration::ZERO) {
                return;
            }
        }
    }

    fn is_wanted_after(&self, pause: Duration) -> bool {
        self.owner.recv_timeout(pause) == Err(RecvTimeoutError::Timeout)
    }

    fn tell(&self, events: CallEvent) {
        let _ = self.outbox.send(events);
        self.waker.wake_by_ref();
    }
}
