//! A thread that makes the calls to a service in order, and retries them, so that no worker waits on the network.

use super::retry::{Failure, Outcome, retry};
use crate::permanent;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, TryRecvError, bounded, unbounded};
use millstream_core::{BoxError, Result, Span};
use millstream_runtime::StageContext;
use std::convert::Infallible;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::{Poll, Waker};
use std::time::Duration;

/// How often a worker that waits looks whether the job is failing.
const LOOK_EVERY: Duration = Duration::from_millis(50);

type Errand<D> = Box<dyn FnMut(&mut D) -> Outcome + Send>;

enum News {
    /// An errand has failed for the first time, and is being retried.
    Delayed(String),
    Ended(Outcome),
}

/// Dropping it waits a moment for a thread to end, so that a process does not exit while a client is shutting down.
pub struct Farewell(Receiver<Infallible>);

impl Farewell {
    pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<Farewell> {
        let (presence, ended) = bounded(0);
        let run = move || {
            work();
            drop(presence);
        };
        std::thread::Builder::new().name(name.into()).spawn(run).map(|_| Farewell(ended))
    }
}

impl Drop for Farewell {
    fn drop(&mut self) {
        let _ = self.0.recv_timeout(Duration::from_secs(1));
    }
}

/// Dropping it ends the retries, but a call that is under way may still take effect.
pub struct Courier<D> {
    name: String,
    patience: Span,
    context: StageContext,
    /// Its length is for the caller to bound, by `is_busy`. Each errand causes at most two pieces of news.
    errands: Sender<Errand<D>>,
    news: Receiver<News>,
    unfinished: usize,
    _presence: Sender<Infallible>,
    _farewell: Farewell,
}

impl<D: Send + 'static> Courier<D> {
    /// `name` says in messages what `service` is.
    pub fn start(service: D, name: &str, patience: Span, context: &StageContext) -> Result<Courier<D>> {
        let ((errands, inbox), (outbox, news), (_presence, owner)) = (unbounded(), unbounded(), bounded(0));
        let rounds = Rounds { inbox, outbox, owner, waker: context.waker().clone(), patience };
        let _farewell = Farewell::spawn("courier", move || rounds.make(service))?;
        let (name, context) = (name.into(), context.clone());
        Ok(Courier { name, patience, context, errands, news, unfinished: 0, _presence, _farewell })
    }

    /// Queues a call, which must be safe to repeat. After one has failed for good, no later one is made.
    pub fn send(&mut self, errand: impl FnMut(&mut D) -> Outcome + Send + 'static) {
        self.unfinished += 1;
        // If the thread has ended, the news says why.
        let _ = self.errands.send(Box::new(errand));
    }

    /// Whether some call was unfinished at the last `poll`.
    pub fn is_busy(&self) -> bool {
        self.unfinished > 0
    }

    /// Ready once every call has succeeded. The worker is woken whenever the answer may have changed.
    pub fn poll(&mut self) -> Result<Poll<()>> {
        while self.is_busy() {
            match self.news.try_recv() {
                Err(TryRecvError::Empty) => return Ok(Poll::Pending),
                news => self.hear(news.ok())?,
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
            match self.news.recv_timeout(LOOK_EVERY) {
                Err(RecvTimeoutError::Timeout) if self.context.is_failing() => {
                    return Err(format!("{} had not answered when the job stopped", self.name).into());
                }
                Err(RecvTimeoutError::Timeout) => {}
                news => self.hear(news.ok())?,
            }
        }
        Ok(answer.try_recv()?)
    }

    fn hear(&mut self, news: Option<News>) -> Result {
        match news.ok_or_else(|| format!("{}: an earlier call has failed", self.name))? {
            News::Delayed(cause) => {
                self.context.warn(format_args!("{}: {cause}; retrying for up to {}", self.name, self.patience));
            }
            News::Ended(Ok(())) => self.unfinished -= 1,
            News::Ended(Err(failure)) => return Err(error_of(&self.name, failure)),
        }
        Ok(())
    }
}

/// The job is restarted after a passing failure, and not after a lasting one.
pub fn into_error(failure: Failure) -> BoxError {
    match failure {
        Failure::Passing(cause) => cause.into(),
        Failure::Lasting(cause) => permanent(cause),
    }
}

/// The same, with the name of the service.
pub fn error_of(name: &str, mut failure: Failure) -> BoxError {
    let (Failure::Passing(cause) | Failure::Lasting(cause)) = &mut failure;
    *cause = format!("{name}: {cause}");
    into_error(failure)
}

/// The thread's side.
struct Rounds<D> {
    inbox: Receiver<Errand<D>>,
    outbox: Sender<News>,
    /// It disconnects when the courier is dropped.
    owner: Receiver<Infallible>,
    waker: Waker,
    patience: Span,
}

impl<D> Rounds<D> {
    fn make(self, mut service: D) {
        for mut errand in &self.inbox {
            let mut is_reported = false;
            let wait = |pause, cause: &str| {
                if !std::mem::replace(&mut is_reported, true) {
                    self.tell(News::Delayed(cause.into()));
                }
                self.is_wanted_after(pause)
            };
            let outcome = catch_unwind(AssertUnwindSafe(|| retry(self.patience, wait, || errand(&mut service))))
                .unwrap_or_else(|_| Err(Failure::Passing("its client panicked".into())));
            let has_failed = outcome.is_err();
            self.tell(News::Ended(outcome));
            if has_failed || !self.is_wanted_after(Duration::ZERO) {
                return;
            }
        }
    }

    fn is_wanted_after(&self, pause: Duration) -> bool {
        self.owner.recv_timeout(pause) == Err(RecvTimeoutError::Timeout)
    }

    fn tell(&self, news: News) {
        let _ = self.outbox.send(news);
        self.waker.wake_by_ref();
    }
}
