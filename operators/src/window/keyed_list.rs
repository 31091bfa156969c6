//! A list of keys with values, and an index into it. Entries are only ever added, or all taken at once.
//!
//! That makes adding one about three times cheaper than in a general map. The order is that of insertion, so a seed of
//! the simulator gives the same run although the hash is random.

use foldhash::fast::RandomState;
use millstream_runtime::Key;
use std::hash::BuildHasher;

const PLACES_PER_ENTRY: usize = 4;
const EMPTY: u32 = u32::MAX;

pub(super) struct KeyedList<K, V> {
    entries: Vec<(K, V)>,
    // Invariant: its length is a power of two, and some place is always empty. An entry's number is at the place of its
    // hash, or after that with no empty place between.
    index: Vec<u32>,
    hasher: RandomState,
}

impl<K: Key, V: Default> KeyedList<K, V> {
    pub fn with_capacity(entries: usize) -> Self {
        let index = vec![EMPTY; (PLACES_PER_ENTRY * entries).next_power_of_two().max(PLACES_PER_ENTRY)];
        KeyedList { entries: Vec::with_capacity(entries), index, hasher: RandomState::default() }
    }

    pub fn entries(&self) -> &[(K, V)] {
        &self.entries
    }

    pub fn into_entries(self) -> Vec<(K, V)> {
        self.entries
    }

    /// The value of `key`, which starts as the default. `added` counts new keys.
    #[inline(always)]
    pub fn value(&mut self, key: &K, added: &mut usize) -> &mut V {
        let mask = self.index.len() - 1;
        let mut place = self.hasher.hash_one(key) as usize & mask;
        let number = loop {
            let number = self.index[place] as usize;
            match self.entries.get(number) {
                Some((own, _)) if own == key => break number,
                Some(_) => place = (place + 1) & mask,
                None => {
                    *added += 1;
                    break self.add(key, place);
                }
            }
        };
        &mut self.entries[number].1
    }

    #[inline(always)]
    fn add(&mut self, key: &K, place: usize) -> usize {
        let number = self.entries.len();
        self.index[place] = number as u32;
        self.entries.push((key.clone(), V::default()));
        if 2 * number >= self.index.len() {
            self.grow();
        }
        number
    }

    #[cold]
    fn grow(&mut self) {
        self.index = vec![EMPTY; PLACES_PER_ENTRY * self.index.len()];
        let mask = self.index.len() - 1;
        for ((key, _), number) in self.entries.iter().zip(0..) {
            let mut place = self.hasher.hash_one(key) as usize & mask;
            while self.index[place] != EMPTY {
                place = (place + 1) & mask;
            }
            self.index[place] = number;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_has_one_value_in_the_order_of_its_first_use() {
        for capacity in [0, 1, 700, 5000] {
            let (mut list, mut added) = (KeyedList::<u32, u32>::with_capacity(capacity), 0);
            (0..3000).for_each(|n| *list.value(&(n % 1000 * 7), &mut added) += 1);
            assert_eq!(added, 1000);
            assert!(list.into_entries().into_iter().eq((0..1000).map(|n| (n * 7, 3))));
        }
    }
}
