//! The later records of a long side of an interval join, in pages.
//!
//! The earliest records stay in the key's own [`Side`], where they expire, and that is refilled whenever it runs out. Of
//! records with equal timestamps, those that came first are nearer to the front.

use super::side::{Kept, Side};
use millstream_core::key_groups::KeyGroup;
use millstream_core::{Data, Result, Timestamp};
use millstream_state::{PageId, Pages};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

type Records<T> = VecDeque<(Timestamp, Kept<T>)>;

/// Records of one side, in order. The other side's are empty.
pub(super) type Page<A, B> = (Records<A>, Records<B>);

/// The pages of one side, in order, each with the time of its first record.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Directory(VecDeque<(Timestamp, PageId)>);

impl Directory {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Both parts of one side.
pub(super) struct PagedSide<'a, T, P> {
    front: &'a mut Side<T>,
    directory: &'a mut VecDeque<(Timestamp, PageId)>,
    pages: &'a Pages<P>,
    records: fn(&P) -> &Records<T>,
    records_mut: fn(&mut P) -> &mut Records<T>,
}

pub(super) fn both<'a, A, B>(
    (left, right): (&'a mut Side<A>, &'a mut Side<B>),
    (of_left, of_right): &'a mut (Directory, Directory),
    pages: &'a Pages<Page<A, B>>,
) -> (PagedSide<'a, A, Page<A, B>>, PagedSide<'a, B, Page<A, B>>) {
    (
        PagedSide {
            front: left,
            directory: &mut of_left.0,
            pages,
            records: |page| &page.0,
            records_mut: |page| &mut page.0,
        },
        PagedSide {
            front: right,
            directory: &mut of_right.0,
            pages,
            records: |page| &page.1,
            records_mut: |page| &mut page.1,
        },
    )
}

impl<T, P: Data + Default> PagedSide<'_, T, P> {
    /// Stores `record` for a key of `group`, and returns whether it may now be the earliest.
    pub fn insert(&mut self, time: Timestamp, record: Kept<T>, group: impl Fn() -> KeyGroup) -> Result<bool> {
        let Some(place) = self.directory.partition_point(|(first, _)| *first <= time).checked_sub(1) else {
            let may_be_earliest = self.front.insert(time, record);
            if self.pages.is_long(self.front.len()) {
                self.page_out(group())?;
            }
            return Ok(may_be_earliest);
        };
        let size = self.pages.page_records();
        let later_half = self.pages.write(self.directory[place].1, |page| {
            let records = (self.records_mut)(page);
            let is_latest = records.back().is_none_or(|(own, _)| *own <= time);
            let index = if is_latest { records.len() } else { records.partition_point(|(own, _)| *own <= time) };
            records.insert(index, (time, record));
            // Records mostly come in order, and then the full page stays as it is.
            let is_full = records.len() > if is_latest { size } else { 2 * size };
            is_full.then(|| {
                let later = records.split_off(size);
                records.shrink_to_fit();
                later
            })
        })?;
        later_half.map_or(Ok(()), |records| self.add_page(place + 1, records, group())).map(|()| false)
    }

    /// Moves all but the first page's worth of the front to pages.
    fn page_out(&mut self, group: KeyGroup) -> Result {
        let (size, mut records) = (self.pages.page_records(), self.front.take_all().peekable());
        for (time, record) in records.by_ref().take(size) {
            self.front.insert(time, record);
        }
        let mut place = 0;
        while records.peek().is_some() {
            self.add_page(place, records.by_ref().take(size).collect(), group)?;
            place += 1;
        }
        Ok(())
    }

    fn add_page(&mut self, place: usize, records: Records<T>, group: KeyGroup) -> Result {
        let (Some(&(first, _)), mut page) = (records.front(), P::default()) else { return Ok(()) };
        *(self.records_mut)(&mut page) = records;
        self.directory.insert(place, (first, self.pages.add(group, page)?));
        Ok(())
    }

    /// Shows the records from `first` to `last`, both included, in order, and marks them as matched.
    pub fn match_between(&mut self, first: Timestamp, last: Timestamp, each: &mut dyn FnMut(Timestamp, &T)) -> Result {
        self.front.for_each_between(first, last, |time, (record, is_matched)| {
            *is_matched = true;
            each(time, record);
        });
        let start = self.directory.partition_point(|(own, _)| *own < first).saturating_sub(1);
        for &(_, id) in self.directory.range(start..).take_while(|(own, _)| *own <= last) {
            let unmatched = self.pages.read(id, |page| {
                let (records, mut is_any_new) = ((self.records)(page), false);
                let start = records.partition_point(|(time, _)| *time < first);
                let places = start..records.partition_point(|(time, _)| *time <= last).max(start);
                for (time, (record, is_matched)) in records.range(places.clone()) {
                    is_any_new |= !is_matched;
                    each(*time, record);
                }
                is_any_new.then_some(places)
            })?;
            if let Some(places) = unmatched {
                self.pages.write(id, |page| {
                    for (_, (_, is_matched)) in (self.records_mut)(page).range_mut(places) {
                        *is_matched = true;
                    }
                })?;
            }
        }
        Ok(())
    }

    /// Must follow whatever may have emptied the front.
    pub fn refill(&mut self) -> Result {
        if let Some((_, id)) = self.directory.pop_front_if(|_| self.front.is_empty()) {
            for (time, record) in std::mem::take((self.records_mut)(&mut self.pages.take(id)?)) {
                self.front.insert_sorted_only(time, record);
            }
        }
        Ok(())
    }
}
