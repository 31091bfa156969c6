//! A sink whose records an async task takes as a stream. A worker never waits for that task: its sink reports no room.

use crate::{lock, permanent};
use millstream_core::plan::{Guarantee, SinkProperties};
use millstream_core::{Result, Timestamp};
use millstream_io::sink::{Sink, SinkWriter};
use millstream_runtime::StageContext;
use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

/// A sink, and the stream of its records. When about `capacity` of them wait, the job slows down.
///
/// A checkpoint waits until the records before it have been taken, so a crash may repeat records but skips none. The
/// stream ends with the job's run. If it is dropped earlier, the next record fails the job.
pub fn results<T: Send + 'static>(capacity: usize) -> (ResultSink<T>, Results<T>) {
    let (records, taken, reader, writers, has_ended, is_dropped) = Default::default();
    let queue = Queue { records, capacity: capacity.max(1), taken, reader, writers, has_ended, is_dropped };
    let queue = Arc::new(Mutex::new(queue));
    (ResultSink(Arc::clone(&queue)), Results(queue))
}

struct Queue<T> {
    records: VecDeque<T>,
    capacity: usize,
    taken: u64,
    reader: Option<Waker>,
    /// Each waits until so many records have been taken.
    writers: Vec<(u64, Waker)>,
    has_ended: bool,
    is_dropped: bool,
}

impl<T> Queue<T> {
    fn wake_at(&mut self, taken: u64, waker: &Waker) {
        match self.writers.iter_mut().find(|(_, known)| known.will_wake(waker)) {
            Some((earliest, _)) => *earliest = taken.min(*earliest),
            None => self.writers.push((taken, waker.clone())),
        }
    }

    fn wake_writers(&mut self, up_to: u64) {
        self.writers.extract_if(.., |(taken, _)| *taken <= up_to).for_each(|(_, waker)| waker.wake());
    }

    fn wake_reader(&mut self) {
        if let Some(waker) = self.reader.take() {
            waker.wake();
        }
    }

    fn end(&mut self) {
        self.has_ended = true;
        self.wake_reader();
    }

    fn require_reader(&self) -> Result {
        if self.is_dropped { Err(permanent("the stream of its results has been dropped".into())) } else { Ok(()) }
    }
}

/// The records that reach a [`ResultSink`], as a `Stream`. Those of one subtask keep their order.
pub struct Results<T>(Arc<Mutex<Queue<T>>>);

impl<T> Results<T> {
    /// The next record, or none once the job's run has ended.
    pub async fn recv(&mut self) -> Option<T> {
        std::future::poll_fn(|context| self.poll_recv(context)).await
    }

    fn poll_recv(&self, context: &Context<'_>) -> Poll<Option<T>> {
        let queue = &mut *lock(&self.0);
        let record = queue.records.pop_front();
        if record.is_none() && !queue.has_ended {
            queue.reader = Some(context.waker().clone());
            return Poll::Pending;
        }
        queue.taken += u64::from(record.is_some());
        queue.wake_writers(queue.taken);
        Poll::Ready(record)
    }
}

impl<T> futures_core::Stream for Results<T> {
    type Item = T;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<T>> {
        self.poll_recv(context)
    }
}

impl<T> Drop for Results<T> {
    fn drop(&mut self) {
        let mut queue = lock(&self.0);
        queue.is_dropped = true;
        queue.wake_writers(u64::MAX);
    }
}

impl<T> fmt::Debug for Results<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Results").field("waiting", &lock(&self.0).records.len()).finish()
    }
}

/// See [`results`].
pub struct ResultSink<T>(Arc<Mutex<Queue<T>>>);

/// A job that is dropped without a run ends the stream too.
impl<T> Drop for ResultSink<T> {
    fn drop(&mut self) {
        lock(&self.0).end();
    }
}

impl<T: Send + 'static> Sink<T> for ResultSink<T> {
    type Writer = ResultWriter<T>;

    fn properties(&self) -> SinkProperties {
        let queue = Arc::clone(&self.0);
        SinkProperties::new("async stream", Guarantee::AtLeastOnce).with_run_end(move || lock(&queue).end())
    }

    fn open(&self, context: &StageContext) -> Result<ResultWriter<T>> {
        if lock(&self.0).has_ended {
            return Err(permanent("the stream of its results ended with an earlier run".into()));
        }
        let (waker, awaits_reader) = (context.waker().clone(), context.attempt().checkpointing);
        Ok(ResultWriter { queue: Arc::clone(&self.0), last: 0, is_full: false, awaits_reader, waker })
    }
}

/// The writer of one subtask.
pub struct ResultWriter<T> {
    queue: Arc<Mutex<Queue<T>>>,
    /// The number of its latest record, among those of all writers.
    last: u64,
    is_full: bool,
    /// Without checkpoints nothing can be lost in the queue, so the job may end before it has been read.
    awaits_reader: bool,
    waker: Waker,
}

impl<T: 'static> SinkWriter<T> for ResultWriter<T> {
    type Prepared = ();

    fn write(&mut self, record: T, _: Option<Timestamp>) -> Result {
        let mut queue = lock(&self.queue);
        queue.require_reader()?;
        queue.records.push_back(record);
        (self.last, self.is_full) = (queue.taken + queue.records.len() as u64, queue.records.len() >= queue.capacity);
        queue.wake_reader();
        Ok(())
    }

    fn has_room(&self) -> bool {
        !self.is_full
    }

    fn flush(&mut self) -> Result<Poll<()>> {
        let queue = &mut *lock(&self.queue);
        // A writer that was full goes on at half the capacity, so that it is not woken for each record.
        let excess = queue.records.len().saturating_sub(queue.capacity / 2) as u64;
        self.is_full &= excess > 0;
        if self.is_full {
            queue.require_reader()?;
            queue.wake_at(queue.taken + excess, &self.waker);
        }
        Ok(Poll::Ready(()))
    }

    fn settle(&mut self) -> Result<Poll<()>> {
        let mut queue = lock(&self.queue);
        if !self.awaits_reader || self.last <= queue.taken {
            return Ok(Poll::Ready(()));
        }
        queue.require_reader()?;
        queue.wake_at(self.last, &self.waker);
        Ok(Poll::Pending)
    }
}
