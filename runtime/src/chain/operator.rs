//! What a stage implements to run inside a chain.
//!
//! Each subtask has an operator of its own, which only its task's thread calls. An operator never blocks: it says
//! that it is paused or full, and is resumed later.

use super::{Chain, Chains, Ports, Run};
use crate::snapshot::{Saved, Saving, Snapshot};
use crate::{RoomWatch, StageContext};
use millstream_core::checkpoint::CheckpointId;
use millstream_core::metrics::Measurement;
use millstream_core::metrics::StageStats;
use millstream_core::{Result, Signal, Stamp, Timestamp};
use std::mem::ManuallyDrop;
use std::task::Poll;

/// The state of an operator after a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
// As wide as a pointer, a `Result<Flow>` is returned in two registers. Reading a byte back as a word would stall.
#[repr(usize)]
pub enum Flow {
    /// It wants more input.
    Ready,
    /// It stopped in the middle of its work. It gets nothing but [`Operator::resume`] until it is done.
    Paused,
    /// It waits for something outside the chain, which will wake the worker. It must still accept what is already
    /// on its way, such as the rest of one callback's output.
    Full,
}

/// Why buffered output is to be sent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flush {
    /// The worker has little or nothing else to do, and may sleep for long.
    Idle,
    /// The worker is busy, but the output has waited long enough.
    Deadline,
}

/// The calls that an operator gets outside the flow of records, all on its task's thread.
///
/// An operator may be built and restored but never run, so it must acquire nothing before [`Lifecycle::open`].
pub trait Lifecycle {
    /// Takes back the state of a checkpoint, before `open`. Not called on a fresh start.
    fn restore(&mut self, _saved: &Saved) -> Result {
        Ok(())
    }

    /// In a dry run, fails as `open` would because of what it finds outside the job. It changes nothing.
    #[doc(hidden)]
    fn check_open(&mut self) -> Result {
        Ok(())
    }

    /// Called before any record, and after the `open` of every operator further down the chain.
    fn open(&mut self) -> Result {
        Ok(())
    }

    /// Saves the state as of a barrier.
    fn snapshot(&mut self, _snapshot: &mut Snapshot) -> Result {
        Ok(())
    }

    /// Goes on saving what `snapshot` left for later, for a bounded time. Called in each step until it is done.
    #[doc(hidden)]
    fn continue_snapshot(&mut self) -> Result<Saving> {
        Ok(Saving::Done)
    }

    /// The checkpoint is durable. So is everything that earlier, aborted ones held.
    fn checkpoint_completed(&mut self, _id: CheckpointId) -> Result {
        Ok(())
    }

    /// The checkpoint was given up. Discard nothing that it refers to: if its last write succeeded but reported
    /// failure, it is restored after a crash.
    fn checkpoint_aborted(&mut self, _id: CheckpointId) -> Result {
        Ok(())
    }

    /// Every task of the job has reached the end of its data without an error.
    fn job_finished(&mut self) -> Result {
        Ok(())
    }

    /// Whether the commits that it runs in the background have finished. A job that finishes or stops waits for this.
    fn poll_commits(&mut self) -> Result<Poll<()>> {
        Ok(Poll::Ready(()))
    }

    /// Called exactly once if `open` was called, however the job ends.
    fn close(&mut self) -> Result {
        Ok(())
    }

    /// The encoded state of an encoded key, unless it has none. Only the operator that holds a stage's keys answers.
    #[doc(hidden)]
    fn query(&mut self, _key: &[u8]) -> Option<Result<Option<Vec<u8>>>> {
        None
    }

    /// Counts what the operator holds. It may walk the state, so it is not for the hot path.
    fn stats(&self) -> StageStats {
        StageStats::default()
    }

    /// Tells the metrics how the operator stands, about once a second. One with much state estimates it here.
    #[doc(hidden)]
    fn measure(&self) -> Measurement {
        self.stats().into()
    }
}

/// One subtask of a stage: takes records of type `In`, and pushes to the ports `Out`.
pub trait Operator<In, Out: Ports>: Lifecycle + 'static {
    /// A promise that every call returns `Ok(Flow::Ready)`, which removes all checks around the operator.
    #[doc(hidden)]
    const IMMEDIATE: bool = false;

    /// Handles a record.
    fn record(&mut self, record: In, stamp: Stamp, out: &mut impl Chains<Out>) -> Result<Flow>;

    /// Handles a record without taking it, or gives none, and then gets a clone.
    #[inline(always)]
    #[doc(hidden)]
    fn record_borrowed(&mut self, _record: &In, _stamp: Stamp, _out: &mut impl Chains<Out>) -> Result<Option<Flow>> {
        Ok(None)
    }

    /// Handles records of `run` until one does not leave it and `out` ready. Override it only where that is faster.
    #[inline(never)]
    #[doc(hidden)]
    fn records(
        &mut self,
        run: impl Run<In>,
        room: RoomWatch,
        context: &StageContext,
        out: &mut impl Chains<Out>,
    ) -> Result<Flow> {
        each_record(
            run,
            room,
            context,
            out,
            #[inline(always)]
            |record, stamp, out| self.record(record, stamp, out),
        )
    }

    /// Handles a signal, and passes it on when the output that it causes is out.
    #[inline]
    fn signal(&mut self, signal: Signal, out: &mut impl Chains<Out>) -> Result<Flow> {
        out.signal(signal);
        Ok(Flow::Ready)
    }

    /// Goes on with paused work or collects outside results, as long as `out` has room and for at most
    /// [`budget`](crate::StageContext::budget) items. Called in each step of the task, the first time before any record.
    fn resume(&mut self, _out: &mut impl Chains<Out>) -> Result<Flow> {
        Ok(Flow::Ready)
    }

    /// Sends on buffered output.
    fn flush(&mut self, _cause: Flush, _out: &mut impl Chains<Out>) -> Result {
        Ok(())
    }

    /// Emits whatever a snapshot would not hold. While it is pending, the task takes no input and asks again.
    fn prepare_barrier(&mut self, _out: &mut impl Chains<Out>) -> Result<Poll<()>> {
        Ok(Poll::Ready(()))
    }

    /// The operator gets a [`Signal::Alarm`] once the clock is past this time.
    fn next_alarm(&self) -> Option<Timestamp> {
        None
    }
}

/// The loop of [`Operator::records`].
#[inline(always)]
pub fn each_record<In, C: Chain>(
    run: impl Run<In>,
    mut room: RoomWatch,
    context: &StageContext,
    out: &mut C,
    mut handle: impl FnMut(In, Stamp, &mut C) -> Result<Flow>,
) -> Result<Flow> {
    // The failure is set at most once, so there is nothing to drop in the loop.
    let (mut flow, mut failure) = (Flow::Ready, ManuallyDrop::new(None));
    run.feed(
        #[inline(always)]
        |record, stamp| {
            let blame = context.blame_for_panics();
            let outcome = handle(record, stamp, out);
            blame.release();
            match outcome {
                Ok(Flow::Ready) => return size_of::<C>() == 0 || room.is_left(out),
                Ok(other) => flow = other,
                Err(error) => failure = ManuallyDrop::new(Some(error)),
            }
            std::hint::cold_path();
            false
        },
    );
    ManuallyDrop::into_inner(failure).map_or(Ok(flow), Err)
}
