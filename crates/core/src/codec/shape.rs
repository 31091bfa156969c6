//! Describes a type by what its `Deserialize` asks for. Stored checkpoints depend on these descriptions.

use super::error::Error;
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Visitor};

/// Where the description of a recursive type ends.
const DEEPEST: usize = 6;

/// Describes the serialized form of `T`, such as `{user: string, day: u32}`. The names of Rust types play no part.
///
/// An enum is just `enum`, so that it may gain variants. The description ends in `..` at a part that validates its
/// input, such as a UUID. What it leaves out is still checked, value by value, in a restore.
pub fn shape_of<T: DeserializeOwned>() -> String {
    let mut tracer = Tracer { text: String::new(), depth: 0 };
    if T::deserialize(&mut tracer).is_err() {
        tracer.text += "..";
    }
    tracer.text
}

/// Makes up a value for whatever is asked, and notes what that was.
struct Tracer {
    text: String,
    depth: usize,
}

impl Tracer {
    fn enclose<T>(&mut self, ends: [&str; 2], trace: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        if self.depth > 4 * DEEPEST {
            return Err(Error::too_deep());
        }
        self.text += ends[0];
        self.depth += 1;
        let value = trace(self)?;
        self.depth -= 1;
        self.text += ends[1];
        Ok(value)
    }

    fn parts(&mut self, count: usize, names: &'static [&'static str]) -> Parts<'_> {
        Parts { tracer: self, names, next: 0, count }
    }

    fn sample_size(&self) -> usize {
        usize::from(self.depth <= DEEPEST)
    }
}

macro_rules! leaves {
    ($($method:ident: $text:literal => $visit:ident($($value:expr)?),)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.text += $text;
            visitor.$visit($($value)?)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &mut Tracer {
    type Error = Error;

    leaves! {
        deserialize_any: "any" => visit_u64(1),
        deserialize_ignored_any: "any" => visit_unit(),
        deserialize_bool: "bool" => visit_bool(true),
        deserialize_u8: "u8" => visit_u8(1),
        deserialize_u16: "u16" => visit_u16(1),
        deserialize_u32: "u32" => visit_u32(1),
        deserialize_u64: "u64" => visit_u64(1),
        deserialize_u128: "u128" => visit_u128(1),
        deserialize_i8: "i8" => visit_i8(1),
        deserialize_i16: "i16" => visit_i16(1),
        deserialize_i32: "i32" => visit_i32(1),
        deserialize_i64: "i64" => visit_i64(1),
        deserialize_i128: "i128" => visit_i128(1),
        deserialize_f32: "f32" => visit_f32(1.0),
        deserialize_f64: "f64" => visit_f64(1.0),
        deserialize_char: "char" => visit_char('1'),
        deserialize_str: "string" => visit_str("1"),
        deserialize_string: "string" => visit_str("1"),
        deserialize_identifier: "string" => visit_str("1"),
        deserialize_bytes: "bytes" => visit_bytes(b"1"),
        deserialize_byte_buf: "bytes" => visit_bytes(b"1"),
        deserialize_unit: "()" => visit_unit(),
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.enclose(["option<", ">"], |tracer| match tracer.sample_size() {
            0 => visitor.visit_none(),
            _ => visitor.visit_some(tracer),
        })
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.enclose(["[", "]"], |tracer| visitor.visit_seq(tracer.parts(tracer.sample_size(), &[])))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.enclose(["map<", ">"], |tracer| visitor.visit_map(tracer.parts(2 * tracer.sample_size(), &[])))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Error> {
        self.enclose(["(", ")"], |tracer| visitor.visit_seq(tracer.parts(length, &[])))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, length: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_struct<V>(self, _: &str, fields: &'static [&'static str], visitor: V) -> Result<V::Value, Error>
    where
        V: Visitor<'de>,
    {
        self.enclose(["{", "}"], |tracer| visitor.visit_seq(tracer.parts(fields.len(), fields)))
    }

    fn deserialize_enum<V>(self, _: &str, variants: &'static [&'static str], visitor: V) -> Result<V::Value, Error>
    where
        V: Visitor<'de>,
    {
        self.text += "enum";
        let mut unheard = Tracer { text: String::new(), depth: self.depth };
        unheard.enclose(["", ""], |tracer| visitor.visit_enum(tracer.parts(1, variants)))
    }
}

struct Parts<'t> {
    tracer: &'t mut Tracer,
    names: &'static [&'static str],
    next: usize,
    count: usize,
}

impl<'de> de::SeqAccess<'de> for Parts<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        if self.next == self.count {
            return Ok(None);
        }
        self.tracer.text += if self.next > 0 { ", " } else { "" };
        self.tracer.text.extend(self.names.get(self.next).into_iter().flat_map(|name| [*name, ": "]));
        self.next += 1;
        seed.deserialize(&mut *self.tracer).map(Some)
    }
}

impl<'de> de::MapAccess<'de> for Parts<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.next_key_seed(seed)?.ok_or_else(|| Error::new("a value was asked for with no key"))
    }
}

impl<'de, 't> de::EnumAccess<'de> for Parts<'t> {
    type Error = Error;
    type Variant = &'t mut Tracer;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, &'t mut Tracer), Error> {
        let first = StrDeserializer::<Error>::new(self.names.first().unwrap_or(&""));
        Ok((seed.deserialize(first)?, self.tracer))
    }
}

impl<'de> de::VariantAccess<'de> for &mut Tracer {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(self.parts(length, &[]))
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: &'static [&'static str], visitor: V) -> Result<V::Value, Error> {
        self.tuple_variant(fields.len(), visitor)
    }
}
