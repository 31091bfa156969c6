//! How late in event time the records before a restored checkpoint may have been.
//!
//! A window whose state begins at the restore needs this, to know which of its results may lack records.

use super::WatermarkPolicy;
use millstream_core::plan::StageId;
use millstream_core::{Timestamp, lock};
use millstream_runtime::StageContext;
use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

/// By the stage that gave the records their timestamps.
#[derive(Default)]
struct RestoredTimes(Mutex<HashMap<StageId, Timestamp>>);

/// For a stage that makes watermarks by `policy`, and restores those that all its splits or subtasks had reached.
pub fn note_restored_watermarks(
    watermarks: &mut dyn Iterator<Item = Timestamp>,
    policy: Option<&WatermarkPolicy>,
    context: &StageContext,
) {
    let highest = watermarks.filter(|&watermark| watermark != Timestamp::MIN && watermark != Timestamp::MAX).max();
    if let Some((highest, policy)) = highest.zip(policy) {
        lock(&context.shared_in_job(RestoredTimes::default).0).insert(context.stage(), policy.latest_record(highest));
    }
}

/// The latest time of any record that had reached this stage, or would have. Call it once all stages have restored.
pub fn latest_restored_time(context: &StageContext) -> Option<Timestamp> {
    let times = context.shared_in_job(RestoredTimes::default);
    let (mut unvisited, mut seen, mut latest) = (vec![context.stage()], HashSet::new(), None);
    while let Some(stage) = unvisited.pop() {
        match lock(&times.0).get(&stage) {
            Some(&time) => latest = latest.max(Some(time)),
            None => {
                let inputs = context.plan().stage(stage).inputs.iter().map(|edge| edge.from);
                unvisited.extend(inputs.filter(|&input| seen.insert(input)));
            }
        }
    }
    latest
}
