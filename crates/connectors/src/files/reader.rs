//! Reads a file to its end, or some of its blocks in order.

use super::block_index::BlockIndex;
use super::input::Mark;
use super::records::{Fault, Next, ReadOptions, Records};
use super::transport::{Counted, Packing, PlainFile, Transport};
use crate::formats::{Format, Layout};
use crate::permanent;
use millstream_core::{BoxError, Permanent, Result};
use millstream_io::source::Read;
use millstream_runtime::StageContext;
use std::fs::File;
use std::io::{self, Read as _, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A packed file is opened again by unpacking it from its start, which is quick only so far.
pub const CHEAP_TO_UNPACK: u64 = 256 << 10;
/// A block of rows up to this size is read at once, to tell the other workers where it ends.
const MOST_READ_AHEAD: u64 = 2 << 20;

/// What a reader shares with its transport.
struct Offsets {
    /// The bytes of a packed file that have been read.
    stored: Arc<AtomicU64>,
    wanted_until: Arc<AtomicU64>,
}

impl Default for Offsets {
    fn default() -> Self {
        Offsets { stored: Arc::default(), wanted_until: Arc::new(u64::MAX.into()) }
    }
}

pub fn deleted(path: &Path) -> BoxError {
    permanent(format!("{} was deleted before it had been read to its end", path.display()))
}

pub fn cut_or_replaced(path: impl std::fmt::Display, mark: Mark) -> String {
    format!("{path} was cut or replaced after {} bytes of it had been read", mark.offset)
}

pub fn open_file(path: &Path) -> Result<File> {
    File::open(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => deleted(path),
        _ => super::cannot("read", path)(error),
    })
}

/// Whether `offset` is between two bytes of one line.
pub fn is_within_line(mut file: &File, offset: u64) -> io::Result<bool> {
    let mut bytes = [0; 2];
    file.seek(SeekFrom::Start(offset - 1)).and_then(|_| file.read_exact(&mut bytes))?;
    Ok(!bytes.iter().any(|byte| b"\r\n".contains(byte)))
}

/// Whether the file at `path` has what was read up to `mark`.
pub fn fits<F: Format>(path: &Path, read_options: &ReadOptions<F>, mark: Mark) -> Result<bool> {
    let resume = |mut records: Records<F>| records.resume(mark).map_err(|fault| fault.in_file(path.display(), 0));
    match open_records(path, open_file(path)?, read_options, &Offsets::default()).and_then(resume) {
        Err(error) if error.is::<Permanent>() => Ok(false),
        outcome => outcome,
    }
}

fn open_records<F: Format>(
    path: &Path,
    file: File,
    read_options: &ReadOptions<F>,
    offsets: &Offsets,
) -> Result<Records<F>> {
    let Offsets { stored, wanted_until } = offsets;
    let open = || -> io::Result<Box<dyn Transport>> {
        Ok(match Packing::of_file(&file, F::IS_TEXT)? {
            Packing::Plain => Box::new(PlainFile::new(file, Arc::clone(wanted_until))),
            packing => Box::new(packing.unpack(Counted(file, Arc::clone(stored)), F::IS_TEXT)?),
        })
    };
    let transport = open().map_err(|error| Fault::Io { line: 1, error }.in_file(path.display(), 0))?;
    let mut records = Records::new(read_options, transport);
    records.read_header().map_err(|fault| fault.in_file(path.display(), 0))?;
    Ok(records)
}

/// The records that start within some bytes of a file.
pub struct Block {
    pub bytes: Range<u64>,
    pub index: Arc<BlockIndex>,
    /// Other workers of this process read blocks of the file too.
    pub is_shared: bool,
}

pub struct FileReader<F> {
    path: PathBuf,
    records: Records<F>,
    offsets: Offsets,
    /// None for a whole file.
    block: Option<Block>,
    /// The first record of the block has not been found yet.
    is_locating: bool,
    /// The lines before that record, from which `records` counts. They are counted only when an error needs them.
    lines_before: Option<u64>,
    context: StageContext,
}

impl<F: Format> FileReader<F> {
    pub fn open(
        (path, file): (&Path, File),
        block: Option<Block>,
        read_options: &ReadOptions<F>,
        mark: Option<Mark>,
        context: &StageContext,
    ) -> Result<Self> {
        let offsets = Offsets::default();
        let mut records = open_records(path, file, read_options, &offsets)?;
        if let Some(mark) = mark
            && !records.resume(mark).map_err(|fault| fault.in_file(path.display(), 0))?
        {
            return Err(permanent(cut_or_replaced(path.display(), mark)));
        }
        let (path, context) = (path.to_owned(), context.clone());
        let mut reader =
            FileReader { path, records, offsets, block, is_locating: false, lines_before: Some(0), context };
        if reader.enter_block() {
            (reader.is_locating, reader.lines_before) = (mark.is_none(), None);
        }
        if let Some(block) = &reader.block {
            reader.records.note_row_start(&block.index);
        }
        Ok(reader)
    }

    pub fn can_be_cut(&self) -> bool {
        self.records.can_be_cut()
    }

    /// Sets where reading ends, and returns whether the block's records come after those of another.
    fn enter_block(&mut self) -> bool {
        let Some(Block { bytes, .. }) = &self.block else { return false };
        let follows_another = self.records.enter_block(bytes);
        self.offsets.wanted_until.store(self.records.until, Relaxed);
        follows_another
    }

    /// Turns from a block that has ended to a later one of `file`, and returns whether it can.
    pub fn continue_with(&mut self, file: &Path, bytes: Range<u64>) -> Result<bool> {
        let is_later = |block: &&mut Block| block.bytes.end <= bytes.start && self.path.as_os_str() == file.as_os_str();
        let Some(block) = self.block.as_mut().filter(is_later) else { return Ok(false) };
        let (start, is_shared) = (bytes.start, block.is_shared);
        block.bytes = bytes;
        if !self.enter_block() {
            return Ok(true);
        }
        let input = &mut self.records.input;
        if input.offset >= start {
            self.lines_before = self.lines_before.map(|before| before + input.lines);
            input.lines = 0;
        } else {
            (self.is_locating, self.lines_before) = (true, None);
        }
        if (!self.is_locating || self.locate()?) && is_shared && self.records.layout() == Layout::Rows {
            self.read_ahead()?;
        }
        Ok(true)
    }

    /// None until the first record has been found.
    #[inline(always)]
    pub fn located_records(&mut self) -> Option<&mut Records<F>> {
        (!self.is_locating).then_some(&mut self.records)
    }

    pub fn read_generally(&mut self) -> Result<Read<F::Record>> {
        if !self.is_locating || self.locate()? {
            let next = self.records.next_generally();
            if !self.records.warnings.is_empty() {
                let lines_before = self.lines_before()?;
                self.records.give_warnings(self.path.display(), lines_before, &self.context);
            }
            match next {
                Ok(Next::Record(record)) => return Ok(Read::Record(record)),
                Ok(Next::End) => return Ok(Read::End),
                Ok(Next::Busy | Next::Pending) => {}
                Err(fault) => return Err(self.located(*fault)),
            }
        }
        self.context.waker().wake_by_ref();
        Ok(Read::Pending)
    }

    /// Works towards the block's first record, and returns whether it is there.
    #[cold]
    fn locate(&mut self) -> Result<bool> {
        if let Some(block) = &self.block {
            let has_arrived = self.records.approach(block.bytes.start, &block.index);
            self.is_locating = !has_arrived.map_err(|fault| self.located_in_scan(*fault))?;
        }
        Ok(!self.is_locating)
    }

    /// Finds the last row of the block in the reader's own buffer, so that whoever has the next block need not read
    /// this one too.
    fn read_ahead(&mut self) -> Result {
        let (input, until) = (&mut self.records.input, self.records.until);
        let (offset, length) = (input.offset, until.saturating_sub(input.offset));
        let Some(block) = self.block.as_ref().filter(|_| (1..=MOST_READ_AHEAD).contains(&length)) else {
            return Ok(());
        };
        if input.unread().len() < length as usize {
            input.fill(length as usize).map_err(super::cannot("read", &self.path))?;
        }
        if !input.is_in_refused_line {
            block.index.note_row_start(offset + self.records.whole_rows_before(until) as u64);
        }
        Ok(())
    }

    /// Lines are not counted on the way to a block, so an error there has to count them all.
    #[cold]
    fn located_in_scan(&mut self, mut fault: Fault) -> BoxError {
        if let Fault::Stream { line, .. } | Fault::Io { line, .. } = &mut fault {
            (*line, self.records.input.lines) = (1, 0);
        }
        self.located(fault)
    }

    #[cold]
    fn located(&mut self, fault: Fault) -> BoxError {
        self.lines_before().map_or_else(|error| error, |lines| fault.in_file(self.path.display(), lines))
    }

    fn lines_before(&mut self) -> Result<u64> {
        if let (None, Some(block)) = (self.lines_before, &self.block) {
            let input = &self.records.input;
            let lines =
                block.index.lines_before(&self.path, input.offset).map_err(super::cannot("read", &self.path))?;
            self.lines_before = Some(lines.saturating_sub(input.lines));
        }
        Ok(self.lines_before.unwrap_or(0))
    }

    pub fn mark(&self) -> Option<Mark> {
        (!self.is_locating).then(|| self.records.input.mark())
    }

    pub fn reopens_cheaply(&self) -> bool {
        self.records.input.is_plain() || self.records.input.offset < CHEAP_TO_UNPACK
    }

    pub fn size_read(&self) -> u64 {
        let start = self.block.as_ref().map_or(0, |block| block.bytes.start);
        if self.records.input.is_plain() {
            self.records.input.offset.saturating_sub(start)
        } else {
            self.offsets.stored.load(Relaxed)
        }
    }
}
