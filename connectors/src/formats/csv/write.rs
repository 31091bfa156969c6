//! Records to rows. A record goes by way of its JSON form, so that every serde attribute means what it does there.

use crate::formats::json::syntax::{after_value, next_stop};
use crate::formats::json::writer::write_quickly;
use crate::formats::{Encoder, ToJson};
use crate::permanent;
use millstream_runtime::Result;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::borrow::Cow;

/// Writes a row for each record, and in a file a header with the names of the fields.
///
/// `None` is an empty cell, and a list or a struct within a record is written as JSON. Text that a spreadsheet would run
/// as a formula gets a `'` in front.
#[derive(Clone, Debug)]
pub struct ToCsv {
    delimiter: u8,
    guards_formulas: bool,
    /// The user's, or else those of the first record.
    columns: Option<Vec<String>>,
    json: Vec<u8>,
}

impl Default for ToCsv {
    fn default() -> ToCsv {
        ToCsv { delimiter: b',', guards_formulas: true, columns: None, json: Vec::new() }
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

    /// The fast path, for a record whose fields are the columns in their order. If it gives up, a part may be written.
    #[inline]
    fn write_row_quickly(&self, bytes: &mut Vec<u8>) -> Option<()> {
        let (columns, start) = (self.columns.as_ref().filter(|_| self.has_valid_delimiter())?, bytes.len());
        let (json, mut at) = (str::from_utf8(&self.json).ok()?, 0);
        for (index, column) in columns.iter().enumerate() {
            let name = json.get(at..)?.strip_prefix(if index == 0 { "{\"" } else { ",\"" })?;
            let name = Some(name).filter(|name| next_stop(name.as_bytes(), 0) == column.len())?;
            let value = name.strip_prefix(column.as_str())?.strip_prefix("\":")?;
            let length = after_value(value.as_bytes(), 0, 64)?;
            bytes.extend((index > 0).then_some(self.delimiter));
            self.write_value(&value[..length], bytes).ok()?;
            at = json.len() - value.len() + length;
        }
        (&json[at..] == "}" && bytes.len() > start).then_some(())
    }

    pub(in crate::formats) fn encode_generally(&mut self, record: &impl Serialize, bytes: &mut Vec<u8>) -> Result {
        self.with_cells(record, |csv, cells| csv.write_row(cells, bytes))
    }

    fn has_valid_delimiter(&self) -> bool {
        self.delimiter.is_ascii() && !matches!(self.delimiter, b'"' | b'\r' | b'\n')
    }

    /// Calls `write` with the cells of `record`, and fixes the columns if they are not known yet.
    fn with_cells(&mut self, record: &impl Serialize, write: impl FnOnce(&Self, &[Cell]) -> Result) -> Result {
        if !self.has_valid_delimiter() {
            return Err(permanent(format!("{:?} cannot be the delimiter", char::from(self.delimiter))));
        }
        self.json.clear();
        ToJson.encode(record, &mut self.json)?;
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
            let Some((_, value)) = in_place.or_else(|| cells.iter().find(is_named)) else { continue };
            written += 1;
            self.write_value(value.get(), bytes)?;
        }
        if written < cells.len() {
            let shown = crate::formats::excerpt(&String::from_utf8_lossy(&self.json));
            let cause =
                format!("{shown} has a field that is not among the columns {}; see `columns`", columns.join(", "));
            return Err(permanent(cause));
        }
        if bytes.len() == start {
            bytes.extend_from_slice(b"\"\"");
        }
        Ok(())
    }

    fn write_value(&self, json: &str, bytes: &mut Vec<u8>) -> serde_json::Result<()> {
        match json.as_bytes() {
            b"null" => {}
            [b'"', text @ .., b'"'] if !text.contains(&b'\\') => self.write_cell(&json[1..json.len() - 1], bytes),
            [b'"', ..] => self.write_cell(&serde_json::from_str::<Text>(json)?.0, bytes),
            // A number is no formula, and has none of the usual delimiters.
            [b'-' | b'0'..=b'9', ..] if b",;\t|".contains(&self.delimiter) => bytes.extend_from_slice(json.as_bytes()),
            _ => self.write_cell(json, bytes),
        }
        Ok(())
    }

    fn write_cell(&self, text: &str, bytes: &mut Vec<u8>) {
        let is_guarded = self.guards_formulas && is_like_formula(text);
        // A spreadsheet may part a row at another delimiter than ours.
        let is_special =
            |byte: u8| byte == self.delimiter || matches!(byte, b',' | b';' | b'\t' | b'"' | b'\r' | b'\n');
        if !(is_guarded || text.bytes().any(is_special) || text.starts_with(' ')) {
            return bytes.extend_from_slice(text.as_bytes());
        }
        bytes.extend_from_slice(if is_guarded { b"\"'" } else { b"\"" });
        for part in text.split_inclusive('"') {
            bytes.extend_from_slice(part.as_bytes());
            bytes.extend(part.ends_with('"').then_some(b'"'));
        }
        bytes.push(b'"');
    }
}

fn is_like_formula(text: &str) -> bool {
    let is_number = || text.ends_with(|c: char| c.is_ascii_digit()) && text.parse::<f64>().is_ok();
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
            self.write_cell(name, bytes);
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
