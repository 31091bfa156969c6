//! Tries a restore out, with no effect on the checkpoint folder, the sources or the sinks.

use super::Pipeline;
use super::worker::Worker;
use crate::checkpoint::{Fate, Recovery, RestoreReport, Restored, Start};
use crate::execution::Execution;
use crate::{JobError, Settings};
use std::sync::Arc;
use std::task::Waker;

/// Reports what the job would restore. It decodes all saved state, one stage at a time, and opens no operator.
pub fn check_restore(pipeline: &Pipeline, settings: &Settings) -> Result<RestoreReport, JobError> {
    let plan = pipeline.plan();
    let (mut report, restored) = Recovery::new(plan, settings)?.preview()?;
    for (stage, saved) in restored.0 {
        let mut start = Start { restored: Restored([(stage, saved)].into()), ..Start::default() };
        let (settings, idle) = (Settings { parallelism: 1, ..settings.clone() }, Waker::noop());
        let execution =
            Arc::new(Execution::new(Arc::clone(plan), settings, &mut start, vec![idle.clone()], idle.clone()));
        // A worker's first step builds its tasks and restores them.
        Worker::new(Arc::clone(&execution), 0, pipeline.clone()).step();
        let state = report.states.iter_mut().find(|state| state.uid == plan.stage(stage).uid);
        if let Some((state, failure)) = state.zip(execution.failure()) {
            state.fate = Fate::Incompatible(failure.cause().to_string());
        }
    }
    Ok(report)
}
