//! A source that async tasks send records to, and that tells them when a checkpoint holds each record.
//!
//! Records are numbered as they enter the queue. A checkpoint notes how many have been read, and its completion
//! publishes that number. So a receipt is just a number, and the source keeps nothing for it.

use crate::lock;
use millstream_core::checkpoint::CheckpointId;
use millstream_core::plan::{Placement, SourceProperties};
use millstream_core::{CannotReplay, Permanent, Result};
use millstream_io::source::{Read, Source, SplitId, SplitReader};
use millstream_runtime::StageContext;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::SendError;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use tokio::sync::{Semaphore, mpsc, watch};

/// A sender for async code, and a source of what it sends. At most `capacity` records, and at least one, can wait.
///
/// The source ends when all clones of the sender are dropped, which fires every window and finishes the job. It cannot
/// replay, so only one run can read it. A job that is stopped first refuses further records, and reads all that have
/// been sent. In a cluster, each process reads what is sent to its own.
pub fn channel<T: Send + 'static>(capacity: usize) -> (Sender<T>, Channel<T>) {
    let (records, queue) = mpsc::channel(capacity.clamp(1, Semaphore::MAX_PERMITS));
    let ((publisher, checkpointed), intake) = (watch::channel(0), Arc::<Mutex<Intake>>::default());
    let channel = Channel {
        queue: Mutex::new(Some(queue)),
        intake: Arc::clone(&intake),
        read: Arc::default(),
        checkpoints: Mutex::new(Checkpoints { reader: None, taken: None, publisher: Some(publisher) }),
    };
    (Sender { records, intake, checkpointed }, channel)
}

/// Records enter the queue under this lock, so their numbers are in the order in which they are read.
#[derive(Default)]
struct Intake {
    accepted: u64,
    is_closed: bool,
}

/// Sends records to a job. Its clones send to the same one.
pub struct Sender<T> {
    records: mpsc::Sender<T>,
    intake: Arc<Mutex<Intake>>,
    checkpointed: watch::Receiver<u64>,
}

impl<T> Sender<T> {
    /// Waits for room, and queues the record. It fails once the job is stopping or has ended.
    ///
    /// If the future is dropped before it is ready, the record has not been sent.
    pub async fn send(&self, record: T) -> Result<Receipt, SendError<T>> {
        let (permit, mut intake) = (self.records.reserve().await, lock(&self.intake));
        let Some(permit) = permit.ok().filter(|_| !intake.is_closed) else { return Err(SendError(record)) };
        intake.accepted += 1;
        permit.send(record);
        Ok(Receipt { number: intake.accepted, checkpointed: self.checkpointed.clone() })
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Sender {
            records: self.records.clone(),
            intake: Arc::clone(&self.intake),
            checkpointed: self.checkpointed.clone(),
        }
    }
}

impl<T> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").finish_non_exhaustive()
    }
}

/// Stands for a record that the job has accepted. Until a checkpoint holds the record, a crash loses it.
#[derive(Debug)]
pub struct Receipt {
    number: u64,
    checkpointed: watch::Receiver<u64>,
}

impl Receipt {
    /// Waits until a checkpoint holds the record, and with it all that were sent before.
    pub async fn checkpointed(mut self) -> Result<(), NotCheckpointed> {
        self.checkpointed.wait_for(|&count| count >= self.number).await.map(drop).map_err(|_| NotCheckpointed)
    }
}

/// The job takes no checkpoints, or has ended before one was known to hold the record. One may hold it all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NotCheckpointed;

impl fmt::Display for NotCheckpointed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the job takes no checkpoints, or has ended before one held the record")
    }
}

impl std::error::Error for NotCheckpointed {}

/// See [`channel`].
pub struct Channel<T> {
    /// Until the reader takes it.
    queue: Mutex<Option<mpsc::Receiver<T>>>,
    intake: Arc<Mutex<Intake>>,
    /// The records that have been read. Only the reader's thread uses it.
    read: Arc<AtomicU64>,
    checkpoints: Mutex<Checkpoints>,
}

struct Checkpoints {
    /// The subtask that reads the queue.
    reader: Option<usize>,
    /// The checkpoint under way, and the records that it holds.
    taken: Option<(CheckpointId, u64)>,
    /// Dropping it fails the receipts that are still waiting.
    publisher: Option<watch::Sender<u64>>,
}

impl<T: Send + 'static> Source for Channel<T> {
    type Record = T;
    type Reader = ChannelReader<T>;

    fn properties(&self) -> SourceProperties {
        SourceProperties::new("async channel").placed(Placement::EachProcess).reports_backlog()
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        // The name is that of the blocking channel's split, so that a job can change from one to the other.
        Ok(vec![SplitId("0".into())])
    }

    fn checkpoint_taken(&self, id: CheckpointId, context: &StageContext) {
        let mut checkpoints = lock(&self.checkpoints);
        if checkpoints.reader == Some(context.subtask().index) {
            checkpoints.taken = Some((id, self.read.load(Ordering::Relaxed)));
        }
    }

    fn checkpoint_completed(&self, id: CheckpointId, _: &StageContext) {
        let mut checkpoints = lock(&self.checkpoints);
        if let (Some((_, count)), Some(publisher)) =
            (checkpoints.taken.take_if(|(taken, _)| *taken <= id), &checkpoints.publisher)
        {
            publisher.send_replace(count);
        }
    }

    fn run_ended(&self) {
        drop(lock(&self.queue).take());
        lock(&self.checkpoints).publisher = None;
    }

    fn open(&self, _: &SplitId, _: Option<()>, context: &StageContext) -> Result<ChannelReader<T>> {
        let used = "this channel was read before a restart or by an earlier run, and cannot replay";
        let queue = lock(&self.queue).take().ok_or_else(|| Permanent(CannotReplay(used).into()))?;
        let mut checkpoints = lock(&self.checkpoints);
        checkpoints.reader = Some(context.subtask().index);
        checkpoints.publisher.take_if(|_| !context.attempt().checkpointing);
        let (intake, read) = (Arc::clone(&self.intake), Arc::clone(&self.read));
        Ok(ChannelReader { queue, intake, read, waker: context.waker().clone() })
    }
}

/// The reader of a [`Channel`].
pub struct ChannelReader<T> {
    queue: mpsc::Receiver<T>,
    intake: Arc<Mutex<Intake>>,
    read: Arc<AtomicU64>,
    waker: Waker,
}

impl<T: 'static> SplitReader for ChannelReader<T> {
    type Record = T;
    type Position = ();

    #[inline]
    fn read(&mut self) -> Result<Read<T>> {
        Ok(match self.queue.poll_recv(&mut Context::from_waker(&self.waker)) {
            Poll::Ready(Some(record)) => {
                self.read.store(self.read.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
                Read::Record(record)
            }
            Poll::Ready(None) => Read::End,
            Poll::Pending => Read::Pending,
        })
    }

    fn position(&self) {}

    fn stop_accepting(&mut self) -> bool {
        let mut intake = lock(&self.intake);
        intake.is_closed = true;
        intake.accepted > self.read.load(Ordering::Relaxed)
    }
}
