//! Lines to rows of cells. `csv_core` does the parsing; it never fails, so the quotes are checked here.

use crate::formats::{Input, ReadError};
use csv_core::{ReadRecordResult, Reader, ReaderBuilder, Terminator};
use std::io::Read;

const UNCLOSED: &str = "a quote is not closed";

pub struct Row<'a> {
    pub line: u64,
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

#[derive(Default)]
pub struct Rows {
    /// Made at the first line, which shows the delimiter.
    parser: Option<Reader>,
    /// The delimiter, if the header has a space after each. Such spaces are then no part of any cell.
    spaced: Option<u8>,
    /// The row as the parser gets it.
    raw: String,
    cells: Vec<u8>,
    ends: Vec<usize>,
}

impl Rows {
    /// The next row that is not blank.
    pub fn next(&mut self, input: &mut Input<impl Read>) -> Result<Option<Row<'_>>, ReadError> {
        let (line, bytes, width) = loop {
            match self.parse(input)? {
                Some((_, bytes, _)) if self.cells[..bytes].trim_ascii_start().is_empty() => {}
                Some(row) => break row,
                None => return Ok(None),
            }
        };
        let unreadable = |cause: String| ReadError::Unreadable { line, cause };
        let text = str::from_utf8(&self.cells[..bytes]).map_err(|error| unreadable(error.to_string()))?;
        let row = Row { line, text, ends: &self.ends[..width] };
        // A stray quote swallows lines up to the next quote, and leaves a cell that is not written as CSV writes it.
        let is_misquoted = |cell: &str| {
            cell.contains(['\n', '\r']) && !self.raw.contains(&format!("\"{}\"", cell.replace('"', "\"\"")))
        };
        if input.place().lines > line && row.cells().any(is_misquoted) {
            return Err(unreadable(UNCLOSED.into()));
        }
        Ok(Some(row))
    }

    /// Parses one row into the buffers, and gives its line, its bytes and its number of cells.
    fn parse(&mut self, input: &mut Input<impl Read>) -> Result<Option<(u64, usize, usize)>, ReadError> {
        let (limit, mut first_line) = (input.record_limit(), None);
        let (mut bytes, mut width) = (0, 0);
        self.raw.clear();
        while let Some(line) = input.line()? {
            if first_line.is_none() && line.is_blank() {
                continue;
            }
            let parser = match (&mut self.parser, line.text.as_bytes()) {
                (Some(parser), _) => parser,
                (none, &[b's', b'e', b'p', b'=', delimiter]) => {
                    *none = Some(parser(delimiter));
                    continue;
                }
                (none, header) => {
                    let delimiter = likeliest_delimiter(line.text);
                    let mut followers = header.split(|&byte| byte == delimiter).skip(1).peekable();
                    let is_spaced = followers.peek().is_some() && followers.all(|cell| cell.starts_with(b" "));
                    self.spaced = is_spaced.then_some(delimiter);
                    none.insert(parser(delimiter))
                }
            };
            let number = *first_line.get_or_insert(line.number);
            let start = self.raw.len();
            if start + line.text.len() > limit {
                let cause = format!("the row is longer than {limit} bytes; close its quote, or see `max_record_bytes`");
                return Err(ReadError::Unreadable { line: number, cause });
            }
            match self.spaced {
                Some(delimiter) => append_unspaced(line.text, delimiter.into(), &mut self.raw),
                None => self.raw.push_str(line.text),
            }
            self.raw.push('\n');
            // No cell is longer than its text, and each has a delimiter, so the parser never runs out of room.
            if self.cells.len() < self.raw.len() + 2 {
                self.cells.resize(2 * self.raw.len() + 2, 0);
                self.ends.resize(self.cells.len(), 0);
            }
            let mut feed = |text: &str| {
                let (result, _, more_bytes, more_cells) =
                    parser.read_record(text.as_bytes(), &mut self.cells[bytes..], &mut self.ends[width..]);
                (bytes, width) = (bytes + more_bytes, width + more_cells);
                result == ReadRecordResult::Record
            };
            // Only the parser knows whether a line's ending is inside quotes, so a CR is handed over after the fact.
            if feed(&self.raw[start..]) {
                return Ok(Some((number, bytes, width)));
            }
            if line.ending == "\r\n" {
                feed("\n");
            }
            if line.ending.starts_with('\r') {
                self.cells[bytes - line.ending.len()] = b'\r';
                self.raw.replace_range(self.raw.len() - 1.., line.ending);
            }
        }
        first_line.map_or(Ok(None), |line| Err(ReadError::Unreadable { line, cause: UNCLOSED.into() }))
    }
}

/// Appends a line without the spaces after its delimiters. A row that has been begun is inside quotes.
fn append_unspaced(line: &str, delimiter: char, row: &mut String) {
    let mut is_quoted = !row.is_empty();
    for character in line.chars() {
        is_quoted ^= character == '"';
        if is_quoted || character != ' ' || !row.ends_with(delimiter) {
            row.push(character);
        }
    }
}

fn parser(delimiter: u8) -> Reader {
    ReaderBuilder::new().delimiter(delimiter).terminator(Terminator::Any(b'\n')).build()
}

/// The delimiter that the header has most of outside quotes; a comma in a tie.
fn likeliest_delimiter(header: &str) -> u8 {
    let count = |delimiter: &u8| header.split('"').step_by(2).flat_map(str::bytes).filter(|b| b == delimiter).count();
    (*b"\t;,").into_iter().max_by_key(count).unwrap_or(b',')
}
