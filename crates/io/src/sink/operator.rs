//! Drives a sink's writer: back-pressure, flushing, and the two phases of a commit.
//!
//! It runs on the thread of the task whose chain it ends. It keeps what the writer has prepared until the
//! checkpoint is complete, because a crash before then must leave that output invisible.

use super::{Boundary, Sink, SinkWriter};
use millstream_core::checkpoint::CheckpointId;
use millstream_core::{Result, Signal, Stamp, Timestamp, lock};
use millstream_runtime::chain::{Chains, Flow, Flush, Lifecycle, Operator, Run, Void, each_record};
use millstream_runtime::snapshot::{Saved, Snapshot};
use millstream_runtime::{RoomWatch, StageContext};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::task::Poll;

type Prepared<T, S> = <<S as Sink<T>>::Writer as SinkWriter<T>>::Prepared;

/// Whether recovery has run in this attempt, and whether it succeeded.
#[derive(Default)]
struct Recovery(Mutex<Option<bool>>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Input {
    Open,
    /// The data has ended, and the writer has not handed all of it on.
    Flushing,
    Ended,
}

/// One subtask of a sink stage.
pub struct SinkOperator<T, S: Sink<T>> {
    sink: Arc<S>,
    context: StageContext,
    writer: Option<S::Writer>,
    input: Input,
    restored: Vec<Prepared<T, S>>,
    /// Output that awaits its commit, oldest first.
    pending: VecDeque<(Option<CheckpointId>, Prepared<T, S>)>,
}

impl<T, S: Sink<T>> SinkOperator<T, S> {
    /// An operator that opens its writer when the task opens.
    pub fn new(sink: Arc<S>, context: StageContext) -> Self {
        SinkOperator { sink, context, writer: None, input: Input::Open, restored: Vec::new(), pending: VecDeque::new() }
    }

    #[inline]
    fn writer(&mut self) -> Result<&mut S::Writer> {
        self.writer.as_mut().ok_or_else(|| "its writer is not open".into())
    }

    fn prepare(&mut self, boundary: Boundary) -> Result {
        let prepared = self.writer()?.prepare(boundary)?;
        self.pending.extend(prepared.map(|prepared| (boundary.checkpoint, prepared)));
        Ok(())
    }

    fn commit_up_to(&mut self, checkpoint: Option<CheckpointId>) -> Result {
        while let Some((_, prepared)) = self.pending.pop_front_if(|(id, _)| *id <= checkpoint) {
            self.writer()?.commit(prepared)?;
        }
        Ok(())
    }

    fn catch_up(&mut self) -> Result<Flow> {
        if self.input == Input::Flushing {
            if self.writer()?.settle()?.is_pending() {
                return Ok(Flow::Full);
            }
            self.input = Input::Ended;
            if !self.context.attempt().checkpointing {
                self.prepare(Boundary::new(None, true))?;
            }
        }
        let writer = self.writer()?;
        // A commit that has failed in the background must be noticed even if no record or barrier comes.
        let _ = writer.poll_commits()?;
        if !writer.has_room() {
            let _ = writer.flush()?;
        }
        Ok(if writer.has_room() { Flow::Ready } else { Flow::Full })
    }
}

impl<T, S: Sink<T>> Lifecycle for SinkOperator<T, S> {
    fn restore(&mut self, saved: &Saved) -> Result {
        self.restored = saved.all::<Vec<Prepared<T, S>>>()?.into_iter().flatten().collect();
        Ok(())
    }

    fn check_open(&mut self) -> Result {
        self.sink.check_recovery(&self.context, &self.restored)
    }

    fn open(&mut self) -> Result {
        let restored = std::mem::take(&mut self.restored);
        let recovery = self.context.shared::<Recovery>();
        let mut succeeded = lock(&recovery.0);
        if succeeded.is_none() {
            *succeeded = Some(false);
            // The other processes of a cluster open only after this one has.
            if self.context.layout().leads() {
                self.sink.recover(&self.context, restored)?;
            }
            *succeeded = Some(true);
        }
        // After a failed recovery, the subtask that ran it stops the job before any record is read.
        if *succeeded == Some(true) {
            drop(succeeded);
            self.writer = Some(self.sink.open(&self.context)?);
        }
        Ok(())
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result {
        let barrier = snapshot.barrier();
        let is_last = barrier.is_last || self.input != Input::Open;
        self.prepare(Boundary { checkpoint: Some(barrier.id), is_last, is_savepoint: barrier.is_live_savepoint })?;
        if self.pending.is_empty() {
            return Ok(());
        }
        snapshot.save_as::<Vec<Prepared<T, S>>>(&self.pending.iter().map(|(_, prepared)| prepared).collect::<Vec<_>>())
    }

    fn checkpoint_completed(&mut self, id: CheckpointId) -> Result {
        self.commit_up_to(Some(id))?;
        self.writer().map(SinkWriter::checkpoint_settled)
    }

    fn checkpoint_aborted(&mut self, _: CheckpointId) -> Result {
        self.writer().map(SinkWriter::checkpoint_settled)
    }

    fn job_finished(&mut self) -> Result {
        self.commit_up_to(None)
    }

    fn poll_commits(&mut self) -> Result<Poll<()>> {
        let commits = self.writer()?.poll_commits()?;
        self.context.meter().set_awaited(commits.is_pending());
        Ok(commits)
    }

    fn close(&mut self) -> Result {
        self.writer.take().map_or(Ok(()), |mut writer| writer.close())
    }
}

#[inline(always)]
fn write<T>(writer: &mut impl SinkWriter<T>, record: T, stamp: Stamp) -> Result<Flow> {
    writer.write(record, stamp.get())?;
    Ok(if writer.has_room() { Flow::Ready } else { Flow::Full })
}

/// Not inlined, so that the compiler knows that nothing else touches `writer`.
#[inline(never)]
fn write_run<T>(
    writer: &mut impl SinkWriter<T>,
    run: impl Run<T>,
    room: RoomWatch,
    context: &StageContext,
) -> Result<Flow> {
    each_record(
        run,
        room,
        context,
        &mut Void,
        #[inline(always)]
        |record, stamp, _| write(writer, record, stamp),
    )
}

impl<T: 'static, S: Sink<T>> Operator<T, ()> for SinkOperator<T, S> {
    #[inline(always)]
    fn record(&mut self, record: T, stamp: Stamp, _: &mut impl Chains<()>) -> Result<Flow> {
        write(self.writer()?, record, stamp)
    }

    #[inline]
    fn records(
        &mut self,
        run: impl Run<T>,
        room: RoomWatch,
        context: &StageContext,
        _: &mut impl Chains<()>,
    ) -> Result<Flow> {
        write_run(self.writer()?, run, room, context)
    }

    fn signal(&mut self, signal: Signal, _: &mut impl Chains<()>) -> Result<Flow> {
        match signal {
            Signal::Alarm(now) if self.next_alarm().is_some_and(|alarm| alarm < now) => drop(self.writer()?.flush()?),
            Signal::EndOfData => self.input = Input::Flushing,
            _ => {}
        }
        self.catch_up()
    }

    fn resume(&mut self, _: &mut impl Chains<()>) -> Result<Flow> {
        self.catch_up()
    }

    fn flush(&mut self, _: Flush, _: &mut impl Chains<()>) -> Result {
        if self.input == Input::Open {
            let _ = self.writer()?.flush()?;
        }
        Ok(())
    }

    fn prepare_barrier(&mut self, _: &mut impl Chains<()>) -> Result<Poll<()>> {
        let writer = self.writer()?;
        // The snapshot leaves out what was handed to `commit`.
        let written = if writer.settle()?.is_ready() { writer.poll_commits()? } else { Poll::Pending };
        self.context.meter().set_awaited(written.is_pending());
        Ok(written)
    }

    fn next_alarm(&self) -> Option<Timestamp> {
        self.writer.as_ref()?.next_alarm()
    }
}
