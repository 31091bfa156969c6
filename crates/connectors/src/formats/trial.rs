//! Offers made-up records to a record's type, and sees all errors that it makes, also those that it drops.
//!
//! serde drops the error of an `Option` under `flatten`. Making the error is the only trace that it leaves.

#![cfg_attr(not(feature = "files"), expect(dead_code, reason = "only CSV asks all that a trial can tell"))]

use super::shortened;
use serde::de::value::{BytesDeserializer, StrDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Expected, MapAccess, Unexpected, Visitor};
use std::cell::RefCell;
use std::fmt;

/// Bytes that are not even text, so that no field takes them.
const MARKER: &[u8] = &[0xFF];

thread_local! {
    /// The errors of the trial that is under way.
    static ERRORS: RefCell<Vec<Refusal>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The marker has reached a field, which expected this.
    Marker(String),
    MissingField(&'static str),
    RepeatedField(&'static str),
    Other(String),
}

impl Refusal {
    /// The warning for an error that an `Option` under `flatten` has dropped.
    pub fn as_dropped(&self) -> String {
        let advice = "to refuse such a record, flatten the struct itself, and make its fields optional";
        format!("an `Option` under `flatten` is `None`, since {}; {advice}", shortened(&self.to_string(), 200))
    }

    fn noted(self) -> Refusal {
        ERRORS.with_borrow_mut(|errors| errors.push(self.clone()));
        self
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Refusal::Marker(expected) => write!(f, "expected {expected}"),
            Refusal::MissingField(name) => write!(f, "`{name}` is missing"),
            Refusal::RepeatedField(name) => write!(f, "`{name}` is repeated"),
            Refusal::Other(cause) => f.write_str(cause),
        }
    }
}

impl std::error::Error for Refusal {}

impl de::Error for Refusal {
    fn custom<T: fmt::Display>(cause: T) -> Refusal {
        Refusal::Other(cause.to_string()).noted()
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Refusal {
        match found {
            Unexpected::Bytes(MARKER) => Refusal::Marker(expected.to_string()).noted(),
            _ => Refusal::custom(format_args!("{found} is not {expected}")),
        }
    }

    fn invalid_value(found: Unexpected, expected: &dyn Expected) -> Refusal {
        Refusal::invalid_type(found, expected)
    }

    fn unknown_variant(name: &str, _: &'static [&'static str]) -> Refusal {
        if name == String::from_utf8_lossy(MARKER) {
            Refusal::Marker("a variant".into()).noted()
        } else {
            Refusal::custom(format_args!("`{name}` is no variant"))
        }
    }

    fn missing_field(name: &'static str) -> Refusal {
        Refusal::MissingField(name).noted()
    }

    fn duplicate_field(name: &'static str) -> Refusal {
        Refusal::RepeatedField(name).noted()
    }
}

/// The value of one entry of a trial.
#[derive(Clone, Copy)]
pub enum Offer<D> {
    Value(D),
    Marker,
    /// Under `flatten`, it reaches only a field that is an `Option`.
    SomeMarker,
    Nothing,
}

pub struct Outcome {
    /// The error that the trial has ended in.
    pub failure: Option<Refusal>,
    pub errors: Vec<Refusal>,
    /// The type is a derived struct, and not a map.
    pub is_struct: bool,
}

impl Outcome {
    /// What each field that the marker has reached expected. An untagged enum has several.
    pub fn expectations(&self) -> Vec<&str> {
        let expected = self.errors.iter().filter_map(|error| match error {
            Refusal::Marker(expected) => Some(expected.as_str()),
            _ => None,
        });
        expected.collect()
    }
}

pub fn run<'de, T: DeserializeOwned, D: Deserializer<'de> + Copy>(entries: &[(&str, Offer<D>)]) -> Outcome {
    let mut entries = Entries { rest: entries, value: Offer::Nothing, is_struct: false };
    let failure = T::deserialize(&mut entries).err();
    Outcome { failure, errors: ERRORS.take(), is_struct: entries.is_struct }
}

struct Entries<'a, D> {
    rest: &'a [(&'a str, Offer<D>)],
    value: Offer<D>,
    is_struct: bool,
}

impl<'de, D: Deserializer<'de> + Copy> Deserializer<'de> for &mut Entries<'_, D> {
    type Error = Refusal;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_map(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct seq
        tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl<'de, D: Deserializer<'de> + Copy> MapAccess<'de> for Entries<'_, D> {
    type Error = Refusal;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Refusal> {
        self.is_struct = is_field_of_struct::<K::Value>();
        let Some(&(name, value)) = self.rest.split_off_first() else { return Ok(None) };
        self.value = value;
        seed.deserialize(StrDeserializer::new(name)).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Refusal> {
        match self.value {
            Offer::Value(value) => seed.deserialize(value).map_err(de::Error::custom),
            made_up => seed.deserialize(MadeUp(made_up)),
        }
    }
}

struct MadeUp<D>(Offer<D>);

impl<'de, D> Deserializer<'de> for MadeUp<D> {
    type Error = Refusal;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        match self.0 {
            Offer::Marker => visitor.visit_bytes(MARKER),
            _ => self.deserialize_option(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        match self.0 {
            Offer::Nothing => visitor.visit_none(),
            _ => visitor.visit_some(BytesDeserializer::new(MARKER)),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct seq
        newtype_struct tuple tuple_struct map struct enum identifier ignored_any
    }
}

fn is_field_of_struct<K>() -> bool {
    std::any::type_name::<K>().contains("::__Field")
}

/// Whether `T` is a derived struct that asks for a map, as only one with `flatten` does. It is given no value.
#[inline(never)]
pub fn has_flatten<T: DeserializeOwned>() -> bool {
    let mut probe = FlattenProbe(false);
    let _ = T::deserialize(&mut probe);
    probe.0
}

struct FlattenProbe(bool);

fn end_of_probe<T>() -> Result<T, de::value::Error> {
    Err(de::Error::custom("only the kind of the type was wanted"))
}

impl<'de> Deserializer<'de> for &mut FlattenProbe {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        end_of_probe()
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_map(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct seq
        tuple tuple_struct struct enum identifier ignored_any
    }
}

impl<'de> MapAccess<'de> for FlattenProbe {
    type Error = de::value::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, _: K) -> Result<Option<K::Value>, Self::Error> {
        self.0 = is_field_of_struct::<K::Value>();
        end_of_probe()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, _: V) -> Result<V::Value, Self::Error> {
        end_of_probe()
    }
}
