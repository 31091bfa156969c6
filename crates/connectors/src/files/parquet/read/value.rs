//! One value of a column, and the forms in which a field can take it.

use super::batch::Values;
use super::column_type::ColumnType;
use super::misread::Misread;
use crate::time::Decoded;
use serde::de::Error as _;
use std::borrow::Cow;

/// An `f64` holds so many decimal digits exactly.
const DIGITS_OF_F64: u8 = 15;

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Decimal {
        unscaled: i128,
        scale: u8,
        is_short: bool,
    },
    Text(&'a [u8]),
    Binary(&'a [u8]),
    Uuid(&'a [u8]),
    Timestamp(Decoded),
    /// Its midnight.
    Date(Decoded),
    /// On the first day of 1970.
    TimeOfDay(Decoded),
}

impl<'a> Value<'a> {
    #[inline]
    pub fn of(column_type: ColumnType, values: &'a Values, slot: usize) -> Value<'a> {
        let time = |(second, nanos), is_local| Decoded { second, nanos, is_local };
        match (values, column_type) {
            (_, ColumnType::Null) => Value::Null,
            (Values::Integers(all), ColumnType::Bool) => Value::Bool(all[slot] != 0),
            (Values::Integers(all), ColumnType::Timestamp { unit, is_local }) => {
                Value::Timestamp(time(unit.split(all[slot]), is_local))
            }
            (Values::Integers(all), ColumnType::Date) => Value::Date(time((all[slot].saturating_mul(86_400), 0), true)),
            (Values::Integers(all), ColumnType::TimeOfDay(unit)) => Value::TimeOfDay(time(unit.split(all[slot]), true)),
            (Values::Integers(all), ColumnType::Integer { is_signed: false, .. }) => {
                Value::Integer(all[slot].cast_unsigned().into())
            }
            (Values::Integers(all), _) => Value::Integer(all[slot].into()),
            (Values::Wide(all), ColumnType::Decimal { precision, scale }) => {
                Value::Decimal { unscaled: all[slot], scale, is_short: precision <= DIGITS_OF_F64 }
            }
            (Values::Wide(all), _) => {
                let (second, nanos) = (all[slot].div_euclid(1_000_000_000), all[slot].rem_euclid(1_000_000_000));
                Value::Timestamp(time((second as i64, nanos as u32), false))
            }
            (Values::Entries(all, dictionary), _) => Value::Text(dictionary.bytes(all[slot])),
            (Values::Floats(all), _) => Value::Float(all[slot]),
            (Values::Bytes(all), ColumnType::Uuid) => Value::Uuid(all[slot].data()),
            (Values::Bytes(all), ColumnType::Binary) => Value::Binary(all[slot].data()),
            (Values::Bytes(all), _) => Value::Text(all[slot].data()),
        }
    }

    /// A time is in milliseconds since 1970, as a `Timestamp` is.
    pub fn integer(self) -> Result<i128, Misread> {
        match self {
            Value::Integer(number) => Ok(number),
            Value::Float(number) if number.fract() == 0.0 && number.abs() < 2f64.powi(53) => Ok(number as i128),
            Value::Decimal { unscaled, scale, .. } if unscaled % 10i128.pow(scale.into()) == 0 => {
                Ok(unscaled / 10i128.pow(scale.into()))
            }
            Value::Timestamp(time) | Value::Date(time) => {
                Ok(i128::from(time.second) * 1000 + i128::from(time.nanos / 1_000_000))
            }
            other => Err(other.is_not("an exact whole number")),
        }
    }

    pub fn float(self) -> Result<f64, Misread> {
        match self {
            Value::Float(number) => Ok(number),
            Value::Integer(number) => Ok(number as f64),
            // Both numbers are exact, so the quotient is the nearest there is.
            Value::Decimal { unscaled, scale, is_short: true } => {
                Ok(unscaled as f64 / 10u64.saturating_pow(scale.into()) as f64)
            }
            Value::Decimal { .. } => self.text()?.parse().map_err(Misread::custom),
            other => Err(other.is_not("a number")),
        }
    }

    pub fn text(self) -> Result<Cow<'a, str>, Misread> {
        let clock = |time: Decoded| time.text().map_err(Misread::custom);
        Ok(match self {
            Value::Text(bytes) | Value::Binary(bytes) => return utf8(bytes).map(Cow::Borrowed),
            Value::Null => "null".into(),
            Value::Bool(truth) => truth.to_string(),
            Value::Integer(number) => number.to_string(),
            Value::Float(number) => number.to_string(),
            Value::Decimal { unscaled, scale, .. } => {
                let digits = format!("{:01$}", unscaled.unsigned_abs(), usize::from(scale) + 1);
                let (whole, fraction) = digits.split_at(digits.len() - usize::from(scale));
                format!("{}{whole}{}{fraction}", if unscaled < 0 { "-" } else { "" }, if scale > 0 { "." } else { "" })
            }
            Value::Uuid(bytes) => {
                let digits =
                    |(index, byte)| format!("{}{byte:02x}", if [4, 6, 8, 10].contains(&index) { "-" } else { "" });
                bytes.iter().enumerate().map(digits).collect()
            }
            Value::Timestamp(time) => clock(time)?,
            Value::Date(time) => clock(time)?.split('T').next().unwrap_or_default().into(),
            Value::TimeOfDay(time) => clock(time)?.rsplit('T').next().unwrap_or_default().into(),
        }
        .into())
    }

    #[cold]
    fn is_not(self, wanted: &str) -> Misread {
        self.text().map_or_else(|error| error, |text| Misread::custom(format_args!("{text} is not {wanted}")))
    }
}

#[inline(always)]
pub fn utf8(bytes: &[u8]) -> Result<&str, Misread> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| Misread::custom("it is not UTF-8"))
}
