//! Text and bytes, with no structure.

use super::{Content, Encoder, Extent, Format, Frame};
use millstream_core::Result;
use std::fmt::Display;
use std::io::Write;

/// A `String` for each message, or for each line without its ending.
#[derive(Clone, Copy, Debug, Default)]
pub struct Text {
    keeps_blank_lines: bool,
}

impl Text {
    /// Reads a line that has only white space as a record. By default it is skipped.
    pub fn keep_blank_lines(self) -> Text {
        Text { keeps_blank_lines: true }
    }
}

impl Format for Text {
    type Record = String;
    const NAME: &'static str = "text";

    fn decode(&mut self, content: Content<'_>) -> Result<String, String> {
        content.text().map(String::from)
    }

    fn frame(&self, unread: &[u8], is_last: bool) -> Frame {
        if self.keeps_blank_lines {
            Extent::line(unread, is_last).map_or(Frame::Incomplete, Frame::Record)
        } else {
            Frame::line_unless_blank(unread, is_last)
        }
    }
}

/// The bytes of each message, or of each line up to its LF, unchanged.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bytes;

impl Format for Bytes {
    type Record = Vec<u8>;
    const NAME: &'static str = "bytes";
    const IS_TEXT: bool = false;

    fn decode(&mut self, content: Content<'_>) -> Result<Vec<u8>, String> {
        Ok(content.bytes().to_vec())
    }

    fn frame(&self, unread: &[u8], is_last: bool) -> Frame {
        let end = memchr::memchr(b'\n', unread).unwrap_or(unread.len());
        Extent::ending_at(unread, end, is_last).map_or(Frame::Incomplete, Frame::Record)
    }

    fn layout(&self) -> super::Layout {
        // A CR ends no record here, so not every line starts one.
        super::Layout::Rows
    }
}

/// Writes a record as `Display` shows it.
#[derive(Clone, Copy, Debug, Default)]
pub struct ToText;

impl<T: Display> Encoder<T> for ToText {
    const NAME: &'static str = "text";
    const EXTENSION: &'static str = "txt";

    fn encode(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result {
        Ok(write!(bytes, "{record}")?)
    }
}

/// Writes a record's bytes unchanged.
#[derive(Clone, Copy, Debug, Default)]
pub struct ToBytes;

impl<T: AsRef<[u8]>> Encoder<T> for ToBytes {
    const NAME: &'static str = "bytes";
    const EXTENSION: &'static str = "bin";

    fn encode(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result {
        bytes.extend_from_slice(record.as_ref());
        Ok(())
    }
}
