//! A hash table that keeps the order of insertion, so that a seed of the simulator always gives the same run.

use millstream_runtime::exchange::KeyGroup;
use millstream_runtime::{Key, Subtask};

pub(crate) struct Table<K, V> {
    places: foldhash::HashMap<K, usize>,
    pub values: Vec<V>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Table { places: Default::default(), values: Vec::new() }
    }
}

impl<K: Key, V> Table<K, V> {
    /// Where in `values` the key's value is.
    #[inline]
    pub fn find(&self, key: &K) -> Option<usize> {
        self.places.get(key).copied()
    }

    /// Adds a key that is not there yet, and returns its place.
    pub fn insert(&mut self, key: K, value: V) -> usize {
        self.places.insert(key, self.values.len());
        self.values.push(value);
        self.values.len() - 1
    }

    /// Empties the table, at a cost in proportion to its entries: a small round does not pay for a large one.
    pub fn take(&mut self) -> Vec<V> {
        self.places.clear();
        self.places.shrink_to(self.values.len());
        std::mem::take(&mut self.values)
    }
}

/// Whether a shuffle sends `key` to `subtask`.
pub(crate) fn owns(subtask: Subtask, key: &impl Key) -> bool {
    KeyGroup::of(key).owner(subtask.count) == subtask.index
}
