//! A map by linear hashing: each page is a bucket, and one bucket at a time is split or merged as the map changes size.

use super::page::{Entries, check_size};
use super::{Collections, Header, Name};
use millstream_core::Result;
use millstream_core::key_groups::hash_of;
use serde_bytes::Bytes;

/// The average entries of a bucket stay between these.
const FEWEST_ENTRIES: u64 = 2;
const MOST_ENTRIES: u64 = 8;

/// The bucket of a key, among so many.
fn bucket_of(key: &[u8], buckets: u64) -> u64 {
    let span = buckets.next_power_of_two();
    let bucket = hash_of(&Bytes::new(key)) % span;
    if bucket < buckets.max(1) { bucket } else { bucket - span / 2 }
}

/// The bucket that `bucket` is split from.
fn parent_of(bucket: u64) -> u64 {
    bucket - (1 << bucket.ilog2())
}

/// A copy of some entries of a map.
#[derive(Default)]
pub struct Bucket {
    entries: Entries,
    next: usize,
}

impl Bucket {
    /// The next key and value.
    pub fn next_entry(&mut self) -> Option<(&[u8], &[u8])> {
        let entry = self.entries.at(self.next)?;
        self.next = entry.place.end;
        Some((entry.key, entry.value))
    }
}

impl Collections {
    /// Shows the value of `key`, if the map has it.
    pub fn map_get<R>(&mut self, name: Name, key: &[u8], look: impl FnOnce(&[u8]) -> R) -> Result<Option<R>> {
        let bucket = bucket_of(key, self.header(name)?.offset);
        self.read(name.text, bucket, |entries| entries.find(key).map(|entry| look(entry.value)))
    }

    /// Returns whether the key is new.
    pub fn map_insert(&mut self, name: Name, key: &[u8], value: &[u8]) -> Result<bool> {
        check_size(key, value)?;
        let Header { kind, len, offset } = self.header(name)?;
        let mut buckets = offset.max(1);
        let is_new = self.write(name.text, bucket_of(key, buckets), |entries| {
            let place = entries.find(key).map(|entry| entry.place);
            entries.put(place.clone(), key, value);
            place.is_none()
        })?;
        if !is_new {
            return Ok(false);
        }
        if len >= buckets * MOST_ENTRIES {
            let is_moved = |key: &[u8]| bucket_of(key, buckets + 1) == buckets;
            let moved = self.write(name.text, parent_of(buckets), |entries| entries.take_if(is_moved))?;
            self.write(name.text, buckets, |entries| entries.append(&moved))?;
            buckets += 1;
        }
        self.set_header(name.text, Header { kind, len: len + 1, offset: buckets }).map(|()| true)
    }

    /// Returns whether the map had the key.
    pub fn map_remove(&mut self, name: Name, key: &[u8]) -> Result<bool> {
        let Header { kind, len, offset: mut buckets } = self.header(name)?;
        let bucket = bucket_of(key, buckets);
        let Some(place) = self.read(name.text, bucket, |entries| entries.find(key).map(|entry| entry.place))? else {
            return Ok(false);
        };
        self.write(name.text, bucket, |entries| entries.remove(place.clone()))?;
        if buckets > 1 && len <= buckets * FEWEST_ENTRIES {
            buckets -= 1;
            let moved = self.write(name.text, buckets, std::mem::take)?;
            self.write(name.text, parent_of(buckets), |entries| entries.append(&moved))?;
        }
        self.set_header(name.text, Header { kind, len: len - 1, offset: buckets }).map(|()| true)
    }

    /// The number of buckets. Entries move between buckets only when it changes.
    pub fn map_buckets(&mut self, name: Name) -> Result<u64> {
        Ok(self.header(name)?.offset)
    }

    /// The entries of one bucket.
    pub fn map_bucket(&mut self, name: Name, bucket: u64) -> Result<Bucket> {
        self.read(name.text, bucket, |entries| Bucket { entries: entries.clone(), next: 0 })
    }

    /// Removes the entries that `keep` refuses, and shows it each entry once.
    pub fn map_retain(&mut self, name: Name, keep: &mut dyn FnMut(&[u8], &[u8]) -> Result<bool>) -> Result {
        let mut header = self.header(name)?;
        for bucket in 0..header.offset {
            let (all, mut kept, before) =
                (self.read(name.text, bucket, Entries::clone)?, Entries::default(), header.len);
            let mut len = before;
            for entry in all.iter() {
                if keep(entry.key, entry.value)? { kept.put(None, entry.key, entry.value) } else { len -= 1 }
            }
            if len < before {
                header.len = len;
                self.write(name.text, bucket, |entries| *entries = std::mem::take(&mut kept))?;
                self.set_header(name.text, header)?;
            }
        }
        while header.len > 0 && header.offset > 1 && header.len < header.offset * FEWEST_ENTRIES {
            header.offset -= 1;
            let moved = self.write(name.text, header.offset, std::mem::take)?;
            self.write(name.text, parent_of(header.offset), |entries| entries.append(&moved))?;
            self.set_header(name.text, header)?;
        }
        Ok(())
    }
}
