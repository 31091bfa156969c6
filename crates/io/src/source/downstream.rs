//! What the stages after a source need of its signals.

use millstream_core::plan::Edge;
use millstream_runtime::StageContext;

#[derive(Clone, Copy, Default)]
pub(super) struct Downstream {
    /// Its watermarks are merged with those of another source, which it would hold back unless it turned idle.
    pub meets_another_source: bool,
    /// They are replaced, and each subtask that does so must hear when its own input is idle.
    pub assigns_timestamps: bool,
    /// An input waits until it has caught up.
    pub is_loaded_first: bool,
}

impl Downstream {
    pub fn of(source: &StageContext) -> Downstream {
        let mut downstream = Downstream::default();
        // For each stage so far, whether this source feeds it and whether another does.
        let mut fed: Vec<(bool, bool)> = Vec::new();
        for (index, stage) in source.plan().stages().iter().enumerate() {
            let feeds = |edge: &Edge| fed.get(edge.from.0).copied().unwrap_or_default();
            let is_source = index == source.stage().0;
            let by_this = is_source || stage.inputs.iter().any(|edge| feeds(edge).0);
            let by_another = (stage.inputs.is_empty() && !is_source)
                || stage.inputs.iter().any(|edge| feeds(edge).1 && !edge.is_read_first);
            downstream.meets_another_source |= by_this && by_another;
            downstream.assigns_timestamps |= by_this && stage.kind == "assign_timestamps";
            downstream.is_loaded_first |= stage.inputs.iter().any(|edge| edge.is_read_first && feeds(edge).0);
            fed.push((by_this, by_another));
        }
        downstream
    }
}
