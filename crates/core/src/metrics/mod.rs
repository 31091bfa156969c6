//! The metrics of a job as plain data, and the instruments that users' code updates.

mod custom;
mod job;
mod measurement;
mod pressure;
mod status;

pub use custom::{Buckets, Counter, CustomMetric, CustomValue, Gauge, Histogram, Instruments};
pub use job::{
    CheckpointMetrics, Diagnosis, DiagnosisKind, Failure, JobMetrics, StageInfo, StageInput, SubtaskMetrics,
    TaskMetrics, describe,
};
pub use measurement::{Measurement, SplitMetrics, SplitState, StageStats, TimeOrigin};
pub use pressure::{BackPressure, Bottleneck, Level, Samples, TaskPressure};
pub use status::{Holdup, JobState, JobStatus, Resumption};
