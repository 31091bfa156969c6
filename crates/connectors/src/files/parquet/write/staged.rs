//! Serializes a record as a staged row, and checks it against its columns on the way.
//!
//! A nullable value starts with 0 for null, or 1. A number or a time has its width, in little-endian order. Text and
//! bytes come after their length in 4 bytes. Each element of a list or a map comes after a 1, and a 0 follows the last.

use super::schema::{Column, ColumnKind};
use crate::excerpt::excerpt;
use crate::time::{Decoded, Time, Utc};
use serde::Serialize;
use serde::ser::{self, Impossible, Serializer};
use std::fmt;

/// The years 1 and 9999 stand in for the ends of the global window, which few readers could show.
const FIRST_MILLIS: i128 = -62_135_596_800_000;
const LAST_MILLIS: i128 = 253_402_300_799_999;

static BYTE: Column =
    Column { name: String::new(), is_nullable: false, kind: ColumnKind::Integer { bits: 8, is_signed: false } };

#[derive(Debug)]
pub struct Unfit {
    /// From the outermost field.
    path: String,
    cause: String,
}

impl fmt::Display for Unfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.path {
            "" => write!(f, "a record cannot be written as Parquet: {}", self.cause),
            path => write!(f, "the field `{path}` cannot be written as Parquet: {}", self.cause),
        }
    }
}

impl std::error::Error for Unfit {}

impl ser::Error for Unfit {
    fn custom<T: fmt::Display>(cause: T) -> Unfit {
        Unfit { path: String::new(), cause: cause.to_string() }
    }
}

impl Unfit {
    #[cold]
    fn within(self, name: &str) -> Unfit {
        Unfit { path: if self.path.is_empty() { name.into() } else { format!("{name}.{}", self.path) }, ..self }
    }
}

type Result<T = ()> = std::result::Result<T, Unfit>;

#[cold]
fn mismatch<T>(found: &str) -> Result<T> {
    Err(ser::Error::custom(format_args!("it is serialized as {found}, which is not what its `Deserialize` takes")))
}

/// Returns whether a time was rounded.
pub fn write<T: Serialize>(root: &Column, record: &T, bytes: &mut Vec<u8>) -> Result<bool> {
    let mut row = Row { bytes, has_rounded: false };
    row.write(root, record).map(|()| row.has_rounded)
}

struct Row<'a> {
    bytes: &'a mut Vec<u8>,
    has_rounded: bool,
}

impl Row<'_> {
    #[inline]
    fn write<T: Serialize + ?Sized>(&mut self, column: &Column, value: &T) -> Result {
        if !matches!(column.kind, ColumnKind::Json) {
            return value.serialize(Slot { row: self, column });
        }
        match &*serde_json::to_vec(value).map_err(ser::Error::custom)? {
            b"null" if column.is_nullable => Slot { row: self, column }.serialize_none(),
            json => Slot { row: self, column }.sized(json),
        }
    }
}

/// The place of one value in a row.
struct Slot<'a, 'b> {
    row: &'a mut Row<'b>,
    column: &'a Column,
}

impl<'a, 'b> Slot<'a, 'b> {
    #[inline]
    fn fixed(&mut self, bytes: &[u8]) -> Result {
        if self.column.is_nullable {
            self.row.bytes.push(1);
        }
        self.row.bytes.extend_from_slice(bytes);
        Ok(())
    }

    #[inline]
    fn sized(mut self, bytes: &[u8]) -> Result {
        // A longer value makes its row too long, which is refused.
        self.fixed(&(bytes.len() as u32).to_le_bytes())?;
        self.row.bytes.extend_from_slice(bytes);
        Ok(())
    }

    #[inline]
    fn integer(mut self, number: i128) -> Result {
        let (number, bits, range) = match self.column.kind {
            ColumnKind::Integer { bits: 128, .. } => (number, 128, 1 - 10i128.pow(38)..10i128.pow(38)),
            ColumnKind::Integer { bits, is_signed: true } => (number, bits, -1 << (bits - 1)..1 << (bits - 1)),
            ColumnKind::Integer { bits, is_signed: false } => (number, bits, 0..1 << bits),
            ColumnKind::Millis if number == i64::MIN.into() => (FIRST_MILLIS, 64, -1 << 63..0),
            ColumnKind::Millis if number == i64::MAX.into() => (LAST_MILLIS, 64, 0..1 << 63),
            ColumnKind::Millis => (number, 64, -1 << 63..1 << 63),
            _ => return mismatch("an integer"),
        };
        if !range.contains(&number) {
            return Err(ser::Error::custom(format_args!("{number} is too large for its column")));
        }
        self.fixed(&number.to_le_bytes()[..usize::from(bits / 8)])
    }

    fn time(mut self, text: &str) -> Result {
        let refusal = |_| ser::Error::custom(format_args!("{} is not a time as in RFC 3339", excerpt(text)));
        let Decoded { second, nanos, .. } = text.parse::<Time<Utc>>().map_err(refusal)?.decoded();
        if matches!(self.column.kind, ColumnKind::Date) {
            return self.fixed(&(second.div_euclid(86_400) as i32).to_le_bytes());
        }
        self.row.has_rounded |= nanos % 1000 != 0;
        self.fixed(&(second * 1_000_000 + i64::from(nanos / 1000)).to_le_bytes())
    }

    fn compound(mut self, found: &str, fits: bool) -> Result<Compound<'a, 'b>> {
        if !fits {
            return mismatch(found);
        }
        self.fixed(if matches!(self.column.kind, ColumnKind::Bytes) { &[0; 4] } else { &[] })?;
        Ok(Compound { start: self.row.bytes.len(), written: 0, row: self.row, column: self.column })
    }

    fn members(self, found: &str) -> Result<Compound<'a, 'b>> {
        let fits = matches!(self.column.kind, ColumnKind::Struct(_));
        self.compound(found, fits)
    }
}

macro_rules! integers {
    ($($method:ident $type:ty)+) => {$(
        #[inline]
        fn $method(self, number: $type) -> Result {
            self.integer(number.into())
        }
    )+};
}

impl<'a, 'b> Serializer for Slot<'a, 'b> {
    type Ok = ();
    type Error = Unfit;
    type SerializeSeq = Compound<'a, 'b>;
    type SerializeTuple = Compound<'a, 'b>;
    type SerializeTupleStruct = Compound<'a, 'b>;
    type SerializeTupleVariant = Impossible<(), Unfit>;
    type SerializeMap = Compound<'a, 'b>;
    type SerializeStruct = Compound<'a, 'b>;
    type SerializeStructVariant = Impossible<(), Unfit>;

    integers! {
        serialize_i8 i8 serialize_i16 i16 serialize_i32 i32 serialize_i64 i64 serialize_i128 i128
        serialize_u8 u8 serialize_u16 u16 serialize_u32 u32 serialize_u64 u64
    }

    fn serialize_u128(self, number: u128) -> Result {
        self.integer(
            number.try_into().map_err(|_| ser::Error::custom(format_args!("{number} is too large for its column")))?,
        )
    }

    fn serialize_bool(mut self, truth: bool) -> Result {
        if matches!(self.column.kind, ColumnKind::Bool) {
            self.fixed(&[truth.into()])
        } else {
            mismatch("a truth value")
        }
    }

    fn serialize_f32(self, number: f32) -> Result {
        self.serialize_f64(number.into())
    }

    fn serialize_f64(mut self, number: f64) -> Result {
        match self.column.kind {
            ColumnKind::Float { bits: 64 } => self.fixed(&number.to_le_bytes()),
            ColumnKind::Float { .. } => self.fixed(&(number as f32).to_le_bytes()),
            _ => mismatch("a floating-point number"),
        }
    }

    fn serialize_char(self, letter: char) -> Result {
        self.serialize_str(letter.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result {
        match self.column.kind {
            ColumnKind::Text | ColumnKind::Bytes => self.sized(text.as_bytes()),
            ColumnKind::Time { .. } | ColumnKind::Date => self.time(text),
            _ => mismatch("text"),
        }
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result {
        if matches!(self.column.kind, ColumnKind::Bytes) { self.sized(bytes) } else { mismatch("bytes") }
    }

    fn serialize_none(self) -> Result {
        if !self.column.is_nullable {
            return mismatch("nothing");
        }
        self.row.bytes.push(0);
        Ok(())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result {
        self.serialize_none()
    }

    fn serialize_unit_struct(self, _: &str) -> Result {
        self.serialize_none()
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, _: u32, _: &str, _: &T) -> Result {
        mismatch("a variant with data")
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Compound<'a, 'b>> {
        let fits = matches!(self.column.kind, ColumnKind::List(_) | ColumnKind::Bytes);
        self.compound("a list", fits)
    }

    fn serialize_tuple(self, _: usize) -> Result<Compound<'a, 'b>> {
        self.members("a tuple")
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Compound<'a, 'b>> {
        self.members("a tuple")
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, _: &str, _: usize) -> Result<Impossible<(), Unfit>> {
        mismatch("a variant with data")
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Compound<'a, 'b>> {
        let fits = matches!(self.column.kind, ColumnKind::Map(_));
        self.compound("a map", fits)
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Compound<'a, 'b>> {
        self.members("a struct")
    }

    fn serialize_struct_variant(self, _: &str, _: u32, _: &str, _: usize) -> Result<Impossible<(), Unfit>> {
        mismatch("a variant with data")
    }
}

struct Compound<'a, 'b> {
    row: &'a mut Row<'b>,
    column: &'a Column,
    /// Where its content starts in the row.
    start: usize,
    /// The members of a struct so far.
    written: usize,
}

impl<'a> Compound<'a, '_> {
    fn members_left(&self) -> &'a [Column] {
        if let ColumnKind::Struct(members) = &self.column.kind { &members[self.written..] } else { &[] }
    }

    /// Writes a null for each of the next `count` members.
    fn skip(&mut self, count: usize) -> Result {
        for column in &self.members_left()[..count] {
            Slot { row: self.row, column }.serialize_none().map_err(|error| error.within(&column.name))?;
        }
        self.written += count;
        Ok(())
    }

    #[inline]
    fn element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        let column = match &self.column.kind {
            ColumnKind::List(element) => &**element,
            ColumnKind::Map(parts) => &parts[0],
            ColumnKind::Bytes => return self.row.write(&BYTE, value),
            _ => {
                let Some(member) = self.members_left().first() else { return mismatch("a longer tuple") };
                self.written += 1;
                return self.row.write(member, value).map_err(|error| error.within(&member.name));
            }
        };
        self.row.bytes.push(1);
        self.row.write(column, value)
    }

    fn finish(mut self) -> Result {
        match self.column.kind {
            ColumnKind::Struct(_) => return self.skip(self.members_left().len()),
            ColumnKind::Bytes => {
                let length = (self.row.bytes.len() - self.start) as u32;
                self.row.bytes[self.start - 4..self.start].copy_from_slice(&length.to_le_bytes());
            }
            _ => self.row.bytes.push(0),
        }
        Ok(())
    }
}

macro_rules! sequences {
    ($($trait:ident $method:ident)+) => {$(
        impl ser::$trait for Compound<'_, '_> {
            type Ok = ();
            type Error = Unfit;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
                self.element(value)
            }

            fn end(self) -> Result {
                self.finish()
            }
        }
    )+};
}

sequences!(SerializeSeq serialize_element SerializeTuple serialize_element SerializeTupleStruct serialize_field);

impl ser::SerializeMap for Compound<'_, '_> {
    type Ok = ();
    type Error = Unfit;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result {
        self.element(key)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        if let ColumnKind::Map(parts) = &self.column.kind {
            self.row.write(&parts[1], value)
        } else {
            mismatch("a map")
        }
    }

    fn end(self) -> Result {
        self.finish()
    }
}

impl ser::SerializeStruct for Compound<'_, '_> {
    type Ok = ();
    type Error = Unfit;

    #[inline]
    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result {
        match self.members_left().iter().position(|member| member.name == name) {
            Some(0) => {}
            Some(skipped) => self.skip(skipped)?,
            None => return mismatch("a field").map_err(|error| error.within(name)),
        }
        self.element(value)
    }

    fn end(self) -> Result {
        self.finish()
    }
}
