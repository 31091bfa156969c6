//! Cuts a stream of bytes into records with a format, in bounded memory.

use super::input::{BLOCK_BYTES, Filled, Input, Mark};
use super::transport::Transport;
use crate::formats::{
    Charset, Content, Extent, Format, Frame, Layout, MAX_RECORD_BYTES, Warning, count_lines, frame_text, mark_length,
};
use crate::permanent;
use millstream_core::{BadRecord, BoxError, RecordPlace};
use millstream_runtime::StageContext;
use std::io;

/// A dead letter holds so much of a record that is too large.
const KEPT_OF_OVERSIZED: usize = 4096;
/// A reader lets its worker do other things after passing over this much with no record.
const MOST_SKIPPED_AT_ONCE: u64 = 8 << 20;

/// How any stream is read.
#[derive(Clone)]
pub struct ReadOptions<F> {
    pub format: F,
    pub max_record_bytes: usize,
    /// None if each file is to show it. The error is for an encoding that cannot be read.
    pub charset: Result<Option<Charset>, String>,
}

impl<F> ReadOptions<F> {
    pub fn new(format: F) -> Self {
        ReadOptions { format, max_record_bytes: MAX_RECORD_BYTES, charset: Ok(None) }
    }
}

pub enum Next<T> {
    Record(T),
    /// It has worked for long enough, and has more to do.
    Busy,
    Pending,
    End,
}

/// Its lines count from where reading began.
pub enum Fault {
    /// Reading can go on after it.
    Record {
        line: u64,
        bytes: Vec<u8>,
        is_cut: bool,
        cause: String,
    },
    Stream {
        line: u64,
        cause: String,
    },
    Io {
        line: u64,
        error: io::Error,
    },
}

impl Fault {
    pub fn is_io(&self) -> bool {
        matches!(self, Fault::Io { .. })
    }

    #[cold]
    pub fn in_file(self, file: impl std::fmt::Display, lines_before: u64) -> BoxError {
        match self {
            Fault::Record { line, bytes, is_cut, cause } => {
                let place = RecordPlace::Line { file: file.to_string(), line: lines_before + line };
                let mut bad = BadRecord::new(place, bytes, cause);
                bad.is_cut = is_cut;
                bad.into()
            }
            Fault::Io { error, .. } if error.raw_os_error().is_some() => format!("cannot read {file}: {error}").into(),
            Fault::Io { line, error } => permanent(format!("{file}:{}: {error}", lines_before + line)),
            Fault::Stream { line, cause } => permanent(format!("{file}:{}: {cause}", lines_before + line)),
        }
    }
}

impl From<io::Error> for Box<Fault> {
    fn from(error: io::Error) -> Self {
        Box::new(Fault::Io { line: 1, error })
    }
}

pub struct Records<F> {
    format: F,
    limit: usize,
    /// Empty until the header has been read.
    charset: Option<Charset>,
    stated_charset: Result<Option<Charset>, String>,
    /// Those that have not been given yet, with their lines. A format has a bounded number.
    pub warnings: Vec<(u64, Warning)>,
    pub input: Input,
    /// A record that starts at this offset or later is another reader's.
    pub until: u64,
}

/// What is at the start of `unread`, which is not empty.
#[inline]
pub fn frame_with<F: Format>(format: &F, unread: &[u8], is_last: bool) -> Frame {
    if F::IS_TEXT { frame_text(unread, |text| format.frame(text, is_last)) } else { format.frame(unread, is_last) }
}

impl<F: Format> Records<F> {
    pub fn new(read_options: &ReadOptions<F>, transport: Box<dyn Transport>) -> Self {
        let ReadOptions { format, max_record_bytes: limit, charset: stated_charset } = read_options.clone();
        Records {
            format,
            limit,
            charset: None,
            stated_charset,
            warnings: Vec::new(),
            input: Input::new(transport),
            until: u64::MAX,
        }
    }

    pub fn layout(&self) -> Layout {
        self.format.layout()
    }

    /// Moves past the header, and returns whether enough of the stream was there.
    pub fn read_header(&mut self) -> Result<bool, Box<Fault>> {
        let mut wanted = BLOCK_BYTES;
        while self.charset.is_none() {
            let stated_charset = self.stated_charset.clone().map_err(|cause| Fault::Stream { line: 1, cause })?;
            let filled = self.input.fill(wanted)?;
            let (unread, is_whole) = (self.input.unread(), self.input.has_ended);
            let mark = if F::IS_TEXT { mark_length(unread) } else { 0 };
            let is_full = unread.len() >= wanted;
            // However the reads fall, a format sees the same start, and no unfinished line unless that is very long.
            let (start, is_whole) = (&unread[..unread.len().min(wanted)], is_whole && unread.len() <= wanted);
            let finished = memchr::memrchr2(b'\n', b'\r', start).map_or(0, |last| last + 1);
            let start = if is_whole || is_full { start } else { &start[..finished] };
            let charset = stated_charset.unwrap_or_else(|| Charset::of_file(start));
            let start = start.get(mark..).unwrap_or_default();
            let refusal =
                |offset: usize, cause| Box::new(Fault::Stream { line: count_lines(&start[..offset]) + 1, cause });
            let header = match start {
                [] if !is_whole => Ok(None),
                _ => self.format.read_header(Content { bytes: start, charset }, is_whole),
            };
            match header.map_err(|bad| refusal(bad.offset.min(start.len()), bad.cause))? {
                Some(length) => {
                    self.input.advance(mark + length, count_lines(&start[..length]));
                    self.charset = Some(charset);
                }
                None if is_whole => return Err(refusal(0, "it has no header".into())),
                None if is_full && wanted > self.limit => {
                    return Err(refusal(
                        0,
                        format!("its first {wanted} bytes hold no whole row; see `max_record_bytes`"),
                    ));
                }
                None if is_full => wanted *= 2,
                None if filled == Filled::Pending => return Ok(false),
                None => {}
            }
        }
        Ok(true)
    }

    /// Goes on at a mark of an earlier reader, and returns whether this is the stream that it read.
    pub fn resume(&mut self, mark: Mark) -> Result<bool, Box<Fault>> {
        let is_at_start = mark.offset == 0 && !mark.is_in_refused_line;
        Ok(is_at_start || (self.read_header()? && self.input.resume(mark)?))
    }

    #[inline]
    pub fn next(&mut self) -> Result<Next<F::Record>, Box<Fault>> {
        match self.next_quickly() {
            Some(record) => Ok(Next::Record(record)),
            None => self.next_generally(),
        }
    }

    /// The next record, if the format's fast path takes it.
    #[inline(always)]
    pub fn next_quickly(&mut self) -> Option<F::Record> {
        let is_utf8 = matches!(self.charset, Some(Charset::Utf8 | Charset::Either));
        if !is_utf8 || self.input.offset >= self.until || self.input.is_in_refused_line {
            return None;
        }
        let (record, extent) = self.format.decode_next(|| self.input.unread_text())?;
        if extent.content > self.limit {
            return None;
        }
        self.input.advance(extent.length, extent.lines);
        Some(record)
    }

    #[inline(never)]
    pub fn next_generally(&mut self) -> Result<Next<F::Record>, Box<Fault>> {
        self.next_with(F::decode)
    }

    /// Like `next`, but with another way to make a record.
    #[inline]
    pub fn next_with<T>(
        &mut self,
        decode: impl FnOnce(&mut F, Content<'_>) -> Result<T, String>,
    ) -> Result<Next<T>, Box<Fault>> {
        let began = self.input.offset;
        loop {
            let Some(charset) = self.charset else {
                if self.read_header()? {
                    continue;
                }
                return Ok(Next::Pending);
            };
            if self.input.offset - began > MOST_SKIPPED_AT_ONCE {
                return Ok(Next::Busy);
            }
            let unread = self.input.unread();
            if (self.input.offset >= self.until && !self.input.is_in_refused_line)
                || (unread.is_empty() && self.input.has_ended)
            {
                return Ok(Next::End);
            }
            // A format is never shown more than the limit allows, so its answer does not depend on how reads fall.
            let window = &unread[..unread.len().min(self.limit.saturating_add(2))];
            let is_last = self.input.has_ended && window.len() == unread.len();
            let frame = match window {
                [] => Frame::Incomplete,
                _ if self.input.is_in_refused_line => match self.skip_refused_line() {
                    true => continue,
                    false => Frame::Incomplete,
                },
                _ => frame_with(&self.format, window, is_last),
            };
            match frame {
                Frame::Record(extent) if extent.content <= self.limit && extent.length > 0 => {
                    let bytes = &self.input.unread()[..extent.content];
                    let record = decode(&mut self.format, Content { bytes, charset });
                    self.collect_warnings();
                    return match record {
                        Ok(record) => {
                            self.input.advance(extent.length, extent.lines);
                            Ok(Next::Record(record))
                        }
                        Err(cause) => Err(self.refuse(extent, cause)),
                    };
                }
                other => {
                    if let Frame::Skip(extent) = other {
                        self.format.note_skipped(Content { bytes: &self.input.unread()[..extent.content], charset });
                        self.collect_warnings();
                    }
                    if !self.pass(other)? {
                        return Ok(Next::Pending);
                    }
                }
            }
        }
    }

    #[inline]
    fn collect_warnings(&mut self) {
        while let Some(warning) = self.format.take_warning() {
            self.warnings.push((self.input.lines + 1, warning));
        }
    }

    #[inline]
    pub fn give_warnings(&mut self, file: impl std::fmt::Display, lines_before: u64, context: &StageContext) {
        for (line, warning) in self.warnings.drain(..) {
            warning.give(format_args!("{file}:{}", lines_before + line), context);
        }
    }

    /// Deals with anything but a record, and returns whether to look again.
    #[inline(never)]
    fn pass(&mut self, frame: Frame) -> Result<bool, Box<Fault>> {
        let (line, unread) = (self.input.lines + 1, self.input.unread().len());
        let broken = |cause: &str| Err(Box::new(Fault::Stream { line, cause: cause.into() }));
        match frame {
            Frame::Record(extent) | Frame::Skip(extent) | Frame::Bad(extent, _) if extent.length == 0 => {
                return broken("the format has framed nothing");
            }
            Frame::Skip(extent) => self.input.advance(extent.length, extent.lines),
            Frame::Bad(extent, cause) => return Err(self.refuse(extent, cause)),
            Frame::Broken(cause) => return broken(&cause),
            Frame::Record(_) => return Err(self.refuse_oversized()),
            Frame::Incomplete if unread >= self.limit.saturating_add(2) => return Err(self.refuse_oversized()),
            Frame::Incomplete if self.input.has_ended => return broken("the last record is cut short"),
            Frame::Incomplete => {
                // Doubling keeps the work of framing a long record again and again linear.
                let filled = self.input.fill(unread.saturating_mul(2).min(self.limit.saturating_add(2)));
                return Ok(filled.map_err(|error| Fault::Io { line, error })? != Filled::Pending);
            }
        }
        Ok(true)
    }

    /// Returns whether it got anywhere.
    #[cold]
    fn skip_refused_line(&mut self) -> bool {
        let unread = self.input.unread();
        let (length, lines) = match Extent::line(unread, self.input.has_ended) {
            Some(line) => (line.length, Some(line.lines)),
            None => (unread.strip_suffix(b"\r").unwrap_or(unread).len(), None),
        };
        self.input.is_in_refused_line = lines.is_none();
        self.input.advance(length, lines.unwrap_or(0));
        length > 0
    }

    #[cold]
    fn refuse(&mut self, extent: Extent, cause: String) -> Box<Fault> {
        let (line, bytes) = (self.input.lines + 1, self.input.unread()[..extent.content].to_vec());
        self.input.advance(extent.length, extent.lines);
        Box::new(Fault::Record { line, bytes, is_cut: false, cause })
    }

    fn refuse_oversized(&mut self) -> Box<Fault> {
        let (line, unread, limit) = (self.input.lines + 1, self.input.unread(), self.limit);
        let first_line = memchr::memchr2(b'\n', b'\r', unread).unwrap_or(unread.len());
        let cause = match self.layout() {
            Layout::Document => {
                let cause = format!("the record is longer than {limit} bytes; see `max_record_bytes`");
                return Box::new(Fault::Stream { line, cause });
            }
            _ if first_line > limit => format!("the line is longer than {limit} bytes; see `max_record_bytes`"),
            _ => format!("a quote is not closed within {limit} bytes; see `max_record_bytes`"),
        };
        let bytes = unread[..first_line.min(KEPT_OF_OVERSIZED)].to_vec();
        self.input.is_in_refused_line = true;
        Box::new(Fault::Record { line, is_cut: bytes.len() < first_line, bytes, cause })
    }

    /// The format, with what it has learned from the header, and the size above which a record is refused.
    pub fn framing(&self) -> (&F, usize) {
        (&self.format, self.limit)
    }
}
