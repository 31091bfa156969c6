//! The end of a loop: takes the step's result into the solution, reports each round, and emits the loop's result.

use super::progress::Stage;
use super::solution::Solution;
use super::spilled::Records;
use super::stage::Feedback;
use crate::bounded::end_stream;
use millstream_core::{Permanent, Result, Signal, Stamp};
use millstream_runtime::StageContext;
use millstream_runtime::chain::{Chains, Flow, Lifecycle, Operator, Port};
use std::cell::RefCell;
use std::rc::Rc;

pub(super) struct Tail<S: Solution> {
    feedback: Rc<RefCell<Feedback<S>>>,
    /// A record has come since the last round ended.
    has_records: bool,
    /// The head holds barriers back until this is out.
    result: Option<Records<S::Result>>,
    context: StageContext,
}

impl<S: Solution> Tail<S> {
    pub fn new(feedback: Rc<RefCell<Feedback<S>>>, context: &StageContext) -> Self {
        Tail { feedback, has_records: false, result: None, context: context.clone() }
    }
}

impl<S: Solution> Lifecycle for Tail<S> {}

impl<S: Solution> Operator<S::Input, Port<S::Result>> for Tail<S> {
    #[inline]
    fn record(&mut self, record: S::Input, _: Stamp, _: &mut impl Chains<Port<S::Result>>) -> Result<Flow> {
        self.has_records = true;
        self.feedback.borrow_mut().solution.add(record)?;
        Ok(Flow::Ready)
    }

    fn signal(&mut self, signal: Signal, out: &mut impl Chains<Port<S::Result>>) -> Result<Flow> {
        match signal {
            Signal::Watermark(time) => {
                let mut feedback = self.feedback.borrow_mut();
                let stage = feedback.progress.lock().stage;
                // A restored keyed stage repeats the watermark of a round that is over.
                if u64::try_from(time).is_ok_and(|round| stage == Stage::Round(round)) {
                    self.has_records = false;
                    feedback.end_round()?;
                }
            }
            Signal::EndOfData if self.has_records => {
                let cause = "the step emitted records after the last round, as from a timer or at the end of its input";
                return Err(Permanent(cause.into()).into());
            }
            Signal::EndOfData => {
                let mut feedback = self.feedback.borrow_mut();
                let workset = std::mem::take(&mut feedback.workset);
                self.result = Some(feedback.solution.finish(workset)?);
            }
            Signal::Alarm(_) => out.signal(signal),
            _ => {}
        }
        self.resume(out)
    }

    fn resume(&mut self, out: &mut impl Chains<Port<S::Result>>) -> Result<Flow> {
        self.feedback.borrow_mut().solution.spill_if_large()?;
        if let Some(result) = &mut self.result {
            if !result.emit(out.first(), &self.context)? {
                return Ok(Flow::Paused);
            }
            self.result = None;
            self.feedback.borrow_mut().is_result_out = true;
            end_stream(out);
        }
        Ok(Flow::Ready)
    }
}
