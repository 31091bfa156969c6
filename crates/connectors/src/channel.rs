//! A source that other threads of the program send records to.

use crate::lock;
use crossbeam_channel::{Receiver, TryRecvError, bounded};
use millstream_core::plan::{Placement, SourceProperties};
use millstream_core::{CannotReplay, Permanent, Result};
use millstream_io::source::{Read, Source, SplitId, SplitReader};
use millstream_runtime::StageContext;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering, fence};
use std::sync::mpsc::{SendError, TrySendError};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Waker;

/// A sender, and a source of what it sends. At most `capacity` records, and at least one, can wait between them.
///
/// The source ends when all clones of the sender are dropped. It cannot replay, so only one run can read it.
/// A job that is stopped or drained first refuses further records, and reads all that have been sent.
/// In a cluster, each process reads what is sent to its own.
pub fn channel<T: Send + 'static>(capacity: usize) -> (Sender<T>, Channel<T>) {
    let (sender, partition) = partition(capacity);
    (sender, Channel(vec![partition]))
}

/// Like [`channel`], with a sender for each of several partitions. Each is a split with its own watermark.
pub fn channels<T: Send + 'static>(partitions: usize, capacity: usize) -> (Vec<Sender<T>>, Channel<T>) {
    let (senders, partitions) = (0..partitions).map(|_| partition(capacity)).unzip();
    (senders, Channel(partitions))
}

fn partition<T>(capacity: usize) -> (Sender<T>, Mutex<Option<ChannelReader<T>>>) {
    let ((records, queue), reader_waker, admission) =
        (bounded(capacity.max(1)), Arc::<ReaderWaker>::default(), Arc::default());
    let sender =
        Sender { records, reader_waker: WakeOnDrop(Arc::clone(&reader_waker)), admission: Arc::clone(&admission) };
    (sender, Mutex::new(Some(ChannelReader { queue, reader_waker, admission })))
}

/// Lets the reader refuse new sends, and find out when those under way have ended.
#[derive(Default)]
struct Admission {
    is_closed: AtomicBool,
    sending: AtomicUsize,
}

impl Admission {
    /// Either this sees that the reader has closed, or the reader sees the count.
    fn unless_closed<T, E>(
        &self,
        record: T,
        refuse: fn(T) -> E,
        send: impl FnOnce(T) -> Result<(), E>,
    ) -> Result<(), E> {
        // Senders that keep trying must not keep the count up.
        if self.is_closed.load(Ordering::Relaxed) {
            return Err(refuse(record));
        }
        self.sending.fetch_add(1, Ordering::SeqCst);
        let sent = if self.is_closed.load(Ordering::SeqCst) { Err(refuse(record)) } else { send(record) };
        self.sending.fetch_sub(1, Ordering::SeqCst);
        sent
    }

    /// Returns whether a record may still come.
    fn close(&self) -> bool {
        self.is_closed.store(true, Ordering::SeqCst);
        self.sending.load(Ordering::SeqCst) > 0
    }
}

/// Wakes the reader, but only if it has found the queue empty.
#[derive(Default)]
struct ReaderWaker {
    is_awaited: AtomicBool,
    waker: OnceLock<Waker>,
}

impl ReaderWaker {
    fn wake(&self) {
        // With the fence in `read`: either the reader sees the change to the queue, or this sees that it waits.
        fence(Ordering::SeqCst);
        if self.is_awaited.load(Ordering::Relaxed)
            && self.is_awaited.swap(false, Ordering::AcqRel)
            && let Some(waker) = self.waker.get()
        {
            waker.wake_by_ref();
        }
    }
}

#[derive(Clone)]
struct WakeOnDrop(Arc<ReaderWaker>);

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        self.0.wake();
    }
}

/// Sends records to a job, from any thread.
pub struct Sender<T> {
    // Dropped before `reader_waker`, so that the reader wakes to a closed queue.
    records: crossbeam_channel::Sender<T>,
    reader_waker: WakeOnDrop,
    admission: Arc<Admission>,
}

impl<T> Sender<T> {
    /// Waits for room. It fails once the job is stopping, a run of it has ended, or it has been dropped.
    pub fn send(&self, record: T) -> Result<(), SendError<T>> {
        let send = |record| self.records.send(record).map_err(|error| SendError(error.0));
        let sent = self.admission.unless_closed(record, SendError, send);
        self.reader_waker.0.wake();
        sent
    }

    /// Sends only if there is room now.
    pub fn try_send(&self, record: T) -> Result<(), TrySendError<T>> {
        let sent = self.admission.unless_closed(record, TrySendError::Disconnected, |record| {
            self.records.try_send(record).map_err(|error| match error {
                crossbeam_channel::TrySendError::Full(record) => TrySendError::Full(record),
                crossbeam_channel::TrySendError::Disconnected(record) => TrySendError::Disconnected(record),
            })
        });
        self.reader_waker.0.wake();
        sent
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Sender {
            records: self.records.clone(),
            reader_waker: self.reader_waker.clone(),
            admission: Arc::clone(&self.admission),
        }
    }
}

/// See [`channel`].
pub struct Channel<T>(Vec<Mutex<Option<ChannelReader<T>>>>);

impl<T: Send + 'static> Source for Channel<T> {
    type Record = T;
    type Reader = ChannelReader<T>;

    fn properties(&self) -> SourceProperties {
        SourceProperties::new("channel").placed(Placement::EachProcess).reports_backlog()
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        Ok((0..self.0.len()).map(|index| SplitId(index.to_string())).collect())
    }

    fn run_ended(&self) {
        for partition in &self.0 {
            drop(lock(partition).take());
        }
    }

    fn open(&self, split: &SplitId, _: Option<()>, context: &StageContext) -> Result<ChannelReader<T>> {
        let reader = split.0.parse().ok().and_then(|index: usize| lock(self.0.get(index)?).take());
        let reader = reader.ok_or_else(|| {
            Permanent(
                CannotReplay("this channel was read before a restart or by an earlier run, and cannot replay").into(),
            )
        })?;
        reader.reader_waker.waker.get_or_init(|| context.waker().clone());
        Ok(reader)
    }
}

/// The reader of one partition.
pub struct ChannelReader<T> {
    queue: Receiver<T>,
    reader_waker: Arc<ReaderWaker>,
    admission: Arc<Admission>,
}

impl<T: 'static> SplitReader for ChannelReader<T> {
    type Record = T;
    type Position = ();

    #[inline]
    fn read(&mut self) -> Result<Read<T>> {
        let look_again = |_| {
            self.reader_waker.is_awaited.store(true, Ordering::Release);
            fence(Ordering::SeqCst);
            self.queue.try_recv()
        };
        Ok(match self.queue.try_recv().or_else(look_again) {
            Ok(record) => Read::Record(record),
            Err(TryRecvError::Empty) => Read::Pending,
            Err(TryRecvError::Disconnected) => Read::End,
        })
    }

    fn position(&self) {}

    fn stop_accepting(&mut self) -> bool {
        self.admission.close() || !self.queue.is_empty()
    }
}
