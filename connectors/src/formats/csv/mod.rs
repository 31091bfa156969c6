//! CSV as programs and spreadsheets write it.

mod cell;
mod header;
mod numbers;
mod record;
mod rows;
mod spelling;
mod split;
mod write;

pub use write::ToCsv;

use super::{BadHeader, Content, Extent, Format, Frame, Layout};
use numbers::Decimal;
use record::{Header, Record};
use rows::{Dialect, Rows};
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
    /// Only tests set it, to compare the fast path with the general one.
    has_no_fast_path: bool,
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
    records: PhantomData<fn() -> T>,
}

impl<T> Csv<T> {
    fn with(settings: Settings) -> Self {
        let rows = Rows::new(Dialect { delimiter: settings.delimiter.unwrap_or(b','), is_spaced: false });
        Csv { settings, rows, header: None, header_row: Vec::new(), records: PhantomData }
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

    #[cfg(any(test, fuzzing))]
    pub(super) fn without_fast_path(self) -> Self {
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
        Record::decode(header, &row)
    }

    #[inline(always)]
    fn decode_next<'a>(&mut self, unread: impl FnOnce() -> &'a str) -> Option<(T, Extent)> {
        let (header, text) = (self.header.as_ref().filter(|_| !self.settings.has_no_fast_path)?, unread());
        let split = self.rows.split(text)?;
        let extent = self.rows.dialect.extent_of(text.as_bytes(), split.0)?;
        if text.as_bytes()[..extent.content] == self.header_row {
            return None;
        }
        Some((Record::decode(header, &self.rows.cells_of(text, split)).ok()?, extent))
    }

    fn decode_message(&mut self, message: &[u8]) -> Result<T, String> {
        match self.rows.dialect.frame(message, true) {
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
            Frame::Record(row) if header::is_repeated(&unread[..row.content], &self.header_row) => Frame::Skip(row),
            frame => frame,
        }
    }

    fn layout(&self) -> Layout {
        Layout::Rows
    }

    fn single_line_prefix(&self, unread: &[u8]) -> usize {
        memchr::memchr(b'"', unread).unwrap_or(unread.len())
    }
}
