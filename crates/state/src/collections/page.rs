//! The entries of one page, back to back: the lengths of a key and a value in 4 little-endian bytes each, then both.

use millstream_core::Result;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::ops::Range;

const LENGTHS_BYTES: usize = 2 * size_of::<u32>();

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Entries(ByteBuf);

pub(super) struct Entry<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    /// Where it is in its page.
    pub place: Range<usize>,
}

/// Must pass before the entry is added.
pub(super) fn check_size(key: &[u8], value: &[u8]) -> Result {
    u32::try_from(key.len() + value.len())
        .map(drop)
        .map_err(|_| "an entry of its map or list state is above 4 GiB".into())
}

impl Entries {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The entry that starts at `start`.
    pub fn at(&self, start: usize) -> Option<Entry<'_>> {
        let (key_length, rest) = self.0.get(start..)?.split_first_chunk()?;
        let (value_length, rest) = rest.split_first_chunk()?;
        let (key, rest) = rest.split_at_checked(u32::from_le_bytes(*key_length) as usize)?;
        let value = rest.get(..u32::from_le_bytes(*value_length) as usize)?;
        Some(Entry { key, value, place: start..start + LENGTHS_BYTES + key.len() + value.len() })
    }

    pub fn iter(&self) -> impl Iterator<Item = Entry<'_>> {
        std::iter::successors(self.at(0), |entry| self.at(entry.place.end))
    }

    pub fn find(&self, key: &[u8]) -> Option<Entry<'_>> {
        self.iter().find(|entry| entry.key == key)
    }

    /// Replaces the entry at `place`, or with none adds one at the end.
    pub fn put(&mut self, place: Option<Range<usize>>, key: &[u8], value: &[u8]) {
        let tail = place.map(|place| {
            let tail = self.0[place.end..].to_vec();
            self.0.truncate(place.start);
            tail
        });
        let lengths = [key, value].map(|part| (part.len() as u32).to_le_bytes());
        for part in [lengths.as_flattened(), key, value, &tail.unwrap_or_default()] {
            self.0.extend_from_slice(part);
        }
    }

    pub fn remove(&mut self, place: Range<usize>) {
        self.0.drain(place);
    }

    pub fn append(&mut self, other: &Entries) {
        self.0.extend_from_slice(&other.0);
    }

    /// Takes out the entries whose keys pass `is_taken`.
    pub fn take_if(&mut self, is_taken: impl Fn(&[u8]) -> bool) -> Entries {
        let (all, mut taken) = (std::mem::take(self), Entries::default());
        for entry in all.iter() {
            let side = if is_taken(entry.key) { &mut taken } else { &mut *self };
            side.0.extend_from_slice(&all.0[entry.place]);
        }
        taken
    }
}
