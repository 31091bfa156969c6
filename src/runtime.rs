//! What connectors, checkpoint storage and stages of your own are written against.
//!
//! | To write | Implement |
//! |---|---|
//! | A source | [`source::Source`] and [`source::SplitReader`] |
//! | A sink | [`sink::Sink`] and [`sink::SinkWriter`] |
//! | A watermark strategy | [`source::WatermarkGenerator`] |
//! | A place for checkpoints | [`checkpoint::Storage`] |
//! | A stage that no process function can express | [`chain::Operator`] |

// Whatever is listed here is promised for good. The rest of the runtime's crate may change in any release.

pub use millstream_core::{
    Attributes, Clock, Data, IntoTimestamp, Key, KeySelector, LatencyMarker, ManualClock, Permanent, Signal, Span,
    Stamp, Status, Subtask, TimeDomain, Timestamp,
};
pub use millstream_engine::{Event, Observer};
pub use millstream_runtime::{Budget, Errand, StageContext};

/// A declared stage.
pub mod assembly {
    pub use millstream_runtime::assembly::{Node, Stage};
}

/// What a stage implements, and the stages after it that it pushes to.
pub mod chain {
    pub use millstream_core::metrics::StageStats;
    pub use millstream_runtime::chain::{Chain, Chains, Flow, Flush, Lifecycle, Operator, Port, Ports};
}

/// Where checkpoints are kept, and what stages and sinks see of them.
pub mod checkpoint {
    pub use millstream_core::checkpoint::{Attempt, Barrier, CheckpointId};
    pub use millstream_engine::checkpoint::{FORMAT_VERSION, Fate, RestoreReport, StateFate};
    pub use millstream_io::storage::{Fault, LocalStorage, MemoryStorage, Operation, Storage, Upload};
    pub use millstream_runtime::snapshot::{Saved, Snapshot};
}

/// What a stage says about itself.
pub mod plan {
    pub use millstream_core::plan::{Declaration, StageLabel, StateSpec};
}

/// What a sink implements.
pub mod sink {
    pub use millstream_core::plan::{Guarantee, SinkProperties};
    pub use millstream_io::sink::{Boundary, BoxedSink, Sink, SinkWriter};
}

/// What a source implements, and how it gets event time.
pub mod source {
    pub use millstream_core::plan::{Placement, SourceProperties};
    pub use millstream_core::{BadRecord, RecordPlace};
    pub use millstream_io::source::{
        BoxedSource, IntoSource, ListContext, OutOfOrder, Read, SavedSplit, Source, SplitId, SplitReader, Timed,
        WatermarkGenerator, Watermarked, Watermarks, monotonous, out_of_order,
    };
}

/// Lengths of time, and whether a stream has event time.
pub mod time {
    pub use millstream_core::time::{EventTime, TimeKind, Untimed, days, hours, millis, minutes, seconds};
}
