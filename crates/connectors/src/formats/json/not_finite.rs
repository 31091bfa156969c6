//! Finds the infinities and NaNs of a record, for which serde_json would write `null` without a word.

use serde::ser::{self, Serialize, Serializer};

/// Is told of each such number by its name, and returns whether to write that name as a string in place of `null`.
pub type Handler = fn(&'static str) -> bool;

/// Wraps a value, and in turn its serializer and each of serde's helpers that leads to a nested value.
pub struct NotFinite<T>(pub T, pub Handler);

impl<T: Serialize + ?Sized> Serialize for NotFinite<&T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(NotFinite(serializer, self.1))
    }
}

fn name_of(number: f64) -> Option<&'static str> {
    match number {
        f64::INFINITY => Some("inf"),
        f64::NEG_INFINITY => Some("-inf"),
        _ => number.is_nan().then_some("NaN"),
    }
}

type Name = &'static str;

macro_rules! floats {
    ($($method:ident($type:ty))+) => {$(
        fn $method(self, number: $type) -> Result<S::Ok, S::Error> {
            match name_of(number.into()).filter(|name| self.1(name)) {
                Some(name) => self.0.serialize_str(name),
                None => self.0.$method(number),
            }
        }
    )+};
}

macro_rules! scalars {
    ($($method:ident($($argument:ident: $type:ty),*))+) => {$(
        fn $method(self, $($argument: $type),*) -> Result<S::Ok, S::Error> {
            self.0.$method($($argument),*)
        }
    )+};
}

macro_rules! wrappers {
    ($($method:ident($($argument:ident: $type:ty),*))+) => {$(
        fn $method<T: Serialize + ?Sized>(self, $($argument: $type,)* value: &T) -> Result<S::Ok, S::Error> {
            self.0.$method($($argument,)* &NotFinite(value, self.1))
        }
    )+};
}

macro_rules! compounds {
    ($($method:ident($($argument:ident: $type:ty),*) -> $helper:ident)+) => {$(
        type $helper = NotFinite<S::$helper>;

        fn $method(self, $($argument: $type),*) -> Result<Self::$helper, S::Error> {
            Ok(NotFinite(self.0.$method($($argument),*)?, self.1))
        }
    )+};
}

impl<S: Serializer> Serializer for NotFinite<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    floats!(serialize_f32(f32) serialize_f64(f64));
    scalars! {
        serialize_bool(value: bool) serialize_char(value: char) serialize_str(value: &str) serialize_bytes(value: &[u8])
        serialize_i8(value: i8) serialize_i16(value: i16) serialize_i32(value: i32) serialize_i64(value: i64)
        serialize_u8(value: u8) serialize_u16(value: u16) serialize_u32(value: u32) serialize_u64(value: u64)
        serialize_i128(value: i128) serialize_u128(value: u128) serialize_none() serialize_unit()
        serialize_unit_struct(name: Name) serialize_unit_variant(name: Name, index: u32, variant: Name)
    }
    wrappers! {
        serialize_some() serialize_newtype_struct(name: Name)
        serialize_newtype_variant(name: Name, index: u32, variant: Name)
    }
    compounds! {
        serialize_seq(length: Option<usize>) -> SerializeSeq
        serialize_tuple(length: usize) -> SerializeTuple
        serialize_tuple_struct(name: Name, length: usize) -> SerializeTupleStruct
        serialize_tuple_variant(name: Name, index: u32, variant: Name, length: usize) -> SerializeTupleVariant
        serialize_map(length: Option<usize>) -> SerializeMap
        serialize_struct(name: Name, length: usize) -> SerializeStruct
        serialize_struct_variant(name: Name, index: u32, variant: Name, length: usize) -> SerializeStructVariant
    }
}

macro_rules! helpers {
    ($($helper:ident { $($method:ident($($key:ident)?))+ })+) => {$(
        impl<S: ser::$helper> ser::$helper for NotFinite<S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($key: Name,)? value: &T) -> Result<(), S::Error> {
                self.0.$method($($key,)? &NotFinite(value, self.1))
            })+

            fn end(self) -> Result<S::Ok, S::Error> {
                self.0.end()
            }
        }
    )+};
}

helpers! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(key) }
    SerializeStructVariant { serialize_field(key) }
}
