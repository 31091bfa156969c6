//! The splits of one source subtask: which to read next, and how far event time has got over all of them.

use super::dealing::Dealing;
use super::discovery::Discovery;
use super::progress::Share;
use super::split::{Activity, SavedSplit, Split};
use super::{Source, SourceProperties, SplitId, SplitReader, Timing};
use crate::checkpoint::Snapshot;
use crate::{Permanent, Result, StageContext, Status, Timestamp};
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

/// Readers that a subtask keeps open, if the source can open them again.
const MOST_OPEN_READERS: usize = 64;
/// One turn in this many goes to the split that has waited longest, so that an endless split whose time stands still
/// cannot starve the others.
const FAIR_TURN_EVERY: u64 = 8;
/// A source that discovers splits forgets one that has ended once so many listings in a row have not had it.
const LISTINGS_REMEMBERED: u32 = 1000;

pub(super) type Position<S> = <<S as Source>::Reader as SplitReader>::Position;

pub(super) struct Splits<S: Source, W> {
    pub source: Arc<S>,
    properties: SourceProperties,
    pub dealing: Dealing,
    timing: W,
    pub all: Vec<Split<S::Reader, W>>,
    turns: u64,
    discovery: Option<Discovery>,
    progress: Share,
}

impl<S: Source, W: Timing<S::Record>> Splits<S, W> {
    pub fn new(source: Arc<S>, timing: W, context: &StageContext) -> Self {
        let properties = source.properties();
        let discovery = properties.discovery.map(|interval| Discovery::new(interval, context.now()));
        let progress = Share::new(context.execution().settings.progress.clone());
        let dealing = Dealing::new(properties.placement, context);
        Splits { properties, dealing, source, timing, all: Vec::new(), turns: 0, discovery, progress }
    }

    pub fn timing(&self) -> &W {
        &self.timing
    }

    /// Takes this subtask's share of the source's splits, each where `saved` left it.
    pub fn assign(&mut self, saved: Vec<SavedSplit<Position<S>>>, context: &StageContext) -> Result {
        let Some(subtask) = self.dealing.hand else {
            self.discovery = None;
            return Ok(());
        };
        if self.discovery.is_some() {
            let mine = saved.into_iter().filter(|split| self.is_home_of(&split.id));
            self.all = mine.map(|split| Split::new(split, self.timing.clone())).collect();
            self.adopt(self.source.splits()?);
            let is_lost = |split: &mut Split<_, _>| {
                split.unlisted > 0 && split.activity == Activity::Unread && split.position.is_none()
            };
            for lost in self.all.extract_if(.., is_lost) {
                context.warn(format_args!(
                    "`{}` had not been read at the checkpoint, and is no longer among the inputs",
                    lost.id
                ));
            }
            return Ok(());
        }
        let listing = self.dealing.list(&*self.source, context)?;
        let mut saved: BTreeMap<_, _> = saved.into_iter().map(|split| (split.id.clone(), split)).collect();
        let mut take_or_start = |id: &SplitId| saved.remove(id).unwrap_or_else(|| SavedSplit::unread(id.clone()));
        let mut splits: Vec<_> = listing.iter().map(&mut take_or_start).collect();
        if let Some(lost) = saved.values().find(|split| !split.position.is_empty()) {
            let cause = format!("`{}` was partly read at the checkpoint, but is no longer among the inputs", lost.id);
            return Err(Permanent(cause.into()).into());
        }
        // A finished split is remembered while it is away, or it would be read again when it came back.
        splits.extend(saved.into_values().filter(|split| split.has_ended));
        // Finished splits go last, so that those with work left are spread evenly.
        splits.sort_by_key(|split| split.has_ended);
        let mine = splits.into_iter().skip(subtask.index).step_by(subtask.count);
        self.all = mine.map(|split| Split::new(split, self.timing.clone())).collect();
        for index in 0..self.all.len() {
            self.all[index].size = self.source.size_of(&self.all[index].id);
            self.progress.add(0, self.all[index].size);
            self.count_progress(index);
        }
        Ok(())
    }

    fn is_home_of(&self, split: &SplitId) -> bool {
        self.dealing.hand.is_some_and(|hand| self.source.home_of(split) % hand.count as u64 == hand.index as u64)
    }

    /// Takes the splits that have appeared, and returns whether it has looked. It may renumber the splits.
    pub fn discover(&mut self, context: &StageContext) -> Result<bool> {
        let Some(discovery) = &mut self.discovery else { return Ok(false) };
        Ok(discovery.poll(&self.source, context)?.map(|listing| self.adopt(listing)).is_some())
    }

    fn adopt(&mut self, mut listing: Vec<SplitId>) {
        listing.retain(|id| self.is_home_of(id));
        let mut new: HashSet<&SplitId> = listing.iter().collect();
        self.all.retain_mut(|split| {
            split.unlisted = if new.remove(&split.id) { 0 } else { split.unlisted.saturating_add(1) };
            match split.activity {
                Activity::Ended => split.unlisted <= LISTINGS_REMEMBERED,
                _ => split.unlisted == 0 || !split.is_absent(),
            }
        });
        let appeared = listing.iter().filter(|id| new.remove(id)).cloned().map(SavedSplit::unread);
        self.all.extend(appeared.map(|split| Split::new(split, self.timing.clone())));
    }

    pub fn next_discovery(&self) -> Option<Timestamp> {
        self.discovery.as_ref()?.next_alarm()
    }

    pub fn count_progress(&mut self, index: usize) {
        let split = &mut self.all[index];
        let read = if split.activity == Activity::Ended {
            split.size
        } else {
            split.reader.as_ref().map_or(0, |r| r.size_read())
        };
        let more = read.min(split.size).saturating_sub(split.size_read);
        if more > 0 {
            split.size_read += more;
            self.progress.add(more, 0);
        }
    }

    pub fn save(&self, snapshot: &mut Snapshot) -> Result {
        let reported: Vec<_> = self.all.iter().map(|split| split.reader.as_ref().map(SplitReader::position)).collect();
        let saved = self.all.iter().zip(&reported).map(|(split, reported)| SavedSplit {
            id: self.dealing.saved_name(&split.id),
            position: reported.as_ref().or(split.position.as_ref()).into_iter().collect(),
            watermark: split.watermark,
            has_ended: split.activity == Activity::Ended,
        });
        snapshot.save(&saved.collect::<Vec<_>>())
    }

    /// Picks the split that is furthest behind, among those that are not dry and not above `limit`, and opens it.
    pub fn next_turn(&mut self, limit: Timestamp, context: &StageContext) -> Result<Option<usize>> {
        for split in self.all.iter_mut().filter(|split| split.watermark > limit) {
            if matches!(split.activity, Activity::Quiet { is_idle: false, .. }) {
                split.activity = Activity::Flowing;
            }
        }
        let is_fair_turn = !self.properties.splits_end && self.turns.is_multiple_of(FAIR_TURN_EVERY);
        let reads_in_order = self.properties.splits_end && self.timing.policy().is_none();
        let rank = |split: &Split<_, _>| match (is_fair_turn, reads_in_order) {
            (true, _) => (0, split.last_turn),
            (_, true) => (0, 0),
            _ => (split.watermark, split.last_turn),
        };
        let readable =
            |split: &Split<_, _>| split.activity != Activity::Ended && !split.is_dry && split.watermark <= limit;
        let chosen =
            self.all.iter().enumerate().filter(|(_, split)| readable(split)).min_by_key(|(_, split)| rank(split));
        let Some((index, _)) = chosen else { return Ok(None) };
        self.turns += 1;
        self.all[index].last_turn = self.turns;
        if self.all[index].reader.is_none() {
            self.make_room_for_reader();
            let split = &mut self.all[index];
            split.reader = Some(self.source.open(&split.id, split.position.take(), context)?);
        }
        Ok(Some(index))
    }

    fn make_room_for_reader(&mut self) {
        let open = self.all.iter().filter(|split| split.reader.is_some()).count();
        let SourceProperties { splits_end, reopens_splits, replayable, .. } = self.properties;
        if open < MOST_OPEN_READERS || !(splits_end || reopens_splits) || !replayable {
            return;
        }
        // A dry reader stays, because it is what will wake the worker.
        let closable = self.all.iter_mut().filter(|split| !split.is_dry && split.reader.is_some());
        let closable =
            closable.filter(|split| split.reader.as_ref().is_some_and(|r| r.can_checkpoint() && r.reopens_cheaply()));
        if let Some(furthest_ahead) = closable.max_by_key(|split| split.watermark) {
            furthest_ahead.position = furthest_ahead.reader.take().map(|reader| reader.position());
        }
    }

    /// A split whose reader is in the middle of records that belong together.
    pub fn holding_barrier(&self) -> Option<usize> {
        self.all.iter().position(|split| split.reader.as_ref().is_some_and(|reader| !reader.can_checkpoint()))
    }

    /// The watermark and status of the subtask, or none when every split has ended and no more can appear.
    pub fn progress(&self) -> Option<(Timestamp, Status)> {
        let live = || self.all.iter().filter(|split| split.activity != Activity::Ended);
        match live().filter(|split| !split.is_idle()).map(|split| split.watermark).min() {
            Some(slowest) => Some((slowest, Status::Active)),
            None if self.discovery.is_some() => {
                Some((self.all.iter().map(|split| split.watermark).max().unwrap_or(Timestamp::MIN), Status::Idle))
            }
            None => live().map(|split| (split.watermark, Status::Idle)).max_by_key(|(watermark, _)| *watermark),
        }
    }

    pub fn has_caught_up(&self) -> bool {
        let is_current =
            |split: &Split<S::Reader, W>| split.is_dry && !split.reader.as_ref().is_some_and(|r| r.is_behind());
        !self.properties.bounded && self.all.iter().all(|split| split.activity == Activity::Ended || is_current(split))
    }
}
