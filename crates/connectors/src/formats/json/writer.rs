//! Writes records as JSON. Its fast path is a serde `Serializer` that gives the same bytes as serde_json, or gives up.
//!
//! It ends every value with a comma, which a closing bracket then replaces. That spares a test and a write for each.

use super::not_finite::{Handler, NotFinite};
use super::syntax::next_stop;
use crate::formats::digits::write_digits;
use crate::formats::scan::string_stops;
use crate::formats::{Encoder, Warning, write_line};
use millstream_core::Result;
use serde::ser::{self, Impossible, Serialize, Serializer};
use std::cell::Cell;
use std::fmt;

thread_local! {
    /// A number that was written as `null`, and has not been warned of. [`ToJson`] has no room for it.
    static LOST_NUMBER: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// Writes a record as JSON on one line. A number that is not finite becomes `null`, with a warning.
#[derive(Clone, Copy, Debug, Default)]
pub struct ToJson;

impl<T: Serialize> Encoder<T> for ToJson {
    const NAME: &'static str = "JSON Lines";
    const EXTENSION: &'static str = "jsonl";

    #[inline]
    fn encode(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result {
        if write_quickly(record, bytes) { Ok(()) } else { write_generally(record, bytes, note_lost) }
    }

    #[inline]
    fn write_record(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result {
        // Only a raw value can have a line break, and the fast path takes none.
        if write_quickly(record, bytes) {
            bytes.push(b'\n');
            return Ok(());
        }
        write_line(bytes, |bytes| write_generally(record, bytes, note_lost))
    }

    #[inline]
    fn take_warning(&mut self) -> Option<Warning> {
        let problem = "is written as `null`, since the numbers of JSON are finite; map it to `None` or to text";
        LOST_NUMBER.take().map(|name| Warning::new("not finite", format!("the number `{name}` {problem}")))
    }
}

fn note_lost(name: &'static str) -> bool {
    LOST_NUMBER.set(Some(name));
    false
}

/// Returns whether it has written the record. If not, `bytes` are as they were.
#[inline]
pub(crate) fn write_quickly(record: &impl Serialize, bytes: &mut Vec<u8>) -> bool {
    let start = bytes.len();
    let is_written = record.serialize(Value(bytes)).is_ok();
    bytes.truncate(if is_written { bytes.len() - 1 } else { start });
    is_written
}

#[cold]
pub(in crate::formats) fn write_generally(record: &impl Serialize, bytes: &mut Vec<u8>, handler: Handler) -> Result {
    serde_json::to_writer(bytes, &NotFinite(record, handler))
        .map_err(|error| crate::permanent(format!("a record cannot be written as JSON: {error}")))
}

type Written<T = ()> = std::result::Result<T, fmt::Error>;

/// Appends what `write` puts at the start of `N` bytes. Writes of a fixed size need neither a loop nor a call.
#[inline(always)]
fn append<const N: usize>(bytes: &mut Vec<u8>, write: impl FnOnce(&mut [u8; N]) -> usize) -> Written {
    let start = bytes.len();
    bytes.extend_from_slice(&[b'"'; N]);
    let length = write(bytes.last_chunk_mut().ok_or(fmt::Error)?);
    bytes.truncate(start + length);
    Ok(())
}

#[inline(never)]
fn delegate(bytes: &mut Vec<u8>, value: &(impl Serialize + ?Sized), ending: u8) -> Written {
    serde_json::to_writer(&mut *bytes, value).map_err(|_| fmt::Error)?;
    bytes.push(ending);
    Ok(())
}

/// Copies a text of `HALF` to twice as many bytes as its first and its last `HALF`, unless it needs escapes.
#[inline(always)]
fn short_string<const HALF: usize>(bytes: &mut Vec<u8>, text: &str, ending: u8) -> Written {
    let (first, last) =
        text.as_bytes().first_chunk::<HALF>().zip(text.as_bytes().last_chunk::<HALF>()).ok_or(fmt::Error)?;
    let mut both = [[b' '; 16]; 2];
    both.as_flattened_mut()[..HALF].copy_from_slice(first);
    both.as_flattened_mut()[HALF..2 * HALF].copy_from_slice(last);
    if string_stops(&both[0]) != 0 || (HALF > 8 && string_stops(&both[1]) != 0) {
        return delegate(bytes, text, ending);
    }
    let length = text.len().min(2 * HALF);
    append::<48>(
        bytes,
        #[inline(always)]
        |room| {
            room[1..][..HALF].copy_from_slice(first);
            room[1 + length - HALF..][..HALF].copy_from_slice(last);
            room[length + 2] = ending;
            length + 3
        },
    )
}

#[inline(never)]
fn string(bytes: &mut Vec<u8>, text: &str, ending: u8) -> Written {
    string_in_line(bytes, text, ending)
}

/// For the name of a field, all but the last writes are worked out when the program is compiled.
#[inline(always)]
fn string_in_line(bytes: &mut Vec<u8>, text: &str, ending: u8) -> Written {
    match text.len() {
        1 => short_string::<1>(bytes, text, ending),
        2..4 => short_string::<2>(bytes, text, ending),
        4..8 => short_string::<4>(bytes, text, ending),
        8..=16 => short_string::<8>(bytes, text, ending),
        17..=32 => short_string::<16>(bytes, text, ending),
        _ => any_string(bytes, text, ending),
    }
}

#[inline(never)]
fn any_string(bytes: &mut Vec<u8>, text: &str, ending: u8) -> Written {
    if next_stop(text.as_bytes(), 0) < text.len() {
        return delegate(bytes, text, ending);
    }
    bytes.push(b'"');
    bytes.extend_from_slice(text.as_bytes());
    bytes.extend_from_slice(&[b'"', ending]);
    Ok(())
}

#[inline(never)]
fn integer(bytes: &mut Vec<u8>, is_negative: bool, size: u64) -> Written {
    append::<32>(
        bytes,
        #[inline(always)]
        |room| {
            room[0] = b'-';
            let start = usize::from(is_negative);
            let end = start + room[start..].first_chunk_mut().map_or(0, |text| write_digits(size, text));
            room[end] = b',';
            end + 1
        },
    )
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
        Ok(Members { bytes: self.0, closing })
    }

    /// Opens the object that holds a variant's contents.
    #[inline]
    fn of_variant(self, variant: &str) -> Written<Self> {
        self.0.push(b'{');
        string(self.0, variant, b':').map(|()| self)
    }
}

macro_rules! scalars {
    ($($method:ident($type:ty)),+: |$bytes:ident, $value:ident| $write:expr) => {$(
        #[inline(always)]
        fn $method(self, $value: $type) -> Written {
            let $bytes = self.0;
            $write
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

    scalars!(serialize_i8(i8), serialize_i16(i16), serialize_i32(i32):
        |bytes, number| integer(bytes, number < 0, number.unsigned_abs().into()));
    scalars!(serialize_u8(u8), serialize_u16(u16), serialize_u32(u32):
        |bytes, number| integer(bytes, false, number.into()));
    scalars!(serialize_i64(i64): |bytes, number| integer(bytes, number < 0, number.unsigned_abs()));
    scalars!(serialize_u64(u64): |bytes, number| integer(bytes, false, number));
    scalars!(serialize_i128(i128), serialize_u128(u128), serialize_char(char):
        |bytes, value| delegate(bytes, &value, b','));
    scalars!(serialize_f32(f32), serialize_f64(f64):
        |bytes, number| if number.is_finite() { delegate(bytes, &number, b',') } else { Err(fmt::Error) });
    scalars!(serialize_bytes(&[u8]): |bytes, list| delegate(bytes, list, b','));
    scalars!(serialize_str(&str): |bytes, text| string(bytes, text, b','));

    #[inline]
    fn serialize_bool(self, value: bool) -> Written {
        if value { self.word("true,") } else { self.word("false,") }
    }

    #[inline]
    fn serialize_none(self) -> Written {
        self.word("null,")
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        value.serialize(self)
    }

    #[inline]
    fn serialize_unit(self) -> Written {
        self.word("null,")
    }

    #[inline]
    fn serialize_unit_struct(self, _: &'static str) -> Written {
        self.word("null,")
    }

    #[inline]
    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Written {
        string(self.0, variant, b',')
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Written {
        value.serialize(self)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, _: u32, variant: &str, value: &T) -> Written {
        let Value(bytes) = self.of_variant(variant)?;
        value.serialize(Value(bytes))?;
        Members { bytes, closing: b"}," }.close()
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Written<Members<'a>> {
        self.open(b'[', b"],")
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Written<Members<'a>> {
        self.open(b'[', b"],")
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &str, _: usize) -> Written<Members<'a>> {
        self.open(b'[', b"],")
    }

    #[inline]
    fn serialize_tuple_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Written<Members<'a>> {
        self.of_variant(variant)?.open(b'[', b"]},")
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Written<Members<'a>> {
        self.open(b'{', b"},")
    }

    #[inline]
    fn serialize_struct(self, name: &'static str, _: usize) -> Written<Members<'a>> {
        // serde_json knows its `RawValue` and `Number` by such names.
        if name.starts_with('$') { Err(fmt::Error) } else { self.open(b'{', b"},") }
    }

    #[inline]
    fn serialize_struct_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Written<Members<'a>> {
        self.of_variant(variant)?.open(b'{', b"}},")
    }

    fn collect_str<T: fmt::Display + ?Sized>(self, value: &T) -> Written {
        serde_json::Serializer::new(&mut *self.0).collect_str(value).map_err(|_| fmt::Error)?;
        self.word(",")
    }
}

/// The elements of an array, or the entries of an object.
struct Members<'a> {
    bytes: &'a mut Vec<u8>,
    closing: &'static [u8],
}

impl Members<'_> {
    #[inline(always)]
    fn close(self) -> Written {
        self.bytes.pop_if(|last| *last == b',');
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
                string_in_line(self.bytes, name, b':')?;
                value.serialize(Value(self.bytes))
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
        key.serialize(Name(self.bytes))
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

    scalars!(serialize_str(&str): |bytes, text| string_in_line(bytes, text, b':'));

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
