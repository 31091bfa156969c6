//! Where one record of a stream ends and the next begins.

/// What is at the start of some unread bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Frame {
    /// A record, to be decoded.
    Record(Extent),
    /// Bytes that are not a record, such as a blank line.
    Skip(Extent),
    /// A bad record, with the cause. Reading can go on after it.
    Bad(Extent, String),
    /// Damage after which no record can be found, with the cause. It always stops the job.
    Broken(String),
    /// More bytes are needed to tell.
    Incomplete,
}

impl Frame {
    /// A record for a line, unless it has nothing but white space.
    #[inline]
    pub fn line_unless_blank(unread: &[u8], is_last: bool) -> Frame {
        match Extent::line(unread, is_last) {
            Some(line) if is_blank(&unread[..line.content]) => Frame::Skip(line),
            Some(line) => Frame::Record(line),
            None => Frame::Incomplete,
        }
    }
}

/// The size of a record in a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub(crate) content: usize,
    pub(crate) length: usize,
    pub(crate) lines: u64,
}

impl Extent {
    /// A record made of the first `content` bytes of `unread`, after which the next starts at `length`.
    pub fn new(unread: &[u8], content: usize, length: usize) -> Extent {
        Extent { content, length, lines: count_lines(&unread[..length]) }
    }

    /// The first line, if it is complete. It ends in LF, CRLF or CR, and the last needs no ending.
    #[inline]
    pub fn line(unread: &[u8], is_last: bool) -> Option<Extent> {
        Extent::ending_at(unread, memchr::memchr2(b'\n', b'\r', unread).unwrap_or(unread.len()), is_last)
    }

    /// A line whose ending, or the end of `unread`, is at `content`.
    #[inline]
    pub(super) fn ending_at(unread: &[u8], content: usize, is_last: bool) -> Option<Extent> {
        let ending = match &unread[content..] {
            [b'\n', ..] => 1,
            [b'\r', b'\n', ..] => 2,
            // The next byte may turn a CR into a CRLF.
            [] | [b'\r'] if !is_last => return None,
            [] => 0,
            _ => 1,
        };
        Some(Extent { content, length: content + ending, lines: ending.min(1) as u64 })
    }
}

/// Why a stream cannot be read at all.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BadHeader {
    /// The byte at which the fault is.
    pub offset: usize,
    /// What is wrong.
    pub cause: String,
}

impl BadHeader {
    /// A fault at the byte `offset` of the stream.
    pub fn new(offset: usize, cause: impl Into<String>) -> BadHeader {
        BadHeader { offset, cause: cause.into() }
    }
}

/// Counts line endings.
pub(crate) fn count_lines(bytes: &[u8]) -> u64 {
    let lone_returns = memchr::memchr_iter(b'\r', bytes).filter(|&at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

/// White space, byte-order marks and the end-of-file mark of DOS are no content.
#[inline]
pub(super) fn is_blank(line: &[u8]) -> bool {
    let is_nothing = |c: char| c.is_whitespace() || matches!(c, '\u{FEFF}' | '\u{1A}');
    !line.first().is_some_and(u8::is_ascii_graphic)
        && str::from_utf8(line).is_ok_and(|text| text.chars().all(is_nothing))
}
