//! The rows that one side of a join has for one value, and the changes that wait for them.

use crate::deferred::{Times, Version};
use crate::sorted_map::{Entries, Paging, SortedMap};
use crate::{Row, TableKey};
use millstream_core::{Data, Result, Timestamp};
use millstream_state::Pages;
use serde::{Deserialize, Serialize};

/// One side's part of a page. The names of its fields, and of those of [`Rows`], are part of the stored format.
#[derive(Serialize, Deserialize)]
pub(super) struct Page<K, V> {
    pub rows: Entries<K, V>,
    pub waiting: Entries<(Timestamp, K), Version<V>>,
}

impl<K, V> Default for Page<K, V> {
    fn default() -> Self {
        Page { rows: Entries::new(), waiting: Entries::new() }
    }
}

pub(super) struct SidePaging<'a, P, K, V> {
    pub rows: Paging<'a, P, K, V>,
    pub waiting: Paging<'a, P, (Timestamp, K), Version<V>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Rows<K, V> {
    rows: SortedMap<K, V>,
    count: u64,
    waiting: SortedMap<(Timestamp, K), Version<V>>,
}

impl<K, V> Default for Rows<K, V> {
    fn default() -> Self {
        Rows { rows: SortedMap::default(), count: 0, waiting: SortedMap::default() }
    }
}

/// A row before and after one timestamp.
pub(super) struct Step<K, V> {
    pub id: K,
    pub old: Option<V>,
    /// None if the timestamp leaves the row alone.
    change: Option<Option<V>>,
}

impl<K, V> Step<K, V> {
    pub fn is_changed(&self) -> bool {
        self.change.is_some()
    }

    pub fn after(&self) -> Option<&V> {
        self.change.as_ref().unwrap_or(&self.old).as_ref()
    }
}

impl<K: TableKey, V: Row> Rows<K, V> {
    pub fn is_empty(&self) -> bool {
        self.count == 0 && self.waiting.is_empty()
    }

    #[inline]
    pub fn defer<P: Data + Default>(
        &mut self,
        paging: &SidePaging<'_, P, K, V>,
        times: Times,
        (id, row): (K, Option<V>),
    ) -> Result {
        self.waiting
            .update(&paging.waiting, (times.effective, id), |other| Some(Version(times.made, row).or_later(other)))
    }

    #[inline]
    pub fn next_time<P: Data>(&self, paging: &SidePaging<'_, P, K, V>) -> Result<Option<Timestamp>> {
        self.waiting.first(&paging.waiting, |(time, _)| *time)
    }

    /// The first row after `last` among those that change at `time`, or with `all` among every one.
    #[inline]
    pub fn next<P: Data>(
        &self,
        paging: &SidePaging<'_, P, K, V>,
        time: Timestamp,
        last: Option<&K>,
        all: bool,
    ) -> Result<Option<Step<K, V>>> {
        let is_done = |(at, id): &(Timestamp, K)| *at <= time && Some(id) <= last;
        let copy = |(at, id): &(Timestamp, K), new: &Version<V>| (*at == time).then(|| (id.clone(), new.1.clone()));
        let changed = self.waiting.seek(&paging.waiting, is_done, copy)?.flatten();
        let stored = match &changed {
            _ if all => self.rows.seek(&paging.rows, |id| Some(id) <= last, |id, row| (id.clone(), row.clone()))?,
            Some((wanted, _)) => {
                let copy = |id: &K, row: &V| (id == wanted).then(|| (id.clone(), row.clone()));
                self.rows.seek(&paging.rows, |id| id < wanted, copy)?.flatten()
            }
            None => None,
        };
        Ok(match (changed, stored) {
            (Some((id, new)), stored) if stored.as_ref().is_none_or(|(other, _)| id <= *other) => {
                let old = stored.filter(|(other, _)| *other == id).map(|(_, old)| old);
                Some(Step { id, old, change: Some(new) })
            }
            (_, stored) => stored.map(|(id, old)| Step { id, old: Some(old), change: None }),
        })
    }

    /// Whether it has no row before `time`, and whether it has none after.
    pub fn emptiness<P: Data>(&self, paging: &SidePaging<'_, P, K, V>, time: Timestamp) -> Result<[bool; 2]> {
        let (mut left, mut last) = (self.count, None);
        while let Some(step) = self.next(paging, time, last.as_ref(), false)? {
            if step.after().is_some() {
                return Ok([self.count == 0, false]);
            }
            left -= u64::from(step.old.is_some());
            last = Some(step.id);
        }
        Ok([self.count == 0, left == 0])
    }

    /// Applies one change of `time`, and returns whether there was one.
    #[inline]
    pub fn apply_one<P: Data + Default>(&mut self, paging: &SidePaging<'_, P, K, V>, time: Timestamp) -> Result<bool> {
        let Some(((_, id), Version(_, new))) = self.waiting.pop_first_if(&paging.waiting, |(at, _)| *at <= time)?
        else {
            return Ok(false);
        };
        self.rows.update(&paging.rows, id, |old| {
            self.count = self.count + u64::from(new.is_some()) - u64::from(old.is_some());
            new
        })?;
        Ok(true)
    }

    pub fn clear<P: Data>(&mut self, pages: &Pages<P>) -> Result {
        self.rows.clear(pages)?;
        self.waiting.clear(pages)
    }
}
