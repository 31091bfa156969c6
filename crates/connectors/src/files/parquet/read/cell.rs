//! Makes a record from one row of a batch, as a serde deserializer.
//!
//! Reading a value moves no cursor. Only a list moves those of its columns, from one element to the next, so a type that
//! takes less than there is cannot shift what follows.

use super::batch::{Batch, Values};
use super::column_type::ColumnType;
use super::misread::Misread;
use super::projection::{Content, Node, Repeated};
use super::value::{Value, utf8};
use crate::time::Decoded;
use serde::de::value::{SeqDeserializer, StrDeserializer};
use serde::de::{DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};

type Result<T> = std::result::Result<T, Misread>;

/// The values of a place that has no column of its own.
static NO_VALUES: Values = Values::Integers(Vec::new());

/// One place in one row.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    node: &'a Node,
    batch: &'a Batch,
    row: usize,
    /// Those of its first column, and the slot in them that is being read.
    values: &'a Values,
    slot: usize,
    /// The definition level there.
    level: i16,
}

impl<'a> Cell<'a> {
    /// Moves the cursors of the batch to the start of `row`.
    #[inline(always)]
    pub fn of_row(root: &'a Node, batch: &'a Batch, row: usize) -> Cell<'a> {
        batch.turn_to(row);
        Cell { node: root, batch, row, values: &NO_VALUES, slot: 0, level: i16::MAX }.at(root)
    }

    #[inline(always)]
    fn at(self, node: &'a Node) -> Cell<'a> {
        match self.batch.columns.get(node.first_leaf) {
            Some(column) => {
                let slot = if column.repetition.is_empty() { self.row } else { column.cursor.get() };
                let level = column.definition.get(slot).copied().unwrap_or(i16::MAX);
                Cell { node, values: &column.values, slot, level, ..self }
            }
            None => Cell { node, values: &NO_VALUES, slot: 0, level: 0, ..self },
        }
    }

    #[inline(always)]
    fn is_null(self) -> bool {
        self.level < self.node.defined_at
    }

    fn value(self) -> Value<'a> {
        match self.node.content {
            Content::Scalar(column_type) if !self.is_null() => Value::of(column_type, self.values, self.slot),
            _ => Value::Null,
        }
    }

    /// Gives none if it is null and its type cannot take that.
    #[inline(always)]
    pub fn read<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<Option<S::Value>> {
        let read = match self.node.content {
            _ if self.is_null() && self.node.refuses_null => return Ok(None),
            Content::Json | Content::Folder(_) => self.read_json(seed),
            _ => seed.deserialize(self),
        };
        read.map(Some).map_err(|error| error.at(self.node))
    }

    #[inline(always)]
    pub fn require<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        self.read(seed)?.ok_or_else(|| Misread::without_value(self.node))
    }

    #[inline(never)]
    fn read_json<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self.json()?).map_err(Misread::custom)
    }

    fn json(self) -> Result<serde_json::Value> {
        match (&self.node.content, self.values) {
            (Content::Folder(value), _) => Ok(value.clone()),
            (_, Values::Bytes(all)) if !self.is_null() => {
                serde_json::from_slice(all[self.slot].data()).map_err(Misread::custom)
            }
            _ => Ok(serde_json::Value::Null),
        }
    }

    /// Like the other typed visits, it is reached only for a value that is not null.
    #[inline(always)]
    fn visit_integer<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match (&self.node.content, self.values) {
            (Content::Scalar(ColumnType::Integer { is_signed: true, .. }), Values::Integers(all)) => {
                visitor.visit_i64(all[self.slot])
            }
            _ => self.convert_to_integer(visitor),
        }
    }

    #[inline(never)]
    fn convert_to_integer<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visit_wide(self.value().integer()?, visitor)
    }

    #[inline(never)]
    fn convert_to_text<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_str(&self.value().text()?)
    }

    #[inline(always)]
    fn visit_members<'de, V: Visitor<'de>>(self, members: &'a [Node], visitor: V) -> Result<V::Value> {
        // A derived struct that is given no value for a field takes its default, or else fails at once.
        let skipped = std::cell::Cell::new(None);
        let read = visitor.visit_seq(Fields { cell: self, rest: members.iter(), skipped: &skipped });
        read.map_err(|error| error.or_without_value(skipped.get()))
    }

    #[inline(never)]
    fn visit_any<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let entries = |repeated: Repeated| Entries { cell: self, repeated, is_started: false };
        match &self.node.content {
            _ if self.is_null() => visitor.visit_none(),
            Content::Struct { members, .. } => {
                visitor.visit_map(Members { cell: self, rest: members.iter(), current: None })
            }
            Content::Map(repeated, _) => visitor.visit_map(entries(*repeated)),
            Content::List(repeated, _) => {
                let mut elements = entries(*repeated);
                let read = visitor.visit_seq(&mut elements)?;
                if elements.advance() { Err(Misread::custom("the list has too many elements")) } else { Ok(read) }
            }
            _ => match self.value() {
                Value::Null => visitor.visit_none(),
                Value::Bool(truth) => visitor.visit_bool(truth),
                Value::Integer(number) => visit_wide(number, visitor),
                number @ (Value::Float(_) | Value::Decimal { is_short: true, .. }) => {
                    visitor.visit_f64(number.float()?)
                }
                Value::Timestamp(time) | Value::Date(time) if Decoded::is_taken_by::<V>() => time.give(visitor),
                Value::Binary(bytes) if utf8(bytes).is_err() => visitor.visit_bytes(bytes),
                other => visitor.visit_str(&other.text()?),
            },
        }
    }
}

fn visit_wide<'de, V: Visitor<'de>>(number: i128, visitor: V) -> Result<V::Value> {
    match (i64::try_from(number), u64::try_from(number)) {
        (Ok(number), _) => visitor.visit_i64(number),
        (_, Ok(number)) => visitor.visit_u64(number),
        _ => visitor.visit_i128(number),
    }
}

macro_rules! forward {
    ($($($method:ident)+ => $target:ident;)+) => {$($(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            self.$target(visitor)
        }
    )+)+};
}

impl<'de> Deserializer<'de> for Cell<'_> {
    type Error = Misread;

    forward! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128 => visit_integer;
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128 => visit_integer;
        deserialize_f32 => deserialize_f64;
        deserialize_string deserialize_char deserialize_identifier => deserialize_str;
        deserialize_byte_buf => deserialize_bytes;
        deserialize_map => visit_any;
    }

    #[inline(always)]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match (&self.node.content, self.values) {
            (&Content::Scalar(ColumnType::Timestamp { unit, is_local }), Values::Integers(all))
                if Decoded::is_taken_by::<V>() && !self.is_null() =>
            {
                let (second, nanos) = unit.split(all[self.slot]);
                Decoded { second, nanos, is_local }.give(visitor)
            }
            _ => self.visit_any(visitor),
        }
    }

    #[inline(always)]
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match (&self.node.content, self.values) {
            (Content::Scalar(ColumnType::Bool), Values::Integers(all)) => visitor.visit_bool(all[self.slot] != 0),
            _ => self.visit_any(visitor),
        }
    }

    #[inline(always)]
    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_f64(match (&self.node.content, self.values) {
            (Content::Scalar(_), Values::Floats(all)) => all[self.slot],
            _ => self.value().float()?,
        })
    }

    #[inline(always)]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let text = match (&self.node.content, self.values) {
            (Content::Scalar(_), Values::Entries(all, dictionary)) => dictionary.get(all[self.slot]),
            (Content::Scalar(ColumnType::Text), Values::Bytes(all)) => {
                simdutf8::basic::from_utf8(all[self.slot].data()).ok()
            }
            _ => None,
        };
        match text {
            Some(text) => visitor.visit_str(text),
            None => self.convert_to_text(visitor),
        }
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.value() {
            Value::Text(bytes) | Value::Binary(bytes) | Value::Uuid(bytes) => visitor.visit_bytes(bytes),
            _ => self.visit_any(visitor),
        }
    }

    #[inline(always)]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    #[inline(always)]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.value() {
            Value::Binary(bytes) | Value::Uuid(bytes) => {
                SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor)
            }
            _ => self.visit_any(visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        match &self.node.content {
            Content::Struct { members, .. } => self.visit_members(members, visitor),
            _ => self.deserialize_seq(visitor),
        }
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, length: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_tuple(length, visitor)
    }

    #[inline(always)]
    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &'static [&'static str], visitor: V) -> Result<V::Value> {
        match &self.node.content {
            Content::Struct { members, is_positional: true } => self.visit_members(members, visitor),
            _ => self.visit_any(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &'static [&'static str], visitor: V) -> Result<V::Value> {
        match self.value() {
            Value::Text(name) | Value::Binary(name) => visitor.visit_enum(StrDeserializer::new(utf8(name)?)),
            _ => self.visit_any(visitor),
        }
    }
}

/// The members of a struct or a tuple, in the order of its fields.
struct Fields<'a, 'b> {
    cell: Cell<'a>,
    rest: std::slice::Iter<'a, Node>,
    /// The last that was given no value.
    skipped: &'b std::cell::Cell<Option<&'a Node>>,
}

impl<'de> SeqAccess<'de> for Fields<'_, '_> {
    type Error = Misread;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some(member) = self.rest.next() else { return Ok(None) };
        let read = self.cell.at(member).read(seed)?;
        if read.is_none() {
            self.skipped.set(Some(member));
        }
        Ok(read)
    }

    #[inline(always)]
    fn next_element<T: serde::Deserialize<'de>>(&mut self) -> Result<Option<T>> {
        self.next_element_seed(std::marker::PhantomData)
    }
}

/// The members of a struct, by name.
struct Members<'a> {
    cell: Cell<'a>,
    rest: std::slice::Iter<'a, Node>,
    /// The one whose name was given last.
    current: Option<&'a Node>,
}

impl<'de> MapAccess<'de> for Members<'_> {
    type Error = Misread;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        self.current = self.rest.find(|member| !(member.refuses_null && self.cell.at(member).is_null()));
        self.current.map(|member| seed.deserialize(StrDeserializer::new(&member.name))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        self.cell.at(self.current.ok_or_else(|| Misread::custom("a value was wanted before its key"))?).require(seed)
    }
}

/// The elements of a list, or the entries of a map.
struct Entries<'a> {
    cell: Cell<'a>,
    repeated: Repeated,
    is_started: bool,
}

impl Entries<'_> {
    /// Moves to the next element, and returns whether there is one.
    fn advance(&mut self) -> bool {
        let (Cell { node, batch, .. }, Repeated { filled_at, repeats_at }) = (self.cell, self.repeated);
        if !std::mem::replace(&mut self.is_started, true) {
            return self.cell.level >= filled_at;
        }
        batch.columns.iter().skip(node.first_leaf).take(node.leaves).all(|column| {
            let mut later = column.repetition.iter().enumerate().skip(column.cursor.get() + 1);
            let next = later.find(|&(_, &level)| level <= repeats_at).filter(|&(_, &level)| level == repeats_at);
            next.map(|(slot, _)| column.cursor.set(slot)).is_some()
        })
    }

    fn part(&self, index: usize) -> Cell<'_> {
        self.cell.at(match &self.cell.node.content {
            Content::List(_, element) => element,
            Content::Map(_, parts) => &parts[index],
            _ => self.cell.node,
        })
    }
}

impl<'de> SeqAccess<'de> for Entries<'_> {
    type Error = Misread;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.advance().then(|| self.part(0).require(seed)).transpose()
    }
}

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = Misread;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        self.part(1).require(seed)
    }
}

/// A row as JSON, for a bad record. What is not text or cannot be read is null.
pub fn row_as_json(cell: Cell<'_>) -> serde_json::Value {
    let json = |cell: Cell| cell.read(std::marker::PhantomData::<serde_json::Value>).ok().flatten().unwrap_or_default();
    let Content::Struct { members, .. } = &cell.node.content else { return json(cell) };
    let present = members.iter().filter(|member| !matches!(member.content, Content::Absent)).enumerate();
    let name =
        |index: usize, member: &Node| if member.name.is_empty() { index.to_string() } else { member.name.clone() };
    present.map(|(index, member)| (name(index, member), json(cell.at(member)))).collect()
}
