//! The grammar of JSON on one line. Each function takes the place at which something starts, and gives the place after
//! it, or none if it is malformed or has a line break.

use crate::formats::digits::end_of_digits;
use crate::formats::scan;

/// Zero beyond the end, which no rule accepts.
#[inline(always)]
pub fn byte_at(bytes: &[u8], at: usize) -> u8 {
    if at >= bytes.len() {
        std::hint::cold_path();
        return 0;
    }
    bytes[at]
}

#[inline(always)]
pub fn after_blanks(bytes: &[u8], mut at: usize) -> usize {
    while matches!(byte_at(bytes, at), b' ' | b'\t') {
        at += 1;
    }
    at
}

#[inline(always)]
pub fn after_word<const N: usize>(bytes: &[u8], at: usize, word: &[u8; N]) -> Option<usize> {
    (scan::chunk_at(bytes, at) == Some(word)).then_some(at + N)
}

/// The place of the next quote, backslash or control character, or else the end.
#[inline(always)]
pub fn next_stop(bytes: &[u8], mut at: usize) -> usize {
    while let Some(block) = scan::chunk_at::<32>(bytes, at) {
        let stops = scan::across(block, scan::string_stops);
        if stops != 0 {
            return at + stops.trailing_zeros() as usize;
        }
        at += block.len();
    }
    last_stop(bytes, at)
}

#[cold]
#[inline(never)]
fn last_stop(bytes: &[u8], at: usize) -> usize {
    match bytes.last_chunk::<32>() {
        Some(block) if at < bytes.len() => {
            let stops = (scan::across(block, scan::string_stops) | 1 << 32) >> (at + 32 - bytes.len());
            at + stops.trailing_zeros() as usize
        }
        _ => (at..).find(|&at| matches!(byte_at(bytes, at), ..0x20 | b'"' | b'\\')).unwrap_or(at),
    }
}

fn code_unit(bytes: &[u8], at: usize) -> Option<u16> {
    let digits = bytes.get(at..)?.first_chunk::<4>()?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}

fn escaped(letter: u8) -> Option<char> {
    Some(match letter {
        b'"' | b'\\' | b'/' => letter.into(),
        b'b' => '\u{8}',
        b'f' => '\u{C}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        _ => return None,
    })
}

/// Appends the text of the string whose opening quote is before `at`.
pub fn unescape(json: &str, mut at: usize, text: &mut String) -> Option<usize> {
    let bytes = json.as_bytes();
    loop {
        let stop = next_stop(bytes, at);
        text.push_str(json.get(at..stop)?);
        let (character, length) = match (byte_at(bytes, stop), byte_at(bytes, stop + 1)) {
            (b'"', _) => return Some(stop + 1),
            (b'\\', b'u') => match code_unit(bytes, stop + 2)? {
                high @ 0xD800..0xDC00 => {
                    let low = code_unit(bytes, after_word(bytes, stop + 6, b"\\u")?)?;
                    (char::decode_utf16([high, low]).next()?.ok()?, 12)
                }
                unit => (char::from_u32(unit.into())?, 6),
            },
            (b'\\', letter) => (escaped(letter)?, 2),
            _ => return None,
        };
        text.push(character);
        at = stop + length;
    }
}

/// `at` is after the opening quote. As in serde_json, text that is passed over may have half a surrogate pair.
#[inline(always)]
fn after_string(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at = next_stop(bytes, at);
        if byte_at(bytes, at) == b'"' {
            return Some(at + 1);
        }
        at = after_escape(bytes, at)?;
    }
}

#[cold]
#[inline(never)]
fn after_escape(bytes: &[u8], at: usize) -> Option<usize> {
    match byte_at(bytes, after_word(bytes, at, b"\\")?) {
        b'u' => code_unit(bytes, at + 2).map(|_| at + 6),
        letter => escaped(letter).map(|_| at + 2),
    }
}

/// Whether the digits before `at` are followed by a fraction or an exponent.
#[inline(always)]
pub fn number_goes_on(bytes: &[u8], at: usize) -> bool {
    matches!(byte_at(bytes, at), b'.' | b'e' | b'E')
}

/// Whether these digits are several, and the first is a zero.
#[inline(always)]
pub fn has_leading_zero(bytes: &[u8], digits: std::ops::Range<usize>) -> bool {
    // Either half alone is hard to predict, and so is better not branched on.
    std::hint::select_unpredictable(digits.end - digits.start > 1, byte_at(bytes, digits.start), 0) == b'0'
}

#[inline(always)]
pub fn after_number(bytes: &[u8], at: usize) -> Option<usize> {
    let digits = at + usize::from(byte_at(bytes, at) == b'-');
    let end = end_of_digits(bytes, digits).filter(|&end| !has_leading_zero(bytes, digits..end))?;
    if number_goes_on(bytes, end) { after_fraction_and_exponent(bytes, end) } else { Some(end) }
}

#[inline(never)]
fn after_fraction_and_exponent(bytes: &[u8], mut at: usize) -> Option<usize> {
    if byte_at(bytes, at) == b'.' {
        at = end_of_digits(bytes, at + 1)?;
    }
    if matches!(byte_at(bytes, at), b'e' | b'E') {
        at = end_of_digits(bytes, at + 1 + usize::from(matches!(byte_at(bytes, at + 1), b'+' | b'-')))?;
    }
    Some(at)
}

/// It does not branch on the value, which cannot be predicted.
#[inline(always)]
pub fn truth_value(bytes: &[u8], at: usize) -> Option<(bool, usize)> {
    let is_false = byte_at(bytes, at) == b'f';
    let rest = std::hint::select_unpredictable(is_false, *b"alse", *b"true");
    Some((!is_false, after_word(bytes, at + usize::from(is_false), &rest)?))
}

/// The value may be nested `depth` deep.
#[inline(always)]
pub fn after_value(bytes: &[u8], at: usize, depth: usize) -> Option<usize> {
    let first = byte_at(bytes, at);
    // The order of the tests keeps `true` with `false`, and `-` with the digits.
    if first == b'"' {
        after_string(bytes, at + 1)
    } else if first <= b'9' {
        after_number(bytes, at)
    } else if first | 0x20 == b'{' {
        after_nested(bytes, at, depth)
    } else if first == b'n' {
        after_word(bytes, at, b"null")
    } else {
        truth_value(bytes, at).map(|(_, end)| end)
    }
}

#[inline(never)]
fn after_nested(bytes: &[u8], at: usize, depth: usize) -> Option<usize> {
    let (closing, depth) = (if byte_at(bytes, at) == b'[' { b']' } else { b'}' }, depth.checked_sub(1)?);
    let mut at = after_blanks(bytes, at + 1);
    if byte_at(bytes, at) == closing {
        return Some(at + 1);
    }
    loop {
        if closing == b'}' {
            let name = after_word(bytes, at, b"\"")?;
            // serde_json has rules of its own for the names that it reserves.
            if after_word(bytes, name, b"$serde_json").is_some() {
                return None;
            }
            at = after_blanks(bytes, after_word(bytes, after_blanks(bytes, after_string(bytes, name)?), b":")?);
        }
        at = after_blanks(bytes, after_value(bytes, at, depth)?);
        if byte_at(bytes, at) == closing {
            return Some(at + 1);
        }
        at = after_blanks(bytes, after_word(bytes, at, b",")?);
    }
}
