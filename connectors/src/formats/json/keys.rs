//! Predicts each key of a record from the key before it.
//!
//! A prediction is all the text between two values, such as `, "page": `, so one comparison checks the comma, the name
//! and the colon. It also gives the place of the next value without waiting for a search. A wrong one costs only that
//! comparison, so keys that share a slot, are absent or come in any order are read correctly.

use super::syntax::{after_blanks, after_word, next_stop};
use crate::formats::scan;
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const LONGEST_PREDICTION: usize = 32;

/// Whether a comma comes before a key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Member {
    First,
    Later,
}

/// A hash of a key and its depth, under which the key that followed it is kept.
#[derive(Clone, Copy)]
pub struct Slot(u8);

impl Slot {
    pub const START: Slot = Slot(0);
}

#[derive(Clone, Copy)]
struct Prediction {
    text: [u8; LONGEST_PREDICTION],
    /// A bit for each byte of `text` that is not in use.
    unused: u32,
    length: u8,
    name: (u8, u8),
    /// None if nothing is predicted.
    member: Option<Member>,
    slot: Slot,
}

impl Prediction {
    const NONE: Prediction =
        Prediction { text: [0; _], unused: 0, length: 0, name: (0, 0), member: None, slot: Slot(0) };

    #[inline(always)]
    fn key_at(&self, at: usize) -> Key {
        let name = at + usize::from(self.name.0)..at + usize::from(self.name.1);
        Key { name, end: at + usize::from(self.length), slot: self.slot }
    }
}

/// A key that has been read.
pub struct Key {
    /// It has no escapes.
    pub name: Range<usize>,
    /// After the colon.
    pub end: usize,
    pub slot: Slot,
}

pub struct Keys([Prediction; 256]);

impl Default for Keys {
    fn default() -> Keys {
        Keys([Prediction::NONE; _])
    }
}

impl Keys {
    /// The key at `at`, if it is the one that followed the key of `previous` last time.
    #[inline(always)]
    pub fn predicted(&self, bytes: &[u8], at: usize, member: Member, previous: Slot) -> Option<Key> {
        let prediction = &self.0[usize::from(previous.0)];
        let found = bytes.get(at..)?.first_chunk::<LONGEST_PREDICTION>()?.as_chunks().0;
        let expected = prediction.text.as_chunks().0;
        let equal =
            u32::from(scan::equal(&found[0], &expected[0])) | u32::from(scan::equal(&found[1], &expected[1])) << 16;
        (equal | prediction.unused == u32::MAX && prediction.member == Some(member)).then(|| prediction.key_at(at))
    }

    /// Reads the key at `at`, and predicts it from now on.
    #[inline(never)]
    pub fn learn(&mut self, bytes: &[u8], at: usize, member: Member, previous: Slot, depth: usize) -> Option<Key> {
        let prediction = &mut self.0[usize::from(previous.0)];
        // The last keys of a message are too near its end for the wide comparison.
        if let Some(rest) = bytes.get(at..).filter(|rest| rest.len() < LONGEST_PREDICTION)
            && prediction.member == Some(member)
            && rest.starts_with(&prediction.text[..prediction.length.into()])
        {
            return Some(prediction.key_at(at));
        }
        let quote = if member == Member::First { at } else { after_word(bytes, after_blanks(bytes, at), b",")? };
        let start = after_word(bytes, after_blanks(bytes, quote), b"\"")?;
        let name = start..next_stop(bytes, start);
        let colon = after_blanks(bytes, after_word(bytes, name.end, b"\"")?);
        let end = after_blanks(bytes, after_word(bytes, colon, b":")?);
        let slot = Slot((xxh3_64_with_seed(&bytes[name.clone()], depth as u64) as u8).max(Slot::START.0 + 1));
        if let length @ ..=LONGEST_PREDICTION = end - at {
            prediction.text[..length].copy_from_slice(&bytes[at..end]);
            *prediction = Prediction {
                unused: (u64::MAX << length) as u32,
                length: length as u8,
                name: ((name.start - at) as u8, (name.end - at) as u8),
                member: Some(member),
                slot,
                ..*prediction
            };
        }
        Some(Key { name, end, slot })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_predicted_once_it_has_been_read_but_only_where_it_is_allowed() {
        let (mut keys, line) = (Keys::default(), format!("1, \"page\": 2{:40}", ""));
        let predicted = |keys: &Keys, line: &str, member| {
            keys.predicted(line.as_bytes(), 1, member, Slot::START).map(|key| (key.name, key.end))
        };
        assert_eq!(predicted(&keys, &line, Member::Later), None);
        assert!(keys.learn(line.as_bytes(), 1, Member::Later, Slot::START, 1).is_some());
        assert_eq!(predicted(&keys, &line, Member::Later), Some((4..8, 11)));
        assert_eq!(predicted(&keys, &line, Member::First), None);
        assert_eq!(predicted(&keys, &line.replace("page", "pane"), Member::Later), None);
    }
}
