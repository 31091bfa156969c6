//! The channels of one input. Lanes are drained into queues that can be looked into, so that a barrier is seen, and
//! can overtake, while the task is back-pressured.

use crate::chain::Push;
use crate::checkpoint::{Barrier, CheckpointId, codec};
use crate::exchange::{Lane, Message, Router};
use crate::{Budget, Data, Result, Signal, Stamp, Subtask};
use std::collections::VecDeque;
use std::sync::Arc;
use std::vec::IntoIter;

struct Channel<T> {
    lane: Arc<Lane<T>>,
    queue: VecDeque<Message<T>>,
}

impl<T> Channel<T> {
    /// The messages in front of the barrier of `id`, if that is queued.
    fn before_barrier(&self, id: CheckpointId) -> Option<impl Iterator<Item = &Message<T>>> {
        let is_barrier = |message: &Message<T>| matches!(message, Message::Barrier(barrier) if barrier.id == id);
        Some(self.queue.range(..self.queue.iter().rposition(is_barrier)?))
    }
}

pub(crate) struct Gate<T> {
    channels: Vec<Channel<T>>,
    /// Records that a restored checkpoint caught in flight. They come before anything that is sent now.
    replay: IntoIter<(T, Stamp)>,
}

impl<T> Gate<T> {
    pub fn new(lanes: Vec<Arc<Lane<T>>>) -> Gate<T> {
        let channels = lanes.into_iter().map(|lane| Channel { lane, queue: VecDeque::new() }).collect();
        Gate { channels, replay: Vec::new().into_iter() }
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

    /// Takes the channel's next message. Records go straight into `chain`, while it has room and budget is left.
    fn deliver(&mut self, channel: usize, chain: &mut C, budget: &mut Budget) -> Delivery;

    /// Whether the barrier of `id` is queued on the channel, behind nothing that a checkpoint could not hold.
    fn can_overtake(&self, channel: usize, id: CheckpointId) -> bool;

    /// Encodes the records that the barrier of `id` overtakes, if there are any.
    fn save_in_flight(&self, id: CheckpointId) -> Result<Option<Vec<u8>>>;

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

impl<T: Data, In, R: Router<T>, W: Fn(T) -> In, C: Push<In>> AnyGate<C> for GateInput<T, R, W> {
    fn channel_count(&self) -> usize {
        self.gate.channels.len()
    }

    fn receive(&mut self, announce: &mut dyn FnMut(Barrier)) {
        for channel in &mut self.gate.channels {
            while let Some(message) = channel.lane.receive() {
                if let Message::Barrier(barrier) = message {
                    announce(barrier);
                }
                channel.queue.push_back(message);
            }
        }
    }

    fn deliver(&mut self, channel: usize, chain: &mut C, budget: &mut Budget) -> Delivery {
        if self.gate.replay.len() > 0 {
            return push_records(&mut self.gate.replay, &self.wrap, chain, budget);
        }
        let Channel { lane, queue } = &mut self.gate.channels[channel];
        let delivery = match queue.front_mut() {
            None => return Delivery::Nothing,
            Some(Message::Signal(signal)) => Delivery::Signal(*signal),
            Some(Message::Barrier(barrier)) => Delivery::Barrier(*barrier),
            Some(Message::Records { records, .. }) => match push_records(records, &self.wrap, chain, budget) {
                partial if records.len() > 0 => return partial,
                whole => whole,
            },
        };
        lane.refund(queue.pop_front().map_or(0, |message| message.weight()));
        delivery
    }

    fn can_overtake(&self, channel: usize, id: CheckpointId) -> bool {
        self.gate.channels[channel].before_barrier(id).is_some_and(|mut messages| {
            R::ROUTE.can_be_overtaken() || !messages.any(|message| matches!(message, Message::Records { .. }))
        })
    }

    fn save_in_flight(&self, id: CheckpointId) -> Result<Option<Vec<u8>>> {
        let mut in_flight: Vec<&(T, Stamp)> = self.gate.replay.as_slice().iter().collect();
        for message in self.gate.channels.iter().filter_map(|channel| channel.before_barrier(id)).flatten() {
            if let Message::Records { records, .. } = message {
                in_flight.extend(records.as_slice());
            }
        }
        in_flight.first().into_iter().try_for_each(codec::require_readable::<(T, Stamp)>)?;
        let mut bytes = Vec::new();
        codec::encode_into(&in_flight, &mut bytes)?;
        Ok((!in_flight.is_empty()).then_some(bytes))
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
        for channel in &mut self.gate.channels {
            channel.queue.retain(|message| !matches!(message, Message::Barrier(barrier) if barrier.id <= id));
        }
    }
}
