//! Process functions on streams that have no key.

use super::context::{Running, delegate_to_running};
use super::{Context, Local};
use millstream_core::{Data, Result, Signal, Stamp, Timestamp};
use millstream_runtime::StageContext;
use millstream_runtime::chain::{Chains, Flow, Lifecycle, Operator, Port};
use millstream_runtime::snapshot::{Saved, Snapshot};
use serde::{Deserialize, Serialize};
use std::task::Poll;

/// A function of a stream with no key, with one state for each subtask. `L` is the subtask's [`Local`] value.
///
/// ```
/// # use millstream::prelude::*;
/// /// Emits the records in batches of two, and what is left at the end.
/// #[derive(Clone)]
/// struct Pairs;
///
/// impl Process for Pairs {
///     type In = u32;
///     type Out = Vec<u32>;
///     type State = Vec<u32>;
///
///     fn on_record(&self, number: u32, batch: &mut Option<Vec<u32>>, context: &mut Context<Vec<u32>>) -> Result {
///         batch.get_or_insert_default().push(number);
///         if let Some(full) = batch.take_if(|batch| batch.len() == 2) {
///             context.emit(full);
///         }
///         Ok(())
///     }
///
///     fn finish(&self, batch: Option<Vec<u32>>, context: &mut Context<Vec<u32>>) -> Result {
///         if let Some(rest) = batch {
///             context.emit(rest);
///         }
///         Ok(())
///     }
/// }
///
/// let output = Collected::new();
/// let job = stream!({
///     source(iter(1..=3)).process(Pairs).sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), [vec![1, 2], vec![3]]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a process function for a stream with no key",
    label = "this stream has no key",
    note = "if it is a `KeyedProcess`, call `.key_by(|record| ..)` directly before `process`; or implement `Process`"
)]
pub trait Process<L = ()>: Clone + Send + 'static {
    /// The records that it takes.
    type In;
    /// The records that it emits.
    type Out: 'static;
    /// The state of one subtask.
    type State: Data;

    /// Handles a record.
    fn on_record(
        &self,
        record: Self::In,
        state: &mut Option<Self::State>,
        context: &mut Context<Self::Out, L>,
    ) -> Result;

    /// The watermark has risen. What is emitted here goes out ahead of it.
    fn on_watermark(&self, _state: &mut Option<Self::State>, _context: &mut Context<Self::Out, L>) -> Result {
        Ok(())
    }

    /// Called at least once before each snapshot, to emit what the local value holds or to move it into the state.
    fn before_checkpoint(&self, _state: &mut Option<Self::State>, _context: &mut Context<Self::Out, L>) -> Result {
        Ok(())
    }

    /// The input has ended. Not called when the job fails, is cancelled or stops with a savepoint.
    fn finish(&self, _state: Option<Self::State>, _context: &mut Context<Self::Out, L>) -> Result {
        Ok(())
    }

    /// Joins the states of two subtasks, when a checkpoint is restored at a lower parallelism.
    fn merge(&self, _first: Self::State, _second: Self::State) -> Result<Self::State> {
        Err("the parallelism is lower than in the checkpoint; implement `Process::merge` to join two states".into())
    }
}

#[derive(Serialize, Deserialize)]
struct SavedState<S> {
    state: S,
    is_finished: bool,
}

pub(crate) struct PlainOperator<F: Process<L>, L, Convert> {
    running: Running<F, F::Out, L>,
    convert: Convert,
    state: Option<F::State>,
    watermark: Timestamp,
    /// `finish` has run, perhaps before a restore, and no record has come since.
    is_finished: bool,
}

impl<F: Process<L>, L, Convert> PlainOperator<F, L, Convert> {
    pub fn new(function: F, convert: Convert, context: &StageContext) -> Self {
        let running = Running::new(function, context);
        PlainOperator { running, convert, state: None, watermark: Timestamp::MIN, is_finished: false }
    }
}

impl<F: Process<L>, L: Local<F>, Convert> Lifecycle for PlainOperator<F, L, Convert> {
    delegate_to_running!(running);

    fn restore(&mut self, saved: &Saved) -> Result {
        let share = saved.share::<SavedState<Option<F::State>>>()?;
        let everyone_finished =
            || saved.all::<SavedState<Option<F::State>>>().map(|all| all.iter().all(|s| s.is_finished));
        self.is_finished = if share.is_empty() { everyone_finished()? } else { share.iter().all(|s| s.is_finished) };
        for state in share.into_iter().filter_map(|saved| saved.state) {
            self.state = Some(match self.state.take() {
                Some(first) => self.running.function.merge(first, state)?,
                None => state,
            });
        }
        Ok(())
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result {
        self.running.snapshot(snapshot)?;
        snapshot
            .save_as::<SavedState<Option<F::State>>>(&SavedState { state: &self.state, is_finished: self.is_finished })
    }
}

impl<T, F: Process<L>, L: Local<F>, Convert: Fn(T) -> F::In + 'static> Operator<T, Port<F::Out>>
    for PlainOperator<F, L, Convert>
{
    #[inline]
    fn record(&mut self, record: T, stamp: Stamp, out: &mut impl Chains<Port<F::Out>>) -> Result<Flow> {
        self.is_finished = false;
        let record = (self.convert)(record);
        self.running.call(stamp, self.watermark, out, |function, context| {
            function.on_record(record, &mut self.state, context)
        })?;
        Ok(Flow::Ready)
    }

    fn signal(&mut self, signal: Signal, out: &mut impl Chains<Port<F::Out>>) -> Result<Flow> {
        let state = &mut self.state;
        match signal {
            Signal::Watermark(time) if !self.is_finished => {
                self.watermark = time;
                self.running
                    .call(Stamp::at(time), time, out, |function, context| function.on_watermark(state, context))?;
            }
            Signal::EndOfData if !self.is_finished => {
                self.is_finished = true;
                self.running.call(Stamp::NONE, self.watermark, out, |function, context| {
                    function.finish(state.take(), context)
                })?;
            }
            _ => {}
        }
        out.signal(signal);
        Ok(Flow::Ready)
    }

    fn prepare_barrier(&mut self, out: &mut impl Chains<Port<F::Out>>) -> Result<Poll<()>> {
        let state = &mut self.state;
        if !self.is_finished {
            self.running.call(Stamp::NONE, self.watermark, out, |function, context| {
                function.before_checkpoint(state, context)
            })?;
        }
        Ok(Poll::Ready(()))
    }
}
