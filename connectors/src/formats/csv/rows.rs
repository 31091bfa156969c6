//! Rows and their cells. Where the fast path gives up, `csv_core` parts the cells. That never fails, so the quotes are
//! checked when a row is framed.

use super::split::{Found, Quoting, find_row, split_row};
use crate::formats::frame::is_blank;
use crate::formats::{BYTE_ORDER_MARK, Extent, Frame};
use csv_core::{Reader, ReaderBuilder, Terminator};

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    /// The header has a space after each delimiter. Such spaces are then no part of any cell.
    pub is_spaced: bool,
}

impl Dialect {
    #[inline]
    fn has_valid_delimiter(self) -> bool {
        self.delimiter.is_ascii() && !matches!(self.delimiter, b'"' | b'\r' | b'\n')
    }

    /// Whether the fast path reads this dialect, and this row's start, as the general one does.
    #[inline]
    fn suits_fast_path(self, unread: &[u8]) -> bool {
        self.has_valid_delimiter()
            && !(self.is_spaced && self.delimiter == b' ')
            && !unread.starts_with(BYTE_ORDER_MARK)
    }

    /// Like [`frame`](Dialect::frame) for a whole row that is a record, and none for anything else.
    #[inline]
    pub fn frame_quickly(self, unread: &[u8]) -> Option<Extent> {
        let found = self.suits_fast_path(unread).then(|| find_row(unread, self.delimiter))??;
        self.extent_of(unread, found)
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
        let bad_line =
            |cause: &str| Extent::line(unread, is_last).map_or(Frame::Incomplete, |l| Frame::Bad(l, cause.into()));
        let (mut at, mut has_quotes) = (0, false);
        loop {
            at = memchr::memchr3(b'\n', b'\r', b'"', &unread[at..]).map_or(unread.len(), |found| at + found);
            if unread.get(at) != Some(&b'"') {
                break;
            }
            at += 1;
            if !self.starts_cell(&unread[..at - 1]) {
                continue;
            }
            has_quotes = true;
            let Some(closed) = closing_quote(&unread[at..]) else {
                return if is_last { bad_line("a quote is not closed") } else { Frame::Incomplete };
            };
            at += closed + 1;
            let next = unread[at..].iter().find(|&&byte| byte != b' ' || byte == self.delimiter);
            if next.is_some_and(|next| ![self.delimiter, b'\n', b'\r'].contains(next)) {
                return bad_line("a quote is not closed at the end of its cell");
            }
        }
        let Some(line) = Extent::ending_at(unread, at, is_last) else { return Frame::Incomplete };
        let extent = if has_quotes { Extent::new(unread, at, line.length) } else { line };
        if self.is_empty_row(&unread[..at]) { Frame::Skip(extent) } else { Frame::Record(extent) }
    }

    fn starts_cell(self, before: &[u8]) -> bool {
        let last = before.iter().rev().find(|&&byte| byte != b' ' || !self.is_spaced);
        last.is_none_or(|&last| last == self.delimiter) || before == BYTE_ORDER_MARK
    }

    #[inline(always)]
    fn is_empty_row(self, row: &[u8]) -> bool {
        let is_content = |&byte: &u8| byte.is_ascii_graphic() && byte != self.delimiter && byte != b'"';
        !row.iter().any(is_content) && self.has_only_empty_cells(row)
    }

    /// `""` alone is how an empty text is written in a file of one column.
    fn has_only_empty_cells(self, row: &[u8]) -> bool {
        let is_empty = |cell: &[u8]| is_blank(cell) || cell.trim_ascii() == b"\"\"";
        row != b"\"\"" && row.split(|&byte| byte == self.delimiter).all(is_empty)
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

/// How the cells of a [`Row`] lie in its text.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cells {
    /// One after another.
    Joined,
    /// With a delimiter between them.
    Delimited,
    /// The same, and each may have quotes around it, and spaces before it if the dialect says so.
    Wrapped { is_spaced: bool },
}

pub struct Row<'a> {
    text: &'a str,
    ends: &'a [usize],
    cells: Cells,
}

impl<'a> Row<'a> {
    #[inline]
    pub fn width(&self) -> usize {
        self.ends.len()
    }

    #[inline(always)]
    pub fn cell(&self, column: usize) -> &'a str {
        let before = self.ends.get(column.wrapping_sub(1));
        let cell =
            &self.text[before.map_or(0, |end| end + usize::from(self.cells != Cells::Joined))..self.ends[column]];
        let Cells::Wrapped { is_spaced } = self.cells else { return cell };
        let cell = if is_spaced { cell.trim_start_matches(' ') } else { cell };
        cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell)
    }

    pub fn cells(&self) -> impl Iterator<Item = &'a str> {
        (0..self.width()).map(|column| self.cell(column))
    }
}

pub struct Rows {
    pub dialect: Dialect,
    /// Made at the first row, since its tables take a while.
    parser: Option<Box<Reader>>,
    /// A row without its leading spaces, or its cells without their quotes.
    copy: String,
    cells: Vec<u8>,
    ends: Vec<usize>,
}

impl Rows {
    pub fn new(dialect: Dialect) -> Rows {
        Rows { dialect, parser: None, copy: String::new(), cells: Vec::new(), ends: Vec::new() }
    }

    /// The fast path: finds the row that `text` starts with, and its number of cells.
    #[inline(always)]
    pub fn split(&mut self, text: &str) -> Option<(Found, usize)> {
        let bytes = text.as_bytes();
        self.dialect.suits_fast_path(bytes).then(|| split_row(bytes, self.dialect.delimiter, &mut self.ends))?
    }

    /// The cells of the row that has just been [split](Rows::split) from `text`. Most are not copied.
    #[inline(always)]
    pub fn cells_of<'a>(&'a mut self, text: &'a str, (found, width): (Found, usize)) -> Row<'a> {
        let cells = match (found.quoting, self.dialect.is_spaced) {
            (Quoting::None, false) => Cells::Delimited,
            (Quoting::None | Quoting::Around, is_spaced) => Cells::Wrapped { is_spaced },
            (Quoting::Within, _) => return self.unquote(text, width),
        };
        Row { text, ends: &self.ends[..width], cells }
    }

    fn unquote(&mut self, text: &str, width: usize) -> Row<'_> {
        self.copy.clear();
        let mut start = 0;
        for end in &mut self.ends[..width] {
            let cell = &text[start..*end];
            match cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')) {
                // Quotes come in pairs here, so every other one is dropped.
                Some(quoted) => self.copy.extend(quoted.split_inclusive('"').step_by(2)),
                None if self.dialect.is_spaced => self.copy.push_str(cell.trim_start_matches(' ')),
                None => self.copy.push_str(cell),
            }
            (start, *end) = (*end + 1, self.copy.len());
        }
        Row { text: &self.copy, ends: &self.ends[..width], cells: Cells::Joined }
    }

    /// Parts a row that has been framed.
    pub fn parse(&mut self, row: &str) -> Result<Row<'_>, String> {
        let Dialect { delimiter, is_spaced } = self.dialect;
        if !self.dialect.has_valid_delimiter() {
            return Err(format!("{:?} cannot be the delimiter", char::from(delimiter)));
        }
        let row = if is_spaced { unspace(row, delimiter.into(), &mut self.copy) } else { row };
        let parser = self.parser.get_or_insert_with(|| new_parser(delimiter));
        // No cell is longer than its text, and each has a delimiter, so the parser never runs out of room.
        self.cells.resize(self.cells.len().max(row.len() + 2), 0);
        self.ends.resize(self.ends.len().max(row.len() + 2), 0);
        let (mut bytes, mut width) = (0, 0);
        for input in [row.as_bytes(), b"\n"].into_iter().filter(|input| !input.is_empty()) {
            let (_, _, more_bytes, more_cells) =
                parser.read_record(input, &mut self.cells[bytes..], &mut self.ends[width..]);
            (bytes, width) = (bytes + more_bytes, width + more_cells);
        }
        if width == 0 || self.ends[width - 1] != bytes {
            self.parser = None;
            return Err("a quote is not closed".into());
        }
        let text = str::from_utf8(&self.cells[..bytes]).map_err(|error| error.to_string())?;
        Ok(Row { text, ends: &self.ends[..width], cells: Cells::Joined })
    }
}

fn new_parser(delimiter: u8) -> Box<Reader> {
    let mut parser = Box::new(ReaderBuilder::new().delimiter(delimiter).terminator(Terminator::Any(b'\n')).build());
    // It would drop a byte-order mark from its first row alone, and which row that is depends on the fast path.
    parser.read_record(b"\n", &mut [0], &mut [0]);
    parser
}

/// The row without the spaces that start its cells.
fn unspace<'a>(row: &str, delimiter: char, unspaced: &'a mut String) -> &'a str {
    unspaced.clear();
    let (mut is_at_start, mut has_quotes, mut is_quoted) = (true, false, false);
    for character in row.chars() {
        if is_at_start && character == ' ' {
            continue;
        }
        has_quotes = if is_at_start { character == '"' } else { has_quotes };
        is_quoted ^= has_quotes && character == '"';
        is_at_start = !is_quoted && character == delimiter;
        unspaced.push(character);
    }
    unspaced
}
