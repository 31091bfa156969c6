//! A field type for times that are written as text.

use millstream_runtime::{IntoTimestamp, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::fmt;
use std::str::FromStr;

/// An instant that is read and written as in RFC 3339: `2015-09-12T00:46:58.771Z`, or `2015-09-12 02:46:58+02:00`.
///
/// A time with no offset is refused, since it could be in any zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IsoTime(jiff::Timestamp);

impl IsoTime {
    /// The instant at `millis` since the epoch, if it is within the years -9999 to 9999.
    pub fn from_millis(millis: Timestamp) -> Option<IsoTime> {
        jiff::Timestamp::from_millisecond(millis).ok().map(IsoTime)
    }

    /// Milliseconds since the epoch, rounded down, so that an instant never moves into a later window.
    #[inline]
    pub fn millis(self) -> Timestamp {
        self.0.as_second() * 1000 + i64::from(self.0.subsec_nanosecond().div_euclid(1_000_000))
    }
}

impl IntoTimestamp for IsoTime {
    #[inline]
    fn into_timestamp(self) -> Timestamp {
        self.millis()
    }
}

impl IntoTimestamp for &IsoTime {
    #[inline]
    fn into_timestamp(self) -> Timestamp {
        self.millis()
    }
}

impl FromStr for IsoTime {
    type Err = String;

    fn from_str(text: &str) -> Result<IsoTime, String> {
        text.trim().parse().map(IsoTime).map_err(|_| {
            let shown = crate::formats::excerpt(text);
            match text.trim().parse::<jiff::civil::DateTime>() {
                Ok(_) => {
                    format!("the time {shown} has no zone; end it with `Z` for UTC, or an offset such as `+02:00`")
                }
                Err(_) => format!("{shown} is not a time such as 2015-09-12T00:46:58Z"),
            }
        })
    }
}

impl fmt::Display for IsoTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for IsoTime {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for IsoTime {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<IsoTime, D::Error> {
        struct Text;

        impl de::Visitor<'_> for Text {
            type Value = IsoTime;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a time such as 2015-09-12T00:46:58Z")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<IsoTime, E> {
                text.parse().map_err(E::custom)
            }
        }

        deserializer.deserialize_str(Text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn millis(text: &str) -> Result<Timestamp, String> {
        text.parse().map(IsoTime::millis)
    }

    #[test]
    fn spellings_of_one_instant_agree() {
        for text in ["2015-09-12T00:46:58.771Z", "2015-09-12 02:46:58.771+02:00", " 2015-09-11t19:46:58.7719-0500"] {
            assert_eq!(millis(text), Ok(1_442_018_818_771), "{text}");
        }
    }

    #[test]
    fn a_fraction_rounds_down_before_the_epoch_too() {
        assert_eq!(millis("1969-12-31T23:59:59.9995Z"), Ok(-1));
    }

    #[test]
    fn a_time_with_no_zone_or_no_such_day_is_refused() {
        assert!(millis("2015-09-12 00:46:58").unwrap_err().contains("has no zone"));
        assert!(millis("2015-02-30T00:00:00Z").unwrap_err().contains("is not a time"));
    }

    #[test]
    fn it_survives_serialization() {
        let time = IsoTime::from_millis(1_500).unwrap();
        let text = serde_json::to_string(&time).unwrap();
        assert_eq!(text, r#""1970-01-01T00:00:01.5Z""#);
        assert_eq!(serde_json::from_str::<IsoTime>(&text).unwrap(), time);
    }
}
