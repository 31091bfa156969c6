//! A list of keys with values, and an index into it. Entries are only ever added, or all taken at once.
//!
//! That makes adding one about three times cheaper than in a general map, and lets a batch of lookups prefetch what it
//! needs. The order is that of insertion, so a seed of the simulator gives the same run whatever the hash.

use crate::same_key::SameKey;
use foldhash::fast::{FixedState, RandomState};
use millstream_core::{Key, KeySelector, prefetch};
use std::hash::{BuildHasher, Hash, Hasher};

const PLACES_PER_ENTRY: usize = 4;
const EMPTY: u32 = u32::MAX;
/// Multiplying by this spreads numbers that are counted up so evenly that they hardly ever collide.
const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
/// Keys that collide this much suit the multiplier badly, or were made to. Another is then drawn at random.
const LONGEST_SEARCH: usize = 64;

/// Its highest bits are the best.
struct Product {
    value: u64,
    multiplier: u64,
}

impl Hasher for Product {
    #[inline(always)]
    fn finish(&self) -> u64 {
        self.value
    }

    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) {
        let mut hasher = FixedState::with_seed(self.multiplier).build_hasher();
        hasher.write(bytes);
        self.write_u64(hasher.finish());
    }

    #[inline(always)]
    fn write_u8(&mut self, number: u8) {
        self.write_u64(number.into());
    }

    #[inline(always)]
    fn write_u32(&mut self, number: u32) {
        self.write_u64(number.into());
    }

    #[inline(always)]
    fn write_u64(&mut self, number: u64) {
        self.value = (self.value.rotate_left(32) ^ number).wrapping_mul(self.multiplier);
    }
}

pub(crate) struct KeyedList<K, V> {
    entries: Vec<(K, V)>,
    // Invariant: its length is a power of two, and about half of it is empty at least. An entry's number is at the place
    // of its hash, or after that with no empty place between.
    index: Vec<u32>,
    /// Leaves as many bits of a hash as a place has.
    shift: u32,
    multiplier: u64,
    is_random: bool,
}

impl<K: Key, V> Default for KeyedList<K, V> {
    fn default() -> Self {
        KeyedList::with_room_for(0)
    }
}

impl<K: Key, V> KeyedList<K, V> {
    /// A list that takes a little more than `keys` without growing.
    pub fn with_room_for(keys: usize) -> Self {
        let entries = Vec::with_capacity(keys + keys / 8);
        let mut list = KeyedList { entries, index: Vec::new(), shift: 0, multiplier: GOLDEN_RATIO, is_random: false };
        list.make_index((PLACES_PER_ENTRY * keys.max(1)).next_power_of_two());
        list
    }

    pub fn entries(&self) -> &[(K, V)] {
        &self.entries
    }

    pub fn into_entries(self) -> Vec<(K, V)> {
        self.entries
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// The value of the entry with this number.
    #[inline(always)]
    pub fn at(&mut self, number: usize) -> &mut V {
        &mut self.entries[number].1
    }

    /// The number of the entry of `key`.
    #[inline(always)]
    pub fn find(&mut self, key: &K) -> Option<usize> {
        self.search(key).ok()
    }

    /// Gives the entry of `key` this value, and returns its number.
    #[inline]
    pub fn insert(&mut self, key: &K, value: V) -> usize {
        match self.search(key) {
            Ok(number) => {
                self.entries[number].1 = value;
                number
            }
            Err(place) => self.add(key, value, place),
        }
    }

    /// Fills `found` with the number of each record's entry. The cache misses of a large list then overlap: first those of
    /// the index, and then those of the entries.
    #[inline]
    pub fn find_all<'a, T: 'a, S: KeySelector<T, Key: SameKey<K>>>(
        &mut self,
        records: impl Iterator<Item = &'a T> + Clone,
        selector: &mut S,
        found: &mut Vec<Option<usize>>,
    ) {
        found.clear();
        found.extend(records.clone().map(|record| {
            let place = self.place_of(selector.select(record).as_key());
            prefetch::fetch(self.index.as_ptr().wrapping_add(place).addr());
            Some(place)
        }));
        for number in found.iter_mut() {
            *number = number.map(|place| self.index[place] as usize).filter(|&number| number < self.entries.len());
            let entry = self.entries.as_ptr().wrapping_add(number.unwrap_or(0));
            prefetch::fetch(entry.addr());
            prefetch::fetch(entry.wrapping_add(1).addr() - 1);
        }
        for (number, record) in found.iter_mut().zip(records) {
            let key = selector.select(record).as_key();
            if number.is_some_and(|number| self.entries[number].0 != *key) {
                *number = self.find(key);
            }
        }
    }

    /// The value of `key`, if it is found at the first try, as nearly all are.
    #[inline(always)]
    pub fn guess(&mut self, key: &K) -> Option<&mut V> {
        let number = if size_of::<K>() == 0 { 0 } else { *self.index.get(self.place_of(key))? };
        self.entries.get_mut(number as usize).filter(|(own, _)| own == key).map(|(_, value)| value)
    }

    /// The value of `key`, which `create` makes if the key is new.
    #[inline(always)]
    pub fn value(&mut self, key: &K, create: impl FnOnce() -> V) -> &mut V {
        let number = self.search(key).unwrap_or_else(|place| self.add(key, create(), place));
        &mut self.entries[number].1
    }

    #[inline(always)]
    fn place_of(&self, key: &impl Hash) -> usize {
        let mut product = Product { value: 0, multiplier: self.multiplier };
        key.hash(&mut product);
        (product.value >> self.shift) as usize
    }

    /// The number of the key's entry, or else the empty place where it belongs.
    #[inline(always)]
    fn search(&mut self, key: &K) -> Result<usize, usize> {
        let (mut place, mut steps) = (self.place_of(key), 0);
        while let Some((own, _)) = self.entries.get(self.index[place] as usize) {
            if own == key {
                return Ok(self.index[place] as usize);
            }
            (place, steps) = ((place + 1) & (self.index.len() - 1), steps + 1);
            if steps == LONGEST_SEARCH && !self.is_random {
                self.draw_multiplier();
                place = self.place_of(key);
            }
        }
        Err(place)
    }

    #[inline(always)]
    fn add(&mut self, key: &K, value: V, place: usize) -> usize {
        let number = self.entries.len();
        self.index[place] = number as u32;
        self.entries.push((key.clone(), value));
        if 2 * number >= self.index.len() {
            self.make_index(PLACES_PER_ENTRY * self.index.len());
        }
        number
    }

    #[cold]
    fn draw_multiplier(&mut self) {
        (self.multiplier, self.is_random) = (RandomState::default().hash_one(self.multiplier) | 1, true);
        self.make_index(self.index.len());
    }

    #[cold]
    fn make_index(&mut self, places: usize) {
        (self.index, self.shift) = (vec![EMPTY; places], u64::BITS - places.ilog2());
        for ((key, _), number) in self.entries.iter().zip(0..) {
            let mut place = self.place_of(key);
            while self.index[place] != EMPTY {
                place = (place + 1) & (places - 1);
            }
            self.index[place] = number;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counted(keys: &[u64], room: usize) -> KeyedList<u64, u32> {
        let mut list = KeyedList::with_room_for(room);
        keys.iter().cycle().take(3 * keys.len()).for_each(|key| *list.value(key, || 0) += 1);
        assert!(list.entries().iter().copied().eq(keys.iter().map(|&key| (key, 3))));
        list
    }

    #[test]
    fn each_key_has_one_value_in_the_order_of_its_first_use() {
        for room in [0, 1, 700, 5000] {
            assert!(!counted(&Vec::from_iter(0..1000), room).is_random);
        }
    }

    #[test]
    fn a_batch_finds_what_single_lookups_do() {
        #[derive(Clone)]
        struct Whole;

        impl KeySelector<u64> for Whole {
            type Key = u64;

            fn select<'a>(&'a mut self, record: &'a u64) -> &'a u64 {
                record
            }
        }

        let (mut list, mut found) = (KeyedList::default(), Vec::new());
        let keys = Vec::from_iter((0..3000u64).map(|n| n * n));
        keys.iter().step_by(2).for_each(|key| _ = list.insert(key, ()));
        list.find_all(keys.iter(), &mut Whole, &mut found);
        assert!(found.into_iter().eq((0..3000).map(|index| (index % 2 == 0).then_some(index / 2))));
    }

    #[test]
    fn keys_that_are_made_to_collide_change_the_hash() {
        const INVERSE: u64 = 0xF1DE_83E1_9937_733D;
        assert_eq!(INVERSE.wrapping_mul(GOLDEN_RATIO), 1);
        assert!(counted(&Vec::from_iter((0..1000).map(|n| INVERSE.wrapping_mul(n))), 0).is_random);
    }
}
