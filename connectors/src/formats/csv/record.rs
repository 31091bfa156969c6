//! Shows a row to serde: as a struct or a map by the header's names, or as a tuple in order.

use super::cell::Cell;
use super::rows::Row;
use crate::formats::shortened;
use serde::de::value::{SeqDeserializer, StrDeserializer};
use serde::de::{self, DeserializeSeed, Deserializer, Error as _, MapAccess, Visitor};
use std::fmt;
use std::sync::OnceLock;

#[derive(Debug)]
pub enum Error {
    MissingColumn(&'static str),
    Other(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::MissingColumn(name) => write!(f, "there is no column `{name}`"),
            Error::Other(cause) => f.write_str(cause),
        }
    }
}

impl std::error::Error for Error {}

impl de::Error for Error {
    fn custom<T: fmt::Display>(cause: T) -> Error {
        Error::Other(cause.to_string())
    }

    fn missing_field(name: &'static str) -> Error {
        Error::MissingColumn(name)
    }
}

#[derive(Default)]
pub struct Header {
    line: u64,
    names: Vec<String>,
    /// The column of each field of the record's struct that has one. serde names the fields at the first record.
    fields: OnceLock<Result<Vec<(&'static str, usize)>, String>>,
}

impl Header {
    pub fn new(row: &Row) -> Header {
        Header { line: row.line, names: row.cells().map(|name| name.trim().into()).collect(), fields: OnceLock::new() }
    }

    /// Empty cells at the end of a row, and columns with no name at the end of the header, do not count.
    pub fn check_width(&self, row: &Row) -> Result<(), Error> {
        let (width, expected) = (row.width(), self.names.len());
        let is_padding = (expected..width).all(|column| row.cell(column).trim().is_empty())
            && self.names.iter().skip(width).all(String::is_empty);
        if is_padding {
            return Ok(());
        }
        Err(Error::custom(format!("the row has {width} cells, but {}", self.that(&format!("has {expected}")))))
    }

    fn columns_of(&self, fields: &[&'static str]) -> Result<Vec<(&'static str, usize)>, String> {
        let plain = |name: &str| String::from_iter(name.chars().filter(|c| !" _-".contains(*c))).to_lowercase();
        let columns =
            |test: &dyn Fn(&str) -> bool| Vec::from_iter((0..self.names.len()).filter(|&c| test(&self.names[c])));
        let mut found: Vec<(&str, usize)> = Vec::new();
        for &field in fields {
            let mut matches = columns(&|name| name == field);
            if matches.is_empty() {
                matches = columns(&|name| plain(name) == plain(field) && !fields.contains(&name));
            }
            match matches[..] {
                [_, _, ..] => return Err(self.that(&format!("has more than one column `{field}`"))),
                // The aliases of a field are listed beside it, and may find the same column.
                [column] if found.iter().all(|&(_, taken)| taken != column) => found.push((field, column)),
                _ => {}
            }
        }
        if found.is_empty() && !fields.is_empty() {
            return Err(self.that(&format!("has none of the columns {}", fields.join(", "))));
        }
        Ok(found)
    }

    fn that(&self, problem: &str) -> String {
        format!("the header on line {} {problem} ({:?})", self.line, shortened(&self.names.join(", "), 200))
    }
}

pub struct Record<'a> {
    header: &'a Header,
    row: &'a Row<'a>,
}

impl<'a> Record<'a> {
    pub fn new(header: &'a Header, row: &'a Row<'a>) -> Self {
        Record { header, row }
    }

    fn by_name<'de, V: Visitor<'de>>(
        &self,
        columns: impl Iterator<Item = (&'a str, usize)>,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let cells = Named { columns, current: 0, record: self };
        visitor.visit_map(cells).map_err(|error| match error {
            Error::MissingColumn(name) => Error::Other(self.header.that(&format!("has no column `{name}`"))),
            other => other,
        })
    }
}

impl<'de> Deserializer<'de> for Record<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let names = self.header.names.iter().map(String::as_str).zip(0..self.row.width());
        self.by_name(names.filter(|(name, _)| !name.is_empty()), visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let columns = self.header.fields.get_or_init(|| self.header.columns_of(fields));
        self.by_name(columns.as_ref().map_err(Error::custom)?.iter().copied(), visitor)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(SeqDeserializer::new(self.row.cells().map(Cell)))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct map
        enum identifier ignored_any
    }
}

struct Named<'a, C> {
    columns: C,
    current: usize,
    record: &'a Record<'a>,
}

impl<'de, 'name, C: Iterator<Item = (&'name str, usize)>> MapAccess<'de> for Named<'_, C> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        let Some((name, column)) = self.columns.next() else { return Ok(None) };
        self.current = column;
        seed.deserialize(StrDeserializer::new(name)).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let Record { header, row } = self.record;
        let in_column = |error| Error::Other(format!("column `{}`: {error}", header.names[self.current]));
        seed.deserialize(Cell(row.cell(self.current))).map_err(in_column)
    }
}
