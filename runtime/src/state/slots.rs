//! A map whose entries keep their numbers, so that timers and snapshots can refer to them without the key.

use crate::{Key, Result};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::hash::BuildHasher;

/// The index is split so that growing it moves only a part at a time.
const SHARDS: usize = 16;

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
    hasher: RandomState,
}

impl<K, V> Default for Slots<K, V> {
    fn default() -> Self {
        Slots { slots: Vec::new(), free: Vec::new(), shards: Default::default(), hasher: RandomState::default() }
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

    pub fn iter(&self) -> impl Iterator<Item = (u32, &K, &V)> {
        (0..).zip(&self.slots).filter_map(|(slot, entry)| entry.as_ref().map(|(key, value)| (slot, key, value)))
    }

    #[inline(always)]
    pub fn find_or_insert(&mut self, key: &K, make: impl FnOnce() -> V) -> Result<u32> {
        let (shard, hash) = self.hash(key);
        let holds_key =
            |pointer: &Pointer| matches!(self.slots.get(pointer.slot as usize), Some(Some((own, _))) if own == key);
        match self.shards[shard].find(widen(hash), holds_key) {
            Some(pointer) => Ok(pointer.slot),
            None => self.insert(key, make, shard, hash),
        }
    }

    #[inline(never)]
    fn insert(&mut self, key: &K, make: impl FnOnce() -> V, shard: usize, hash: u32) -> Result<u32> {
        let slot = match self.free.pop() {
            Some(slot) => slot,
            None if self.end() == u32::MAX => return Err("one subtask holds 2^32 keys; raise the parallelism".into()),
            None => {
                self.slots.push(None);
                self.end() - 1
            }
        };
        self.slots[slot as usize] = Some((key.clone(), make()));
        self.shards[shard].insert_unique(widen(hash), Pointer { hash, slot }, |pointer| widen(pointer.hash));
        Ok(slot)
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
    fn hash(&self, key: &K) -> (usize, u32) {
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
            assert!((0..10_000).all(|key| slots.find_or_insert(&key, || ()).unwrap() == key));
        }
        assert_eq!(slots.remove(7), Some((7, ())));
        assert_eq!((slots.len(), slots.remove(7)), (9_999, None));
        assert_eq!(slots.find_or_insert(&20_000, || ()).unwrap(), 7);
        assert_eq!(slots.find_or_insert(&7, || ()).unwrap(), 10_000);
    }
}
