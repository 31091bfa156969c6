//! Reads CBOR into serde's data model. No length in the input is trusted for an allocation.

use super::error::Error;
use super::{DEEPEST, MIGRATED, SOME_TAG, VERSION_TAGS};
use minicbor::Decoder;
use minicbor::data::{IanaTag, Type};
use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, DeserializeSeed, Visitor};
use std::collections::HashSet;

pub(super) struct Reader<'de> {
    cbor: Decoder<'de>,
    depth: u32,
    /// The last key of a map, while its value is being read, if it is text.
    field: Option<&'de str>,
    /// The fields whose values were read with no type in mind.
    buffered: Vec<&'de str>,
    is_migrating: bool,
    /// If it is set, one place of each sort of struct that lacks some of its fields is added.
    pub short_structs: Option<Vec<ShortStruct>>,
}

/// A saved struct with fewer entries than its type has names of fields.
pub(super) struct ShortStruct {
    pub position: usize,
    pub entries: u64,
    pub fields: &'static [&'static str],
}

/// The start of a value. Reading it is compiled once, and not for each type that a job stores.
enum Head<'de> {
    U64(u64),
    I64(i64),
    U128(u128),
    I128(i128),
    Bool(bool),
    F32(f32),
    F64(f64),
    Text(&'de str),
    Bytes(&'de [u8]),
    Unit,
    None,
    Some,
    /// With the number of items, unless a break ends them.
    Array(Option<u64>),
    Map(Option<u64>),
}

impl<'de> Reader<'de> {
    #[inline]
    pub fn new(bytes: &'de [u8]) -> Reader<'de> {
        Reader {
            cbor: Decoder::new(bytes),
            depth: 0,
            field: None,
            buffered: Vec::new(),
            is_migrating: false,
            short_structs: None,
        }
    }

    /// Returns the fields that serde may have dropped unseen.
    #[inline]
    pub fn finish(self) -> Result<Vec<&'de str>, Error> {
        if self.bytes_left() > 0 { Err(Error::new("bytes are left after the value")) } else { Ok(self.buffered) }
    }

    #[inline]
    fn bytes_left(&self) -> usize {
        self.cbor.input().len() - self.cbor.position()
    }

    #[inline]
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        if self.depth == DEEPEST {
            return Err(Error::too_deep());
        }
        self.depth += 1;
        let value = read(self);
        self.depth -= 1;
        value
    }

    fn peek_tag(&self) -> Result<Option<u64>, Error> {
        Ok(if self.cbor.datatype()? == Type::Tag { Some(self.cbor.clone().tag()?.as_u64()) } else { None })
    }

    /// Shows the visitor whatever comes next. It refuses what its type cannot hold.
    fn next<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value, Error> {
        match self.head()? {
            Head::U64(number) => visitor.visit_u64(number),
            Head::I64(number) => visitor.visit_i64(number),
            Head::U128(number) => visitor.visit_u128(number),
            Head::I128(number) => visitor.visit_i128(number),
            Head::Bool(value) => visitor.visit_bool(value),
            Head::F32(number) => visitor.visit_f32(number),
            Head::F64(number) => visitor.visit_f64(number),
            Head::Text(text) => visitor.visit_borrowed_str(text),
            Head::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            Head::Unit => visitor.visit_unit(),
            Head::None => visitor.visit_none(),
            Head::Some => self.nested(|reader| visitor.visit_some(reader)),
            head @ (Head::Array(left) | Head::Map(left)) => {
                let mut items = Items { left, reader: self };
                let is_map = matches!(head, Head::Map(_));
                let value = if is_map { visitor.visit_map(&mut items) } else { visitor.visit_seq(&mut items) }?;
                items.close()?;
                Ok(value)
            }
        }
    }

    fn head(&mut self) -> Result<Head<'de>, Error> {
        Ok(match self.cbor.datatype()? {
            Type::U8 | Type::U16 | Type::U32 | Type::U64 => Head::U64(self.cbor.u64()?),
            Type::I8 | Type::I16 | Type::I32 | Type::I64 => Head::I64(self.cbor.i64()?),
            Type::Int => Head::I128(self.cbor.i128()?),
            Type::Bool => Head::Bool(self.cbor.bool()?),
            Type::F32 => Head::F32(self.cbor.f32()?),
            Type::F64 => Head::F64(self.cbor.f64()?),
            Type::String => Head::Text(self.cbor.str()?),
            Type::Bytes => Head::Bytes(self.cbor.bytes()?),
            Type::Null => self.cbor.null().map(|()| Head::None)?,
            Type::Undefined => self.cbor.undefined().map(|()| Head::Unit)?,
            Type::Array | Type::ArrayIndef => Head::Array(self.cbor.array()?),
            Type::Map | Type::MapIndef => Head::Map(self.cbor.map()?),
            Type::Tag => self.tagged()?,
            other => return Err(Error::new(format_args!("unexpected CBOR item {other}"))),
        })
    }

    fn tagged(&mut self) -> Result<Head<'de>, Error> {
        match self.cbor.clone().tag()? {
            tag if tag == IanaTag::PosBignum.tag() => Ok(Head::U128(self.cbor.u128()?)),
            tag if tag == IanaTag::NegBignum.tag() => Ok(Head::I128(self.cbor.i128()?)),
            tag if tag.as_u64() == SOME_TAG => Ok(self.cbor.tag().map(|_| Head::Some)?),
            tag => Err(match version_of(tag.as_u64()) {
                Some(version) => Error::new(format_args!(
                    "the value was saved as version {version} of a `Migrated` type, which this type is not"
                )),
                None => Error::new(format_args!("unexpected CBOR tag {tag}")),
            }),
        }
    }

    /// Reads the start of an option. A value that was saved before its field became optional is `Some`.
    fn is_some(&mut self) -> Result<bool, Error> {
        if self.cbor.datatype()? == Type::Null {
            return Ok(self.cbor.null().map(|()| false)?);
        }
        if self.peek_tag()? == Some(SOME_TAG) {
            self.cbor.tag()?;
        }
        Ok(true)
    }

    /// Serde would round any number to fit a float.
    fn require_exact(&self, is_f32: bool) -> Result<(), Error> {
        let is_exact = |wide: f64| !is_f32 || wide.is_nan() || f64::from(wide as f32) == wide;
        let fits = match self.cbor.datatype()? {
            Type::F32 => true,
            Type::F64 => is_exact(self.cbor.clone().f64()?),
            _ => self.cbor.clone().i128().map_or(true, |whole| whole as f64 as i128 == whole && is_exact(whole as f64)),
        };
        if fits { Ok(()) } else { Err(Error::new("the saved number does not fit the float exactly")) }
    }

    /// A struct would also take an array, matching fields by their order.
    #[inline]
    fn fields<V: Visitor<'de>>(&mut self, fields: &'static [&'static str], visitor: V) -> Result<V::Value, Error> {
        if self.short_structs.is_some() {
            self.note_if_short(fields);
        }
        if matches!(self.cbor.datatype()?, Type::Array | Type::ArrayIndef) {
            return Err(de::Error::invalid_type(de::Unexpected::Seq, &visitor));
        }
        self.next(visitor)
    }

    #[cold]
    fn note_if_short(&mut self, fields: &'static [&'static str]) {
        if let Some(found) = &mut self.short_structs
            && let Ok(Some(entries)) = self.cbor.clone().map()
            && entries < fields.len() as u64
            && !found.iter().any(|other| std::ptr::eq(other.fields, fields) && other.entries == entries)
        {
            found.push(ShortStruct { position: self.cbor.position(), entries, fields });
        }
    }
}

fn version_of(tag: u64) -> Option<u8> {
    u8::try_from(tag.checked_sub(VERSION_TAGS)?).ok()
}

/// Every string in an encoded value.
pub(super) fn texts(bytes: &[u8]) -> Result<HashSet<&str>, Error> {
    let (mut cbor, mut texts) = (Decoder::new(bytes), HashSet::new());
    while cbor.position() < bytes.len() {
        match cbor.datatype()? {
            Type::String => drop(texts.insert(cbor.str()?)),
            Type::Array | Type::ArrayIndef => drop(cbor.array()?),
            Type::Map | Type::MapIndef => drop(cbor.map()?),
            Type::Tag => drop(cbor.tag()?),
            Type::Break => cbor.set_position(cbor.position() + 1),
            _ => cbor.skip()?,
        }
    }
    Ok(texts)
}

macro_rules! as_it_comes {
    ($($method:ident($($argument:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $(_: $argument,)* visitor: V) -> Result<V::Value, Error> {
            self.next(visitor)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &mut Reader<'de> {
    type Error = Error;

    as_it_comes! {
        deserialize_bool() deserialize_char() deserialize_str() deserialize_string() deserialize_identifier()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_bytes() deserialize_byte_buf() deserialize_seq() deserialize_map() deserialize_tuple(usize)
        deserialize_unit() deserialize_unit_struct(&'static str)
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.buffered.extend(self.field.take().filter(|_| !self.is_migrating));
        self.next(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::new("this saved field is not in the type, so its value would be lost"))
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.require_exact(true).and_then(|()| self.next(visitor))
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.require_exact(false).and_then(|()| self.next(visitor))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_some()? { self.nested(|reader| visitor.visit_some(reader)) } else { visitor.visit_none() }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    /// `Migrated` gives its version as the length. It is shown a newtype for that version, and `Some` for an older one.
    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        name: &str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        if name != MIGRATED {
            return self.next(visitor);
        }
        match self.peek_tag()?.and_then(version_of).map(usize::from) {
            Some(saved) if saved == length => {
                self.cbor.tag()?;
                self.nested(|reader| visitor.visit_newtype_struct(reader))
            }
            Some(saved) if saved > length => Err(Error::new(format_args!(
                "the value was saved as version {saved}, and this type is version {length}"
            ))),
            _ => {
                let was_migrating = std::mem::replace(&mut self.is_migrating, true);
                let value = visitor.visit_some(&mut *self);
                self.is_migrating = was_migrating;
                value
            }
        }
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.fields(fields, visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        match self.cbor.datatype()? {
            Type::String => visitor.visit_enum(BorrowedStrDeserializer::new(self.cbor.str()?)),
            Type::Map if self.cbor.clone().map()? == Some(1) => {
                self.cbor.map()?;
                self.nested(|reader| visitor.visit_enum(reader))
            }
            _ => self.next(visitor),
        }
    }
}

impl<'de> de::EnumAccess<'de> for &mut Reader<'de> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        Ok((seed.deserialize(&mut *self)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for &mut Reader<'de> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Err(Error::new("a variant was saved with fields, and now has none"))
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.next(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: &'static [&'static str], visitor: V) -> Result<V::Value, Error> {
        self.fields(fields, visitor)
    }
}

/// The elements of an array or the entries of a map.
struct Items<'r, 'de> {
    reader: &'r mut Reader<'de>,
    /// None if a break ends them.
    left: Option<u64>,
}

impl Items<'_, '_> {
    fn has_next(&mut self) -> Result<bool, Error> {
        let cbor = &mut self.reader.cbor;
        match &mut self.left {
            Some(0) => return Ok(false),
            Some(left) => *left -= 1,
            None if cbor.datatype()? == Type::Break => {
                cbor.set_position(cbor.position() + 1);
                self.left = Some(0);
                return Ok(false);
            }
            None => {}
        }
        Ok(true)
    }

    fn close(mut self) -> Result<(), Error> {
        if self.has_next()? { Err(Error::new("more items were saved than the type holds")) } else { Ok(()) }
    }

    /// Each item takes a byte at least.
    fn most_left(&self) -> Option<usize> {
        self.left.map(|left| left.min(self.reader.bytes_left() as u64) as usize)
    }
}

impl<'de> de::SeqAccess<'de> for Items<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        if self.has_next()? { self.reader.nested(|reader| seed.deserialize(reader)).map(Some) } else { Ok(None) }
    }

    fn size_hint(&self) -> Option<usize> {
        self.most_left()
    }
}

impl<'de> de::MapAccess<'de> for Items<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        if !self.has_next()? {
            return Ok(None);
        }
        self.reader.field = None;
        let mut peek = self.reader.cbor.clone();
        let name = if peek.datatype()? == Type::String { Some(peek.str()?) } else { None };
        let key = self.reader.nested(|reader| seed.deserialize(reader))?;
        self.reader.field = name;
        Ok(Some(key))
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let name = self.reader.field;
        let value = self.reader.nested(|reader| seed.deserialize(reader));
        self.reader.field = None;
        value.map_err(|error| name.into_iter().fold(error, Error::in_field))
    }

    fn size_hint(&self) -> Option<usize> {
        self.most_left()
    }
}
