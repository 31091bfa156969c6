//! Remembers the slots of keys that were found not long ago, which spares a hot key the index.
//!
//! A wrong guess costs only the lookup that it would have spared, so the hash need not resist collisions. It leaves a
//! number nearly as it is: that takes the least time, and puts keys that are counted up next to each other.

use foldhash::fast::FixedState;
use std::hash::{BuildHasher, Hash, Hasher};

const PLACE_BITS: u32 = 12;

struct Digest(u64);

impl Hasher for Digest {
    #[inline(always)]
    fn finish(&self) -> u64 {
        self.0
    }

    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) {
        let mut hasher = FixedState::default().build_hasher();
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
        self.0 = self.0.wrapping_mul(0x9E37_79B9).wrapping_add(number);
    }
}

/// For each place, a key's digest and its slot. Either may be stale.
type Places = [(u32, u32); 1 << PLACE_BITS];

/// It takes no memory before its first key, which many subtasks of a wide job never get.
#[derive(Default)]
pub(crate) struct RecentKeys(Option<Box<Places>>);

/// Not inlined, or its array could enlarge the stack frame of each caller.
#[cold]
#[inline(never)]
fn empty_places() -> Box<Places> {
    Box::new([(0, u32::MAX); _])
}

#[inline(always)]
fn place_and_digest(key: &impl Hash) -> (usize, u32) {
    let mut digest = Digest(0);
    key.hash(&mut digest);
    let digest = (digest.0 ^ (digest.0 >> 32)) as u32;
    ((digest ^ (digest >> PLACE_BITS)) as usize % (1 << PLACE_BITS), digest)
}

impl RecentKeys {
    #[inline(always)]
    pub fn guess(&self, key: &impl Hash) -> Option<u32> {
        let (place, digest) = place_and_digest(key);
        let (own, slot) = self.0.as_ref()?[place];
        (own == digest).then_some(slot)
    }

    #[inline(always)]
    pub fn note(&mut self, key: &impl Hash, slot: u32) {
        let (place, digest) = place_and_digest(key);
        self.0.get_or_insert_with(empty_places)[place] = (digest, slot);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_made_for_the_first_key() {
        let mut recent = RecentKeys::default();
        assert!(recent.guess(&7u32).is_none() && recent.0.is_none());
        recent.note(&7u32, 3);
        assert_eq!((recent.guess(&7u32), recent.guess(&8u32)), (Some(3), None));
    }
}
