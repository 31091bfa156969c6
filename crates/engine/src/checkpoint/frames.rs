//! The envelope of every file: a header with the format's version, and then frames with checksums.
//!
//! A frame is its length in 4 bytes, its payload, and the XXH3-64 of the payload in 8, both little-endian. Each hash is
//! seeded with the one before, so the last vouches for the whole file, order included.

use millstream_core::{Permanent, Result};
use millstream_io::storage::{Place, Storage, Upload};
use std::io::{self, Read};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The version of the checkpoint format that this release writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 1;
const MAGIC: [u8; 8] = *b"MILLCKPT";

/// What tells one file's contents from any other's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Digest {
    pub bytes: u64,
    pub checksum: u64,
}

impl Digest {
    fn add(&mut self, payload: &[u8]) {
        self.bytes += payload.len() as u64;
        self.checksum = xxh3_64_with_seed(payload, self.checksum);
    }

    /// Appends a frame to `file`, after the header if it is the first.
    fn frame(&mut self, payload: &[u8], file: &mut Vec<u8>) -> Result {
        let length = u32::try_from(payload.len()).map_err(|_| "a checkpoint cannot hold a value above 4 GiB")?;
        if self.bytes == 0 {
            file.extend(MAGIC.into_iter().chain(FORMAT_VERSION.to_le_bytes()));
        }
        self.add(payload);
        file.extend(length.to_le_bytes());
        file.extend_from_slice(payload);
        file.extend(self.checksum.to_le_bytes());
        Ok(())
    }
}

/// A whole file of one frame.
pub(crate) fn envelop(payload: &[u8]) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    Digest::default().frame(payload, &mut file).map(|()| file)
}

pub(crate) struct FrameWriter {
    name: String,
    upload: Box<dyn Upload>,
    digest: Digest,
}

impl FrameWriter {
    pub fn create(storage: &dyn Storage, name: String) -> Result<FrameWriter> {
        let upload = storage.create(&name).map_err(|error| Place(storage, &name).cannot("create", error))?;
        Ok(FrameWriter { name, upload, digest: Digest::default() })
    }

    /// The payload must not be empty.
    pub fn write(&mut self, storage: &dyn Storage, payload: &[u8]) -> Result {
        let mut frame = Vec::new();
        self.digest.frame(payload, &mut frame)?;
        self.upload.write_all(&frame).map_err(|error| Place(storage, &self.name).cannot("write", error))
    }

    pub fn finish(self, storage: &dyn Storage) -> Result<Digest> {
        self.upload.finish().map_err(|error| Place(storage, &self.name).cannot("write", error))?;
        Ok(self.digest)
    }
}

/// Shows each payload of a file, once its checksum has been found right.
pub(crate) fn read_frames(place: Place<'_>, each: &mut dyn FnMut(&[u8]) -> Result) -> Result<Digest> {
    let mut file = place.0.open(place.1).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Permanent(format!("{place} is missing").into()).into(),
        _ => place.cannot("open", error),
    })?;
    // The buffer grows with what the file really holds, whatever a damaged length says.
    let mut read = |length: u64, buffer: &mut Vec<u8>| {
        buffer.clear();
        file.by_ref().take(length).read_to_end(buffer).map_err(|error| place.cannot("read", error))
    };
    let cut_short = || place.damaged("it is cut short");
    let mut buffer = Vec::new();
    read((MAGIC.len() + size_of::<u32>()) as u64, &mut buffer)?;
    let (magic, version) =
        buffer.split_last_chunk().filter(|(magic, _)| magic.len() == MAGIC.len()).ok_or_else(cut_short)?;
    match u32::from_le_bytes(*version) {
        version if magic != MAGIC || version == 0 => {
            return Err(place.damaged("it does not start as a checkpoint does"));
        }
        version if version > FORMAT_VERSION => {
            let cause =
                format!("{place} has format {version}, and this millstream reads formats up to {FORMAT_VERSION}");
            return Err(Permanent(cause.into()).into());
        }
        _ => {}
    }
    let mut digest = Digest::default();
    while read(size_of::<u32>() as u64, &mut buffer)? > 0 {
        let length = u32::from_le_bytes(*buffer.first_chunk().ok_or_else(cut_short)?);
        read(u64::from(length) + size_of::<u64>() as u64, &mut buffer)?;
        let frame = buffer.split_last_chunk().filter(|(payload, _)| payload.len() == length as usize);
        let (payload, checksum) = frame.ok_or_else(cut_short)?;
        digest.add(payload);
        if digest.checksum != u64::from_le_bytes(*checksum) {
            return Err(place.damaged("a checksum does not match"));
        }
        each(payload)?;
    }
    Ok(digest)
}
