//! What a running job has to say about its checkpoints and attempts.

use crate::checkpoint::{Fate, RestoreReport};
use millstream_core::checkpoint::CheckpointId;
use millstream_core::metrics::{Diagnosis, JobState, JobStatus};
use millstream_core::{JobError, Span};
use std::fmt;
use std::sync::Arc;

/// Something that happened to a job as a whole.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Event {
    /// An attempt starts from checkpoint `id`.
    #[non_exhaustive]
    Restoring { id: CheckpointId, report: RestoreReport },
    /// The folder holds the end of the job, so nothing runs.
    #[non_exhaustive]
    AlreadyFinished { folder: String },
    /// A checkpoint is durable. `bytes` is the state that it wrote, without what it shares with earlier ones.
    #[non_exhaustive]
    CheckpointCompleted { id: CheckpointId, bytes: u64, duration: Span },
    /// A task could not take part in a checkpoint yet.
    #[non_exhaustive]
    CheckpointDeclined { id: CheckpointId, reason: String },
    /// A checkpoint was given up. The job goes on, and the next one holds everything.
    #[non_exhaustive]
    CheckpointFailed { id: CheckpointId, cause: String },
    /// An attempt failed, and restart `number` of at most `limit` follows after `delay`.
    #[non_exhaustive]
    Restarting { error: JobError, number: u32, limit: u32, delay: Span },
    /// The job has stopped, with its state in a savepoint.
    #[non_exhaustive]
    Stopped { savepoint: String },
    /// A savepoint is complete, and the job goes on.
    #[non_exhaustive]
    SavepointTaken { savepoint: String },
    /// The dashboard and the metrics are served at `address`.
    #[non_exhaustive]
    Serving { address: std::net::SocketAddr },
    /// Something is wrong with event time. Each problem is reported once.
    Diagnosed(Diagnosis),
    /// This process of a cluster waits for others to start, until `limit` has passed since its own start.
    #[non_exhaustive]
    Waiting { whom: String, limit: Span },
    /// A problem that does not stop the job.
    Warning(String),
    /// The job has left the state `before`.
    #[non_exhaustive]
    StateChanged { before: JobState, status: JobStatus },
}

impl Event {
    #[doc(hidden)]
    pub fn serving(address: std::net::SocketAddr) -> Event {
        Event::Serving { address }
    }

    #[doc(hidden)]
    pub fn waiting(whom: String, limit: Span) -> Event {
        Event::Waiting { whom, limit }
    }

    /// Whether it is part of normal running, and so not worth a line in a log.
    pub fn is_routine(&self) -> bool {
        match self {
            // Other events, and the job's result, tell of the other changes.
            Event::StateChanged { before, status } => {
                status.state != JobState::Stuck && (*before != JobState::Stuck || status.state.has_ended())
            }
            _ => matches!(self, Event::CheckpointCompleted { .. } | Event::CheckpointDeclined { .. }),
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Event::Restoring { id, report } => {
                write!(f, "resuming from checkpoint {id} at {}", report.location)?;
                let mut changed = report.states.iter().filter(|state| state.fate != Fate::Kept);
                changed.try_for_each(|state| write!(f, "\n  {state}"))
            }
            Event::AlreadyFinished { folder } => {
                write!(f, "the job in {folder} has finished; to run it again, use another checkpoint folder")
            }
            Event::CheckpointCompleted { id, bytes, duration } => {
                write!(f, "checkpoint {id} wrote {bytes} bytes in {duration}")
            }
            Event::CheckpointDeclined { id, reason } => write!(f, "checkpoint {id} was put off: {reason}"),
            Event::CheckpointFailed { id, cause } => write!(f, "warning: checkpoint {id} failed: {cause}"),
            Event::Restarting { error, number, limit, delay } => {
                write!(f, "warning: {error}\nrestart {number} of {limit} in {delay}")
            }
            Event::Stopped { savepoint } => write!(f, "stopped with a savepoint at {savepoint}"),
            Event::SavepointTaken { savepoint } => write!(f, "took a savepoint at {savepoint}"),
            Event::Serving { address } => write!(f, "the dashboard is at http://{address}/"),
            Event::Diagnosed(diagnosis) => write!(f, "warning: {}", diagnosis.message),
            Event::Waiting { whom, limit } => write!(f, "waiting, for {limit} in all, for {whom}"),
            Event::StateChanged { status, .. } => match status.state {
                JobState::Stuck => write!(f, "warning: the job is {status}"),
                _ => write!(f, "the job's state is {status}"),
            },
            Event::Warning(text) => write!(f, "warning: {text}"),
        }
    }
}

/// Receives each [`Event`], on one of the job's threads. The default ignores them.
#[derive(Clone, Default)]
pub struct Observer(Option<Arc<dyn Fn(&Event) + Send + Sync>>);

impl Observer {
    /// An observer that calls `observe`. It gets a change of state only when the job becomes stuck or stops being
    /// stuck.
    pub fn new(observe: impl Fn(&Event) + Send + Sync + 'static) -> Observer {
        Observer::of_all_states(move |event| {
            if !(matches!(event, Event::StateChanged { .. }) && event.is_routine()) {
                observe(event);
            }
        })
    }

    #[doc(hidden)]
    pub fn of_all_states(observe: impl Fn(&Event) + Send + Sync + 'static) -> Observer {
        Observer(Some(Arc::new(observe)))
    }

    /// Tells it of an event.
    pub fn tell(&self, event: Event) {
        if let Some(observe) = &self.0 {
            observe(&event);
        }
    }
}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Observer")
    }
}
