//! The hidden objects that make open parts durable in S3, where nothing can be appended to.
//!
//! A *segment* holds what some parts of one writer have gained since the last. It is a series of slices, each of which
//! is the length of a part's name in 2 bytes, the name, an offset in the part in 8 bytes, a length in 4 bytes, and the
//! content. Numbers are little-endian. A segment is deleted once all of its parts are published.

use super::store::Part;
use crate::files::cannot;
use crate::s3::PART_BYTES;
use millstream_core::Result;
use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

/// What one writer has uploaded.
#[derive(Default)]
pub struct Segments {
    /// By name: how much of each unpublished part is durable, and the segments that hold it.
    parts: HashMap<String, (u64, Vec<u64>)>,
    /// How many unpublished parts each segment has.
    users: HashMap<u64, usize>,
    next: u64,
}

impl Segments {
    /// Gives `upload` the number and the content of each new segment.
    pub fn add(
        &mut self,
        parts: &[Part],
        path_of: impl Fn(&Part) -> Result<PathBuf>,
        upload: impl Fn(u64, Vec<u8>) -> Result,
    ) -> Result {
        let mut segment = Vec::new();
        for part in parts {
            let (path, (durable, segments)) = (path_of(part)?, self.parts.entry(part.name.clone()).or_default());
            let mut file = File::open(&path).map_err(cannot("read", &path))?;
            file.seek(SeekFrom::Start(*durable)).map_err(cannot("read", &path))?;
            while *durable < part.bytes {
                let length = (part.bytes - *durable).min((PART_BYTES - segment.len()) as u64) as usize;
                segment.extend((part.name.len() as u16).to_le_bytes());
                segment.extend(part.name.as_bytes());
                segment.extend(durable.to_le_bytes());
                segment.extend((length as u32).to_le_bytes());
                let start = segment.len();
                segment.resize(start + length, 0);
                file.read_exact(&mut segment[start..]).map_err(cannot("read", &path))?;
                *durable += length as u64;
                segments.push(self.next);
                *self.users.entry(self.next).or_default() += 1;
                if segment.len() >= PART_BYTES {
                    upload(self.next, std::mem::take(&mut segment))?;
                    self.next += 1;
                }
            }
        }
        if !segment.is_empty() {
            upload(self.next, segment)?;
            self.next += 1;
        }
        Ok(())
    }

    /// Forgets parts that are published, and gives the segments that no other part needs.
    pub fn release(&mut self, parts: &[Part]) -> Vec<u64> {
        let segments = parts.iter().filter_map(|part| self.parts.remove(&part.name)).flat_map(|(_, segments)| segments);
        let is_last_use = |segment: &u64| {
            let users = self.users.remove(segment).unwrap_or(1) - 1;
            self.users.extend((users > 0).then_some((*segment, users)));
            users == 0
        };
        segments.filter(is_last_use).collect()
    }
}

/// The name of the part, the offset and the content of each slice, up to any damage.
pub fn slices(mut segment: &[u8]) -> impl Iterator<Item = (&str, u64, &[u8])> {
    std::iter::from_fn(move || {
        let (length, rest) = segment.split_first_chunk()?;
        let (name, rest) = rest.split_at_checked(u16::from_le_bytes(*length).into())?;
        let (offset, rest) = rest.split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        let (content, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        segment = rest;
        Some((str::from_utf8(name).ok()?, u64::from_le_bytes(*offset), content))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::RefCell;

    #[test]
    fn a_segment_has_its_stored_form_and_lasts_until_its_last_part_is_published() {
        let (folder, uploaded) = (tempfile::tempdir().unwrap(), RefCell::new(Vec::new()));
        let part = |name: &str, content: &str| {
            std::fs::write(folder.path().join(name), content).unwrap();
            let (name, folder, bytes) = (name.into(), String::new(), content.len() as u64);
            Part { name, folder, generation: 1, bytes, is_complete: false, is_staged: false }
        };
        let mut segments = Segments::default();
        let mut add = |parts: &[Part]| {
            let upload = |_, segment| {
                uploaded.borrow_mut().push(segment);
                Ok(())
            };
            segments.add(parts, |part| Ok(folder.path().join(&part.name)), upload).unwrap();
        };
        add(&[part("a", "1"), part("b", "22")]);
        add(&[part("a", "1"), part("b", "223")]);
        let uploaded = uploaded.take();
        assert_eq!(Vec::from_iter(slices(&uploaded[0])), [("a", 0, &b"1"[..]), ("b", 0, b"22")]);
        assert_eq!(uploaded[1], b"\x01\0b\x02\0\0\0\0\0\0\0\x01\0\0\x003");
        assert_eq!([part("b", ""), part("a", "")].map(|part| segments.release(&[part])), [[1], [0]]);
    }
}
