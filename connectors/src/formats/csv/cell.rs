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
    #[inline(always)]
    fn is_missing(self) -> bool {
        match self.0.as_bytes() {
            [b'-'..=b'9', ..] => false,
            [] | b"NA" => true,
            _ => self.spells_missing(),
        }
    }

    fn spells_missing(self) -> bool {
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

    #[inline]
    fn float<F: FromStr + Copy + Into<f64>>(self) -> Result<F, Error> {
        let plain = (self.1 == Decimal::Plain).then(|| self.0.parse().ok()).flatten();
        plain.filter(|&number: &F| !number.into().is_nan()).map_or_else(|| self.spelled_float(), Ok)
    }

    /// A NaN would spread through every sum and comparison that it reaches.
    #[inline(never)]
    fn spelled_float<F: FromStr + Copy + Into<f64>>(self) -> Result<F, Error> {
        let number = self.number()?.parse().ok().filter(|&number: &F| !number.into().is_nan());
        number.ok_or_else(|| self.is_not("a number such as -1234.5"))
    }

    #[inline(always)]
    fn integer<I: FromStr + TryFrom<i64>>(self, what: &str) -> Result<I, Error> {
        match plain_integer(self.0).map(I::try_from) {
            Some(Ok(number)) => Ok(number),
            _ => self.spelled_integer(what),
        }
    }

    #[cold]
    fn spelled_integer<I: FromStr>(self, what: &str) -> Result<I, Error> {
        // Data frames write `3.0` in a column of integers that has gaps. `3.000` may mean three thousand.
        let text = self.number()?;
        text.strip_suffix(".0").or(text.strip_suffix(".00")).unwrap_or(&text).parse().map_err(|_| self.is_not(what))
    }

    /// With no type to go by, only text that is written as JSON would write it is a number or a truth value.
    #[inline(never)]
    fn untyped<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let text = self.1.normalize(self.0).unwrap_or_default();
        match (self.0, text.parse::<serde_json::Number>()) {
            ("true" | "false", _) => self.deserialize_bool(visitor),
            (_, Ok(number)) if number.is_f64() && !text.contains('.') => visitor.visit_str(self.0),
            (_, Ok(number)) => number.deserialize_any(visitor).map_err(Error::custom),
            _ if self.is_missing() => visitor.visit_none(),
            _ => visitor.visit_str(self.0),
        }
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

/// A number of up to 18 digits, with nothing else but a minus sign. `-0` is not one, since unsigned types refuse it.
#[inline(always)]
fn plain_integer(text: &str) -> Option<i64> {
    let bytes = text.as_bytes();
    let is_negative = *bytes.first()? == b'-';
    let digits = &bytes[usize::from(is_negative)..];
    let digit = |at: usize| digits.get(at).map(|byte| byte.wrapping_sub(b'0'));
    let size = match digits.len() {
        // Short numbers are read without a loop, whose end would be hard to predict.
        length @ 1..=3 => {
            let (first, middle, last) = (digit(0)?, digit(length / 2)?, digit(length - 1)?);
            let (of_first, of_middle) = const { &[(0, 0), (10, 0), (100, 10)] }[length - 1];
            let size = i64::from(first) * of_first + i64::from(middle) * of_middle + i64::from(last);
            (first.max(middle).max(last) <= 9).then_some(size)?
        }
        4..=18 => {
            digits.iter().try_fold(0, |size, byte| byte.is_ascii_digit().then(|| size * 10 + i64::from(byte - b'0')))?
        }
        _ => return None,
    };
    (size >= i64::from(is_negative)).then_some(std::hint::select_unpredictable(is_negative, -size, size))
}

/// Whether the text starts like a date, and so is neither a number nor missing.
#[inline(always)]
fn starts_like_date(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0'..=b'9', _, _, b'0'..=b'9', b'-', ..])
}

macro_rules! integers {
    ($($method:ident $visit:ident $type:ty),+) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.integer(concat!("a whole number that fits ", stringify!($type)))?)
        }
    )+};
}

impl<'de> Deserializer<'de> for Cell<'_> {
    type Error = Error;

    #[inline(always)]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if starts_like_date(self.0) { visitor.visit_str(self.0) } else { self.untyped(visitor) }
    }

    integers! {
        deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16, deserialize_i32 visit_i32 i32,
        deserialize_i64 visit_i64 i64, deserialize_i128 visit_i128 i128,
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64, deserialize_u128 visit_u128 u128
    }

    #[inline]
    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f32(self.float()?)
    }

    #[inline]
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

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.0)
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.0)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.0)
    }

    #[inline(always)]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_missing() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    #[inline]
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

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::Value;

    fn shown(result: Result<impl std::fmt::Debug, Error>) -> String {
        format!("{result:?}")
    }

    fn cells() -> impl Strategy<Value = String> {
        prop_oneof![
            "-?[0-9]{0,4}",
            "-?[0-9]{17,21}",
            "[-+0-9.,e /:NAan]{0,6}",
            "[0-9][0-9.,e]{2}[0-9e]-[0-9T:-]{0,4}",
            "-?(inf|NaN|null|NA)"
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn each_shortcut_gives_what_the_general_code_gives(text in cells()) {
            for decimal in [Decimal::Plain, Decimal::Point, Decimal::Comma, Decimal::LikelyPoint, Decimal::LikelyComma] {
                let cell = Cell(&text, decimal);
                prop_assert_eq!(cell.is_missing(), cell.spells_missing());
                prop_assert_eq!(shown(cell.integer::<u8>("")), shown(cell.spelled_integer::<u8>("")));
                prop_assert_eq!(shown(cell.integer::<i16>("")), shown(cell.spelled_integer::<i16>("")));
                prop_assert_eq!(shown(cell.integer::<i64>("")), shown(cell.spelled_integer::<i64>("")));
                prop_assert_eq!(shown(cell.integer::<u128>("")), shown(cell.spelled_integer::<u128>("")));
                prop_assert_eq!(shown(cell.float::<f64>()), shown(cell.spelled_float::<f64>()));
                if starts_like_date(&text) {
                    let is_number = decimal.normalize(&text).is_some_and(|text| serde_json::from_str::<Value>(&text).is_ok());
                    prop_assert!(!is_number && !cell.spells_missing());
                }
            }
        }
    }
}
