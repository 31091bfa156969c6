//! The head of a source task. It reads its splits in turns, and emits its watermark after each turn.
//!
//! A turn is a fixed number of records however the task's steps fall, so a fast reader of files gives the same
//! watermarks, and so the same late records, in every run.

use super::alignment::AlignedSubtask;
use super::downstream::Downstream;
use super::first_load::FirstLoad;
use super::history::{History, HistoryProgress};
use super::relocation::Relocation;
use super::restored_time::note_restored_watermarks;
use super::split::{Activity, SavedSplit, Stop};
use super::splits::{Position, Splits};
use super::throttle::{Reservation, Throttle};
use super::{Source, Timing};
use millstream_core::checkpoint::{Barrier, CheckpointId};
use millstream_core::metrics::{Measurement, StageStats, TimeOrigin};
use millstream_core::plan::SourceProperties;
use millstream_core::time::earliest;
use millstream_core::{Attributes, LatencyMarker, Permanent, Result, Signal, Span, Status, Timestamp};
use millstream_runtime::assembly::Assembly;
use millstream_runtime::chain::{Lifecycle, Push};
use millstream_runtime::context::SourceStart;
use millstream_runtime::report::Report;
use millstream_runtime::snapshot::{Saved, Snapshot};
use millstream_runtime::task::{InputControl, TaskInput};
use millstream_runtime::{Budget, StageContext};
use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

/// A split's first turn only needs to find out where in time it starts.
const FIRST_TURN_RECORDS: usize = 16;
/// The splits of one subtask that the metrics show.
const MOST_SPLITS_SHOWN: usize = 64;

#[derive(Clone, Copy)]
struct Turn {
    split: usize,
    records_left: usize,
    started: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Reading,
    /// It has read its history, and waits for the job to stop.
    Stopping,
    /// The end of the data is among the signals that wait for room.
    Ending,
    Ended,
}

/// A source that cannot replay gives all that it has accepted before the job stops.
enum Intake {
    Open,
    /// Its readers are yet to be told.
    Closing,
    /// The splits that still hold records.
    Emptying(Vec<usize>),
}

struct SourceInput<S: Source, W> {
    context: StageContext,
    splits: Splits<S, W>,
    restored: Vec<SavedSplit<Position<S>>>,
    phase: Phase,
    intake: Intake,
    /// It ends once its intake is empty.
    is_draining: bool,
    turn: Option<Turn>,
    throttle: Option<Arc<Throttle>>,
    reservation: Option<Reservation>,
    /// The last read was put off until the reservation starts.
    is_throttled: bool,
    alignment: Option<(AlignedSubtask, Span)>,
    /// Set until the whole source has read its history, or all its input in a job that then stops.
    history: Option<History>,
    barrier: Option<Barrier>,
    /// Holds what one turn caused, until the chain has room.
    output: VecDeque<Signal>,
    watermark: Timestamp,
    status: Status,
    /// The watermark and status of this subtask's own splits, which may be ahead of those that it has emitted.
    own: (Timestamp, Status),
    downstream: Downstream,
    has_backlog: bool,
    first_load: Option<FirstLoad>,
    marked_at: Timestamp,
}

/// The indexes of the splits that rank lowest. It is not generic, so the sort is compiled once for all sources.
fn first_to_show(mut ranked: Vec<((bool, Timestamp, bool), usize)>) -> Vec<usize> {
    ranked.sort_unstable();
    ranked.into_iter().take(MOST_SPLITS_SHOWN).map(|(_, index)| index).collect()
}

/// Makes a task that reads `source` into `chain`.
pub fn add_source_task<S: Source>(
    assembly: &mut Assembly,
    source: Arc<S>,
    timing: impl Timing<S::Record>,
    chain: impl Push<S::Record>,
) {
    let context = assembly.context();
    assembly.add_task(context.clone(), SourceInput::new(source, timing, context), chain);
}

/// The properties of `source` for a plan, through which a host reaches [`Source::run_ended`].
pub fn properties_in_plan(source: &Arc<impl Source>) -> SourceProperties {
    let (properties, source) = (source.properties(), Arc::clone(source));
    properties.with_run_end(move || source.run_ended())
}

impl<S: Source, W: Timing<S::Record>> SourceInput<S, W> {
    fn new(source: Arc<S>, timing: W, context: StageContext) -> Self {
        SourceInput {
            marked_at: context.now(),
            splits: Splits::new(source, timing, &context),
            downstream: Downstream::of(&context),
            throttle: context.settings().max_rate.map(|rate| context.shared_in_job(|| Throttle::new(rate))),
            context,
            restored: Vec::new(),
            phase: Phase::Reading,
            intake: Intake::Open,
            is_draining: false,
            turn: None,
            reservation: None,
            is_throttled: false,
            alignment: None,
            history: None,
            barrier: None,
            output: [Signal::Attributes(Attributes::new(true))].into(),
            watermark: Timestamp::MIN,
            status: Status::Active,
            own: (Timestamp::MIN, Status::Active),
            has_backlog: true,
            first_load: None,
        }
    }

    /// Reads on, and returns whether there may be more to read in this step.
    fn read(&mut self, chain: &mut impl Push<S::Record>, budget: &mut Budget, moved: &mut bool) -> Result<bool> {
        if self.awaits_checkpoint() {
            return Ok(false);
        }
        let now = self.context.now();
        let allowed = self.allowance(now);
        self.is_throttled = allowed == 0;
        let turn = if self.is_throttled { None } else { self.current_turn(now)? };
        // Opening the split may have settled a start.
        let Some(mut turn) = turn.filter(|_| !self.awaits_checkpoint()) else {
            self.end_turn(now);
            return Ok(false);
        };
        let (count, stop) =
            self.splits.read((turn.split, turn.records_left.min(allowed)), chain, budget, now, &self.context)?;
        *moved |= count > 0 || matches!(stop, Stop::NextSplit | Stop::End);
        if let Some(reservation) = &mut self.reservation {
            reservation.records -= count;
        }
        turn.records_left -= count;
        self.turn = Some(turn);
        let interval = self.splits.timing().policy().map(|policy| policy.interval_or_default().as_millis());
        let is_slow = interval.is_some_and(|interval| interval > 0 && now - turn.started > interval);
        if matches!(stop, Stop::Pending | Stop::End) || turn.records_left == 0 || is_slow {
            self.end_turn(now);
        }
        Ok(true)
    }

    /// A reader that holds the barrier back is read on all the same, or the checkpoint would never come.
    fn awaits_checkpoint(&self) -> bool {
        self.context.source_start().get() != SourceStart::Safe
            && !self.is_emptying()
            && (self.barrier.is_none() || self.splits.holding_barrier().is_none())
    }

    fn is_emptying(&self) -> bool {
        !matches!(self.intake, Intake::Open)
    }

    /// A split that holds accepted records and is not dry.
    #[cold]
    fn next_to_empty(&mut self) -> Result<Option<usize>> {
        let mut holders = match std::mem::replace(&mut self.intake, Intake::Open) {
            Intake::Emptying(holders) => holders,
            _ => self.splits.stop_accepting(&self.context)?,
        };
        while holders.pop_if(|split| !self.splits.holds_accepted(*split)).is_some() {}
        let next = holders.last().copied();
        if next.is_some() {
            self.intake = Intake::Emptying(holders);
        } else if self.is_draining {
            self.end();
        }
        Ok(next.filter(|&split| !self.splits.all()[split].is_dry))
    }

    /// The records that `--max-rate` allows now.
    fn allowance(&mut self, now: Timestamp) -> usize {
        let Some(throttle) = &self.throttle else { return usize::MAX };
        self.reservation.take_if(|reservation| reservation.records == 0);
        let reservation = self.reservation.get_or_insert_with(|| throttle.reserve(now));
        if reservation.from <= now { reservation.records } else { 0 }
    }

    fn current_turn(&mut self, now: Timestamp) -> Result<Option<Turn>> {
        if self.is_emptying() {
            self.end_turn(now);
            // One record at a time, since a read beyond the last could end the split and fire windows.
            return Ok(self.next_to_empty()?.map(|split| Turn { split, records_left: 1, started: now }));
        }
        if let Some(split) = self.barrier.and_then(|_| self.splits.holding_barrier()) {
            self.end_turn(now);
            return Ok((!self.splits.all()[split].is_dry).then_some(Turn { split, records_left: 1, started: now }));
        }
        if self.turn.is_some() {
            return Ok(self.turn);
        }
        if self.splits.discover(&self.context)? {
            self.publish_progress();
        }
        let limit = self.alignment.as_ref().map(|(group, drift)| group.slowest().saturating_add(drift.as_millis()));
        let Some(split) = self.splits.next_turn(limit.unwrap_or(Timestamp::MAX), &self.context)? else {
            return Ok(None);
        };
        let batch = self.context.settings().batch_records;
        let is_probe =
            self.splits.all()[split].activity == Activity::Unread && (self.splits.are_several() || limit.is_some());
        Ok(Some(Turn {
            split,
            records_left: if is_probe { batch.min(FIRST_TURN_RECORDS) } else { batch },
            started: now,
        }))
    }

    fn end_turn(&mut self, now: Timestamp) {
        if let Some(turn) = self.turn.take() {
            self.splits.end_turn(turn.split, now);
        }
        self.publish_progress();
    }

    fn publish_progress(&mut self) {
        if self.phase != Phase::Reading {
            return;
        }
        if self.history.is_some() && self.is_held_by_history() {
            return;
        }
        let Some(own) = self.splits.progress() else { return self.end() };
        self.note_own(own);
        if let Some((watermark, status)) = self.progress_to_emit(own) {
            self.publish(watermark, status);
        }
        if self.has_backlog
            && self.splits.has_caught_up()
            && !self.first_load.as_mut().is_some_and(|load| load.goes_on(self.splits.all(), &self.context))
        {
            (self.has_backlog, self.first_load) = (false, None);
            self.output.push_back(Signal::Attributes(Attributes::new(false)));
        }
    }

    /// Publishes the progress of the history, and returns false once the other splits may be read.
    #[cold]
    fn is_held_by_history(&mut self) -> bool {
        let (unread, highest) = (self.splits.watermark_of_readable(), self.splits.highest_watermark());
        let Some(history) = &self.history else { return false };
        let progress = history.report(unread, highest.unwrap_or(Timestamp::MIN));
        let (HistoryProgress::Reading(watermark) | HistoryProgress::Ended(watermark)) = progress;
        self.note_own((watermark, if unread.is_some() { Status::Active } else { Status::Idle }));
        self.publish(watermark, Status::Active);
        if progress == HistoryProgress::Reading(watermark) {
            // The next change of the listing waits until every subtask has reported on the last.
            if let Some(member) = self.splits.member() {
                member.report((watermark, Status::Active));
            }
            return true;
        }
        self.history = None;
        if self.context.settings().ends_with_savepoint {
            self.phase = Phase::Stopping;
            self.context.reports().send(Report::HistoryEnded);
            return true;
        }
        self.splits.end_history(watermark);
        self.context.waker().wake_by_ref();
        false
    }

    fn note_own(&mut self, (watermark, status): (Timestamp, Status)) {
        self.own = (self.own.0.max(watermark), status);
        if let Some((group, _)) = &self.alignment {
            group.publish(if status == Status::Active { watermark } else { Timestamp::MAX });
        }
    }

    /// The subtasks of a source that discovers splits all emit the watermark of the slowest.
    ///
    /// A valve does not wait for an idle channel, so records that follow idleness can be overtaken by the watermarks of
    /// other channels. These subtasks therefore turn idle only together, and only if that frees another source.
    fn progress_to_emit(&self, own: (Timestamp, Status)) -> Option<(Timestamp, Status)> {
        let Some(member) = self.splits.member() else { return Some(own) };
        if self.splits.timing().policy().is_none() || self.downstream.assigns_timestamps {
            member.report((Timestamp::MIN, Status::Idle));
            return Some(own);
        }
        let may_idle = self.downstream.meets_another_source || self.context.subtask().count == 1;
        match member.report(own) {
            Some((watermark, status)) => Some((watermark, if may_idle { status } else { Status::Active })),
            None => (own.1 == Status::Active).then_some((self.watermark, Status::Active)),
        }
    }

    /// A valve ignores the watermarks of an idle channel, so one goes after "active" and before "idle".
    fn publish(&mut self, watermark: Timestamp, status: Status) {
        if watermark > self.watermark {
            self.set_status(Status::Active);
            self.watermark = watermark;
            self.output.push_back(Signal::Watermark(watermark));
        }
        self.set_status(status);
    }

    fn set_status(&mut self, status: Status) {
        if std::mem::replace(&mut self.status, status) != status {
            self.output.push_back(Signal::Status(status));
        }
    }

    fn end(&mut self) {
        if matches!(self.phase, Phase::Reading | Phase::Stopping) {
            self.phase = Phase::Ending;
            self.output.push_back(Signal::Ending);
            self.splits.member().inspect(|member| member.leave());
            self.note_own((Timestamp::MAX, Status::Active));
            self.publish(Timestamp::MAX, Status::Active);
            self.output.push_back(Signal::EndOfData);
        }
    }

    /// Every window of a finished job has fired, so nothing can be read after its last checkpoint.
    fn require_unfinished(&self) -> Result {
        if self.splits.properties.bounded || !self.context.run_mode().is_end_requested {
            return Ok(());
        }
        let cause = "--restore names the last checkpoint of a finished job, after which this source would read nothing\n\
                     help: restore a savepoint from before the end, or start afresh without --restore";
        Err(Permanent(cause.into()).into())
    }

    fn next_marker(&self) -> Option<Timestamp> {
        Some(self.marked_at.saturating_add(self.context.settings().latency_interval?.as_millis()))
    }
}

impl<S: Source, W: Timing<S::Record>> Lifecycle for SourceInput<S, W> {
    fn restore(&mut self, saved: &Saved) -> Result {
        let own = |split: SavedSplit<_>| Some(SavedSplit { id: self.splits.assigner.own_name(split.id)?, ..split });
        let all = Vec::from_iter(saved.all::<Vec<SavedSplit<Position<S>>>>()?.into_iter().flatten());
        note_restored_watermarks(
            &mut all.iter().map(|split| split.watermark),
            self.splits.timing().policy(),
            &self.context,
        );
        self.restored = all.into_iter().filter_map(own).collect();
        self.require_unfinished()?;
        if self.context.run_mode().is_finished {
            return Ok(());
        }
        // The input of a source that cannot replay is new in each run, although the run before has seen its end.
        if !self.splits.can_replay() && !self.splits.properties.bounded {
            let Splits { source, properties, .. } = &self.splits;
            let has_marks = self.restored.iter().any(|split| source.is_history(&split.id));
            for split in &mut self.restored {
                // With no marks, the checkpoint is of a job that read the history alone.
                split.has_ended &= properties.has_history && (!has_marks || source.is_history(&split.id));
            }
        }
        let Splits { source, assigner, .. } = &self.splits;
        Relocation::run(&**source, &self.restored, assigner, &self.context)
    }

    fn open(&mut self) -> Result {
        self.require_unfinished()?;
        let mut is_new = self.restored.is_empty();
        if let Some(relocated) = self.context.subscribe::<Relocation>().result()? {
            self.restored = relocated;
        }
        if self.splits.properties.has_history {
            is_new = self.restored.iter().all(|split| self.splits.source.is_history(&split.id));
        }
        let is_unsure = is_new && self.downstream.is_loaded_first && !self.splits.properties.reports_backlog;
        self.first_load = is_unsure.then(FirstLoad::default);
        let starts = self.splits.source.begin(is_new, &self.context)?;
        if is_new {
            let pinned = |(id, position)| SavedSplit { position: Some(position), ..SavedSplit::unread(id) };
            let saved = HashSet::<_>::from_iter(self.restored.iter().map(|split| split.id.clone()));
            self.restored.extend(starts.into_iter().filter(|(id, _)| !saved.contains(id)).map(pinned));
        }
        self.splits.assign(std::mem::take(&mut self.restored), &self.context)?;
        let alignment = self.splits.timing().policy().and_then(|policy| policy.alignment.as_ref());
        self.alignment = alignment.map(|(name, drift)| (AlignedSubtask::join(name, &self.context), *drift));
        if self.splits.properties.has_history || self.context.settings().ends_with_savepoint {
            // It may report only once the other subtasks have joined, as they have by its first turn.
            self.history = Some(History::join(&self.context));
        } else {
            self.publish_progress();
        }
        Ok(())
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result {
        if let Some(turn) = self.turn {
            self.splits.update_watermark(turn.split, self.context.now());
        }
        if self.context.source_start().get() == SourceStart::Unsaved {
            self.context.source_start().set(SourceStart::SavedFrom(snapshot.barrier().id));
        }
        self.splits.source.checkpoint_taken(snapshot.barrier().id, &self.context);
        self.splits.save(snapshot)
    }

    fn checkpoint_completed(&mut self, id: CheckpointId) -> Result {
        if matches!(self.context.source_start().get(), SourceStart::SavedFrom(first) if first <= id) {
            self.context.source_start().set(SourceStart::Safe);
        }
        self.splits.source.checkpoint_completed(id, &self.context);
        Ok(())
    }

    fn checkpoint_aborted(&mut self, _: CheckpointId) -> Result {
        if self.awaits_checkpoint() {
            self.context.request_checkpoint();
        }
        Ok(())
    }

    fn close(&mut self) -> Result {
        self.splits.close();
        Ok(())
    }

    fn stats(&self) -> StageStats {
        let mut stats = StageStats::default();
        stats.future_records = self.splits.all().iter().map(|split| split.timing.future_records()).sum();
        stats
    }

    fn measure(&self) -> Measurement {
        let all = self.splits.all();
        let mut reading = Measurement::from(self.stats());
        reading.origin = self.splits.timing().policy().map(|_| {
            let mut live = Vec::new();
            for (index, split) in all.iter().enumerate().filter(|(_, split)| split.activity != Activity::Ended) {
                live.push(((split.is_idle(), split.watermark, split.activity == Activity::Flowing), index));
            }
            let mut origin = TimeOrigin::new(self.own.0, self.own.1 == Status::Idle);
            origin.highest = self.splits.highest_watermark().and_then(TimeOrigin::finite);
            origin.splits = first_to_show(live).into_iter().map(|index| all[index].metrics()).collect();
            origin
        });
        reading.records_behind = all.iter().filter_map(|split| split.lag()).reduce(u64::saturating_add);
        reading
    }
}

impl<S: Source, W: Timing<S::Record>> InputControl for SourceInput<S, W> {
    fn trigger(&mut self, barrier: Barrier) {
        self.barrier = Some(barrier);
        if barrier.is_last && !self.splits.can_replay() && self.phase != Phase::Stopping {
            self.intake = Intake::Closing;
        }
    }

    fn barrier_due(&self) -> Option<Barrier> {
        self.barrier.filter(|_| match self.phase {
            Phase::Reading => !self.is_emptying() && self.splits.holding_barrier().is_none(),
            // The savepoint is to hold the last watermark of the history.
            Phase::Stopping => self.output.is_empty(),
            Phase::Ending | Phase::Ended => true,
        })
    }

    fn settle(&mut self, id: CheckpointId) {
        self.barrier.take_if(|barrier| barrier.id <= id);
    }

    fn drain(&mut self) {
        if self.splits.can_replay() || self.phase == Phase::Stopping {
            self.end();
        } else {
            (self.intake, self.is_draining) = (Intake::Closing, true);
        }
    }

    fn next_alarm(&self, is_pumped: bool) -> Option<Timestamp> {
        if !is_pumped || self.phase != Phase::Reading || self.awaits_checkpoint() {
            return None;
        }
        let now = self.context.now();
        // While the rate limit holds, no split is asked, so only the end of the wait counts.
        let waiting = self.reservation.filter(|_| self.is_throttled);
        let for_splits = || {
            // No split is looked for while a barrier waits for a reader.
            let discovery = self.splits.next_discovery().filter(|_| self.barrier.is_none());
            let first_load = self.first_load.as_ref().and_then(|load| load.next_alarm(now));
            earliest(earliest(self.splits.next_alarm(now), discovery), first_load)
        };
        earliest(waiting.map(|reservation| reservation.from - 1).or_else(for_splits), self.next_marker())
    }

    fn has_ended(&self) -> bool {
        self.phase == Phase::Ended
    }
}

impl<S: Source, W: Timing<S::Record>, C: Push<S::Record>> TaskInput<S::Record, C> for SourceInput<S, W> {
    fn pump(&mut self, chain: &mut C) -> Result<bool> {
        let mut budget = self.context.budget();
        let (mut moved, mut may_read) = (false, true);
        self.splits.begin_step(&self.context);
        if self.phase == Phase::Reading
            && chain.has_room()
            && self.next_marker().is_some_and(|at| at < self.context.now())
        {
            self.marked_at = self.context.now();
            chain.signal(Signal::Latency(LatencyMarker::new(self.marked_at)));
        }
        while chain.has_room() {
            if let Some(signal) = self.output.pop_front() {
                if signal == Signal::EndOfData {
                    self.phase = Phase::Ended;
                }
                self.context.meter().note(signal, self.context.clock());
                chain.signal(signal);
                moved = true;
            } else if may_read && self.phase == Phase::Reading && self.barrier_due().is_none() && !budget.is_spent() {
                may_read = self.read(chain, &mut budget, &mut moved)?;
            } else {
                break;
            }
        }
        // The reader that held the barrier back may have let go without giving a record.
        Ok(moved || self.barrier_due().is_some())
    }
}
