//! The input of a task that reads from exchanges.
//!
//! It runs on the task's thread. It takes one message from each channel in turn, so that no sender starves. Records
//! go straight into the chain. Watermarks and other signals are first merged over all channels, and a channel that
//! has delivered a barrier is not read until the others have too.

use super::InputMode;
use super::barriers::BarrierTracker;
use super::gate::{AnyGate, Delivery};
use super::merge::SignalMerge;
use crate::StageContext;
use crate::chain::{Lifecycle, Push};
use crate::report::Report;
use crate::snapshot::{Saved, Snapshot};
use crate::task::{InputControl, TaskInput};
use millstream_core::checkpoint::{Barrier, CheckpointId, Handling};
use millstream_core::{Result, Signal, Timestamp};
use std::marker::PhantomData;

/// The gates of a task whose chain `C` takes records of type `In`.
pub(crate) struct Inputs<In, C>(Vec<(Box<dyn AnyGate<C>>, InputMode)>, PhantomData<In>);

impl<In, C> Default for Inputs<In, C> {
    fn default() -> Self {
        Inputs(Vec::new(), PhantomData)
    }
}

impl<In, C> Inputs<In, C> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn push(&mut self, gate: Box<dyn AnyGate<C>>, mode: InputMode) {
        self.0.push((gate, mode));
    }
}

pub(crate) struct InputProcessor<C> {
    gates: Vec<Box<dyn AnyGate<C>>>,
    /// By gate.
    modes: Vec<InputMode>,
    /// Channels are numbered through all gates.
    channel_count: usize,
    turn: usize,
    merge: SignalMerge,
    barriers: BarrierTracker,
    /// The channels of inputs that are read first which have not caught up. Once there is none, that is final.
    loading: usize,
    has_ended: bool,
    /// The latest checkpoint of which a barrier has been reached, and when the first was.
    first_barrier: Option<(CheckpointId, Timestamp)>,
    context: StageContext,
}

impl<C> InputProcessor<C> {
    pub fn new<In>(inputs: Inputs<In, C>, context: StageContext) -> Self {
        let merge = SignalMerge::new(&mut inputs.0.iter().map(|(gate, mode)| (gate.channel_count(), mode.watermarks)));
        let (gates, modes): (Vec<_>, Vec<_>) = inputs.0.into_iter().unzip();
        let channel_count = gates.iter().map(|gate| gate.channel_count()).sum();
        let read_first = gates.iter().zip(&modes).filter(|(_, mode)| mode.is_read_first);
        InputProcessor {
            loading: read_first.map(|(gate, _)| gate.channel_count()).sum(),
            gates,
            modes,
            barriers: BarrierTracker::new(channel_count),
            channel_count,
            turn: 0,
            merge,
            has_ended: false,
            first_barrier: None,
            context,
        }
    }

    fn mode_of(&self, channel: usize) -> InputMode {
        self.modes[self.merge.place_of(channel).0]
    }

    /// How many channels in a row, from one of a gate on, are sure to deliver nothing.
    fn silent_from(&self, gate: usize, index: usize) -> usize {
        if self.loading > 0 && !self.modes[gate].is_read_first {
            return self.gates[gate].channel_count() - index;
        }
        self.gates[gate].empty_from(index)
    }

    fn take_signal(&mut self, channel: usize, signal: Signal) {
        let had_caught_up = self.merge.has_caught_up(channel);
        self.merge.take(channel, signal);
        if self.loading > 0 && self.mode_of(channel).is_read_first {
            self.loading = self.loading + usize::from(had_caught_up) - usize::from(self.merge.has_caught_up(channel));
        }
    }

    fn overtakes_at(&self) -> Option<Timestamp> {
        match self.barriers.current()?.handling {
            Handling::OvertakeAt(time) => Some(time),
            Handling::Aligned | Handling::AtLeastOnce => None,
        }
    }

    /// While one input loads, the others cannot be read up to their barriers, and it cannot be read past its own.
    fn decline_if_stuck(&mut self) {
        let Some(barrier) = self.barriers.current().filter(|_| self.loading > 0) else { return };
        let waits = |channel| !self.mode_of(channel).is_read_first || self.barriers.has_arrived(channel);
        if (0..self.channel_count).all(waits) {
            let reason = format!("{} is still loading its first input", self.context.label());
            self.context.reports().send(Report::Declined { id: barrier.id, reason });
            self.settle(barrier.id);
        }
    }
}

impl<C> Lifecycle for InputProcessor<C> {
    fn restore(&mut self, saved: &Saved) -> Result {
        if let Some(input) = saved.inputs_in_flight().find(|&input| input >= self.gates.len()) {
            return Err(format!("records were saved in flight to input {}, which is gone", input + 1).into());
        }
        let subtask = self.context.subtask();
        let mut gates = self.gates.iter_mut().enumerate();
        gates.try_for_each(|(input, gate)| gate.restore_in_flight(&mut saved.in_flight(input), subtask))
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result {
        if !self.barriers.is_aligned() {
            for (input, gate) in self.gates.iter().enumerate() {
                gate.save_in_flight(input, snapshot)?;
            }
        }
        Ok(())
    }
}

impl<C> InputControl for InputProcessor<C> {
    fn receive(&mut self) {
        for gate in &mut self.gates {
            gate.receive(&mut |barrier| self.barriers.announce(barrier));
        }
    }

    fn trigger(&mut self, barrier: Barrier) {
        for channel in 0..self.channel_count {
            if self.mode_of(channel).is_injected {
                self.barriers.arrive(channel, barrier);
            }
        }
    }

    fn barrier_due(&self) -> Option<Barrier> {
        let barrier = self.barriers.current()?;
        let is_passable = |channel| {
            let (gate, index) = self.merge.place_of(channel);
            self.barriers.has_arrived(channel) || self.gates[gate].can_overtake(index, barrier.id)
        };
        let overtakes = || {
            self.overtakes_at().is_some_and(|time| time <= self.context.now())
                && (0..self.channel_count).all(is_passable)
        };
        // An aligned barrier must not pass the watermark that came before it.
        ((self.barriers.is_aligned() && self.merge.output.is_empty()) || overtakes()).then_some(barrier)
    }

    fn first_barrier_at(&self, id: CheckpointId) -> Option<Timestamp> {
        self.first_barrier.filter(|&(latest, _)| latest == id).map(|(_, time)| time)
    }

    fn settle(&mut self, id: CheckpointId) {
        self.barriers.settle(id);
        for gate in &mut self.gates {
            gate.forget_barriers(id);
        }
    }

    fn next_alarm(&self, _: bool) -> Option<Timestamp> {
        self.overtakes_at().filter(|&time| time > self.context.now()).map(|time| time - 1)
    }

    fn has_ended(&self) -> bool {
        self.has_ended
    }
}

impl<In, C: Push<In>> TaskInput<In, C> for InputProcessor<C> {
    fn pump(&mut self, chain: &mut C) -> Result<bool> {
        let mut budget = self.context.budget();
        let (mut moved, mut empty_channels) = (false, 0);
        while chain.has_room() {
            if let Some(signal) = self.merge.output.pop_front() {
                self.has_ended |= signal == Signal::EndOfData;
                chain.signal(signal);
                moved = true;
                continue;
            }
            if empty_channels == self.channel_count || self.barriers.is_aligned() || budget.is_spent() {
                break;
            }
            let (channel, (gate, index)) = (self.turn, self.merge.place_of(self.turn));
            let silent = self.silent_from(gate, index).min(self.channel_count - empty_channels);
            let passed = silent.max(1);
            self.turn = if channel + passed == self.channel_count { 0 } else { channel + passed };
            let delivery = match silent == 0 && !self.barriers.is_blocked(channel) {
                true => self.gates[gate].deliver(index, chain, &mut budget),
                false => Delivery::Nothing,
            };
            match delivery {
                Delivery::Nothing => {
                    empty_channels += passed;
                    continue;
                }
                Delivery::Records => {}
                Delivery::Signal(signal) => {
                    budget.spend();
                    self.take_signal(channel, signal);
                }
                Delivery::Barrier(barrier) => {
                    if self.first_barrier.is_none_or(|(id, _)| id < barrier.id) {
                        self.first_barrier = Some((barrier.id, self.context.now()));
                    }
                    self.barriers.arrive(channel, barrier);
                }
            }
            (moved, empty_channels) = (true, 0);
        }
        self.decline_if_stuck();
        Ok(moved)
    }
}
