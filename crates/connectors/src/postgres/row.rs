//! A record as a JSON object, from which the server reads each column by that column's own type.

use crate::permanent;
use millstream_core::Result;
use serde::ser::{self, Serialize, Serializer};

pub fn encode<T: Serialize>(record: &T) -> Result<String> {
    let row = serde_json::to_string(&Exact(record));
    let row = row.map_err(|error| permanent(format!("a record cannot be written as a row: {error}")))?;
    if row.starts_with('{') {
        return Ok(row);
    }
    let found = excerpt(&row);
    Err(permanent(format!("a row needs named fields, as a struct or a map has, but the record is {found}")))
}

/// The start of a text that may be of any length.
pub fn excerpt(text: &str) -> String {
    text.char_indices().nth(300).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// Wraps a value, a serializer or a part of one, so that NaN and the infinities become the words that the server
/// reads. JSON alone would turn them into null.
struct Exact<T>(T);

impl<T: Serialize + ?Sized> Serialize for Exact<&T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(Exact(serializer))
    }
}

fn word_for(number: f64) -> Option<&'static str> {
    let word = if number.is_nan() {
        "NaN"
    } else if number > 0.0 {
        "Infinity"
    } else {
        "-Infinity"
    };
    (!number.is_finite()).then_some(word)
}

macro_rules! pass_on {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {
        $(fn $method(self, $($argument: $type),*) -> Result<S::Ok, S::Error> {
            self.0.$method($($argument),*)
        })*
    };
}

macro_rules! pass_on_wrapped {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {
        $(fn $method<T: Serialize + ?Sized>(self, $($argument: $type,)* value: &T) -> Result<S::Ok, S::Error> {
            self.0.$method($($argument,)* &Exact(value))
        })*
    };
}

macro_rules! compounds {
    ($($kind:ident $method:ident($($argument:ident: $type:ty),*))*) => {
        $(type $kind = Exact<S::$kind>;

        fn $method(self, $($argument: $type),*) -> Result<Self::$kind, S::Error> {
            self.0.$method($($argument),*).map(Exact)
        })*
    };
}

type Name = &'static str;

impl<S: Serializer> Serializer for Exact<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    fn serialize_f32(self, number: f32) -> Result<S::Ok, S::Error> {
        match word_for(number.into()) {
            Some(word) => self.0.serialize_str(word),
            None => self.0.serialize_f32(number),
        }
    }

    fn serialize_f64(self, number: f64) -> Result<S::Ok, S::Error> {
        match word_for(number) {
            Some(word) => self.0.serialize_str(word),
            None => self.0.serialize_f64(number),
        }
    }

    pass_on! {
        serialize_i8(n: i8) serialize_i16(n: i16) serialize_i32(n: i32) serialize_i64(n: i64) serialize_i128(n: i128)
        serialize_u8(n: u8) serialize_u16(n: u16) serialize_u32(n: u32) serialize_u64(n: u64) serialize_u128(n: u128)
        serialize_bool(flag: bool) serialize_char(letter: char) serialize_str(text: &str) serialize_bytes(bytes: &[u8])
        serialize_none() serialize_unit() serialize_unit_struct(name: Name)
        serialize_unit_variant(name: Name, index: u32, variant: Name)
    }

    pass_on_wrapped! {
        serialize_some() serialize_newtype_struct(name: Name)
        serialize_newtype_variant(name: Name, index: u32, variant: Name)
    }

    compounds! {
        SerializeSeq serialize_seq(length: Option<usize>)
        SerializeTuple serialize_tuple(length: usize)
        SerializeTupleStruct serialize_tuple_struct(name: Name, length: usize)
        SerializeTupleVariant serialize_tuple_variant(name: Name, index: u32, variant: Name, length: usize)
        SerializeMap serialize_map(length: Option<usize>)
        SerializeStruct serialize_struct(name: Name, length: usize)
        SerializeStructVariant serialize_struct_variant(name: Name, index: u32, variant: Name, length: usize)
    }
}

macro_rules! parts {
    ($($kind:ident { $($method:ident($($name:ident)?))* })*) => {
        $(impl<S: ser::$kind> ser::$kind for Exact<S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($name: Name,)? value: &T) -> Result<(), S::Error> {
                self.0.$method($($name,)? &Exact(value))
            })*

            fn end(self) -> Result<S::Ok, S::Error> {
                self.0.end()
            }
        })*
    };
}

parts! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(name) }
    SerializeStructVariant { serialize_field(name) }
}
