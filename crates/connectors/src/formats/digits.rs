//! Decimal digits, eight at a time. A loop over them would end at a place that the processor cannot predict.

use super::scan::chunk_at;

const ONES: u64 = u64::MAX / 0xFF;

/// The eight bytes at `at`, with zeros for those beyond the end.
#[inline(always)]
fn word_at(bytes: &[u8], at: usize) -> u64 {
    match chunk_at(bytes, at) {
        Some(word) => u64::from_le_bytes(*word),
        None => last_word(bytes, at),
    }
}

#[cold]
fn last_word(bytes: &[u8], at: usize) -> u64 {
    bytes.iter().skip(at).rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// The values of the bytes as digits, and how many of them, from the first, are digits.
#[inline(always)]
fn digits_of(word: u64) -> (u64, usize) {
    let values = word ^ (u64::from(b'0') * ONES);
    // A carry can only come from a byte that is no digit, and goes to those after it.
    let others = (values.wrapping_add(0x76 * ONES) | values) & (0x80 * ONES);
    (values, others.trailing_zeros() as usize / 8)
}

/// The number that the first `count` digits make, from one to eight.
#[inline(always)]
fn value_of(values: u64, count: usize) -> u64 {
    let digits = values << (64 - 8 * count);
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}

/// Where the digits that start at `at` end, if there are any.
#[inline(always)]
pub(super) fn end_of_digits(bytes: &[u8], at: usize) -> Option<usize> {
    let mut end = at;
    loop {
        let (_, count) = digits_of(word_at(bytes, end));
        end += count;
        if count < 8 {
            return (end > at).then_some(end);
        }
    }
}

/// The number that starts at `at`, and where it ends. It has from 1 to 19 digits, so it fits.
#[inline(always)]
pub(super) fn number_at(bytes: &[u8], at: usize) -> Option<(u64, usize)> {
    const POWERS: [u64; 9] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    let (values, mut count) = digits_of(word_at(bytes, at));
    if count == 0 {
        return None;
    }
    let (mut number, mut end) = (value_of(values, count), at + count);
    while count == 8 {
        let values;
        (values, count) = digits_of(word_at(bytes, end));
        end += count;
        if end - at > 19 {
            return None;
        } else if count > 0 {
            number = number * POWERS[count] + value_of(values, count);
        }
    }
    Some((number, end))
}

/// The eight digits of a number below 10^8, as values, the first in the lowest byte.
#[inline(always)]
fn eight_digits(number: u64) -> u64 {
    let fours = (number / 10_000) | (number % 10_000) << 32;
    let high_pairs = ((fours * 10_486) >> 20) & 0x0000_007F_0000_007F;
    let pairs = high_pairs | (fours - 100 * high_pairs) << 16;
    let tens = ((pairs * 103) >> 10) & 0x000F_000F_000F_000F;
    tens | (pairs - 10 * tens) << 8
}

/// Puts the digits of `number` at the start of `text`, and gives their count.
#[inline(always)]
pub(super) fn write_digits(number: u64, text: &mut [u8; 24]) -> usize {
    const GROUP: u64 = 100_000_000;
    let mut put =
        |at: usize, values: u64| text[at..at + 8].copy_from_slice(&(values | (u64::from(b'0') * ONES)).to_le_bytes());
    let mut put_first = |group: u64| {
        let values = eight_digits(group);
        let zeros = (values | 1 << 56).trailing_zeros() as usize / 8;
        put(0, values >> (8 * zeros));
        8 - zeros
    };
    if number < GROUP {
        return put_first(number);
    }
    let high = number / GROUP;
    let mut count = put_first(if high < GROUP { high } else { high / GROUP });
    if high >= GROUP {
        put(count, eight_digits(high % GROUP));
        count += 8;
    }
    put(count, eight_digits(number % GROUP));
    count + 8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_written_as_they_are_displayed() {
        let edges = (0..20).flat_map(|power| [10u64.pow(power) - 1, 10u64.pow(power)]).chain([u64::MAX]);
        for number in (0..10_000).flat_map(|n| [n, n * 10_001, n * 1_000_100_010_001]).chain(edges) {
            let mut text = [0; _];
            let count = write_digits(number, &mut text);
            assert_eq!(&text[..count], number.to_string().as_bytes());
        }
    }

    #[test]
    fn digits_of_any_length_end_at_any_other_byte() {
        for length in 0..=26 {
            for digits in ["12345678909876543210123456", "99999999999999999999999999", "00000000000000000000000001"] {
                let digits = &digits[..length];
                let endings = (0..=255u8).filter(|byte| !byte.is_ascii_digit()).map(|byte| vec![byte, b'7']);
                for ending in endings.chain([Vec::new()]) {
                    let bytes = [b"x", digits.as_bytes(), &ending].concat();
                    let end = (length > 0).then_some(1 + length);
                    assert_eq!(end_of_digits(&bytes, 1), end);
                    assert_eq!(number_at(&bytes, 1), digits.parse().ok().zip(end).filter(|_| length < 20));
                }
            }
        }
    }
}
