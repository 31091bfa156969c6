//! Follows a watermark that does not move upstream, to what holds it.

use super::formatting::{counted, length, time};
use millstream_core::metrics::{Diagnosis, DiagnosisKind, JobMetrics, SplitState, SubtaskMetrics, TimeOrigin};
use millstream_core::{Span, Timestamp};
use std::collections::BTreeSet;

/// A split of a source, or a subtask of `assign_timestamps`.
struct Holder<'a> {
    subtask: &'a SubtaskMetrics,
    split: Option<&'a str>,
    watermark: Option<Timestamp>,
    state: SplitState,
}

impl Holder<'_> {
    /// What to call it, and what sort of thing it is.
    fn name(&self, job: &JobMetrics) -> (String, &'static str) {
        let stage = &job.stages[self.subtask.stage];
        let Some(split) = self.split else { return (format!("subtask {} of {stage}", self.subtask.subtask), "input") };
        // Channels number their partitions, and Kafka puts the topic in front.
        let reads_kafka = stage.facts.iter().any(|fact| fact.starts_with("reads Kafka"));
        match split.rsplit_once('/').filter(|_| reads_kafka).unwrap_or((&stage.name, split)) {
            (owner, number) if number.parse::<u32>().is_ok() => (format!("{owner} partition {number}"), "partition"),
            _ => (format!("`{split}` of {}", stage.name), "input"),
        }
    }

    fn silent_since(&self) -> Option<Timestamp> {
        if let SplitState::Silent(since) = self.state { Some(since) } else { None }
    }
}

fn holders_in<'a>(subtask: &'a SubtaskMetrics, origin: &'a TimeOrigin) -> Vec<Holder<'a>> {
    if origin.splits.is_empty() {
        let state = if origin.is_idle { SplitState::Idle } else { SplitState::Silent }(subtask.records_since);
        return vec![Holder { subtask, split: None, watermark: origin.watermark, state }];
    }
    let splits = origin.splits.iter();
    splits
        .map(|split| Holder { subtask, split: Some(&split.id), watermark: split.watermark, state: split.state })
        .collect()
}

/// What makes the watermarks that reach `stage`, as far as it has not ended.
fn holders(job: &JobMetrics, stage: usize) -> Vec<Holder<'_>> {
    let inputs = |stage: usize| job.stages[stage].inputs.iter().map(|input| input.from);
    let (mut holders, mut upstream) = (Vec::new(), BTreeSet::from_iter(inputs(stage)));
    // A stage comes after its inputs, so going down the numbers meets each stage once.
    while let Some(stage) = upstream.pop_last() {
        let origins = job.subtasks_of(stage).filter_map(|subtask| Some((subtask, subtask.origin.as_ref()?)));
        if origins.clone().next().is_none() {
            upstream.extend(inputs(stage));
        }
        let live = origins.filter(|(_, origin)| !origin.has_ended);
        holders.extend(live.flat_map(|(subtask, origin)| holders_in(subtask, origin)));
    }
    holders
}

pub(super) fn diagnose(job: &JobMetrics, stage: usize, stalled_after: Span) -> Option<Diagnosis> {
    let (now, info) = (job.taken_at, &job.stages[stage]);
    let is_stalled = |subtask: &&SubtaskMetrics| {
        !subtask.has_ended
            && now.saturating_sub(subtask.watermark_since) >= stalled_after.as_millis()
            && subtask.next_timer.is_some_and(|(time, _)| Some(time) > subtask.watermark && time < Timestamp::MAX - 1)
    };
    let stalled = job.subtasks_of(stage).filter(is_stalled);
    let slowest = stalled.clone().min_by_key(|subtask| subtask.watermark)?;
    let timers = stalled.filter_map(|subtask| subtask.next_timer);
    let (due, _) = timers.clone().min()?;
    let count = timers.filter(|&(time, _)| time == due).map(|(_, count)| count).sum();
    // A window fires at its last millisecond, but people know it by its end.
    let is_window = info.kind.contains("window");
    let (things, until) = (counted(count, if is_window { "window" } else { "timer" }), due + i64::from(is_window));
    let waiting = format!("{info}: {things} wait{} for {} UTC.", if count == 1 { "s" } else { "" }, time(until, now));
    let stall = Stall { job, slowest, due, patience: stalled_after.as_millis() / 2 };
    let holders = holders(job, stage);
    let (kind, holder, cause) = stall.cause(&holders)?;
    let mut diagnosis = Diagnosis::new(kind, stage, holder.subtask.stage, format!("{waiting} {cause}"));
    diagnosis.split = holder.split.filter(|_| kind != DiagnosisKind::AllInputsIdle).map(String::from);
    Some(diagnosis)
}

struct Stall<'a> {
    job: &'a JobMetrics,
    slowest: &'a SubtaskMetrics,
    due: Timestamp,
    /// An input counts as silent after this many milliseconds.
    patience: i64,
}

impl Stall<'_> {
    fn cause<'a>(&self, holders: &'a [Holder<'a>]) -> Option<(DiagnosisKind, &'a Holder<'a>, String)> {
        let (job, now, reached) = (self.job, self.job.taken_at, self.slowest.watermark);
        let subject = match reached {
            Some(watermark) => format!("The watermark, {},", time(watermark, now)),
            None => "The first watermark".into(),
        };
        let idle_since = |holder: &Holder| if let SplitState::Idle(since) = holder.state { Some(since) } else { None };
        let active = holders.iter().filter(|holder| idle_since(holder).is_none());
        // One that is behind the stage has come back from idleness, and does not count until it has caught up.
        let rank =
            |holder: &&Holder| (holder.watermark < reached, holder.watermark, holder.silent_since().unwrap_or(now));
        let Some(holder) = active.clone().min_by_key(rank) else {
            let idle_for = length(now - holders.iter().filter_map(idle_since).max()?);
            let cause = format!(
                "{subject} stands still because all inputs are idle, with no record for {idle_for}; set advance_after \
                 to let time pass without records, or check the inputs."
            );
            return Some((DiagnosisKind::AllInputsIdle, holders.first()?, cause));
        };
        let (name, noun) = holder.name(job);
        let silent_for =
            |holder: &Holder| holder.silent_since().map(|since| now - since).filter(|&t| t >= self.patience);
        let slow_stage = || match job.back_pressure().bottleneck {
            Some(bottleneck) => format!("the bottleneck is {}", bottleneck.info),
            None => "look for a stage that is blocked, or that waits for another input".into(),
        };
        let (kind, cause) = if holder.watermark > reached {
            // A watermark that has only just been made is on its way.
            if now - holder.subtask.watermark_since < self.patience && job.back_pressure().bottleneck.is_none() {
                return None;
            }
            let ahead = time(holder.watermark?, now);
            let cause = format!("is queued behind records, for {name} has reached {ahead}; {}.", slow_stage());
            (DiagnosisKind::HeldUp, cause)
        } else if let Some(silence) = silent_for(holder) {
            let is_also_holding = |other: &&Holder| other.watermark < Some(self.due) && silent_for(other).is_some();
            let others = match active.clone().filter(is_also_holding).count().saturating_sub(1) {
                0 => String::new(),
                1 => " 1 other is silent too.".into(),
                others => format!(" {others} others are silent too."),
            };
            // Going on without it helps only if another input is further on.
            let can_be_passed = holders.iter().any(|other| other.watermark > holder.watermark);
            let setting = if can_be_passed || holder.split.is_none() { "idle_after" } else { "advance_after" };
            let silence = length(silence);
            let cause =
                format!("is held by {name}, silent for {silence}; set {setting}, or check that {noun}.{others}");
            (DiagnosisKind::SilentInput, cause)
        } else if holder.state == SplitState::Unread || now - holder.subtask.records_since >= self.patience {
            (DiagnosisKind::HeldUp, format!("is held by {name}, which is not being read; {}.", slow_stage()))
        } else {
            let future = match holder.subtask.future_records {
                0 => String::new(),
                count => format!(" max_future_skew has kept {} from moving it.", counted(count, "record")),
            };
            let still = length(now - self.slowest.watermark_since);
            let cause = format!(
                "is held by {name}, which gives records but no later timestamp for {still}; check the field that gives \
                 the time.{future}"
            );
            (DiagnosisKind::TimeStandsStill, cause)
        };
        Some((kind, holder, format!("{subject} {cause}")))
    }
}
