//! A sink's writer that gathers records in batches, and has an I/O thread deliver them.
//!
//! In an exactly-once sink of a job with checkpoints, a batch ends at a barrier, is saved in that checkpoint, and is
//! delivered once that is complete. Otherwise a batch leaves as soon as the one before has arrived.

use super::io_thread::IoThread;
use super::retry::Outcome;
use crate::permanent;
use millstream_core::plan::Guarantee;
use millstream_core::time::minutes;
use millstream_core::{Data, Result, Span, Timestamp};
use millstream_io::sink::{Boundary, SinkWriter};
use millstream_runtime::StageContext;
use serde::{Deserialize, Serialize};
use std::task::Poll;

/// What one writer delivers in one transaction.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batch<Item> {
    pub writer: u32,
    /// That of its checkpoint, if it waits for one. It is above 0, and rises with each batch of the writer.
    pub number: u64,
    pub items: Vec<Item>,
}

/// A record in the form in which it is sent.
pub trait Item: Data {
    fn size(&self) -> usize;
}

impl Item for String {
    fn size(&self) -> usize {
        self.len()
    }
}

/// One writer's connection to a service. Its methods run on an I/O thread's thread, and are repeated after a failure.
pub trait Destination: Send + 'static {
    type Item: Item;

    /// Checks that the service can be used, shuts out earlier runs, and delivers what they left of `restored`.
    fn take_over(&mut self, restored: &[Batch<Self::Item>]) -> Outcome;

    fn deliver(&mut self, batch: &Batch<Self::Item>) -> Outcome;

    /// Removes the markers of a job without checkpoints, which has ended.
    fn retire(&mut self) -> Outcome;
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub retry_timeout: Span,
    pub batch_bytes: usize,
    pub uncommitted_bytes: usize,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { retry_timeout: minutes(2), batch_bytes: 8 << 20, uncommitted_bytes: 1 << 30 }
    }
}

/// The builder methods of a sink that has a field `limits`.
macro_rules! limit_methods {
    () => {
        /// How long the sink retries while the service is down, before the job fails. The default is two minutes.
        pub fn retry_for(mut self, retry_timeout: millstream_core::Span) -> Self {
            self.limits.retry_timeout = retry_timeout;
            self
        }

        /// A writer that has gathered this much asks for a checkpoint early, and takes no more while it waits for
        /// the service. The default is 8 MiB.
        pub fn batch_bytes(mut self, bytes: usize) -> Self {
            self.limits.batch_bytes = bytes.max(1);
            self
        }

        /// The job fails if a writer holds this much because no checkpoint completes. The default is 1 GiB.
        pub fn max_uncommitted_bytes(mut self, bytes: usize) -> Self {
            self.limits.uncommitted_bytes = bytes;
            self
        }
    };
}
pub(crate) use limit_methods;

/// The whole of [`Sink::recover`](millstream_io::sink::Sink::recover).
pub fn recover<D: Destination>(io_thread: IoThread<D>, mut restored: Vec<Batch<D::Item>>) -> Result {
    // A key may have moved to another writer, and its later value must still come last.
    restored.sort_by_key(|batch| batch.number);
    io_thread.wait_for(move |destination| destination.take_over(&restored))
}

pub type Encode<T, Item> = Box<dyn FnMut(T) -> Result<Item>>;

pub struct BatchWriter<T, D: Destination> {
    encode: Encode<T, D::Item>,
    io_thread: IoThread<D>,
    limits: Limits,
    context: StageContext,
    waits_for_checkpoints: bool,
    open: Vec<D::Item>,
    open_bytes: usize,
    /// The size of the batches that are prepared and not yet committed.
    held_bytes: usize,
    sent: u64,
    /// From a barrier until the outcome of its checkpoint.
    is_in_checkpoint: bool,
    has_asked_for_checkpoint: bool,
}

impl<T, D: Destination> BatchWriter<T, D> {
    pub fn new(
        encode: Encode<T, D::Item>,
        io_thread: IoThread<D>,
        guarantee: Guarantee,
        limits: Limits,
        context: &StageContext,
    ) -> Self {
        BatchWriter {
            encode,
            io_thread,
            limits,
            context: context.clone(),
            waits_for_checkpoints: guarantee == Guarantee::ExactlyOnce && context.attempt().checkpointing,
            open: Vec::new(),
            open_bytes: 0,
            held_bytes: 0,
            sent: 0,
            is_in_checkpoint: false,
            has_asked_for_checkpoint: false,
        }
    }

    fn end_batch(&mut self, number: u64) -> Batch<D::Item> {
        self.open_bytes = 0;
        Batch { writer: self.context.subtask().index as u32, number, items: std::mem::take(&mut self.open) }
    }

    fn send(&mut self, batch: Batch<D::Item>) {
        self.io_thread.send(move |destination| destination.deliver(&batch));
    }

    fn ask_for_checkpoint_if_full(&mut self) {
        if self.open_bytes >= self.limits.batch_bytes && !self.has_asked_for_checkpoint {
            self.has_asked_for_checkpoint = true;
            self.context.request_checkpoint();
        }
    }

    /// What an item costs in memory, so that empty ones count too.
    fn cost(item: &D::Item) -> usize {
        item.size() + size_of::<D::Item>()
    }
}

impl<T: 'static, D: Destination> SinkWriter<T> for BatchWriter<T, D> {
    type Prepared = Batch<D::Item>;

    fn write(&mut self, record: T, _: Option<Timestamp>) -> Result {
        let item = (self.encode)(record)?;
        self.open_bytes += Self::cost(&item);
        self.open.push(item);
        if !self.waits_for_checkpoints {
            return Ok(());
        }
        self.ask_for_checkpoint_if_full();
        if self.open_bytes + self.held_bytes <= self.limits.uncommitted_bytes {
            return Ok(());
        }
        Err(permanent(format!(
            "more than {} bytes of output wait for a checkpoint to complete; raise `max_uncommitted_bytes`",
            self.limits.uncommitted_bytes
        )))
    }

    fn has_room(&self) -> bool {
        // The barrier that ends a full batch may be queued behind more records, so those must be taken.
        self.open_bytes < self.limits.batch_bytes
            || (self.waits_for_checkpoints && !self.is_in_checkpoint && !self.io_thread.is_busy())
    }

    fn flush(&mut self) -> Result<Poll<()>> {
        let delivered = self.io_thread.poll()?;
        if self.waits_for_checkpoints || delivered.is_pending() || self.open.is_empty() {
            return Ok(delivered);
        }
        self.sent += 1;
        let batch = self.end_batch(self.sent);
        self.send(batch);
        Ok(Poll::Pending)
    }

    fn prepare(&mut self, boundary: Boundary) -> Result<Option<Self::Prepared>> {
        match boundary.checkpoint {
            Some(checkpoint) if self.waits_for_checkpoints => {
                (self.is_in_checkpoint, self.has_asked_for_checkpoint) = (true, false);
                self.held_bytes += self.open_bytes;
                Ok((!self.open.is_empty()).then(|| self.end_batch(checkpoint.0)))
            }
            None if self.sent > 0 => {
                // All output has arrived, and a marker that stays behind does no harm.
                self.io_thread.send(|destination| destination.retire().or(Ok(())));
                Ok(None)
            }
            _ => Ok(None),
        }
    }

    fn commit(&mut self, batch: Self::Prepared) -> Result {
        self.held_bytes -= batch.items.iter().map(Self::cost).sum::<usize>();
        self.send(batch);
        Ok(())
    }

    fn poll_commits(&mut self) -> Result<Poll<()>> {
        self.io_thread.poll()
    }

    fn checkpoint_settled(&mut self) {
        (self.is_in_checkpoint, self.has_asked_for_checkpoint) = (false, false);
        if self.waits_for_checkpoints {
            self.ask_for_checkpoint_if_full();
        }
    }
}
