//! Reads an object from front to back, in ranges that grow, so that a reader which wants little fetches little.

use super::Opened;
use crate::files::transport::{READ_PAST_BYTES, Transport};
use bytes::{Buf, Bytes};
use std::io::{self, BufRead, Read};
use std::sync::Arc;

const GROWTH: u64 = 8;

pub struct RangeReader {
    opened: Arc<Opened>,
    /// That of the first byte in `buffer`.
    offset: u64,
    buffer: Bytes,
    /// Little after this offset is wanted.
    wanted_until: u64,
    /// It is one of so many readers that share the memory of the object.
    shares: u64,
    last_read: u64,
}

impl RangeReader {
    pub fn new(opened: Arc<Opened>, wanted: std::ops::Range<u64>, shares: usize) -> RangeReader {
        let (offset, wanted_until, shares) = (wanted.start, wanted.end, shares.max(1) as u64);
        RangeReader { opened, offset, buffer: Bytes::new(), wanted_until, shares, last_read: 0 }
    }

    #[cfg_attr(not(feature = "avro"), expect(dead_code))]
    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn seek(&mut self, offset: u64) {
        match offset.checked_sub(self.offset).filter(|&skipped| skipped <= self.buffer.len() as u64) {
            Some(skipped) => self.buffer.advance(skipped as usize),
            None => self.buffer.clear(),
        }
        self.offset = offset;
    }

    /// Fetches what follows the buffer, and at least `needed` bytes of it.
    fn fetch(&mut self, needed: u64) -> io::Result<Bytes> {
        let (start, (least, most)) = (self.offset + self.buffer.len() as u64, self.opened.read_sizes());
        self.last_read = (self.last_read * GROWTH).min(most / self.shares).max(least);
        // Past the end, reads double, so that a long record takes few.
        let wanted = self.wanted_until.abs_diff(start).saturating_add(READ_PAST_BYTES);
        self.opened.read(start..start.saturating_add(self.last_read.min(wanted).max(needed)))
    }

    /// Takes exactly `length` bytes.
    #[cfg_attr(not(feature = "parquet"), expect(dead_code))]
    pub fn take_bytes(&mut self, length: usize) -> io::Result<Bytes> {
        let mut taken = self.buffer.clone();
        if let Some(lacking @ 1..) = length.checked_sub(self.buffer.len()) {
            let mut more = self.fetch(lacking as u64)?;
            if more.len() < lacking {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            self.buffer = more.split_off(lacking);
            taken = if taken.is_empty() { more } else { [taken, more].concat().into() };
        } else {
            self.buffer = taken.split_off(length);
        }
        self.offset += length as u64;
        Ok(taken)
    }
}

impl BufRead for RangeReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.buffer.is_empty() {
            self.buffer = self.fetch(1)?;
        }
        Ok(&self.buffer)
    }

    fn consume(&mut self, length: usize) {
        self.seek(self.offset + length as u64);
    }
}

impl Read for RangeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(buffer).inspect(|&count| self.consume(count))
    }
}

impl Transport for RangeReader {
    fn is_plain(&self) -> bool {
        true
    }

    fn jump(&mut self, offset: u64) -> io::Result<()> {
        self.seek(offset);
        Ok(())
    }
}
