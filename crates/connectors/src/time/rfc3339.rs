//! The fast path for reading times: `2015-09-12T00:46:58.771Z` and its closest relatives.

use super::Instant;

/// Reads eight bytes against a `pattern` of zeros and marks. Gives, in each byte, the two-digit number that starts there.
#[inline(always)]
fn pairs(bytes: &[u8], pattern: &[u8; 8]) -> Option<[u8; 8]> {
    const ONES: u64 = u64::MAX / 0xFF;
    let values = u64::from_le_bytes(*bytes.first_chunk()?) ^ u64::from_le_bytes(*pattern);
    // Adding this reaches the top bit from a digit above nine, and from any other mark than the pattern's.
    let margins = u64::from_le_bytes(pattern.map(|byte| if byte == b'0' { 0x76 } else { 0x7F }));
    let fits = (values.wrapping_add(margins) | values) & (0x80 * ONES) == 0;
    fits.then(|| (values * 10 + (values >> 8)).to_le_bytes())
}

#[inline(always)]
fn two_digits(tens: u8, ones: u8) -> Option<u32> {
    (tens.is_ascii_digit() & ones.is_ascii_digit()).then(|| u32::from(tens - b'0') * 10 + u32::from(ones - b'0'))
}

/// The days from 1970 to a date of the years 1000 to 9998, if it exists.
#[inline(always)]
fn days_since_epoch(year: u32, month: u8, day: u32) -> Option<i64> {
    /// Each month's length, and the days before it in a year that starts in March and so ends with its leap day.
    const MONTHS: [(u8, u16); 12] = [
        (31, 306),
        (29, 337),
        (31, 0),
        (30, 31),
        (31, 61),
        (30, 92),
        (31, 122),
        (31, 153),
        (30, 184),
        (31, 214),
        (30, 245),
        (31, 275),
    ];
    let &(length, before) = MONTHS.get(usize::from(month).wrapping_sub(1))?;
    let is_leap = || year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    if !(1000..9999).contains(&year) || !(1..=length.into()).contains(&day) || ((month, day) == (2, 29) && !is_leap()) {
        return None;
    }
    let years = year - u32::from(month <= 2);
    Some(i64::from(years * 365 + years / 4 - years / 100 + years / 400 + u32::from(before) + day) - 719_469)
}

/// The nanoseconds of the digits that `rest` starts with, and what follows them.
#[inline(never)]
fn fraction(rest: &[u8]) -> Option<(u32, &[u8])> {
    const NANOS: [u32; 9] = [100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];
    let (mut nanos, mut count) = (0, 0);
    while let Some(digit @ b'0'..=b'9') = rest.get(count) {
        nanos += u32::from(digit - b'0') * NANOS.get(count)?;
        count += 1;
    }
    (count > 0).then(|| (nanos, &rest[count..]))
}

/// Gives none for anything unusual, such as a leap second. `is_utc` says that a time with no offset is in UTC.
#[inline]
pub fn parse(text: &str, is_utc: bool) -> Option<Instant> {
    let (head, rest) = text.as_bytes().split_first_chunk::<19>()?;
    let [century, _, year, _, _, month, ..] = pairs(head, b"0000-00-")?;
    let [hour, _, _, minute, _, _, second, _] = pairs(&head[11..], b"00:00:00")?;
    let days = days_since_epoch(u32::from(century) * 100 + u32::from(year), month, two_digits(head[8], head[9])?)?;
    if !matches!(head[10], b'T' | b' ') || hour > 23 || minute > 59 || second > 59 {
        return None;
    }
    let (nanos, zone) = match rest {
        [b'.', a, b, c @ b'0'..=b'9', b'Z'] => {
            ((two_digits(*a, *b)? * 10 + u32::from(c - b'0')) * 1_000_000, &b"Z"[..])
        }
        [b'.', digits @ ..] => fraction(digits)?,
        _ => (0, rest),
    };
    let offset = match *zone {
        [b'Z'] => 0,
        [] if is_utc => 0,
        [sign @ (b'+' | b'-'), a, b, b':', c, d] => {
            let (hours, minutes) = (two_digits(a, b).filter(|&h| h < 24)?, two_digits(c, d).filter(|&m| m < 60)?);
            i64::from(hours * 3600 + minutes * 60) * if sign == b'-' { -1 } else { 1 }
        }
        _ => return None,
    };
    let clock = i64::from(hour) * 3600 + i64::from(minute) * 60 + i64::from(second);
    Some(Instant { second: days * 86_400 + clock - offset, nanos })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::parse::any_spelling;
    use crate::time::{Strict, Utc};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn every_day_of_four_centuries_is_taken_and_no_other() {
        for (year, month, day) in
            (1800..2200).flat_map(|y| (0..14).flat_map(move |m| [0, 1, 28, 29, 30, 31, 32].map(|d| (y, m, d))))
        {
            let text = format!("{year}-{month:02}-{day:02}T23:59:59.5Z");
            assert_eq!(parse(&text, false), text.parse::<jiff::Timestamp>().ok().map(Instant::from), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_gives_what_the_general_code_gives_or_nothing(
            text in "(0999|1000|1969|1970|20[0-9]{2}|9998|9999)-(0[1-9]|1[0-3])-[0-3][0-9][T t][0-2][0-9]:[0-6][0-9]:[0-6][0-9](\\.[0-9]{0,10})?(Z|z|[+-][0-2][0-9]:[0-6][0-9])?",
            damage in prop::option::weighted(0.3, (0..19usize, "[ -:A-Z]")),
        ) {
            let mut text = text;
            damage.into_iter().for_each(|(at, other)| text.replace_range(at..=at, &other));
            if let Some(instant) = parse(&text, false) {
                prop_assert_eq!(Ok(instant), any_spelling::<Strict>(&text));
            }
            if let Some(instant) = parse(&text, true) {
                prop_assert_eq!(Ok(instant), any_spelling::<Utc>(&text));
            }
        }
    }
}
