//! Finds the tasks that are where they were at the last look. It runs on the monitor's thread, and disturbs no worker.
//!
//! Time is counted by the looks and not by the job's clock, which a test or a suspended machine can make jump.

use millstream_core::Span;
use millstream_core::metrics::{Holdup, StageInfo};
use millstream_core::plan::StageId;
use millstream_core::time::millis;
use millstream_runtime::instruments::Probe;
use std::collections::BTreeMap;

/// What a task was doing. Two that are equal mean that it has not got on between them.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    InTurn(u64),
    Awaiting(StageId, u64),
}

#[derive(Default)]
pub(super) struct Holdups {
    /// By the task's first stage, its subtask, and whether it is a call.
    seen: BTreeMap<(usize, usize, bool), (Position, Holdup)>,
}

impl Holdups {
    pub fn look<'a>(&mut self, probes: impl Iterator<Item = &'a Probe>, stages: &[StageInfo], since_last: Span) {
        // Other stages wait for the job's own work, such as a merge on disk or a round of a loop.
        let is_external = |stage: &StageId| stages.get(stage.0).is_some_and(|s| s.is_sink || s.kind.contains("async"));
        let before = std::mem::take(&mut self.seen);
        for probe in probes {
            let call = probe.turn().map(|turn| (true, Position::InTurn(turn), probe.stage()));
            let wait = probe.wait().filter(|(stage, _)| is_external(stage));
            let wait = wait.map(|(stage, progress)| (false, Position::Awaiting(stage, progress), Some(stage)));
            for (is_call, position, stage) in call.into_iter().chain(wait) {
                let key = (probe.head, probe.subtask, is_call);
                let earlier = before.get(&key).filter(|(earlier, _)| *earlier == position);
                let lasted = earlier.map_or(0, |(_, holdup)| holdup.lasted.as_millis() + since_last.as_millis());
                self.seen.insert(key, (position, Holdup::new(is_call, stage.map(|stage| stage.0), millis(lasted))));
            }
        }
    }

    pub fn of(&self, head: usize, subtask: usize) -> Option<Holdup> {
        let lasting = |is_call| self.seen.get(&(head, subtask, is_call)).filter(|(_, seen)| seen.lasted > Span::ZERO);
        lasting(true).or_else(|| lasting(false)).map(|&(_, holdup)| holdup)
    }

    pub fn longest_call(&self) -> Span {
        let calls = self.seen.values().filter(|(_, holdup)| holdup.is_call);
        calls.map(|(_, holdup)| holdup.lasted).max().unwrap_or(Span::ZERO)
    }
}
