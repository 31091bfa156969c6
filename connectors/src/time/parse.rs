//! All the spellings of a time that are read.

use super::{DateOrder, EpochUnit, TimeRules};
use crate::formats::excerpt;
use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{Offset, TimeZone};

const PLAIN_DATES: &[&str] =
    &["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d %b %Y", "%d-%b-%Y", "%B %d, %Y", "%b %d, %Y", "%a, %d %b %Y"];
const DAY_FIRST: &[&str] = &["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"];
const MONTH_FIRST: &[&str] = &["%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y"];
const CLOCKS: &[&str] = &["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

#[cold]
pub fn any_spelling<Rules: TimeRules>(text: &str) -> Result<Timestamp, String> {
    text.parse().or_else(|_| other_spelling::<Rules>(text.trim()))
}

fn other_spelling<Rules: TimeRules>(text: &str) -> Result<Timestamp, String> {
    let problem = |what: &str| format!("{} {what}", excerpt(text));
    if let Some(nanos) = nanos_of_number(text, Rules::EPOCH_UNIT.unwrap_or(EpochUnit::Nanos)) {
        return match Rules::EPOCH_UNIT {
            Some(_) => since_epoch(nanos).ok_or_else(|| problem("is beyond the year 9999; is the unit right?")),
            None => Err(problem(
                "is a number of no stated unit; make the field `Time<EpochSeconds>`, `Time<EpochMillis>` or the like",
            )),
        };
    }
    if let Ok(instant) = text.parse() {
        return Ok(instant);
    }
    let ordered = if Rules::DATE_ORDER == Some(DateOrder::MonthFirst) { MONTH_FIRST } else { DAY_FIRST };
    let date = date_of(text, PLAIN_DATES).or_else(|| Rules::DATE_ORDER.and_then(|_| date_of(text, ordered)));
    if date.is_none()
        && Rules::DATE_ORDER.is_none()
        && date_of(text, DAY_FIRST).or(date_of(text, MONTH_FIRST)).is_some()
    {
        return Err(problem(
            "does not say whether the day or the month is first; make the field `Time<DayFirst<..>>` or \
             `Time<MonthFirst<..>>`",
        ));
    }
    let parts = date.and_then(|(date, rest)| clock_of(rest).map(|(time, offset)| (date.to_datetime(time), offset)));
    let (civil, offset) = parts.ok_or_else(|| problem("is not a time such as 2015-09-12T00:46:58Z"))?;
    let zone = match (offset, Rules::ZONE) {
        (Some(offset), _) => TimeZone::fixed(offset),
        (None, Some("UTC")) => TimeZone::UTC,
        (None, Some(name)) => TimeZone::get(name)
            .or_else(|_| TimeZone::posix(name))
            .map_err(|_| format!("the zone `{name}` is not known"))?,
        (None, None) => {
            return Err(problem("has no time zone; make the field `Time<Utc>`, or name a zone with `TimeRules`"));
        }
    };
    let instant = zone.to_ambiguous_timestamp(civil).unambiguous();
    instant.map_err(|_| problem("is skipped or repeated when the clocks change, so it needs an offset"))
}

pub fn since_epoch(nanos: i128) -> Option<Timestamp> {
    let second = i64::try_from(nanos.div_euclid(1_000_000_000)).ok()?;
    Timestamp::new(second, nanos.rem_euclid(1_000_000_000) as i32).ok()
}

fn nanos_of_number(text: &str, unit: EpochUnit) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let fraction = fraction.bytes().all(|byte| byte.is_ascii_digit()).then(|| &fraction[..fraction.len().min(9)])?;
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    Some(digits.saturating_mul(unit.nanos()).div_euclid(10i128.pow(fraction.len() as u32)))
}

/// The date that `text` starts with, and the rest. A year of two digits is no date.
fn date_of<'a>(text: &'a str, formats: &[&str]) -> Option<(Date, &'a str)> {
    formats.iter().find_map(|format| {
        let (parts, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
        let date = parts.to_date().ok().filter(|date| date.year() >= 1000)?;
        Some((date, text.get(length..)?)).filter(|(_, rest)| !rest.starts_with(|c: char| c.is_ascii_digit()))
    })
}

/// The time of day and the offset that follow a date.
fn clock_of(text: &str) -> Option<(Time, Option<Offset>)> {
    let text = text.trim_start_matches([' ', ',', 'T', 't']).replace(',', ".").replace('\u{202F}', " ");
    if text.is_empty() {
        return Some((Time::midnight(), None));
    }
    CLOCKS.iter().find_map(|format| {
        let (parts, length) = BrokenDownTime::parse_prefix(format, &text).ok()?;
        let offset = match text.get(length..)?.trim() {
            "" => None,
            "Z" | "z" | "UTC" | "GMT" => Some(Offset::UTC),
            offset => {
                Some(["%:z", "%z", "%:::z"].iter().find_map(|f| BrokenDownTime::parse(f, offset).ok()?.offset())?)
            }
        };
        Some((parts.to_time().ok()?, offset))
    })
}
