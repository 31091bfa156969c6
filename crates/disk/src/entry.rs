//! One key as the buffer and the blocks of a run hold it. This layout is part of the checkpoint format.
//!
//! It is the key's hash in 8 bytes, a byte of flags, the lengths of the bytes and of the key, the time of the earliest
//! timer of each domain that has one, and the bytes. Lengths take 1 byte each, or 4 with the flag `LONG`. Numbers are
//! little-endian.

use millstream_core::Timestamp;
use millstream_core::key_groups::KeyGroup;

/// The flags of the event timer and of the processing timer.
const HAS_TIMER: [u8; 2] = [1, 2];
const REMOVED: u8 = 4;
const LONG: u8 = 8;

/// The key group of a hash.
#[inline]
pub fn group_of(hash: u64) -> usize {
    KeyGroup::with_hash(hash).index()
}

/// A key with its value, or the mark that it was removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    /// The hash that gives the key's group.
    pub hash: u64,
    /// The key and then the value, below 4 GiB.
    pub bytes: &'a [u8],
    /// How many of the bytes are the key.
    pub key_length: usize,
    /// The time of its earliest timer in each domain.
    pub timers: [Option<Timestamp>; 2],
    /// It hides the key's older entries.
    pub is_removed: bool,
}

impl<'a> Entry<'a> {
    /// The bytes that tell it from other keys.
    #[inline]
    pub fn key(&self) -> &'a [u8] {
        &self.bytes[..self.key_length]
    }

    pub(crate) fn write(&self, block: &mut Vec<u8>) {
        let is_long = self.bytes.len() > usize::from(u8::MAX);
        let flag = |is_set: bool, flag: u8| if is_set { flag } else { 0 };
        let timers = flag(self.timers[0].is_some(), HAS_TIMER[0]) | flag(self.timers[1].is_some(), HAS_TIMER[1]);
        block.extend(self.hash.to_le_bytes());
        block.push(timers | flag(self.is_removed, REMOVED) | flag(is_long, LONG));
        if is_long {
            block.extend((self.bytes.len() as u32).to_le_bytes());
            block.extend((self.key_length as u32).to_le_bytes());
        } else {
            block.extend([self.bytes.len() as u8, self.key_length as u8]);
        }
        for time in self.timers.into_iter().flatten() {
            block.extend(time.to_le_bytes());
        }
        block.extend_from_slice(self.bytes);
    }

    /// Takes the first entry off `block`. Gives none if no whole entry is left.
    #[inline]
    pub(crate) fn take(block: &mut &'a [u8]) -> Option<Entry<'a>> {
        #[inline]
        fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
            let (first, rest) = bytes.split_first_chunk()?;
            *bytes = rest;
            Some(*first)
        }

        let mut rest = *block;
        let (hash, [flags]) = (u64::from_le_bytes(take(&mut rest)?), take(&mut rest)?);
        let [length, key_length] = match flags & LONG {
            0 => take(&mut rest)?.map(usize::from),
            _ => [take(&mut rest)?, take(&mut rest)?].map(|length| u32::from_le_bytes(length) as usize),
        };
        let mut timers = [None; 2];
        for (timer, flag) in timers.iter_mut().zip(HAS_TIMER) {
            if flags & flag != 0 {
                *timer = Some(Timestamp::from_le_bytes(take(&mut rest)?));
            }
        }
        let (bytes, rest) = rest.split_at_checked(length).filter(|_| key_length <= length)?;
        *block = rest;
        Some(Entry { hash, bytes, key_length, timers, is_removed: flags & REMOVED != 0 })
    }

    /// The entries of a block that have this hash. They lie together, since a block is sorted.
    #[inline]
    pub(crate) fn with_hash(mut block: &'a [u8], hash: u64) -> impl Iterator<Item = Entry<'a>> {
        let entries = std::iter::from_fn(move || Entry::take(&mut block));
        entries.take_while(move |entry| entry.hash <= hash).filter(move |entry| entry.hash == hash)
    }
}
