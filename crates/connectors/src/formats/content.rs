//! Turns the bytes of a record into text, which is one call of `str::from_utf8`, or of `encoding_rs` for a named encoding.
//!
//! This file also has the two guesses that the book promises for files, UTF-16 and Windows-1252, and the rule that a
//! byte-order mark may start any record. No other guess is to be added: a file that needs one gets an option.

use super::{Extent, Frame};
use std::borrow::Cow;

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// The length of the byte-order mark that `bytes` start with, or 0. Files that have been concatenated keep their marks.
#[inline(always)]
pub(crate) fn mark_length(bytes: &[u8]) -> usize {
    if bytes.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 }
}

/// Frames the text after any byte-order mark, so that `frame` need not know of marks. The mark stays part of the record.
#[inline]
#[cfg_attr(not(feature = "files"), expect(dead_code, reason = "only files are framed"))]
pub(crate) fn frame_text(unread: &[u8], frame: impl FnOnce(&[u8]) -> Frame) -> Frame {
    let mark = Some(mark_length(unread)).filter(|&mark| mark < unread.len()).unwrap_or(0);
    let with_mark = |extent: Extent| Extent { content: extent.content + mark, length: extent.length + mark, ..extent };
    match frame(&unread[mark..]) {
        Frame::Record(extent) => Frame::Record(with_mark(extent)),
        Frame::Skip(extent) => Frame::Skip(with_mark(extent)),
        Frame::Bad(extent, cause) => Frame::Bad(with_mark(extent), cause),
        other => other,
    }
}

/// Whether a file that starts so is big-endian UTF-16, or none if it is not UTF-16.
#[cfg(feature = "files")]
pub(crate) fn guess_utf16(start: &[u8]) -> Option<bool> {
    match start {
        [0xFF, 0xFE, ..] | [_, 0] | [_, 0, _, 0, ..] => Some(false),
        [0xFE, 0xFF, ..] | [0, _] | [0, _, 0, ..] => Some(true),
        _ => None,
    }
}

/// What is made of a record that is not UTF-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "files"), expect(dead_code, reason = "only files are guessed at"))]
pub(crate) enum Charset {
    /// It is an error.
    Utf8,
    /// It is Windows-1252, unless a part of it is UTF-8.
    Either,
    /// Every record is Windows-1252.
    Windows1252,
    /// Every record is in this encoding, in which the line endings and the quote are those of ASCII.
    #[cfg(feature = "encodings")]
    Named(&'static encoding_rs::Encoding),
}

#[cfg(feature = "files")]
impl Charset {
    #[cfg(feature = "encodings")]
    pub fn named(label: &str) -> Result<Charset, String> {
        match encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()) {
            Some(encoding) if encoding == encoding_rs::UTF_8 => Ok(Charset::Utf8),
            Some(encoding) if encoding.is_ascii_compatible() => Ok(Charset::Named(encoding)),
            Some(encoding) if encoding == encoding_rs::ISO_2022_JP => {
                Err("ISO-2022-JP cannot be read; convert it to UTF-8".into())
            }
            Some(_) => Err("UTF-16 cannot be named as the encoding; a file in it is read with no option".into()),
            None => {
                Err(format!("the encoding {label:?} is not known; use a label such as `windows-1251` or `shift_jis`"))
            }
        }
    }

    /// A file that has shown itself to be UTF-8 is damaged where it is not.
    pub fn of_file(start: &[u8]) -> Charset {
        let (wide, invalid) = wide_and_invalid(start);
        if wide > 0 && wide >= invalid { Charset::Utf8 } else { Charset::Either }
    }
}

/// Counts the characters of several bytes, and the sequences that are not UTF-8.
fn wide_and_invalid(bytes: &[u8]) -> (usize, usize) {
    bytes.utf8_chunks().fold((0, 0), |(wide, invalid), chunk| {
        let leading_bytes = chunk.valid().bytes().filter(|&byte| byte >= 0xC0).count();
        (wide + leading_bytes, invalid + usize::from(!chunk.invalid().is_empty()))
    })
}

/// What a [`Format`](super::Format) decodes.
#[derive(Clone, Copy, Debug)]
pub struct Content<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) charset: Charset,
}

impl<'a> Content<'a> {
    /// Bytes whose text, if they have one, is UTF-8.
    pub fn new(bytes: &'a [u8]) -> Self {
        Content { bytes, charset: Charset::Utf8 }
    }

    /// The bytes as they are.
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// A part of the bytes, in the same encoding.
    pub fn part(self, range: std::ops::Range<usize>) -> Self {
        Content { bytes: &self.bytes[range], ..self }
    }

    /// The text, without a byte-order mark. It is borrowed unless it is in another encoding than UTF-8.
    #[inline]
    pub fn text(self) -> Result<Cow<'a, str>, String> {
        let bytes = &self.bytes[mark_length(self.bytes)..];
        match str::from_utf8(bytes) {
            Ok(text) if matches!(self.charset, Charset::Utf8 | Charset::Either) => Ok(Cow::Borrowed(text)),
            other => legacy_text(bytes, self.charset, other.map_or_else(|error| error.valid_up_to(), str::len)),
        }
    }
}

#[cold]
fn legacy_text(bytes: &[u8], charset: Charset, valid: usize) -> Result<Cow<'_, str>, String> {
    let is_legacy = match charset {
        Charset::Utf8 => false,
        Charset::Either => {
            let (wide, invalid) = wide_and_invalid(bytes);
            wide < invalid
        }
        Charset::Windows1252 => true,
        #[cfg(feature = "encodings")]
        Charset::Named(encoding) => {
            let text = encoding.decode_without_bom_handling_and_without_replacement(bytes);
            return text.ok_or_else(|| format!("the record is not {}", encoding.name()));
        }
    };
    #[cfg(feature = "encodings")]
    if is_legacy {
        let text = encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes).0;
        // These stand for the five bytes that Windows-1252 leaves undefined.
        if !text.contains(|c| ('\u{80}'..='\u{9F}').contains(&c)) {
            return Ok(text);
        }
        return Err("the text is neither UTF-8 nor Windows-1252; save the file as UTF-8, or see `encoding`".into());
    }
    let hint = if is_legacy { "; Windows-1252 needs the feature `encodings`" } else { "" };
    Err(format!("byte {} of the record is not UTF-8{hint}", valid + 1))
}
