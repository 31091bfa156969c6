//! Finds slot numbers by the hashes of their keys.
//!
//! A hash leads to one cache line that holds both hashes and slot numbers, so a guess is one load and no branch, and
//! the processor can wait for many at once. A general table needs two loads in a row, and a branch on the second.

/// The index is split so that growing it moves only a part at a time.
const SHARDS: usize = 16;

const ENTRIES_PER_LINE: usize = 7;

/// A shard doubles at this many entries for each line, when about one in twenty is not in its first line.
const FULLEST: usize = 5;

/// The hash of an unused entry.
const UNUSED: u32 = 0;

#[derive(Clone, Copy)]
pub(crate) struct KeyHash {
    shard: u8,
    /// Never `UNUSED`.
    within: u32,
}

impl KeyHash {
    #[inline(always)]
    pub fn new(hash: u64) -> KeyHash {
        KeyHash { shard: (hash >> 32) as u8, within: hash as u32 | 1 << 31 }
    }
}

/// The arrays have a spare place at the end, which makes them whole vectors. That of `hashes` stays unused, and that
/// of `slots` counts the entries that found this line full and went on.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Line {
    hashes: [u32; ENTRIES_PER_LINE + 1],
    slots: [u32; ENTRIES_PER_LINE + 1],
}

impl Line {
    /// A bit for each place with this hash.
    #[inline(always)]
    fn matches(&self, hash: u32) -> u32 {
        self.hashes.iter().enumerate().fold(0, |bits, (place, &own)| bits | u32::from(own == hash) << place)
    }

    #[inline(always)]
    fn place_of(&self, hash: u32, mut is_wanted: impl FnMut(u32) -> bool) -> Option<usize> {
        let mut bits = self.matches(hash);
        while bits != 0 {
            let place = bits.trailing_zeros() as usize % self.slots.len();
            if is_wanted(self.slots[place]) {
                return Some(place);
            }
            bits &= bits - 1;
        }
        None
    }

    #[inline(always)]
    fn passed_by(&mut self) -> &mut u32 {
        &mut self.slots[ENTRIES_PER_LINE]
    }
}

struct Shard {
    /// A power of two of them.
    lines: Box<[Line]>,
    len: usize,
}

impl Default for Shard {
    fn default() -> Shard {
        Shard { lines: Box::new([Line::default()]), len: 0 }
    }
}

impl Shard {
    #[inline(always)]
    fn line_at(&self, hash: u32, steps: usize) -> usize {
        (hash as usize).wrapping_add(steps) & (self.lines.len() - 1)
    }

    #[inline(always)]
    fn put(&mut self, hash: u32, slot: u32) {
        for steps in 0.. {
            let line = &mut self.lines[self.line_at(hash, steps)];
            let place = line.matches(UNUSED).trailing_zeros() as usize;
            if place < ENTRIES_PER_LINE {
                (line.hashes[place], line.slots[place]) = (hash, slot);
                return;
            }
            *line.passed_by() += 1;
        }
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![Line::default(); 2 * self.lines.len()].into();
        for line in std::mem::replace(&mut self.lines, larger) {
            let entries = line.hashes.into_iter().zip(line.slots).filter(|&(hash, _)| hash != UNUSED);
            entries.for_each(|(hash, slot)| self.put(hash, slot));
        }
    }
}

#[derive(Default)]
pub(crate) struct Index([Shard; SHARDS]);

impl Index {
    #[inline(always)]
    fn first_line(&self, hash: KeyHash) -> &Line {
        let shard = &self.0[usize::from(hash.shard) % SHARDS];
        &shard.lines[shard.line_at(hash.within, 0)]
    }

    /// Brings the lines of these hashes into the cache.
    #[inline]
    pub fn warm(&self, hashes: impl Iterator<Item = KeyHash>) {
        std::hint::black_box(hashes.fold(0, |sum, hash| sum ^ self.first_line(hash).hashes[0]));
    }

    /// For each hash, nearly always the slot of a key that is present, and otherwise any number. Inlined into another
    /// loop, this is not vectorized, and takes three times as long.
    #[inline(never)]
    pub fn guess(&self, hashes: &[KeyHash], slots: &mut Vec<u32>) {
        slots.clear();
        slots.extend(hashes.iter().map(|&hash| {
            let line = self.first_line(hash);
            let if_equal = |(&own, &slot): (&u32, &u32)| slot & u32::from(own == hash.within).wrapping_neg();
            line.hashes.iter().zip(&line.slots).map(if_equal).fold(0, |found, slot| found | slot)
        }));
    }

    #[inline(always)]
    pub fn find(&self, hash: KeyHash, mut has_key: impl FnMut(u32) -> bool) -> Option<u32> {
        let shard = &self.0[usize::from(hash.shard) % SHARDS];
        for steps in 0..shard.lines.len() {
            let line = &shard.lines[shard.line_at(hash.within, steps)];
            match line.place_of(hash.within, &mut has_key) {
                Some(place) => return Some(line.slots[place]),
                None if line.slots[ENTRIES_PER_LINE] == 0 => break,
                None => {}
            }
        }
        None
    }

    #[inline]
    pub fn insert(&mut self, hash: KeyHash, slot: u32) {
        let shard = &mut self.0[usize::from(hash.shard) % SHARDS];
        if shard.len == FULLEST * shard.lines.len() {
            shard.grow();
        }
        shard.len += 1;
        shard.put(hash.within, slot);
    }

    /// The entry must be present.
    #[inline]
    pub fn remove(&mut self, hash: KeyHash, slot: u32) {
        let shard = &mut self.0[usize::from(hash.shard) % SHARDS];
        for steps in 0..shard.lines.len() {
            let line = &mut shard.lines[shard.line_at(hash.within, steps)];
            if let Some(place) = line.place_of(hash.within, |own| own == slot) {
                line.hashes[place] = UNUSED;
                shard.len -= 1;
                return;
            }
            *line.passed_by() = line.passed_by().saturating_sub(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use std::collections::BTreeMap;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// All hashes are in one shard, and many are equal or share a line.
        #[test]
        fn it_finds_what_a_map_holds(steps in prop::collection::vec((0..60u32, 0..12u64, 0..3u64), 0..300)) {
            let (mut index, mut model) = (Index::default(), BTreeMap::new());
            for (slot, high, low) in steps {
                let hash = model.get(&slot).copied().unwrap_or(KeyHash::new(high * 8 + low * 7 % 8));
                match model.remove(&slot) {
                    Some(_) => index.remove(hash, slot),
                    None => {
                        index.insert(hash, slot);
                        model.insert(slot, hash);
                    }
                }
                prop_assert_eq!(index.find(hash, |own| own == slot).is_some(), model.contains_key(&slot));
                prop_assert!(model.iter().all(|(&slot, &hash)| index.find(hash, |own| own == slot) == Some(slot)));
            }
            model.into_iter().for_each(|(slot, hash)| index.remove(hash, slot));
            prop_assert!(index.0[0].len == 0 && index.0[0].lines.iter_mut().all(|line| *line.passed_by() == 0));
        }
    }

    #[test]
    fn nine_guesses_in_ten_are_right_however_full_it_is() {
        let (mut index, hash) =
            (Index::default(), |slot: u32| KeyHash::new(xxhash_rust::xxh3::xxh3_64(&slot.to_le_bytes())));
        for end in (1000..=20_000).step_by(1000) {
            (end - 1000..end).for_each(|slot| index.insert(hash(slot), slot));
            let mut guesses = Vec::new();
            index.guess(&Vec::from_iter((0..end).map(hash)), &mut guesses);
            assert!((0..end).zip(guesses).filter(|(slot, guess)| slot == guess).count() as u32 > end / 10 * 9);
        }
    }
}
