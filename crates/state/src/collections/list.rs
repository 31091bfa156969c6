//! A list whose items keep their numbers as others leave at the front, so that each has a fixed place in a fixed page.

use super::page::check_size;
use super::{Collections, Header, Name};
use crate::pages::MISSING;
use millstream_core::Result;
use std::ops::Range;

const PAGE_ITEMS: u64 = 32;

/// One end of a list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// That of the first item.
    Front,
    /// That of the last.
    Back,
}

pub(super) fn pages(header: Header) -> Range<u64> {
    header.offset / PAGE_ITEMS..(header.offset + header.len).div_ceil(PAGE_ITEMS)
}

/// The page of the item at `index`, and its place there. The first page has lost the items that have left.
fn locate(header: Header, index: u64) -> (u64, usize) {
    let number = header.offset + index;
    (number / PAGE_ITEMS, (number % PAGE_ITEMS).min(index) as usize)
}

impl Collections {
    /// Shows the item at `index`, if the list is that long.
    pub fn list_get<R>(&mut self, name: Name, index: u64, look: impl FnOnce(&[u8]) -> R) -> Result<Option<R>> {
        let header = self.header(name)?;
        if index >= header.len {
            return Ok(None);
        }
        let (page, place) = locate(header, index);
        let seen = self.read(name.text, page, |entries| entries.iter().nth(place).map(|entry| look(entry.value)))?;
        Ok(Some(seen.ok_or(MISSING)?))
    }

    /// Replaces the item at `index`, and returns whether the list is that long.
    pub fn list_set(&mut self, name: Name, index: u64, item: &[u8]) -> Result<bool> {
        check_size(&[], item)?;
        let header = self.header(name)?;
        if index < header.len {
            let (page, place) = locate(header, index);
            self.write(name.text, page, |entries| {
                let place = entries.iter().nth(place).map(|entry| entry.place);
                entries.put(place, &[], item);
            })?;
        }
        Ok(index < header.len)
    }

    /// Adds an item at the end.
    pub fn list_push(&mut self, name: Name, item: &[u8]) -> Result {
        check_size(&[], item)?;
        let header = self.header(name)?;
        self.write(name.text, locate(header, header.len).0, |entries| entries.put(None, &[], item))?;
        self.set_header(name.text, Header { len: header.len + 1, ..header })
    }

    /// Removes the first or the last item, if there is one.
    pub fn list_pop(&mut self, name: Name, end: End) -> Result {
        let (header, is_first) = (self.header(name)?, end == End::Front);
        let Some(len) = header.len.checked_sub(1) else { return Ok(()) };
        let (page, place) = locate(header, if is_first { 0 } else { len });
        self.write(name.text, page, |entries| {
            let place = entries.iter().nth(place).map(|entry| entry.place);
            entries.remove(place.unwrap_or_default());
        })?;
        self.set_header(name.text, Header { len, offset: header.offset + u64::from(is_first), ..header })
    }

    /// The number of items that have left at the front since the list was last empty.
    pub fn list_offset(&mut self, name: Name) -> Result<u64> {
        Ok(self.header(name)?.offset)
    }
}
