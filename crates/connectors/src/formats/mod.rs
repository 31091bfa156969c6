//! How bytes become records and records become bytes, whatever carries them.
//!
//! | Data | Is read by | Is written by |
//! |---|---|---|
//! | JSON | [`Json`] | [`ToJson`] |
//! | CSV | [`Csv`] | [`ToCsv`] |
//! | Text | [`Text`] | [`ToText`] |
//! | Bytes | [`Bytes`] | [`ToBytes`] |
//! | Avro and Protobuf, with those features | `Avro`, `Protobuf` | `ToAvro`, `ToProtobuf` |
//! | Your own | a [`Format`] | an [`Encoder`] |

#[cfg(feature = "avro")]
pub(crate) mod avro;
mod backoff;
mod content;
#[cfg(feature = "files")]
mod csv;
mod digits;
#[cfg(feature = "encodings")]
mod encoded;
pub(crate) mod fields;
mod frame;
pub(crate) mod json;
#[cfg(feature = "protobuf")]
mod protobuf;
#[cfg(any(feature = "avro", feature = "protobuf"))]
mod registry;
mod scan;
mod text;
mod trial;
#[cfg(any(feature = "avro", feature = "protobuf"))]
mod varint;
mod warning;

#[cfg(feature = "avro")]
pub use avro::{Avro, ToAvro};
pub use content::Content;
pub(crate) use content::mark_length;
#[cfg(feature = "files")]
pub use csv::{Csv, ToCsv};
#[cfg(feature = "encodings")]
pub use encoded::Encoded;
pub use frame::{BadHeader, Extent, Frame};
pub use json::{Json, ToJson};
#[cfg(feature = "protobuf")]
pub use protobuf::{Protobuf, ToProtobuf};
#[cfg(any(feature = "avro", feature = "protobuf"))]
pub use registry::Registry;
pub use text::{Bytes, Text, ToBytes, ToText};
#[doc(hidden)]
pub use warning::Warning;
#[cfg(feature = "files")]
pub(crate) use {
    content::{Charset, frame_text, guess_utf16},
    frame::count_lines,
};

use crate::excerpt::{excerpt, shortened};
use millstream_core::Result;
use millstream_runtime::StageContext;
use std::task::Poll;

/// The size above which a source refuses a record, unless it is told another.
pub const MAX_RECORD_BYTES: usize = 16 << 20;

/// Reads records from messages or from a stream of bytes. Only [`decode`](Format::decode) is required, which gives a
/// record for each message, or for each line that is not blank.
///
/// Each file or partition gets a clone of its own, which may keep what it learns from the header.
pub trait Format: Clone + Send + Sync + 'static {
    /// The type of the records.
    type Record: 'static;
    /// The name of the format in messages.
    const NAME: &'static str;
    /// Whether a stream is text, whose byte-order mark is dropped and whose UTF-16 is turned into UTF-8.
    const IS_TEXT: bool = true;
    /// Whether each message names its schema, so that `poll_schema` must come before `decode_message`.
    #[doc(hidden)]
    const NAMES_SCHEMAS: bool = false;

    /// Makes one record, or says what is wrong with it.
    fn decode(&mut self, content: Content<'_>) -> Result<Self::Record, String>;

    /// Makes a record of a whole message, such as the value of a Kafka record. No header is read for messages.
    fn decode_message(&mut self, message: &[u8]) -> Result<Self::Record, String> {
        self.decode(Content::new(message))
    }

    /// Fetches the schema that a message or its `header` names, and wakes the worker once it has come.
    #[doc(hidden)]
    fn poll_schema(&mut self, _message: &[u8], _header: Option<&[u8]>, _context: &StageContext) -> Result<Poll<()>> {
        Ok(Poll::Ready(()))
    }

    /// Frames and decodes the next record of a stream in one pass, or gives none, which leaves it to `frame` and
    /// `decode`. The answer must be theirs. `unread` gives the whole lines of UTF-8 that come next, which may be none.
    #[doc(hidden)]
    #[inline]
    fn decode_next<'a>(&mut self, _unread: impl FnOnce() -> &'a str) -> Option<(Self::Record, Extent)> {
        None
    }

    /// Looks at the start of a stream, and returns how many bytes come before the first record, or none to see more.
    /// `is_whole` says that there is no more. It is called also when reading resumes further on.
    fn read_header(&mut self, _start: Content<'_>, _is_whole: bool) -> Result<Option<usize>, BadHeader> {
        Ok(Some(0))
    }

    /// Finds the end of the record that begins `unread`, which is not empty. `is_last` says that nothing follows it.
    #[inline]
    fn frame(&self, unread: &[u8], is_last: bool) -> Frame {
        Frame::line_unless_blank(unread, is_last)
    }

    /// Is shown what `frame` has passed over, which it may warn of.
    #[doc(hidden)]
    fn note_skipped(&mut self, _content: Content<'_>) {}

    /// A warning about what was last decoded or passed over. `decode_next` takes no record that would have one.
    #[doc(hidden)]
    #[inline]
    fn take_warning(&mut self) -> Option<Warning> {
        None
    }

    /// How the records of the stream whose header was read are set apart.
    fn layout(&self) -> Layout {
        Layout::Lines
    }

    /// For [`Layout::Rows`]: how many bytes at the start of `unread` hold only records of one line each. `unread`
    /// begins with a record. The search for the first record of a block skips those bytes without calling `frame`.
    fn single_line_prefix(&self, _unread: &[u8]) -> usize {
        0
    }
}

/// How a stream's records are set apart, which decides where reading can begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// Every line starts a record.
    Lines,
    /// Every record starts a line, but may span several.
    Rows,
    /// Line endings do not mark records. One worker reads the stream, and cannot go on after a record that is too
    /// large.
    Document,
}

/// Writes records as bytes, for any sink. Each file or connection gets a clone of its own.
pub trait Encoder<T>: Clone + Send + Sync + 'static {
    /// The name of the format in messages.
    const NAME: &'static str;
    /// What the names of its files end in, without the dot.
    const EXTENSION: &'static str;
    /// Whether a file of it holds staged rows, which become Parquet when it is published.
    #[doc(hidden)]
    const IS_STAGED: bool = false;

    /// Works out what all of a sink's files have in common, before the first record.
    #[doc(hidden)]
    fn open(&mut self) -> Result {
        Ok(())
    }

    /// Appends one record as a message, with no line ending. After an error, `bytes` may hold a part of it.
    fn encode(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result;

    /// Gets the id of its schema for the messages of `topic`. It runs before the job does, and may wait.
    #[doc(hidden)]
    fn register(&mut self, _topic: &str, _context: &StageContext) -> Result {
        Ok(())
    }

    /// Appends what a file has before its first record, which is `first`.
    fn write_header(&mut self, _first: &T, _bytes: &mut Vec<u8>) -> Result {
        Ok(())
    }

    /// Appends one record as a part of a file: by default as one line, which it must fit on.
    #[inline]
    fn write_record(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result {
        write_line(bytes, |bytes| self.encode(record, bytes))
    }

    /// A warning about the record that was last written.
    #[doc(hidden)]
    #[inline]
    fn take_warning(&mut self) -> Option<Warning> {
        None
    }
}

#[inline]
fn write_line(bytes: &mut Vec<u8>, encode: impl FnOnce(&mut Vec<u8>) -> Result) -> Result {
    let start = bytes.len();
    encode(bytes)?;
    if memchr::memchr2(b'\n', b'\r', &bytes[start..]).is_some() {
        let shown = excerpt(&String::from_utf8_lossy(&bytes[start..]));
        return Err(crate::permanent(format!("the record {shown} has a line break, so it would be read as several")));
    }
    bytes.push(b'\n');
    Ok(())
}

/// Appends a record to a stream, after the header if it `is_first`. An error leaves `bytes` as they were.
#[inline]
pub(crate) fn append<T>(encoder: &mut impl Encoder<T>, record: &T, is_first: bool, bytes: &mut Vec<u8>) -> Result {
    let start = bytes.len();
    let header = if is_first { encoder.write_header(record, bytes) } else { Ok(()) };
    header.and_then(|()| encoder.write_record(record, bytes)).inspect_err(|_| bytes.truncate(start))
}
