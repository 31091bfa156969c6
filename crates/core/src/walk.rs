//! Walks the serde form of a value without writing it, to hash a key, or to weigh or prefetch a record.

use serde::ser::{self, Serialize};
use std::fmt::{Display, Write};

/// Is shown the parts of a value, in order.
pub(super) trait Leaves {
    /// A number that takes `size` bytes in memory.
    fn number(&mut self, value: u64, size: usize);
    fn bytes(&mut self, bytes: &[u8]);

    #[inline(always)]
    fn float(&mut self, value: f64, size: usize) {
        self.number(canonical_float(value).to_bits(), size);
    }

    #[inline]
    fn variant(&mut self, name: &'static str) {
        self.bytes(name.as_bytes());
    }

    /// A value that is written as the text which it displays.
    fn displayed<T: Display + ?Sized>(&mut self, value: &T) {
        self.bytes(value.to_string().as_bytes());
    }

    /// The start of a sequence or a map.
    #[inline]
    fn collection(&mut self) {}
}

/// The wrappers that make a key of a float take the two zeros for one value, and all NaNs for another.
#[inline(always)]
pub(crate) fn canonical_float(value: f64) -> f64 {
    const QUIET_NAN: f64 = f64::from_bits(0x7ff8 << 48);
    if value.is_nan() { QUIET_NAN } else { value + 0.0 }
}

/// A value that fails to serialize does so at the same part each time, so the walk just ends there.
#[inline(always)]
pub(super) fn walk<L: Leaves>(value: &(impl Serialize + ?Sized), leaves: L) -> L {
    let mut walker = Walker(leaves);
    let _ = value.serialize(&mut walker);
    walker.0
}

/// An estimate of the bytes that `value` occupies, including what it owns on the heap.
#[inline]
pub fn weigh<T: Serialize>(value: &T) -> usize {
    struct Footprint(usize);

    impl Leaves for Footprint {
        #[inline]
        fn number(&mut self, _: u64, size: usize) {
            self.0 += size;
        }

        #[inline]
        fn bytes(&mut self, bytes: &[u8]) {
            self.0 += size_of::<Vec<u8>>() + bytes.len();
        }

        #[inline]
        fn variant(&mut self, _: &'static str) {}

        /// Plain data, such as a time, is not formatted. Only the text tells how much memory any other value has.
        #[inline]
        fn displayed<T: Display + ?Sized>(&mut self, value: &T) {
            self.0 += size_of_val(value);
            let name = std::any::type_name::<T>();
            if std::mem::needs_drop::<T>() || name.starts_with('&') || name.starts_with("core::fmt::Arguments") {
                let _ = write!(self, "{value}");
            }
        }

        #[inline]
        fn collection(&mut self) {
            self.0 += size_of::<Vec<u8>>();
        }
    }

    impl Write for Footprint {
        fn write_str(&mut self, text: &str) -> std::fmt::Result {
            self.0 += text.len();
            Ok(())
        }
    }

    if std::mem::needs_drop::<T>() { walk(value, Footprint(0)).0.max(size_of::<T>()) } else { size_of::<T>() }
}

/// A generous estimate of what `value` takes from the allocator. Unlike [`weigh`], it allows for the allocator's
/// overhead and for the spare room of collections, which serde does not show.
pub fn allocated<T: Serialize>(value: &T) -> usize {
    const SMALLEST_ALLOCATION: usize = 32;
    const EMPTY_COLLECTION: usize = 64;
    const SPARE_ROOM: usize = 2;

    struct Allocations {
        bytes: usize,
        /// The parts before the first collection lie in the value itself.
        is_in_collection: bool,
    }

    impl Leaves for Allocations {
        fn number(&mut self, _: u64, size: usize) {
            self.bytes += usize::from(self.is_in_collection) * SPARE_ROOM * size;
        }

        fn bytes(&mut self, bytes: &[u8]) {
            self.number(0, size_of::<Vec<u8>>());
            self.bytes += (bytes.len() + size_of::<usize>()).next_multiple_of(16).max(SMALLEST_ALLOCATION);
        }

        fn variant(&mut self, _: &'static str) {
            self.number(0, size_of::<u32>());
        }

        fn collection(&mut self) {
            (self.bytes, self.is_in_collection) = (self.bytes + EMPTY_COLLECTION, true);
        }
    }

    if std::mem::needs_drop::<T>() { walk(value, Allocations { bytes: 0, is_in_collection: false }).bytes } else { 0 }
}

/// Gives `each` the address of every text in `value`.
#[inline(always)]
pub fn locate_texts(value: &impl Serialize, each: impl Fn(usize)) {
    struct Addresses<F>(F);

    impl<F: Fn(usize)> Leaves for Addresses<F> {
        #[inline(always)]
        fn number(&mut self, _: u64, _: usize) {}

        #[inline(always)]
        fn bytes(&mut self, bytes: &[u8]) {
            self.0(bytes.as_ptr().addr());
        }

        #[inline(always)]
        fn variant(&mut self, _: &'static str) {}

        #[inline(always)]
        fn displayed<T: Display + ?Sized>(&mut self, _: &T) {}
    }

    walk(value, Addresses(each));
}

struct Walker<L>(L);

type Walked = Result<(), std::fmt::Error>;

macro_rules! numbers {
    ($($method:ident: $type:ty => $widen:expr,)*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Walked {
            self.0.number($widen(value), size_of::<$type>());
            Ok(())
        }
    )*};
}

#[inline]
fn signed(value: impl Into<i64>) -> u64 {
    value.into().cast_unsigned()
}

impl<L: Leaves> ser::Serializer for &mut Walker<L> {
    type Ok = ();
    type Error = std::fmt::Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    numbers! {
        serialize_bool: bool => u64::from,
        serialize_char: char => u64::from,
        serialize_u8: u8 => u64::from,
        serialize_u16: u16 => u64::from,
        serialize_u32: u32 => u64::from,
        serialize_u64: u64 => u64::from,
        serialize_i8: i8 => signed,
        serialize_i16: i16 => signed,
        serialize_i32: i32 => signed,
        serialize_i64: i64 => signed,
    }

    #[inline]
    fn serialize_f32(self, value: f32) -> Walked {
        self.0.float(value.into(), size_of::<f32>());
        Ok(())
    }

    #[inline]
    fn serialize_f64(self, value: f64) -> Walked {
        self.0.float(value, size_of::<f64>());
        Ok(())
    }

    fn serialize_i128(self, value: i128) -> Walked {
        self.serialize_u128(value.cast_unsigned())
    }

    fn serialize_u128(self, value: u128) -> Walked {
        self.0.number(value as u64, size_of::<u64>());
        self.serialize_u64((value >> 64) as u64)
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Walked {
        self.serialize_bytes(value.as_bytes())
    }

    #[inline]
    fn serialize_bytes(self, value: &[u8]) -> Walked {
        self.0.bytes(value);
        Ok(())
    }

    #[inline]
    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Walked {
        self.0.displayed(value);
        Ok(())
    }

    #[inline]
    fn serialize_none(self) -> Walked {
        self.serialize_u64(0)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Walked {
        self.0.number(1, 0);
        value.serialize(self)
    }

    fn serialize_unit(self) -> Walked {
        Ok(())
    }

    fn serialize_unit_struct(self, _: &'static str) -> Walked {
        Ok(())
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Walked {
        self.0.variant(variant);
        Ok(())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Walked {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T>(self, _: &'static str, _: u32, variant: &'static str, value: &T) -> Walked
    where
        T: Serialize + ?Sized,
    {
        self.0.variant(variant);
        value.serialize(self)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self, Self::Error> {
        self.0.collection();
        Ok(self)
    }

    fn serialize_tuple(self, _: usize) -> Result<Self, Self::Error> {
        Ok(self)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Self, Self::Error> {
        Ok(self)
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, variant: &'static str, _: usize) -> Result<Self, Self::Error> {
        self.0.variant(variant);
        Ok(self)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self, Self::Error> {
        self.0.collection();
        Ok(self)
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self, Self::Error> {
        Ok(self)
    }

    fn serialize_struct_variant(self, _: &str, _: u32, variant: &'static str, _: usize) -> Result<Self, Self::Error> {
        self.0.variant(variant);
        Ok(self)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

macro_rules! compounds {
    ($($trait:ident { $($method:ident($($name:ty)?)),* })*) => {$(
        impl<L: Leaves> ser::$trait for &mut Walker<L> {
            type Ok = ();
            type Error = std::fmt::Error;

            $(#[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> Walked {
                value.serialize(&mut **self)
            })*

            #[inline]
            fn end(self) -> Walked {
                Ok(())
            }
        }
    )*};
}

compounds! {
    SerializeSeq { serialize_element() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeStruct { serialize_field(&'static str) }
    SerializeStructVariant { serialize_field(&'static str) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_weight_includes_the_heap() {
        assert_eq!(weigh(&(1u32, 2u32)), 8);
        assert_eq!(weigh(&"x".repeat(1000)), size_of::<String>() + 1000);
        assert_eq!(weigh(&vec![vec![0u64; 100]; 2]), 3 * size_of::<Vec<u64>>() + 1600);
    }

    struct Shown<T>(T);

    impl<T: Display> Serialize for Shown<T> {
        fn serialize<S: ser::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_str(&self.0)
        }
    }

    #[test]
    fn plain_data_is_weighed_without_being_formatted_and_displayed_memory_still_counts() {
        struct Instant(u64);

        impl Display for Instant {
            fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                panic!("{} was formatted", self.0)
            }
        }

        assert_eq!(weigh(&vec![Shown(Instant(1)), Shown(Instant(2))]), size_of::<Vec<u8>>() + 16);
        let text = "x".repeat(1000);
        assert!(weigh(&Shown(text.clone())) >= 1000);
        assert!(weigh(&vec![Shown(&text)]) >= 1000);
        assert!(weigh(&vec![Shown(format_args!("{text}"))]) >= 1000);
    }
}
