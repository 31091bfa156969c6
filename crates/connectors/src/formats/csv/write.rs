//! Records to rows. A record goes by way of its JSON form, so that every serde attribute means what it does there.

use super::dialect::{QuoteStyle, check_delimiter, is_valid_delimiter};
use crate::formats::frame::is_blank;
use crate::formats::json::syntax::{after_value, next_stop};
use crate::formats::json::writer::{write_generally, write_quickly};
use crate::formats::{Encoder, excerpt};
use crate::permanent;
use millstream_core::Result;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::borrow::Cow;

/// Writes a row for each record, and in a file a header with the names of the fields.
///
/// `None` is an empty cell, and a list or a struct within a record is written as JSON. A number that is not finite is
/// `inf`, `-inf` or `NaN`. Text that a spreadsheet would run as a formula gets a `'` in front.
#[derive(Clone, Debug)]
pub struct ToCsv {
    delimiter: u8,
    guards_formulas: bool,
    quote_style: QuoteStyle,
    missing: String,
    /// The user's, or else those of the first record.
    columns: Option<Vec<String>>,
    json: Vec<u8>,
}

impl Default for ToCsv {
    fn default() -> ToCsv {
        ToCsv {
            delimiter: b',',
            guards_formulas: true,
            quote_style: QuoteStyle::Doubled,
            missing: String::new(),
            columns: None,
            json: Vec::new(),
        }
    }
}

impl ToCsv {
    /// Sets the delimiter, which must be ASCII.
    pub fn delimiter(self, delimiter: u8) -> ToCsv {
        ToCsv { delimiter, ..self }
    }

    /// Writes text that begins like a formula unchanged, for files that no spreadsheet will open.
    pub fn allow_formulas(self) -> ToCsv {
        ToCsv { guards_formulas: false, ..self }
    }

    /// Names the columns and their order: for tuples, and for records that do not all have the same fields.
    pub fn columns(self, names: impl IntoIterator<Item: Into<String>>) -> ToCsv {
        ToCsv { columns: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Writes no quotes around cells. Text with the delimiter or a line break is then an error.
    pub fn no_quoting(self) -> ToCsv {
        ToCsv { quote_style: QuoteStyle::Unquoted, ..self }
    }

    /// Writes a backslash before each quote and each backslash in a cell, and doubles no quote.
    pub fn backslash_escapes(self) -> ToCsv {
        ToCsv { quote_style: QuoteStyle::Backslash, ..self }
    }

    /// Writes `None` as `word`, which sets it apart from empty text. A value that is spelled as `word` is then an error.
    pub fn missing(self, word: impl Into<String>) -> ToCsv {
        ToCsv { missing: word.into(), ..self }
    }

    /// The fast path, for a record whose fields are the columns in their order. If it gives up, a part may be written.
    #[inline]
    fn write_row_quickly(&self, bytes: &mut Vec<u8>) -> Option<()> {
        let (columns, start) = (
            self.columns.as_ref().filter(|_| is_valid_delimiter(self.delimiter) && self.has_valid_word())?,
            bytes.len(),
        );
        let (json, mut at) = (str::from_utf8(&self.json).ok()?, 0);
        for (index, column) in columns.iter().enumerate() {
            let name = json.get(at..)?.strip_prefix(if index == 0 { "{\"" } else { ",\"" })?;
            let name = Some(name).filter(|name| next_stop(name.as_bytes(), 0) == column.len())?;
            let value = name.strip_prefix(column.as_str())?.strip_prefix("\":")?;
            let length = after_value(value.as_bytes(), 0, 64)?;
            bytes.extend((index > 0).then_some(self.delimiter));
            self.write_value(&value[..length], index, bytes).ok()?;
            at = json.len() - value.len() + length;
        }
        (&json[at..] == "}" && bytes.len() - start >= columns.len()).then_some(())
    }

    pub(crate) fn encode_generally(&mut self, record: &impl Serialize, bytes: &mut Vec<u8>) -> Result {
        self.with_cells(record, |csv, cells| csv.write_row(cells, bytes))
    }

    fn has_valid_word(&self) -> bool {
        !self.missing.bytes().any(|byte| byte == self.delimiter || matches!(byte, b'"' | b'\r' | b'\n'))
    }

    /// Calls `write` with the cells of `record`, and fixes the columns if they are not known yet.
    fn with_cells(&mut self, record: &impl Serialize, write: impl FnOnce(&Self, &[Cell]) -> Result) -> Result {
        check_delimiter(self.delimiter).map_err(permanent)?;
        if !self.has_valid_word() {
            return Err(permanent(format!("{} needs quotes, so it cannot stand for `None`", excerpt(&self.missing))));
        }
        self.json.clear();
        write_generally(record, &mut self.json, |_| true)?;
        let cells = match self.json.first() {
            Some(b'{' | b'[') => serde_json::Deserializer::from_slice(&self.json).deserialize_any(Cells)?,
            _ => vec![(None, serde_json::from_slice(&self.json)?)],
        };
        let name = |(index, (name, _)): (usize, &Cell)| {
            name.as_ref().map_or_else(|| format!("column_{}", index + 1), |name| name.0.to_string())
        };
        self.columns.get_or_insert_with(|| cells.iter().enumerate().map(name).collect());
        write(self, &cells)
    }

    fn write_row(&self, cells: &[Cell], bytes: &mut Vec<u8>) -> Result {
        let (columns, start, mut written) = (self.columns.as_deref().unwrap_or_default(), bytes.len(), 0);
        for (index, column) in columns.iter().enumerate() {
            bytes.extend((index > 0).then_some(self.delimiter));
            let is_named = |(name, _): &&Cell| name.as_ref().is_some_and(|name| name.0 == **column);
            let in_place = cells.get(index).filter(|cell| cell.0.is_none() || is_named(cell));
            let Some((_, value)) = in_place.or_else(|| cells.iter().find(is_named)) else {
                bytes.extend_from_slice(self.missing.as_bytes());
                continue;
            };
            written += 1;
            self.write_value(value.get(), index, bytes)?;
        }
        if written < cells.len() {
            let shown = excerpt(&String::from_utf8_lossy(&self.json));
            let cause =
                format!("{shown} has a field that is not among the columns {}; see `columns`", columns.join(", "));
            return Err(permanent(cause));
        }
        // A reader skips a row of nothing but delimiters.
        if bytes.len() - start < columns.len().max(1) {
            if self.quote_style != QuoteStyle::Unquoted {
                bytes.splice(start..start, *b"\"\"");
            } else if bytes.len() == start {
                return Err(permanent(
                    "with `no_quoting`, an empty record would be a blank line; see `missing`".into(),
                ));
            }
        }
        Ok(())
    }

    fn write_value(&self, json: &str, column: usize, bytes: &mut Vec<u8>) -> Result {
        let unescaped;
        let text = match json.as_bytes() {
            b"null" => {
                bytes.extend_from_slice(self.missing.as_bytes());
                return Ok(());
            }
            [b'"', text @ .., b'"'] if !text.contains(&b'\\') => &json[1..json.len() - 1],
            [b'"', ..] => {
                unescaped = serde_json::from_str::<Text>(json)?;
                &unescaped.0
            }
            // A number is no formula, and has none of the usual delimiters.
            [b'-' | b'0'..=b'9', ..] if b",;\t|".contains(&self.delimiter) && self.missing.is_empty() => {
                bytes.extend_from_slice(json.as_bytes());
                return Ok(());
            }
            _ => json,
        };
        if !self.missing.is_empty() && text.trim() == self.missing.trim() {
            return Err(permanent(format!("the value {} would be read as missing; see `missing`", excerpt(text))));
        }
        // A reader may skip a row that starts like a comment, and does skip one that repeats the header.
        let is_skippable =
            || text.starts_with('#') || self.columns.iter().flatten().next().is_some_and(|name| name == text);
        self.write_cell(text, column == 0 && is_skippable(), bytes)
    }

    fn write_cell(&self, text: &str, wants_quotes: bool, bytes: &mut Vec<u8>) -> Result {
        let is_guarded = self.guards_formulas && is_like_formula(text);
        if self.quote_style == QuoteStyle::Unquoted {
            if memchr::memchr3(self.delimiter, b'\r', b'\n', text.as_bytes()).is_some() {
                let problem = "has the delimiter or a line break, so it cannot be written with `no_quoting`";
                return Err(permanent(format!("the value {} {problem}", excerpt(text))));
            }
            bytes.extend(is_guarded.then_some(b'\''));
            bytes.extend_from_slice(text.as_bytes());
            return Ok(());
        }
        let escape = if self.quote_style == QuoteStyle::Backslash { b'\\' } else { b'"' };
        // A spreadsheet may part a row at another delimiter than ours.
        let is_special = |byte: u8| {
            byte == self.delimiter || byte == escape || matches!(byte, b',' | b';' | b'\t' | b'"' | b'\r' | b'\n')
        };
        let starts_unseen = text.starts_with([' ', '\u{FEFF}']) || (!text.is_empty() && is_blank(text.as_bytes()));
        if !(is_guarded || wants_quotes || starts_unseen || text.bytes().any(is_special)) {
            bytes.extend_from_slice(text.as_bytes());
            return Ok(());
        }
        bytes.extend_from_slice(if is_guarded { b"\"'" } else { b"\"" });
        let mut start = 0;
        for at in memchr::memchr2_iter(b'"', escape, text.as_bytes()) {
            bytes.extend_from_slice(&text.as_bytes()[start..at]);
            bytes.push(escape);
            start = at;
        }
        bytes.extend_from_slice(&text.as_bytes()[start..]);
        bytes.push(b'"');
        Ok(())
    }
}

fn is_like_formula(text: &str) -> bool {
    let is_number = || text == "-inf" || (text.ends_with(|c: char| c.is_ascii_digit()) && text.parse::<f64>().is_ok());
    let starts_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    text.starts_with(['\t', '\r', '\n']) || (starts_formula && !is_number())
}

impl<T: Serialize> Encoder<T> for ToCsv {
    const NAME: &'static str = "CSV";
    const EXTENSION: &'static str = "csv";

    fn encode(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result {
        let start = bytes.len();
        self.json.clear();
        if write_quickly(record, &mut self.json) && self.write_row_quickly(bytes).is_some() {
            return Ok(());
        }
        bytes.truncate(start);
        self.encode_generally(record, bytes)
    }

    fn write_header(&mut self, first: &T, bytes: &mut Vec<u8>) -> Result {
        self.with_cells(first, |_, _| Ok(()))?;
        for (index, name) in self.columns.iter().flatten().enumerate() {
            bytes.extend((index > 0).then_some(self.delimiter));
            self.write_cell(name, index == 0 && name.starts_with('#'), bytes)?;
        }
        bytes.push(b'\n');
        Ok(())
    }

    fn write_record(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result {
        self.encode(record, bytes).map(|()| bytes.push(b'\n'))
    }
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// A field's name, unless it is in a tuple, and its value.
type Cell<'a> = (Option<Text<'a>>, &'a RawValue);

struct Cells;

impl<'de> Visitor<'de> for Cells {
    type Value = Vec<Cell<'de>>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a struct, a map or a tuple")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).map(|value| Ok((None, value?))).collect()
    }
}
