//! The partial aggregates of one pane, each with the number of records that it stands for.

use foldhash::fast::FixedState;
use millstream_runtime::Key;
use std::collections::HashMap;

pub(super) struct Partials<K, Acc> {
    /// The hasher is fixed so that a simulated run repeats exactly. The bound on partials bounds what collisions cost.
    table: HashMap<K, (Acc, u64), FixedState>,
    /// Takes the place of the table when there is only one possible key, as after `window_all`.
    only: Option<(K, (Acc, u64))>,
}

impl<K, Acc> Default for Partials<K, Acc> {
    fn default() -> Self {
        Partials { table: HashMap::default(), only: None }
    }
}

impl<K: Key, Acc> Partials<K, Acc> {
    const HAS_ONE_KEY: bool = size_of::<K>() == 0;

    #[inline(always)]
    pub fn get_mut(&mut self, key: &K) -> Option<&mut (Acc, u64)> {
        if Self::HAS_ONE_KEY { self.only.as_mut().map(|(_, partial)| partial) } else { self.table.get_mut(key) }
    }

    #[inline]
    pub fn insert(&mut self, key: K, empty: Acc) -> &mut (Acc, u64) {
        if Self::HAS_ONE_KEY {
            &mut self.only.insert((key, (empty, 0))).1
        } else {
            self.table.entry(key).or_insert((empty, 0))
        }
    }

    #[inline]
    pub fn drain(&mut self, mut each: impl FnMut(K, Acc, u64)) {
        let used = self.table.len();
        for (key, (accumulator, records)) in self.table.drain().chain(self.only.take()) {
            each(key, accumulator, records);
        }
        // Draining costs in proportion to the capacity.
        self.table.shrink_to(4 * used);
    }
}
