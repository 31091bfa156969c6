//! The last operator before an exchange: batches records by receiver, and sends signals and barriers in band.

use super::{Lane, Message, Router, weigh};
use crate::chain::{Chains, Flow, Flush, Lifecycle, Operator};
use crate::checkpoint::Snapshot;
use crate::{Data, Result, Signal, Stamp, Subtask, prefetch};
use std::mem::needs_drop;
use std::sync::Arc;

/// Small enough that a batch is still in the cache when it is read.
const LARGEST_BATCH_BYTES: usize = 32 << 10;

/// While a source works off a backlog, a busy worker's buffers are sent only at every so many deadlines.
const DEADLINES_IN_BACKLOG: u32 = 10;

struct Outbox<T> {
    lane: Arc<Lane<T>>,
    records: Vec<(T, Stamp)>,
    /// What the records own outside themselves.
    heap_bytes: usize,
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
        }
        prefetch::beyond(&self.records);
        self.records.push((record, stamp));
        self.weight()
    }

    #[inline(always)]
    fn weight(&self) -> usize {
        size_of_val(&self.records[..]) + if needs_drop::<T>() { self.heap_bytes } else { 0 }
    }

    #[inline(never)]
    fn send_batch(&mut self) {
        if !self.records.is_empty() {
            let (next, weight) = (Vec::with_capacity(self.records.len() * 5 / 4), self.weight());
            self.heap_bytes = 0;
            let mut records = std::mem::replace(&mut self.records, next);
            // Spare capacity is not charged, so a batch must not carry much of it.
            if records.len() < records.capacity() / 2 {
                records.shrink_to_fit();
            }
            self.lane.send(Message::Records { records: records.into_iter(), weight });
        }
    }

    fn send_after_batch(&mut self, message: Message<T>) {
        self.send_batch();
        self.lane.send(message);
    }
}

pub(crate) struct Writer<T, R> {
    router: R,
    outboxes: Vec<Outbox<T>>,
    subtask: Subtask,
    batch_bytes: usize,
    latency_turn: usize,
    has_backlog: bool,
    deadlines_passed: u32,
}

impl<T, R> Writer<T, R> {
    pub fn new(router: R, lanes: Vec<Arc<Lane<T>>>, subtask: Subtask) -> Self {
        let batch_bytes = lanes.iter().map(|lane| lane.credit() / 4).fold(LARGEST_BATCH_BYTES, usize::min);
        let outboxes = lanes.into_iter().map(|lane| Outbox { lane, records: Vec::new(), heap_bytes: 0 }).collect();
        Writer { router, outboxes, subtask, batch_bytes, latency_turn: 0, has_backlog: false, deadlines_passed: 0 }
    }

    fn flow(&self) -> Flow {
        if self.outboxes.iter().all(|outbox| outbox.lane.has_credit()) { Flow::Ready } else { Flow::Full }
    }
}

impl<T, R> Lifecycle for Writer<T, R> {
    fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result {
        self.outboxes.iter_mut().for_each(|outbox| outbox.send_after_batch(Message::Barrier(snapshot.barrier())));
        Ok(())
    }
}

impl<T: Data, R: Router<T>> Operator<T, ()> for Writer<T, R> {
    #[inline(always)]
    fn record(&mut self, record: T, stamp: Stamp, _: &mut impl Chains<()>) -> Result<Flow> {
        let mut flow = Flow::Ready;
        self.router.route(
            record,
            self.subtask,
            #[inline(always)]
            |receiver, record| {
                let outbox = &mut self.outboxes[receiver];
                if outbox.add(record, stamp) >= self.batch_bytes {
                    std::hint::cold_path();
                    outbox.send_batch();
                    if !outbox.lane.has_credit() {
                        flow = Flow::Full;
                    }
                }
            },
        );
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
                self.latency_turn = (self.latency_turn + 1) % self.outboxes.len();
                self.outboxes[self.latency_turn].send_after_batch(Message::Signal(signal));
            }
            _ => self.outboxes.iter_mut().for_each(|outbox| outbox.send_after_batch(Message::Signal(signal))),
        }
        Ok(self.flow())
    }

    fn resume(&mut self, _: &mut impl Chains<()>) -> Result<Flow> {
        Ok(self.flow())
    }

    fn flush(&mut self, cause: Flush, _: &mut impl Chains<()>) -> Result {
        self.deadlines_passed += 1;
        if cause == Flush::Idle || !self.has_backlog || self.deadlines_passed >= DEADLINES_IN_BACKLOG {
            self.deadlines_passed = 0;
            self.outboxes.iter_mut().for_each(Outbox::send_batch);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chain::Void;
    use crate::exchange::Rebalance;
    use std::task::Waker;

    fn writer(credit: usize) -> (Writer<u64, Rebalance>, Vec<Arc<Lane<u64>>>) {
        let lanes: Vec<_> = (0..2).map(|_| Lane::new(credit, Waker::noop().clone(), Waker::noop().clone())).collect();
        (Writer::new(Rebalance::default(), lanes.clone(), Subtask { index: 0, count: 2 }), lanes)
    }

    fn drain(lane: &Lane<u64>) -> Vec<String> {
        let describe = |message: Message<u64>| {
            lane.refund(message.weight());
            match message {
                Message::Records { records, .. } => format!("{:?}", records.map(|(n, _)| n).collect::<Vec<_>>()),
                Message::Signal(signal) => format!("{signal:?}"),
                Message::Barrier(barrier) => format!("barrier {}", barrier.id),
            }
        };
        std::iter::from_fn(|| lane.receive()).map(describe).collect()
    }

    #[test]
    fn records_wait_in_batches_and_a_watermark_follows_them_on_every_lane() {
        let (mut writer, lanes) = writer(1 << 20);
        for record in 0..3 {
            writer.record(record, Stamp::NONE, &mut Void).unwrap();
        }
        assert!(drain(&lanes[0]).is_empty());
        writer.signal(Signal::Watermark(5), &mut Void).unwrap();
        assert_eq!(drain(&lanes[0]), ["[0, 2]", "Watermark(5)"]);
        assert_eq!(drain(&lanes[1]), ["[1]", "Watermark(5)"]);
    }

    #[test]
    fn in_a_backlog_records_wait_through_more_deadlines_but_never_for_an_idle_worker() {
        let (mut writer, lanes) = writer(1 << 20);
        let mut flushes_until_sent = |backlog, cause| {
            writer.signal(Signal::Attributes(crate::Attributes { backlog }), &mut Void).unwrap();
            drain(&lanes[0]);
            (0..2).for_each(|record| drop(writer.record(record, Stamp::NONE, &mut Void)));
            (1..99).find(|_| writer.flush(cause, &mut Void).is_ok() && drain(&lanes[0]) == ["[0]"])
        };
        assert_eq!(flushes_until_sent(true, Flush::Deadline), Some(DEADLINES_IN_BACKLOG));
        assert_eq!(flushes_until_sent(true, Flush::Idle), Some(1));
        assert_eq!(flushes_until_sent(false, Flush::Deadline), Some(1));
    }

    #[test]
    fn a_writer_is_full_until_the_receiver_has_caught_up() {
        let (mut writer, lanes) = writer(1);
        assert_eq!(writer.record(7, Stamp::NONE, &mut Void).unwrap(), Flow::Full);
        assert_eq!(writer.resume(&mut Void).unwrap(), Flow::Full);
        assert_eq!(drain(&lanes[0]), ["[7]"]);
        assert_eq!(writer.resume(&mut Void).unwrap(), Flow::Ready);
    }
}
