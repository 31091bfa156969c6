//! CSV as programs and spreadsheets write it.

mod cell;
mod dialect;
mod doubts;
mod escapes;
mod flatten;
mod header;
mod keys;
mod numbers;
mod record;
mod rows;
mod spelling;
mod split;
mod values;
mod write;

pub use write::ToCsv;

use super::{BadHeader, Content, Extent, Format, Frame, Layout, Warning};
use dialect::{Dialect, QuoteStyle};
use doubts::{Doubt, Doubts};
use numbers::Decimal;
use record::{Header, Record};
use rows::Rows;
use serde::de::DeserializeOwned;
use std::marker::PhantomData;

/// What the user has settled, so that it need not be found out.
#[derive(Clone, Default)]
struct Settings {
    delimiter: Option<u8>,
    decimal: Option<Decimal>,
    skipped_lines: usize,
    /// The names of the columns of input that has no header; empty for the order of the fields.
    columns: Option<Vec<String>>,
    quote_style: Option<QuoteStyle>,
    comment: Option<u8>,
    keeps_empty_rows: bool,
    missing: Option<Vec<String>>,
    ignores_other_columns: bool,
    /// Only tests set it, to compare the fast path with the general one.
    has_no_fast_path: bool,
}

impl Settings {
    /// The dialect of input that has shown nothing yet.
    fn dialect(&self) -> Dialect {
        Dialect {
            delimiter: self.delimiter.unwrap_or(b','),
            is_spaced: false,
            quote_style: self.quote_style.unwrap_or_default(),
            comment: self.comment,
            keeps_empty_rows: self.keeps_empty_rows,
        }
    }
}

/// A header, and then a record in each row that is not blank. A message is one row, with no header.
///
/// The delimiter is a comma, a semicolon, a tab or a bar. Fields are found by name, whatever the order, case and spacing
/// of the columns, and other columns are ignored. An `Option` is `None` where its cell is empty, `NA`, `NaN` or `null`.
pub struct Csv<T> {
    settings: Settings,
    rows: Rows,
    header: Option<Header>,
    /// The header as it is written, which concatenated files repeat.
    header_row: Vec<u8>,
    doubts: Doubts,
    records: PhantomData<fn() -> T>,
}

impl<T> Csv<T> {
    fn with(settings: Settings) -> Self {
        let (rows, mut doubts) = (Rows::new(settings.dialect()), Doubts::default());
        if settings.quote_style.is_some() {
            doubts.close(Doubt::SeveralRows);
        }
        if settings.ignores_other_columns {
            doubts.close(Doubt::UnusedColumn);
        }
        Csv { settings, rows, header: None, header_row: Vec::new(), doubts, records: PhantomData }
    }

    /// Sets the delimiter, which must be ASCII.
    pub fn delimiter(self, delimiter: u8) -> Self {
        Csv::with(Settings { delimiter: Some(delimiter), ..self.settings })
    }

    /// Reads `1.234,5` as 1234.5.
    pub fn decimal_comma(self) -> Self {
        Csv::with(Settings { decimal: Some(Decimal::Comma), ..self.settings })
    }

    /// Reads `1,234.5` as 1234.5.
    pub fn decimal_point(self) -> Self {
        Csv::with(Settings { decimal: Some(Decimal::Point), ..self.settings })
    }

    /// Ignores this many lines at the start of each file, whatever they hold.
    pub fn skip_lines(self, skipped_lines: usize) -> Self {
        Csv::with(Settings { skipped_lines, ..self.settings })
    }

    /// Says that there is no header, and that the columns are in the order of the record's fields.
    pub fn no_header(self) -> Self {
        self.columns([""; 0])
    }

    /// Says that there is no header, and names the columns.
    pub fn columns(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Csv::with(Settings { columns: Some(names.into_iter().map(Into::into).collect()), ..self.settings })
    }

    /// Says that a quote is text like any other, as in most TSV files. Each line is then one row.
    pub fn no_quoting(self) -> Self {
        Csv::with(Settings { quote_style: Some(QuoteStyle::Unquoted), ..self.settings })
    }

    /// Says that cells are quoted as in RFC 4180. They are read so by default too, but then with a warning when a stray
    /// quote may have joined several rows.
    pub fn doubled_quotes(self) -> Self {
        Csv::with(Settings { quote_style: Some(QuoteStyle::Doubled), ..self.settings })
    }

    /// Also reads a quote, a backslash or a delimiter after a backslash as text. Any other backslash is kept.
    pub fn backslash_escapes(self) -> Self {
        Csv::with(Settings { quote_style: Some(QuoteStyle::Backslash), ..self.settings })
    }

    /// Ignores each line that starts with `mark`, such as `b'#'`, unless it is within a quoted cell.
    pub fn comment(self, mark: u8) -> Self {
        Csv::with(Settings { comment: Some(mark), ..self.settings })
    }

    /// Reads a row that has only delimiters as a record. By default it is skipped.
    pub fn keep_empty_rows(self) -> Self {
        Csv::with(Settings { keeps_empty_rows: true, ..self.settings })
    }

    /// Names all words that mean a missing value, in their exact case. With `[""]`, only an empty cell does.
    pub fn missing(self, words: impl IntoIterator<Item: Into<String>>) -> Self {
        Csv::with(Settings { missing: Some(words.into_iter().map(Into::into).collect()), ..self.settings })
    }

    /// Says that each optional field of a struct with `#[serde(flatten)]` has found its column, so that the columns
    /// which are left need no warning.
    pub fn ignore_other_columns(self) -> Self {
        Csv::with(Settings { ignores_other_columns: true, ..self.settings })
    }

    /// Whether the row deserves a warning that its quotes may be text.
    #[inline]
    fn may_be_several_rows(&self, row: &[u8], width: usize) -> bool {
        self.doubts.is_open(Doubt::SeveralRows) && self.rows.dialect.may_be_several_rows(row, width)
    }

    #[cfg(any(test, feature = "fuzzing"))]
    pub(crate) fn without_fast_path(self) -> Self {
        Csv::with(Settings { has_no_fast_path: true, ..self.settings })
    }
}

impl<T> Default for Csv<T> {
    fn default() -> Self {
        Csv::with(Settings::default())
    }
}

impl<T> Clone for Csv<T> {
    fn clone(&self) -> Self {
        Csv::with(self.settings.clone())
    }
}

impl<T: DeserializeOwned + 'static> Format for Csv<T> {
    type Record = T;
    const NAME: &'static str = "CSV";

    fn decode(&mut self, content: Content<'_>) -> Result<T, String> {
        let delimiter = self.rows.dialect.delimiter;
        let header = self.header.get_or_insert_with(|| header::implied::<T>(&self.settings, delimiter));
        let text = content.text()?;
        let split = if self.settings.has_no_fast_path { None } else { self.rows.split(&text) };
        let row = match split {
            Some(split) if split.0.end == text.len() && !text.is_empty() => self.rows.cells_of(&text, split),
            _ => self.rows.parse(&text)?,
        };
        let (record, width) = (self.doubts.decode(header, &row)?, row.width());
        if self.may_be_several_rows(text.as_bytes(), width) {
            let cause = "a quoted cell spans lines that each look like a row, and they are read as one; see \
                         `no_quoting` and `doubled_quotes`";
            self.doubts.warn(Doubt::SeveralRows, cause);
        }
        Ok(record)
    }

    #[inline(always)]
    fn decode_next<'a>(&mut self, unread: impl FnOnce() -> &'a str) -> Option<(T, Extent)> {
        let (header, text) = (self.header.as_ref().filter(|_| !self.settings.has_no_fast_path)?, unread());
        let split = self.rows.split(text)?;
        let extent = self.rows.dialect.extent_of(text.as_bytes(), split.0)?;
        let row = &text.as_bytes()[..extent.content];
        if row == self.header_row || (extent.lines > 1 && self.may_be_several_rows(row, split.1)) {
            return None;
        }
        let record = Record::decode(header, &self.rows.cells_of(text, split)).ok()?;
        if header.values.has_doubt() {
            std::hint::cold_path();
            return None;
        }
        Some((record, extent))
    }

    fn decode_message(&mut self, message: &[u8]) -> Result<T, String> {
        // A message is one record, so nothing in it can be a blank row or several rows.
        self.doubts.close(Doubt::SeveralRows);
        let dialect = Dialect { keeps_empty_rows: true, ..self.rows.dialect };
        match super::frame_text(message, |text| dialect.frame(text, true)) {
            Frame::Bad(_, cause) => Err(cause),
            Frame::Record(row) if message[row.length..].trim_ascii().is_empty() => {
                self.decode(Content::new(&message[..row.content]))
            }
            _ => Err("a message must be one row of CSV".into()),
        }
    }

    fn read_header(&mut self, start: Content<'_>, is_whole: bool) -> Result<Option<usize>, BadHeader> {
        let Some(found) = header::find::<T>(start, is_whole, &self.settings)? else { return Ok(None) };
        (self.rows, self.header, self.header_row) = (Rows::new(found.dialect), Some(found.header), found.row);
        Ok(Some(found.length))
    }

    #[inline]
    fn frame(&self, unread: &[u8], is_last: bool) -> Frame {
        let quick = if self.settings.has_no_fast_path { None } else { self.rows.dialect.frame_quickly(unread) };
        match quick.map_or_else(|| self.rows.dialect.frame(unread, is_last), Frame::Record) {
            Frame::Record(row) if unread[..row.content] == *self.header_row => Frame::Skip(row),
            frame => frame,
        }
    }

    fn note_skipped(&mut self, content: Content<'_>) {
        let (dialect, bytes) = (self.rows.dialect, content.bytes());
        let is_empty_row = bytes.contains(&dialect.delimiter) && dialect.is_empty_row(bytes);
        if let Some(header) = self.header.as_ref().filter(|_| is_empty_row && self.doubts.is_open(Doubt::EmptyRow))
            && let Ok(text) = content.text()
            && self.rows.parse(&text).is_ok_and(|row| Record::decode::<T>(header, &row).is_ok())
        {
            self.doubts
                .warn(Doubt::EmptyRow, "a row of empty cells is skipped, but could be a record; see `keep_empty_rows`");
        }
    }

    #[inline]
    fn take_warning(&mut self) -> Option<Warning> {
        self.doubts.take_warning()
    }

    fn layout(&self) -> Layout {
        if self.rows.dialect.quote_style == QuoteStyle::Unquoted { Layout::Lines } else { Layout::Rows }
    }

    fn single_line_prefix(&self, unread: &[u8]) -> usize {
        memchr::memchr(b'"', unread).unwrap_or(unread.len())
    }
}
