//! A map whose entries keep their numbers, so that timers and snapshots can refer to them without the key.

use crate::{Key, Result};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::hash::BuildHasher;
use std::hint::black_box;

/// The index is split so that growing it moves only a part at a time.
const SHARDS: usize = 16;

/// Small enough to stay in the first-level cache.
const RECENT_KEYS: usize = 512;

const NO_SLOT: u32 = u32::MAX;

#[cold]
fn too_many_keys() -> crate::BoxError {
    "one subtask holds 2^32 keys; raise the parallelism".into()
}

/// A shard, and a hash within it.
pub(super) type KeyHash = (usize, u32);

/// The hash is stored so that growing the index reads no key.
#[derive(Clone, Copy)]
struct Pointer {
    hash: u32,
    slot: u32,
}

#[inline]
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

pub(super) struct Slots<K, V> {
    slots: Vec<Option<(K, V)>>,
    free: Vec<u32>,
    shards: [HashTable<Pointer>; SHARDS],
    /// The last key that was found for each value of a few hash bits. It may be stale, and saves a hot key the index.
    recent: [Pointer; RECENT_KEYS],
    hasher: RandomState,
}

impl<K, V> Default for Slots<K, V> {
    fn default() -> Self {
        Slots {
            slots: Vec::new(),
            free: Vec::new(),
            shards: Default::default(),
            recent: [Pointer { hash: 0, slot: 0 }; RECENT_KEYS],
            hasher: RandomState::default(),
        }
    }
}

impl<K: Key, V> Slots<K, V> {
    pub fn len(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    /// One more than the highest number in use.
    pub fn end(&self) -> u32 {
        self.slots.len() as u32
    }

    #[inline]
    pub fn get_mut(&mut self, slot: u32) -> Option<(&K, &mut V)> {
        self.slots.get_mut(slot as usize)?.as_mut().map(|(key, value)| (&*key, value))
    }

    #[inline(always)]
    pub fn find_or_insert(&mut self, key: &K, make: impl FnOnce(u32) -> V) -> Result<u32> {
        let (shard, hash) = self.hash(key);
        let recent = self.recent[hash as usize % RECENT_KEYS];
        if recent.hash == hash && self.key(recent.slot) == Some(key) {
            return Ok(recent.slot);
        }
        match self.find_in_index(key, make, shard, hash) {
            NO_SLOT => Err(too_many_keys()),
            slot => Ok(slot),
        }
    }

    #[inline(never)]
    fn find_in_index(&mut self, key: &K, make: impl FnOnce(u32) -> V, shard: usize, hash: u32) -> u32 {
        let slot = match self.shards[shard].find(widen(hash), |pointer| self.key(pointer.slot) == Some(key)) {
            Some(pointer) => pointer.slot,
            None => self.insert(key, make, shard, hash),
        };
        self.recent[hash as usize % RECENT_KEYS] = Pointer { hash, slot };
        slot
    }

    fn insert(&mut self, key: &K, make: impl FnOnce(u32) -> V, shard: usize, hash: u32) -> u32 {
        let slot = match self.free.pop() {
            Some(slot) => slot,
            None if self.end() == NO_SLOT => return NO_SLOT,
            None => {
                self.slots.push(None);
                self.end() - 1
            }
        };
        self.slots[slot as usize] = Some((key.clone(), make(slot)));
        self.shards[shard].insert_unique(widen(hash), Pointer { hash, slot }, |pointer| widen(pointer.hash));
        slot
    }

    /// Brings the index entries and slots of these hashes into the cache. The loops are tight and their turns
    /// independent, so the processor waits for all the misses at once instead of one after another.
    pub fn warm(&mut self, hashes: &[KeyHash]) {
        for &(shard, hash) in hashes {
            if let Some(&pointer) = self.shards[shard].find(widen(hash), |pointer| pointer.hash == hash) {
                self.recent[hash as usize % RECENT_KEYS] = pointer;
            }
        }
        black_box(
            hashes
                .iter()
                .filter(|(_, hash)| self.key(self.recent[*hash as usize % RECENT_KEYS].slot).is_some())
                .count(),
        );
    }

    /// Like `warm`, for keys that are about to be removed.
    pub fn warm_index(&self, hashes: &[KeyHash]) {
        let is_indexed =
            |&&(shard, hash): &&KeyHash| self.shards[shard].find(widen(hash), |pointer| pointer.hash == hash).is_some();
        black_box(hashes.iter().filter(is_indexed).count());
    }

    /// After `warm`, brings in what the key owns on the heap.
    #[inline]
    pub fn warm_key(&self, (_, hash): KeyHash, key: &K) {
        black_box(self.key(self.recent[hash as usize % RECENT_KEYS].slot) == Some(key));
    }

    #[inline(always)]
    pub fn key(&self, slot: u32) -> Option<&K> {
        self.slots.get(slot as usize)?.as_ref().map(|(key, _)| key)
    }

    pub fn remove(&mut self, slot: u32) -> Option<(K, V)> {
        let entry = self.slots.get_mut(slot as usize)?.take()?;
        let (shard, hash) = self.hash(&entry.0);
        if let Ok(pointer) = self.shards[shard].find_entry(widen(hash), |pointer| pointer.slot == slot) {
            pointer.remove();
        }
        self.free.push(slot);
        Some(entry)
    }

    #[inline(always)]
    pub fn hash(&self, key: &K) -> KeyHash {
        let hash = self.hasher.hash_one(key);
        ((hash >> 32) as usize % SHARDS, hash as u32)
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
        assert_eq!(slots.find_or_insert(&20_000, |_| ()).unwrap(), 7);
        assert_eq!(slots.find_or_insert(&7, |_| ()).unwrap(), 10_000);
    }
}
