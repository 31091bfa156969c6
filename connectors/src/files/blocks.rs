//! Cuts a large file into blocks that workers read side by side. A record belongs to the block in which it starts.

use super::reader::open_records;
use super::records::{Fault, Next, Reading, Records};
use crate::formats::Format;
use millstream_runtime::Result;
use millstream_runtime::source::SplitId;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The index does this much work at a time.
const STRIDE_BYTES: u64 = 4 << 20;

/// The name of a block. A file's first block is named even if it is the only one, so that the file may grow.
pub fn split_id(file: &str, bytes: Range<u64>) -> SplitId {
    SplitId(format!("{file}#bytes={}-{}", bytes.start, bytes.end))
}

pub fn parse_split_id(split: &SplitId) -> Option<(&Path, Range<u64>)> {
    let (file, bytes) = split.0.rsplit_once("#bytes=")?;
    let (start, end) = bytes.split_once('-')?;
    Some((Path::new(file), start.parse().ok()?..end.parse().ok()?))
}

/// Where the first record of a block is.
#[derive(Clone, Copy)]
pub struct Start {
    pub offset: u64,
    pub lines: u64,
}

/// Frames the records of a file from its start without decoding them, which alone can tell whether a line is within
/// quotes. It only saves work: a process that has its own finds the same.
pub struct BlockIndex<F> {
    path: PathBuf,
    reading: Reading<F>,
    block_bytes: u64,
    /// Those of the blocks after the first.
    starts: Vec<Start>,
    /// Open only while it is on its way to a block.
    scan: Option<Records<F>>,
}

impl<F: Format> BlockIndex<F> {
    pub fn new(path: &Path, reading: &Reading<F>, block_bytes: u64) -> Self {
        BlockIndex { path: path.to_owned(), reading: reading.clone(), block_bytes, starts: Vec::new(), scan: None }
    }

    /// The start of the block at `offset`, or none if it has to be asked again.
    pub fn advance_to(&mut self, offset: u64) -> Result<Option<Start>> {
        let wanted = (offset / self.block_bytes) as usize - 1;
        if let Some(&start) = self.starts.get(wanted) {
            return Ok(Some(start));
        }
        let mut scan = self.scan.take().map_or_else(|| self.open(), Ok)?;
        let pause_at = scan.input.offset + STRIDE_BYTES;
        while self.starts.len() <= wanted {
            if scan.input.offset > pause_at {
                self.scan = Some(scan);
                return Ok(None);
            }
            scan.until = (self.starts.len() as u64 + 1) * self.block_bytes;
            match scan.next_with(|_, _| Ok(())) {
                Ok(Next::End) => self.starts.push(Start { offset: scan.input.offset, lines: scan.input.lines }),
                Err(fault) if !matches!(*fault, Fault::Record { .. }) => {
                    return Err(fault.in_file(self.path.display(), 0));
                }
                _ => {}
            }
        }
        Ok(Some(self.starts[wanted]))
    }

    fn open(&self) -> Result<Records<F>> {
        let mut scan = open_records(&self.path, &self.reading, &Arc::default())?;
        if let Some(last) = self.starts.last() {
            scan.input.skip_to(last.offset).map_err(super::cannot("read", &self.path))?;
            scan.input.lines = last.lines;
        }
        Ok(scan)
    }
}
