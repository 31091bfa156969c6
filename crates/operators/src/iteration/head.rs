//! The start of a loop: reads its inputs, sends each round's workset into the step, and saves the loop's state.
//!
//! Every input passes here, so a barrier enters the step in one place, and only while no round is under way.

use super::inputs::Relay;
use super::progress::{LoopMessage, Stage};
use super::solution::Solution;
use super::stage::Feedback;
use crate::Either;
use crate::bounded::{emit_all, end_stream};
use millstream_core::checkpoint::CheckpointId;
use millstream_core::{Result, Signal, Stamp};
use millstream_runtime::StageContext;
use millstream_runtime::chain::{Chain, Chains, Flow, Lifecycle, Operator, Port};
use millstream_runtime::snapshot::{Saved, Snapshot};
use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;
use std::task::Poll;
use std::vec::IntoIter;

enum Phase<T> {
    Waiting,
    /// A new stage has begun, and the task has a turn to read barriers first.
    Starting,
    Sending(u64, IntoIter<T>),
}

pub(super) struct Head<S: Solution, L> {
    feedback: Rc<RefCell<Feedback<S>>>,
    /// The last stage that this worker has taken up.
    stage: Stage,
    phase: Phase<S::Work>,
    outcomes: u64,
    /// It has asked for the loop to be held since the last outcome.
    is_holding: bool,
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
            outcomes: 0,
            is_holding: false,
            context,
            further: PhantomData,
        }
    }

    fn hear_outcome(&mut self) -> Result {
        (self.outcomes, self.is_holding) = (self.outcomes + 1, false);
        self.feedback.borrow().progress.submit(LoopMessage::Release { outcomes: self.outcomes })
    }
}

impl<S: Solution, L> Lifecycle for Head<S, L> {
    fn restore(&mut self, saved: &Saved) -> Result {
        let mut feedback = self.feedback.borrow_mut();
        for (saver, (round, contents)) in saved.all::<(u64, S::Contents)>()?.into_iter().enumerate() {
            feedback.progress.lock().round = round;
            feedback.solution.restore(contents, saver, self.context.subtask());
        }
        Ok(())
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result {
        let Feedback { solution, workset, progress, .. } = &mut *self.feedback.borrow_mut();
        let round = progress.lock().round;
        snapshot.save_as::<(u64, S::Contents)>(&(round, solution.contents(workset)))
    }

    fn checkpoint_completed(&mut self, _: CheckpointId) -> Result {
        self.hear_outcome()
    }

    fn checkpoint_aborted(&mut self, _: CheckpointId) -> Result {
        self.hear_outcome()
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
            Either::Left(initial) => self.feedback.borrow_mut().solution.add(initial),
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
        let stage = self.feedback.borrow().progress.lock().stage;
        match (&self.phase, stage) {
            (Phase::Waiting, _) if stage != self.stage => {
                self.phase = Phase::Starting;
                self.context.waker().wake_by_ref();
            }
            (Phase::Starting, Stage::Round(round)) => {
                let workset = std::mem::take(&mut self.feedback.borrow_mut().workset);
                (self.stage, self.phase) = (stage, Phase::Sending(round, workset.into_iter()));
            }
            (Phase::Starting, _) => {
                (self.stage, self.phase) = (stage, Phase::Waiting);
                end_stream(out.first());
                self.context.waker().wake_by_ref();
            }
            _ => {}
        }
        if let Phase::Sending(round, workset) = &mut self.phase {
            if !emit_all(workset, out.first(), &self.context) {
                return Ok(Flow::Paused);
            }
            out.first().signal(Signal::Watermark((*round).try_into()?));
            self.phase = Phase::Waiting;
            self.context.waker().wake_by_ref();
        }
        Ok(Flow::Ready)
    }

    fn prepare_barrier(&mut self, _: &mut impl Chains<Port<S::Work, L::Ports>>) -> Result<Poll<()>> {
        let feedback = self.feedback.borrow();
        if !std::mem::replace(&mut self.is_holding, true) {
            feedback.progress.submit(LoopMessage::Hold { outcomes: self.outcomes })?;
        }
        let progress = feedback.progress.lock();
        let is_at_rest = match progress.stage {
            Stage::Loading => true,
            Stage::Round(_) => progress.is_between_rounds(),
            Stage::Finished => feedback.is_result_out,
        };
        Ok(if is_at_rest && progress.has_heeded_hold(self.outcomes) { Poll::Ready(()) } else { Poll::Pending })
    }
}
