//! Shows one cell to serde. The field's type decides what the text means: `NA` is missing in an `Option`, and is
//! Namibia in a `String`.

use super::numbers::Decimal;
use super::record::Error;
use crate::formats::excerpt;
use serde::de::value::StrDeserializer;
use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};
use std::borrow::Cow;
use std::str::FromStr;

#[derive(Clone, Copy)]
pub struct Cell<'a>(pub &'a str, pub Decimal);

impl<'a> Cell<'a> {
    fn is_missing(self) -> bool {
        let text = self.0.trim();
        ["", "NA", "N/A", "#N/A", "NaN", "null", "\\N"].iter().any(|missing| text.eq_ignore_ascii_case(missing))
    }

    #[inline]
    fn number(self) -> Result<Cow<'a, str>, Error> {
        let text = self.0.trim();
        let Some(number) = self.1.normalize(text) else {
            let problem = "could have a decimal mark or a mark between thousands";
            return Err(Error::custom(format!("{} {problem}; see `decimal_comma` and `decimal_point`", excerpt(text))));
        };
        Ok(if number.starts_with('−') { number.replacen('−', "-", 1).into() } else { number })
    }

    /// A NaN would spread through every sum and comparison that it reaches.
    fn float<F: FromStr + Copy + Into<f64>>(self) -> Result<F, Error> {
        let number = self.number()?.parse().ok().filter(|&number: &F| !number.into().is_nan());
        number.ok_or_else(|| self.is_not("a number such as -1234.5"))
    }

    fn integer<I: FromStr>(self, what: &str) -> Result<I, Error> {
        // Data frames write `3.0` in a column of integers that has gaps. `3.000` may mean three thousand.
        let text = self.number()?;
        text.strip_suffix(".0").or(text.strip_suffix(".00")).unwrap_or(&text).parse().map_err(|_| self.is_not(what))
    }

    /// A list or a struct within a record is written as JSON.
    fn json(self) -> Result<serde_json::Value, Error> {
        serde_json::from_str(self.0).map_err(|_| self.is_not("JSON"))
    }

    fn is_not(self, what: &str) -> Error {
        let is_numeric = self.0.chars().all(|c| c.is_ascii_digit() || c.is_whitespace() || "+-.,'".contains(c));
        let hint = match self.0.trim().contains([',', ' ', '\'', '\u{A0}', '\u{202F}']) {
            _ if self.is_missing() => "; make the field an `Option` if it may be missing",
            true if is_numeric => "; see `decimal_comma` and `decimal_point`",
            _ => "",
        };
        Error::custom(format!("{} is not {what}{hint}", excerpt(self.0)))
    }
}

macro_rules! integers {
    ($($method:ident $visit:ident $type:ty),+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.integer(concat!("a whole number that fits ", stringify!($type)))?)
        }
    )+};
}

impl<'de> Deserializer<'de> for Cell<'_> {
    type Error = Error;

    /// With no type to go by, only text that is written as JSON would write it is a number or a truth value.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let text = self.1.normalize(self.0).unwrap_or_default();
        match (self.0, text.parse::<serde_json::Number>()) {
            ("true" | "false", _) => self.deserialize_bool(visitor),
            (_, Ok(number)) if number.is_f64() && !text.contains('.') => visitor.visit_str(self.0),
            (_, Ok(number)) => number.deserialize_any(visitor).map_err(Error::custom),
            _ if self.is_missing() => visitor.visit_none(),
            _ => visitor.visit_str(self.0),
        }
    }

    integers! {
        deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16, deserialize_i32 visit_i32 i32,
        deserialize_i64 visit_i64 i64, deserialize_i128 visit_i128 i128,
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64, deserialize_u128 visit_u128 u128
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f32(self.float()?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.float()?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let is_among = |words: [&str; 4]| words.iter().any(|word| self.0.trim().eq_ignore_ascii_case(word));
        match (is_among(["true", "1", "yes", "t"]), is_among(["false", "0", "no", "f"])) {
            (false, false) => Err(self.is_not("true or false")),
            (is_true, _) => visitor.visit_bool(is_true),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.0)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.0)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.0)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_missing() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        visitor.visit_enum(StrDeserializer::new(self.0.trim()))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.json()?.deserialize_seq(visitor).map_err(Error::custom)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.json()?.deserialize_map(visitor).map_err(Error::custom)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    serde::forward_to_deserialize_any! {
        bytes byte_buf unit unit_struct tuple_struct identifier ignored_any
    }
}

impl IntoDeserializer<'_, Error> for Cell<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
