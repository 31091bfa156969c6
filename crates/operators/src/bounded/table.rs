//! The keyed tables of bounded stages and loops.

use millstream_core::key_groups::KeyGroup;
use millstream_core::{Key, Subtask};
use std::iter::Zip;
use std::vec::Drain;

/// It keeps the order of insertion, so that a seed of the simulator always gives the same run.
pub(crate) type Table<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;

/// Whether a shuffle sends `key` to `subtask`.
pub(crate) fn owns(subtask: Subtask, key: &impl Key) -> bool {
    KeyGroup::of(key).owner(subtask.count) == subtask.index
}

/// Records that wait to be looked up together. In a tight loop the processor waits for many cache misses at once, which
/// makes a large table several times faster.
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

    /// Gives the records in order, each with the place that `find` gave before any was handed out.
    #[inline]
    pub fn drain<F: FnMut(&T) -> Option<usize>>(&mut self, find: F) -> Zip<Drain<'_, T>, Drain<'_, Option<usize>>> {
        self.places.extend(self.records.iter().map(find));
        self.records.drain(..).zip(self.places.drain(..))
    }
}
