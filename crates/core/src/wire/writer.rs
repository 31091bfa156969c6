//! Writes serde's data model for another process.

use super::tag;
use crate::codec::{Error, MIGRATED};
use serde::ser::{self, Serialize};

type Written = Result<(), Error>;

pub(super) struct Writer {
    bytes: Vec<u8>,
    /// The names that have been spelled, by their number.
    names: Vec<&'static str>,
    /// By a hash of a name's address, the number that it probably has.
    guesses: [u8; 256],
}

impl Writer {
    pub fn new(bytes: Vec<u8>) -> Writer {
        Writer { bytes, names: Vec::new(), guesses: [0; 256] }
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    #[inline(always)]
    pub fn raw<const N: usize>(&mut self, bytes: [u8; N]) {
        self.bytes.extend_from_slice(&bytes);
    }

    #[inline(always)]
    pub fn counted(&mut self, tag: u8, count: usize) -> Written {
        let [a, b, c, d] = spell_count(count)?;
        self.raw([tag, a, b, c, d]);
        Ok(())
    }

    #[inline(always)]
    fn string(&mut self, tag: u8, bytes: &[u8]) -> Written {
        self.counted(tag, bytes.len()).map(|()| self.bytes.extend_from_slice(bytes))
    }

    #[inline(always)]
    fn name(&mut self, name: &'static str) -> Written {
        let slot = ((name.as_ptr().addr() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize;
        let guess = self.guesses[slot];
        if self.names.get(usize::from(guess)).is_some_and(|known| std::ptr::eq(*known, name)) {
            self.raw([tag::NAME + guess]);
            return Ok(());
        }
        self.unexpected_name(name, slot)
    }

    #[inline(never)]
    fn unexpected_name(&mut self, name: &'static str, slot: usize) -> Written {
        if let Some(number) = self.names.iter().position(|known| std::ptr::eq(*known, name)) {
            self.guesses[slot] = number as u8;
            self.raw([tag::NAME + number as u8]);
            return Ok(());
        }
        if self.names.len() == usize::from(tag::SMALL) {
            return self.string(tag::TEXT, name.as_bytes());
        }
        self.guesses[slot] = self.names.len() as u8;
        self.names.push(name);
        self.string(tag::NEW_NAME, name.as_bytes())
    }

    /// A variant with contents is a map of one entry, which is what serde expects when it buffers a value.
    #[inline(always)]
    fn variant(&mut self, name: &'static str) -> Result<&mut Writer, Error> {
        self.raw([tag::SHORT_MAP + 1]);
        self.name(name).map(|()| self)
    }

    #[inline(always)]
    fn items(&mut self, short: u8, long: u8, announced: Option<usize>) -> Result<Items<'_>, Error> {
        let length = match announced {
            Some(count) if count < usize::from(tag::SMALL) => {
                self.raw([short + count as u8]);
                Length::Announced(count)
            }
            _ => self.counted(long, 0).map(|()| Length::EndsAt(self.bytes.len()))?,
        };
        Ok(Items { writer: self, length, count: 0 })
    }
}

#[inline(always)]
fn spell_count(count: usize) -> Result<[u8; 4], Error> {
    u32::try_from(count).map(u32::to_le_bytes).map_err(|_| Error::new("it has more than 2^32 bytes or items in a row"))
}

enum Length {
    Announced(usize),
    /// Where the count is filled in afterwards.
    EndsAt(usize),
}

/// The elements of a sequence or the entries of a map.
pub(super) struct Items<'w> {
    writer: &'w mut Writer,
    length: Length,
    count: usize,
}

impl Items<'_> {
    #[inline(always)]
    fn add<T: Serialize + ?Sized>(&mut self, name: Option<&'static str>, value: &T) -> Written {
        self.count += 1;
        name.map_or(Ok(()), |name| self.writer.name(name))?;
        value.serialize(&mut *self.writer)
    }

    #[inline(always)]
    fn close(self) -> Written {
        match self.length {
            Length::Announced(count) if count == self.count => Ok(()),
            Length::Announced(_) => Err(Error::new("it has more or fewer items than it announced")),
            Length::EndsAt(end) => {
                spell_count(self.count).map(|count| self.writer.bytes[end - 4..end].copy_from_slice(&count))
            }
        }
    }
}

macro_rules! numbers {
    ($($method:ident: $type:ty => $tag:ident,)*) => {$(
        #[inline(always)]
        fn $method(self, value: $type) -> Written {
            let mut bytes = [tag::$tag; 1 + size_of::<$type>()];
            bytes[1..].copy_from_slice(&value.to_le_bytes());
            self.raw(bytes);
            Ok(())
        }
    )*};
}

macro_rules! fixed {
    ($($method:ident($($name:ident: $type:ty),*) => $bytes:expr,)*) => {$(
        #[inline(always)]
        fn $method(self, $($name: $type),*) -> Written {
            self.raw($bytes);
            Ok(())
        }
    )*};
}

macro_rules! collections {
    ($($method:ident($($name:ident: $type:ty),*) => $short:ident $long:ident $count:expr $(, in $variant:ident)?;)*) => {$(
        #[inline(always)]
        fn $method(self, $($name: $type),*) -> Result<Items<'w>, Error> {
            self$(.variant($variant)?)?.items(tag::$short, tag::$long, $count)
        }
    )*};
}

impl<'w> ser::Serializer for &'w mut Writer {
    type Ok = ();
    type Error = Error;
    type SerializeMap = Items<'w>;
    type SerializeSeq = Items<'w>;
    type SerializeStruct = Items<'w>;
    type SerializeStructVariant = Items<'w>;
    type SerializeTuple = Items<'w>;
    type SerializeTupleStruct = Items<'w>;
    type SerializeTupleVariant = Items<'w>;

    numbers! {
        serialize_u8: u8 => U8, serialize_u16: u16 => U16, serialize_u32: u32 => U32,
        serialize_u64: u64 => U64, serialize_u128: u128 => U128,
        serialize_i8: i8 => I8, serialize_i16: i16 => I16, serialize_i32: i32 => I32,
        serialize_i64: i64 => I64, serialize_i128: i128 => I128,
        serialize_f32: f32 => F32, serialize_f64: f64 => F64,
    }

    fixed! {
        serialize_bool(value: bool) => [tag::BOOL, value.into()],
        serialize_none() => [tag::NONE],
        serialize_unit() => [tag::UNIT],
        serialize_unit_struct(_name: &'static str) => [tag::UNIT],
    }

    collections! {
        serialize_seq(count: Option<usize>) => SHORT_SEQ SEQ count;
        serialize_tuple(count: usize) => SHORT_SEQ SEQ Some(count);
        serialize_tuple_struct(_name: &'static str, count: usize) => SHORT_SEQ SEQ Some(count);
        serialize_map(count: Option<usize>) => SHORT_MAP MAP count;
        serialize_struct(_name: &'static str, count: usize) => SHORT_MAP MAP Some(count);
        serialize_tuple_variant(_name: &'static str, _index: u32, variant: &'static str, count: usize)
            => SHORT_SEQ SEQ Some(count), in variant;
        serialize_struct_variant(_name: &'static str, _index: u32, variant: &'static str, count: usize)
            => SHORT_MAP MAP Some(count), in variant;
    }

    #[inline]
    fn serialize_char(self, value: char) -> Written {
        self.counted(tag::CHAR, value as usize)
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Written {
        self.string(tag::TEXT, value.as_bytes())
    }

    #[inline]
    fn serialize_bytes(self, value: &[u8]) -> Written {
        self.string(tag::BYTES, value)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        self.raw([tag::SOME]);
        value.serialize(self)
    }

    #[inline]
    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Written {
        self.name(variant)
    }

    #[inline(always)]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, inner: &T) -> Written {
        inner.serialize(self)
    }

    /// Both ends have the same version of a `Migrated` type.
    #[inline]
    fn serialize_newtype_variant<T>(self, name: &'static str, _: u32, variant: &'static str, inner: &T) -> Written
    where
        T: Serialize + ?Sized,
    {
        inner.serialize(if name == MIGRATED { self } else { self.variant(variant)? })
    }
}

macro_rules! items {
    ($($trait:ident: $method:ident($($name:ident)?) $({ $($more:tt)* })?,)*) => {$(
        impl ser::$trait for Items<'_> {
            type Ok = ();
            type Error = Error;

            #[inline(always)]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? item: &T) -> Written {
                self.add(None$(.or(Some($name)))?, item)
            }

            #[inline(always)]
            fn end(self) -> Written {
                self.close()
            }

            $($($more)*)?
        }
    )*};
}

items! {
    SerializeSeq: serialize_element(),
    SerializeTuple: serialize_element(),
    SerializeTupleStruct: serialize_field(),
    SerializeTupleVariant: serialize_field(),
    SerializeStruct: serialize_field(name),
    SerializeStructVariant: serialize_field(name),
    SerializeMap: serialize_key() {
        #[inline]
        fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
            value.serialize(&mut *self.writer)
        }
    },
}
