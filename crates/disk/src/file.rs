//! Writes the frames of a run's file in order, and reads them back in any order.

use crate::Folder;
use millstream_core::frames::{CHECKSUM_BYTES, Digest, HEADER_BYTES, LENGTH_BYTES, Version, payload_of};
use millstream_core::key_files::LocalFile;
use millstream_core::{BoxError, Result};
use std::fs::File;
use std::io::{Read, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

const WRITTEN_TOGETHER: usize = 256 << 10;

/// What a frame adds to its payload.
pub(crate) const FRAME_OVERHEAD: usize = LENGTH_BYTES + CHECKSUM_BYTES;

/// The file is deleted if this is dropped before it is finished.
pub(crate) struct FrameWriter {
    folder: Arc<Folder>,
    local: LocalFile,
    unwritten: Vec<u8>,
    written: u64,
    digest: Digest,
}

impl FrameWriter {
    pub fn create(folder: &Arc<Folder>) -> Result<FrameWriter> {
        let path = folder.new_path()?;
        let file = folder.attempt("create", &path, || File::create_new(&path))?;
        let (local, unwritten) = (LocalFile { path, file, is_temporary: true }, Version::Runs.header());
        Ok(FrameWriter { folder: Arc::clone(folder), local, unwritten, written: 0, digest: Digest::default() })
    }

    /// Where the next frame will start.
    pub fn offset(&self) -> u64 {
        self.written + self.unwritten.len() as u64
    }

    pub fn write(&mut self, payload: &[u8]) -> Result {
        self.digest.frame(payload, &mut self.unwritten)?;
        if self.unwritten.len() >= WRITTEN_TOGETHER { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result {
        self.folder.attempt("write", &self.local.path, || (&self.local.file).write_all(&self.unwritten))?;
        self.written = self.offset();
        self.unwritten.clear();
        Ok(())
    }

    /// The file is not synced: only a checkpoint needs it to survive a power cut, and that syncs it.
    pub fn finish(mut self) -> Result<FrameFile> {
        self.flush()?;
        let FrameWriter { folder, local, written, digest, .. } = self;
        Ok(FrameFile { local: Arc::new(local), folder, length: written, digest })
    }
}

pub(crate) struct FrameFile {
    pub local: Arc<LocalFile>,
    pub length: u64,
    pub digest: Digest,
    folder: Arc<Folder>,
}

/// Frames that have been read together and not yet checked, after the checksum that precedes them.
#[derive(Default)]
pub(crate) struct Frames {
    bytes: Vec<u8>,
    /// Where the first frame starts in the file.
    start: u64,
}

impl FrameFile {
    /// Takes a checkpoint's file by a hard link. On another file system it is read where it lies.
    pub fn link(folder: &Arc<Folder>, original: &Path, digest: Digest) -> Result<FrameFile> {
        let link = folder.new_path()?;
        let is_linked = std::fs::hard_link(original, &link).is_ok();
        let path = if is_linked { link } else { original.to_owned() };
        let file = folder.attempt("open", &path, || File::open(&path))?;
        let length = folder.attempt("open", &path, || file.metadata())?.len();
        let local = Arc::new(LocalFile { path, file, is_temporary: is_linked });
        Ok(FrameFile { local, length, digest, folder: Arc::clone(folder) })
    }

    pub fn damaged(&self, how: &str) -> BoxError {
        format!("the state file {} is damaged: {how}", self.local.path.display()).into()
    }

    /// Reads the whole frames in `range`.
    #[inline]
    pub fn read(&self, range: Range<u64>, frames: &mut Frames) -> Result {
        if range.start < HEADER_BYTES as u64 || range.end < range.start || self.length < range.end {
            return Err(self.damaged("it is cut short"));
        }
        // Until the read succeeds, no frame is found in the buffer.
        frames.start = u64::MAX;
        frames.bytes.resize((range.end - range.start) as usize + CHECKSUM_BYTES, 0);
        let mut reader = self.local.reader(range.start - CHECKSUM_BYTES as u64);
        self.folder.attempt("read", &self.local.path, || reader.read_exact(&mut frames.bytes))?;
        if range.start == HEADER_BYTES as u64 {
            frames.bytes[..CHECKSUM_BYTES].fill(0);
        }
        frames.start = range.start;
        Ok(())
    }

    /// Checks the frame at `range` of the file, which `frames` must hold, and says where its payload is in them.
    #[inline]
    pub fn check(&self, frames: &Frames, range: Range<u64>) -> Result<Range<usize>> {
        let (start, end) = ((range.start - frames.start) as usize, (range.end - frames.start) as usize);
        let split = frames.bytes.get(start..end + CHECKSUM_BYTES).and_then(<[u8]>::split_first_chunk);
        match split.and_then(|(seed, frame)| payload_of(frame, u64::from_le_bytes(*seed))) {
            Some(_) => Ok(start + CHECKSUM_BYTES + LENGTH_BYTES..end),
            None => Err(self.damaged(&format!("the checksum of the block at byte {} does not match", range.start))),
        }
    }

    /// Reads and checks the one frame in `range`.
    pub fn read_one<'a>(&self, range: Range<u64>, frames: &'a mut Frames) -> Result<&'a [u8]> {
        self.read(range.clone(), frames)?;
        Ok(&frames.bytes[self.check(frames, range)?])
    }

    /// Asks the kernel to start reading `range`. It is a hint, so its failure is of no account.
    #[cfg_attr(not(all(target_os = "linux", feature = "files")), expect(unused_variables))]
    pub fn announce(&self, range: Range<u64>) {
        #[cfg(all(target_os = "linux", feature = "files"))]
        {
            let (start, advice) = (range.start - CHECKSUM_BYTES as u64, rustix::fs::Advice::WillNeed);
            let _ = rustix::fs::fadvise(&self.local.file, start, std::num::NonZero::new(range.end - start), advice);
        }
    }
}

impl Frames {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The checksum of the last frame.
    pub fn last_checksum(&self) -> Option<u64> {
        self.bytes.last_chunk().copied().map(u64::from_le_bytes)
    }

    /// Whether the bytes in `range` of the file have been read.
    #[inline]
    pub fn hold(&self, range: &Range<u64>) -> bool {
        self.start <= range.start && range.end - self.start + CHECKSUM_BYTES as u64 <= self.bytes.len() as u64
    }
}
