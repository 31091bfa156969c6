//! Runs a stage that gathers its input, and emits when that is complete: at the end of the data, or of a round.
//!
//! A checkpoint waits until what has been begun is out, so a snapshot holds only gathered input.

use millstream_core::plan::LoopScope;
use millstream_core::{Data, Result, Signal, Stamp, Subtask, Timestamp};
use millstream_runtime::StageContext;
use millstream_runtime::chain::{Chain, Chains, Flow, Lifecycle, Operator, Port, Push};
use millstream_runtime::snapshot::{Saved, Snapshot};
use serde::Serialize;
use std::task::Poll;

/// What a staged operator gathers, and makes of it.
pub(super) trait Gather: 'static {
    type In;
    type Out: 'static;
    /// What [`Gather::contents`] is read back as.
    type Contents: Data;

    /// Returns whether there is output already.
    fn add(&mut self, record: Self::In, stamp: Stamp) -> Result<bool>;

    /// The input is complete.
    fn seal(&mut self) -> Result;

    /// Emits some output, and returns whether all is out.
    fn emit(&mut self, out: &mut impl Push<Self::Out>, context: &StageContext) -> Result<bool>;

    /// The output of a complete input is out. `is_last` tells the end of the data from that of a round.
    fn reset(&mut self, _is_last: bool) {}

    fn contents(&mut self) -> impl Serialize;

    /// Takes the share of `subtask` from the contents of the subtask `saver`.
    fn restore(&mut self, contents: Self::Contents, saver: usize, subtask: Subtask);
}

/// Emits for as long as is fair, and returns whether `records` has run out.
pub(crate) fn emit_all<T>(
    records: &mut impl Iterator<Item = T>,
    out: &mut impl Push<T>,
    context: &StageContext,
) -> bool {
    let mut budget = context.budget();
    while out.has_room() && budget.spend() {
        let Some(record) = records.next() else { return true };
        out.push(record, Stamp::NONE);
    }
    false
}

/// Ends a stream as a source does.
pub(crate) fn end_stream(out: &mut impl Chain) {
    for signal in [Signal::Ending, Signal::Watermark(Timestamp::MAX), Signal::EndOfData] {
        out.signal(signal);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Gathering,
    /// Output that did not have to wait.
    Emitting,
    EndingRound,
    EndingData,
}

pub(super) struct Staged<G> {
    gather: G,
    phase: Phase,
    has_rounds: bool,
    /// The last round that has ended. A restored keyed stage repeats its watermark, which must not end the next.
    round: Timestamp,
    context: StageContext,
}

impl<G: Gather> Staged<G> {
    pub fn new(gather: G, context: &StageContext) -> Self {
        let has_rounds = context.inputs().iter().any(|input| input.loop_scope == LoopScope::EachRound);
        Staged { gather, phase: Phase::Gathering, has_rounds, round: 0, context: context.clone() }
    }
}

impl<G: Gather> Lifecycle for Staged<G> {
    fn restore(&mut self, saved: &Saved) -> Result {
        for (saver, (round, contents)) in saved.all::<(Timestamp, G::Contents)>()?.into_iter().enumerate() {
            self.round = round;
            self.gather.restore(contents, saver, self.context.subtask());
        }
        Ok(())
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result {
        snapshot.save_as::<(Timestamp, G::Contents)>(&(self.round, self.gather.contents()))
    }
}

impl<G: Gather> Operator<G::In, Port<G::Out>> for Staged<G> {
    #[inline]
    fn record(&mut self, record: G::In, stamp: Stamp, out: &mut impl Chains<Port<G::Out>>) -> Result<Flow> {
        if !self.gather.add(record, stamp)? {
            return Ok(Flow::Ready);
        }
        self.phase = Phase::Emitting;
        self.resume(out)
    }

    fn signal(&mut self, signal: Signal, out: &mut impl Chains<Port<G::Out>>) -> Result<Flow> {
        self.phase = match signal {
            Signal::Watermark(round) if self.has_rounds && self.round < round && round < Timestamp::MAX => {
                self.round = round;
                Phase::EndingRound
            }
            Signal::EndOfData => Phase::EndingData,
            // The output is still to come, so the stages after this one must not go on without it.
            Signal::Watermark(_) | Signal::Status(_) | Signal::Ending => return Ok(Flow::Ready),
            _ => {
                out.signal(signal);
                return Ok(Flow::Ready);
            }
        };
        self.gather.seal()?;
        self.resume(out)
    }

    fn resume(&mut self, out: &mut impl Chains<Port<G::Out>>) -> Result<Flow> {
        if self.phase != Phase::Gathering && !self.gather.emit(out.first(), &self.context)? {
            return Ok(Flow::Paused);
        }
        match std::mem::replace(&mut self.phase, Phase::Gathering) {
            Phase::Gathering | Phase::Emitting => {}
            Phase::EndingRound => {
                self.gather.reset(false);
                out.signal(Signal::Watermark(self.round));
            }
            Phase::EndingData => {
                self.gather.reset(true);
                end_stream(out);
            }
        }
        Ok(Flow::Ready)
    }

    fn prepare_barrier(&mut self, _: &mut impl Chains<Port<G::Out>>) -> Result<Poll<()>> {
        Ok(if self.phase == Phase::Gathering { Poll::Ready(()) } else { Poll::Pending })
    }
}
