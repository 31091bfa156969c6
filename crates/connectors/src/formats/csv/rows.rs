//! Rows and their cells. Where the fast path gives up, `csv_core` parts the cells. That never fails, so the quotes are
//! checked when a row is framed.

use super::dialect::{Dialect, QuoteStyle, check_delimiter};
use super::escapes;
use super::split::{Found, Quoting, split_row};
use csv_core::{Reader, ReaderBuilder, Terminator};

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
        within_quotes(cell).unwrap_or(cell)
    }

    pub fn cells(&self) -> impl Iterator<Item = &'a str> {
        (0..self.width()).map(|column| self.cell(column))
    }
}

#[inline(always)]
fn within_quotes(cell: &str) -> Option<&str> {
    cell.strip_prefix('"')?.strip_suffix('"')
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
        let split =
            self.dialect.suits_fast_path(bytes).then(|| split_row(bytes, self.dialect.delimiter, &mut self.ends))??;
        self.dialect.agrees_with(split.0, bytes).then_some(split)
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
            match within_quotes(cell) {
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
        let Dialect { delimiter, is_spaced, quote_style, .. } = self.dialect;
        check_delimiter(delimiter)?;
        if quote_style != QuoteStyle::Doubled {
            escapes::parse(self.dialect, row.as_bytes(), &mut self.cells, &mut self.ends)
                .map_err(|fault| fault.cause())?;
            let text = str::from_utf8(&self.cells).map_err(|error| error.to_string())?;
            return Ok(Row { text, ends: &self.ends, cells: Cells::Joined });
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
