//! A source that other threads of the program send records to.

use crate::{lock, permanent};
use crossbeam_channel::{Receiver, TryRecvError, bounded};
use millstream_runtime::source::{Placement, Read, Source, SourceProperties, SplitId, SplitReader};
use millstream_runtime::{Result, StageContext};
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::sync::mpsc::{SendError, TrySendError};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Waker;

/// A sender, and a source of what it sends. At most `capacity` records, and at least one, can wait between them.
///
/// The source ends when all clones of the sender are dropped. It cannot replay, so only one run can read it.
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
    let ((records, queue), bell) = (bounded(capacity.max(1)), Arc::<Bell>::default());
    (Sender { records, bell: RingOnDrop(Arc::clone(&bell)) }, Mutex::new(Some(ChannelReader { queue, bell })))
}

/// Wakes the reader, but only if it has found the queue empty.
#[derive(Default)]
struct Bell {
    is_awaited: AtomicBool,
    waker: OnceLock<Waker>,
}

impl Bell {
    fn ring(&self) {
        // With the fence in `read`: either the reader sees the change to the queue, or this sees that it waits.
        fence(Ordering::SeqCst);
        if self.is_awaited.load(Ordering::Relaxed) && self.is_awaited.swap(false, Ordering::AcqRel) {
            self.waker.get().into_iter().for_each(Waker::wake_by_ref);
        }
    }
}

#[derive(Clone)]
struct RingOnDrop(Arc<Bell>);

impl Drop for RingOnDrop {
    fn drop(&mut self) {
        self.0.ring();
    }
}

/// Sends records to a job, from any thread.
pub struct Sender<T> {
    // Dropped before `bell`, so that the reader wakes to a closed queue.
    records: crossbeam_channel::Sender<T>,
    bell: RingOnDrop,
}

impl<T> Sender<T> {
    /// Waits for room. It fails once a run of the job has ended, or the job has been dropped.
    pub fn send(&self, record: T) -> Result<(), SendError<T>> {
        self.records.send(record).map(|()| self.bell.0.ring()).map_err(|error| SendError(error.0))
    }

    /// Sends only if there is room now.
    pub fn try_send(&self, record: T) -> Result<(), TrySendError<T>> {
        self.records.try_send(record).map(|()| self.bell.0.ring()).map_err(|error| match error {
            crossbeam_channel::TrySendError::Full(record) => TrySendError::Full(record),
            crossbeam_channel::TrySendError::Disconnected(record) => TrySendError::Disconnected(record),
        })
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Sender { records: self.records.clone(), bell: self.bell.clone() }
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
        self.0.iter().for_each(|partition| drop(lock(partition).take()));
    }

    fn open(&self, split: &SplitId, _: Option<()>, context: &StageContext) -> Result<ChannelReader<T>> {
        let reader = split.0.parse().ok().and_then(|index: usize| lock(self.0.get(index)?).take());
        let reader = reader.ok_or_else(|| {
            permanent("this channel was read before a restart or by an earlier run, and cannot replay".into())
        })?;
        reader.bell.waker.get_or_init(|| context.waker().clone());
        Ok(reader)
    }
}

/// The reader of one partition.
pub struct ChannelReader<T> {
    queue: Receiver<T>,
    bell: Arc<Bell>,
}

impl<T: 'static> SplitReader for ChannelReader<T> {
    type Record = T;
    type Position = ();

    #[inline]
    fn read(&mut self) -> Result<Read<T>> {
        let look_again = |_| {
            self.bell.is_awaited.store(true, Ordering::Release);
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
}
