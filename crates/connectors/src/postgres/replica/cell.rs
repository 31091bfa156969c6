//! Reads one value from the text form that the server gives it.

use crate::postgres::row::excerpt;
use serde::de::value::SeqDeserializer;
use serde::de::{self, Deserializer, IntoDeserializer, Visitor};
use serde_json::Error;
use std::fmt::Display;
use std::str::FromStr;
use tokio_postgres::types::{Kind, Type};

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub column: &'a str,
    /// That of the column's type.
    pub oid: u32,
    pub text: Option<&'a str>,
}

impl<'a> Cell<'a> {
    fn is(self, kinds: &[Type]) -> bool {
        kinds.iter().any(|kind| kind.oid() == self.oid)
    }

    /// Runs `read` on the text, and names the column in its error.
    fn reading<T>(self, read: impl FnOnce(&'a str) -> Result<T, Error>) -> Result<T, Error> {
        let Some(text) = self.text else {
            return Err(de::Error::custom(format_args!("`{}` is NULL, which needs an `Option`", self.column)));
        };
        read(text).map_err(|error| de::Error::custom(format_args!("`{}` is {:?}: {error}", self.column, excerpt(text))))
    }

    fn read_any<'de, V: Visitor<'de>>(self, text: &str, visitor: V) -> Result<V::Value, Error> {
        let kind = Type::from_oid(self.oid).unwrap_or(Type::TEXT);
        if let Kind::Array(element) = kind.kind() {
            let items = items_of(text).ok_or_else(|| de::Error::custom("only arrays of one dimension are read"))?;
            let cells = items.iter().map(|item| Cell { oid: element.oid(), text: item.as_deref(), ..self });
            return SeqDeserializer::new(cells).deserialize_any(visitor);
        }
        match kind {
            Type::BOOL => visitor.visit_bool(text == "t"),
            Type::INT2 | Type::INT4 | Type::INT8 | Type::OID => visitor.visit_i64(parse(text)?),
            Type::FLOAT4 | Type::FLOAT8 => visitor.visit_f64(parse(text)?),
            Type::JSON | Type::JSONB => parse::<serde_json::Value>(text)?.deserialize_any(visitor),
            Type::BYTEA => SeqDeserializer::new(bytes_of(text)?.into_iter()).deserialize_any(visitor),
            _ => self.read_text(text, visitor),
        }
    }

    fn read_text<'de, V: Visitor<'de>>(self, text: &str, visitor: V) -> Result<V::Value, Error> {
        if !self.is(&[Type::TIMESTAMP, Type::TIMESTAMPTZ]) {
            return visitor.visit_str(text);
        }
        let iso = text.replacen(' ', "T", 1);
        visitor.visit_string(iso.strip_suffix("+00").map_or(iso.clone(), |local| format!("{local}Z")))
    }
}

fn parse<T: FromStr<Err: Display>>(text: &str) -> Result<T, Error> {
    text.parse().map_err(de::Error::custom)
}

fn bytes_of(text: &str) -> Result<Vec<u8>, Error> {
    let byte = |at| u8::from_str_radix(text.get(at..at + 2).unwrap_or_default(), 16).map_err(de::Error::custom);
    (2..text.len()).step_by(2).map(byte).collect()
}

/// The items of a literal such as `{1,NULL,"a \"b\""}`.
fn items_of(text: &str) -> Option<Vec<Option<String>>> {
    let mut letters = text.strip_prefix('{')?.strip_suffix('}')?.chars().peekable();
    let mut items = Vec::new();
    while letters.peek().is_some() {
        let (is_quoted, mut item) = (letters.next_if_eq(&'"').is_some(), String::new());
        while let Some(letter) = letters.next_if(|&letter| letter != if is_quoted { '"' } else { ',' }) {
            item.push(if letter == '\\' { letters.next()? } else { letter });
        }
        letters.nth(usize::from(is_quoted));
        if !is_quoted && item.starts_with('{') {
            return None;
        }
        items.push((is_quoted || item != "NULL").then_some(item));
    }
    Some(items)
}

macro_rules! parsed {
    ($($method:ident $visit:ident)+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.reading(|text| visitor.$visit(parse(text)?))
        }
    )+};
}

impl<'de> Deserializer<'de> for Cell<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.text.is_none() {
            return visitor.visit_unit::<Error>().or_else(|error| self.reading(|_| Err(error)));
        }
        self.reading(|text| self.read_any(text, visitor))
    }

    parsed! {
        deserialize_i8 visit_i8 deserialize_i16 visit_i16 deserialize_i32 visit_i32 deserialize_i64 visit_i64
        deserialize_u8 visit_u8 deserialize_u16 visit_u16 deserialize_u32 visit_u32 deserialize_u64 visit_u64
        deserialize_i128 visit_i128 deserialize_u128 visit_u128 deserialize_f32 visit_f32 deserialize_f64 visit_f64
    }

    /// The sink writes text as a JSON string, so one is read back as its text.
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.reading(|text| match self.is(&[Type::JSON, Type::JSONB]).then(|| serde_json::from_str(text)) {
            Some(Ok(inner)) => visitor.visit_string(inner),
            _ => self.read_text(text, visitor),
        })
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.text.is_some() { visitor.visit_some(self) } else { visitor.visit_none() }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.reading(|text| match self.is(&[Type::JSON, Type::JSONB]) {
            true => parse::<serde_json::Value>(text)?.deserialize_enum(name, variants, visitor),
            false => visitor.visit_enum(text.into_deserializer()),
        })
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool char bytes byte_buf unit unit_struct seq tuple tuple_struct map struct identifier
    }
}

impl IntoDeserializer<'_, Error> for Cell<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
