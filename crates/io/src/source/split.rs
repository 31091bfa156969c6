//! One split of a source, as the subtask that reads it sees it: its reader, its position and its watermark.
//!
//! It belongs to the source task's thread. [`Split::read`] is where records enter a job: it takes them from the
//! reader, gives each its timestamp, and pushes them into the chain. Each split has its own watermark, because
//! splits are in order only within themselves.

use super::assignment::Work;
use super::ranking::Extremes;
use super::sequence::Sequence;
use super::{Read, SplitId, SplitReader, Timing};
use millstream_core::metrics::{SplitMetrics, SplitState};
use millstream_core::progress::Share;
use millstream_core::time::earliest;
use millstream_core::{Result, Stamp, Timestamp};
use millstream_runtime::Budget;
use millstream_runtime::chain::{Push, Run};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

/// A split as a checkpoint holds it; see [`Source::relocate`](super::Source::relocate).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound(serialize = "Position: Serialize", deserialize = "Position: Deserialize<'de>"))]
#[non_exhaustive]
pub struct SavedSplit<Position> {
    /// Its name.
    pub id: SplitId,
    /// The reader's position. It is `None` if the split has not been opened or has ended.
    #[serde(with = "as_list")]
    pub position: Option<Position>,
    /// How far its event time had got.
    pub watermark: Timestamp,
    /// Whether it had been read to its end.
    pub has_ended: bool,
}

impl<Position> SavedSplit<Position> {
    /// A split that has not been opened.
    pub fn unread(id: SplitId) -> Self {
        SavedSplit { id, position: None, watermark: Timestamp::MIN, has_ended: false }
    }

    /// The same split at another position.
    pub fn at<Other>(&self, position: Option<Other>) -> SavedSplit<Other> {
        SavedSplit { id: self.id.clone(), position, watermark: self.watermark, has_ended: self.has_ended }
    }
}

/// Checkpoints hold a position as a list of none or one.
mod as_list {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<T: Serialize, S: Serializer>(position: &Option<T>, serializer: S) -> Result<S::Ok, S::Error> {
        position.as_slice().serialize(serializer)
    }

    pub fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
        Ok(Vec::deserialize(deserializer)?.pop())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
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
    /// The split has ended, and the next of its sequence has taken its place.
    NextSplit,
    End,
}

/// A single split, or the one that the subtask has got to in a sequence.
pub(super) struct Split<R: SplitReader, W> {
    pub id: SplitId,
    pub reader: Option<R>,
    /// Where a split with no reader goes on.
    pub position: Option<R::Position>,
    pub timing: W,
    pub watermark: Timestamp,
    pub activity: Activity,
    /// It was found empty, and is not asked again until the next step or the end of its rest.
    pub is_dry: bool,
    /// If it is dry, it stays so until the clock is past this time.
    pub rests_through: Option<Timestamp>,
    /// When it was last found empty, its reader had nothing more to fetch.
    was_current: bool,
    /// It is too far ahead of its alignment group.
    pub is_paused: bool,
    /// When last asked, its reader could be dropped and opened again.
    pub is_closable: bool,
    /// The number of its last turn.
    pub last_turn: u64,
    /// The last listing did not have it.
    pub is_unlisted: bool,
    /// It has given a record in this attempt.
    pub has_given: bool,
    /// Its reader has said in this attempt that it was behind.
    pub was_behind: bool,
    size: u64,
    size_read: u64,
    pub sequence: Option<Box<Sequence<R::Position>>>,
    /// The subtask has claimed no split of the sequence, whose name is `id`. It only holds time back for them.
    pub awaits_claim: bool,
    /// It waits for the end of the source's history, and holds no time back until then.
    pub is_deferred: bool,
}

impl<R: SplitReader, W: Timing<R::Record>> Split<R, W> {
    pub fn new(work: Work<R::Position>, timing: W, is_deferred: bool) -> Self {
        let (SavedSplit { id, position, watermark, .. }, size, sequence) = match work {
            Work::Split { split, size } => (split, size, None),
            Work::Sequence { name, sequence, .. } => (SavedSplit::unread(name), 0, Some(Box::new(sequence))),
        };
        Split {
            id,
            reader: None,
            position,
            timing,
            watermark: sequence.as_ref().and_then(|sequence| sequence.next_watermark()).unwrap_or(watermark),
            activity: Activity::Unread,
            is_dry: false,
            rests_through: None,
            was_current: false,
            is_paused: false,
            is_closable: false,
            last_turn: 0,
            is_unlisted: false,
            has_given: false,
            was_behind: false,
            size,
            size_read: 0,
            awaits_claim: sequence.is_some(),
            is_deferred,
            sequence,
        }
    }

    /// How it ranks among the splits of its subtask, where it has `index`.
    #[inline]
    pub fn extremes(&self, index: usize) -> Extremes {
        let Split { watermark, last_turn, is_dry, is_paused, .. } = *self;
        if self.is_deferred {
            return Extremes { has_backlog: true, ..Extremes::default() };
        }
        if self.activity == Activity::Ended {
            return Extremes { highest: Some(watermark), ..Extremes::default() };
        }
        let is_readable = !is_dry && !is_paused;
        Extremes {
            furthest_behind: is_readable.then_some(Reverse((watermark, last_turn, index))),
            longest_waiting: is_readable.then_some(Reverse((last_turn, index))),
            highest_unpaused: (!is_paused).then_some((watermark, index)),
            lowest_paused: is_paused.then_some(Reverse((watermark, index))),
            // A dry reader stays, because it is what will wake the worker.
            highest_closable: (self.is_closable && !is_dry).then_some((watermark, index)),
            lowest_active: (!self.is_idle()).then_some(Reverse(watermark)),
            highest_live: Some(watermark),
            highest: Some(watermark),
            has_backlog: !(is_dry && self.was_current),
        }
    }

    /// Claims a first split of the sequence and returns true, unless the other subtasks have moved its watermark or
    /// have left no split. It then ranks differently.
    #[cold]
    pub fn join_sequence(&mut self) -> bool {
        match self.sequence.as_ref().and_then(|sequence| sequence.next_watermark()) {
            Some(watermark) if watermark > self.watermark => self.watermark = watermark,
            _ if self.claim_next().is_some() => return true,
            _ => self.activity = Activity::Ended,
        }
        false
    }

    /// Becomes the next split of the sequence, if one is left, and returns the name that it had.
    pub fn claim_next(&mut self) -> Option<SplitId> {
        let next = self.sequence.as_mut()?.claim()?;
        self.watermark = self.watermark.max(next.split.watermark);
        // Only a split whose place in time is unknown needs a short first turn.
        if !std::mem::take(&mut self.awaits_claim) || self.watermark > Timestamp::MIN {
            self.activity = Activity::Flowing;
        }
        (self.position, self.size, self.size_read) = (next.split.position, next.size, 0);
        Some(std::mem::replace(&mut self.id, next.split.id))
    }

    /// The time for which a split is paused does not count as silence.
    pub fn pause(&mut self) {
        self.is_paused = true;
        if matches!(self.activity, Activity::Quiet { is_idle: false, .. }) {
            self.activity = Activity::Flowing;
        }
    }

    pub fn note_whether_closable(&mut self) {
        self.is_closable =
            self.reader.as_ref().is_some_and(|reader| reader.can_checkpoint() && reader.reopens_cheaply());
    }

    #[inline]
    pub fn count_progress(&mut self, progress: &mut Share) {
        let read =
            if self.activity == Activity::Ended { self.size } else { self.reader.as_ref().map_or(0, R::size_read) };
        let more = read.min(self.size).saturating_sub(self.size_read);
        if more > 0 {
            self.size_read += more;
            progress.add(more, 0);
        }
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.activity, Activity::Quiet { is_idle: true, .. })
    }

    pub fn is_absent(&self) -> bool {
        self.reader.as_ref().is_some_and(R::is_absent)
    }

    pub fn is_fetching(&self) -> bool {
        self.reader.as_ref().is_some_and(R::is_fetching)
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
        SplitMetrics::new(self.id.to_string(), self.watermark, state, self.lag())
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
            budget.push_run(SplitRun { reader, timing: &mut self.timing, limit: slice, outcome: &mut outcome }, chain);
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
            (self.activity, self.has_given) = (Activity::Flowing, true);
        }
        match stop {
            Stop::Interrupted | Stop::NextSplit => {}
            Stop::Pending => {
                self.note_empty(now);
                let rest = self.reader.as_ref().and_then(R::quiet_until).map(|until| until.saturating_sub(1));
                self.rests_through = rest.and_then(|_| earliest(rest, self.next_alarm(now)));
            }
            Stop::End => self.activity = Activity::Ended,
        }
        Ok((count, stop))
    }

    pub fn update_watermark(&mut self, now: Timestamp) {
        self.watermark = self.watermark.max(self.timing.watermark(now));
        if let Some(sequence) = &self.sequence {
            sequence.publish(self.watermark);
        }
    }

    /// A split turns idle only here, on being found empty, so that back-pressure cannot make it look idle.
    fn note_empty(&mut self, now: Timestamp) {
        self.is_dry = true;
        self.update_watermark(now);
        if self.is_fetching() {
            (self.was_current, self.was_behind) = (false, true);
            return;
        }
        self.was_current = !self.reader.as_ref().is_some_and(R::is_behind);
        if !self.was_current {
            (self.activity, self.was_behind) = (Activity::Flowing, true);
            return;
        }
        let (since, from) = match self.activity {
            Activity::Quiet { since, from, .. } => (since, from),
            _ => (now, self.watermark),
        };
        let has_lasted = |span: Option<millstream_core::Span>| span.is_some_and(|span| now - since > span.as_millis());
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
        let after = |span: millstream_core::Span| since.saturating_add(span.as_millis());
        let tick = now.saturating_add(policy.interval_or_default().as_millis());
        let advance = policy.advance_after.filter(|_| from > Timestamp::MIN).map(after);
        let advance = advance.map(|start| if start < now { tick } else { start });
        let poll = policy.interval.filter(|interval| interval.as_millis() > 0).map(|_| tick);
        earliest(earliest(advance, poll), policy.idle_after.filter(|_| !is_idle).map(after))
    }
}

/// Up to `limit` records of a split.
struct SplitRun<'a, R, W> {
    reader: &'a mut R,
    timing: &'a mut W,
    limit: usize,
    outcome: &'a mut Result<(usize, Read<()>)>,
}

impl<R: SplitReader, W: Timing<R::Record>> Run<R::Record> for SplitRun<'_, R, W> {
    #[inline(always)]
    fn feed(self, take: impl FnMut(R::Record, Stamp) -> bool) -> usize {
        *self.outcome = self.timing.read_stamped(self.reader, self.limit, take);
        self.outcome.as_ref().map_or(0, |(count, _)| *count)
    }
}
