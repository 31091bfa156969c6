//! The Bloom filter of a run, which spares nearly all reads for keys that the run lacks.

use millstream_core::key_groups::{KEY_GROUPS, first_hash_of};
use std::ops::Range;

/// About one lookup in a hundred reads a block in vain.
const BITS_PER_KEY: usize = 10;

/// The high half of a hash picks a part of the filter, so a run's sorted keys fill it in one sweep. A subtask has only
/// some of the hashes, which are stretched over the whole filter.
pub(crate) struct Filter {
    bits: sbbf_rs_safe::Filter,
    first_hash: u64,
    /// In 32.32 fixed point.
    stretch: u64,
}

impl Filter {
    pub fn new(groups: &Range<usize>, keys: u64) -> Filter {
        Filter {
            bits: sbbf_rs_safe::Filter::new(BITS_PER_KEY, keys as usize),
            first_hash: first_hash_of(groups.start),
            stretch: ((KEY_GROUPS as u64) << 32) / groups.len() as u64,
        }
    }

    #[inline]
    fn spread(&self, hash: u64) -> u64 {
        const LOW_HALF: u64 = u32::MAX as u64;
        ((hash.wrapping_sub(self.first_hash) >> 32).wrapping_mul(self.stretch) & !LOW_HALF) | (hash & LOW_HALF)
    }

    #[inline]
    pub fn insert(&mut self, hash: u64) {
        self.bits.insert_hash(self.spread(hash));
    }

    #[inline]
    pub fn may_have(&self, hash: u64) -> bool {
        self.bits.contains_hash(self.spread(hash))
    }

    pub fn bytes(&self) -> &[u8] {
        self.bits.as_bytes()
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.bits.as_bytes_mut()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_absent_keys_pass_whatever_share_of_the_groups_it_has() {
        for groups in [0..KEY_GROUPS, 342..683, 1023..1024] {
            let mut random = fastrand::Rng::with_seed(1);
            let mut draw = || first_hash_of(random.usize(groups.clone())) + (random.u64(..) >> KEY_GROUPS.ilog2());
            let (mut filter, present) = (Filter::new(&groups, 10_000), [(); 10_000].map(|()| draw()));
            for hash in present {
                filter.insert(hash);
            }
            assert!(present.iter().all(|&hash| filter.may_have(hash)));
            assert!((0..10_000).filter(|_| filter.may_have(draw())).count() < 200, "{groups:?}");
        }
    }
}
