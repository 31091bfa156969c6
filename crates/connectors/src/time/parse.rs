//! All the spellings of a time that are read.

use super::{DateOrder, EpochUnit, Instant, Strict, TimeRules, rfc3339};
use crate::excerpt::excerpt;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

const PLAIN_DATES: &[&str] =
    &["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d %b %Y", "%d-%b-%Y", "%B %d, %Y", "%b %d, %Y", "%a, %d %b %Y"];
const DAY_FIRST: &[&str] = &["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"];
const MONTH_FIRST: &[&str] = &["%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y"];
const CLOCKS: &[&str] = &["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

#[cold]
pub fn any_spelling<Rules: TimeRules>(text: &str) -> Result<Instant, String> {
    text.parse::<Timestamp>().map(Instant::from).or_else(|_| other_spelling::<Rules>(text.trim()))
}

/// Reads a time in the user's `format`, or else as it is written to checkpoints and sinks.
pub fn in_format(format: &str, zone: Option<&str>, text: &str) -> Result<Instant, String> {
    let misfit = |error| format!("{} is not a time of the format `{format}`: {error}", excerpt(text));
    let parts = match BrokenDownTime::parse(format, text.trim()) {
        Ok(parts) => parts,
        Err(error) => {
            let written = || any_spelling::<Strict>(text).ok().filter(|instant| instant.to_string() == text);
            return rfc3339::parse(text, false).or_else(written).ok_or_else(|| misfit(error));
        }
    };
    if let Some(instant) = parts.timestamp() {
        return Ok(instant.into());
    }
    let local = parts.to_datetime().map_err(misfit)?;
    instant_of(text, local, parts.offset(), parts.iana_time_zone().or(zone))
}

fn other_spelling<Rules: TimeRules>(text: &str) -> Result<Instant, String> {
    let problem = |what: &str| format!("{} {what}", excerpt(text));
    if let Some(nanos) = nanos_of_number(text, Rules::EPOCH_UNIT.unwrap_or(EpochUnit::Nanos)) {
        return match Rules::EPOCH_UNIT {
            Some(_) => {
                Instant::since_epoch(nanos).ok_or_else(|| problem("is beyond the year 9999; is the unit right?"))
            }
            None => Err(problem(
                "is a number of no stated unit; make the field `Time<EpochSeconds>`, `Time<EpochMillis>` or the like",
            )),
        };
    }
    if let Ok(instant) = text.parse::<Timestamp>() {
        return Ok(instant.into());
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
    let (local, offset) = parts.ok_or_else(|| {
        problem("is not a time such as 2015-09-12T00:46:58Z; for another spelling, see `TimeRules::FORMAT`")
    })?;
    instant_of(text, local, offset, Rules::ZONE)
}

fn instant_of(text: &str, local: DateTime, offset: Option<Offset>, zone: Option<&str>) -> Result<Instant, String> {
    let problem = |what: &str| format!("{} {what}", excerpt(text));
    let zone = match (offset, zone) {
        (Some(offset), _) => TimeZone::fixed(offset),
        (None, Some("UTC")) => TimeZone::UTC,
        (None, Some(name)) => TimeZone::get(name)
            .or_else(|_| TimeZone::posix(name))
            .map_err(|_| format!("the zone `{name}` is not known"))?,
        (None, None) => {
            return Err(problem("has no time zone; make the field `Time<Utc>`, or name a zone with `TimeRules`"));
        }
    };
    let AmbiguousOffset::Unambiguous { offset } = zone.to_ambiguous_timestamp(local).offset() else {
        return Err(problem("is skipped or repeated when the clocks change, so it needs an offset"));
    };
    Instant::of_local(local, offset).ok_or_else(|| problem("is out of range: in UTC it is beyond the year 9999"))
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
