//! Maps keys to key groups, and key groups to subtasks. Stored checkpoints depend on both mappings.
//!
//! A key's hash starts at 0, and each number of its serde form is mixed in: widened to 64 bits, combined with the hash
//! by exclusive or, and multiplied by `0x9E3779B97F4A7C15`, the product's two halves again combined by exclusive or.
//! A string or bytes count as the number that is their XXH3-64, an enum variant as its name, and an option as the
//! number 0, or 1 and its value. A float counts as the bits of an `f64`, with one zero and one NaN. The group is the top
//! 10 bits.

use crate::Subtask;
use crate::walk::{Leaves, walk};
use serde::Serialize;
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_64;

/// The number of key groups, and so the highest parallelism.
pub const KEY_GROUPS: usize = 1024;

/// The unit in which keyed state moves between subtasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyGroup(u16);

struct Hash(u64);

impl Leaves for Hash {
    #[inline(always)]
    fn number(&mut self, value: u64, _: usize) {
        let product = u128::from(self.0 ^ value) * 0x9E37_79B9_7F4A_7C15;
        self.0 = product as u64 ^ (product >> u64::BITS) as u64;
    }

    #[inline(always)]
    fn bytes(&mut self, bytes: &[u8]) {
        self.number(xxh3_64(bytes), size_of::<u64>());
    }
}

/// The hash of release 0.1.0, which told NaNs apart by their bits.
struct HashOfEachNan(Hash);

impl Leaves for HashOfEachNan {
    fn number(&mut self, value: u64, size: usize) {
        self.0.number(value, size);
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.0.bytes(bytes);
    }

    fn float(&mut self, value: f64, size: usize) {
        self.0.number((value + 0.0).to_bits(), size);
    }
}

/// The hash whose top bits are the group of `key`.
#[inline(always)]
pub fn hash_of(key: &impl Serialize) -> u64 {
    walk(key, Hash(0)).0
}

/// The lowest hash of the group with this number.
pub fn first_hash_of(group: usize) -> u64 {
    (group as u64) << (u64::BITS - KEY_GROUPS.ilog2())
}

impl KeyGroup {
    /// The group of `key`.
    #[inline(always)]
    pub fn of(key: &impl Serialize) -> KeyGroup {
        KeyGroup::with_hash(hash_of(key))
    }

    /// The group in which a checkpoint of release 0.1.0 has `key`. It differs only if the key has a NaN.
    #[cold]
    pub fn former(key: &impl Serialize) -> KeyGroup {
        KeyGroup::with_hash(walk(key, HashOfEachNan(Hash(0))).0.0)
    }

    /// The group of the keys with this hash.
    #[inline(always)]
    #[doc(hidden)]
    pub fn with_hash(hash: u64) -> KeyGroup {
        KeyGroup((hash >> (u64::BITS - KEY_GROUPS.ilog2())) as u16)
    }

    /// Its number, below [`KEY_GROUPS`].
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0.into()
    }

    /// The subtask that owns the group, of `subtasks` in all.
    #[inline(always)]
    pub fn owner(self, subtasks: usize) -> usize {
        self.index() * subtasks / KEY_GROUPS
    }

    /// The numbers of the groups that `subtask` owns.
    pub fn owned_by(subtask: Subtask) -> Range<usize> {
        let first = |index: usize| (index * KEY_GROUPS).div_ceil(subtask.count);
        first(subtask.index)..first(subtask.index + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Serialize)]
    enum Side {
        Buy,
        Sell { lots: i8 },
    }

    #[test]
    fn groups_are_pinned() {
        let groups = [
            KeyGroup::of(&()),
            KeyGroup::of(&7u32),
            KeyGroup::of(&-7i64),
            KeyGroup::of(&"millstream"),
            KeyGroup::of(&("a", 1u8)),
            KeyGroup::of(&Some(true)),
            KeyGroup::of(&Side::Buy),
            KeyGroup::of(&Side::Sell { lots: -1 }),
            KeyGroup::of(&vec![1u128, 2]),
        ];
        assert_eq!(groups.map(KeyGroup::index), [0, 334, 201, 459, 23, 131, 986, 552, 30]);
    }

    #[test]
    fn ranges_agree_with_owners_at_every_parallelism() {
        for count in [1, 2, 3, 7, 1000, KEY_GROUPS] {
            let owners = (0..count).flat_map(|index| KeyGroup::owned_by(Subtask { index, count }).map(move |_| index));
            assert!(owners.eq((0..KEY_GROUPS as u16).map(|group| KeyGroup(group).owner(count))));
        }
    }

    #[test]
    fn keys_in_usual_patterns_spread_evenly() {
        let patterns: [fn(u64) -> KeyGroup; 6] = [
            |n| KeyGroup::of(&n),
            |n| KeyGroup::of(&(n * 1000)),
            |n| KeyGroup::of(&(n << 22)),
            |n| KeyGroup::of(&(n << 48)),
            |n| KeyGroup::of(&(n / 100, n % 100)),
            |n| KeyGroup::of(&format!("user-{n}")),
        ];
        for group_of in patterns {
            let mut shares = [0; 8];
            (0..16_000).for_each(|n| shares[group_of(n).owner(8)] += 1);
            assert!(shares.iter().all(|share| (1_800..2_200).contains(share)), "{shares:?}");
        }
    }
}
