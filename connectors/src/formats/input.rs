//! Cuts bytes into lines in bounded memory, and counts how far it has got.

use super::ReadError;
use serde::{Deserialize, Serialize};
use std::io::{self, Read, Seek, SeekFrom};

const BLOCK_BYTES: usize = 64 << 10;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// The start of a line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// The bytes before it.
    pub offset: u64,
    /// The lines before it.
    pub lines: u64,
}

/// One line of UTF-8.
#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    /// Its number, from 1.
    pub number: u64,
    /// Its content.
    pub text: &'a str,
    /// LF, CRLF or CR; nothing for a last line that has no ending.
    pub ending: &'a str,
}

impl Line<'_> {
    /// Whether it has nothing but white space.
    pub fn is_blank(&self) -> bool {
        self.text.trim_start().is_empty()
    }

    /// The error for a record on this line.
    pub fn unreadable(&self, cause: impl Into<String>) -> ReadError {
        ReadError::Unreadable { line: self.number, cause: cause.into() }
    }
}

/// Buffered bytes that a [`Format`](super::Format) reads.
pub struct Input<R> {
    reader: R,
    buffer: Vec<u8>,
    /// The unread part of `buffer`, which starts at `place`.
    start: usize,
    end: usize,
    place: Place,
    has_ended: bool,
    record_limit: usize,
}

impl<R: Read> Input<R> {
    /// Starts to read, past any byte-order mark. A record longer than `record_limit` bytes is refused.
    pub fn new(reader: R, record_limit: usize) -> Result<Self, ReadError> {
        let place = Place::default();
        let mut input = Input { reader, buffer: Vec::new(), start: 0, end: 0, place, has_ended: false, record_limit };
        while input.end < BYTE_ORDER_MARK.len() && !input.has_ended {
            input.fill()?;
        }
        let cause = match &input.buffer[..input.end] {
            [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [0, ..] | [_, 0, ..] => "it is UTF-16 or binary; save it as UTF-8",
            [0x1F, 0x8B, ..] | [0x28, 0xB5, 0x2F, ..] => "it is compressed; unpack it first",
            start => {
                input.start = if start.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
                input.place.offset = input.start as u64;
                return Ok(input);
            }
        };
        Err(ReadError::Unreadable { line: 1, cause: cause.into() })
    }

    /// Where the next line starts.
    pub fn place(&self) -> Place {
        self.place
    }

    /// The most bytes that a record may have, for a format whose records span lines.
    pub fn record_limit(&self) -> usize {
        self.record_limit
    }

    /// The next line, if there is one.
    pub fn line(&mut self) -> Result<Option<Line<'_>>, ReadError> {
        let number = self.place.lines + 1;
        let mut searched = 0;
        let (length, ending) = loop {
            let unread = &self.buffer[self.start..self.end];
            let length = memchr::memchr2(b'\n', b'\r', &unread[searched..]).map_or(unread.len(), |at| searched + at);
            if length > self.record_limit {
                let cause = format!("the line is longer than {} bytes; see `max_record_bytes`", self.record_limit);
                return Err(ReadError::Unreadable { line: number, cause });
            }
            match &unread[length..] {
                [b'\r', b'\n', ..] => break (length, "\r\n"),
                [b'\n', ..] => break (length, "\n"),
                // The next byte may turn a CR into a CRLF.
                [] | [b'\r'] if !self.has_ended => searched = length,
                [] if length == 0 => return Ok(None),
                [] => break (length, ""),
                _ => break (length, "\r"),
            }
            self.fill()?;
        };
        let bytes = &self.buffer[self.start..self.start + length];
        self.start += length + ending.len();
        self.place = Place { offset: self.place.offset + (length + ending.len()) as u64, lines: number };
        let text = str::from_utf8(bytes).map_err(|error| ReadError::Unreadable {
            line: number,
            cause: format!("byte {} of the line is not UTF-8; save the file as UTF-8", error.valid_up_to() + 1),
        })?;
        // Files that have been concatenated keep their marks.
        Ok(Some(Line { number, text: text.strip_prefix('\u{FEFF}').unwrap_or(text), ending }))
    }

    fn fill(&mut self) -> io::Result<()> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        if self.buffer.len() < self.end + BLOCK_BYTES / 2 {
            self.buffer.resize(self.end + BLOCK_BYTES, 0);
        }
        match self.reader.read(&mut self.buffer[self.end..]) {
            Ok(0) => self.has_ended = true,
            Ok(count) => self.end += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

impl<R: Seek> Input<R> {
    /// Goes on at a place that an earlier reader of the same bytes reported.
    pub fn seek(&mut self, place: Place) -> io::Result<()> {
        self.reader.seek(SeekFrom::Start(place.offset))?;
        (self.start, self.end, self.place, self.has_ended) = (0, 0, place, false);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives one byte at a time, so that every ending straddles a read.
    struct Trickle<'a>(&'a [u8]);

    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(&mut buffer[..1])
        }
    }

    #[test]
    fn lines_end_in_any_way_and_report_where_the_next_starts() {
        let mut input = Input::new(Trickle(b"\xEF\xBB\xBFa\r\nb\n\rc"), 10).unwrap();
        for (text, offset, lines) in [("a", 6, 1), ("b", 8, 2), ("", 9, 3), ("c", 10, 4)] {
            assert_eq!(input.line().unwrap().unwrap().text, text);
            assert_eq!(input.place(), Place { offset, lines });
        }
        assert!(input.line().unwrap().is_none());
    }

    #[test]
    fn an_endless_line_is_refused_in_bounded_memory() {
        let mut input = Input::new(io::repeat(b'x'), 200_000).unwrap();
        assert!(
            matches!(input.line(), Err(ReadError::Unreadable { line: 1, cause }) if cause.contains("200000 bytes"))
        );
        assert!(input.buffer.len() <= 200_000 + BLOCK_BYTES);
    }
}
