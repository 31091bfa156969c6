//! A field type for event times, however a file writes them.
//!
//! [`IsoTime`] reads only what can mean one instant. Where the text leaves something open, the type says it:
//! `Time<Utc>`, `Time<EpochSeconds>`, `Time<DayFirst<Utc>>`, or `Time` of [`TimeRules`] of your own.

#[cfg(feature = "parquet")]
mod decoded;
mod instant;
mod parse;
mod rfc3339;
mod rules;

pub use rules::{
    DateOrder, DayFirst, EpochMicros, EpochMillis, EpochNanos, EpochSeconds, EpochUnit, MonthFirst, Strict, TimeRules,
    Utc,
};

#[cfg(feature = "parquet")]
pub(crate) use decoded::Decoded;
use instant::Instant;
use millstream_core::{IntoTimestamp, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

/// An instant that is read as in RFC 3339: `2015-09-12T00:46:58.771Z`, or `2015-09-12 02:46:58+02:00`.
///
/// A time with no offset is refused, since it could be in any zone, and so is a number, since it could be in any unit.
pub type IsoTime = Time<Strict>;

/// An instant that is read as [`IsoTime`] is, and in the further ways that its rules allow. It is always written as in
/// RFC 3339.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time<Rules>(Instant, PhantomData<Rules>);

impl<Rules> Time<Rules> {
    fn at(instant: Instant) -> Self {
        Time(instant, PhantomData)
    }

    /// The instant at `millis` since the epoch, if it is within the years -9999 to 9999.
    pub fn from_millis(millis: Timestamp) -> Option<Self> {
        Instant::since_epoch(i128::from(millis) * 1_000_000).map(Time::at)
    }

    /// Milliseconds since the epoch, rounded down, so that an instant never moves into a later window.
    #[inline]
    pub fn as_millis(&self) -> Timestamp {
        self.0.second * 1000 + i64::from(self.0.nanos / 1_000_000)
    }
}

impl<Rules> IntoTimestamp for Time<Rules> {
    #[inline]
    fn into_timestamp(self) -> Timestamp {
        self.as_millis()
    }
}

impl<Rules> IntoTimestamp for &Time<Rules> {
    #[inline]
    fn into_timestamp(self) -> Timestamp {
        self.as_millis()
    }
}

impl<Rules: TimeRules> FromStr for Time<Rules> {
    type Err = String;

    #[inline]
    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(format) = Rules::FORMAT {
            return parse::in_format(format, Rules::ZONE, text).map(Time::at);
        }
        match rfc3339::parse(text, matches!(Rules::ZONE, Some("UTC"))) {
            Some(instant) => Ok(Time(instant, PhantomData)),
            None => parse::any_spelling::<Rules>(text).map(Time::at),
        }
    }
}

impl<Rules> fmt::Display for Time<Rules> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl<Rules> Serialize for Time<Rules> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de, Rules: TimeRules> Deserialize<'de> for Time<Rules> {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let spelling = Spelling(PhantomData);
        // A format that does not describe itself holds only the text that was written to it.
        if deserializer.is_human_readable() {
            deserializer.deserialize_any(spelling)
        } else {
            deserializer.deserialize_str(spelling)
        }
    }
}

struct Spelling<Rules>(PhantomData<Rules>);

impl<'de, Rules: TimeRules> de::Visitor<'de> for Spelling<Rules> {
    type Value = Time<Rules>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a time such as 2015-09-12T00:46:58Z")
    }

    #[inline]
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
        let instant = Rules::EPOCH_UNIT.and_then(|unit| Instant::since_epoch(i128::from(number) * unit.nanos()));
        instant.map_or_else(|| self.visit_str(&number.to_string()), |instant| Ok(Time::at(instant)))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
        match i64::try_from(number) {
            Ok(number) => self.visit_i64(number),
            Err(_) => self.visit_str(&number.to_string()),
        }
    }

    // The shortest decimal form is the one that was written, so `1.001` seconds is not taken for 1000.99 ms.
    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }

    #[cfg(feature = "parquet")]
    #[inline(always)]
    fn visit_newtype_struct<D: Deserializer<'de>>(self, packed: D) -> Result<Self::Value, D::Error> {
        Time::take_decoded(packed)
    }

    fn visit_none<E: de::Error>(self) -> Result<Self::Value, E> {
        Err(E::custom("the time is missing; make the field an `Option` if it may be"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INSTANT: Timestamp = 1_442_018_818_771;

    fn read<Rules: TimeRules>(json: &str) -> Result<Timestamp, String> {
        let quoted = if json.parse::<f64>().is_ok() { json.to_owned() } else { format!("\"{json}\"") };
        serde_json::from_str::<Time<Rules>>(&quoted).map(|time| time.as_millis()).map_err(|error| error.to_string())
    }

    #[derive(Clone, Copy)]
    struct Central;

    impl TimeRules for Central {
        const ZONE: Option<&str> = Some("CET-1CEST,M3.5.0,M10.5.0/3");
        const DATE_ORDER: Option<DateOrder> = Some(DateOrder::DayFirst);
    }

    #[test]
    fn spellings_of_one_instant_agree() {
        for text in [
            "2015-09-12T00:46:58.771Z",
            "2015-09-12 02:46:58.771+02:00",
            " 2015-09-11t19:46:58.7719-0500",
            "2015-09-12 00:46:58.771 UTC",
            "2015/09/12 02:46:58.771 +02:00",
            "12 Sep 2015 00:46:58.771 GMT",
            "September 12, 2015 12:46:58.771 AM Z",
        ] {
            assert_eq!(read::<Strict>(text), Ok(INSTANT), "{text}");
        }
        assert_eq!(read::<Utc>("2015-09-12 00:46:58.771"), Ok(INSTANT));
        assert_eq!(read::<Utc>("1970-01-02"), Ok(86_400_000));
        assert_eq!(read::<DayFirst<Utc>>("12/09/2015 0:46:58.771"), Ok(INSTANT));
        assert_eq!(read::<MonthFirst<Utc>>("9/12/2015 12:46:58.771 am"), Ok(INSTANT));
        assert_eq!(read::<Central>("12.09.2015 02:46:58,771"), Ok(INSTANT));
    }

    #[test]
    fn numbers_count_in_the_stated_unit() {
        assert_eq!(read::<EpochSeconds>("1442018818.771"), Ok(INSTANT));
        assert_eq!(read::<EpochSeconds>("1.001"), Ok(1001));
        assert_eq!(read::<EpochMillis>("1442018818771"), Ok(INSTANT));
        assert_eq!(read::<EpochMicros>("1442018818771999"), Ok(INSTANT));
        assert_eq!(read::<EpochNanos>("1442018818771000000"), Ok(INSTANT));
        assert_eq!("-0.0005".parse::<Time<EpochSeconds>>().unwrap().as_millis(), -1);
        assert!(read::<EpochSeconds>("1442018818771").unwrap_err().contains("is the unit right"));
    }

    #[test]
    fn a_fraction_rounds_down_before_the_epoch_too() {
        assert_eq!(read::<Strict>("1969-12-31T23:59:59.9995Z"), Ok(-1));
        for text in ["1969-12-31T23:59:59.9995Z", "0001-01-01T00:00:00.25Z", "9999-12-30T22:00:00Z"] {
            assert_eq!(text.parse::<IsoTime>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn what_could_mean_two_instants_is_refused_with_the_option_that_settles_it() {
        for (found, expected) in [
            (read::<Strict>("2015-09-12 00:46:58"), "`Time<Utc>`"),
            (read::<Strict>("1442018818"), "`Time<EpochSeconds>`"),
            (read::<Utc>("01/02/2015 10:00"), "`Time<DayFirst<..>>`"),
            (read::<Utc>("13/02/2015 10:00"), "`Time<DayFirst<..>>`"),
            (read::<Central>("25.10.2015 02:30"), "clocks change"),
            (read::<Strict>("2015-02-30T00:00:00Z"), "is not a time"),
            (read::<DayFirst<Utc>>("01/02/15 10:00"), "is not a time"),
            (read::<Utc>("2015-09-12 00:46:58 EST"), "is not a time"),
        ] {
            assert!(found.as_ref().is_err_and(|error| error.contains(expected)), "{found:?}");
        }
    }

    #[test]
    fn the_year_9999_is_read_to_its_end() {
        for text in ["9999-12-31T00:00:00Z", "9999-12-31T23:59:59Z", "9999-12-31T23:59:59.999999999Z"] {
            assert_eq!(text.parse::<IsoTime>().unwrap().to_string(), text);
        }
        const LAST: Timestamp = 253_402_300_799_000;
        assert_eq!(read::<Utc>("9999-12-31 23:59:59"), Ok(LAST));
        assert_eq!(read::<Central>("31.12.9999 23:59:59"), Ok(LAST - 3_600_000));
        assert_eq!(read::<EpochSeconds>("253402300799"), Ok(LAST));
        assert_eq!(IsoTime::from_millis(LAST).map(|time| time.as_millis()), Some(LAST));
        assert_eq!(IsoTime::from_millis(LAST + 1000), None);
        assert!(read::<Strict>("9999-12-31T23:59:59-05:00").unwrap_err().contains("beyond the year 9999"));
    }

    #[test]
    fn a_format_of_the_users_own_is_the_only_spelling_but_the_written_one() {
        macro_rules! rules {
            ($name:ident, $format:literal, $zone:expr) => {
                struct $name;

                impl TimeRules for $name {
                    const FORMAT: Option<&str> = Some($format);
                    const ZONE: Option<&str> = $zone;
                }
            };
        }
        rules!(Apache, "%d/%b/%Y:%H:%M:%S %z", None);
        rules!(Compact, "%Y%m%d", Some("UTC"));
        rules!(Swapped, "%Y-%d-%m %H:%M:%S", Some("UTC"));
        rules!(Zoneless, "%Y%m%d", None);
        rules!(Yearless, "%b %d %H:%M:%S", Some("UTC"));
        assert_eq!(read::<Apache>("10/Oct/2000:13:55:36 -0700"), Ok(971_211_336_000));
        assert_eq!(read::<Apache>("2000-10-10T20:55:36Z"), Ok(971_211_336_000));
        assert_eq!(read::<Apache>("9999-12-31T23:59:59Z"), Ok(253_402_300_799_000));
        assert_eq!(read::<Compact>("19700102"), Ok(86_400_000));
        assert_eq!(read::<Swapped>("1970-02-01 00:00:00"), Ok(86_400_000));
        assert!(read::<Swapped>("1970-01-13 00:00:00").unwrap_err().contains("`%Y-%d-%m %H:%M:%S`"));
        assert!(read::<Zoneless>("19700102").unwrap_err().contains("has no time zone"));
        assert!(read::<Yearless>("Oct 10 13:55:36").unwrap_err().contains("year"));
    }

    #[test]
    fn it_survives_serialization() {
        let time = Time::<EpochSeconds>::from_millis(1_500).unwrap();
        let text = serde_json::to_string(&time).unwrap();
        assert_eq!(text, r#""1970-01-01T00:00:01.5Z""#);
        assert_eq!(serde_json::from_str::<Time<EpochSeconds>>(&text).unwrap(), time);
    }
}
