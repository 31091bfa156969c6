//! Decodes the rows of a copy, and version 1 of the messages of `pgoutput`. Both have values as text.

use super::catalog::{COPY_AFRESH, Published};
use super::row::{Column, Row, RowEdit, Shape};
use super::wire::malformed;
use crate::service::retry::{Failure, Outcome};
use millstream_core::Timestamp;
use std::collections::HashMap;
use std::sync::Arc;

/// The server counts its microseconds from the year 2000.
const YEAR_2000: Timestamp = 946_684_800_000;

/// What the log says.
pub enum Entry {
    Begin(Timestamp),
    /// With the table's place among those that are read.
    Edit(usize, RowEdit),
    /// With the end of the transaction in the log.
    Commit(u64),
}

/// The rest of a message.
pub struct Body<'a>(pub &'a [u8]);

impl<'a> Body<'a> {
    pub fn array<const N: usize>(&mut self) -> Outcome<[u8; N]> {
        self.bytes(N)?.try_into().map_err(|_| malformed())
    }

    pub fn u64(&mut self) -> Outcome<u64> {
        self.array().map(u64::from_be_bytes)
    }

    fn u32(&mut self) -> Outcome<u32> {
        self.array().map(u32::from_be_bytes)
    }

    fn bytes(&mut self, count: usize) -> Outcome<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(malformed)
    }

    fn text(&mut self, length: usize) -> Outcome<&'a str> {
        std::str::from_utf8(self.bytes(length)?).map_err(|_| malformed())
    }

    fn name(&mut self) -> Outcome<&'a str> {
        let name = self.text(self.0.iter().position(|byte| *byte == 0).ok_or_else(malformed)?)?;
        self.bytes(1).map(|_| name)
    }

    /// The cells of a row that a query gives.
    pub fn cells(mut self) -> Outcome<Vec<Option<&'a str>>> {
        let count = u16::from_be_bytes(self.array()?);
        let mut cell = || match self.u32()? {
            u32::MAX => Ok(None),
            length => self.text(length as usize).map(Some),
        };
        (0..count).map(|_| cell()).collect()
    }

    fn tuple(&mut self) -> Outcome<Vec<Logged<'a>>> {
        let count = u16::from_be_bytes(self.array()?);
        let mut cell = || match self.array()? {
            [b'n'] => Ok(Logged::Null),
            [b'u'] => Ok(Logged::Unchanged),
            [b't'] => self.u32().and_then(|length| self.text(length as usize)).map(Logged::Text),
            _ => Err(malformed()),
        };
        (0..count).map(|_| cell()).collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Logged<'a> {
    Null,
    /// A large value that an update has left alone.
    Unchanged,
    Text(&'a str),
}

/// A table as the log last described it.
struct Relation {
    table: usize,
    shape: Arc<Shape>,
    /// The place in a tuple of each column of `shape`.
    places: Vec<usize>,
}

impl Relation {
    /// An old tuple has only the key, unless the table logs whole rows.
    fn row(&self, tuple: &[Logged<'_>], old: &[Logged<'_>]) -> Outcome<Row> {
        let cell =
            |(column, &place): (&Column, &usize)| match (*tuple.get(place).ok_or_else(malformed)?, old.get(place)) {
                (Logged::Null, _) => Ok(None),
                (Logged::Text(text), _) | (Logged::Unchanged, Some(&Logged::Text(text))) => Ok(Some(text)),
                (Logged::Unchanged, _) => {
                    let (table, column) = (&self.shape.table, &column.name);
                    let help = format!("run `ALTER TABLE {table} REPLICA IDENTITY FULL`, and {COPY_AFRESH}");
                    Err(Failure::Permanent(format!("an update of {table} lacks the value of `{column}`"))
                        .with_help(Some(help)))
                }
            };
        let cells = self.shape.columns.iter().zip(&self.places).map(cell).collect::<Outcome<Vec<_>>>()?;
        Ok(Row::new(&self.shape, &cells))
    }
}

pub struct Decoder<'a> {
    tables: &'a [Published],
    /// By the table's oid. One that is read as several types has several.
    relations: HashMap<u32, Vec<Relation>>,
}

impl<'a> Decoder<'a> {
    pub fn new(tables: &'a [Published]) -> Decoder<'a> {
        Decoder { tables, relations: HashMap::new() }
    }

    pub fn decode(&mut self, mut body: Body<'_>, mut give: impl FnMut(Entry)) -> Outcome {
        match body.array()? {
            [b'B'] => {
                let (_, micros) = (body.u64()?, body.u64()?.cast_signed());
                give(Entry::Begin(YEAR_2000 + micros.div_euclid(1000)));
            }
            [b'C'] => give(Entry::Commit(body.bytes(9).and_then(|_| body.u64())?)),
            [b'R'] => self.describe(body)?,
            [kind @ (b'I' | b'U' | b'D')] => {
                let relations = self.relations.get(&body.u32()?).ok_or_else(malformed)?;
                let old = if kind != b'I' && body.0.first() != Some(&b'N') {
                    Some(body.bytes(1).and_then(|_| body.tuple())?)
                } else {
                    None
                };
                let new = if kind == b'D' { None } else { Some(body.bytes(1).and_then(|_| body.tuple())?) };
                for relation in relations {
                    let new =
                        new.as_ref().map(|new| relation.row(new, old.as_deref().unwrap_or_default())).transpose()?;
                    let old = old.as_ref().map(|old| relation.row(old, &[])).transpose()?;
                    let gone = old.filter(|old| new.as_ref().is_none_or(|new| !new.has_key_of(old)));
                    for edit in gone.map(RowEdit::Delete).into_iter().chain(new.map(RowEdit::Put)) {
                        give(Entry::Edit(relation.table, edit));
                    }
                }
            }
            [b'T'] => {
                let (count, _options) = (body.u32()?, body.bytes(1)?);
                for _ in 0..count {
                    let relations = self.relations.get(&body.u32()?).ok_or_else(malformed)?;
                    relations.iter().for_each(|relation| give(Entry::Edit(relation.table, RowEdit::Clear)));
                }
            }
            // A type, and the origin of a transaction.
            [b'Y' | b'O'] => {}
            _ => return Err(malformed()),
        }
        Ok(())
    }

    fn describe(&mut self, mut body: Body<'_>) -> Outcome {
        let (oid, _schema, _name, _identity) = (body.u32()?, body.name()?, body.name()?, body.bytes(1)?);
        let count = u16::from_be_bytes(body.array()?);
        let mut column = || {
            let (_flags, name, oid, _modifier) = (body.bytes(1)?, body.name()?.into(), body.u32()?, body.u32()?);
            Ok(Column { name, oid })
        };
        let columns = (0..count).map(|_| column()).collect::<Outcome<Vec<_>>>()?;
        let relation = |(table, published): (usize, &Published)| {
            let places = Vec::from_iter((0..columns.len()).filter(|&place| published.reads(&columns[place].name)));
            // The catalog has given the type under a domain, which the log does not.
            let known =
                |column: &Column| published.columns.iter().find(|own| own.name == column.name && !column.is_built_in());
            let columns = places.iter().map(|&place| known(&columns[place]).unwrap_or(&columns[place]).clone());
            Ok(Relation { table, shape: Shape::new(published, columns.collect())?, places })
        };
        let own = self.tables.iter().enumerate().filter(|(_, published)| published.oid == oid);
        self.relations.insert(oid, own.map(relation).collect::<Outcome<_>>()?);
        Ok(())
    }
}

#[test]
fn a_message_that_is_cut_short_is_an_error() {
    let (key, query) = (vec!["id".into()], String::new());
    let tables = [Published { oid: 7, name: "t".into(), fields: None, key, columns: Vec::new(), query }];
    let relation = b"R\0\0\0\x07s\0t\0d\0\x01\x01id\0\0\0\0\x17\xff\xff\xff\xff";
    let update = b"U\0\0\0\x07K\0\x01t\0\0\0\x011N\0\x01t\0\0\0\x012";
    let (mut decoder, mut entries) = (Decoder::new(&tables), Vec::new());
    for message in [&relation[..], update] {
        assert!((0..message.len()).all(|end| decoder.decode(Body(&message[..end]), drop).is_err()));
        decoder.decode(Body(message), |entry| entries.push(entry)).unwrap();
    }
    assert!(matches!(entries[..], [Entry::Edit(0, RowEdit::Delete(_)), Entry::Edit(0, RowEdit::Put(_))]));
}
