//! What the values of a column mean, and which types of field can take them.

use crate::files::parquet::shape::{Kind, Shape};
use parquet::basic::{ConvertedType as Converted, LogicalType as Logical, TimeUnit, Type as Physical};
use parquet::schema::types::ColumnDescriptor;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Millis,
    Micros,
    Nanos,
}

impl Unit {
    fn of(unit: &TimeUnit) -> Unit {
        match unit {
            TimeUnit::MILLIS => Unit::Millis,
            TimeUnit::MICROS => Unit::Micros,
            TimeUnit::NANOS => Unit::Nanos,
        }
    }

    /// The whole seconds in `count` of it, rounded down, and the nanoseconds that are left.
    #[inline(always)]
    pub fn split(self, count: i64) -> (i64, u32) {
        let by = |per_second: i64| {
            (count.div_euclid(per_second), (count.rem_euclid(per_second) * (1_000_000_000 / per_second)) as u32)
        };
        match self {
            Unit::Millis => by(1_000),
            Unit::Micros => by(1_000_000),
            Unit::Nanos => by(1_000_000_000),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    Bool,
    Integer {
        bits: u8,
        is_signed: bool,
    },
    Float {
        bits: u8,
    },
    Decimal {
        precision: u8,
        scale: u8,
    },
    Text,
    Json,
    Binary,
    Uuid,
    Timestamp {
        unit: Unit,
        is_local: bool,
    },
    /// The timestamp of older versions of Spark and Hive.
    Int96,
    Date,
    TimeOfDay(Unit),
    /// Every value is null.
    Null,
    Unsupported(&'static str),
}

impl ColumnType {
    pub fn of(column: &ColumnDescriptor) -> ColumnType {
        let integer = |bits, is_signed| ColumnType::Integer { bits, is_signed };
        match (column.logical_type_ref(), column.converted_type(), column.physical_type()) {
            (Some(Logical::Unknown), ..) => ColumnType::Null,
            (Some(Logical::Uuid), ..) => ColumnType::Uuid,
            (Some(Logical::Float16), ..) => ColumnType::Float { bits: 16 },
            (Some(Logical::Timestamp(time)), ..) => {
                ColumnType::Timestamp { unit: Unit::of(&time.unit), is_local: !time.is_adjusted_to_u_t_c }
            }
            (Some(Logical::Time(time)), ..) => ColumnType::TimeOfDay(Unit::of(&time.unit)),
            // The crate fills in the older annotation wherever one says the same as the newer.
            (_, Converted::UTF8 | Converted::ENUM, _) => ColumnType::Text,
            (_, Converted::JSON, _) => ColumnType::Json,
            (_, Converted::DECIMAL, _) => {
                match (u8::try_from(column.type_precision()), u8::try_from(column.type_scale())) {
                    (Ok(precision @ ..=38), Ok(scale @ ..=38)) => ColumnType::Decimal { precision, scale },
                    _ => ColumnType::Unsupported("DECIMAL of more than 38 digits"),
                }
            }
            (_, Converted::DATE, _) => ColumnType::Date,
            (_, Converted::TIME_MILLIS, _) => ColumnType::TimeOfDay(Unit::Millis),
            (_, Converted::TIME_MICROS, _) => ColumnType::TimeOfDay(Unit::Micros),
            (_, Converted::TIMESTAMP_MILLIS, _) => ColumnType::Timestamp { unit: Unit::Millis, is_local: false },
            (_, Converted::TIMESTAMP_MICROS, _) => ColumnType::Timestamp { unit: Unit::Micros, is_local: false },
            (_, Converted::INTERVAL, _) => ColumnType::Unsupported("INTERVAL"),
            (_, Converted::INT_8, _) => integer(8, true),
            (_, Converted::INT_16, _) => integer(16, true),
            (_, Converted::UINT_8, _) => integer(8, false),
            (_, Converted::UINT_16, _) => integer(16, false),
            (_, Converted::UINT_32, _) => integer(32, false),
            (_, Converted::UINT_64, _) => integer(64, false),
            (.., Physical::BOOLEAN) => ColumnType::Bool,
            (.., Physical::INT32) => integer(32, true),
            (.., Physical::INT64) => integer(64, true),
            (.., Physical::INT96) => ColumnType::Int96,
            (.., Physical::FLOAT) => ColumnType::Float { bits: 32 },
            (.., Physical::DOUBLE) => ColumnType::Float { bits: 64 },
            (.., Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY) => ColumnType::Binary,
        }
    }

    /// Whether some of its values can become a `shape`. One that cannot, such as 300 for a `u8`, is a bad record.
    pub fn fits(self, shape: &Shape) -> bool {
        use ColumnType::*;
        let is_number = matches!(self, Integer { .. } | Float { .. } | Decimal { .. });
        let is_time = matches!(self, Timestamp { .. } | Int96 | Date);
        let has_bytes = matches!(self, Text | Json | Binary | Uuid);
        match &shape.kind {
            _ if matches!(self, Unsupported(_)) => false,
            _ if self == Null => true,
            Kind::Any => true,
            Kind::Optional(inner) => self.fits(inner),
            Kind::Bool => self == Bool,
            Kind::Integer { bits: 64.., .. } => is_number || is_time,
            Kind::Integer { .. } | Kind::Float { .. } => is_number,
            Kind::Text => has_bytes || is_time || matches!(self, Decimal { .. } | TimeOfDay(_)),
            Kind::Variant => matches!(self, Text | Binary),
            Kind::Bytes => has_bytes,
            Kind::Instant => is_time || is_number || matches!(self, Text | Binary),
            Kind::LocalTime | Kind::Date => is_time || matches!(self, Text | Binary),
            Kind::List(element) => element.is_byte() && matches!(self, Binary | Uuid),
            Kind::Tuple(parts) => parts.iter().all(Shape::is_byte) && matches!(self, Binary | Uuid),
            Kind::Map(..) | Kind::Struct { .. } => false,
        }
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            ColumnType::Bool => f.write_str("BOOLEAN"),
            ColumnType::Integer { bits, is_signed } => write!(f, "{}INT{bits}", if is_signed { "" } else { "U" }),
            ColumnType::Float { bits: 64 } => f.write_str("DOUBLE"),
            ColumnType::Float { bits } => f.write_str(if bits == 32 { "FLOAT" } else { "FLOAT16" }),
            ColumnType::Decimal { precision, scale } => write!(f, "DECIMAL({precision}, {scale})"),
            ColumnType::Text => f.write_str("STRING"),
            ColumnType::Json => f.write_str("JSON"),
            ColumnType::Binary => f.write_str("BINARY"),
            ColumnType::Uuid => f.write_str("UUID"),
            ColumnType::Timestamp { .. } | ColumnType::Int96 => f.write_str("TIMESTAMP"),
            ColumnType::Date => f.write_str("DATE"),
            ColumnType::TimeOfDay(_) => f.write_str("TIME"),
            ColumnType::Null => f.write_str("NULL"),
            ColumnType::Unsupported(name) => f.write_str(name),
        }
    }
}
