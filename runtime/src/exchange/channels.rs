//! The channels of one exchange, which all workers of a process share.
//!
//! A channel leads from one sending subtask to one receiving subtask. It keeps the order of its messages, and has a
//! credit of its own. All channels to one receiver share its [`Inbox`], so memory does not grow with the square of
//! the parallelism.

use super::{Inbox, Message};
use crate::context::JobContext;
use millstream_core::Element;
use std::sync::Arc;
use std::task::Waker;

/// The channels from one sender.
pub struct Outbound<T> {
    /// The number of its worker in the job.
    pub sender: usize,
    /// By receiver. The senders of a process share this list, unless some receivers are in another.
    pub inboxes: Arc<[Arc<Inbox<T>>]>,
}

/// The channels of one exchange to the workers of this process.
pub(crate) struct Channels<T> {
    inboxes: Arc<[Arc<Inbox<T>>]>,
    first_worker: usize,
    is_forward: bool,
}

impl<T> Channels<T> {
    pub fn new(job: &JobContext, is_forward: bool) -> Channels<T> {
        let (wakers, own, all) = (&job.wakers, job.layout.own_workers(), job.layout.all_workers());
        let credit = job.settings.buffer_bytes.div_ceil(all);
        // A sender in another process is refunded by a frame, not woken.
        let waker_of = |worker| if own.contains(&worker) { &wakers[worker - own.start] } else { Waker::noop() };
        let senders: Arc<[Waker]> = (0..all).map(waker_of).cloned().collect();
        let inbox = |(worker, receiver): (usize, &Waker)| {
            let (first, senders) = if is_forward { (worker, [receiver.clone()].into()) } else { (0, senders.clone()) };
            Inbox::new(credit, first, senders, receiver.clone())
        };
        Channels { inboxes: own.clone().zip(wakers).map(inbox).collect(), first_worker: own.start, is_forward }
    }

    /// `place` counts the workers of this process.
    pub fn outbound(&self, place: usize) -> Outbound<T> {
        let inboxes = if self.is_forward { [self.inbound(place)].into() } else { Arc::clone(&self.inboxes) };
        Outbound { sender: self.first_worker + place, inboxes }
    }

    pub fn inbound(&self, place: usize) -> Arc<Inbox<T>> {
        Arc::clone(&self.inboxes[place])
    }
}

/// The sending end of a channel that a program feeds by hand. The program steps the job as it sends, which is what
/// bounds the channel.
pub struct Injector<T> {
    inbox: Arc<Inbox<T>>,
    channel: usize,
}

impl<T> Injector<T> {
    /// An inbox, and an injector for each of its channels.
    pub(crate) fn with_inbox(channels: usize, receiver: &Waker) -> (Arc<Inbox<T>>, Vec<Injector<T>>) {
        let inbox = Inbox::new(usize::MAX, 0, vec![Waker::noop().clone(); channels].into(), receiver.clone());
        let injectors = (0..channels).map(|channel| Injector { inbox: Arc::clone(&inbox), channel }).collect();
        (inbox, injectors)
    }

    /// Queues an element.
    pub fn send(&self, element: Element<T>) {
        let message = match element {
            Element::Record(record, stamp) => {
                Message::Records { records: vec![(record, stamp)].into_iter(), weight: 0 }
            }
            Element::Signal(signal) => Message::Signal(signal),
        };
        self.inbox.send(self.channel, message);
    }
}
