//! Shows one cell to serde. The field's type decides what the text means: `NA` is missing in an `Option`, and is
//! Namibia in a `String`.

use super::numbers::{Decimal, is_grouped, whole_digits};
use super::record::Error;
use super::values::Values;
use crate::excerpt::excerpt;
use crate::formats::json::whole::WholeNumbers;
use serde::de::value::StrDeserializer;
use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};
use std::borrow::Cow;
use std::str::FromStr;

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub text: &'a str,
    pub column: usize,
    pub values: &'a Values,
}

impl<'a> Cell<'a> {
    #[inline(always)]
    pub fn is_missing(self) -> bool {
        match self.text.as_bytes() {
            _ if self.values.missing.is_some() => self.spells_missing(),
            [b'-'..=b'9', ..] => false,
            [] | b"NA" => true,
            _ => self.spells_missing(),
        }
    }

    fn spells_missing(self) -> bool {
        let text = self.text.trim();
        match &self.values.missing {
            Some(words) => words.iter().any(|word| word.trim() == text),
            None => ["", "NA", "N/A", "#N/A", "NaN", "null", "\\N"].iter().any(|word| text.eq_ignore_ascii_case(word)),
        }
    }

    /// Like `is_missing`, for a field that might also take the word as text.
    #[inline(always)]
    pub fn reads_as_missing(self) -> bool {
        if !self.is_missing() {
            return false;
        }
        if self.text.bytes().any(|byte| byte.is_ascii_graphic()) {
            self.values.note_word(self.column);
            return self.values.column_as_text != Some(self.column);
        }
        true
    }

    /// The user's word for a missing value may be a number, such as `-999`.
    #[inline(always)]
    fn is_stated_missing(self) -> bool {
        self.values.missing.is_some() && self.spells_missing()
    }

    #[inline]
    fn number(self) -> Result<Cow<'a, str>, Error> {
        let number = self.values.decimal.normalize(self.text.trim()).ok_or_else(|| self.has_unclear_mark())?;
        Ok(if number.starts_with('−') { number.replacen('−', "-", 1).into() } else { number })
    }

    #[inline]
    pub fn float<F: FromStr + Copy + Into<f64>>(self) -> Result<F, Error> {
        let is_plain = self.values.decimal == Decimal::Plain && !self.is_stated_missing();
        let plain = is_plain.then(|| self.text.parse().ok()).flatten();
        plain.filter(|&number: &F| !number.into().is_nan()).map_or_else(|| self.spelled_float(), Ok)
    }

    /// A NaN would spread through every sum and comparison that it reaches, so it is a number only where the user's
    /// words for a missing value leave it out.
    #[inline(never)]
    fn spelled_float<F: FromStr + Copy + Into<f64>>(self) -> Result<F, Error> {
        let is_value =
            |&number: &F| !self.is_stated_missing() && (self.values.missing.is_some() || !number.into().is_nan());
        self.number()?.parse().ok().filter(is_value).ok_or_else(|| self.is_not("a number such as -1234.5"))
    }

    #[inline(always)]
    pub fn integer<I: FromStr + TryFrom<i64>>(self, what: &str) -> Result<I, Error> {
        match plain_integer(self.text).map(I::try_from) {
            Some(Ok(number)) if !self.is_stated_missing() => Ok(number),
            _ => self.spelled_integer(what),
        }
    }

    #[cold]
    fn spelled_integer<I: FromStr>(self, what: &str) -> Result<I, Error> {
        // Data frames write `3.0` in a column of integers that has gaps, and R writes `1e+05`.
        let text = self.number()?;
        let number = text.parse().ok().or_else(|| whole_digits(&text)?.parse().ok());
        if number.is_some() && self.values.decimal == Decimal::Plain && is_grouped(&text, '.') {
            return Err(self.has_unclear_mark());
        }
        number.filter(|_| !self.is_stated_missing()).ok_or_else(|| self.is_not(what))
    }

    pub fn truth(self) -> Result<bool, Error> {
        let is_among = |words: [&str; 4]| words.iter().any(|word| self.text.trim().eq_ignore_ascii_case(word));
        match (is_among(["true", "1", "yes", "t"]), is_among(["false", "0", "no", "f"])) {
            (false, false) => Err(self.is_not("true or false")),
            (is_true, _) => Ok(is_true),
        }
    }

    /// With no type to go by, only text that is written as JSON would write it is a number or a truth value.
    #[inline(never)]
    fn untyped<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let text = self.values.decimal.normalize(self.text).unwrap_or_default();
        match (self.text, text.parse::<serde_json::Number>()) {
            _ if self.reads_as_missing() => visitor.visit_none(),
            ("true" | "false", _) => self.deserialize_bool(visitor),
            (_, Ok(number)) if number.is_f64() && !text.contains('.') => visitor.visit_str(self.text),
            (_, Ok(number)) => number.deserialize_any(visitor).map_err(Error::custom),
            _ => visitor.visit_str(self.text),
        }
    }

    /// A list or a struct within a record is written as JSON.
    fn json(self) -> Result<WholeNumbers<serde_json::Value>, Error> {
        serde_json::from_str(self.text).map(WholeNumbers).map_err(|_| self.is_not("JSON"))
    }

    #[cold]
    fn has_unclear_mark(self) -> Error {
        let problem = "could have a decimal mark or a mark between thousands";
        Error::custom(format!("{} {problem}; see `decimal_comma` and `decimal_point`", excerpt(self.text.trim())))
    }

    fn is_not(self, what: &str) -> Error {
        let is_numeric = self.text.chars().all(|c| c.is_ascii_digit() || c.is_whitespace() || "+-.,'".contains(c));
        let hint = match self.text.trim().contains([',', ' ', '\'', '\u{A0}', '\u{202F}']) {
            _ if self.is_missing() => "; make the field an `Option` if it may be missing",
            _ if self.text.trim().is_empty() => "; see `missing`",
            true if is_numeric => "; see `decimal_comma` and `decimal_point`",
            _ => "",
        };
        Error::custom(format!("{} is not {what}{hint}", excerpt(self.text)))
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
        if starts_like_date(self.text) && !self.is_stated_missing() {
            visitor.visit_str(self.text)
        } else {
            self.untyped(visitor)
        }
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
        visitor.visit_bool(self.truth()?)
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.text)
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.text)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.text)
    }

    #[inline(always)]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.reads_as_missing() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        visitor.visit_enum(StrDeserializer::new(self.text.trim()))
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
                let cell = Cell { text: &text, column: 0, values: &Values::new(decimal, None) };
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
