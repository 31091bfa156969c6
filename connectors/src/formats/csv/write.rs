//! Records to rows. A record goes by way of its JSON form, so that every serde attribute means what it does there.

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

    /// Calls `write` with the cells of `record`, and fixes the columns if they are not known yet.
    fn with_cells(&mut self, record: &impl Serialize, write: impl FnOnce(&Self, &[Cell]) -> Result) -> Result {
        if !self.delimiter.is_ascii() || b"\"\r\n".contains(&self.delimiter) {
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
            match value.get() {
                "null" => {}
                json if json.starts_with('"') => self.write_cell(&serde_json::from_str::<Text>(json)?.0, bytes),
                json => self.write_cell(json, bytes),
            }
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

    fn write_cell(&self, text: &str, bytes: &mut Vec<u8>) {
        let is_guarded = self.guards_formulas && is_like_formula(text);
        // A spreadsheet may part a row at another delimiter than ours.
        let is_special = |byte: u8| byte == self.delimiter || b",;\t\"\r\n".contains(&byte);
        let quote = (is_guarded || text.bytes().any(is_special) || text.starts_with(' ')).then_some(b'"');
        bytes.extend(quote.into_iter().chain(is_guarded.then_some(b'\'')));
        for byte in text.bytes() {
            bytes.extend((byte == b'"').then_some(byte));
            bytes.push(byte);
        }
        bytes.extend(quote);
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
        self.with_cells(record, |csv, cells| csv.write_row(cells, bytes))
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
