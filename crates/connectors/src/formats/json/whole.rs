//! Lets an integer field take a whole number that is written with a point or an exponent, such as `3.0` or `1e5`.

use serde::de::{DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess, Visitor};
use serde_json::Value;
use std::fmt;

/// From here on, an `f64` may be a rounded form of what was written.
const FIRST_INEXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// Wraps a deserializer, and in turn each of serde's helpers that leads to a nested value.
#[derive(Clone, Copy)]
pub struct WholeNumbers<T>(pub T);

fn is_exact_integer(number: f64) -> bool {
    number.fract() == 0.0 && number.abs() < FIRST_INEXACT
}

/// The record with the whole number that `error` is about written as an integer, if it is about one.
///
/// serde stores the fields under `flatten` or a tag before it knows their types, where [`WholeNumbers`] cannot reach.
#[cold]
pub fn respelled(json: &str, error: &serde_json::Error) -> Option<String> {
    let message = error.to_string();
    let (number, _) = message.strip_prefix("invalid type: floating point `")?.split_once('`')?;
    let number = number.parse().ok().filter(|&number| is_exact_integer(number))?;
    let mut record = serde_json::from_str(json).ok()?;
    respell(&mut record, number).then(|| record.to_string())
}

/// Returns whether the number was found.
fn respell(value: &mut Value, number: f64) -> bool {
    let in_any = |is_found, value| respell(value, number) | is_found;
    match value {
        Value::Number(found) if found.is_f64() && found.as_f64() == Some(number) => {
            *found = (number as i64).into();
            true
        }
        Value::Array(items) => items.iter_mut().fold(false, in_any),
        Value::Object(members) => members.values_mut().fold(false, in_any),
        _ => false,
    }
}

/// The visitor of an integer.
struct Integer<V>(V);

impl<'de, V: Visitor<'de>> Visitor<'de> for Integer<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.expecting(f)
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<V::Value, E> {
        self.0.visit_i64(number)
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<V::Value, E> {
        self.0.visit_u64(number)
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<V::Value, E> {
        if !is_exact_integer(number) {
            self.0.visit_f64(number)
        } else if number < 0.0 {
            self.0.visit_i64(number as i64)
        } else {
            self.0.visit_u64(number as u64)
        }
    }
}

macro_rules! requests {
    ($wrapper:path: $($method:ident($($argument:ident: $type:ty),*))+) => {$(
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, Self::Error> {
            self.0.$method($($argument,)* $wrapper(visitor))
        }
    )+};
}

type Name = &'static str;

impl<'de, D: Deserializer<'de>> Deserializer<'de> for WholeNumbers<D> {
    type Error = D::Error;

    requests!(Integer: deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64());
    requests!(Integer: deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64());
    requests! {
        std::convert::identity: deserialize_bool() deserialize_i128() deserialize_u128() deserialize_f32()
        deserialize_f64() deserialize_char() deserialize_str() deserialize_string() deserialize_unit()
        deserialize_unit_struct(name: Name) deserialize_identifier() deserialize_ignored_any() deserialize_bytes()
        deserialize_byte_buf()
    }
    requests! {
        WholeNumbers: deserialize_any() deserialize_option() deserialize_newtype_struct(name: Name) deserialize_seq()
        deserialize_tuple(length: usize) deserialize_tuple_struct(name: Name, length: usize) deserialize_map()
        deserialize_struct(name: Name, fields: &'static [Name]) deserialize_enum(name: Name, variants: &'static [Name])
    }
}

macro_rules! scalars {
    ($($method:ident($($value:ident: $type:ty)?))+) => {$(
        fn $method<E: Error>(self, $($value: $type)?) -> Result<V::Value, E> {
            self.0.$method($($value)?)
        }
    )+};
}

macro_rules! nested {
    ($($method:ident($trait:ident))+) => {$(
        fn $method<A: $trait<'de>>(self, inner: A) -> Result<V::Value, A::Error> {
            self.0.$method(WholeNumbers(inner))
        }
    )+};
}

// These are all the calls that serde_json makes.
impl<'de, V: Visitor<'de>> Visitor<'de> for WholeNumbers<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.expecting(f)
    }

    scalars! {
        visit_bool(value: bool) visit_i64(value: i64) visit_u64(value: u64) visit_i128(value: i128)
        visit_u128(value: u128) visit_f64(value: f64) visit_str(value: &str) visit_borrowed_str(value: &'de str)
        visit_string(value: String) visit_none() visit_unit()
    }
    nested!(visit_some(Deserializer) visit_newtype_struct(Deserializer));
    nested!(visit_seq(SeqAccess) visit_map(MapAccess) visit_enum(EnumAccess));
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for WholeNumbers<S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        self.0.deserialize(WholeNumbers(deserializer))
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for WholeNumbers<A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        self.0.next_element_seed(WholeNumbers(seed))
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for WholeNumbers<A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        self.0.next_key_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.0.next_value_seed(WholeNumbers(seed))
    }
}

impl<'de, A: EnumAccess<'de>> EnumAccess<'de> for WholeNumbers<A> {
    type Error = A::Error;
    type Variant = WholeNumbers<A::Variant>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self::Variant), A::Error> {
        self.0.variant_seed(seed).map(|(name, variant)| (name, WholeNumbers(variant)))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for WholeNumbers<A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.0.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.0.newtype_variant_seed(WholeNumbers(seed))
    }

    requests!(WholeNumbers: tuple_variant(length: usize) struct_variant(fields: &'static [Name]));
}
