//! The metrics of a running job, and the instruments for metrics of your own.
//!
//! [`JobHandle::metrics`](crate::JobHandle::metrics) and [`Metrics::whole_job`] give a [`JobMetrics`], which holds all
//! the rest.

pub use millstream_core::metrics::{
    BackPressure, Bottleneck, Buckets, CheckpointMetrics, Counter, CustomMetric, CustomValue, Diagnosis, DiagnosisKind,
    Failure, Gauge, Histogram, Holdup, JobMetrics, JobState, JobStatus, Level, Resumption, Samples, SplitMetrics,
    SplitState, StageInfo, StageInput, SubtaskMetrics, TaskMetrics, TaskPressure, TimeOrigin,
};
pub use millstream_core::plan::Route;
pub use millstream_engine::metrics::Metrics;
#[cfg(feature = "dashboard")]
pub use millstream_monitor::to_prometheus;
