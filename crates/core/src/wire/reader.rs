//! Reads what another process wrote. Each method is quick for the tag that it expects, and takes any other too.

use super::tag;
use crate::codec::{Error, MIGRATED};
use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer};
use serde::de::{self, DeserializeSeed, Visitor};

pub(super) struct Reader<'de> {
    rest: &'de [u8],
    names: Vec<&'de str>,
}

#[cold]
fn cut_short() -> Error {
    Error::new("the batch is cut short")
}

impl<'de> Reader<'de> {
    pub fn new(bytes: &'de [u8]) -> Reader<'de> {
        Reader { rest: bytes, names: Vec::new() }
    }

    pub fn finish(self) -> Result<(), Error> {
        if self.rest.is_empty() { Ok(()) } else { Err(Error::new("bytes are left after the batch")) }
    }

    #[inline(always)]
    pub fn raw<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or_else(cut_short)?;
        self.rest = rest;
        Ok(*bytes)
    }

    #[inline(always)]
    pub fn count(&mut self) -> Result<usize, Error> {
        Ok(u32::from_le_bytes(self.raw()?) as usize)
    }

    /// Takes the next tag if it is among the `range` tags from `first`, and returns which of them it is.
    #[inline(always)]
    fn take_tag(&mut self, first: u8, range: u8) -> Option<usize> {
        let (tag, rest) = self.rest.split_first().filter(|(tag, _)| tag.wrapping_sub(first) < range)?;
        self.rest = rest;
        Some(usize::from(tag - first))
    }

    #[inline]
    fn bytes(&mut self) -> Result<&'de [u8], Error> {
        let count = self.count()?;
        self.rest.split_off(..count).ok_or_else(cut_short)
    }

    #[inline]
    fn text(&mut self) -> Result<&'de str, Error> {
        str::from_utf8(self.bytes()?).map_err(Error::new)
    }

    /// Takes the next value if it is a name or other text.
    #[inline(always)]
    fn name(&mut self) -> Result<Option<&'de str>, Error> {
        match self.take_tag(tag::NAME, tag::SMALL) {
            Some(number) => self.names.get(number).copied().map(Some).ok_or_else(|| Error::new("a name is unknown")),
            None => self.spelled_name(),
        }
    }

    fn spelled_name(&mut self) -> Result<Option<&'de str>, Error> {
        if self.take_tag(tag::NEW_NAME, 1).is_some() {
            return self.text().inspect(|name| self.names.push(name)).map(Some);
        }
        self.take_tag(tag::TEXT, 1).map(|_| self.text()).transpose()
    }

    #[inline(always)]
    fn items<T>(
        &mut self,
        left: usize,
        visit: impl FnOnce(&mut Items<'_, 'de>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut items = Items { reader: self, left };
        let value = visit(&mut items)?;
        if items.left == 0 { Ok(value) } else { Err(Error::new("more items were sent than the type holds")) }
    }

    #[inline(never)]
    fn any<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value, Error> {
        if let Some(text) = self.name()? {
            return visitor.visit_borrowed_str(text);
        }
        match self.raw::<1>()?[0] {
            tag::UNIT => visitor.visit_unit(),
            tag::NONE => visitor.visit_none(),
            tag::SOME => visitor.visit_some(self),
            tag::BOOL => visitor.visit_bool(self.raw()? != [0]),
            tag::U8 => visitor.visit_u8(u8::from_le_bytes(self.raw()?)),
            tag::U16 => visitor.visit_u16(u16::from_le_bytes(self.raw()?)),
            tag::U32 => visitor.visit_u32(u32::from_le_bytes(self.raw()?)),
            tag::U64 => visitor.visit_u64(u64::from_le_bytes(self.raw()?)),
            tag::U128 => visitor.visit_u128(u128::from_le_bytes(self.raw()?)),
            tag::I8 => visitor.visit_i8(i8::from_le_bytes(self.raw()?)),
            tag::I16 => visitor.visit_i16(i16::from_le_bytes(self.raw()?)),
            tag::I32 => visitor.visit_i32(i32::from_le_bytes(self.raw()?)),
            tag::I64 => visitor.visit_i64(i64::from_le_bytes(self.raw()?)),
            tag::I128 => visitor.visit_i128(i128::from_le_bytes(self.raw()?)),
            tag::F32 => visitor.visit_f32(f32::from_le_bytes(self.raw()?)),
            tag::F64 => visitor.visit_f64(f64::from_le_bytes(self.raw()?)),
            tag::CHAR => visitor.visit_char(char::try_from(self.count()? as u32).map_err(Error::new)?),
            tag::BYTES => visitor.visit_borrowed_bytes(self.bytes()?),
            tag @ (tag::SEQ | tag::SHORT_SEQ..tag::SHORT_MAP) => {
                let count = if tag == tag::SEQ { self.count()? } else { usize::from(tag - tag::SHORT_SEQ) };
                self.items(count, |items| visitor.visit_seq(items))
            }
            tag @ (tag::MAP | tag::SHORT_MAP..) => {
                let count = if tag == tag::MAP { self.count()? } else { usize::from(tag - tag::SHORT_MAP) };
                self.items(count, |items| visitor.visit_map(items))
            }
            other => Err(Error::new(format_args!("the tag {other} is unknown"))),
        }
    }
}

/// `$read` gives the value that follows one of the `$range` tags from `$tag`.
macro_rules! expect {
    ($reader:ident, $visitor:ident, $number:ident:
        $($method:ident($($type:ty),*) $tag:ident $(+ $range:ident)? => $read:expr,)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, $(_: $type,)* $visitor: V) -> Result<V::Value, Error> {
            let $reader = self;
            match $reader.take_tag(tag::$tag, [$(tag::$range,)? 1][0]) {
                Some($number) => $read,
                None => $reader.any($visitor),
            }
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &mut Reader<'de> {
    type Error = Error;

    expect! { reader, visitor, _count:
        deserialize_unit() UNIT => visitor.visit_unit(),
        deserialize_bool() BOOL => visitor.visit_bool(reader.raw()? != [0]),
        deserialize_u8() U8 => visitor.visit_u8(u8::from_le_bytes(reader.raw()?)),
        deserialize_u16() U16 => visitor.visit_u16(u16::from_le_bytes(reader.raw()?)),
        deserialize_u32() U32 => visitor.visit_u32(u32::from_le_bytes(reader.raw()?)),
        deserialize_u64() U64 => visitor.visit_u64(u64::from_le_bytes(reader.raw()?)),
        deserialize_i32() I32 => visitor.visit_i32(i32::from_le_bytes(reader.raw()?)),
        deserialize_i64() I64 => visitor.visit_i64(i64::from_le_bytes(reader.raw()?)),
        deserialize_f32() F32 => visitor.visit_f32(f32::from_le_bytes(reader.raw()?)),
        deserialize_f64() F64 => visitor.visit_f64(f64::from_le_bytes(reader.raw()?)),
        deserialize_str() TEXT => visitor.visit_borrowed_str(reader.text()?),
        deserialize_string() TEXT => visitor.visit_borrowed_str(reader.text()?),
        deserialize_tuple(usize) SHORT_SEQ + SMALL => reader.items(_count, |items| visitor.visit_seq(items)),
        deserialize_struct(&str, &[&str]) SHORT_MAP + SMALL => reader.items(_count, |items| visitor.visit_map(items)),
    }

    serde::forward_to_deserialize_any! { i8 i16 i128 u128 char bytes byte_buf unit_struct seq map }

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.any(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::new("`Serialize` writes a field that `Deserialize` does not read, so its value would be lost"))
    }

    #[inline(always)]
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.name()? {
            Some(name) => visitor.visit_borrowed_str(name),
            None => self.any(visitor),
        }
    }

    /// A `serialize_with` may have written the value of an option bare.
    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.take_tag(tag::NONE, 2) == Some(0) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    #[inline(always)]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    #[inline]
    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        name: &str,
        count: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        if name == MIGRATED { visitor.visit_newtype_struct(self) } else { self.deserialize_tuple(count, visitor) }
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        if self.take_tag(tag::SHORT_MAP + 1, 1).is_some() {
            return self.items(1, |entry| visitor.visit_enum(MapAccessDeserializer::new(entry)));
        }
        match self.name()? {
            Some(variant) => visitor.visit_enum(BorrowedStrDeserializer::new(variant)),
            None => self.any(visitor),
        }
    }
}

/// The elements of a sequence or the entries of a map.
struct Items<'r, 'de> {
    reader: &'r mut Reader<'de>,
    left: usize,
}

impl<'de> de::SeqAccess<'de> for Items<'_, 'de> {
    type Error = Error;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        seed.deserialize(&mut *self.reader).map(Some)
    }

    /// Each item takes a byte at least.
    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.left.min(self.reader.rest.len()))
    }
}

impl<'de> de::MapAccess<'de> for Items<'_, 'de> {
    type Error = Error;

    #[inline(always)]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    #[inline(always)]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(&mut *self.reader)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        de::SeqAccess::size_hint(self)
    }
}
