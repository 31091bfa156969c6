//! The timers of a key that has several in one time domain.

use super::TimerTag;
use millstream_core::Timestamp;
use std::collections::BTreeSet;

/// Up to this many timers are searched for a tag one by one.
const MOST_SCANNED: usize = 8;

#[derive(Debug)]
pub(super) struct Many<Tag> {
    by_time: BTreeSet<(Timestamp, Tag)>,
    // Invariant: it is empty, or has the same timers. It is filled by the first search for a tag among more than
    // `MOST_SCANNED` timers, so a key that only sets and deletes them does not pay for it.
    by_tag: BTreeSet<(Tag, Timestamp)>,
}

impl<Tag> Default for Many<Tag> {
    fn default() -> Self {
        Many { by_time: BTreeSet::new(), by_tag: BTreeSet::new() }
    }
}

impl<Tag: TimerTag> Many<Tag> {
    /// A type with no size has one value. Its timers need no index by tag, whose code is then not compiled.
    const HAS_SEVERAL_TAGS: bool = size_of::<Tag>() > 0;

    #[inline]
    pub fn by_time(&self) -> &BTreeSet<(Timestamp, Tag)> {
        &self.by_time
    }

    #[inline(never)]
    pub fn earliest(&self) -> Option<Timestamp> {
        self.by_time.first().map(|(time, _)| *time)
    }

    pub fn insert(&mut self, time: Timestamp, tag: Tag) {
        if Self::HAS_SEVERAL_TAGS && !self.by_tag.is_empty() {
            self.by_tag.insert((tag.clone(), time));
        }
        self.by_time.insert((time, tag));
    }

    pub fn remove(&mut self, time: Timestamp, tag: Tag) {
        let timer = (time, tag);
        if self.by_time.remove(&timer) && Self::HAS_SEVERAL_TAGS {
            self.by_tag.remove(&(timer.1, time));
        }
    }

    pub fn pop_earliest(&mut self) -> Option<(Timestamp, Tag)> {
        let (time, tag) = self.by_time.pop_first()?;
        let timer = (tag, time);
        if Self::HAS_SEVERAL_TAGS {
            self.by_tag.remove(&timer);
        }
        Some((time, timer.0))
    }

    pub fn earliest_of(&mut self, tag: &Tag) -> Option<Timestamp> {
        if Self::HAS_SEVERAL_TAGS { self.search_for(tag) } else { self.earliest() }
    }

    #[inline(never)]
    fn search_for(&mut self, tag: &Tag) -> Option<Timestamp> {
        if self.by_tag.is_empty() {
            if self.by_time.len() <= MOST_SCANNED {
                return self.by_time.iter().find(|(_, own)| own == tag).map(|(time, _)| *time);
            }
            self.by_tag.extend(self.by_time.iter().map(|(time, own)| (own.clone(), *time)));
        }
        self.by_tag.range((tag.clone(), Timestamp::MIN)..).next().filter(|(own, _)| own == tag).map(|(_, time)| *time)
    }

    /// Deletes the timers of `tag`, and returns the time of the latest.
    pub fn remove_all(&mut self, tag: &Tag) -> Option<Timestamp> {
        let mut latest = None;
        while let Some(time) = self.earliest_of(tag) {
            self.remove(time, tag.clone());
            latest = Some(time);
        }
        latest
    }
}
