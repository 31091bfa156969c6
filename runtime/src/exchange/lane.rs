//! The queue from one sending subtask to one receiving subtask, and its credit.
//!
//! A message is charged when it is sent and refunded when it has been processed. Sending never blocks or fails: a
//! sender that has used up its credit stops taking input, so it overdraws by at most the output of one callback.

use crate::checkpoint::Barrier;
use crate::execution::Execution;
use crate::{Element, Signal, Stamp};
use crossbeam::queue::SegQueue;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Waker;

pub(crate) enum Message<T> {
    Records { records: std::vec::IntoIter<(T, Stamp)>, weight: usize },
    Signal(Signal),
    Barrier(Barrier),
}

impl<T> Message<T> {
    /// Barriers are free, because there is only one under way at a time.
    pub fn weight(&self) -> usize {
        match self {
            Message::Records { weight, .. } => weight + size_of::<Self>(),
            Message::Signal(_) => size_of::<Self>(),
            Message::Barrier(_) => 0,
        }
    }
}

pub(crate) struct Lane<T> {
    queue: SegQueue<Message<T>>,
    charged: AtomicUsize,
    credit: usize,
    sender: Waker,
    receiver: Waker,
}

impl<T> Lane<T> {
    pub fn new(credit: usize, sender: Waker, receiver: Waker) -> Arc<Lane<T>> {
        Arc::new(Lane { queue: SegQueue::new(), charged: AtomicUsize::new(0), credit, sender, receiver })
    }

    pub fn credit(&self) -> usize {
        self.credit
    }

    pub fn charged(&self) -> usize {
        self.charged.load(Ordering::Acquire)
    }

    pub fn has_credit(&self) -> bool {
        self.charged() < self.credit
    }

    pub fn send(&self, message: Message<T>) {
        self.charged.fetch_add(message.weight(), Ordering::AcqRel);
        self.queue.push(message);
        self.receiver.wake_by_ref();
    }

    pub fn receive(&self) -> Option<Message<T>> {
        self.queue.pop()
    }

    pub fn refund(&self, weight: usize) {
        let before = self.charged.fetch_sub(weight, Ordering::AcqRel);
        if before >= self.credit && before - weight < self.credit {
            self.sender.wake_by_ref();
        }
    }
}

/// The lanes of one exchange within this process, by sender and then by receiver.
pub(crate) struct Lanes<T> {
    by_sender: Vec<Vec<Arc<Lane<T>>>>,
    is_forward: bool,
}

impl<T> Lanes<T> {
    pub fn new(execution: &Execution, is_forward: bool) -> Lanes<T> {
        let wakers = &execution.wakers;
        let from = |sender: &Waker| {
            let receivers = if is_forward { std::slice::from_ref(sender) } else { wakers };
            let credit = execution.settings.buffer_bytes.div_ceil(execution.layout.all_workers());
            receivers.iter().map(|receiver| Lane::new(credit, sender.clone(), receiver.clone())).collect()
        };
        Lanes { by_sender: wakers.iter().map(from).collect(), is_forward }
    }

    pub fn outbound(&self, sender: usize) -> Vec<Arc<Lane<T>>> {
        self.by_sender[sender].clone()
    }

    pub fn inbound(&self, receiver: usize) -> Vec<Arc<Lane<T>>> {
        if self.is_forward {
            return self.outbound(receiver);
        }
        self.by_sender.iter().map(|lanes| Arc::clone(&lanes[receiver])).collect()
    }
}

/// The sending end of a channel that a program feeds by hand. The program steps the job as it sends, which is what
/// bounds the channel.
pub struct Injector<T>(Arc<Lane<T>>);

impl<T> Injector<T> {
    pub(crate) fn new(receiver: &Waker) -> Injector<T> {
        Injector(Lane::new(usize::MAX, Waker::noop().clone(), receiver.clone()))
    }

    pub(crate) fn lane(&self) -> Arc<Lane<T>> {
        Arc::clone(&self.0)
    }

    /// Queues an element.
    pub fn send(&self, element: Element<T>) {
        self.0.send(match element {
            Element::Record(record, stamp) => {
                Message::Records { records: vec![(record, stamp)].into_iter(), weight: 0 }
            }
            Element::Signal(signal) => Message::Signal(signal),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::WakeFlag;

    #[test]
    fn a_sender_without_credit_is_woken_by_the_refund_that_restores_it() {
        let (sender, receiver) = (WakeFlag::default(), WakeFlag::default());
        let lane = Lane::<u8>::new(1000, sender.waker(), receiver.waker());
        for _ in 0..3 {
            lane.send(Message::Records { records: Vec::new().into_iter(), weight: 600 });
        }
        assert!(receiver.take() && !lane.has_credit());

        lane.refund(lane.receive().unwrap().weight());
        assert!(!sender.take() && !lane.has_credit());
        lane.refund(lane.receive().unwrap().weight());
        assert!(sender.take() && lane.has_credit());
    }
}
