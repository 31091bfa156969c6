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

pub use millstream_runtime::{
    Attributes, Budget, Clock, Data, Errand, Event, IntoTimestamp, Key, KeySelector, LatencyMarker, ManualClock,
    Observer, Permanent, Signal, Span, StageContext, Stamp, Status, Subtask, TimeDomain, Timestamp,
};

/// A declared stage.
pub mod assembly {
    pub use millstream_runtime::assembly::{Node, Stage};
}

/// What a stage implements, and the stages after it that it pushes to.
pub mod chain {
    pub use millstream_runtime::chain::{Chain, Chains, Flow, Flush, Lifecycle, Operator, Port, Ports, StageStats};
}

/// Where checkpoints are kept, and what stages and sinks see of them.
pub mod checkpoint {
    pub use millstream_runtime::checkpoint::{
        Attempt, Barrier, CheckpointId, FORMAT_VERSION, Fate, Fault, LocalStorage, MemoryStorage, Operation,
        RestoreReport, Saved, Snapshot, StateFate, Storage, Upload,
    };
}

/// What a stage says about itself.
pub mod plan {
    pub use millstream_runtime::plan::{Declaration, StageLabel, StateSpec};
}

/// What a sink implements.
pub mod sink {
    pub use millstream_runtime::sink::{Boundary, BoxedSink, Guarantee, Sink, SinkProperties, SinkWriter};
}

/// What a source implements, and how it gets event time.
pub mod source {
    pub use millstream_runtime::source::{
        BadRecord, BoxedSource, IntoSource, ListContext, OutOfOrder, Placement, Read, RecordPlace, SavedSplit, Source,
        SourceProperties, SplitId, SplitReader, Timed, WatermarkGenerator, Watermarked, Watermarks, monotonous,
        out_of_order,
    };
}

/// Lengths of time, and whether a stream has event time.
pub mod time {
    pub use millstream_runtime::time::{EventTime, TimeKind, Untimed, days, hours, millis, minutes, seconds};
}
