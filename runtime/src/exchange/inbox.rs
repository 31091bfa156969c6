//! The messages that all senders of an exchange have for one receiving subtask, and each sender's credit there.
//!
//! A message is charged when it is sent and refunded when it has been processed. Sending never waits for room or fails: a
//! sender that has used up its credit stops taking input, so it overdraws by at most the output of one callback.
//!
//! There are as many channels as senders times receivers, so a channel owns nothing here but one counter.

use millstream_core::checkpoint::Barrier;
use millstream_core::{Signal, Stamp, lock};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Waker;

/// A signal or barrier is compared with this many of the latest messages, to be stored once for all its senders.
const LOOK_BACK: usize = 8;
/// Emptied buffers keep room for this many messages.
const KEPT_CAPACITY: usize = 64;

pub enum Message<T> {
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

    fn can_stand_for(&self, other: &Self) -> bool {
        match (self, other) {
            (Message::Signal(own), Message::Signal(other)) => own == other,
            (Message::Barrier(own), Message::Barrier(other)) => own == other,
            _ => false,
        }
    }
}

/// Messages in the order in which they were sent.
struct Sent<T> {
    /// A channel, and the place of its message.
    order: Vec<(u32, u32)>,
    messages: Vec<Message<T>>,
}

impl<T> Default for Sent<T> {
    fn default() -> Self {
        Sent { order: Vec::new(), messages: Vec::new() }
    }
}

/// The receiver's buffers, which it swaps with those of the inbox, so that it holds the lock for a constant time.
pub struct ReceiveBuffers<T> {
    sent: Sent<T>,
    shared: Vec<Rc<Message<T>>>,
}

impl<T> Default for ReceiveBuffers<T> {
    fn default() -> Self {
        ReceiveBuffers { sent: Sent::default(), shared: Vec::new() }
    }
}

pub struct Inbox<T> {
    sent: Mutex<Sent<T>>,
    /// [Spent](super::Spent) records, with the channel whose sender is to drop them.
    spent: Mutex<Vec<(usize, Vec<T>)>>,
    /// Written only under the lock.
    has_messages: AtomicBool,
    /// By channel, as are the senders.
    charged: Box<[AtomicUsize]>,
    senders: Arc<[Waker]>,
    /// The number of the worker that sends on channel 0.
    first_sender: usize,
    credit: usize,
    receiver: Waker,
}

impl<T> Inbox<T> {
    /// An inbox with a channel for each of `senders`, which are the workers from `first_sender` on.
    pub fn new(credit: usize, first_sender: usize, senders: Arc<[Waker]>, receiver: Waker) -> Arc<Inbox<T>> {
        let charged = senders.iter().map(|_| AtomicUsize::new(0)).collect();
        let (sent, spent, has_messages) = Default::default();
        Arc::new(Inbox { sent, spent, has_messages, charged, senders, first_sender, credit, receiver })
    }

    pub fn channel_count(&self) -> usize {
        self.charged.len()
    }

    /// What each sender may be charged.
    pub fn credit(&self) -> usize {
        self.credit
    }

    pub fn charged(&self, sender: usize) -> usize {
        self.charged[sender - self.first_sender].load(Ordering::Acquire)
    }

    pub fn has_credit(&self, sender: usize) -> bool {
        self.charged(sender) < self.credit
    }

    pub fn send(&self, sender: usize, message: Message<T>) {
        let channel = sender - self.first_sender;
        self.charged[channel].fetch_add(message.weight(), Ordering::AcqRel);
        let mut sent = lock(&self.sent);
        let count = sent.messages.len();
        let equal =
            (count.saturating_sub(LOOK_BACK)..count).find(|&place| sent.messages[place].can_stand_for(&message));
        if equal.is_none() {
            sent.messages.push(message);
        }
        sent.order.push((channel as u32, equal.unwrap_or(count) as u32));
        self.has_messages.store(true, Ordering::Release);
        drop(sent);
        self.receiver.wake_by_ref();
    }

    /// Gives `each` every message that has been sent, with its channel. A batch of records has no other reference once
    /// this has returned.
    pub fn receive(&self, buffers: &mut ReceiveBuffers<T>, mut each: impl FnMut(usize, Rc<Message<T>>)) {
        if !self.has_messages.load(Ordering::Acquire) {
            return;
        }
        let ReceiveBuffers { sent, shared } = buffers;
        let mut waiting = lock(&self.sent);
        std::mem::swap(&mut *waiting, sent);
        self.has_messages.store(false, Ordering::Release);
        drop(waiting);
        shared.extend(sent.messages.drain(..).map(Rc::new));
        sent.order.drain(..).for_each(|(channel, place)| each(channel as usize, Rc::clone(&shared[place as usize])));
        shared.clear();
        if sent.order.capacity() > KEPT_CAPACITY {
            *buffers = ReceiveBuffers::default();
        }
    }

    pub fn give_back(&self, channel: usize, records: Vec<T>) {
        if !records.is_empty() {
            lock(&self.spent).push((channel, records));
        }
    }

    /// Adds the records that have been given back to `sender` to `spent`.
    pub fn take_back(&self, sender: usize, spent: &mut Vec<T>) {
        let is_own = |(channel, _): &mut (usize, _)| *channel == sender - self.first_sender;
        lock(&self.spent).extract_if(.., is_own).for_each(|(_, mut records)| spent.append(&mut records));
    }

    pub fn refund(&self, channel: usize, weight: usize) {
        let before = self.charged[channel].fetch_sub(weight, Ordering::AcqRel);
        if before >= self.credit && before - weight < self.credit {
            self.senders[channel].wake_by_ref();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use millstream_core::WakeFlag;

    #[test]
    fn a_sender_without_credit_is_woken_by_the_refund_that_restores_it() {
        let (sender, other, receiver) = (WakeFlag::default(), WakeFlag::default(), WakeFlag::default());
        let inbox = Inbox::<u8>::new(1000, 4, [other.waker(), sender.waker()].into(), receiver.waker());
        for _ in 0..3 {
            inbox.send(5, Message::Records { records: Vec::new().into_iter(), weight: 600 });
        }
        assert!(receiver.take() && !inbox.has_credit(5) && inbox.has_credit(4));

        let mut weights = Vec::new();
        inbox.receive(&mut ReceiveBuffers::default(), |channel, message| weights.push((channel, message.weight())));
        inbox.refund(weights[0].0, weights[0].1);
        assert!(!sender.take() && !inbox.has_credit(5));
        inbox.refund(weights[1].0, weights[1].1);
        assert!(sender.take() && inbox.has_credit(5) && !other.take());
    }

    #[test]
    fn signals_that_all_senders_repeat_are_stored_once_and_received_from_each_in_order() {
        let signals = [Signal::Ending, Signal::Watermark(7), Signal::EndOfData];
        let inbox = Inbox::<u8>::new(1000, 0, vec![Waker::noop().clone(); 100].into(), Waker::noop().clone());
        let sent = Vec::from_iter((0..100).flat_map(|sender| signals.map(|signal| (sender, signal))));
        sent.iter().for_each(|&(sender, signal)| inbox.send(sender, Message::Signal(signal)));
        assert_eq!(lock(&inbox.sent).messages.len(), signals.len());

        let mut expected = sent.into_iter();
        inbox.receive(&mut ReceiveBuffers::default(), |channel, message| {
            let (sender, signal) = expected.next().unwrap();
            assert!(channel == sender && message.can_stand_for(&Message::Signal(signal)));
        });
        assert_eq!(expected.len(), 0);
    }
}
