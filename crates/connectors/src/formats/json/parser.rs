//! The fast path for reading JSON: a serde `Deserializer` for a value on one line.
//!
//! It makes the same calls to a visitor as serde_json would within [`WholeNumbers`], or gives up. Every error gives up, even one that the
//! record's type catches, so all that is reported or recovered from comes from serde_json.

use super::keys::{Key, Keys, Member, Place, Slot};
use super::syntax::{self, after_blanks, after_word, byte_at};
use super::whole::WholeNumbers;
use crate::formats::digits::number_at;
use crate::formats::fields::{Field, Resolver, resolver_of};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, Error as _, Visitor};
use serde_json::de::StrRead;
use serde_json::{Error, Result};

/// What is kept from one record to the next.
#[derive(Default)]
pub struct Memory {
    keys: Keys,
    unescaped: String,
}

/// The value that `text` starts with, and where it ends.
#[inline(always)]
pub fn parse<'de, T: Deserialize<'de>>(text: &'de str, max_depth: usize, memory: &mut Memory) -> Option<(T, usize)> {
    let mut parser = Parser { text, at: 0, depth_left: max_depth, last_key: Slot::START, memory };
    let value = T::deserialize(&mut parser).ok()?;
    (!parser.text.is_empty()).then_some((value, parser.at))
}

struct Parser<'de, 'a> {
    /// Empty once it has given up.
    text: &'de str,
    at: usize,
    depth_left: usize,
    last_key: Slot,
    memory: &'a mut Memory,
}

#[cold]
fn unusual() -> Error {
    Error::custom("this is left to serde_json")
}

impl<'de> Parser<'de, '_> {
    #[inline(always)]
    fn bytes(&self) -> &'de [u8] {
        self.text.as_bytes()
    }

    /// Gives up if there is an error.
    #[inline(always)]
    fn watch<T>(&mut self, result: Result<T>) -> Result<T> {
        if result.is_err() {
            std::hint::cold_path();
            self.text = "";
        }
        result
    }

    /// Gives up if nothing was found.
    #[inline(always)]
    fn require<T>(&mut self, found: Option<T>) -> Result<T> {
        self.watch(found.ok_or_else(unusual))
    }

    /// Moves to the next byte that is not blank, and gives it.
    #[inline(always)]
    fn peek(&mut self) -> u8 {
        let byte = byte_at(self.bytes(), self.at);
        if byte > b' ' { byte } else { self.peek_after_blanks() }
    }

    #[cold]
    #[inline(never)]
    fn peek_after_blanks(&mut self) -> u8 {
        self.at = after_blanks(self.bytes(), self.at);
        byte_at(self.bytes(), self.at)
    }

    #[inline(always)]
    fn take(&mut self, byte: u8) -> Result<()> {
        if byte_at(self.bytes(), self.at) != byte {
            std::hint::cold_path();
            let is_there = self.peek_after_blanks() == byte;
            self.require(is_there.then_some(()))?;
        }
        self.at += 1;
        Ok(())
    }

    #[inline(always)]
    fn null(&mut self) -> Result<()> {
        self.peek();
        self.at = self.require(after_word(self.bytes(), self.at, b"null"))?;
        Ok(())
    }

    /// Reads what is between two brackets.
    #[inline(always)]
    fn within<T>(&mut self, brackets: &[u8; 2], read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.take(brackets[0])?;
        self.depth_left = self.require(self.depth_left.checked_sub(1))?;
        let value = read(self);
        let value = self.watch(value)?;
        self.depth_left += 1;
        self.take(brackets[1]).map(|()| value)
    }

    /// Reads the key at `at`, or finds the end of the object.
    #[inline(always)]
    fn key(&mut self, at: usize, place: Place, previous: Slot) -> Result<Option<Key>> {
        match self.memory.keys.predicted(self.bytes(), at, place, previous) {
            Some(key) => Ok(Some(key)),
            None if byte_at(self.bytes(), at) == b'}' => Ok(None),
            None => {
                std::hint::cold_path();
                self.unexpected_key(at, place, previous)
            }
        }
    }

    #[inline(never)]
    fn unexpected_key(&mut self, at: usize, place: Place, previous: Slot) -> Result<Option<Key>> {
        if byte_at(self.bytes(), after_blanks(self.bytes(), at)) == b'}' {
            return Ok(None);
        }
        let key = self.memory.keys.learn(self.text, at, place, previous);
        self.require(key).map(Some)
    }

    /// Moves to the next value of an object, and gives its name.
    #[inline(always)]
    fn name(&mut self, member: Member) -> Result<Option<&'de str>> {
        let Some(key) = self.key(self.at, Place { member, resolver: None }, self.last_key)? else { return Ok(None) };
        let name = self.require(self.text.get(key.name_at(self.at)))?;
        (self.at, self.last_key) = (self.at + key.length, key.slot);
        Ok(Some(name))
    }

    /// Moves to the next value that a derived struct has a field for.
    #[inline(always)]
    fn field(&mut self, mut member: Member, resolver: Resolver) -> Result<Option<Field>> {
        let (bytes, mut at, mut previous) = (self.bytes(), self.at, self.last_key);
        let field = loop {
            let Some(key) = self.key(at, Place { member, resolver: Some(resolver) }, previous)? else { break None };
            (at, previous, member) = (at + key.length, key.slot, Member::Later);
            if key.field != Field::IGNORED {
                break Some(key.field);
            }
            at = match syntax::after_value(bytes, at, self.depth_left) {
                Some(end) => end,
                None => {
                    std::hint::cold_path();
                    self.at = at;
                    self.skip_value().map(|_| self.at)?
                }
            };
        };
        (self.at, self.last_key) = (at, previous);
        Ok(field)
    }

    /// Reads a whole number that fits 64 bits, as its sign and its size. `-0` is not one.
    #[inline(always)]
    fn integer(&mut self) -> Option<(bool, u64)> {
        let is_negative = self.peek() == b'-';
        let (bytes, digits) = (self.bytes(), self.at + usize::from(is_negative));
        let (size, end) = number_at(bytes, digits)?;
        let is_out_of_range = is_negative & (size.wrapping_sub(1) > i64::MAX.cast_unsigned());
        if syntax::has_leading_zero(bytes, digits..end) | is_out_of_range || syntax::number_goes_on(bytes, end) {
            return None;
        }
        self.at = end;
        Some((is_negative, size))
    }

    #[inline(always)]
    fn visit_integer<V: Visitor<'de>>(&mut self, (is_negative, size): (bool, u64), visitor: V) -> Result<V::Value> {
        self.watch(if is_negative {
            visitor.visit_i64(size.cast_signed().wrapping_neg())
        } else {
            visitor.visit_u64(size)
        })
    }

    fn float(&mut self) -> Option<f64> {
        let end = syntax::after_number(self.bytes(), self.at)?;
        let number = self.text.get(self.at..end)?.parse().ok().filter(|number: &f64| number.is_finite());
        self.at = end;
        number
    }

    #[cold]
    #[inline(never)]
    fn escaped_string<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value> {
        self.memory.unescaped.clear();
        let end = syntax::unescape(self.text, self.at, &mut self.memory.unescaped);
        self.at = self.require(end)?;
        let value = visitor.visit_str(&self.memory.unescaped);
        self.watch(value)
    }

    /// Lets serde_json read one value of a rare kind.
    #[cold]
    #[inline(never)]
    fn delegate<T>(
        &mut self,
        read: impl FnOnce(&mut serde_json::Deserializer<StrRead<'de>>) -> Result<T>,
    ) -> Result<T> {
        let mut general = serde_json::Deserializer::from_str(self.skip_value()?);
        self.watch(read(&mut general).and_then(|value| general.end().map(|()| value)))
    }

    #[inline(never)]
    fn skip_value(&mut self) -> Result<&'de str> {
        let start = after_blanks(self.bytes(), self.at);
        self.at = self.require(syntax::after_value(self.bytes(), start, self.depth_left))?;
        self.require(self.text.get(start..self.at))
    }
}

macro_rules! integers {
    ($($method:ident)+) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            match self.integer() {
                Some(integer) => self.visit_integer(integer, visitor),
                None => self.delegate(|general| WholeNumbers(general).$method(visitor)),
            }
        }
    )+};
}

macro_rules! delegated {
    ($($method:ident)+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            self.delegate(|general| general.$method(visitor))
        }
    )+};
}

macro_rules! same_as {
    ($other:ident: $($method:ident($($type:ty),*))+) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, $(_: $type,)* visitor: V) -> Result<V::Value> {
            self.$other(visitor)
        }
    )+};
}

impl<'de> Deserializer<'de> for &mut Parser<'de, '_> {
    type Error = Error;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.peek() == b'"' { self.deserialize_str(visitor) } else { any_but_a_string(self, visitor) }
    }

    #[inline(always)]
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.peek();
        let value;
        (value, self.at) = self.require(syntax::truth_value(self.bytes(), self.at))?;
        self.watch(visitor.visit_bool(value))
    }

    integers!(deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    integers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    delegated!(deserialize_i128 deserialize_u128 deserialize_f32 deserialize_bytes deserialize_byte_buf);

    #[inline]
    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if let Some(integer) = self.integer() {
            return self.visit_integer(integer, visitor);
        }
        let number = self.float();
        let number = self.require(number)?;
        self.watch(visitor.visit_f64(number))
    }

    #[inline(always)]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.take(b'"')?;
        let stop = syntax::next_stop(self.bytes(), self.at);
        if byte_at(self.bytes(), stop) != b'"' {
            return self.escaped_string(visitor);
        }
        let text = self.require(self.text.get(self.at..stop))?;
        self.at = stop + 1;
        self.watch(visitor.visit_borrowed_str(text))
    }

    same_as!(deserialize_str: deserialize_string() deserialize_char() deserialize_identifier());
    same_as!(deserialize_seq: deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize));
    same_as!(deserialize_unit: deserialize_unit_struct(&'static str));

    #[inline(always)]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let value = if self.peek() == b'n' {
            self.null().and_then(|()| visitor.visit_none())
        } else {
            visitor.visit_some(&mut *self)
        };
        self.watch(value)
    }

    #[inline]
    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.null()?;
        self.watch(visitor.visit_unit())
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value> {
        // serde_json knows its `RawValue` by such a name.
        if name.starts_with('$') {
            return self.delegate(|general| general.deserialize_newtype_struct(name, visitor));
        }
        let value = visitor.visit_newtype_struct(&mut *self);
        self.watch(value)
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.within(b"[]", |parser| visitor.visit_seq(Members { parser, next: Member::First }))
    }

    #[inline(always)]
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.within(
            b"{}",
            #[inline(always)]
            |parser| visitor.visit_map(Members { parser, next: Member::First }),
        )
    }

    #[inline(always)]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        if self.peek() == b'[' {
            return self.delegate(|general| WholeNumbers(general).deserialize_struct(name, fields, visitor));
        }
        self.deserialize_map(visitor)
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        if self.peek() == b'"' {
            let value = visitor.visit_enum(UnitVariant(&mut *self));
            return self.watch(value);
        }
        self.within(b"{}", |parser| visitor.visit_enum(Variant(parser)))
    }

    #[inline(always)]
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.peek();
        self.at = self.require(syntax::after_value(self.bytes(), self.at, self.depth_left))?;
        self.watch(visitor.visit_unit())
    }
}

#[inline(never)]
fn any_but_a_string<'de, V: Visitor<'de>>(parser: &mut Parser<'de, '_>, visitor: V) -> Result<V::Value> {
    match parser.peek() {
        b'n' => parser.deserialize_unit(visitor),
        b't' | b'f' => parser.deserialize_bool(visitor),
        b'[' => parser.deserialize_seq(visitor),
        b'{' => parser.deserialize_map(visitor),
        _ => match parser.integer() {
            Some(integer) => parser.visit_integer(integer, visitor),
            // What a fraction is shown as depends on the features that serde_json was built with.
            None => parser.delegate(|general| general.deserialize_any(visitor)),
        },
    }
}

/// The elements of an array, or the entries of an object.
struct Members<'p, 'de, 'a> {
    parser: &'p mut Parser<'de, 'a>,
    next: Member,
}

impl<'de> de::SeqAccess<'de> for Members<'_, 'de, '_> {
    type Error = Error;

    #[inline]
    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        if self.parser.peek() == b']' {
            return Ok(None);
        }
        if std::mem::replace(&mut self.next, Member::Later) == Member::Later {
            self.parser.take(b',')?;
        }
        let before = self.parser.at;
        let element = seed.deserialize(&mut *self.parser);
        // An element that reads nothing would let a trailing comma pass.
        self.parser.require((self.parser.at > before).then_some(()))?;
        self.parser.watch(element).map(Some)
    }
}

impl<'de> de::MapAccess<'de> for Members<'_, 'de, '_> {
    type Error = Error;

    #[inline(always)]
    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        let Some(name) = self.parser.name(self.next)? else { return Ok(None) };
        self.next = Member::Later;
        let key = seed.deserialize(Name { name, parser: self.parser });
        self.parser.watch(key).map(Some)
    }

    #[inline(always)]
    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        let value = seed.deserialize(&mut *self.parser);
        self.parser.watch(value)
    }

    #[inline(always)]
    fn next_key<K: Deserialize<'de>>(&mut self) -> Result<Option<K>> {
        let Some(resolver) = resolver_of::<K>() else { return self.next_key_seed(std::marker::PhantomData) };
        let field = self.parser.field(std::mem::replace(&mut self.next, Member::Later), resolver)?;
        self.parser.watch(field.map(Field::key).transpose())
    }

    // serde's own version is not always inlined.
    #[inline(always)]
    fn next_value<V: Deserialize<'de>>(&mut self) -> Result<V> {
        let value = V::deserialize(&mut *self.parser);
        self.parser.watch(value)
    }
}

/// The name of a key. One that stands for a number, or for anything else that is not text, is left to serde_json.
struct Name<'p, 'de, 'a> {
    name: &'de str,
    parser: &'p mut Parser<'de, 'a>,
}

macro_rules! not_text {
    ($($method:ident($($type:ty),*))+) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $type,)* _: V) -> Result<V::Value> {
            self.parser.require(None)
        }
    )+};
}

impl<'de> Deserializer<'de> for Name<'_, 'de, '_> {
    type Error = Error;

    #[inline(always)]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.parser.watch(visitor.visit_borrowed_str(self.name))
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value> {
        if name.starts_with('$') { self.parser.require(None) } else { visitor.visit_newtype_struct(self) }
    }

    same_as!(deserialize_any: deserialize_identifier() deserialize_str() deserialize_string());
    serde::forward_to_deserialize_any!(char unit unit_struct seq tuple tuple_struct map struct ignored_any);
    not_text!(deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128());
    not_text!(deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128());
    not_text!(deserialize_f32() deserialize_f64() deserialize_bool() deserialize_bytes() deserialize_byte_buf());
    not_text!(deserialize_option() deserialize_enum(&'static str, &'static [&'static str]));
}

/// A variant that is written as an object with one key.
struct Variant<'p, 'de, 'a>(&'p mut Parser<'de, 'a>);

impl<'de> de::EnumAccess<'de> for Variant<'_, 'de, '_> {
    type Error = Error;
    type Variant = Self;

    #[inline(always)]
    fn variant_seed<V: DeserializeSeed<'de>>(self, seed: V) -> Result<(V::Value, Self)> {
        let variant = de::MapAccess::next_key_seed(&mut Members { parser: self.0, next: Member::First }, seed)?;
        Ok((self.0.require(variant)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_, 'de, '_> {
    type Error = Error;

    #[inline]
    fn unit_variant(self) -> Result<()> {
        self.0.null()
    }

    #[inline]
    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value> {
        seed.deserialize(self.0)
    }

    #[inline]
    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.0.deserialize_seq(visitor)
    }

    #[inline]
    fn struct_variant<V: Visitor<'de>>(self, fields: &'static [&'static str], visitor: V) -> Result<V::Value> {
        self.0.deserialize_struct("", fields, visitor)
    }
}

/// A variant that is written as a string.
struct UnitVariant<'p, 'de, 'a>(&'p mut Parser<'de, 'a>);

impl<'de> de::EnumAccess<'de> for UnitVariant<'_, 'de, '_> {
    type Error = Error;
    type Variant = Self;

    #[inline]
    fn variant_seed<V: DeserializeSeed<'de>>(self, seed: V) -> Result<(V::Value, Self)> {
        Ok((seed.deserialize(&mut *self.0)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for UnitVariant<'_, 'de, '_> {
    type Error = Error;

    #[inline]
    fn unit_variant(self) -> Result<()> {
        Ok(())
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, _: T) -> Result<T::Value> {
        self.0.require(None)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, _: V) -> Result<V::Value> {
        self.0.require(None)
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &[&str], _: V) -> Result<V::Value> {
        self.0.require(None)
    }
}
