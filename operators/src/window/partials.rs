//! The partial aggregates of one pane, each with the number of records that it stands for.
//!
//! Partials are only ever added, or all taken at once. That lets them sit in one array at the place of their hash or
//! just after, so that the usual lookup reads a single cache line.

use millstream_runtime::Key;
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

const FEWEST_PLACES: usize = 4;

pub(super) struct Partial<K, Acc> {
    pub key: K,
    pub accumulator: Acc,
    pub records: u64,
}

pub(super) struct Partials<K, Acc> {
    // Invariant: the length is a power of two, and at most half of the places are taken.
    places: Vec<Option<Partial<K, Acc>>>,
    taken: usize,
}

impl<K, Acc> Default for Partials<K, Acc> {
    fn default() -> Self {
        Partials::with_places(FEWEST_PLACES)
    }
}

impl<K, Acc> Partials<K, Acc> {
    fn with_places(count: usize) -> Self {
        Partials { places: std::iter::repeat_with(|| None).take(count).collect(), taken: 0 }
    }
}

/// The place of `key`, or the empty one where it belongs.
#[inline(always)]
fn place_of<'a, K: Key, Acc>(places: &'a mut [Option<Partial<K, Acc>>], key: &K) -> &'a mut Option<Partial<K, Acc>> {
    // The hasher is fixed so that a simulated run repeats exactly. The bound on partials bounds what collisions cost.
    let hash = if size_of::<K>() == 0 { 0 } else { FxBuildHasher.hash_one(key) as usize };
    let mask = places.len() - 1;
    let mut place = hash & mask;
    while places[place].as_ref().is_some_and(|partial| partial.key != *key) {
        place = (place + 1) & mask;
    }
    &mut places[place]
}

/// The table, in a form that a loop can keep in registers because it cannot grow.
pub(super) struct Fixed<'a, K, Acc> {
    places: &'a mut [Option<Partial<K, Acc>>],
    taken: &'a mut usize,
}

impl<K: Key, Acc> Fixed<'_, K, Acc> {
    /// The partial of `key`, unless that is new and the table is full.
    #[inline(always)]
    pub fn find_or_insert(&mut self, key: &K, create: impl FnOnce() -> Acc) -> Option<&mut Partial<K, Acc>> {
        let room = self.places.len() / 2;
        let place = place_of(self.places, key);
        if place.is_none() && *self.taken < room {
            std::hint::cold_path();
            *self.taken += 1;
            *place = Some(Partial { key: key.clone(), accumulator: create(), records: 0 });
        }
        place.as_mut()
    }
}

impl<K: Key, Acc> Partials<K, Acc> {
    pub fn len(&self) -> usize {
        self.taken
    }

    #[inline(always)]
    pub fn fixed(&mut self) -> Fixed<'_, K, Acc> {
        assert!(!self.places.is_empty());
        Fixed { places: &mut self.places, taken: &mut self.taken }
    }

    #[inline(always)]
    pub fn find(&mut self, key: &K) -> Option<&mut Partial<K, Acc>> {
        place_of(&mut self.places, key).as_mut()
    }

    /// The partial of `key`, and whether it is new.
    #[inline]
    pub fn find_or_insert(&mut self, key: &K, create: impl FnOnce() -> Acc) -> (&mut Partial<K, Acc>, bool) {
        if 2 * (self.taken + 1) > self.places.len() {
            self.grow();
        }
        let place = place_of(&mut self.places, key);
        let is_new = place.is_none();
        self.taken += usize::from(is_new);
        (place.get_or_insert_with(|| Partial { key: key.clone(), accumulator: create(), records: 0 }), is_new)
    }

    #[cold]
    fn grow(&mut self) {
        let larger = Partials { taken: self.taken, ..Partials::with_places(2 * self.places.len()) };
        for partial in std::mem::replace(self, larger).places.into_iter().flatten() {
            let place = place_of(&mut self.places, &partial.key);
            *place = Some(partial);
        }
    }

    #[inline]
    pub fn drain(&mut self, each: impl FnMut(Partial<K, Acc>)) {
        self.places.iter_mut().filter_map(Option::take).for_each(each);
        // Draining costs in proportion to the places, so they shrink with their use.
        self.places.truncate((4 * std::mem::take(&mut self.taken)).next_power_of_two().max(FEWEST_PLACES));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_keeps_one_partial_through_growth_and_reuse() {
        let mut partials = Partials::<u32, ()>::default();
        for keys in [1000, 3, 0, 70] {
            let new = (0..3 * keys).filter(|n| {
                let (partial, is_new) = partials.find_or_insert(&(n % keys), || ());
                partial.records += 1;
                is_new
            });
            assert_eq!(new.count(), keys as usize);
            let mut drained = Vec::new();
            partials.drain(|partial| drained.push((partial.key, partial.records)));
            drained.sort();
            assert_eq!(drained, Vec::from_iter((0..keys).map(|key| (key, 3))));
        }
    }
}
