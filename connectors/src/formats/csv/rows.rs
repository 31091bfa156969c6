//! Rows and their cells. `csv_core` parts the cells; it never fails, so the quotes are checked when a row is framed.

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

    /// `""` alone is how an empty text is written in a file of one column.
    fn is_empty_row(self, row: &[u8]) -> bool {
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

pub struct Row<'a> {
    text: &'a str,
    ends: &'a [usize],
}

impl<'a> Row<'a> {
    pub fn width(&self) -> usize {
        self.ends.len()
    }

    pub fn cell(&self, column: usize) -> &'a str {
        &self.text[column.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[column]]
    }

    pub fn cells(&self) -> impl Iterator<Item = &'a str> {
        (0..self.width()).map(|column| self.cell(column))
    }
}

pub struct Rows {
    pub dialect: Dialect,
    /// Made at the first row, since its tables take a while.
    parser: Option<Box<Reader>>,
    unspaced: String,
    cells: Vec<u8>,
    ends: Vec<usize>,
}

impl Rows {
    pub fn new(dialect: Dialect) -> Rows {
        Rows { dialect, parser: None, unspaced: String::new(), cells: Vec::new(), ends: Vec::new() }
    }

    /// Parts a row that has been framed.
    pub fn parse(&mut self, row: &str) -> Result<Row<'_>, String> {
        let Dialect { delimiter, is_spaced } = self.dialect;
        if !delimiter.is_ascii() || b"\"\r\n".contains(&delimiter) {
            return Err(format!("{:?} cannot be the delimiter", char::from(delimiter)));
        }
        let row = if is_spaced { unspace(row, delimiter.into(), &mut self.unspaced) } else { row };
        let build = || Box::new(ReaderBuilder::new().delimiter(delimiter).terminator(Terminator::Any(b'\n')).build());
        let parser = self.parser.get_or_insert_with(build);
        // No cell is longer than its text, and each has a delimiter, so the parser never runs out of room.
        if self.cells.len() < row.len() + 2 {
            self.cells.resize(row.len() + 2, 0);
            self.ends.resize(self.cells.len(), 0);
        }
        let (mut bytes, mut width) = (0, 0);
        for input in [row.as_bytes(), b"\n"].into_iter().filter(|input| !input.is_empty()) {
            let (_, _, more_bytes, more_cells) =
                parser.read_record(input, &mut self.cells[bytes..], &mut self.ends[width..]);
            (bytes, width) = (bytes + more_bytes, width + more_cells);
        }
        if width == 0 || self.ends[width - 1] != bytes {
            parser.reset();
            return Err("a quote is not closed".into());
        }
        let text = str::from_utf8(&self.cells[..bytes]).map_err(|error| error.to_string())?;
        Ok(Row { text, ends: &self.ends[..width] })
    }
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
