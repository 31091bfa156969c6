//! Writes records as JSON. Its fast path is a serde `Serializer` that gives the same bytes as serde_json, or gives up.

use super::syntax::next_stop;
use crate::formats::{Encoder, write_line};
use millstream_runtime::Result;
use serde::ser::{self, Impossible, Serialize, Serializer};
use std::fmt;

/// Writes a record as JSON on one line.
#[derive(Clone, Copy, Debug, Default)]
pub struct ToJson;

impl<T: Serialize> Encoder<T> for ToJson {
    const NAME: &'static str = "JSON Lines";
    const EXTENSION: &'static str = "jsonl";

    #[inline]
    fn encode(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result {
        if write_quickly(record, bytes) { Ok(()) } else { write_generally(record, bytes) }
    }

    #[inline]
    fn write_record(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result {
        // Only a raw value can have a line break, and the fast path takes none.
        if write_quickly(record, bytes) {
            bytes.push(b'\n');
            return Ok(());
        }
        write_line(bytes, |bytes| write_generally(record, bytes))
    }
}

/// Returns whether it has written the record. If not, `bytes` are as they were.
#[inline]
pub(in crate::formats) fn write_quickly(record: &impl Serialize, bytes: &mut Vec<u8>) -> bool {
    let start = bytes.len();
    record.serialize(Value(bytes)).inspect_err(|_| bytes.truncate(start)).is_ok()
}

#[cold]
fn write_generally(record: &impl Serialize, bytes: &mut Vec<u8>) -> Result {
    serde_json::to_writer(bytes, record)
        .map_err(|error| crate::permanent(format!("a record cannot be written as JSON: {error}")))
}

type Written<T = ()> = std::result::Result<T, fmt::Error>;

/// For a name that is known when the program is compiled, this is too.
#[inline(always)]
fn needs_escapes(text: &[u8]) -> bool {
    const ONES: u64 = u64::MAX / 0xFF;
    let stops = |word: u64| {
        let below = |word: u64, limit: u64| word.wrapping_sub(limit * ONES) & !word & (0x80 * ONES);
        // Flipping this bit keeps the control characters among themselves, and puts the quote right after them.
        below(word ^ (0x02 * ONES), 0x21) | below(word ^ (u64::from(b'\\') * ONES), 1)
    };
    let half = |bytes: &[u8; 4]| u64::from(u32::from_le_bytes(*bytes));
    match (text.first_chunk().zip(text.last_chunk()), text.first_chunk().zip(text.last_chunk())) {
        _ if text.len() > 16 => next_stop(text, 0) < text.len(),
        (Some((first, last)), _) => stops(u64::from_le_bytes(*first)) | stops(u64::from_le_bytes(*last)) != 0,
        (_, Some((first, last))) => stops(half(first) << 32 | half(last)) != 0,
        _ => text.iter().any(|byte| matches!(byte, ..0x20 | b'"' | b'\\')),
    }
}

#[inline(never)]
fn delegate(bytes: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) -> Written {
    serde_json::to_writer(bytes, value).map_err(|_| fmt::Error)
}

#[inline(always)]
fn string(bytes: &mut Vec<u8>, text: &str) -> Written {
    if needs_escapes(text.as_bytes()) {
        return delegate(bytes, text);
    }
    bytes.reserve(text.len() + 2);
    bytes.push(b'"');
    bytes.extend_from_slice(text.as_bytes());
    bytes.push(b'"');
    Ok(())
}

#[inline]
fn integer(bytes: &mut Vec<u8>, number: impl itoa::Integer) -> Written {
    bytes.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    Ok(())
}

struct Value<'a>(&'a mut Vec<u8>);

impl<'a> Value<'a> {
    #[inline(always)]
    fn word(self, word: &str) -> Written {
        self.0.extend_from_slice(word.as_bytes());
        Ok(())
    }

    #[inline(always)]
    fn open(self, opening: u8, closing: &'static [u8]) -> Written<Members<'a>> {
        self.0.push(opening);
        Ok(Members { bytes: self.0, is_empty: true, closing })
    }

    /// Opens the object that holds a variant's contents.
    #[inline]
    fn of_variant(self, variant: &str) -> Written<Self> {
        self.0.push(b'{');
        string(self.0, variant)?;
        self.0.push(b':');
        Ok(self)
    }
}

macro_rules! scalars {
    ($write:ident: $($method:ident($type:ty) $(as $by:tt)?),+) => {$(
        #[inline(always)]
        fn $method(self, value: $type) -> Written {
            $write(self.0, $($by)? value)
        }
    )+};
}

impl<'a> Serializer for Value<'a> {
    type Ok = ();
    type Error = fmt::Error;
    type SerializeSeq = Members<'a>;
    type SerializeTuple = Members<'a>;
    type SerializeTupleStruct = Members<'a>;
    type SerializeTupleVariant = Members<'a>;
    type SerializeMap = Members<'a>;
    type SerializeStruct = Members<'a>;
    type SerializeStructVariant = Members<'a>;

    scalars!(integer: serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64), serialize_i128(i128));
    scalars!(integer: serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64), serialize_u128(u128));
    scalars!(delegate: serialize_f32(f32) as &, serialize_f64(f64) as &, serialize_char(char) as &, serialize_bytes(&[u8]));
    scalars!(string: serialize_str(&str));

    #[inline]
    fn serialize_bool(self, value: bool) -> Written {
        if value { self.word("true") } else { self.word("false") }
    }

    #[inline]
    fn serialize_none(self) -> Written {
        self.word("null")
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        value.serialize(self)
    }

    #[inline]
    fn serialize_unit(self) -> Written {
        self.word("null")
    }

    #[inline]
    fn serialize_unit_struct(self, _: &'static str) -> Written {
        self.word("null")
    }

    #[inline]
    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Written {
        string(self.0, variant)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Written {
        value.serialize(self)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, _: u32, variant: &str, value: &T) -> Written {
        let Value(bytes) = self.of_variant(variant)?;
        value.serialize(Value(bytes))?;
        bytes.push(b'}');
        Ok(())
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Written<Members<'a>> {
        self.open(b'[', b"]")
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Written<Members<'a>> {
        self.open(b'[', b"]")
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &str, _: usize) -> Written<Members<'a>> {
        self.open(b'[', b"]")
    }

    #[inline]
    fn serialize_tuple_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Written<Members<'a>> {
        self.of_variant(variant)?.open(b'[', b"]}")
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Written<Members<'a>> {
        self.open(b'{', b"}")
    }

    #[inline]
    fn serialize_struct(self, name: &'static str, _: usize) -> Written<Members<'a>> {
        // serde_json knows its `RawValue` and `Number` by such names.
        if name.starts_with('$') { Err(fmt::Error) } else { self.open(b'{', b"}") }
    }

    #[inline]
    fn serialize_struct_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Written<Members<'a>> {
        self.of_variant(variant)?.open(b'{', b"}}")
    }

    fn collect_str<T: fmt::Display + ?Sized>(self, value: &T) -> Written {
        serde_json::Serializer::new(self.0).collect_str(value).map_err(|_| fmt::Error)
    }
}

/// The elements of an array, or the entries of an object.
struct Members<'a> {
    bytes: &'a mut Vec<u8>,
    is_empty: bool,
    closing: &'static [u8],
}

impl Members<'_> {
    #[inline(always)]
    fn separate(&mut self) {
        if !std::mem::take(&mut self.is_empty) {
            self.bytes.push(b',');
        }
    }

    #[inline(always)]
    fn close(self) -> Written {
        self.bytes.extend_from_slice(self.closing);
        Ok(())
    }
}

macro_rules! lists {
    ($($trait:ident::$method:ident)+) => {$(
        impl ser::$trait for Members<'_> {
            type Ok = ();
            type Error = fmt::Error;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
                self.separate();
                value.serialize(Value(self.bytes))
            }

            #[inline]
            fn end(self) -> Written {
                self.close()
            }
        }
    )+};
}

lists!(SerializeSeq::serialize_element SerializeTuple::serialize_element);
lists!(SerializeTupleStruct::serialize_field SerializeTupleVariant::serialize_field);

macro_rules! structs {
    ($($trait:ident)+) => {$(
        impl ser::$trait for Members<'_> {
            type Ok = ();
            type Error = fmt::Error;

            #[inline(always)]
            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Written {
                ser::SerializeMap::serialize_entry(self, name, value)
            }

            #[inline]
            fn end(self) -> Written {
                self.close()
            }
        }
    )+};
}

structs!(SerializeStruct SerializeStructVariant);

impl ser::SerializeMap for Members<'_> {
    type Ok = ();
    type Error = fmt::Error;

    #[inline(always)]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Written {
        self.separate();
        key.serialize(Name(self.bytes))?;
        self.bytes.push(b':');
        Ok(())
    }

    #[inline(always)]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
        value.serialize(Value(self.bytes))
    }

    #[inline(always)]
    fn serialize_entry<K: Serialize + ?Sized, V: Serialize + ?Sized>(&mut self, key: &K, value: &V) -> Written {
        self.serialize_key(key)?;
        self.serialize_value(value)
    }

    #[inline]
    fn end(self) -> Written {
        self.close()
    }
}

/// The name of a key. One that is not text is left to serde_json.
struct Name<'a>(&'a mut Vec<u8>);

macro_rules! not_text {
    ($($method:ident$(<$value:ident>)?($($type:ty),*) -> $ok:ty;)+) => {$(
        fn $method$(<$value: Serialize + ?Sized>)?(self, $(_: $type),*) -> Written<$ok> {
            Err(fmt::Error)
        }
    )+};
}

type Never = Impossible<(), fmt::Error>;

impl Serializer for Name<'_> {
    type Ok = ();
    type Error = fmt::Error;
    type SerializeSeq = Never;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeMap = Never;
    type SerializeStruct = Never;
    type SerializeStructVariant = Never;

    scalars!(string: serialize_str(&str));

    not_text! {
        serialize_i8(i8) -> (); serialize_i16(i16) -> (); serialize_i32(i32) -> (); serialize_i64(i64) -> ();
        serialize_u8(u8) -> (); serialize_u16(u16) -> (); serialize_u32(u32) -> (); serialize_u64(u64) -> ();
        serialize_f32(f32) -> (); serialize_f64(f64) -> (); serialize_bool(bool) -> (); serialize_char(char) -> ();
        serialize_bytes(&[u8]) -> (); serialize_none() -> (); serialize_some<T>(&T) -> (); serialize_unit() -> ();
        serialize_unit_struct(&str) -> (); serialize_unit_variant(&str, u32, &str) -> ();
        serialize_newtype_struct<T>(&str, &T) -> (); serialize_newtype_variant<T>(&str, u32, &str, &T) -> ();
        serialize_seq(Option<usize>) -> Never; serialize_tuple(usize) -> Never; serialize_map(Option<usize>) -> Never;
        serialize_tuple_struct(&str, usize) -> Never; serialize_tuple_variant(&str, u32, &str, usize) -> Never;
        serialize_struct(&str, usize) -> Never; serialize_struct_variant(&str, u32, &str, usize) -> Never;
    }
}
