//! What a file was like when it was listed, and which of its bytes were then to be read.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::time::{SystemTime, UNIX_EPOCH};
use xxhash_rust::xxh3::Xxh3;

/// A longer file is known by so many pieces, at its start, at its end and evenly between.
const PIECES: u64 = 16;
const PIECE_BYTES: u64 = 4096;

/// Stands for the bytes of a file. Checkpoints hold it, so its computation must never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Content {
    pub length: u64,
    pub(super) digest: u64,
}

impl Content {
    /// That of the first `length` bytes of `file`, if it has so many.
    pub fn of(mut file: &File, length: u64) -> io::Result<Option<Content>> {
        let is_sampled = Content { length, digest: 0 }.is_sampled();
        let (pieces, size) = if is_sampled { (PIECES, PIECE_BYTES) } else { (1, length) };
        let (mut hash, mut bytes) = (Xxh3::new(), vec![0; size as usize]);
        for piece in 0..pieces {
            let start = u128::from(length - size) * u128::from(piece) / u128::from(PIECES - 1);
            match file.seek(SeekFrom::Start(start as u64)).and_then(|_| file.read_exact(&mut bytes)) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
                read => read?,
            }
            hash.update(&bytes);
        }
        Ok(Some(Content { length, digest: hash.digest() }))
    }

    /// Whether some bytes make no difference to it.
    pub fn is_sampled(self) -> bool {
        self.length > PIECES * PIECE_BYTES
    }

    pub fn is_start_of(self, file: &File) -> io::Result<bool> {
        Ok(Content::of(file, self.length)? == Some(self))
    }
}

/// Tells a file from the others on its file system, whatever its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Inode {
    pub(super) number: u64,
    /// It is 0 where the file system does not say. The number alone is soon given to another file.
    pub(super) created: u64,
}

impl Inode {
    pub fn of(file: &Metadata) -> Inode {
        Inode { number: crate::files::stamp::Stamp::of(file).number, created: nanoseconds(file.created()) }
    }

    pub fn may_be_reused(self) -> bool {
        self.created == 0
    }
}

/// The digest of the first `length` bytes of `file`, if it has so many.
#[cfg(any(feature = "avro", feature = "parquet", feature = "s3"))]
pub fn digest_of(file: &File, length: u64) -> io::Result<Option<u64>> {
    Ok(Content::of(file, length)?.map(|content| content.digest))
}

pub fn nanoseconds(time: io::Result<SystemTime>) -> u64 {
    time.ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).map_or(0, |time| time.as_nanos() as u64)
}

/// A watched file has one version for what it held when it was found, and one more for each time that it has grown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    /// The same for all versions of a file, and for no other file.
    pub(super) origin: u64,
    pub(super) inode: Inode,
    pub(super) modified: u64,
    pub(super) content: Content,
    /// It has the records that start from here.
    pub start: u64,
    /// It has the records that start before here, or else as many as its reader finds.
    pub end: Option<u64>,
}

impl Version {
    pub fn tag(&self) -> String {
        let Version { origin, inode, modified, content, start, end } = *self;
        let fields = [origin, inode.number, inode.created, modified, content.length, content.digest, start];
        Vec::from_iter(fields.into_iter().chain(end).map(|field| format!("{field:x}"))).join(".")
    }

    pub fn parse(tag: &str) -> Option<Version> {
        let mut fields = tag.split('.').map_while(|field| u64::from_str_radix(field, 16).ok());
        let mut next = || fields.next();
        Some(Version {
            origin: next()?,
            inode: Inode { number: next()?, created: next()? },
            modified: next()?,
            content: Content { length: next()?, digest: next()? },
            start: next()?,
            end: next(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn the_digest_and_the_tag_are_those_that_checkpoints_hold() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&Vec::from_iter((0..100_000u32).flat_map(u32::to_le_bytes))).unwrap();
        let content = |length| Content::of(&file, length).unwrap();
        let digests = [65_536, 400_000, 400_001].map(|length| content(length).map(|content| content.digest));
        assert_eq!(digests, [Some(12_162_467_394_319_753_201), Some(8_489_538_866_490_438_950), None]);
        let version = Version::parse("1.2.3.4.a.6.7.8").unwrap();
        assert_eq!((version.content.length, version.start, version.end), (10, 7, Some(8)));
        assert_eq!(version.tag(), "1.2.3.4.a.6.7.8");
    }
}
