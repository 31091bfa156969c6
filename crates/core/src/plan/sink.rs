//! What a sink says about itself.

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
}

impl SinkProperties {
    /// Describes a sink.
    pub fn new(description: impl Into<String>, guarantee: Guarantee) -> Self {
        SinkProperties { description: description.into(), guarantee }
    }
}
