//! Reads a file, or one block of it, to its end.

use super::blocks::{BlockIndex, Start};
use super::input::Mark;
use super::records::{Fault, Next, Reading, Records};
use super::transport::{Counted, Packing, Transport};
use crate::formats::{Format, Layout};
use crate::permanent;
use millstream_runtime::source::Read;
use millstream_runtime::{BoxError, Result, lock};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::Waker;

/// A packed file is opened again by unpacking it from its start, which is quick only so far.
const CHEAP_TO_UNPACK: u64 = 256 << 10;

/// The records of a whole file. `stored` counts the bytes of a packed one as they are read.
pub fn open_records<F: Format>(path: &Path, reading: &Reading<F>, stored: &Arc<AtomicU64>) -> Result<Records<F>> {
    let open = || -> io::Result<Box<dyn Transport>> {
        let file = File::open(path)?;
        Ok(match Packing::of_file(&file, F::IS_TEXT)? {
            Packing::Plain => Box::new(file),
            packing => Box::new(packing.unpack(Counted(file, Arc::clone(stored)), F::IS_TEXT)?),
        })
    };
    let transport = open().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => {
            permanent(format!("{} was deleted before it had been read to its end", path.display()))
        }
        _ => Fault::Io { line: 1, error }.in_file(path.display(), 0),
    })?;
    let mut records = Records::new(reading, transport);
    records.read_header().map_err(|fault| fault.in_file(path.display(), 0))?;
    Ok(records)
}

/// The records that start within some bytes of a file.
pub struct Block<F> {
    pub bytes: Range<u64>,
    pub index: Arc<Mutex<BlockIndex<F>>>,
}

pub struct FileReader<F> {
    path: PathBuf,
    records: Records<F>,
    stored: Arc<AtomicU64>,
    /// None for a whole file and for its first block.
    block: Option<Block<F>>,
    /// The first record of the block has not been found yet.
    is_locating: bool,
    waker: Waker,
}

impl<F: Format> FileReader<F> {
    pub fn open(
        path: &Path,
        block: Option<Block<F>>,
        reading: &Reading<F>,
        mark: Option<Mark>,
        waker: &Waker,
    ) -> Result<Self> {
        let stored = Arc::default();
        let mut records = open_records(path, reading, &stored)?;
        // What cannot be cut into blocks is all read with the first.
        let can_be_cut = records.input.is_plain() && records.layout() != Layout::Document;
        records.until = match &block {
            Some(block) if can_be_cut => block.bytes.end,
            Some(block) if block.bytes.start > 0 => 0,
            _ => u64::MAX,
        };
        let block = block.filter(|block| can_be_cut && block.bytes.start > 0);
        let is_locating = block.is_some() && mark.is_none();
        if let Some(mark) = mark
            && !records.resume(mark).map_err(|fault| fault.in_file(path.display(), 0))?
        {
            let (path, offset) = (path.display(), mark.offset);
            return Err(permanent(format!("{path} was cut or replaced after {offset} bytes of it had been read")));
        }
        Ok(FileReader { path: path.to_owned(), records, stored, block, is_locating, waker: waker.clone() })
    }

    #[inline]
    pub fn read(&mut self) -> Result<Read<F::Record>> {
        if !self.is_locating || self.locate()? {
            match self.records.next() {
                Ok(Next::Record(record)) => return Ok(Read::Record(record)),
                Ok(Next::End) => return Ok(Read::End),
                Ok(Next::Busy | Next::Pending) => {}
                Err(fault) => return Err(self.located(*fault)),
            }
        }
        self.waker.wake_by_ref();
        Ok(Read::Pending)
    }

    /// Works towards the block's first record, and returns whether it is there.
    #[cold]
    fn locate(&mut self) -> Result<bool> {
        let Some(block) = &self.block else { return Ok(true) };
        let (start, unreadable) = (block.bytes.start, super::cannot("read", &self.path));
        if self.records.layout() == Layout::Rows {
            let Some(Start { offset, .. }) = lock(&block.index).advance_to(start)? else { return Ok(false) };
            self.records.input.skip_to(offset).map_err(unreadable)?;
            self.records.input.lines = 0;
        } else if start > self.records.input.offset {
            // The line that holds the byte before the block is not the block's. Its ending is not counted either.
            self.records.input.skip_to(start - 1).map_err(unreadable)?;
            self.records.input.is_in_refused_line = true;
            let until = std::mem::replace(&mut self.records.until, 0);
            while let Next::Busy = self.records.next().map_err(|fault| fault.in_file(self.path.display(), 0))? {}
            (self.records.until, self.records.input.lines) = (until, 0);
        } else {
            self.records.input.lines = 0;
        }
        self.is_locating = false;
        Ok(true)
    }

    /// The lines before a block are counted only when an error needs them.
    #[cold]
    fn located(&self, fault: Fault) -> BoxError {
        let lines_before = loop {
            let Some(block) = &self.block else { break 0 };
            match lock(&block.index).advance_to(block.bytes.start) {
                Ok(Some(start)) => break start.lines,
                Ok(None) => {}
                Err(error) => return error,
            }
        };
        fault.in_file(self.path.display(), lines_before)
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
            self.stored.load(Relaxed)
        }
    }
}
