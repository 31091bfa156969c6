//! Shows a row to serde: as a struct or a map by the header's names, or as a tuple in order.

use super::cell::Cell;
use super::flatten::{FieldType, Typed};
use super::keys::{Keys, Trial, try_row};
use super::rows::Row;
use super::values::Values;
use crate::formats::fields::plain_name;
use crate::formats::shortened;
use serde::de::value::{SeqDeserializer, StrDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Error as _, MapAccess, Visitor};
use std::borrow::Cow;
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

pub struct Header {
    /// None if the input has no header.
    line: Option<u64>,
    /// Empty if the columns go by position.
    names: Vec<String>,
    /// The column of each field of the record's struct that has one.
    fields: Result<Vec<(&'static str, usize)>, String>,
    /// What the record makes of the columns, if it is read as a map. The first good row settles that.
    pub keys: OnceLock<Keys>,
    /// What the keys have to warn of has not all been said.
    pub watches_keys: bool,
    pub values: Values,
}

impl Header {
    pub fn new<'a>(
        line: Option<u64>,
        names: impl Iterator<Item = &'a str>,
        values: Values,
        fields: &[&'static str],
    ) -> Header {
        let names = names.map(|name| name.trim().into()).collect();
        let header = Header { line, names, fields: Ok(Vec::new()), keys: OnceLock::new(), watches_keys: true, values };
        if header.names.is_empty() { header } else { Header { fields: header.columns_of(fields), ..header } }
    }

    /// Why no row can be read under it.
    pub fn problem(&self) -> Option<&str> {
        self.fields.as_ref().err().map(String::as_str)
    }

    /// Empty cells at the end of a row, and columns with no name at the end of the header, do not count.
    #[inline]
    fn check_width(&self, row: &Row) -> Result<(), Error> {
        if row.width() == self.names.len() || self.names.is_empty() { Ok(()) } else { self.check_other_width(row) }
    }

    fn check_other_width(&self, row: &Row) -> Result<(), Error> {
        let (width, expected) = (row.width(), self.names.len());
        let is_padding = (expected..width).all(|column| row.cell(column).trim().is_empty())
            && self.names.iter().skip(width).all(String::is_empty);
        if is_padding {
            return Ok(());
        }
        Err(Error::custom(format!("the row has {width} cells, but {}", self.that(&format!("has {expected}")))))
    }

    fn columns_of(&self, fields: &[&'static str]) -> Result<Vec<(&'static str, usize)>, String> {
        let columns =
            |test: &dyn Fn(&str) -> bool| Vec::from_iter((0..self.names.len()).filter(|&c| test(&self.names[c])));
        let mut found: Vec<(&str, usize)> = Vec::new();
        for &field in fields {
            let mut matches = columns(&|name| name == field);
            if matches.is_empty() {
                matches = columns(&|name| plain_name(name) == plain_name(field) && !fields.contains(&name));
            }
            match matches[..] {
                [_, _, ..] => return Err(self.that(&format!("has more than one column `{field}`"))),
                // The aliases of a field are listed beside it, and may find the same column.
                [column] if found.iter().all(|&(_, taken)| taken != column) => found.push((field, column)),
                _ => {}
            }
        }
        if found.is_empty() && !fields.is_empty() {
            let problem = self.that(&format!("has none of the columns {}", fields.join(", ")));
            return Err(format!("{problem}; see `no_header` and `delimiter`"));
        }
        Ok(found)
    }

    /// The cells of `row` that have a column.
    pub fn cells<'a>(&'a self, row: &Row<'a>) -> Vec<Cell<'a>> {
        Vec::from_iter((0..self.names.len().min(row.width())).map(|column| self.cell(row, column)))
    }

    #[inline(always)]
    fn cell<'a>(&'a self, row: &Row<'a>, column: usize) -> Cell<'a> {
        Cell { text: row.cell(column), column, values: &self.values }
    }

    pub fn column_name(&self, column: usize) -> String {
        self.names.get(column).map_or_else(|| format!("column {}", column + 1), |name| format!("column `{name}`"))
    }

    #[cold]
    fn in_column(&self, column: usize, error: Error) -> Error {
        Error::Other(format!("{}: {error}", self.column_name(column)))
    }

    fn that(&self, problem: &str) -> String {
        let subject = self.line.map_or("the list of columns".into(), |line| format!("the header on line {line}"));
        format!("{subject} {problem} ({:?})", shortened(&self.names.join(", "), 200))
    }
}

type FindKeys = fn(&[String], &[Cell], Trial) -> Keys;

#[derive(Clone, Copy)]
pub struct Record<'a> {
    header: &'a Header,
    row: &'a Row<'a>,
    trial: Trial,
}

impl<'a> Record<'a> {
    #[inline(always)]
    pub fn decode<T: DeserializeOwned>(header: &'a Header, row: &'a Row<'a>) -> Result<T, String> {
        let record = Record { header, row, trial: try_row::<T> };
        header.check_width(row).and_then(|()| T::deserialize(record)).map_err(|error| error.to_string())
    }

    fn keys(&self, find: FindKeys) -> Cow<'a, Keys> {
        if let Some(keys) = self.header.keys.get() {
            return Cow::Borrowed(keys);
        }
        let keys = find(&self.header.names, &self.header.cells(self.row), self.trial);
        if keys.is_settled { Cow::Borrowed(self.header.keys.get_or_init(|| keys)) } else { Cow::Owned(keys) }
    }

    fn as_map<'de, V: Visitor<'de>>(&self, find: FindKeys, visitor: V) -> Result<V::Value, Error> {
        let header = self.header;
        if header.names.is_empty() {
            return self.deserialize_seq(visitor);
        }
        let keys = self.keys(find);
        if let Some(name) = &keys.repeated {
            let problem = header.that(&format!("has more than one column `{name}`"));
            return Err(Error::Other(format!("{problem}; name them with `skip_lines` and `columns`")));
        }
        if header.watches_keys && (keys.doubt.is_some() || !keys.lenient.is_empty()) {
            header.values.note_doubt();
        }
        let names = keys.names.iter().map(String::as_str).zip(0..self.row.width());
        let type_of = |column| if header.values.ignores_types { FieldType::Other } else { keys.type_of(column) };
        self.by_name(
            names.filter(|(name, _)| !name.is_empty()),
            |column| Typed(self.cell(column), type_of(column)),
            visitor,
        )
        .map_err(|error| self.with_column(error, &keys))
    }

    /// serde checks a field under `flatten` after the row has ended, and so cannot say which column it has.
    #[cold]
    fn with_column(&self, error: Error, keys: &Keys) -> Error {
        if !matches!(&error, Error::Other(cause) if cause.starts_with("invalid type")) {
            return error;
        }
        // A missing value is left out, since its field may be optional.
        let is_strict = |cell: &Cell| !cell.is_missing() && !keys.lenient.contains(&cell.column);
        let misfit =
            |cell: Cell| Some(self.header.in_column(cell.column, keys.type_of(cell.column).check(cell).err()?));
        self.header.cells(self.row).into_iter().filter(is_strict).find_map(misfit).unwrap_or(error)
    }

    #[inline(always)]
    fn cell(&self, column: usize) -> Cell<'a> {
        self.header.cell(self.row, column)
    }

    #[inline]
    fn by_name<'de, 'name, V: Visitor<'de>, D: Deserializer<'de, Error = Error>>(
        &self,
        columns: impl Iterator<Item = (&'name str, usize)>,
        value_of: impl Fn(usize) -> D,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let cells = Named { columns, current: 0, value_of, header: self.header };
        visitor.visit_map(cells).map_err(|error| match error {
            Error::MissingColumn(name) => Error::Other(self.header.that(&format!("has no column `{name}`"))),
            other => other,
        })
    }
}

impl<'de> Deserializer<'de> for Record<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.as_map(Keys::as_written, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.as_map(Keys::of_map, visitor)
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.header.names.is_empty() {
            return self.deserialize_seq(visitor);
        }
        let fields = self.header.fields.as_ref().map_err(Error::custom)?;
        self.by_name(
            fields.iter().copied(),
            #[inline(always)]
            |column| self.cell(column),
            visitor,
        )
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let mut columns = 0..self.row.width();
        let record = visitor.visit_seq(SeqDeserializer::new(columns.by_ref().map(|column| self.cell(column))))?;
        // With no header to vouch for further cells, they may come of a stray delimiter.
        let used = columns.start;
        if self.header.names.is_empty() && columns.any(|column| !self.row.cell(column).trim().is_empty()) {
            return Err(Error::custom(format!("the row has {} cells, but a record has {used}", self.row.width())));
        }
        Ok(record)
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
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct
        enum identifier ignored_any
    }
}

struct Named<'a, C, F> {
    columns: C,
    current: usize,
    value_of: F,
    header: &'a Header,
}

impl<'de, 'name, C, F, D> MapAccess<'de> for Named<'_, C, F>
where
    C: Iterator<Item = (&'name str, usize)>,
    F: Fn(usize) -> D,
    D: Deserializer<'de, Error = Error>,
{
    type Error = Error;

    #[inline(always)]
    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        let Some((name, column)) = self.columns.next() else { return Ok(None) };
        self.current = column;
        seed.deserialize(StrDeserializer::new(name)).map(Some)
    }

    // serde's own version is not always inlined.
    #[inline(always)]
    fn next_value<V: de::Deserialize<'de>>(&mut self) -> Result<V, Error> {
        V::deserialize((self.value_of)(self.current)).map_err(|error| self.header.in_column(self.current, error))
    }

    #[inline(always)]
    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        seed.deserialize((self.value_of)(self.current)).map_err(|error| self.header.in_column(self.current, error))
    }
}
