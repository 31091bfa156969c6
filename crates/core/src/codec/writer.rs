//! Writes serde's data model as CBOR.

use super::error::Error;
use super::{DEEPEST, MIGRATED, SOME_TAG, VERSION_TAGS};
use crate::walk::canonical_float;
use minicbor::Encoder;
use minicbor::data::Tag;
use serde::ser::{self, Serialize};
use std::collections::HashSet;

type Written = Result<(), Error>;

pub(super) struct Writer<'a> {
    cbor: Encoder<&'a mut Vec<u8>>,
    depth: u32,
    pub form: Form,
    /// Floats that are one key, such as the two zeros, are written alike.
    pub is_key: bool,
    /// If it is set, the fields that `skip_serializing_if` has left out are added.
    pub skipped: Option<&'a mut HashSet<&'static str>>,
}

/// Which enum variants a value has and which fields it leaves out. Values that differ in this usually differ here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Form(u64);

impl Form {
    /// The name is a literal, so this folds to one instruction.
    #[inline(always)]
    fn note(&mut self, name: &str, index: u32) {
        let [first, last] = [name.bytes().next(), name.bytes().next_back()].map(|byte| u32::from(byte.unwrap_or(0)));
        let mixed = (name.len() as u32 ^ first << 8 ^ last << 16 ^ index << 24).wrapping_mul(0x9e37_79b1);
        self.0 |= 1 << (mixed >> 26) | 1 << (mixed >> 20 & 63);
    }
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(bytes: &'a mut Vec<u8>) -> Writer<'a> {
        Writer { cbor: Encoder::new(bytes), depth: 0, form: Form::default(), is_key: false, skipped: None }
    }

    #[inline]
    fn nested<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
        if self.depth == DEEPEST {
            return Err(Error::too_deep());
        }
        self.depth += 1;
        value.serialize(&mut *self)?;
        self.depth -= 1;
        Ok(())
    }

    #[inline]
    fn variant(&mut self, name: &str, index: u32) -> Result<&mut Self, Error> {
        self.form.note(name, index);
        self.cbor.map(1)?.str(name)?;
        Ok(self)
    }

    /// A variant's fields are two levels down, as they are for a reader that does not know the type.
    #[inline]
    fn in_variant<'w>(mut items: Items<'w, 'a>) -> Result<Items<'w, 'a>, Error> {
        if items.writer.depth == DEEPEST {
            return Err(Error::too_deep());
        }
        items.writer.depth += 1;
        items.is_variant = true;
        Ok(items)
    }
}

/// The elements of an array or the entries of a map.
pub(super) struct Items<'w, 'a> {
    writer: &'w mut Writer<'a>,
    announced: Option<usize>,
    count: usize,
    is_variant: bool,
}

impl Items<'_, '_> {
    #[inline]
    fn item<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
        self.count += 1;
        self.writer.nested(value)
    }

    #[inline]
    fn field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Written {
        self.writer.cbor.str(name)?;
        self.item(value).map_err(|error| error.in_field(name))
    }

    #[inline]
    fn close(self) -> Written {
        self.writer.depth -= u32::from(self.is_variant);
        match self.announced {
            None => Ok(self.writer.cbor.end()?.ok()?),
            Some(announced) if announced == self.count => Ok(()),
            Some(announced) => {
                Err(Error::new(format_args!("{announced} items were announced, and {} came", self.count)))
            }
        }
    }
}

macro_rules! scalars {
    ($($method:ident: $type:ty => $write:ident,)*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Written {
            Ok(self.cbor.$write(value)?.ok()?)
        }
    )*};
}

impl<'w, 'a> ser::Serializer for &'w mut Writer<'a> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Items<'w, 'a>;
    type SerializeTuple = Items<'w, 'a>;
    type SerializeTupleStruct = Items<'w, 'a>;
    type SerializeTupleVariant = Items<'w, 'a>;
    type SerializeMap = Items<'w, 'a>;
    type SerializeStruct = Items<'w, 'a>;
    type SerializeStructVariant = Items<'w, 'a>;

    scalars! {
        serialize_bool: bool => bool,
        serialize_u8: u8 => u8,
        serialize_u16: u16 => u16,
        serialize_u32: u32 => u32,
        serialize_u64: u64 => u64,
        serialize_u128: u128 => u128,
        serialize_i8: i8 => i8,
        serialize_i16: i16 => i16,
        serialize_i32: i32 => i32,
        serialize_i64: i64 => i64,
        serialize_i128: i128 => i128,
        serialize_str: &str => str,
        serialize_bytes: &[u8] => bytes,
    }

    #[inline]
    fn serialize_f32(self, value: f32) -> Written {
        Ok(self.cbor.f32(if self.is_key { canonical_float(value.into()) as f32 } else { value })?.ok()?)
    }

    #[inline]
    fn serialize_f64(self, value: f64) -> Written {
        Ok(self.cbor.f64(if self.is_key { canonical_float(value) } else { value })?.ok()?)
    }

    fn serialize_char(self, value: char) -> Written {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_none(self) -> Written {
        Ok(self.cbor.null()?.ok()?)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        self.cbor.tag(Tag::new(SOME_TAG))?;
        self.nested(value)
    }

    #[inline]
    fn serialize_unit(self) -> Written {
        Ok(self.cbor.undefined()?.ok()?)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Written {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_unit_variant(self, _: &'static str, index: u32, variant: &'static str) -> Written {
        self.form.note(variant, index);
        self.serialize_str(variant)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Written {
        value.serialize(self)
    }

    #[inline]
    fn serialize_newtype_variant<T>(self, name: &'static str, index: u32, variant: &'static str, value: &T) -> Written
    where
        T: Serialize + ?Sized,
    {
        if name == MIGRATED {
            self.cbor.tag(Tag::new(VERSION_TAGS + u64::from(index)))?;
            return self.nested(value);
        }
        self.variant(variant, index)?.nested(value)
    }

    #[inline]
    fn serialize_seq(self, announced: Option<usize>) -> Result<Items<'w, 'a>, Error> {
        match announced {
            Some(length) => self.cbor.array(length as u64)?,
            None => self.cbor.begin_array()?,
        };
        Ok(Items { writer: self, announced, count: 0, is_variant: false })
    }

    #[inline]
    fn serialize_map(self, announced: Option<usize>) -> Result<Items<'w, 'a>, Error> {
        match announced {
            Some(length) => self.cbor.map(length as u64)?,
            None => self.cbor.begin_map()?,
        };
        Ok(Items { writer: self, announced, count: 0, is_variant: false })
    }

    #[inline]
    fn serialize_tuple(self, length: usize) -> Result<Items<'w, 'a>, Error> {
        self.serialize_seq(Some(length))
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &'static str, length: usize) -> Result<Items<'w, 'a>, Error> {
        self.serialize_seq(Some(length))
    }

    #[inline]
    fn serialize_struct(self, _: &'static str, length: usize) -> Result<Items<'w, 'a>, Error> {
        self.serialize_map(Some(length))
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        index: u32,
        variant: &str,
        length: usize,
    ) -> Result<Items<'w, 'a>, Error> {
        Writer::in_variant(self.variant(variant, index)?.serialize_seq(Some(length))?)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        index: u32,
        variant: &str,
        length: usize,
    ) -> Result<Items<'w, 'a>, Error> {
        Writer::in_variant(self.variant(variant, index)?.serialize_map(Some(length))?)
    }
}

macro_rules! compounds {
    ($($trait:ident: $method:ident($($name:ident)?) => $write:ident,)*) => {$(
        impl ser::$trait for Items<'_, '_> {
            type Ok = ();
            type Error = Error;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Written {
                self.$write($($name,)? value)
            }

            $(#[inline]
            fn skip_field(&mut self, $name: &'static str) -> Written {
                self.writer.form.note($name, 0);
                if let Some(skipped) = &mut self.writer.skipped {
                    _ = skipped.insert($name);
                }
                Ok(())
            })?

            #[inline]
            fn end(self) -> Written {
                self.close()
            }
        }
    )*};
}

compounds! {
    SerializeSeq: serialize_element() => item,
    SerializeTuple: serialize_element() => item,
    SerializeTupleStruct: serialize_field() => item,
    SerializeTupleVariant: serialize_field() => item,
    SerializeStruct: serialize_field(name) => field,
    SerializeStructVariant: serialize_field(name) => field,
}

impl ser::SerializeMap for Items<'_, '_> {
    type Ok = ();
    type Error = Error;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Written {
        self.item(key)
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
        self.writer.nested(value)
    }

    #[inline]
    fn end(self) -> Written {
        self.close()
    }
}
