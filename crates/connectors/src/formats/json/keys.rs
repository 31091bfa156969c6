//! Predicts each key of a record from the key before it.
//!
//! A prediction is all the text between two values, such as `, "page": `, so one comparison checks the comma, the name
//! and the colon. It also gives the place of the next value without waiting for a search. A wrong one costs only that
//! comparison, so keys that are absent or come in any order are read correctly.

use super::syntax::{after_blanks, after_word, next_stop};
use crate::formats::fields::{Field, Resolver};
use crate::formats::scan;
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const LONGEST_PREDICTION: usize = 32;
const SLOTS: usize = 256;
/// A key that finds so many slots taken shares the first with its owner.
const MOST_PROBES: u8 = 8;

/// Whether a comma comes before a key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Member {
    First,
    Later,
}

/// What a key is read for. A prediction holds only where it was made.
#[derive(Clone, Copy)]
pub struct Place {
    pub member: Member,
    /// None unless the object is read as a derived struct.
    pub resolver: Option<Resolver>,
}

impl Place {
    /// Equal for equal places only, and never zero.
    #[inline(always)]
    fn number(self) -> u64 {
        self.resolver.map_or(1, |resolver| resolver as usize as u64) << 1 | self.member as u64
    }
}

/// Stands for a key. The key that followed it is kept under this number.
#[derive(Clone, Copy)]
pub struct Slot(u8);

impl Slot {
    pub const START: Slot = Slot(0);
}

/// The text between two values.
#[derive(Clone, Copy)]
pub struct Key {
    pub length: usize,
    /// Counted from the start of the text. A name has no escapes.
    name: (u16, u16),
    /// It means something only in a place with a resolver.
    pub field: Field,
    pub slot: Slot,
}

impl Key {
    #[inline(always)]
    pub fn name_at(self, at: usize) -> Range<usize> {
        at + usize::from(self.name.0)..at + usize::from(self.name.1)
    }
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Prediction {
    text: [u8; LONGEST_PREDICTION],
    key: Key,
    /// Zero if nothing is predicted.
    place: u64,
    /// A bit for each byte of `text` that is not in use.
    unused: u32,
    /// The hash of the key that has this slot, or zero.
    owner: u32,
}

pub struct Keys([Prediction; SLOTS]);

impl Default for Keys {
    fn default() -> Keys {
        let key = Key { length: 0, name: (0, 0), field: Field::IGNORED, slot: Slot::START };
        let mut keys = Keys([Prediction { text: [0; _], key, place: 0, unused: 0, owner: 0 }; _]);
        keys.0[usize::from(Slot::START.0)].owner = u32::MAX;
        keys
    }
}

impl Keys {
    /// The key at `at`, if it is the one that followed the key of `previous` last time.
    #[inline(always)]
    pub fn predicted(&self, bytes: &[u8], at: usize, place: Place, previous: Slot) -> Option<Key> {
        let prediction = &self.0[usize::from(previous.0)];
        let found = scan::chunk_at::<LONGEST_PREDICTION>(bytes, at)?.as_chunks().0;
        let expected = prediction.text.as_chunks().0;
        let equal =
            u32::from(scan::equal(&found[0], &expected[0])) | u32::from(scan::equal(&found[1], &expected[1])) << 16;
        (equal | prediction.unused == u32::MAX && prediction.place == place.number()).then_some(prediction.key)
    }

    /// Reads the key at `at`, and predicts it from now on.
    pub fn learn(&mut self, text: &str, at: usize, place: Place, previous: Slot) -> Option<Key> {
        let (bytes, prediction) = (text.as_bytes(), &self.0[usize::from(previous.0)]);
        // The last keys of a message are too near its end for the wide comparison.
        if let Some(rest) = bytes.get(at..).filter(|rest| rest.len() < LONGEST_PREDICTION)
            && prediction.place == place.number()
            && rest.starts_with(&prediction.text[..prediction.key.length])
        {
            return Some(prediction.key);
        }
        let quote = if place.member == Member::First { at } else { after_word(bytes, after_blanks(bytes, at), b",")? };
        let start = after_word(bytes, after_blanks(bytes, quote), b"\"")?;
        let stop = next_stop(bytes, start);
        let colon = after_blanks(bytes, after_word(bytes, stop, b"\"")?);
        let end = after_blanks(bytes, after_word(bytes, colon, b":")?);
        let name = text.get(start..stop)?;
        let key = Key {
            length: end - at,
            name: ((start - at).try_into().ok()?, (stop - at).try_into().ok()?),
            field: place.resolver.map_or(Some(Field::IGNORED), |resolve| resolve(name))?,
            slot: self.slot_of(xxh3_64_with_seed(name.as_bytes(), place.number() >> 1)),
        };
        if key.length <= LONGEST_PREDICTION {
            let prediction = &mut self.0[usize::from(previous.0)];
            prediction.text[..key.length].copy_from_slice(&bytes[at..end]);
            (prediction.key, prediction.place, prediction.unused) =
                (key, place.number(), (u64::MAX << key.length) as u32);
        }
        Some(key)
    }

    fn slot_of(&mut self, hash: u64) -> Slot {
        let (first, own) = ((hash >> 32) as u8, hash as u32 | 1);
        let mut probes = (0..MOST_PROBES).map(|step| first.wrapping_add(step));
        let Some(slot) = probes.find(|&slot| [own, 0].contains(&self.0[usize::from(slot)].owner)) else {
            return Slot(first);
        };
        self.0[usize::from(slot)].owner = own;
        Slot(slot)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LATER: Place = Place { member: Member::Later, resolver: None };

    #[test]
    fn a_key_is_predicted_once_it_has_been_read_but_only_in_its_place() {
        let (mut keys, line) = (Keys::default(), format!("1, \"page\": 2{:40}", ""));
        let predicted = |keys: &Keys, line: &str, place| {
            keys.predicted(line.as_bytes(), 1, place, Slot::START).map(|key| (key.name_at(1), key.length))
        };
        assert_eq!(predicted(&keys, &line, LATER), None);
        assert!(keys.learn(&line, 1, LATER, Slot::START).is_some());
        assert_eq!(predicted(&keys, &line, LATER), Some((4..8, 10)));
        assert_eq!(predicted(&keys, &line, Place { member: Member::First, ..LATER }), None);
        assert_eq!(predicted(&keys, &line, Place { resolver: Some(|_| None), ..LATER }), None);
        assert_eq!(predicted(&keys, &line.replace("page", "pane"), LATER), None);
    }

    #[test]
    fn all_keys_of_a_wide_record_are_predicted_the_second_time() {
        let (mut keys, line) = (Keys::default(), String::from_iter((0..100).map(|n| format!(",\"key {n:2}\":"))));
        let (line, starts) = (format!("{line}{:40}0", 0), (0..99).map(|n| 10 * n));
        starts.clone().fold(Slot::START, |previous, at| keys.learn(&line, at, LATER, previous).unwrap().slot);
        starts.fold(Slot::START, |previous, at| keys.predicted(line.as_bytes(), at, LATER, previous).unwrap().slot);
    }
}
