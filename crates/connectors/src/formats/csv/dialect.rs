//! How a file sets its rows and cells apart, and where a row ends.

use super::escapes::{self, BadQuote};
use super::split::{Found, Quoting, find_row};
use crate::formats::frame::is_blank;
use crate::formats::{Extent, Frame, mark_length};

/// How a cell holds a delimiter, a line break or a quote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum QuoteStyle {
    /// It is within quotes, and its own quotes are doubled, as in RFC 4180.
    #[default]
    Doubled,
    /// The same, and a backslash may escape a quote, a backslash or a delimiter.
    Backslash,
    /// It holds no delimiter and no line break, and a quote is text.
    Unquoted,
}

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    /// The header has a space after each delimiter. Such spaces are then no part of any cell.
    pub is_spaced: bool,
    pub quote_style: QuoteStyle,
    /// A row that starts with it is passed over, to the end of its line.
    pub comment: Option<u8>,
    /// A row of nothing but delimiters is a record.
    pub keeps_empty_rows: bool,
}

#[inline]
pub fn is_valid_delimiter(delimiter: u8) -> bool {
    delimiter.is_ascii() && !matches!(delimiter, b'"' | b'\r' | b'\n')
}

pub fn check_delimiter(delimiter: u8) -> Result<(), String> {
    if is_valid_delimiter(delimiter) {
        Ok(())
    } else {
        Err(format!("{:?} cannot be the delimiter", char::from(delimiter)))
    }
}

impl Dialect {
    /// Whether the fast path reads this dialect, and this row's start, as the general one does.
    #[inline]
    pub fn suits_fast_path(self, unread: &[u8]) -> bool {
        let has_unclear_spaces = self.is_spaced && self.delimiter == b' ';
        let starts_unusually = mark_length(unread) > 0 || self.is_comment(unread);
        is_valid_delimiter(self.delimiter) && !has_unclear_spaces && !starts_unusually
    }

    /// Whether a row that the fast path has found by the rules of RFC 4180 is the same in this dialect.
    #[inline(always)]
    pub fn agrees_with(self, found: Found, unread: &[u8]) -> bool {
        match self.quote_style {
            QuoteStyle::Doubled => true,
            QuoteStyle::Backslash => memchr::memchr(b'\\', &unread[..found.end]).is_none(),
            QuoteStyle::Unquoted => found.quoting == Quoting::None,
        }
    }

    #[inline(always)]
    pub fn is_comment(self, unread: &[u8]) -> bool {
        self.comment.is_some_and(|mark| unread.first() == Some(&mark))
    }

    /// Like [`frame`](Dialect::frame) for a whole row that is a record, and none for anything else.
    #[inline]
    pub fn frame_quickly(self, unread: &[u8]) -> Option<Extent> {
        let found = self.suits_fast_path(unread).then(|| find_row(unread, self.delimiter))??;
        self.agrees_with(found, unread).then(|| self.extent_of(unread, found))?
    }

    /// None if the row is blank, or its line ending has not come.
    #[inline(always)]
    pub fn extent_of(self, unread: &[u8], found: Found) -> Option<Extent> {
        let line = Extent::ending_at(unread, found.end, false).filter(|_| !self.is_empty_row(&unread[..found.end]))?;
        Some(if found.quoting == Quoting::Within { Extent::new(unread, line.content, line.length) } else { line })
    }

    /// A row with a stray quote is taken to end with its line, so that it cannot swallow the rows after it.
    #[inline]
    pub fn frame(self, unread: &[u8], is_last: bool) -> Frame {
        if self.is_comment(unread) {
            return Extent::line(unread, is_last).map_or(Frame::Incomplete, Frame::Skip);
        }
        let end = match self.quote_style {
            QuoteStyle::Doubled => self.end_of_row(unread),
            QuoteStyle::Backslash | QuoteStyle::Unquoted => escapes::end_of_row(self, unread),
        };
        let end = match end {
            Ok(end) => end,
            Err(BadQuote::Unclosed) if !is_last => return Frame::Incomplete,
            Err(fault) => {
                return Extent::line(unread, is_last)
                    .map_or(Frame::Incomplete, |line| Frame::Bad(line, fault.cause().into()));
            }
        };
        let Some(line) = Extent::ending_at(unread, end, is_last) else { return Frame::Incomplete };
        let extent = Extent::new(unread, end, line.length);
        if self.is_empty_row(&unread[..end]) { Frame::Skip(extent) } else { Frame::Record(extent) }
    }

    /// The place of the row's line ending, or else the end of `unread`, where quotes are doubled.
    fn end_of_row(self, unread: &[u8]) -> Result<usize, BadQuote> {
        let mut at = 0;
        loop {
            at = memchr::memchr3(b'\n', b'\r', b'"', &unread[at..]).map_or(unread.len(), |found| at + found);
            if unread.get(at) != Some(&b'"') {
                return Ok(at);
            }
            at += 1;
            if !self.starts_cell(&unread[..at - 1]) {
                continue;
            }
            at += closing_quote(&unread[at..]).ok_or(BadQuote::Unclosed)? + 1;
            let next = unread[at..].iter().find(|&&byte| byte != b' ' || byte == self.delimiter);
            if next.is_some_and(|next| ![self.delimiter, b'\n', b'\r'].contains(next)) {
                return Err(BadQuote::TextFollows);
            }
        }
    }

    fn starts_cell(self, before: &[u8]) -> bool {
        let last = before.iter().rev().find(|&&byte| byte != b' ' || !self.is_spaced);
        last.is_none_or(|&last| last == self.delimiter)
    }

    #[inline(always)]
    pub fn is_empty_row(self, row: &[u8]) -> bool {
        let is_content = |&byte: &u8| byte.is_ascii_graphic() && byte != self.delimiter && byte != b'"';
        !row.iter().any(is_content) && self.has_only_empty_cells(row)
    }

    fn has_only_empty_cells(self, row: &[u8]) -> bool {
        // A record whose cells are all empty is written with quotes around the first alone.
        let is_marked = row.strip_prefix(b"\"\"").is_some_and(|rest| rest.iter().all(|&byte| byte == self.delimiter));
        let is_kept = is_marked || (self.keeps_empty_rows && row.contains(&self.delimiter));
        let has_quotes = self.quote_style != QuoteStyle::Unquoted;
        let is_empty = |cell: &[u8]| is_blank(cell) || (has_quotes && cell.trim_ascii() == b"\"\"");
        !is_kept && row.split(|&byte| byte == self.delimiter).all(is_empty)
    }

    /// Whether a row of `width` cells spans lines, of which the first and the last would each be a row without quoting.
    #[inline(never)]
    pub fn may_be_several_rows(self, row: &[u8], width: usize) -> bool {
        let is_row = |line: &[u8]| memchr::memchr_iter(self.delimiter, line).count() + 1 == width;
        let breaks = memchr::memchr2(b'\n', b'\r', row).zip(memchr::memrchr2(b'\n', b'\r', row));
        width > 1 && breaks.is_some_and(|(first, last)| is_row(&row[..first]) && is_row(&row[last..]))
    }
}

fn closing_quote(cell: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr::memchr(b'"', &cell[at..])?;
        if cell.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}
