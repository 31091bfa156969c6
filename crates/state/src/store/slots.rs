//! A map whose entries keep their numbers, so that timers and snapshots can refer to them without the key.

use super::index::{Index, KeyHash};
use super::recent::RecentKeys;
use foldhash::fast::RandomState;
use millstream_core::{Key, Result};
use std::hash::{BuildHasher, Hasher};
use std::hint::black_box;

const CACHED_KEYS: usize = 16_384;
const FEW_KEYS: usize = 128;

/// Keys are cold by the time that they are removed, so they leave the index in groups, whose cache misses overlap.
const REMOVED_TOGETHER: usize = 64;

/// Reads the first byte of each text in a key, which brings what the key owns into the cache.
struct Toucher(u8);

impl Hasher for Toucher {
    fn finish(&self) -> u64 {
        self.0.into()
    }

    #[inline(always)]
    fn write_u8(&mut self, _: u8) {}

    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) {
        self.0 ^= bytes.first().unwrap_or(&0);
    }
}

pub(crate) struct Slots<K, V> {
    slots: Vec<Option<(K, V)>>,
    free: Vec<u32>,
    /// Emptied slots that the index still points to. They match no key, and are not free yet.
    leaving: Vec<(KeyHash, u32)>,
    index: Index,
    recent: RecentKeys,
    hasher: RandomState,
}

impl<K, V> Default for Slots<K, V> {
    fn default() -> Self {
        Slots {
            slots: Vec::new(),
            free: Vec::new(),
            leaving: Vec::new(),
            index: Index::default(),
            recent: RecentKeys::default(),
            hasher: RandomState::default(),
        }
    }
}

impl<K: Key, V> Slots<K, V> {
    pub fn len(&self) -> usize {
        self.slots.len() - self.free.len() - self.leaving.len()
    }

    /// If not, lookups miss the cache, and it pays to fetch several slots together.
    pub fn fit_in_cache(&self) -> bool {
        self.len() < CACHED_KEYS
    }

    /// One more than the highest number in use.
    pub fn end(&self) -> u32 {
        self.slots.len() as u32
    }

    #[inline(always)]
    pub fn get(&self, slot: u32) -> Option<&(K, V)> {
        self.slots.get(slot as usize)?.as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, slot: u32) -> Option<(&K, &mut V)> {
        self.slots.get_mut(slot as usize)?.as_mut().map(|(key, value)| (&*key, value))
    }

    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.slots.iter().flatten()
    }

    pub fn into_entries(self) -> impl Iterator<Item = (K, V)> {
        self.slots.into_iter().flatten()
    }

    /// A key with text costs as much to digest as to hash, so among many, the table of recent keys only adds a cache miss.
    #[inline(always)]
    pub fn notes_recent(&self) -> bool {
        !std::mem::needs_drop::<K>() || self.slots.len() <= FEW_KEYS
    }

    /// The slot of a key that was found not long ago.
    #[inline(always)]
    pub fn find_recent(&self, key: &K) -> Option<u32> {
        self.recent.guess(key).filter(|&slot| self.key(slot) == Some(key))
    }

    /// The slot of a key that is present, if `is_wanted` holds for its value.
    #[inline(always)]
    pub fn find(&self, key: &K, is_wanted: impl Fn(&V) -> bool) -> Option<u32> {
        self.index
            .find(self.hash(key), |slot| self.get(slot).is_some_and(|(own, value)| own == key && is_wanted(value)))
    }

    /// The slot of a key that is present, which then counts as found not long ago.
    #[inline]
    pub fn find_and_note(&mut self, key: &K) -> Option<u32> {
        let slot = self.find(key, |_| true)?;
        if self.notes_recent() {
            self.recent.note(key, slot);
        }
        Some(slot)
    }

    pub fn forget_recent(&mut self) {
        self.recent = RecentKeys::default();
    }

    #[inline]
    pub fn find_or_insert(&mut self, key: &K, make: impl FnOnce(u32) -> V) -> Result<u32> {
        let hash = self.hash(key);
        let slot = match self.index.find(hash, |slot| self.key(slot) == Some(key)) {
            Some(slot) => slot,
            None => self.insert(key, make, hash)?,
        };
        if self.notes_recent() {
            self.recent.note(key, slot);
        }
        Ok(slot)
    }

    #[inline]
    fn insert(&mut self, key: &K, make: impl FnOnce(u32) -> V, hash: KeyHash) -> Result<u32> {
        let slot = match self.free.pop() {
            Some(slot) => slot,
            None if self.end() == u32::MAX => return Err("one subtask holds 2^32 keys; raise the parallelism".into()),
            None => {
                self.slots.push(None);
                self.end() - 1
            }
        };
        self.slots[slot as usize] = Some((key.clone(), make(slot)));
        self.index.insert(hash, slot);
        Ok(slot)
    }

    /// Finds the likely slot of each hash, and brings it into the cache. The loops are tight and their turns
    /// independent, so the processor waits for all the misses at once instead of one after another.
    pub fn guess(&self, hashes: &[KeyHash], slots: &mut Vec<u32>, touch: impl Fn(&V) -> u32) {
        self.index.guess(hashes, slots);
        self.warm(slots, touch);
    }

    /// `touch` reads something of a value, which may lie in another cache line than its key.
    pub fn warm(&self, slots: &[u32], touch: impl Fn(&V) -> u32) {
        let entries = slots.iter().filter_map(|&slot| self.slots.get(slot as usize)?.as_ref());
        let mut toucher = Toucher(0);
        for (key, value) in entries {
            toucher.0 ^= touch(value) as u8;
            if std::mem::needs_drop::<K>() {
                key.hash(&mut toucher);
            }
        }
        black_box(toucher.finish());
    }

    #[inline(always)]
    pub fn key(&self, slot: u32) -> Option<&K> {
        self.slots.get(slot as usize)?.as_ref().map(|(key, _)| key)
    }

    #[inline]
    pub fn remove(&mut self, slot: u32) -> Option<(K, V)> {
        let entry = self.slots.get_mut(slot as usize)?.take()?;
        self.leaving.push((self.hash(&entry.0), slot));
        if self.leaving.len() == REMOVED_TOGETHER {
            self.free_leaving();
        }
        Some(entry)
    }

    #[inline(never)]
    fn free_leaving(&mut self) {
        if !self.fit_in_cache() {
            self.index.warm(self.leaving.iter().map(|&(hash, _)| hash));
        }
        for (hash, slot) in self.leaving.drain(..) {
            self.index.remove(hash, slot);
            self.free.push(slot);
        }
    }

    #[inline(always)]
    pub fn hash(&self, key: &K) -> KeyHash {
        KeyHash::new(self.hasher.hash_one(key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_keeps_its_number_until_it_is_removed_and_the_number_is_used_again() {
        let mut slots = Slots::<u32, ()>::default();
        for _ in 0..2 {
            assert!((0..10_000).all(|key| slots.find_or_insert(&key, |_| ()).unwrap() == key));
        }
        assert_eq!(slots.remove(7), Some((7, ())));
        assert_eq!((slots.len(), slots.remove(7)), (9_999, None));
        assert_eq!(slots.find_recent(&7), None);
        assert_eq!(slots.find_or_insert(&7, |_| ()).unwrap(), 10_000);
        assert_eq!(slots.find_recent(&7), Some(10_000));
        for key in 20_000..30_000 {
            let slot = slots.find_or_insert(&key, |_| ()).unwrap();
            slots.remove(slot);
        }
        assert_eq!((slots.len(), slots.find_or_insert(&7, |_| ()).unwrap()), (10_000, 10_000));
        assert!(slots.end() as usize <= 10_001 + REMOVED_TOGETHER);
    }
}
