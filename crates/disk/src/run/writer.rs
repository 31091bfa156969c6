//! Writes a run from entries and timers that come in order.

use super::timers::TIMERS_PER_BLOCK;
use super::{BlockStart, Filter, Footer, Kind, PIECE_BYTES, RunFile, Timer};
use crate::file::FrameWriter;
use crate::{Entry, Folder};
use millstream_core::Result;
use std::ops::Range;
use std::sync::Arc;

/// A lookup reads one block, so blocks are small. They have enough entries to keep the index near a byte for each key,
/// unless the entries are large.
const BLOCK_BYTES: Range<usize> = 1536..16 << 10;
const FEWEST_ENTRIES_IN_BLOCK: usize = 12;

pub(crate) struct RunWriter {
    file: FrameWriter,
    footer: Footer,
    filter: Filter,
    index: Vec<BlockStart>,
    /// The frame under way, and the entries or timers in it.
    block: Vec<u8>,
    in_block: usize,
    last_hash: u64,
    /// How many of the sections in `Footer::starts` have begun.
    sections: usize,
}

impl RunWriter {
    /// The filter is sized for `expected_entries`.
    pub fn create(folder: &Arc<Folder>, groups: Range<usize>, expected_entries: u64) -> Result<RunWriter> {
        Ok(RunWriter {
            file: FrameWriter::create(folder)?,
            filter: Filter::new(&groups, expected_entries),
            footer: Footer { groups, filter_keys: expected_entries, ..Footer::default() },
            index: Vec::new(),
            block: Vec::new(),
            in_block: 0,
            last_hash: 0,
            sections: 0,
        })
    }

    /// Entries come before any timer.
    #[inline]
    pub fn add(&mut self, entry: Entry<'_>) -> Result {
        let limit = if self.in_block < FEWEST_ENTRIES_IN_BLOCK { BLOCK_BYTES.end } else { BLOCK_BYTES.start };
        if self.block.len() >= limit && entry.hash != self.last_hash {
            self.end_block()?;
        }
        if self.block.is_empty() {
            self.index.push(BlockStart { hash: entry.hash, offset: self.file.offset() });
            self.block.push(Kind::Entries as u8);
        }
        entry.write(&mut self.block);
        self.filter.insert(entry.hash);
        (self.last_hash, self.in_block) = (entry.hash, self.in_block + 1);
        self.footer.entries += 1;
        self.footer.values += u64::from(!entry.is_removed);
        Ok(())
    }

    /// Event timers come before processing timers.
    #[inline]
    pub fn add_timer(&mut self, domain: usize, timer: Timer) -> Result {
        self.begin_section(domain)?;
        if self.block.is_empty() {
            self.block.push(Kind::Timers as u8);
        }
        self.block.extend(timer.time.to_le_bytes());
        self.block.extend(timer.hash.to_le_bytes());
        self.in_block += 1;
        self.footer.timers[domain] += 1;
        if self.in_block as u64 == TIMERS_PER_BLOCK { self.end_block() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<RunFile> {
        self.begin_section(2)?;
        let RunWriter { mut file, mut footer, filter, mut index, .. } = self;
        let mut write = |kind: Kind, bytes: &[u8]| file.write(&[&[kind as u8], bytes].concat());
        for piece in filter.bytes().chunks(PIECE_BYTES) {
            write(Kind::Filter, piece)?;
        }
        for piece in index.chunks(PIECE_BYTES / size_of::<BlockStart>()) {
            let numbers = piece.iter().flat_map(|block| [block.hash, block.offset]);
            write(Kind::Index, &Vec::from_iter(numbers.flat_map(u64::to_le_bytes)))?;
        }
        footer.blocks = index.len() as u64;
        write(Kind::Footer, footer.to_numbers().map(u64::to_le_bytes).as_flattened())?;
        index.shrink_to_fit();
        Ok(RunFile { file: file.finish()?, footer, filter, index })
    }

    #[inline]
    fn begin_section(&mut self, section: usize) -> Result {
        while self.sections <= section {
            self.end_block()?;
            self.footer.starts[self.sections] = self.file.offset();
            self.sections += 1;
        }
        Ok(())
    }

    fn end_block(&mut self) -> Result {
        if !self.block.is_empty() {
            self.file.write(&self.block)?;
        }
        self.block.clear();
        self.in_block = 0;
        Ok(())
    }
}
