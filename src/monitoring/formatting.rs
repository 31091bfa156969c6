//! Times, lengths and counts as a diagnosis says them.

use millstream_core::Timestamp;

const DAY: i64 = 86_400_000;

/// The time in UTC, with its date unless that is today's.
pub(super) fn time(time: Timestamp, now: Timestamp) -> String {
    let Some(iso) = iso_text(time.div_euclid(1000).saturating_mul(1000)) else {
        return format!("{time} ms after 1970");
    };
    match iso.trim_end_matches('Z').split_once('T') {
        Some((_, clock)) if time.div_euclid(DAY) == now.div_euclid(DAY) => clock.into(),
        Some((date, clock)) => format!("{date} {clock}"),
        None => iso,
    }
}

#[cfg(feature = "time")]
fn iso_text(time: Timestamp) -> Option<String> {
    millstream_connectors::IsoTime::from_millis(time).map(|iso| iso.to_string())
}

#[cfg(not(feature = "time"))]
fn iso_text(_: Timestamp) -> Option<String> {
    None
}

pub(super) fn length(millis: i64) -> String {
    let units = [(DAY, "day"), (3_600_000, "hour"), (60_000, "minute"), (1000, "second")];
    let (unit, name) = units.into_iter().find(|(unit, _)| millis >= 2 * unit).unwrap_or((1, "millisecond"));
    counted((millis.max(0) / unit).cast_unsigned(), name)
}

pub(super) fn counted(count: u64, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

#[test]
fn a_time_has_its_date_only_on_another_day_and_a_length_its_largest_unit_that_fits_twice() {
    assert_eq!([time(33_123_999, 5), time(-1, 5)], ["09:12:03", "1969-12-31 23:59:59"]);
    assert_eq!(time(i64::MIN + 1, 0), "-9223372036854775807 ms after 1970");
    assert_eq!([1, 119_000, 2_880_000, 3 * DAY].map(length), ["1 millisecond", "119 seconds", "48 minutes", "3 days"]);
}
