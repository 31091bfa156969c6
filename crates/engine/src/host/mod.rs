//! Hosts drive workers: on a thread each, or all on the caller's thread. The tasks are the same.

mod dry_run;
mod pipeline;
mod restarts;
mod spin_wait;
mod stepped;
pub(crate) mod takeover;
pub(crate) mod threads;
pub(crate) mod worker;

pub use dry_run::check_restore;
pub use pipeline::Pipeline;
pub use stepped::SteppedJob;
pub use threads::run;

use crate::coordinator::Coordinator;
use crate::execution::Execution;
use millstream_core::JobError;
use millstream_core::metrics::StageStats;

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
    pub(crate) fn of(execution: &Execution, coordinator: &Coordinator) -> Outcome {
        let result = execution.failure().map_or(Ok(()), Err);
        Outcome { result, stats: execution.final_stats(), savepoint: coordinator.savepoint.clone() }
    }

    /// The outcome of a job that did not start.
    pub fn without_running(result: Result<(), JobError>) -> Outcome {
        Outcome { result, stats: Vec::new(), savepoint: None }
    }
}
