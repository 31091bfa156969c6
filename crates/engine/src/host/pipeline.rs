//! A whole job with its type hidden.

use millstream_core::JobError;
use millstream_core::plan::{Plan, Planner, Role};
use millstream_runtime::assembly::{Assembly, Stage};
use millstream_runtime::chain::Void;
use std::sync::Arc;

trait AnyJob: Send {
    fn duplicate(&self) -> Box<dyn AnyJob>;
    fn assemble(&self, assembly: &mut Assembly);
}

impl<S: Stage<(), ()>> AnyJob for S {
    fn duplicate(&self) -> Box<dyn AnyJob> {
        Box::new(self.clone())
    }

    fn assemble(&self, assembly: &mut Assembly) {
        self.attach(Void, assembly);
    }
}

/// A planned job, which a host can run any number of times.
pub struct Pipeline {
    plan: Arc<Plan>,
    job: Box<dyn AnyJob>,
}

impl Pipeline {
    /// Plans `job`, or says why it is refused.
    pub fn new(job: impl Stage<(), ()>) -> Result<Pipeline, JobError> {
        let plan = Planner::plan(|planner| job.describe(planner))?;
        Ok(Pipeline { plan: Arc::new(plan), job: Box::new(job) })
    }

    /// The job's stages.
    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// Tells the sources and sinks that a run is over, however far it got.
    pub fn end_run(&self) {
        for stage in self.plan.stages() {
            match &stage.role {
                Role::Source(source) => source.end_run(),
                Role::Sink(sink) => sink.end_run(),
                Role::Transform => {}
            }
        }
    }

    pub(super) fn assemble(&self, assembly: &mut Assembly) {
        self.job.assemble(assembly);
    }
}

impl Clone for Pipeline {
    fn clone(&self) -> Pipeline {
        Pipeline { plan: Arc::clone(&self.plan), job: self.job.duplicate() }
    }
}
