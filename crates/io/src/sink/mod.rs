//! Sinks: what a connector implements, and the operator that drives it.
//!
//! An exactly-once sink commits in two phases. At a barrier, [`SinkWriter::prepare`] makes the output so far durable
//! but invisible, and describes it. The description is stored in the checkpoint, and [`SinkWriter::commit`] gets it once
//! the checkpoint is durable. After a crash, [`Sink::recover`] gets it again.

mod boxed;
mod operator;

pub use boxed::BoxedSink;
pub use operator::SinkOperator;

use millstream_core::checkpoint::CheckpointId;
use millstream_core::plan::SinkProperties;
use millstream_core::{Data, Result, Timestamp};
use millstream_runtime::StageContext;
use std::task::Poll;

/// A factory of writers, one for each subtask and attempt.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a sink for records of type `{T}`",
    note = "the sinks that write JSON need `{T}: Serialize`; wrap a closure in `for_each(..)`",
    note = "`parquet_dir` takes its schema from the type, and so needs `{T}: Deserialize` too"
)]
pub trait Sink<T>: Send + Sync + 'static {
    /// The writer of one subtask.
    type Writer: SinkWriter<T>;

    /// Describes the sink.
    fn properties(&self) -> SinkProperties;

    /// Runs once for each attempt, before any writer opens. In a cluster it runs in process 0, for all.
    ///
    /// `prepared` is what the writers of the restored checkpoint had prepared and not yet committed, each writer's
    /// oldest first. Commit it, which an earlier run may have done in whole or in part, and discard all other
    /// uncommitted output of earlier runs. It may wait, but not once the job [is failing](StageContext::is_failing).
    fn recover(&self, _context: &StageContext, _prepared: Vec<<Self::Writer as SinkWriter<T>>::Prepared>) -> Result {
        Ok(())
    }

    /// Fails if [`recover`](Sink::recover) or [`open`](Sink::open) would refuse the attempt, and changes nothing. It
    /// runs for `--check-restore`, and before a job takes its checkpoint folder from a run that may still be at work.
    fn check_recovery(
        &self,
        _context: &StageContext,
        _prepared: &[<Self::Writer as SinkWriter<T>>::Prepared],
    ) -> Result {
        Ok(())
    }

    /// Opens the writer of one subtask.
    fn open(&self, context: &StageContext) -> Result<Self::Writer>;

    /// Hides the sink's type, so that a program can choose among sinks when it runs.
    fn boxed(self) -> BoxedSink<T>
    where
        Self: Sized,
        T: 'static,
    {
        BoxedSink::new(self)
    }
}

/// Where a writer is asked to [`prepare`](SinkWriter::prepare) its output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Boundary {
    /// The checkpoint; none at the end of a job that takes no checkpoints.
    pub checkpoint: Option<CheckpointId>,
    /// No later output will be committed, so nothing should stay open.
    pub is_last: bool,
    /// A savepoint is taken here while the job goes on. It does not include unfinished output, so the commit should
    /// publish all of that.
    pub is_savepoint: bool,
}

impl Boundary {
    /// A boundary for a test that calls a writer by itself.
    pub fn new(checkpoint: Option<CheckpointId>, is_last: bool) -> Boundary {
        Boundary { checkpoint, is_last, is_savepoint: false }
    }
}

/// Writes one subtask's records on a worker's thread. A writer that would wait for long keeps a thread of its own.
pub trait SinkWriter<T>: 'static {
    /// Describes output that awaits its commit; `()` for a sink that has no such phase.
    type Prepared: Data;

    /// Takes a record. A few may still come after `has_room` has said no.
    fn write(&mut self, record: T, time: Option<Timestamp>) -> Result;

    /// Whether the writer wants more. If not, it calls the context's [`waker`](StageContext::waker) when it does,
    /// or when it has failed; `flush` is called meanwhile.
    #[inline]
    fn has_room(&self) -> bool {
        true
    }

    /// Starts to hand on what is buffered, and is ready once the destination has it all. If it is pending, the writer
    /// calls the waker later. Called when input pauses, and at the writer's alarm.
    fn flush(&mut self) -> Result<Poll<()>> {
        Ok(Poll::Ready(()))
    }

    /// Is called until it is ready before each `prepare`, with no record in between. A writer starts the slow part of
    /// preparing here, such as syncing a file, and calls the waker when that is done.
    fn settle(&mut self) -> Result<Poll<()>> {
        self.flush()
    }

    /// The writer is flushed once the clock is past this time.
    fn next_alarm(&self) -> Option<Timestamp> {
        None
    }

    /// The first phase of a commit.
    fn prepare(&mut self, _boundary: Boundary) -> Result<Option<Self::Prepared>> {
        Ok(None)
    }

    /// The second phase, in the order of the first. It may go on in the background: see `poll_commits`.
    fn commit(&mut self, _prepared: Self::Prepared) -> Result {
        Ok(())
    }

    /// Whether every `commit` has finished. Until then the next checkpoint waits, and so does the end of the job. If it
    /// is pending, the writer calls the waker later.
    fn poll_commits(&mut self) -> Result<Poll<()>> {
        Ok(Poll::Ready(()))
    }

    /// A checkpoint is complete and its commits have been called, or it was given up. From `prepare` until this call,
    /// a writer may refuse records without holding up a barrier.
    fn checkpoint_settled(&mut self) {}

    /// Called exactly once, however the job ends. It must leave prepared output alone, and must not wait on a
    /// destination that has stalled.
    fn close(&mut self) -> Result {
        Ok(())
    }
}
