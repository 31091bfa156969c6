//! The receiving end of the channels of one input, on the receiving task's thread.
//!
//! The gate moves whatever has been sent into queues of its own, and later pushes the records into the chain. It
//! can look into those queues, so it sees a barrier even while the task is back-pressured. That lets an unaligned
//! barrier overtake records.

use super::queues::Queues;
use crate::Budget;
use crate::chain::Push;
use crate::exchange::{Inbox, Message, ReceiveBuffers, Router, Spent};
use crate::snapshot::Snapshot;
use millstream_core::checkpoint::{Barrier, CheckpointId};
use millstream_core::walk::locate_texts;
use millstream_core::{Data, Result, Signal, Stamp, Subtask, codec, prefetch};
use std::rc::Rc;
use std::sync::Arc;
use std::vec::IntoIter;

pub(crate) struct Gate<T> {
    inbox: Arc<Inbox<T>>,
    buffers: ReceiveBuffers<T>,
    /// Channels may share a signal or a barrier, but no batch of records.
    queues: Queues<Rc<Message<T>>>,
    /// Records that a restored checkpoint caught in flight. They come before anything that is sent now.
    replay: IntoIter<(T, Stamp)>,
    /// None unless the chain discards records here, and all senders are in this process.
    pub spent: Option<Spent<T>>,
    /// The channels whose first batch has been prefetched.
    begun: Vec<usize>,
}

impl<T> Gate<T> {
    pub fn new(inbox: Arc<Inbox<T>>) -> Gate<T> {
        let queues = Queues::new(inbox.channel_count());
        Gate {
            inbox,
            buffers: ReceiveBuffers::default(),
            queues,
            replay: Vec::new().into_iter(),
            spent: None,
            begun: Vec::new(),
        }
    }

    /// The messages of a channel in front of the barrier of `id`, if that is queued.
    fn before_barrier(&self, channel: usize, id: CheckpointId) -> Option<impl Iterator<Item = &Message<T>>> {
        let is_barrier = |message: &Rc<Message<T>>| matches!(**message, Message::Barrier(barrier) if barrier.id == id);
        let queue = self.queues.of(channel)?;
        Some(queue.range(..queue.iter().rposition(is_barrier)?).map(Rc::as_ref))
    }
}

/// What came of reading a channel.
pub(crate) enum Delivery {
    Nothing,
    Records,
    Signal(Signal),
    Barrier(Barrier),
}

/// A gate with its record type hidden. It costs a dynamic call for each batch.
pub(crate) trait AnyGate<C> {
    fn channel_count(&self) -> usize;

    /// Moves what was sent into the queues, and shows the barriers among it.
    fn receive(&mut self, announce: &mut dyn FnMut(Barrier));

    /// How many channels in a row, from `channel` on, have nothing to deliver.
    fn empty_from(&self, channel: usize) -> usize;

    /// Takes the channel's next message. Records go straight into `chain`, while it has room and budget is left.
    fn deliver(&mut self, channel: usize, chain: &mut C, budget: &mut Budget) -> Delivery;

    /// Whether the barrier of `id` is queued on the channel, behind nothing that a checkpoint could not hold.
    fn can_overtake(&self, channel: usize, id: CheckpointId) -> bool;

    /// Encodes the records that the barrier of `id` overtakes, if there are any.
    fn save_in_flight(&self, input: usize, snapshot: &mut Snapshot) -> Result;

    /// Keeps this subtask's share of the records that all earlier subtasks saved.
    fn restore_in_flight(&mut self, saved: &mut dyn Iterator<Item = &[u8]>, subtask: Subtask) -> Result;

    /// Drops the barriers up to `id`, which would otherwise pile up behind a stalled chain.
    fn forget_barriers(&mut self, id: CheckpointId);
}

pub(crate) struct GateInput<T, R, W> {
    gate: Gate<T>,
    router: R,
    wrap: W,
}

impl<T, R, W> GateInput<T, R, W> {
    pub fn new(gate: Gate<T>, router: R, wrap: W) -> Self {
        GateInput { gate, router, wrap }
    }
}

fn push_records<T, In>(
    records: &mut IntoIter<(T, Stamp)>,
    wrap: &impl Fn(T) -> In,
    chain: &mut impl Push<In>,
    budget: &mut Budget,
) -> Delivery {
    let before = records.len();
    budget.push_all(&mut records.map(|(record, stamp)| (wrap(record), stamp)), chain);
    if records.len() < before { Delivery::Records } else { Delivery::Nothing }
}

/// The texts of a batch are in the sender's cache, and fetching them together overlaps the waits. Records that go back
/// are only read, and others are freed here, which writes to them.
#[inline(never)]
fn prefetch_texts<T: Data>(records: &[(T, Stamp)], go_back: bool, router: &mut impl Router<T>) {
    if go_back {
        for (record, _) in records.iter() {
            router.prefetch_key(record);
        }
    } else {
        for (record, _) in records.iter() {
            locate_texts(record, prefetch::claim);
        }
    }
}

impl<T: Data, In, R: Router<T>, W: Fn(T) -> In, C: Push<In>> AnyGate<C> for GateInput<T, R, W> {
    fn channel_count(&self) -> usize {
        self.gate.inbox.channel_count()
    }

    fn receive(&mut self, announce: &mut dyn FnMut(Barrier)) {
        let Gate { inbox, buffers, queues, .. } = &mut self.gate;
        inbox.receive(buffers, |channel, message| {
            if let Message::Barrier(barrier) = *message {
                announce(barrier);
            }
            queues.push(channel, message);
        });
    }

    fn empty_from(&self, channel: usize) -> usize {
        if self.gate.replay.len() > 0 { 0 } else { self.gate.queues.next_occupied(channel) - channel }
    }

    fn deliver(&mut self, channel: usize, chain: &mut C, budget: &mut Budget) -> Delivery {
        if self.gate.replay.len() > 0 {
            return push_records(&mut self.gate.replay, &self.wrap, chain, budget);
        }
        let Some(message) = self.gate.queues.front_mut(channel) else { return Delivery::Nothing };
        let delivery = match **message {
            Message::Signal(signal) => Delivery::Signal(signal),
            Message::Barrier(barrier) => Delivery::Barrier(barrier),
            Message::Records { .. } => {
                let Some(Message::Records { records, .. }) = Rc::get_mut(message) else {
                    unreachable!("no batch of records is shared")
                };
                let spent = self.gate.spent.as_ref().filter(|_| std::mem::needs_drop::<T>());
                let is_prefetched = std::mem::needs_drop::<T>() && self.gate.inbox.channel_count() > 1;
                if is_prefetched && !self.gate.begun.contains(&channel) {
                    self.gate.begun.push(channel);
                    prefetch_texts(records.as_slice(), spent.is_some(), &mut self.router);
                }
                spent.inspect(|spent| spent.open(records.len()));
                let delivery = push_records(records, &self.wrap, chain, budget);
                spent.inspect(|spent| self.gate.inbox.give_back(channel, spent.close()));
                if records.len() > 0 {
                    return delivery;
                }
                self.gate.begun.retain(|&own| own != channel);
                delivery
            }
        };
        self.gate.inbox.refund(channel, self.gate.queues.pop(channel).map_or(0, |message| message.weight()));
        delivery
    }

    fn can_overtake(&self, channel: usize, id: CheckpointId) -> bool {
        self.gate.before_barrier(channel, id).is_some_and(|mut messages| {
            R::ROUTE.can_be_overtaken() || !messages.any(|message| matches!(message, Message::Records { .. }))
        })
    }

    fn save_in_flight(&self, input: usize, snapshot: &mut Snapshot) -> Result {
        let id = snapshot.barrier().id;
        let mut in_flight: Vec<&(T, Stamp)> = self.gate.replay.as_slice().iter().collect();
        let channels = 0..self.gate.inbox.channel_count();
        for message in channels.filter_map(|channel| self.gate.before_barrier(channel, id)).flatten() {
            if let Message::Records { records, .. } = message {
                in_flight.extend(records.as_slice());
            }
        }
        snapshot.save_in_flight(input, &in_flight)
    }

    fn restore_in_flight(&mut self, saved: &mut dyn Iterator<Item = &[u8]>, subtask: Subtask) -> Result {
        // Every subtask routes every record as the same sender would, so that exactly one keeps it.
        let (mut router, sender) = (self.router.clone(), Subtask { index: 0, ..subtask });
        let mut replay = Vec::new();
        for bytes in saved {
            if !R::ROUTE.can_be_overtaken() {
                return Err(format!("records were saved in flight, but the input is now `{}`", R::ROUTE).into());
            }
            for (record, stamp) in codec::decode::<Vec<(T, Stamp)>>(bytes)? {
                router.route(record, sender, |receiver, record| {
                    replay.extend((receiver == subtask.index).then_some((record, stamp)));
                });
            }
        }
        self.gate.replay = replay.into_iter();
        Ok(())
    }

    fn forget_barriers(&mut self, id: CheckpointId) {
        self.gate.queues.retain(|message| !matches!(**message, Message::Barrier(barrier) if barrier.id <= id));
    }
}
