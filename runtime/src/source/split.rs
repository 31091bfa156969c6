//! One split of a source: its reader, its watermark, and how long it has been quiet.

use super::{Read, SplitId, SplitReader, Timing};
use crate::chain::{Push, Run, earliest};
use crate::metrics::{SplitMetrics, SplitState, TimeOrigin};
use crate::{Budget, Result, Stamp, Timestamp};
use serde::{Deserialize, Serialize};

/// A split as a checkpoint holds it.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedSplit<Position> {
    pub id: SplitId,
    /// Empty if the split has not been opened or has ended.
    pub position: Vec<Position>,
    pub watermark: Timestamp,
    pub has_ended: bool,
}

impl<Position> SavedSplit<Position> {
    pub fn unread(id: SplitId) -> Self {
        SavedSplit { id, position: Vec::new(), watermark: Timestamp::MIN, has_ended: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Activity {
    /// It has not had a turn in this attempt.
    Unread,
    /// Its last read gave a record.
    Flowing,
    /// Every read since `since` has found nothing. Its watermark then was `from`.
    Quiet {
        since: Timestamp,
        from: Timestamp,
        is_idle: bool,
    },
    Ended,
}

/// Why a run of reads stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    /// The limit, the budget or the room in the chain ran out.
    Interrupted,
    Pending,
    End,
}

pub(super) struct Split<R: SplitReader, W> {
    pub id: SplitId,
    pub reader: Option<R>,
    /// Where a split with no reader goes on.
    pub position: Option<R::Position>,
    pub timing: W,
    pub watermark: Timestamp,
    pub activity: Activity,
    /// It was found empty in the current step, and is not asked again until the next.
    pub is_dry: bool,
    /// The number of its last turn.
    pub last_turn: u64,
    /// The listings in a row that have not had it.
    pub unlisted: u32,
    pub size: u64,
    pub size_read: u64,
}

impl<R: SplitReader, W: Timing<R::Record>> Split<R, W> {
    pub fn new(saved: SavedSplit<R::Position>, timing: W) -> Self {
        let SavedSplit { id, mut position, watermark, has_ended } = saved;
        let activity = if has_ended { Activity::Ended } else { Activity::Unread };
        Split {
            id,
            reader: None,
            position: position.pop(),
            timing,
            watermark,
            activity,
            is_dry: false,
            last_turn: 0,
            unlisted: 0,
            size: 0,
            size_read: 0,
        }
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.activity, Activity::Quiet { is_idle: true, .. })
    }

    pub fn is_absent(&self) -> bool {
        self.reader.as_ref().is_some_and(R::is_absent)
    }

    pub fn lag(&self) -> Option<u64> {
        self.reader.as_ref()?.lag()
    }

    pub fn metrics(&self) -> SplitMetrics {
        let state = match self.activity {
            Activity::Unread => SplitState::Unread,
            Activity::Flowing | Activity::Ended => SplitState::Flowing,
            Activity::Quiet { since, is_idle: false, .. } => SplitState::Silent(since),
            Activity::Quiet { since, is_idle: true, .. } => SplitState::Idle(since),
        };
        let watermark = TimeOrigin::finite(self.watermark);
        SplitMetrics { id: self.id.0.clone(), watermark, state, records_behind: self.lag() }
    }

    /// Reads at most `limit` records into `chain`, and returns how many.
    pub fn read(
        &mut self,
        limit: usize,
        chain: &mut impl Push<R::Record>,
        budget: &mut Budget,
        now: Timestamp,
    ) -> Result<(usize, Stop)> {
        let Some(reader) = &mut self.reader else { return Ok((0, Stop::End)) };
        self.timing.set_clock(now);
        let (mut count, mut stop) = (0, Stop::Interrupted);
        while stop == Stop::Interrupted
            && chain.has_room()
            && let slice @ 1.. = budget.take(limit - count)
        {
            let mut outcome = Ok((0, Read::Record(())));
            budget.push_run(Reading { reader, timing: &mut self.timing, limit: slice, outcome: &mut outcome }, chain);
            let (read, last) = outcome?;
            stop = match last {
                Read::Record(()) => Stop::Interrupted,
                Read::Pending => Stop::Pending,
                Read::End => Stop::End,
            };
            count += read;
            budget.give_back(slice - read);
        }
        if count > 0 {
            self.activity = Activity::Flowing;
        }
        match stop {
            Stop::Interrupted => {}
            Stop::Pending => self.note_empty(now),
            Stop::End => (self.activity, self.reader) = (Activity::Ended, None),
        }
        Ok((count, stop))
    }

    pub fn update_watermark(&mut self, now: Timestamp) {
        self.watermark = self.watermark.max(self.timing.watermark(now));
    }

    /// A split turns idle only here, on being found empty, so that back-pressure cannot make it look idle.
    fn note_empty(&mut self, now: Timestamp) {
        self.is_dry = true;
        self.update_watermark(now);
        if self.reader.as_ref().is_some_and(R::is_behind) {
            self.activity = Activity::Flowing;
            return;
        }
        let (since, from) = match self.activity {
            Activity::Quiet { since, from, .. } => (since, from),
            _ => (now, self.watermark),
        };
        let has_lasted = |span: Option<crate::Span>| span.is_some_and(|span| now - since > span.as_millis());
        let (idle_after, advance_after) =
            self.timing.policy().map_or((None, None), |p| (p.idle_after, p.advance_after));
        if has_lasted(advance_after) && from > Timestamp::MIN {
            self.watermark = self.watermark.max(from.saturating_add(now - since));
        }
        self.activity = Activity::Quiet { since, from, is_idle: has_lasted(idle_after) || self.is_absent() };
    }

    /// When a dry split must be asked again although nothing wakes it.
    pub fn next_alarm(&self, now: Timestamp) -> Option<Timestamp> {
        let (Activity::Quiet { since, from, is_idle }, true) = (self.activity, self.is_dry) else { return None };
        let policy = self.timing.policy()?;
        let after = |span: crate::Span| since.saturating_add(span.as_millis());
        let tick = now.saturating_add(policy.interval_or_default().as_millis());
        let advance = policy.advance_after.filter(|_| from > Timestamp::MIN).map(after);
        let advance = advance.map(|start| if start < now { tick } else { start });
        let poll = policy.interval.filter(|interval| interval.as_millis() > 0).map(|_| tick);
        earliest(earliest(advance, poll), policy.idle_after.filter(|_| !is_idle).map(after))
    }
}

/// Up to `limit` records of a split.
struct Reading<'a, R, W> {
    reader: &'a mut R,
    timing: &'a mut W,
    limit: usize,
    outcome: &'a mut Result<(usize, Read<()>)>,
}

impl<R: SplitReader, W: Timing<R::Record>> Run<R::Record> for Reading<'_, R, W> {
    #[inline(always)]
    fn feed(self, take: impl FnMut(R::Record, Stamp) -> bool) -> usize {
        *self.outcome = self.timing.read_stamped(self.reader, self.limit, take);
        self.outcome.as_ref().map_or(0, |(count, _)| *count)
    }
}
