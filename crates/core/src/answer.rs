//! Carries one answer from the thread that finds it to a thread or an async task that waits for it.

use crate::{Result, lock};
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::task::{Context, Poll, Waker};

/// A running job's future answer to a request that has been sent. Await it, or call [`Answer::wait`].
pub struct Answer<T>(Arc<Shared<T>>);

type Shared<T> = (Mutex<Slot<T>>, Condvar);

struct Slot<T> {
    result: Option<Result<T>>,
    waker: Option<Waker>,
}

impl<T: Send + 'static> Answer<T> {
    /// An answer that is yet to be given, and the means to give it.
    #[doc(hidden)]
    pub fn pending() -> (Reply<T>, Answer<T>) {
        let shared = Arc::new((Mutex::new(Slot { result: None, waker: None }), Condvar::new()));
        let answer = Answer(Arc::clone(&shared));
        let (shared, is_awaited) = (Arc::downgrade(&shared), Arc::downgrade(&shared));
        let give = move |result| {
            let Some(shared) = shared.upgrade() else { return };
            let waker = {
                let mut slot = lock(&shared.0);
                slot.result = Some(result);
                slot.waker.take()
            };
            shared.1.notify_one();
            if let Some(waker) = waker {
                waker.wake();
            }
        };
        (Reply(Some(Box::new(give)), Some(is_awaited)), answer)
    }
}

impl<T> Answer<T> {
    /// Blocks the thread until the answer has come.
    pub fn wait(self) -> Result<T> {
        let mut slot = lock(&self.0.0);
        loop {
            match slot.result.take() {
                Some(result) => return result,
                None => slot = self.0.1.wait(slot).unwrap_or_else(PoisonError::into_inner),
            }
        }
    }

    /// Whether [`Answer::wait`] would return at once.
    pub fn is_ready(&self) -> bool {
        lock(&self.0.0).result.is_some()
    }
}

impl<T> Future for Answer<T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        let mut slot = lock(&self.0.0);
        slot.waker = Some(context.waker().clone());
        slot.result.take().map_or(Poll::Pending, Poll::Ready)
    }
}

impl<T> fmt::Debug for Answer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer").field("is_ready", &self.is_ready()).finish()
    }
}

/// Gives one answer. If it is dropped first it gives an error, so that nobody waits for ever.
pub struct Reply<T>(Option<Box<dyn FnOnce(Result<T>) + Send>>, Option<Weak<Shared<T>>>);

impl<T> Reply<T> {
    /// A reply that calls `take`, on the thread that answers.
    pub fn to(take: impl FnOnce(Result<T>) + Send + 'static) -> Reply<T> {
        Reply(Some(Box::new(take)), None)
    }

    /// Whether anybody may still want the answer.
    pub fn is_awaited(&self) -> bool {
        self.1.as_ref().is_none_or(|answer| answer.strong_count() > 0)
    }

    /// A reply whose answer goes to this one, after `convert`.
    pub fn converting<U>(self, convert: impl FnOnce(U) -> Result<T> + Send + 'static) -> Reply<U>
    where
        T: Send + 'static,
    {
        Reply::to(move |result: Result<U>| self.send(result.and_then(convert)))
    }

    /// Gives the answer.
    pub fn send(mut self, result: Result<T>) {
        if let Some(take) = self.0.take() {
            take(result);
        }
    }
}

impl<T> Drop for Reply<T> {
    fn drop(&mut self) {
        if let Some(take) = self.0.take() {
            take(Err("the job has ended or failed before it could answer".into()));
        }
    }
}

impl<T> fmt::Debug for Reply<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Reply")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::WakeFlag;

    #[test]
    fn a_task_is_woken_by_the_answer_and_a_dropped_reply_is_an_error() {
        let ((reply, mut answer), flag) = (Answer::pending(), WakeFlag::default());
        assert!(Pin::new(&mut answer).poll(&mut Context::from_waker(&flag.waker())).is_pending());
        reply.send(Ok(7));
        assert!(flag.take());
        assert_eq!(answer.wait().unwrap(), 7);

        let (reply, answer) = Answer::<u8>::pending();
        std::thread::spawn(move || drop(reply));
        assert!(answer.wait().unwrap_err().to_string().contains("has ended"));
    }
}
