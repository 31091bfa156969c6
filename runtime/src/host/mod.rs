//! Hosts drive workers: on a thread each, all on the caller's thread, or in several processes. The tasks are the same.

mod control;
mod member;
mod patience;
mod pipeline;
mod rehearsal;
mod restarts;
mod stepped;
mod takeover;
mod threads;
mod worker;

pub use crate::layout::Layout;
pub use crate::peers::Network;
pub use control::Control;
pub(crate) use control::Request;
pub use member::{Member, Pause, Seat, SeatedWorker};
pub use pipeline::Pipeline;
pub use rehearsal::check_restore;
pub use stepped::SteppedJob;
#[cfg(test)]
pub(crate) use stepped::WakeFlag;
pub use threads::run;

use crate::chain::StageStats;
use crate::checkpoint::Coordinator;
use crate::execution::Execution;
use crate::{JobError, Timestamp};

/// What came of stepping a worker or the coordinator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// It did something, and should be stepped again.
    Moved,
    /// It has nothing to do until it is woken, or the clock is past `until`.
    Idle {
        until: Option<Timestamp>,
    },
    Done,
}

/// How a run ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The job's failure, if it had one.
    pub result: Result<(), JobError>,
    /// What each stage of the plan held and had dropped at the end, over all its subtasks.
    pub stats: Vec<StageStats>,
    /// Where the savepoint is, if the job was stopped with one.
    pub savepoint: Option<String>,
}

impl Outcome {
    fn of(execution: &Execution, coordinator: &Coordinator) -> Outcome {
        let result = execution.failure().map_or(Ok(()), Err);
        Outcome { result, stats: execution.final_stats(), savepoint: coordinator.savepoint.clone() }
    }

    /// The outcome of a job that did not start.
    pub fn without_running(result: Result<(), JobError>) -> Outcome {
        Outcome { result, stats: Vec::new(), savepoint: None }
    }
}
