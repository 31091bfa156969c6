//! The start of a loop: reads its inputs, sends each round's workset into the step, and saves the loop's state.
//!
//! Every input passes here, so a barrier enters the step in one place, and only while no round is under way.

use super::hold::Holder;
use super::inputs::Relay;
use super::progress::{LoopMessage, Stage};
use super::solution::Solution;
use super::spilled::Records;
use super::stage::Feedback;
use crate::Either;
use crate::bounded::end_stream;
use millstream_core::checkpoint::CheckpointId;
use millstream_core::metrics::Measurement;
use millstream_core::{Result, Signal, Stamp};
use millstream_runtime::StageContext;
use millstream_runtime::chain::{Chain, Chains, Flow, Lifecycle, Operator, Port};
use millstream_runtime::snapshot::{Saved, Saving, Snapshot};
use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;
use std::task::Poll;

enum Phase<T> {
    Waiting,
    /// A new stage has begun, and the task has a turn to read barriers first.
    Starting,
    Sending(u64, Records<T>),
}

pub(super) struct Head<S: Solution, L> {
    feedback: Rc<RefCell<Feedback<S>>>,
    /// The last stage that this worker has taken up.
    stage: Stage,
    phase: Phase<S::Work>,
    holder: Holder,
    is_congested: bool,
    context: StageContext,
    further: PhantomData<L>,
}

impl<S: Solution, L> Head<S, L> {
    pub fn new(feedback: Rc<RefCell<Feedback<S>>>, context: &StageContext) -> Self {
        let context = context.clone();
        Head {
            feedback,
            stage: Stage::Loading,
            phase: Phase::Waiting,
            holder: Holder::default(),
            is_congested: false,
            context,
            further: PhantomData,
        }
    }

    fn hear_outcome(&mut self) -> Result {
        self.feedback.borrow().progress.submit(LoopMessage::Release { outcomes: self.holder.hear_outcome() })
    }
}

impl<S: Solution, L> Lifecycle for Head<S, L> {
    fn restore(&mut self, saved: &Saved) -> Result {
        let mut feedback = self.feedback.borrow_mut();
        let (rounds, contents): (Vec<u64>, _) = saved.all::<(u64, S::Contents)>()?.into_iter().unzip();
        let round = rounds.last().copied().unwrap_or(0);
        feedback.progress.lock().round = round;
        feedback.with_table(|table| table.restore(saved))?;
        feedback.solution.restore(contents, round, self.context.subtask())
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result {
        let feedback = &mut *self.feedback.borrow_mut();
        let round = feedback.progress.lock().round;
        snapshot.save_as::<(u64, S::Contents)>(&(round, feedback.solution.contents(feedback.workset.in_memory())?))?;
        feedback.with_table(|table| table.snapshot(snapshot))
    }

    fn continue_snapshot(&mut self) -> Result<Saving> {
        self.feedback.borrow_mut().solution.table().map_or(Ok(Saving::Done), |table| table.continue_snapshot())
    }

    fn checkpoint_completed(&mut self, id: CheckpointId) -> Result {
        self.feedback.borrow_mut().with_table(|table| table.checkpoint_completed(id))?;
        self.hear_outcome()
    }

    fn checkpoint_aborted(&mut self, id: CheckpointId) -> Result {
        self.feedback.borrow_mut().with_table(|table| table.checkpoint_aborted(id))?;
        self.hear_outcome()
    }

    fn measure(&self) -> Measurement {
        self.feedback.borrow_mut().solution.table().map(|table| table.measure()).unwrap_or_default()
    }
}

impl<S: Solution, L: Relay> Operator<Either<S::Input, L::Record>, Port<S::Work, L::Ports>> for Head<S, L> {
    #[inline]
    fn record(
        &mut self,
        record: Either<S::Input, L::Record>,
        _: Stamp,
        out: &mut impl Chains<Port<S::Work, L::Ports>>,
    ) -> Result<Flow> {
        match record {
            Either::Left(initial) => self.feedback.borrow_mut().solution.add(initial)?,
            Either::Right(further) => L::relay(further, out.rest()),
        }
        Ok(Flow::Ready)
    }

    fn signal(&mut self, signal: Signal, out: &mut impl Chains<Port<S::Work, L::Ports>>) -> Result<Flow> {
        match signal {
            Signal::EndOfData => {
                end_stream(out.rest());
                self.feedback.borrow_mut().end_round()?;
            }
            Signal::Alarm(_) => out.signal(signal),
            _ => {}
        }
        Ok(Flow::Ready)
    }

    fn resume(&mut self, out: &mut impl Chains<Port<S::Work, L::Ports>>) -> Result<Flow> {
        let has_outrun_storage = self.feedback.borrow_mut().tend()?;
        self.is_congested = (self.is_congested || has_outrun_storage) && self.context.reports().is_congested();
        let stage = self.feedback.borrow().progress.lock().stage;
        match (&self.phase, stage) {
            (Phase::Waiting, _) if stage != self.stage => {
                self.phase = Phase::Starting;
                self.context.waker().wake_by_ref();
            }
            (Phase::Starting, Stage::Round(round)) => {
                let workset = std::mem::take(&mut self.feedback.borrow_mut().workset);
                (self.stage, self.phase) = (stage, Phase::Sending(round, workset));
            }
            (Phase::Starting, _) => {
                (self.stage, self.phase) = (stage, Phase::Waiting);
                end_stream(out.first());
                self.context.waker().wake_by_ref();
            }
            _ => {}
        }
        if let Phase::Sending(round, workset) = &mut self.phase {
            if !workset.emit(out.first(), &self.context)? {
                return Ok(Flow::Paused);
            }
            out.first().signal(Signal::Watermark((*round).try_into()?));
            self.phase = Phase::Waiting;
            self.context.waker().wake_by_ref();
        }
        Ok(if self.is_congested { Flow::Full } else { Flow::Ready })
    }

    fn prepare_barrier(&mut self, _: &mut impl Chains<Port<S::Work, L::Ports>>) -> Result<Poll<()>> {
        let feedback = self.feedback.borrow();
        if let Some(outcomes) = self.holder.ask() {
            feedback.progress.submit(LoopMessage::Hold { outcomes })?;
        }
        let progress = feedback.progress.lock();
        let is_at_rest = match progress.stage {
            Stage::Loading => true,
            Stage::Round(_) => progress.is_between_rounds(),
            Stage::Finished => feedback.is_result_out,
        };
        Ok(if is_at_rest && progress.hold.has_heeded(self.holder.outcomes) { Poll::Ready(()) } else { Poll::Pending })
    }
}
