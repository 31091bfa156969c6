//! Tries a restore out, with no effect on the checkpoint folder, the sources or the sinks.

use super::Pipeline;
use super::worker::Worker;
use crate::checkpoint::{Fate, RestoreReport, StateFate};
use crate::coordinator::{Proposal, Recovery};
use crate::execution::Execution;
use crate::{Observer, Settings};
use millstream_core::plan::{Role, StageId};
use millstream_core::{ErrorKind, JobError};
use std::sync::Arc;
use std::task::Waker;

/// A run that is at work may outdate what is being tried, and so make it fail.
pub(super) const MOST_TRIES: usize = 3;

pub(super) struct DryRun<'a> {
    pipeline: &'a Pipeline,
    settings: Settings,
}

impl<'a> DryRun<'a> {
    /// `workers` counts those of all processes.
    pub fn new(pipeline: &'a Pipeline, settings: &Settings, workers: usize) -> DryRun<'a> {
        let (metrics, progress, observer) = <(_, _, Observer)>::default();
        DryRun {
            pipeline,
            settings: Settings { parallelism: workers, metrics, progress, observer, ..settings.clone() },
        }
    }

    /// Asks the chosen sinks whether they would accept the start. That is quick, and must follow the proposal closely:
    /// a sink refuses once a running job has committed more.
    pub fn try_sinks(&self, proposal: &Proposal, is_chosen: impl Fn(StageId) -> bool) -> Result<(), JobError> {
        let is_sink = |stage| matches!(self.pipeline.plan().stage(stage).role, Role::Sink(_));
        let execution = self.execution(proposal, 1, |stage| is_sink(stage) && is_chosen(stage));
        self.restored_worker(&execution, 0).check_open(&is_chosen);
        execution.failure().map_or(Ok(()), Err)
    }

    /// Decodes the state of the chosen stages, for one worker at a time. Keyed state is not kept.
    pub fn try_state(&self, proposal: &Proposal, is_chosen: impl Fn(StageId) -> bool) -> Result<(), JobError> {
        let execution = self.execution(proposal, self.settings.parallelism, is_chosen);
        (0..self.settings.parallelism).try_for_each(|index| {
            self.restored_worker(&execution, index);
            execution.failure().map_or(Ok(()), Err)
        })
    }

    fn execution(
        &self,
        proposal: &Proposal,
        parallelism: usize,
        is_chosen: impl Fn(StageId) -> bool,
    ) -> Arc<Execution> {
        let (mut start, idle) = (proposal.copy_start(), Waker::noop());
        start.restored.0.retain(|&stage, _| is_chosen(stage));
        let mut job =
            start.job_context(self.pipeline.plan(), &self.settings, vec![idle.clone(); parallelism], idle.clone());
        job.mode.is_dry_run = true;
        Arc::new(Execution::new(job, &self.settings, false))
    }

    fn restored_worker(&self, execution: &Arc<Execution>, index: usize) -> Worker {
        let mut worker = Worker::new(Arc::clone(execution), index, self.pipeline.clone());
        // A worker's first step builds its tasks and restores them.
        worker.step();
        worker
    }

    /// Tries each stage by itself, so that one refusal does not hide another.
    fn complete(&self, mut report: RestoreReport, proposal: &Proposal) -> Result<RestoreReport, JobError> {
        let stages = || (0..).map(StageId).zip(self.pipeline.plan().stages());
        let sinks = stages().filter(|(_, stage)| matches!(stage.role, Role::Sink(_)));
        let sinks = sinks.map(|(id, stage)| (stage, self.try_sinks(proposal, |other| other == id)));
        let others = stages().filter(|(id, _)| proposal.start.restored.0.contains_key(id));
        let others = others.map(|(id, stage)| (stage, self.try_state(proposal, |other| other == id)));
        for (stage, failure) in sinks.chain(others).filter_map(|(stage, tried)| Some((stage, tried.err()?))) {
            if failure.kind() == ErrorKind::Failed && failure.is_transient() {
                return Err(failure);
            }
            let fate = Fate::Incompatible(failure.cause().to_string());
            match report.states.iter_mut().find(|state| state.uid == stage.uid) {
                Some(state) => state.fate = fate,
                None => report.states.push(StateFate { uid: stage.uid.clone(), stage: stage.label.to_string(), fate }),
            }
        }
        Ok(report)
    }
}

/// Reports what the job would restore. It decodes all saved state, asks the sinks, and opens no operator.
pub fn check_restore(pipeline: &Pipeline, settings: &Settings) -> Result<RestoreReport, JobError> {
    let (recovery, mut tries) = (Recovery::new(pipeline.plan(), settings)?, 0);
    let mut dry_run = DryRun::new(pipeline, settings, settings.parallelism);
    // With a budget, the runs that this program wrote would be taken on trust.
    dry_run.settings.state_memory = None;
    loop {
        let mut proposal = recovery.propose()?;
        let Some(report) = proposal.report.take() else {
            let cause = format!("there is no checkpoint in {:?} to restore", recovery.config()?.storage);
            return Err(JobError::new(ErrorKind::Refused, cause));
        };
        let report = dry_run.complete(report, &proposal)?;
        tries += 1;
        if report.verdict().is_ok() || tries == MOST_TRIES || !recovery.is_outdated(&proposal) {
            return Ok(report);
        }
    }
}
