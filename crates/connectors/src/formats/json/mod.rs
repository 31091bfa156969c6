//! JSON: a value for each message or line, or the elements of an array.

mod audit;
mod errors;
mod keys;
mod not_finite;
mod parser;
pub(super) mod syntax;
pub(super) mod whole;
pub mod writer;

pub use writer::ToJson;

use super::backoff::Backoff;
use super::{BadHeader, Content, Extent, Format, Frame, Layout, Warning, mark_length};
use audit::Audit;
use errors::explain;
use millstream_core::Result;
use serde::de::{DeserializeOwned, IgnoredAny};
use std::marker::PhantomData;
use whole::WholeNumbers;

/// serde_json goes no deeper, to spare the stack.
const DEEPEST: usize = 127;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Lines,
    Array,
    /// Objects that span lines, one after another.
    Indented,
}

/// A JSON value for each message, or for each line that is not blank. A file may also be one array of records, or a
/// series of indented objects.
pub struct Json<T> {
    shape: Shape,
    max_depth: usize,
    fast_path: Backoff,
    /// Made at the first record.
    memory: Option<Box<parser::Memory>>,
    audit: Audit,
    records: PhantomData<fn() -> T>,
}

impl<T> Json<T> {
    /// Refuses a record whose arrays and objects are nested deeper than this. The default, and the most, is 127.
    pub fn max_depth(self, max_depth: usize) -> Self {
        Json { max_depth: max_depth.min(DEEPEST), ..self }
    }

    #[cfg(all(feature = "files", any(test, feature = "fuzzing")))]
    pub(crate) fn without_fast_path(self) -> Self {
        Json { fast_path: Backoff::OFF, ..self }
    }
}

impl<T> Default for Json<T> {
    fn default() -> Self {
        Json {
            shape: Shape::Lines,
            max_depth: DEEPEST,
            fast_path: Backoff::default(),
            memory: None,
            audit: Audit::default(),
            records: PhantomData,
        }
    }
}

impl<T> Clone for Json<T> {
    fn clone(&self) -> Self {
        Json { fast_path: self.fast_path.fresh(), memory: None, audit: Audit::default(), ..*self }
    }
}

impl<T: DeserializeOwned + 'static> Json<T> {
    /// The record that `text` starts with, and what `ending` makes of the place after it and its trailing blanks.
    #[inline(always)]
    fn parse<E>(&mut self, text: &str, ending: impl FnOnce(usize) -> Option<E>) -> Option<(T, E)> {
        self.fast_path.try_out(
            #[inline(always)]
            || {
                let (record, end) = parser::parse(text, self.max_depth, self.memory.get_or_insert_default())?;
                Some((record, ending(syntax::after_blanks(text.as_bytes(), end))?))
            },
        )
    }

    #[inline]
    fn audit(&mut self, json: &str) {
        if self.audit.is_due::<T>() {
            self.audit.check::<T>(json);
        }
    }

    /// Tells an array of records from lines whose records are arrays. `start` begins with a bracket.
    fn is_array_of_records(&mut self, start: Content) -> bool {
        let bytes = start.bytes();
        let inside = after_space(bytes, 1);
        let holds_objects = bytes.get(inside) == Some(&b'{');
        let element = value_length(&bytes[inside..]).ok().flatten();
        let holds_records = element.is_some_and(|length| self.decode(start.part(inside..inside + length)).is_ok());
        let line = Extent::line(bytes, true).map_or(0, |line| line.content);
        if serde_json::from_slice::<IgnoredAny>(&bytes[..line]).is_err() {
            return holds_objects || holds_records || inside >= line;
        }
        match (self.decode(start.part(0..line)).is_ok(), after_space(bytes, line) == bytes.len()) {
            (true, is_alone) => is_alone && holds_objects && holds_records,
            (false, is_alone) => is_alone || holds_records,
        }
    }

    /// A frame takes an element and what follows it up to the next, so that every position is before an element.
    fn frame_element(unread: &[u8], is_last: bool) -> Frame {
        let cut_short =
            || if is_last { Frame::Broken("the JSON array is not closed".into()) } else { Frame::Incomplete };
        let content = match if unread[0] == b']' { Ok(Some(0)) } else { value_length(unread) } {
            Ok(Some(length)) => length,
            Ok(None) => return cut_short(),
            Err(error) => return Frame::Broken(explain(&error, unread)),
        };
        let separator = after_space(unread, content);
        let after = after_space(unread, separator + 1);
        let next = match (unread.get(separator), unread.get(after)) {
            (Some(b','), Some(_)) => after,
            (Some(b']'), None) if is_last => after,
            (Some(b']'), Some(b'[')) if after_space(unread, after + 1) < unread.len() => after_space(unread, after + 1),
            (None, _) | (Some(b',' | b']'), None) | (Some(b']'), Some(b'[')) => return cut_short(),
            (Some(b']'), Some(_)) => return Frame::Broken("there is text after the end of the JSON array".into()),
            (Some(_), _) => return Frame::Broken("expected `,` or `]` after this record".into()),
        };
        let extent = Extent::new(unread, content, next);
        if content == 0 { Frame::Skip(extent) } else { Frame::Record(extent) }
    }

    fn frame_indented(unread: &[u8], is_last: bool) -> Frame {
        if after_space(unread, 0) > 0 {
            return Extent::line(unread, is_last).map_or(Frame::Incomplete, |line| {
                let space = after_space(unread, 0).min(line.length);
                Frame::Skip(Extent::new(unread, 0, space))
            });
        }
        match value_length(unread) {
            Ok(Some(length)) => Frame::Record(Extent::new(unread, length, length)),
            Ok(None) if is_last => Frame::Broken("the JSON object is not closed".into()),
            Ok(None) => Frame::Incomplete,
            Err(error) => Frame::Broken(explain(&error, unread)),
        }
    }
}

impl<T: DeserializeOwned + 'static> Format for Json<T> {
    type Record = T;
    const NAME: &'static str = "JSON Lines";

    #[inline]
    fn decode(&mut self, content: Content<'_>) -> Result<T, String> {
        let text = content.text();
        if let Ok(text) = &text {
            let is_all = |end| text.as_bytes().get(end..)?.iter().all(|byte| b" \t\r\n".contains(byte)).then_some(());
            if let Some((record, ())) = self.parse(text, is_all) {
                self.audit(text);
                return Ok(record);
            }
        }
        // serde_json puts no limit on the fields that it ignores.
        if is_deeper_than(self.max_depth, content.bytes()) {
            return Err(format!("the record is nested more than {} deep; see `max_depth`", self.max_depth));
        }
        let text = text?;
        let record = decode_generally(&text)?;
        self.audit(&text);
        Ok(record)
    }

    #[inline(always)]
    fn decode_next<'a>(&mut self, unread: impl FnOnce() -> &'a str) -> Option<(T, Extent)> {
        let text = (self.shape == Shape::Lines).then(unread)?;
        let bytes = text.as_bytes();
        if !bytes.first()?.is_ascii_graphic() || self.audit.is_due::<T>() {
            return None;
        }
        self.parse(text, |end| {
            matches!(bytes.get(end)?, b'\n' | b'\r').then(|| Extent::ending_at(bytes, end, false))?
        })
    }

    fn read_header(&mut self, start: Content<'_>, is_whole: bool) -> Result<Option<usize>, BadHeader> {
        let bytes = start.bytes();
        let first = after_space(bytes, mark_length(bytes));
        let second = after_space(bytes, first + 1);
        match bytes.get(first) {
            None | Some(b'[' | b'{') if second == bytes.len() && !is_whole => return Ok(None),
            Some(b'[') if second == bytes.len() => {
                return Err(BadHeader { offset: first, cause: "the JSON array is not closed".into() });
            }
            Some(b'[') if self.is_array_of_records(start.part(first..bytes.len())) => {
                self.shape = Shape::Array;
                return Ok(Some(second));
            }
            Some(b'{') if bytes[first..second].contains(&b'\n') && bytes.get(second) == Some(&b'"') => {
                self.shape = Shape::Indented;
            }
            _ => {}
        }
        Ok(Some(0))
    }

    #[inline]
    fn frame(&self, unread: &[u8], is_last: bool) -> Frame {
        match self.shape {
            Shape::Lines => Frame::line_unless_blank(unread, is_last),
            Shape::Array => Self::frame_element(unread, is_last),
            Shape::Indented => Self::frame_indented(unread, is_last),
        }
    }

    #[inline]
    fn take_warning(&mut self) -> Option<Warning> {
        self.audit.warning.take()
    }

    fn layout(&self) -> Layout {
        if self.shape == Shape::Lines { Layout::Lines } else { Layout::Document }
    }
}

fn decode_generally<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    /// Each different number costs one more pass over the record.
    const MOST_RESPELLED: usize = 32;
    let decode = |json: &str| {
        let mut general = serde_json::Deserializer::from_str(json);
        T::deserialize(WholeNumbers(&mut general)).and_then(|record| general.end().map(|()| record))
    };
    let first_error = match decode(json) {
        Ok(record) => return Ok(record),
        Err(error) => error,
    };
    let mut respelled = whole::respelled(json, &first_error);
    for _ in 0..MOST_RESPELLED {
        let Some(json) = respelled else { break };
        respelled = match decode(&json) {
            Ok(record) => return Ok(record),
            Err(error) => match whole::respelled(&json, &error) {
                // The column would be one of the new text, so it is left out.
                None => return Err(explain(&serde::de::Error::custom(errors::cause_of(&error)), json.as_bytes())),
                next => next,
            },
        };
    }
    Err(explain(&first_error, json.as_bytes()))
}

fn after_space(bytes: &[u8], from: usize) -> usize {
    // DOS ends a file with 0x1A.
    let is_content = |at: &usize| !bytes[*at].is_ascii_whitespace() && bytes[*at] != 0x1A;
    (from..bytes.len()).find(is_content).unwrap_or(bytes.len())
}

/// The length of the value that `bytes` begin with, or none if they end within it.
fn value_length(bytes: &[u8]) -> serde_json::Result<Option<usize>> {
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<IgnoredAny>();
    match values.next() {
        Some(Ok(_)) => Ok(Some(values.byte_offset())),
        // A number that is cut after its sign, point or `e` is called invalid, not incomplete.
        Some(Err(error)) if !error.is_eof() && !is_at_end(&error, bytes) => Err(error),
        _ => Ok(None),
    }
}

fn is_at_end(error: &serde_json::Error, bytes: &[u8]) -> bool {
    let lines = bytes.split(|&byte| byte == b'\n').enumerate();
    lines.last().is_some_and(|(index, last)| error.line() == index + 1 && error.column() >= last.len())
}

#[inline]
fn is_deeper_than(limit: usize, json: &[u8]) -> bool {
    // Few records have enough brackets to be worth following, and this count is vectorized.
    let opening = |chunk: &[u8]| usize::from(chunk.iter().fold(0u8, |sum, byte| sum + u8::from(byte | 0x20 == b'{')));
    if json.len() <= 2 * limit || json.chunks(224).map(opening).sum::<usize>() <= limit {
        return false;
    }
    let (mut depth, mut is_quoted, mut is_escaped) = (0usize, false, false);
    json.iter().any(|byte| {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_quoted = !is_quoted,
            b'[' | b'{' if !is_quoted => depth += 1,
            b']' | b'}' if !is_quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > limit
    })
}
