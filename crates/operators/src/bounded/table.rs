//! The keyed tables of bounded stages and loops.

use crate::same_key::SameKey;
use millstream_core::key_groups::KeyGroup;
use millstream_core::{Key, KeySelector, Subtask};
use std::iter::Zip;
use std::vec::Drain;

pub(crate) use crate::keyed_list::KeyedList as Table;

/// Whether a shuffle sends `key` to `subtask`.
pub(crate) fn owns(subtask: Subtask, key: &impl Key) -> bool {
    KeyGroup::of(key).owner(subtask.count) == subtask.index
}

/// Records that wait to be looked up together. The processor then waits for many cache misses at once, which makes
/// a large table several times faster.
pub(crate) struct Lookups<T> {
    records: Vec<T>,
    places: Vec<Option<usize>>,
}

impl<T> Default for Lookups<T> {
    fn default() -> Self {
        Lookups { records: Vec::new(), places: Vec::new() }
    }
}

impl<T> Lookups<T> {
    const MOST: usize = 128;

    /// Returns whether it is time to look the records up.
    #[inline]
    pub fn push(&mut self, record: T) -> bool {
        self.records.push(record);
        self.records.len() == Self::MOST
    }

    /// Gives the records in order, each with the number that its entry had before any was handed out.
    #[inline]
    pub fn drain<K: Key, V>(
        &mut self,
        table: &mut Table<K, V>,
        selector: &mut impl KeySelector<T, Key: SameKey<K>>,
    ) -> Zip<Drain<'_, T>, Drain<'_, Option<usize>>> {
        table.find_all(self.records.iter(), selector, &mut self.places);
        self.records.drain(..).zip(self.places.drain(..))
    }

    pub fn take(&mut self) -> Vec<T> {
        std::mem::take(&mut self.records)
    }
}
