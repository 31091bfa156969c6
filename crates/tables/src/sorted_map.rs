//! A sorted map in the state of one key. All but its last entries move to pages, so it need not fit in memory, and a
//! checkpoint writes only the pages that have changed.

use millstream_core::key_groups::KeyGroup;
use millstream_core::{Data, Result};
use millstream_state::{PageId, Pages};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::collections::VecDeque;

/// An entry is inserted by moving others, so pages are smaller than those of buffers.
const MOST_PAGE_ENTRIES: usize = 64;

/// A map that is emptied keeps room for this many entries.
const MOST_SPARE_ENTRIES: usize = 4;

/// Entries in the order of their keys. Most maps have one, which then needs no allocation.
pub(crate) type Entries<K, V> = SmallVec<[(K, V); 1]>;

/// Where the pages of a map are. A stage has one table of pages, so each of its maps has a field in the page type `P`.
pub(crate) struct Paging<'a, P, K, V> {
    pub pages: &'a Pages<P>,
    pub view: fn(&P) -> &Entries<K, V>,
    pub edit: fn(&mut P) -> &mut Entries<K, V>,
    /// It is asked only when a page is added.
    pub group: &'a dyn Fn() -> KeyGroup,
}

impl<'a, K, V> Paging<'a, Entries<K, V>, K, V> {
    /// For a stage that has one map.
    pub fn whole(pages: &'a Pages<Entries<K, V>>, group: &'a dyn Fn() -> KeyGroup) -> Self {
        Paging { pages, view: |page| page, edit: |page| page, group }
    }
}

impl<P: Data + Default, K: Clone, V> Paging<'_, P, K, V> {
    /// Moves the first half of `entries` out if they are too many.
    fn split(&self, entries: &mut Entries<K, V>) -> Option<Entries<K, V>> {
        let size = self.pages.page_records().min(MOST_PAGE_ENTRIES);
        (entries.len() >= 2 * size).then(|| entries.drain(..size).collect())
    }

    fn add(&self, entries: Entries<K, V>) -> Result<(K, PageId)> {
        let (bound, mut page) = (entries[entries.len() - 1].0.clone(), P::default());
        *(self.edit)(&mut page) = entries;
        Ok((bound, self.pages.add((self.group)(), page)?))
    }
}

/// The names of these fields are part of the stored format.
#[derive(Serialize, Deserialize)]
pub(crate) struct SortedMap<K, V> {
    /// Invariant: no page is empty, and each holds the keys above the bound of the one before, up to its own.
    #[expect(clippy::box_collection, reason = "most maps have no page, and there is one for each key")]
    paged: Option<Box<VecDeque<(K, PageId)>>>,
    /// The keys above the last bound.
    tail: Entries<K, V>,
}

impl<K, V> Default for SortedMap<K, V> {
    fn default() -> Self {
        SortedMap { paged: None, tail: Entries::new() }
    }
}

#[inline]
fn update_among<K: Ord, V>(entries: &mut Entries<K, V>, key: K, change: impl FnOnce(Option<V>) -> Option<V>) {
    let is_last = entries.last().is_none_or(|(last, _)| *last < key);
    let found = if is_last { Err(entries.len()) } else { entries.binary_search_by(|(own, _)| own.cmp(&key)) };
    match found {
        Ok(place) => {
            // Changing the entry at the back moves no other.
            let last = entries.len() - 1;
            entries.swap(place, last);
            match change(entries.pop().map(|(_, old)| old)) {
                Some(new) => {
                    entries.push((key, new));
                    entries.swap(place, last);
                }
                None if place < last => entries[place..].rotate_left(1),
                None => {}
            }
        }
        Err(place) => {
            if let Some(new) = change(None) {
                entries.insert(place, (key, new));
            }
        }
    }
}

impl<K: Ord + Clone, V> SortedMap<K, V> {
    pub fn is_empty(&self) -> bool {
        self.paged.is_none() && self.tail.is_empty()
    }

    /// Replaces the value of `key`. None stands for no entry.
    #[inline]
    pub fn update<P: Data + Default>(
        &mut self,
        paging: &Paging<'_, P, K, V>,
        key: K,
        change: impl FnOnce(Option<V>) -> Option<V>,
    ) -> Result {
        let (place, id) = self.page_of(|bound| *bound < key);
        let (first_half, is_emptied) = match id {
            Some(id) => paging.pages.write(id, |page| {
                let entries = (paging.edit)(page);
                update_among(entries, key, change);
                (paging.split(entries), entries.is_empty())
            })?,
            None => {
                update_among(&mut self.tail, key, change);
                self.release_if_empty();
                (paging.split(&mut self.tail), false)
            }
        };
        if let Some(entries) = first_half {
            self.paged.get_or_insert_default().insert(place, paging.add(entries)?);
        }
        if is_emptied { self.remove_page(paging, place) } else { Ok(()) }
    }

    /// Shows the first entry whose key `is_before` refuses. That must hold for the lower keys and no others.
    #[inline]
    pub fn seek<P: Data, R>(
        &self,
        paging: &Paging<'_, P, K, V>,
        is_before: impl Fn(&K) -> bool,
        look: impl Fn(&K, &V) -> R,
    ) -> Result<Option<R>> {
        let among = |entries: &Entries<K, V>| {
            entries.get(entries.partition_point(|(key, _)| is_before(key))).map(|(key, value)| look(key, value))
        };
        // The key that was a page's bound may be gone, and the entry is then in the next.
        for (_, id) in self.paged.iter().flat_map(|paged| paged.range(self.page_of(&is_before).0..)) {
            if let Some(found) = paging.pages.read(*id, |page| among((paging.view)(page)))? {
                return Ok(Some(found));
            }
        }
        Ok(among(&self.tail))
    }

    #[inline]
    pub fn first_key<P: Data>(&self, paging: &Paging<'_, P, K, V>) -> Result<Option<K>> {
        self.first(paging, K::clone)
    }

    /// Shows the first key.
    #[inline]
    pub fn first<P: Data, R>(&self, paging: &Paging<'_, P, K, V>, look: impl Fn(&K) -> R) -> Result<Option<R>> {
        let of = |entries: &Entries<K, V>| entries.first().map(|(key, _)| look(key));
        match self.paged.as_ref().and_then(|paged| paged.front()) {
            Some((_, id)) => paging.pages.read(*id, |page| of((paging.view)(page))),
            None => Ok(of(&self.tail)),
        }
    }

    #[inline]
    pub fn pop_first_if<P: Data>(
        &mut self,
        paging: &Paging<'_, P, K, V>,
        is_wanted: impl FnOnce(&K) -> bool,
    ) -> Result<Option<(K, V)>> {
        let pop = |entries: &mut Entries<K, V>| {
            let is_due = entries.first().is_some_and(|(key, _)| is_wanted(key));
            (is_due.then(|| entries.remove(0)), entries.is_empty())
        };
        let Some(&(_, id)) = self.paged.as_ref().and_then(|paged| paged.front()) else {
            let (first, _) = pop(&mut self.tail);
            self.release_if_empty();
            return Ok(first);
        };
        let (first, is_emptied) = paging.pages.write(id, |page| pop((paging.edit)(page)))?;
        if is_emptied {
            self.remove_page(paging, 0)?;
        }
        Ok(first)
    }

    pub fn clear<P: Data>(&mut self, pages: &Pages<P>) -> Result {
        std::mem::take(self)
            .paged
            .iter()
            .flat_map(|paged| paged.iter())
            .try_for_each(|(_, id)| pages.take(*id).map(drop))
    }

    /// The place of the first page whose bound `is_before` refuses, and that page unless it is the tail.
    #[inline]
    fn page_of(&self, is_before: impl Fn(&K) -> bool) -> (usize, Option<PageId>) {
        let Some(paged) = &self.paged else { return (0, None) };
        let place = paged.partition_point(|(bound, _)| is_before(bound));
        (place, paged.get(place).map(|(_, id)| *id))
    }

    fn remove_page<P: Data>(&mut self, paging: &Paging<'_, P, K, V>, place: usize) -> Result {
        let removed = self.paged.as_mut().and_then(|paged| paged.remove(place));
        self.paged.take_if(|paged| paged.is_empty());
        removed.map_or(Ok(()), |(_, id)| paging.pages.take(id).map(drop))
    }

    #[inline]
    fn release_if_empty(&mut self) {
        if self.tail.is_empty() && self.tail.capacity() > MOST_SPARE_ENTRIES {
            self.tail = Entries::new();
        }
    }
}
