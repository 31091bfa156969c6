//! Finds a file's header below any title, and with it the delimiter and the way that numbers are written.

use super::Settings;
use super::dialect::Dialect;
use super::numbers::Decimal;
use super::record::{Header, Record};
use super::rows::Rows;
use super::values::Values;
use crate::formats::fields::{names_of, plain_name};
use crate::formats::{BadHeader, Content, Extent, Frame, count_lines, excerpt, frame_text};
use serde::de::DeserializeOwned;
use std::ops::Range;

/// The header is among so many rows that are not blank.
const ROWS_SEARCHED: usize = 30;
/// So many rows show how numbers are written.
const ROWS_SAMPLED: usize = 500;

pub struct Found {
    pub dialect: Dialect,
    pub header: Header,
    /// The header as it is written, if it has several columns.
    pub row: Vec<u8>,
    /// The bytes before the first record.
    pub length: usize,
}

struct Candidate {
    content: Range<usize>,
    end: usize,
    cells: Vec<String>,
}

impl Candidate {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }

    fn has_number(&self) -> bool {
        let is_number = |cell: &str| cell.contains(|c: char| c.is_ascii_digit()) && cell.parse::<f64>().is_ok();
        self.cells.iter().any(|cell| is_number(&cell.trim().replace(',', ".")))
    }
}

/// The header of input that has none.
pub fn implied<T: DeserializeOwned>(settings: &Settings, delimiter: u8) -> Header {
    let decimal = settings.decimal.unwrap_or_else(|| Decimal::infer(delimiter, [].into_iter()));
    Header::new(
        None,
        settings.columns.iter().flatten().map(String::as_str),
        Values::new(decimal, settings.missing.clone()),
        names_of::<T>().unwrap_or_default(),
    )
}

pub fn find<T: DeserializeOwned>(
    start: Content,
    is_whole: bool,
    settings: &Settings,
) -> Result<Option<Found>, BadHeader> {
    let (bytes, fields) = (start.bytes(), names_of::<T>().unwrap_or_default());
    let mut from = 0;
    for _ in 0..settings.skipped_lines {
        let Some(line) = Extent::line(&bytes[from..], is_whole) else { return Ok(None) };
        from += line.length;
    }
    let mut delimiters = settings.delimiter.map_or(b",;\t|".to_vec(), |delimiter| vec![delimiter]);
    // Excel reads and writes such a line.
    if let Some(line) = Extent::line(&bytes[from..], is_whole)
        && let [b's', b'e', b'p', b'=', delimiter] | [b'"', b's', b'e', b'p', b'=', delimiter, b'"'] =
            bytes[from..from + line.content]
    {
        (from, delimiters) = (from + line.length, vec![delimiter]);
    }
    let sample = |dialect, from, count| candidates(start, from, is_whole, dialect, count);
    let mut best: Option<((usize, usize), Dialect, Vec<Candidate>, usize)> = None;
    for delimiter in delimiters {
        let dialect = Dialect { delimiter, is_spaced: true, ..settings.dialect() };
        let rows = sample(dialect, from, ROWS_SEARCHED);
        let Some((index, named)) = likeliest_header(&rows, fields, settings) else { continue };
        let width = rows[index].cells.len();
        let score = match &settings.columns {
            None => (named, rows[index].filled()),
            // Commas are common within the cells of other files, and other delimiters are rare within any.
            Some(columns) => {
                let fits = width == if columns.is_empty() { fields.len() } else { columns.len() };
                let is_even = rows.iter().all(|row| row.cells.len() == width);
                (
                    usize::from(fits),
                    if width > 1 { 1 + 2 * usize::from(is_even) + usize::from(delimiter != b',') } else { 0 },
                )
            }
        };
        if best.as_ref().is_none_or(|(best, ..)| score > *best) {
            best = Some((score, dialect, rows, index));
        }
    }
    let Some(((named, _), mut dialect, rows, index)) = best else {
        // Whatever is there is framed as rows, each of which is blank or bad.
        let dialect = settings.dialect();
        let header = implied::<T>(settings, dialect.delimiter);
        return Ok(is_whole.then_some(Found { dialect, header, row: Vec::new(), length: from }));
    };
    let (chosen, has_header) = (&rows[index], settings.columns.is_none());
    let written = &bytes[chosen.content.clone()];
    let mut followers = written.split(|&byte| byte == dialect.delimiter).skip(1).peekable();
    dialect.is_spaced = followers.peek().is_some() && followers.all(|cell| cell.starts_with(b" "));
    let length = if has_header { chosen.end } else { from };
    let decimal = settings.decimal.unwrap_or_else(|| {
        let rows = sample(dialect, length, if dialect.delimiter == b';' { ROWS_SAMPLED } else { 0 });
        Decimal::infer(dialect.delimiter, rows.iter().flat_map(|row| &row.cells).map(String::as_str))
    });
    let values = Values::new(decimal, settings.missing.clone());
    if !has_header {
        let header = Header::new(None, settings.columns.iter().flatten().map(String::as_str), values, fields);
        return Ok(Some(Found { dialect, header, row: Vec::new(), length }));
    }
    if named == 0 && !fields.is_empty() && !is_whole && rows.len() < ROWS_SEARCHED / 3 {
        return Ok(None);
    }
    let line = count_lines(&bytes[..chosen.content.start]) + 1;
    let header = Header::new(Some(line), chosen.cells.iter().map(String::as_str), values, fields);
    let refusal = |row: &Candidate, cause: String| Err(BadHeader { offset: row.content.start, cause });
    if let Some(problem) = header.problem() {
        return refusal(chosen, problem.into());
    }
    let is_record = |row: &Candidate| {
        let text = start.part(row.content.clone()).text().unwrap_or_default();
        Rows::new(dialect).parse(&text).is_ok_and(|row| Record::decode::<T>(&header, &row).is_ok())
    };
    if fields.is_empty() && chosen.has_number() && is_record(chosen) {
        return refusal(
            chosen,
            "the first row looks like a record, not a header; see `no_header` and `skip_lines`".into(),
        );
    }
    if let Some(row) = rows[..index].iter().find(|row| row.filled() > 1 && row.has_number() && is_record(row)) {
        let shown = excerpt(&row.cells.join(", "));
        return refusal(
            row,
            format!("{shown} looks like a record, but is above the header on line {line}; see `skip_lines`"),
        );
    }
    let row = if chosen.cells.len() > 1 { written.to_vec() } else { Vec::new() };
    Ok(Some(Found { dialect, header, row, length }))
}

/// The first rows that are not blank. A line with a stray quote, as a title may have, is one cell.
fn candidates(start: Content, mut at: usize, is_whole: bool, dialect: Dialect, count: usize) -> Vec<Candidate> {
    let dialect = Dialect { keeps_empty_rows: false, ..dialect };
    let (bytes, mut parser, mut rows) = (start.bytes(), Rows::new(dialect), Vec::new());
    while at < bytes.len() && rows.len() < count {
        let (extent, is_row) = match frame_text(&bytes[at..], |text| dialect.frame(text, is_whole)) {
            Frame::Record(extent) => (extent, true),
            Frame::Bad(extent, _) => (extent, false),
            Frame::Skip(extent) => {
                at += extent.length;
                continue;
            }
            Frame::Incomplete | Frame::Broken(_) => break,
        };
        let content = at..at + extent.content;
        let text =
            start.part(content.clone()).text().unwrap_or_else(|_| String::from_utf8_lossy(&bytes[content.clone()]));
        let cells =
            is_row.then(|| parser.parse(&text).ok()).flatten().map(|row| row.cells().map(String::from).collect());
        at += extent.length;
        rows.push(Candidate { content, end: at, cells: cells.unwrap_or_else(|| vec![text.into()]) });
    }
    rows
}

/// The index of the header, and how many fields it names.
fn likeliest_header(rows: &[Candidate], fields: &[&str], settings: &Settings) -> Option<(usize, usize)> {
    let first = rows.first()?;
    if settings.columns.is_some() {
        return Some((0, 0));
    }
    if fields.is_empty() {
        // With no names to go by, a title is one cell above a table that starts with words.
        let index = rows.iter().position(|row| row.filled() > 1).unwrap_or(0);
        let starts_table = rows.get(index + 1).is_some_and(|next| next.cells.len() == rows[index].cells.len());
        return Some((if first.filled() == 1 && starts_table && !rows[index].has_number() { index } else { 0 }, 0));
    }
    let fields = Vec::from_iter(fields.iter().map(|field| plain_name(field)));
    let named = |row: &Candidate| {
        let names = Vec::from_iter(row.cells.iter().map(|cell| plain_name(cell)));
        fields.iter().filter(|field| names.contains(field)).count()
    };
    rows.iter().map(named).enumerate().rev().max_by_key(|&(_, named)| named)
}
