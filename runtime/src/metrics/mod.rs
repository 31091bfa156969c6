//! The figures of a running job.
//!
//! Records are counted in plain fields of their chain. A worker copies its figures out between two steps, and only when
//! it has been asked, so a job that nobody looks at does no such work. What a worker cannot tell while user code holds
//! it, a sampler reads from outside, through each task's probe.

mod custom;
mod figures;
mod meter;
mod pressure;
mod probe;
mod reading;
mod registry;
mod stopwatch;

pub use custom::{Buckets, Counter, CustomMetric, CustomValue, Gauge, Histogram};
pub use figures::{
    CheckpointMetrics, Diagnosis, DiagnosisKind, Failure, JobMetrics, StageInfo, StageInput, SubtaskMetrics,
    TaskMetrics,
};
pub(crate) use meter::{Meter, Side};
pub use pressure::{BackPressure, Bottleneck, Level, Samples, TaskPressure};
pub use probe::Sampler;
pub(crate) use probe::{Activity, Probe, TimeSheet};
pub use reading::{Reading, SplitMetrics, SplitState, TimeOrigin};
pub use registry::Metrics;
pub(crate) use registry::Publisher;
pub(crate) use stopwatch::Stopwatch;
