//! Writes files of [frames](millstream_core::frames) to a storage, and reads them back in order.

use millstream_core::frames::{CHECKSUM_BYTES, Digest, FORMAT_VERSION, HEADER_BYTES, LENGTH_BYTES, MAGIC, Version};
use millstream_core::key_files::{KeyFile, KeyFileName};
use millstream_core::{BoxError, Permanent, Result};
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
    FrameReader::of_key_file(storage, file)?.for_each(each)
}

/// Shows each payload of a file, once its checksum has been found right.
pub(crate) fn read_frames(place: Place<'_>, each: &mut dyn FnMut(&[u8]) -> Result) -> Result {
    FrameReader::open(place.0, place.1.into())?.for_each(each)
}

/// Gives the payloads of a file in order, each once its checksum has been found right.
pub(crate) struct FrameReader<'a> {
    storage: &'a dyn Storage,
    name: String,
    file: io::BufReader<Box<dyn Read + 'a>>,
    buffer: Vec<u8>,
    digest: Digest,
    expected: Option<Digest>,
}

impl<'a> FrameReader<'a> {
    /// It fails at the end, unless it is the file that was saved.
    pub fn of_key_file(storage: &'a dyn Storage, file: &KeyFile) -> Result<FrameReader<'a>> {
        Ok(FrameReader { expected: Some(file.digest), ..FrameReader::open(storage, file.name.to_string())? })
    }

    fn open(storage: &'a dyn Storage, name: String) -> Result<FrameReader<'a>> {
        let place = Place(storage, &name);
        let file = storage.open(&name).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Permanent(format!("{place} is missing").into()).into(),
            _ => place.cannot("open", error),
        })?;
        let (file, (buffer, digest)) = (io::BufReader::with_capacity(BUFFER_BYTES, file), Default::default());
        let mut reader = FrameReader { storage, name, file, buffer, digest, expected: None };
        reader.check_header().map(|()| reader)
    }

    pub fn place(&self) -> Place<'_> {
        Place(self.storage, &self.name)
    }

    fn cut_short(&self) -> BoxError {
        self.place().damaged("it is cut short")
    }

    /// The buffer grows with what the file really holds, whatever a damaged length says.
    fn read(&mut self, length: usize) -> Result<usize> {
        self.buffer.clear();
        let read = self.file.by_ref().take(length as u64).read_to_end(&mut self.buffer);
        read.map_err(|error| self.place().cannot("read", error))
    }

    fn check_header(&mut self) -> Result {
        self.read(HEADER_BYTES)?;
        let (header, place) = (self.buffer.split_last_chunk(), self.place());
        let (magic, version) =
            header.filter(|(magic, _)| magic.len() == MAGIC.len()).ok_or_else(|| self.cut_short())?;
        match u32::from_le_bytes(*version) {
            version if magic != MAGIC || version == 0 => Err(place.damaged("it does not start as a checkpoint does")),
            version if version > FORMAT_VERSION => {
                let cause =
                    format!("{place} has format {version}, and this millstream reads formats up to {FORMAT_VERSION}");
                Err(Permanent(cause.into()).into())
            }
            _ => Ok(()),
        }
    }

    pub fn next_payload(&mut self) -> Result<Option<&[u8]>> {
        if self.read(LENGTH_BYTES)? == 0 {
            let is_whole = self.expected.is_none_or(|expected| expected == self.digest);
            let damage = "it is cut short, or is not the file that was saved";
            return if is_whole { Ok(None) } else { Err(self.place().damaged(damage)) };
        }
        let length = u32::from_le_bytes(*self.buffer.first_chunk().ok_or_else(|| self.cut_short())?) as usize;
        self.read(length.saturating_add(CHECKSUM_BYTES))?;
        let frame = self.buffer.split_last_chunk().filter(|(payload, _)| payload.len() == length);
        let (payload, checksum) = frame.ok_or_else(|| self.cut_short())?;
        self.digest.add(payload);
        if self.digest.checksum != u64::from_le_bytes(*checksum) {
            return Err(self.place().damaged("a checksum does not match"));
        }
        Ok(Some(payload))
    }

    fn for_each(mut self, each: &mut dyn FnMut(&[u8]) -> Result) -> Result {
        while let Some(payload) = self.next_payload()? {
            each(payload)?;
        }
        Ok(())
    }
}
