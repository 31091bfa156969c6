//! The envelope of every file of a checkpoint: a header with the format's version, and then frames with checksums.
//!
//! A frame is its length in 4 bytes, its payload, and the XXH3-64 of the payload in 8, both little-endian. Each hash is
//! seeded with the one before, so the last vouches for the whole file, order included. That seed lies just before
//! the frame, so a frame can also be checked by itself.

use crate::Result;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The newest version of the checkpoint format that this release writes and reads.
pub const FORMAT_VERSION: u32 = 2;
/// The first bytes of every file.
pub const MAGIC: [u8; 8] = *b"MILLCKPT";
/// The magic and the version.
pub const HEADER_BYTES: usize = MAGIC.len() + size_of::<u32>();
/// What a frame has before its payload.
pub const LENGTH_BYTES: usize = size_of::<u32>();
/// What a frame has after its payload.
pub const CHECKSUM_BYTES: usize = size_of::<u64>();

/// A file gets the oldest version that can hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// Keyed state is in files of entries.
    Entries = 1,
    /// Keyed state may also be in sorted runs.
    Runs = 2,
}

impl Version {
    /// The start of a file of this version.
    pub fn header(self) -> Vec<u8> {
        MAGIC.into_iter().chain((self as u32).to_le_bytes()).collect()
    }
}

/// What tells one file's contents from any other's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Digest {
    /// The lengths of the payloads, added up.
    pub bytes: u64,
    /// The checksum of the last frame.
    pub checksum: u64,
}

impl Digest {
    /// Takes in the payload of the next frame.
    pub fn add(&mut self, payload: &[u8]) {
        self.bytes += payload.len() as u64;
        self.checksum = xxh3_64_with_seed(payload, self.checksum);
    }

    /// Appends the next frame to `file`.
    pub fn frame(&mut self, payload: &[u8], file: &mut Vec<u8>) -> Result {
        let length = u32::try_from(payload.len()).map_err(|_| "a checkpoint cannot hold a value above 4 GiB")?;
        self.add(payload);
        file.extend(length.to_le_bytes());
        file.extend_from_slice(payload);
        file.extend(self.checksum.to_le_bytes());
        Ok(())
    }
}

/// The payload of `frame`, if that is one whole frame whose checksum is right after the checksum `seed`.
pub fn payload_of(frame: &[u8], seed: u64) -> Option<&[u8]> {
    let (length, rest) = frame.split_first_chunk()?;
    let (payload, checksum) = rest.split_last_chunk()?;
    let is_sound = u32::from_le_bytes(*length) as usize == payload.len()
        && u64::from_le_bytes(*checksum) == xxh3_64_with_seed(payload, seed);
    is_sound.then_some(payload)
}
