//! A run: a file of entries that are sorted by hash and then by key. It never changes, so threads share it.
//!
//! Its frames are blocks of entries, blocks of event timers, blocks of processing timers, the Bloom filter, the index
//! and a footer, in that order. The first byte of each says which it is. A timer is the earliest one of an entry, and
//! timers are sorted by time. Other programs and releases read only the entries, so the rest may change.

mod filter;
mod index;
mod timers;
mod writer;

pub(crate) use filter::Filter;
pub(crate) use timers::{Timer, TimerCursor};
pub(crate) use writer::RunWriter;

use crate::file::{FRAME_OVERHEAD, FrameFile, FrameWriter, Frames};
use crate::{Entry, Folder};
use index::BlockStart;
use millstream_core::Result;
use millstream_core::frames::Digest;
use millstream_core::key_files::LocalFile;
use millstream_core::key_groups::KEY_GROUPS;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

/// The first byte of a frame.
#[derive(Clone, Copy)]
enum Kind {
    Entries = 0,
    Timers = 1,
    Filter = 2,
    Index = 3,
    Footer = 4,
}

/// The filter and the index are cut into frames of this size, so that reading them takes little memory.
const PIECE_BYTES: usize = 1 << 20;

/// The numbers in a run's last frame.
#[derive(Clone, Default)]
pub(crate) struct Footer {
    /// The key groups that the run was written for.
    pub groups: Range<usize>,
    pub entries: u64,
    /// The entries that are no marks of removal.
    pub values: u64,
    pub timers: [u64; 2],
    blocks: u64,
    filter_keys: u64,
    /// Where the event timers, the processing timers and the filter start.
    starts: [u64; 3],
}

impl Footer {
    const NUMBERS: usize = 11;

    fn to_numbers(&self) -> [u64; Footer::NUMBERS] {
        let Footer { ref groups, entries, values, timers: [event, processing], blocks, filter_keys, starts } = *self;
        let (first, end) = (groups.start as u64, groups.end as u64);
        [first, end, entries, values, event, processing, blocks, filter_keys, starts[0], starts[1], starts[2]]
    }

    /// Gives none unless the numbers fit a file of `length` bytes, so that they cannot ask for absurd amounts of memory.
    fn from_payload(payload: &[u8], length: u64) -> Option<Footer> {
        let numbers = Vec::from_iter(payload.get(1..)?.as_chunks().0.iter().copied().map(u64::from_le_bytes));
        let [first, end, entries, values, event, processing, blocks, filter_keys, starts @ ..] =
            <[u64; Footer::NUMBERS]>::try_from(numbers).ok()?;
        let is_sound = first < end && end <= KEY_GROUPS as u64;
        let fits =
            [entries, values, event, processing, blocks, filter_keys].iter().chain(&starts).all(|&n| n <= length);
        let (groups, timers) = (first as usize..end as usize, [event, processing]);
        (is_sound && fits).then_some(Footer { groups, entries, values, timers, blocks, filter_keys, starts })
    }
}

/// An open run, with its filter and its index in memory.
pub struct RunFile {
    pub(crate) file: FrameFile,
    pub(crate) footer: Footer,
    pub(crate) filter: Filter,
    index: Vec<BlockStart>,
}

impl RunFile {
    /// Opens a checkpoint's run on this machine, without reading its entries.
    pub fn link(folder: &Arc<Folder>, path: &Path, digest: Digest) -> Result<RunFile> {
        RunFile::open(FrameFile::link(folder, path, digest)?)
    }

    /// Copies a checkpoint's run from elsewhere. `read` must show the payload of each of its frames.
    pub fn copy(folder: &Arc<Folder>, read: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result) -> Result) -> Result<RunFile> {
        let mut writer = FrameWriter::create(folder)?;
        read(&mut |payload| writer.write(payload))?;
        RunFile::open(writer.finish()?)
    }

    fn open(file: FrameFile) -> Result<RunFile> {
        let mut frames = Frames::default();
        let footer_start = file.length.saturating_sub((FRAME_OVERHEAD + 1 + Footer::NUMBERS * size_of::<u64>()) as u64);
        let footer = Footer::from_payload(file.read_one(footer_start..file.length, &mut frames)?, file.length);
        let footer = footer.filter(|_| frames.last_checksum() == Some(file.digest.checksum));
        let footer = footer.ok_or_else(|| file.damaged("it is not the file that was saved"))?;

        let mut offset = footer.starts[2];
        let mut read_pieces = |length: usize, each: &mut dyn FnMut(usize, &[u8])| -> Result {
            for done in (0..length).step_by(PIECE_BYTES) {
                let end = offset + (FRAME_OVERHEAD + 1 + PIECE_BYTES.min(length - done)) as u64;
                each(done, &file.read_one(offset..end, &mut frames)?[1..]);
                offset = end;
            }
            Ok(())
        };
        let mut filter = Filter::new(&footer.groups, footer.filter_keys);
        let bits = filter.bytes_mut();
        read_pieces(bits.len(), &mut |done, piece| bits[done..][..piece.len()].copy_from_slice(piece))?;
        let mut index = Vec::with_capacity(footer.blocks as usize);
        read_pieces(footer.blocks as usize * size_of::<BlockStart>(), &mut |_, piece| {
            let pairs = piece.as_chunks().0.as_chunks().0.iter().map(|pair: &[_; 2]| pair.map(u64::from_le_bytes));
            index.extend(pairs.map(|[hash, offset]| BlockStart { hash, offset }));
        })?;
        Ok(RunFile { file, footer, filter, index })
    }

    /// The open file.
    pub fn local(&self) -> &Arc<LocalFile> {
        &self.file.local
    }

    /// What a copy of the file must contain.
    pub fn digest(&self) -> Digest {
        self.file.digest
    }

    pub(crate) fn memory(&self) -> usize {
        self.filter.bytes().len() + size_of_val(&self.index[..])
    }

    pub(crate) fn block_count(&self) -> usize {
        self.index.len()
    }

    /// The only block that can hold `hash`.
    #[inline]
    pub(crate) fn block_for(&self, hash: u64) -> Option<usize> {
        index::block_for(&self.index, hash)
    }

    /// Whether `hash` belongs to a later block.
    #[inline]
    pub(crate) fn is_after(&self, block: usize, hash: u64) -> bool {
        self.index.get(block + 1).is_some_and(|next| next.hash <= hash)
    }

    /// Where a block is in the file.
    #[inline]
    pub(crate) fn range_of(&self, block: usize) -> Range<u64> {
        self.index[block].offset..self.index.get(block + 1).map_or(self.footer.starts[0], |next| next.offset)
    }

    /// Checks a block that `frames` hold, and says where its entries are in them.
    #[inline]
    pub(crate) fn entries_in(&self, frames: &Frames, block: usize) -> Result<Range<usize>> {
        let payload = self.file.check(frames, self.range_of(block))?;
        Ok((payload.start + 1).min(payload.end)..payload.end)
    }
}

/// Shows the entries in one frame of a run. Most frames at its end have none.
pub fn entries_of_frame(payload: &[u8], mut each: impl FnMut(Entry<'_>) -> Result) -> Result {
    let mut block = payload.strip_prefix(&[Kind::Entries as u8]).unwrap_or_default();
    while !block.is_empty() {
        each(Entry::take(&mut block).ok_or("an entry of keyed state is cut short")?)?;
    }
    Ok(())
}
