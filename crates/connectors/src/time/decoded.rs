//! Hands a [`Time`] the timestamp that Parquet has decoded, with no text in between.

use super::instant::Instant;
use super::{Time, TimeRules};
use serde::de::value::I128Deserializer;
use serde::de::{self, Deserialize, Deserializer, Visitor};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Decoded {
    /// Since 1970, rounded down.
    pub second: i64,
    pub nanos: u32,
    /// It is a reading of a clock in no stated zone.
    pub is_local: bool,
}

impl Decoded {
    /// Whether `V` is the visitor of a [`Time`]. The compiler works this out.
    #[inline(always)]
    pub fn is_taken_by<V>() -> bool {
        std::any::type_name::<V>().starts_with("millstream_connectors::time::Spelling<")
    }

    #[inline(always)]
    pub fn give<'de, V: Visitor<'de>, E: de::Error>(self, visitor: V) -> Result<V::Value, E> {
        let packed = i128::from(self.second) << 64 | i128::from(self.nanos) << 1 | i128::from(self.is_local);
        visitor.visit_newtype_struct(I128Deserializer::new(packed))
    }

    /// As in RFC 3339, with no offset if it is local.
    pub fn text(self) -> Result<String, String> {
        let text = self.instant()?.to_string();
        Ok(if self.is_local { text.trim_end_matches('Z').into() } else { text })
    }

    #[inline]
    fn instant(self) -> Result<Instant, String> {
        Instant::new(self.second, self.nanos).ok_or_else(|| "the time is outside the years -9999 to 9999".into())
    }
}

impl<Rules: TimeRules> Time<Rules> {
    /// A local time is in the zone of the rules, and in UTC if they have none.
    #[inline(always)]
    pub(super) fn take_decoded<'de, D: Deserializer<'de>>(packed: D) -> Result<Self, D::Error> {
        let packed = i128::deserialize(packed)?;
        let decoded = Decoded { second: (packed >> 64) as i64, nanos: (packed >> 1) as u32, is_local: packed & 1 == 1 };
        let instant = match Rules::ZONE {
            Some(zone) if decoded.is_local && zone != "UTC" => {
                decoded.text().and_then(|text| super::parse::any_spelling::<Rules>(&text))
            }
            _ => decoded.instant(),
        };
        instant.map(Time::at).map_err(de::Error::custom)
    }

    pub(crate) fn decoded(self) -> Decoded {
        Decoded { second: self.0.second, nanos: self.0.nanos, is_local: false }
    }
}
