//! The sending end of an exchange. It is the last operator of its chain, on the sending task's thread.
//!
//! It collects records in a batch for each receiver, since a message for each record would cost more than most
//! stages do. Signals and barriers follow the batches on the same channels, which keeps their order. When a
//! channel's credit is spent, the writer reports that it is full, and that is how back-pressure starts.

use super::{KeyAudit, Message, Outbound, Router};
use crate::StageContext;
use crate::chain::{Chains, Flow, Flush, Lifecycle, Operator};
use crate::snapshot::Snapshot;
use millstream_core::plan::Route;
use millstream_core::walk::{locate_texts, weigh};
use millstream_core::{Data, Result, Signal, Stamp, Subtask, prefetch};
use std::mem::needs_drop;

/// Small enough that a batch is still in the cache when it is read.
const LARGEST_BATCH_BYTES: usize = 32 << 10;

/// While a source works off a backlog, a busy worker's buffers are sent only at every so many deadlines.
const DEADLINES_IN_BACKLOG: u32 = 10;

/// The memory of a spent record is claimed so many records before it is freed.
const SPENT_AHEAD: usize = 4;

struct Outbox<T> {
    records: Vec<(T, Stamp)>,
    /// What the records own outside themselves.
    heap_bytes: usize,
    /// See [`Spent`](super::Spent). They are never more than have been under way at once.
    spent: Vec<T>,
}

impl<T> Outbox<T> {
    /// Returns the weight of the batch.
    #[inline(always)]
    fn add(&mut self, record: T, stamp: Stamp) -> usize
    where
        T: Data,
    {
        if needs_drop::<T>() {
            self.heap_bytes += weigh(&record) - size_of::<T>();
            drop(self.spent.pop());
            if let Some(soon) = self.spent.len().checked_sub(SPENT_AHEAD) {
                // The allocator keeps a block's size just before it.
                locate_texts(&self.spent[soon], |address| {
                    [address.wrapping_sub(8), address].into_iter().for_each(prefetch::claim)
                });
            }
        }
        prefetch::beyond(&self.records);
        self.records.push((record, stamp));
        self.weight()
    }

    #[inline(always)]
    fn weight(&self) -> usize {
        size_of_val(&self.records[..]) + if needs_drop::<T>() { self.heap_bytes } else { 0 }
    }

    fn take_batch(&mut self) -> Message<T> {
        let (next, weight) = (Vec::with_capacity(self.records.len() * 5 / 4), self.weight());
        self.heap_bytes = 0;
        let mut records = std::mem::replace(&mut self.records, next);
        // Spare capacity is not charged, so a batch must not carry much of it.
        if records.len() < records.capacity() / 2 {
            records.shrink_to_fit();
        }
        Message::Records { records: records.into_iter(), weight }
    }
}

/// The sending end of each channel.
struct Outboxes<T> {
    channels: Outbound<T>,
    /// By receiver. There are none before the first record, since many subtasks of a wide job never have one.
    all: Vec<Outbox<T>>,
    // Invariant: it is sorted, and has every receiver whose channel has no credit, and perhaps others.
    overdrawn: Vec<usize>,
}

impl<T> Outboxes<T> {
    fn receivers(&self) -> usize {
        self.channels.inboxes.len()
    }

    #[inline(always)]
    fn of(&mut self, receiver: usize) -> &mut Outbox<T> {
        if receiver >= self.all.len() {
            self.create();
        }
        &mut self.all[receiver]
    }

    #[cold]
    fn create(&mut self) {
        self.all.resize_with(self.receivers(), || Outbox { records: Vec::new(), heap_bytes: 0, spent: Vec::new() });
    }

    /// Returns whether the channel has credit left.
    fn send(&mut self, receiver: usize, message: Message<T>) -> bool {
        let inbox = &self.channels.inboxes[receiver];
        inbox.send(self.channels.sender, message);
        let has_credit = inbox.has_credit(self.channels.sender);
        if !has_credit && let Err(place) = self.overdrawn.binary_search(&receiver) {
            self.overdrawn.insert(place, receiver);
        }
        has_credit
    }

    /// Returns whether it has sent a batch that left the channel without credit.
    #[inline(never)]
    fn send_batch(&mut self, receiver: usize) -> bool {
        let Some(outbox) = self.all.get_mut(receiver).filter(|outbox| !outbox.records.is_empty()) else { return false };
        if needs_drop::<T>() {
            self.channels.inboxes[receiver].take_back(self.channels.sender, &mut outbox.spent);
        }
        let batch = outbox.take_batch();
        !self.send(receiver, batch)
    }

    fn send_after_batch(&mut self, receiver: usize, message: Message<T>) {
        self.send_batch(receiver);
        self.send(receiver, message);
    }

    fn send_to_all(&mut self, message: impl Fn() -> Message<T>) {
        (0..self.receivers()).for_each(|receiver| self.send_after_batch(receiver, message()));
    }

    fn flow(&mut self) -> Flow {
        let Outbound { sender, inboxes } = &self.channels;
        while self.overdrawn.pop_if(|receiver| inboxes[*receiver].has_credit(*sender)).is_some() {}
        if self.overdrawn.is_empty() { Flow::Ready } else { Flow::Full }
    }
}

pub(crate) struct Writer<T, R> {
    router: R,
    outboxes: Outboxes<T>,
    subtask: Subtask,
    batch_bytes: usize,
    latency_turn: usize,
    has_backlog: bool,
    deadlines_passed: u32,
    key_audit: Option<KeyAudit>,
}

impl<T, R> Writer<T, R> {
    pub fn new(router: R, channels: Outbound<T>, subtask: Subtask) -> Self {
        let batch_bytes = channels.inboxes.iter().map(|inbox| inbox.credit() / 4).fold(LARGEST_BATCH_BYTES, usize::min);
        let outboxes = Outboxes { channels, all: Vec::new(), overdrawn: Vec::new() };
        Writer {
            router,
            outboxes,
            subtask,
            batch_bytes,
            latency_turn: 0,
            has_backlog: false,
            deadlines_passed: 0,
            key_audit: None,
        }
    }
}

impl<T, R: Router<T>> Writer<T, R> {
    /// With one receiver, it does not matter how keys serialize.
    pub fn auditing_keys(self, context: &StageContext) -> Self {
        let key_audit = (R::ROUTE == Route::Key && self.subtask.count > 1).then(|| KeyAudit::new(context));
        Writer { key_audit, ..self }
    }

    /// Checks a sample of the keys that are about to be sent to `receivers`.
    #[inline(never)]
    fn audit_keys(&mut self, receivers: std::ops::Range<usize>) -> Result {
        let Some(audit) = &mut self.key_audit else { return Ok(()) };
        for Outbox { records, .. } in &self.outboxes.all[receivers] {
            let sample = &records[..audit.wanted_of(records.len())];
            for (record, _) in sample.iter() {
                self.router.audit_key(record, audit)?;
            }
        }
        Ok(())
    }
}

impl<T, R> Lifecycle for Writer<T, R> {
    fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result {
        self.outboxes.send_to_all(|| Message::Barrier(snapshot.barrier()));
        Ok(())
    }
}

impl<T: Data, R: Router<T>> Operator<T, ()> for Writer<T, R> {
    #[inline(always)]
    fn record(&mut self, record: T, stamp: Stamp, _: &mut impl Chains<()>) -> Result<Flow> {
        let (mut flow, mut full) = (Flow::Ready, None);
        self.router.route(
            record,
            self.subtask,
            #[inline(always)]
            |receiver, record| {
                if self.outboxes.of(receiver).add(record, stamp) >= self.batch_bytes {
                    std::hint::cold_path();
                    if R::ROUTE == Route::Key {
                        full = Some(receiver);
                    } else if self.outboxes.send_batch(receiver) {
                        flow = Flow::Full;
                    }
                }
            },
        );
        if let Some(receiver) = full {
            std::hint::cold_path();
            self.audit_keys(receiver..receiver + 1)?;
            if self.outboxes.send_batch(receiver) {
                flow = Flow::Full;
            }
        }
        Ok(flow)
    }

    fn signal(&mut self, signal: Signal, _: &mut impl Chains<()>) -> Result<Flow> {
        if let Signal::Attributes(attributes) = signal {
            self.has_backlog = attributes.backlog;
        }
        match signal {
            Signal::Alarm(_) => {}
            // One copy goes on, or markers would multiply at each exchange.
            Signal::Latency(_) => {
                self.latency_turn = (self.latency_turn + 1) % self.outboxes.receivers();
                self.outboxes.send_after_batch(self.latency_turn, Message::Signal(signal));
            }
            _ => {
                self.audit_keys(0..self.outboxes.all.len())?;
                self.outboxes.send_to_all(|| Message::Signal(signal));
            }
        }
        Ok(self.outboxes.flow())
    }

    fn resume(&mut self, _: &mut impl Chains<()>) -> Result<Flow> {
        Ok(self.outboxes.flow())
    }

    fn flush(&mut self, cause: Flush, _: &mut impl Chains<()>) -> Result {
        self.deadlines_passed += 1;
        if cause == Flush::Idle || !self.has_backlog || self.deadlines_passed >= DEADLINES_IN_BACKLOG {
            self.deadlines_passed = 0;
            self.audit_keys(0..self.outboxes.all.len())?;
            (0..self.outboxes.all.len()).for_each(|receiver| _ = self.outboxes.send_batch(receiver));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chain::Void;
    use crate::exchange::{Inbox, Rebalance, ReceiveBuffers};
    use std::sync::Arc;
    use std::task::Waker;

    fn writer(credit: usize) -> (Writer<u64, Rebalance>, [Arc<Inbox<u64>>; 2]) {
        let inboxes = [(); 2].map(|()| Inbox::new(credit, 0, [Waker::noop().clone()].into(), Waker::noop().clone()));
        let channels = Outbound { sender: 0, inboxes: inboxes.clone().into() };
        (Writer::new(Rebalance::default(), channels, Subtask { index: 0, count: 2 }), inboxes)
    }

    fn drain(inbox: &Inbox<u64>) -> Vec<String> {
        let mut all = Vec::new();
        inbox.receive(&mut ReceiveBuffers::default(), |channel, message| {
            inbox.refund(channel, message.weight());
            all.push(match &*message {
                Message::Records { records, .. } => format!("{:?}", Vec::from_iter(records.clone().map(|(n, _)| n))),
                Message::Signal(signal) => format!("{signal:?}"),
                Message::Barrier(barrier) => format!("barrier {}", barrier.id),
            });
        });
        all
    }

    #[test]
    fn records_wait_in_batches_and_a_watermark_follows_them_on_every_lane() {
        let (mut writer, channels) = writer(1 << 20);
        for record in 0..3 {
            writer.record(record, Stamp::NONE, &mut Void).unwrap();
        }
        assert!(drain(&channels[0]).is_empty());
        writer.signal(Signal::Watermark(5), &mut Void).unwrap();
        assert_eq!(drain(&channels[0]), ["[0, 2]", "Watermark(5)"]);
        assert_eq!(drain(&channels[1]), ["[1]", "Watermark(5)"]);
    }

    #[test]
    fn in_a_backlog_records_wait_through_more_deadlines_but_never_for_an_idle_worker() {
        let (mut writer, channels) = writer(1 << 20);
        let mut flushes_until_sent = |backlog, cause| {
            writer.signal(Signal::Attributes(millstream_core::Attributes::new(backlog)), &mut Void).unwrap();
            drain(&channels[0]);
            (0..2).for_each(|record| drop(writer.record(record, Stamp::NONE, &mut Void)));
            (1..99).find(|_| writer.flush(cause, &mut Void).is_ok() && drain(&channels[0]) == ["[0]"])
        };
        assert_eq!(flushes_until_sent(true, Flush::Deadline), Some(DEADLINES_IN_BACKLOG));
        assert_eq!(flushes_until_sent(true, Flush::Idle), Some(1));
        assert_eq!(flushes_until_sent(false, Flush::Deadline), Some(1));
    }

    #[test]
    fn a_writer_is_full_until_the_receiver_has_caught_up() {
        let (mut writer, channels) = writer(1);
        assert_eq!(writer.record(7, Stamp::NONE, &mut Void).unwrap(), Flow::Full);
        assert_eq!(writer.resume(&mut Void).unwrap(), Flow::Full);
        assert_eq!(drain(&channels[0]), ["[7]"]);
        assert_eq!(writer.resume(&mut Void).unwrap(), Flow::Ready);
    }
}
