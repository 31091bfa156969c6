//! Writes files of [frames](millstream_core::frames) to a storage, and reads them back in order.

use millstream_core::frames::{Digest, FORMAT_VERSION, MAGIC, Version};
use millstream_core::key_files::{KeyFile, KeyFileName};
use millstream_core::{Permanent, Result};
use millstream_io::storage::{Place, Storage, Upload};
use std::io::{self, Read};

/// A whole file of one frame.
pub(crate) fn envelop(payload: &[u8], version: Version) -> Result<Vec<u8>> {
    let mut file = version.header();
    Digest::default().frame(payload, &mut file).map(|()| file)
}

/// The blocks of a run are small, so they are read and written several at a time.
const BUFFER_BYTES: usize = 64 << 10;

pub(crate) struct FrameWriter {
    name: String,
    upload: Box<dyn Upload>,
    unwritten: Vec<u8>,
    digest: Digest,
}

impl FrameWriter {
    pub fn create(storage: &dyn Storage, name: KeyFileName) -> Result<FrameWriter> {
        let (unwritten, name) = (name.version().header(), name.to_string());
        let upload = storage.create(&name).map_err(|error| Place(storage, &name).cannot("create", error))?;
        Ok(FrameWriter { name, upload, unwritten, digest: Digest::default() })
    }

    /// The payload must not be empty.
    pub fn write(&mut self, storage: &dyn Storage, payload: &[u8]) -> Result {
        self.digest.frame(payload, &mut self.unwritten)?;
        if self.unwritten.len() >= BUFFER_BYTES { self.flush(storage) } else { Ok(()) }
    }

    fn flush(&mut self, storage: &dyn Storage) -> Result {
        let frames = std::mem::take(&mut self.unwritten);
        self.upload.write_all(&frames).map_err(|error| Place(storage, &self.name).cannot("write", error))
    }

    pub fn finish(mut self, storage: &dyn Storage) -> Result<Digest> {
        self.flush(storage)?;
        self.upload.finish().map_err(|error| Place(storage, &self.name).cannot("write", error))?;
        Ok(self.digest)
    }
}

/// Shows each payload of a file of keys, and fails unless it is the file that was saved.
pub(crate) fn read_key_file(storage: &dyn Storage, file: &KeyFile, each: &mut dyn FnMut(&[u8]) -> Result) -> Result {
    let place = Place(storage, &file.name.to_string());
    let is_whole = read_frames(place, each)? == file.digest;
    if is_whole { Ok(()) } else { Err(place.damaged("it is cut short, or is not the file that was saved")) }
}

/// Shows each payload of a file, once its checksum has been found right.
pub(crate) fn read_frames(place: Place<'_>, each: &mut dyn FnMut(&[u8]) -> Result) -> Result<Digest> {
    let file = place.0.open(place.1).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Permanent(format!("{place} is missing").into()).into(),
        _ => place.cannot("open", error),
    })?;
    let mut file = io::BufReader::with_capacity(BUFFER_BYTES, file);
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
