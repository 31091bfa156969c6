//! The splits of one source subtask: which to read next, and how far event time has got over all of them.
//!
//! A turn costs a logarithm of the number of splits. A step also asks each split that was dry in the step before,
//! unless its reader rests.

use super::assigner::SplitAssigner;
use super::assignment::{Assignment, Finished};
use super::discovery::Discovery;
use super::group::GroupMember;
use super::known::Change;
use super::open_splits::OpenSplits;
use super::ranking::Ranking;
use super::split::{Activity, SavedSplit, Split, Stop};
use super::{Source, SplitId, SplitReader, Timing, assignment};
use millstream_core::plan::SourceProperties;
use millstream_core::progress::Share;
use millstream_core::{Result, Status, Timestamp};
use millstream_runtime::chain::Push;
use millstream_runtime::snapshot::Snapshot;
use millstream_runtime::{Budget, StageContext};
use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::sync::Arc;

/// Readers that a subtask keeps open, if the source can open them again.
const MOST_OPEN_READERS: usize = 64;
/// One turn in this many goes to the split that has waited longest, so that an endless split whose time stands still
/// cannot starve the others.
const FAIR_TURN_EVERY: u64 = 8;

pub(super) type Position<S> = <<S as Source>::Reader as SplitReader>::Position;

pub(super) struct Splits<S: Source, W> {
    pub source: Arc<S>,
    pub properties: SourceProperties,
    pub assigner: SplitAssigner,
    /// The splits that are not history are deferred.
    is_in_history: bool,
    timing: W,
    all: Vec<Split<S::Reader, W>>,
    /// The splits that had ended before this attempt, and those that a sequence has left behind.
    finished: Vec<Finished>,
    highest_finished: Option<Timestamp>,
    /// Invariant: it is true of every split in `all` but the one whose turn it is.
    ranking: Ranking,
    open: OpenSplits,
    /// The indexes of the splits that are dry until the next step.
    dry: Vec<usize>,
    /// Those of the other dry splits, by the end of their rest.
    resting: BinaryHeap<Reverse<(Timestamp, usize)>>,
    /// The split whose records are on their way, and which has the next turn.
    awaited: Option<usize>,
    /// The split that last held a barrier back, which is asked first.
    last_holder: Cell<usize>,
    turns: u64,
    discovery: Option<Discovery>,
    /// While splits that have left the listing are read on, when to look whether they are absent.
    next_pruning: Option<Timestamp>,
    progress: Share,
}

impl<S: Source, W: Timing<S::Record>> Splits<S, W> {
    pub fn new(source: Arc<S>, timing: W, context: &StageContext) -> Self {
        let properties = source.properties();
        Splits {
            discovery: None,
            next_pruning: None,
            progress: Share::new(context.settings().progress.clone()),
            assigner: SplitAssigner::new(properties.placement, context),
            is_in_history: properties.has_history,
            properties,
            source,
            timing,
            all: Vec::new(),
            finished: Vec::new(),
            highest_finished: None,
            ranking: Ranking::new(0, |_| Default::default()),
            open: OpenSplits::default(),
            dry: Vec::new(),
            resting: BinaryHeap::new(),
            awaited: None,
            last_holder: Cell::new(0),
            turns: 0,
        }
    }

    pub fn timing(&self) -> &W {
        &self.timing
    }

    pub fn all(&self) -> &[Split<S::Reader, W>] {
        &self.all
    }

    pub fn are_several(&self) -> bool {
        self.all.len() + self.finished.len() > 1
    }

    /// Takes this subtask's share of the source's splits, each where `saved` left it.
    pub fn assign(&mut self, mut saved: Vec<SavedSplit<Position<S>>>, context: &StageContext) -> Result {
        self.discovery = self.properties.discovery.map(|interval| Discovery::join(interval, &self.assigner, context));
        let Some(share) = self.assigner.share else {
            for discovery in self.discovery.take().iter() {
                discovery.member.leave();
            }
            return Ok(());
        };
        if let Some(discovery) = &mut self.discovery {
            let first = discovery.start(&*self.source, saved.iter().map(|split| &split.id), context)?;
            let listing = Vec::from_iter(first.appeared.iter().filter(|id| self.is_home_of(id)).cloned());
            saved.retain(|split| self.is_home_of(&split.id));
            self.add(assignment::take_up(&*self.source, &listing, saved, context));
            let listed = HashSet::<_>::from_iter(&listing);
            self.all
                .iter_mut()
                .for_each(|split| split.is_unlisted = !split.awaits_claim && !listed.contains(&split.id));
            self.next_pruning = Some(context.now());
        } else {
            let assigned =
                assignment::assign(&*self.source, saved, (&self.assigner, share), &mut self.progress, context)?;
            self.add(assigned);
        }
        Ok(())
    }

    /// Adds splits, and indexes all anew.
    fn add(&mut self, Assignment { work, finished }: Assignment<Position<S>>) {
        for work in work {
            let is_deferred = self.is_in_history && !self.source.is_history(work.first_split());
            self.all.push(Split::new(work, self.timing.clone(), is_deferred));
        }
        self.finished.extend(finished);
        self.highest_finished = self.finished.iter().map(|split| split.watermark).max().max(self.highest_finished);
        self.open.clear();
        self.dry.clear();
        self.resting.clear();
        self.awaited = None;
        for index in 0..self.all.len() {
            if self.all[index].reader.is_some() {
                self.open.insert(index);
            }
            self.note_if_dry(index);
        }
        if self.may_close_readers() {
            for index in self.open.iter() {
                self.all[index].note_whether_closable();
            }
        }
        self.ranking = Ranking::new(self.all.len(), |index| self.all[index].extremes(index));
    }

    /// The watermark of the splits that can be read now, unless all have ended.
    pub fn watermark_of_readable(&self) -> Option<Timestamp> {
        let overall = self.ranking.overall();
        overall.lowest_active.map(|Reverse(slowest)| slowest).or(overall.highest_live)
    }

    /// Lets the deferred splits be read, from the watermark at which the history has ended.
    pub fn end_history(&mut self, watermark: Timestamp) {
        for split in self.all.iter_mut().filter(|split| split.is_deferred) {
            (split.is_deferred, split.watermark) = (false, split.watermark.max(watermark));
        }
        (self.is_in_history, self.highest_finished) = (false, self.highest_finished.max(Some(watermark)));
        self.add(Assignment { work: Vec::new(), finished: Vec::new() });
    }

    /// Whether the splits that can be read now end.
    fn splits_end(&self) -> bool {
        self.properties.splits_end || self.is_in_history
    }

    /// Makes the watermark of the split whose turn it is cover the records so far.
    pub fn update_watermark(&mut self, index: usize, now: Timestamp) {
        self.all[index].update_watermark(now);
    }

    fn note_if_dry(&mut self, index: usize) {
        match self.all[index] {
            Split { is_dry: false, .. } => {}
            Split { rests_through: Some(time), .. } => self.resting.push(Reverse((time, index))),
            _ => self.dry.push(index),
        }
    }

    #[inline]
    fn rank(&mut self, index: usize) {
        self.ranking.update(index, |index| self.all[index].extremes(index));
    }

    fn is_home_of(&self, split: &SplitId) -> bool {
        self.assigner.share.is_some_and(|share| self.source.home_of(split) % share.count as u64 == share.index as u64)
    }

    /// This subtask among those of a source that discovers splits.
    pub fn member(&self) -> Option<&GroupMember> {
        self.discovery.as_ref().map(|discovery| &discovery.member)
    }

    /// Takes the splits that have appeared, and returns whether anything may have changed. It may renumber the splits.
    pub fn discover(&mut self, context: &StageContext) -> Result<bool> {
        let Some(discovery) = &mut self.discovery else { return Ok(false) };
        let is_pruning_due = self.next_pruning.is_some_and(|time| time <= context.now());
        let Some(change) = discovery.poll(&self.source, context)?.or_else(|| is_pruning_due.then(Arc::default)) else {
            return Ok(false);
        };
        let next_pruning = context.now().saturating_add(discovery.interval.as_millis().max(1));
        self.adopt(&change, context);
        let is_read_on = |split: &Split<_, _>| split.is_unlisted && split.activity != Activity::Ended;
        self.next_pruning = self.all.iter().any(is_read_on).then_some(next_pruning);
        Ok(true)
    }

    fn adopt(&mut self, change: &Change, context: &StageContext) {
        let mut new = HashSet::<_>::from_iter(change.appeared.iter().filter(|id| self.is_home_of(id)));
        let [left, forgotten] = [&change.left, &change.forgotten].map(HashSet::<_>::from_iter);
        self.all.retain_mut(|split| {
            split.is_unlisted = !new.remove(&split.id) && (split.is_unlisted || left.contains(&split.id));
            split.sequence.iter().flat_map(|sequence| sequence.own_names()).for_each(|id| _ = new.remove(id));
            if split.activity == Activity::Ended {
                self.finished.push(Finished { id: split.id.clone(), watermark: split.watermark });
            }
            split.activity != Activity::Ended && !(split.is_unlisted && split.is_absent())
        });
        self.finished.retain(|split| new.remove(&split.id) || !forgotten.contains(&split.id));
        let appeared = Vec::from_iter(change.appeared.iter().filter(|id| new.contains(id)).cloned());
        self.add(assignment::take_up(&*self.source, &appeared, Vec::new(), context));
    }

    pub fn next_discovery(&self) -> Option<Timestamp> {
        self.discovery.as_ref()?.next_alarm()
    }

    /// When a dry split must be asked again although nothing wakes it.
    pub fn next_alarm(&self, now: Timestamp) -> Option<Timestamp> {
        let rest = self.resting.peek().map(|&Reverse((time, _))| time);
        self.dry.iter().filter_map(|&index| self.all[index].next_alarm(now)).chain(rest).min()
    }

    pub fn save(&self, snapshot: &mut Snapshot) -> Result {
        let reported: Vec<_> = self.all.iter().map(|split| split.reader.as_ref().map(SplitReader::position)).collect();
        let mut saved = Vec::with_capacity(self.all.len() + self.finished.len());
        let mut save = |id, position, watermark, has_ended| {
            saved.push(SavedSplit { id: self.assigner.saved_name(id), position, watermark, has_ended });
        };
        for split in &self.finished {
            save(&split.id, None, split.watermark, true);
        }
        for (split, reported) in self.all.iter().zip(&reported) {
            if !split.awaits_claim {
                let position = reported.as_ref().or(split.position.as_ref());
                save(&split.id, position, split.watermark, split.activity == Activity::Ended);
            }
            for own in split.sequence.iter().flat_map(|sequence| &sequence.own) {
                save(&own.split.id, own.split.position.as_ref(), own.split.watermark, false);
            }
        }
        snapshot.save_as::<Vec<SavedSplit<Position<S>>>>(&saved)
    }

    /// Lets the splits that were dry be asked again.
    #[inline]
    pub fn begin_step(&mut self, context: &StageContext) {
        if !self.resting.is_empty() {
            let now = context.now();
            while let Some(&Reverse((_, index))) = self.resting.peek().filter(|first| first.0.0 < now) {
                self.resting.pop();
                self.dry.push(index);
            }
        }
        while let Some(index) = self.dry.pop() {
            self.all[index].is_dry = false;
            self.rank(index);
        }
    }

    /// Picks the split that is furthest behind, among those that are not dry and not above `limit`, and opens it.
    pub fn next_turn(&mut self, limit: Timestamp, context: &StageContext) -> Result<Option<usize>> {
        if self.awaited.is_some() {
            return Ok(self.awaited.take_if(|index| !self.all[*index].is_dry));
        }
        let is_fair_turn = !self.splits_end() && self.turns.is_multiple_of(FAIR_TURN_EVERY);
        let index = loop {
            self.pause_above(limit);
            let chosen = match self.ranking.overall() {
                extremes if is_fair_turn => extremes.longest_waiting.map(|Reverse((_, index))| index),
                extremes => extremes.furthest_behind.map(|Reverse((_, _, index))| index),
            };
            let Some(index) = chosen else { return Ok(None) };
            if !self.all[index].awaits_claim || self.all[index].join_sequence() {
                break index;
            }
            self.rank(index);
        };
        self.turns += 1;
        // Splits that end and have no event time all rank alike, so they are read in order.
        if !self.splits_end() || self.timing.policy().is_some() {
            self.all[index].last_turn = self.turns;
        }
        if self.all[index].reader.is_none() {
            self.make_room_for_reader();
            self.open_reader(index, context)?;
            self.rank(index);
        }
        Ok(Some(index))
    }

    #[inline]
    fn pause_above(&mut self, limit: Timestamp) {
        while let Some((_, index)) = self.ranking.overall().highest_unpaused.filter(|&(highest, _)| highest > limit) {
            self.all[index].pause();
            self.rank(index);
        }
        while let Some(Reverse((_, index))) = self.ranking.overall().lowest_paused.filter(|lowest| lowest.0.0 <= limit)
        {
            self.all[index].is_paused = false;
            self.rank(index);
        }
    }

    /// Reads at most `limit` records of the split whose turn it is, and returns how many. A sequence goes on with its
    /// next split in the same turn.
    #[inline]
    pub fn read(
        &mut self,
        (index, limit): (usize, usize),
        chain: &mut impl Push<S::Record>,
        budget: &mut Budget,
        now: Timestamp,
        context: &StageContext,
    ) -> Result<(usize, Stop)> {
        let (count, stop) = self.all[index].read(limit, chain, budget, now)?;
        match stop {
            Stop::Interrupted | Stop::NextSplit => {}
            Stop::Pending => {
                self.note_if_dry(index);
                self.awaited = self.all[index].is_fetching().then_some(index);
            }
            Stop::End if self.go_on(index, now, context)? => {
                // A long row of empty splits must not keep the worker.
                budget.take(1);
                return Ok((count, Stop::NextSplit));
            }
            Stop::End => {
                self.all[index].reader = None;
                self.open.remove(index);
            }
        }
        Ok((count, stop))
    }

    /// Moves from a split that has ended to the next of its sequence, and returns whether there is one.
    #[inline(never)]
    fn go_on(&mut self, index: usize, now: Timestamp, context: &StageContext) -> Result<bool> {
        let split = &mut self.all[index];
        if split.sequence.is_none() {
            return Ok(false);
        }
        split.update_watermark(now);
        split.count_progress(&mut self.progress);
        let watermark = split.watermark;
        let Some(id) = split.claim_next() else { return Ok(false) };
        self.finished.push(Finished { id, watermark });
        let is_reused = match &mut split.reader {
            Some(reader) if split.position.is_none() => reader.continue_with(&split.id)?,
            _ => false,
        };
        if !is_reused {
            split.reader = None;
            self.open_reader(index, context)?;
        }
        Ok(true)
    }

    #[inline]
    pub fn end_turn(&mut self, index: usize, now: Timestamp) {
        let may_close = self.may_close_readers();
        let split = &mut self.all[index];
        split.update_watermark(now);
        split.count_progress(&mut self.progress);
        // A split that holds a barrier back is read even while it is paused.
        split.is_paused = false;
        if may_close {
            split.note_whether_closable();
        }
        self.rank(index);
    }

    fn open_reader(&mut self, index: usize, context: &StageContext) -> Result {
        let split = &mut self.all[index];
        split.reader = Some(self.source.open(&split.id, split.position.take(), context)?);
        self.open.insert(index);
        Ok(())
    }

    fn may_close_readers(&self) -> bool {
        let SourceProperties { splits_end, reopens_splits, replayable, .. } = self.properties;
        self.all.len() > MOST_OPEN_READERS && (self.is_in_history || (splits_end || reopens_splits) && replayable)
    }

    /// Closes the reader that is furthest ahead, if too many are open.
    fn make_room_for_reader(&mut self) {
        while self.open.len() >= MOST_OPEN_READERS
            && let Some((_, index)) = self.ranking.overall().highest_closable
        {
            let split = &mut self.all[index];
            split.note_whether_closable();
            let closes = std::mem::take(&mut split.is_closable);
            if closes {
                split.position = split.reader.take().map(|reader| reader.position());
                self.open.remove(index);
            }
            self.rank(index);
            if closes {
                return;
            }
        }
    }

    pub fn close(&mut self) {
        for index in self.open.iter() {
            self.all[index].reader = None;
        }
        self.open.clear();
    }

    /// A split whose reader is in the middle of records that belong together.
    pub fn holding_barrier(&self) -> Option<usize> {
        let holds = |&index: &usize| {
            self.all.get(index).and_then(|split| split.reader.as_ref()).is_some_and(|reader| !reader.can_checkpoint())
        };
        let last = self.last_holder.get();
        let others = self.open.iter().filter(|&index| index != last);
        std::iter::once(last).chain(others).find(holds).inspect(|&index| self.last_holder.set(index))
    }

    pub fn can_replay(&self) -> bool {
        self.properties.replayable
    }

    /// Has every split stop accepting input, and returns those that still hold some.
    pub fn stop_accepting(&mut self, context: &StageContext) -> Result<Vec<usize>> {
        let mut holders = Vec::new();
        for index in 0..self.all.len() {
            let split = &self.all[index];
            if split.reader.is_none() && split.activity != Activity::Ended && !split.awaits_claim {
                self.open_reader(index, context)?;
            }
            holders.extend(self.holds_accepted(index).then_some(index));
        }
        Ok(holders)
    }

    pub fn holds_accepted(&mut self, index: usize) -> bool {
        self.all[index].reader.as_mut().is_some_and(SplitReader::stop_accepting)
    }

    pub fn highest_watermark(&self) -> Option<Timestamp> {
        self.ranking.overall().highest.max(self.highest_finished)
    }

    /// The watermark and status of the subtask, or none when every split has ended and no more can appear.
    #[inline]
    pub fn progress(&self) -> Option<(Timestamp, Status)> {
        match self.ranking.overall().lowest_active {
            Some(Reverse(slowest)) => Some((slowest, Status::Active)),
            None if self.discovery.is_some() => {
                Some((self.highest_watermark().unwrap_or(Timestamp::MIN), Status::Idle))
            }
            None => self.ranking.overall().highest_live.map(|highest| (highest, Status::Idle)),
        }
    }

    pub fn has_caught_up(&self) -> bool {
        !self.properties.bounded && !self.ranking.overall().has_backlog
    }
}
