//! A window on a stream of bytes, which counts how far it has got and can tell that place again.

use super::text_buffer::TextBuffer;
use super::transport::Transport;
use serde::{Deserialize, Serialize};
use std::io;
use xxhash_rust::xxh3::Xxh3;

pub const BLOCK_BYTES: usize = 64 << 10;
/// So much of a stream's start, and so much before a place, tell it from another that has taken its name.
const HEAD_BYTES: usize = 1024;
const TAIL_BYTES: usize = 256;

/// A place in a stream, in its bytes after decompression.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub offset: u64,
    /// The line endings before it, since the place where reading began.
    pub lines: u64,
    /// The rest of the line belongs to a record that has been refused.
    pub is_in_refused_line: bool,
    fingerprint: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filled {
    More,
    Pending,
    Ended,
}

pub struct Input {
    transport: Box<dyn Transport>,
    head: Vec<u8>,
    /// `start..end` is unread and begins at `offset`. Up to `TAIL_BYTES` before it are kept.
    buffer: TextBuffer,
    start: usize,
    end: usize,
    pub offset: u64,
    pub lines: u64,
    pub is_in_refused_line: bool,
    pub has_ended: bool,
}

impl Input {
    pub fn new(transport: Box<dyn Transport>) -> Input {
        let (head, buffer) = Default::default();
        Input {
            transport,
            head,
            buffer,
            start: 0,
            end: 0,
            offset: 0,
            lines: 0,
            is_in_refused_line: false,
            has_ended: false,
        }
    }

    /// Goes on with another transport, which must continue where the one that it returns has stopped.
    #[cfg(feature = "s3")]
    pub fn replace_transport(&mut self, transport: Box<dyn Transport>) -> Box<dyn Transport> {
        std::mem::replace(&mut self.transport, transport)
    }

    pub fn is_plain(&self) -> bool {
        self.transport.is_plain()
    }

    #[inline]
    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// The whole lines of UTF-8 that the unread bytes start with.
    #[inline(always)]
    pub fn unread_text(&mut self) -> &str {
        self.buffer.lines_in(self.start..self.end)
    }

    #[inline]
    pub fn advance(&mut self, length: usize, lines: u64) {
        self.start += length;
        self.offset += length as u64;
        self.lines += lines;
    }

    /// Reads until `wanted` bytes are unread, or there are no more for now. An error waits until nothing precedes it.
    pub fn fill(&mut self, wanted: usize) -> io::Result<Filled> {
        let dropped = self.start.saturating_sub(TAIL_BYTES);
        self.buffer.edit().copy_within(dropped..self.end, 0);
        (self.start, self.end) = (self.start - dropped, self.end - dropped);
        let mut filled = Filled::Pending;
        while !self.has_ended && (filled == Filled::Pending || self.end - self.start < wanted) {
            if self.buffer.len() < self.end + BLOCK_BYTES / 2 {
                self.buffer.edit().resize(self.end + BLOCK_BYTES, 0);
            }
            match self.transport.read(&mut self.buffer.edit()[self.end..]) {
                Ok(0) => self.has_ended = true,
                Ok(count) => {
                    if self.offset + (self.end - self.start) as u64 == self.head.len() as u64 {
                        self.head.extend(self.buffer[self.end..][..count].iter().take(HEAD_BYTES - self.head.len()));
                    }
                    self.end += count;
                    filled = Filled::More;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(filled),
                Err(error) if filled == Filled::Pending => return Err(error),
                Err(error) => {
                    self.transport = Box::new(Failed { is_plain: self.is_plain(), error: Some(error) });
                    break;
                }
            }
        }
        Ok(if self.has_ended { Filled::Ended } else { filled })
    }

    /// Moves forward to `offset` without counting lines, and returns whether the stream is that long.
    pub fn skip_to(&mut self, offset: u64) -> io::Result<bool> {
        if self.offset + self.unread().len() as u64 <= HEAD_BYTES as u64 {
            self.fill(HEAD_BYTES)?;
        }
        let tail = offset.saturating_sub(TAIL_BYTES as u64);
        if self.is_plain() && tail > self.offset + self.unread().len() as u64 {
            self.transport.jump(tail)?;
            (self.start, self.end, self.offset, self.has_ended) = (0, 0, tail, false);
        }
        loop {
            self.advance(offset.saturating_sub(self.offset).min(self.unread().len() as u64) as usize, 0);
            if self.offset >= offset || (self.fill(1)? != Filled::More && self.unread().is_empty()) {
                return Ok(self.offset == offset);
            }
        }
    }

    pub fn mark(&self) -> Mark {
        let mut hash = Xxh3::new();
        hash.update(&self.head[..self.offset.min(self.head.len() as u64) as usize]);
        hash.update(&self.buffer[self.start.saturating_sub(TAIL_BYTES)..self.start]);
        Mark {
            offset: self.offset,
            lines: self.lines,
            is_in_refused_line: self.is_in_refused_line,
            fingerprint: hash.digest(),
        }
    }

    /// Goes on at a mark of an earlier reader, and returns whether this is the stream that it read.
    pub fn resume(&mut self, mark: Mark) -> io::Result<bool> {
        let is_same = self.skip_to(mark.offset)? && self.mark().fingerprint == mark.fingerprint;
        (self.lines, self.is_in_refused_line) = (mark.lines, mark.is_in_refused_line);
        Ok(is_same)
    }
}

/// Keeps an error until the bytes before it have been used.
struct Failed {
    is_plain: bool,
    error: Option<io::Error>,
}

impl io::Read for Failed {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(self.error.take().unwrap_or_else(|| io::Error::other("an earlier read has failed")))
    }
}

impl Transport for Failed {
    fn is_plain(&self) -> bool {
        self.is_plain
    }
}
