//! Shows a cell to a field under `#[serde(flatten)]` as its type wants it.
//!
//! serde stores such a cell before it knows the field, and converts nothing later. So the cell `89073` must be text at
//! once if a `String` is to take it.

use super::cell::Cell;
use super::record::Error;
use serde::de::{Deserializer, IgnoredAny, Visitor};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FieldType {
    /// No field is known to take the column.
    #[default]
    Unused,
    Text,
    OptionalText,
    Signed,
    Unsigned,
    Float,
    Truth,
    Other,
}

impl FieldType {
    /// From what serde's own visitors say that they expect.
    pub fn expecting(expected: &str) -> FieldType {
        match expected {
            "a string" | "a character" | "path string" => FieldType::Text,
            "i8" | "i16" | "i32" | "i64" | "isize" => FieldType::Signed,
            "u8" | "u16" | "u32" | "u64" | "usize" => FieldType::Unsigned,
            "f32" | "f64" => FieldType::Float,
            "a boolean" => FieldType::Truth,
            _ => FieldType::Other,
        }
    }

    /// Why the cell is no value of this type, if it is not.
    pub fn check(self, cell: Cell) -> Result<(), Error> {
        match self {
            FieldType::Signed => cell.deserialize_i64(IgnoredAny).map(drop),
            FieldType::Unsigned => cell.deserialize_u64(IgnoredAny).map(drop),
            FieldType::Float => cell.deserialize_f64(IgnoredAny).map(drop),
            FieldType::Truth => cell.deserialize_bool(IgnoredAny).map(drop),
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Typed<'a>(pub Cell<'a>, pub FieldType);

macro_rules! as_the_cell {
    ($($method:ident($($argument:ident: $type:ty),*))+) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, Error> {
            self.0.$method($($argument,)* visitor)
        }
    )+};
}

type Name = &'static str;

impl<'de> Deserializer<'de> for Typed<'_> {
    type Error = Error;

    /// A cell that does not fit is passed on as text, and the field decides what comes of that.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let Typed(cell, field) = self;
        match field {
            FieldType::Other => cell.deserialize_any(visitor),
            FieldType::Text => visitor.visit_str(cell.text),
            FieldType::OptionalText if cell.reads_as_missing() => visitor.visit_none(),
            FieldType::OptionalText => visitor.visit_str(cell.text),
            _ if cell.is_missing() => visitor.visit_none(),
            FieldType::Signed if let Ok(number) = cell.integer("") => visitor.visit_i64(number),
            FieldType::Unsigned if let Ok(number) = cell.integer("") => visitor.visit_u64(number),
            FieldType::Float if let Ok(number) = cell.float() => visitor.visit_f64(number),
            FieldType::Truth if let Ok(truth) = cell.truth() => visitor.visit_bool(truth),
            FieldType::Unused => cell.deserialize_any(visitor),
            _ => visitor.visit_str(cell.text),
        }
    }

    as_the_cell! {
        deserialize_bool() deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128() deserialize_f32()
        deserialize_f64() deserialize_char() deserialize_str() deserialize_string() deserialize_bytes()
        deserialize_byte_buf() deserialize_option() deserialize_unit() deserialize_unit_struct(name: Name)
        deserialize_newtype_struct(name: Name) deserialize_seq() deserialize_tuple(length: usize)
        deserialize_tuple_struct(name: Name, length: usize) deserialize_map() deserialize_identifier()
        deserialize_struct(name: Name, fields: &'static [Name]) deserialize_enum(name: Name, variants: &'static [Name])
        deserialize_ignored_any()
    }
}
