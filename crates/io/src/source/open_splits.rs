//! The splits of a subtask that have a reader. This is no generic type, so its tree is compiled once for all sources.

use std::collections::BTreeSet;

/// The indexes of those splits.
#[derive(Default)]
pub(super) struct OpenSplits(BTreeSet<usize>);

impl OpenSplits {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn insert(&mut self, index: usize) {
        self.0.insert(index);
    }

    pub fn remove(&mut self, index: usize) {
        self.0.remove(&index);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// In ascending order.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().copied()
    }
}
