//! What a sink says about itself.

use super::run_end::RunEnd;

/// How often a record reaches a sink's destination when a job with checkpoints crashes and resumes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Guarantee {
    /// Records since the last checkpoint are written again.
    AtLeastOnce,
    /// Output becomes visible only when its checkpoint is complete.
    ExactlyOnce,
}

/// What `--explain` needs to know about a sink.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SinkProperties {
    /// A few words for people. It must hold no secret.
    pub description: String,
    /// What a crash does to the output.
    pub guarantee: Guarantee,
    run_end: RunEnd,
}

impl SinkProperties {
    /// Describes a sink.
    pub fn new(description: impl Into<String>, guarantee: Guarantee) -> Self {
        SinkProperties { description: description.into(), guarantee, run_end: RunEnd::default() }
    }

    /// Gives a host the way to tell the sink that a run has ended, with all its attempts.
    #[doc(hidden)]
    pub fn with_run_end(self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        SinkProperties { run_end: RunEnd::new(hook), ..self }
    }

    #[doc(hidden)]
    pub fn end_run(&self) {
        self.run_end.tell();
    }
}
