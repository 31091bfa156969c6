//! Gives the `parquet` crate the pages of one column chunk, and refuses sizes that it would allocate without asking.

use super::dictionary::{SharedDictionary, substitute};
use crate::files::objects::{Opened, RangeReader};
use crate::lock;
use bytes::Bytes;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length, SerializedPageReader};
use std::io::{self, BufRead, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

const LARGEST_PAGE: u64 = 1 << 30;
/// Snappy and LZ4 cannot shrink anything further, and their decoders fill all the memory that a page claims.
const HIGHEST_BYTEWISE_RATIO: u64 = 256;
/// A page header starts with three numbers, each of a tag and at most five bytes.
const SIZES_BYTES: usize = 18;

/// Runs code of the crate, which panics on some damaged files.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T, String> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Err(ParquetError::General(cause))) => Err(cause),
        Ok(outcome) => outcome.map_err(|error| error.to_string()),
        Err(_) => Err("it cannot be decoded".into()),
    }
}

/// The row group has `rows`, and `columns` of it are read together. With a `dictionary`, the reader gives numbers.
pub fn open_pages(
    opened: &Arc<Opened>,
    chunk: &ColumnChunkMetaData,
    (rows, columns): (u64, usize),
    dictionary: Option<SharedDictionary>,
) -> Result<Box<dyn PageReader>> {
    let (start, length) = chunk.byte_range();
    let mut bytes = RangeReader::new(Arc::clone(opened), start..start + length, columns);
    if opened.object.is_remote() {
        bytes.fill_buf()?;
    }
    let is_bytewise = matches!(chunk.compression(), Compression::SNAPPY | Compression::LZ4 | Compression::LZ4_RAW);
    let source = Chunk {
        bytes: Arc::new(Mutex::new(bytes)),
        end: start + length,
        highest_ratio: if is_bytewise { HIGHEST_BYTEWISE_RATIO } else { u64::MAX },
    };
    let pages = SerializedPageReader::new(Arc::new(source), chunk, rows as usize, None)?;
    Ok(Box::new(Pages { pages, values_left: chunk.num_values() as u64, dictionary }))
}

#[derive(Clone)]
struct Chunk {
    bytes: Arc<Mutex<RangeReader>>,
    end: u64,
    highest_ratio: u64,
}

impl Length for Chunk {
    fn len(&self) -> u64 {
        self.end
    }
}

impl ChunkReader for Chunk {
    type T = Header;

    fn get_read(&self, start: u64) -> Result<Header> {
        Ok(Header { chunk: self.clone(), start, sizes: None })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let mut bytes = lock(&self.bytes);
        bytes.seek(start);
        Ok(bytes.take_bytes(length)?)
    }
}

/// Reads a page header. The crate also asks for one where it has read the header already, and then takes no byte.
struct Header {
    chunk: Chunk,
    start: u64,
    /// The first bytes, once they have been checked.
    sizes: Option<io::Cursor<Vec<u8>>>,
}

impl Read for Header {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut bytes = lock(&self.chunk.bytes);
        let sizes = match &mut self.sizes {
            Some(sizes) => sizes,
            none => {
                let mut start = Vec::new();
                bytes.seek(self.start);
                bytes.by_ref().take(SIZES_BYTES as u64).read_to_end(&mut start)?;
                check_sizes(&start, self.chunk.highest_ratio)?;
                none.insert(io::Cursor::new(start))
            }
        };
        sizes.chain(&mut *bytes).read(buffer)
    }
}

/// In Thrift's compact form, the kind of the page and its sizes are each the byte 0x15 and a zigzag varint.
fn check_sizes(mut header: &[u8], highest_ratio: u64) -> io::Result<()> {
    let mut number = || {
        let rest = header.strip_prefix(&[0x15])?;
        let (digits, rest) = rest.split_at(rest.iter().take(5).position(|byte| byte & 0x80 == 0)? + 1);
        header = rest;
        Some(digits.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7F)) >> 1)
    };
    match (number(), number(), number()) {
        (Some(_), Some(unpacked), Some(packed))
            if unpacked <= LARGEST_PAGE.min(packed.max(1).saturating_mul(highest_ratio)) =>
        {
            Ok(())
        }
        (Some(_), Some(unpacked), Some(packed)) => {
            Err(io::Error::other(format!("a page of {packed} bytes claims to unpack to {unpacked}")))
        }
        _ => Err(io::Error::other("a page has no header")),
    }
}

struct Pages {
    pages: SerializedPageReader<Chunk>,
    values_left: u64,
    dictionary: Option<SharedDictionary>,
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        self.get_next_page().transpose()
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(page) = self.pages.get_next_page()? else { return Ok(None) };
        let values = u64::from(page.num_values());
        if values > if page.is_dictionary_page() { page.buffer().len() as u64 + 1 } else { self.values_left } {
            return Err(ParquetError::General(format!("a page claims {values} values")));
        }
        self.values_left -= if page.is_dictionary_page() { 0 } else { values };
        match &self.dictionary {
            Some(dictionary) => substitute(page, dictionary).map(Some),
            None => Ok(Some(page)),
        }
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.pages.at_record_boundary()
    }
}
