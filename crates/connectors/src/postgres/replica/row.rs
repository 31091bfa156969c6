//! A row as the server has sent it, and its reading into the program's types.

use super::LogRecord;
use super::catalog::{COPY_AFRESH, Published};
use super::cell::Cell;
use crate::permanent;
use crate::service::retry::{Failure, Outcome};
use millstream_core::Result;
use millstream_core::change::{Edit, TableReader};
use serde::de::DeserializeOwned;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde_json::Error;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone)]
pub struct Column {
    pub name: String,
    /// That of its type.
    pub oid: u32,
}

impl Column {
    pub fn is_built_in(&self) -> bool {
        const FIRST_USER_OID: u32 = 16_384;
        self.oid < FIRST_USER_OID
    }
}

/// The columns that are read of a table.
pub struct Shape {
    pub table: String,
    pub columns: Vec<Column>,
    /// The places of the key's columns.
    key: Vec<usize>,
}

impl Shape {
    pub fn new(table: &Published, columns: Vec<Column>) -> Outcome<Arc<Shape>> {
        let place_of = |name: &String| {
            let lacking =
                || Failure::Permanent(format!("the changes of {} lack `{name}`, which is in its key", table.name));
            columns.iter().position(|column| column.name == *name).ok_or_else(|| lacking().with_help(Some(COPY_AFRESH)))
        };
        let key = table.key.iter().map(place_of).collect::<Outcome<_>>()?;
        Ok(Arc::new(Shape { table: table.name.clone(), columns, key }))
    }
}

pub struct Row {
    shape: Arc<Shape>,
    text: String,
    /// Where each column's value is in `text`, unless it is null.
    spans: Vec<Option<Range<usize>>>,
}

pub enum RowEdit {
    Put(Row),
    /// The row may have only its key.
    Delete(Row),
    Clear,
}

impl Row {
    pub fn new(shape: &Arc<Shape>, cells: &[Option<&str>]) -> Row {
        let mut text = String::with_capacity(cells.iter().flatten().map(|cell| cell.len()).sum());
        let mut append = |cell: &str| {
            text += cell;
            text.len() - cell.len()..text.len()
        };
        let spans = cells.iter().map(|cell| cell.map(&mut append)).collect();
        Row { shape: Arc::clone(shape), text, spans }
    }

    fn cell(&self, place: usize) -> Cell<'_> {
        let Column { name, oid } = &self.shape.columns[place];
        Cell { column: name, oid: *oid, text: self.spans.get(place).cloned().flatten().map(|span| &self.text[span]) }
    }

    pub fn has_key_of(&self, other: &Row) -> bool {
        self.shape.key.iter().all(|&place| self.cell(place).text == other.cell(place).text)
    }

    fn key<K: DeserializeOwned>(&self) -> Result<K, Error> {
        match self.shape.key[..] {
            [only] => K::deserialize(self.cell(only)),
            _ => K::deserialize(SeqDeserializer::new(self.shape.key.iter().map(|&place| self.cell(place)))),
        }
    }

    fn value<V: DeserializeOwned>(&self) -> Result<V, Error> {
        let cells = (0..self.shape.columns.len()).map(|place| self.cell(place));
        V::deserialize(MapDeserializer::new(cells.map(|cell| (cell.column, cell))))
    }

    fn misfit<T>(&self, error: Error) -> millstream_core::BoxError {
        let key =
            Vec::from_iter(self.shape.key.iter().map(|&place| self.cell(place).text.unwrap_or("NULL"))).join(", ");
        permanent(format!(
            "the row ({}) of {} does not fit `{}`: {error}\nhelp: change the type so that it fits, and start the job \
             again; or {COPY_AFRESH}",
            crate::postgres::row::excerpt(&key),
            self.shape.table,
            std::any::type_name::<T>()
        ))
    }
}

/// One table of a [`Replica`](super::Replica), for `read_table`.
pub struct ReplicaTable<K, V> {
    place: usize,
    types: PhantomData<fn() -> (K, V)>,
}

impl<K, V> ReplicaTable<K, V> {
    pub(super) fn new(place: usize) -> Self {
        ReplicaTable { place, types: PhantomData }
    }
}

impl<K, V> Clone for ReplicaTable<K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V> Copy for ReplicaTable<K, V> {}

impl<K: DeserializeOwned + 'static, V: DeserializeOwned + 'static> TableReader<LogRecord> for ReplicaTable<K, V> {
    type Key = K;
    type Row = V;

    fn read(&self, record: LogRecord) -> Result<Option<Edit<K, V>>> {
        let key_of = |row: &Row| row.key().map_err(|error| row.misfit::<K>(error));
        let edit = |edit: &RowEdit| match edit {
            RowEdit::Put(row) => {
                Ok(Edit::Upsert(key_of(row)?, Some(row.value().map_err(|error| row.misfit::<V>(error))?)))
            }
            RowEdit::Delete(row) => Ok(Edit::Upsert(key_of(row)?, None)),
            RowEdit::Clear => Ok(Edit::Clear),
        };
        record.edit_of(self.place).map(edit).transpose()
    }
}
