//! Finds the names of a struct's fields, and the number that a derived struct gives each, so that a name is matched once
//! and not for each record.
//!
//! serde's derive reads a key as a plain enum, from a name or from a number, and does nothing for an unknown key but
//! pass over its value. Nothing of the kind is assumed of any other type, which is shown every name.

use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer, U64Deserializer};
use std::mem::{discriminant, needs_drop};

/// What a name is to a derived struct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Field(u8);

impl Field {
    /// The struct has no such field, and does not mind.
    pub const IGNORED: Field = Field(u8::MAX);

    /// Gives the key `K` of this field.
    #[inline(always)]
    pub fn key<'de, K: Deserialize<'de>, E: serde::de::Error>(self) -> Result<K, E> {
        K::deserialize(U64Deserializer::new(self.0.into()))
    }
}

/// Gives the field of a name, or none if the struct refuses it. Equal functions give equal answers, so an answer can
/// be kept with the function that gave it.
pub(crate) type Resolver = fn(&str) -> Option<Field>;

/// The resolver of the keys of type `K`, if they are those of a derived struct. The compiler works this out.
#[inline(always)]
pub(crate) fn resolver_of<'de, K: Deserialize<'de>>() -> Option<Resolver> {
    let is_derived = size_of::<K>() <= 1 && !needs_drop::<K>() && std::any::type_name::<K>().ends_with("::__Field");
    is_derived.then_some(resolve::<K> as Resolver)
}

#[inline(never)]
fn resolve<'de, K: Deserialize<'de>>(name: &str) -> Option<Field> {
    let wanted = discriminant(&K::deserialize(StrDeserializer::<Error>::new(name)).ok()?);
    let is_it = |field: &Field| field.key::<K, Error>().is_ok_and(|key| discriminant(&key) == wanted);
    std::iter::once(Field::IGNORED).chain((0..u8::MAX).map(Field)).find(is_it)
}

/// A name without what spellings of it differ in.
#[cfg(feature = "files")]
pub(crate) fn plain_name(name: &str) -> String {
    String::from_iter(name.chars().filter(|c| !c.is_whitespace() && !"_-.\u{FEFF}".contains(*c))).to_lowercase()
}

/// The names of the fields of a struct, with their aliases. A map has none, and nor has a struct with `flatten`.
#[cfg(any(feature = "files", feature = "postgres"))]
pub(crate) fn names_of<T: serde::de::DeserializeOwned>() -> Option<&'static [&'static str]> {
    use serde::de::{Deserializer, Error as _, Visitor};

    struct Probe<'a>(&'a mut Option<&'static [&'static str]>);

    impl<'de> Deserializer<'de> for Probe<'_> {
        type Error = Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
            Err(Error::custom("only the names were wanted"))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &str,
            fields: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Error> {
            *self.0 = Some(fields);
            self.deserialize_any(visitor)
        }

        fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
            visitor.visit_newtype_struct(self)
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct
            seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut fields = None;
    let _ = T::deserialize(Probe(&mut fields));
    fields
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde::de::{DeserializeSeed, MapAccess};

    /// Takes the resolver of the first key that it is asked for.
    struct Probe<'a>(&'a mut Option<Resolver>);

    impl<'de> MapAccess<'de> for Probe<'_> {
        type Error = Error;

        fn next_key<K: Deserialize<'de>>(&mut self) -> Result<Option<K>, Error> {
            *self.0 = resolver_of::<K>();
            Ok(None)
        }

        fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, _: K) -> Result<Option<K::Value>, Error> {
            Ok(None)
        }

        fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, _: V) -> Result<V::Value, Error> {
            Err(serde::de::Error::custom("there is no value"))
        }
    }

    fn fields<T: for<'de> Deserialize<'de>>(names: [&str; 3]) -> Option<[Option<Field>; 3]> {
        let mut resolver = None;
        let _ = T::deserialize(serde::de::value::MapAccessDeserializer::new(Probe(&mut resolver)));
        resolver.map(|resolve| names.map(resolve))
    }

    #[test]
    #[expect(dead_code, reason = "only the keys are read")]
    fn only_a_plain_derived_struct_has_numbered_fields() {
        #[derive(Deserialize)]
        struct Open {
            #[serde(alias = "first")]
            a: u8,
            b: u8,
        }

        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Closed {
            b: u8,
        }

        #[derive(Deserialize)]
        struct Flattened {
            #[serde(flatten)]
            open: Open,
        }

        let names = ["first", "b", "other"];
        assert_eq!(fields::<Open>(names), Some([Field(0), Field(1), Field::IGNORED].map(Some)));
        assert_eq!(fields::<Closed>(names), Some([None, Some(Field(0)), None]));
        assert_eq!(fields::<Flattened>(names), None);
        assert_eq!(fields::<std::collections::BTreeMap<String, u8>>(names), None);
    }
}
