//! A buffer that checks many lines for UTF-8 at once, and remembers the answer until it is changed.

use std::ops::{Deref, Range};

#[derive(Default)]
pub struct TextBuffer {
    bytes: Vec<u8>,
    // Invariant: these bytes are UTF-8.
    checked: Range<usize>,
}

impl Deref for TextBuffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl TextBuffer {
    pub fn edit(&mut self) -> &mut Vec<u8> {
        self.checked = 0..0;
        &mut self.bytes
    }

    /// The whole lines of UTF-8 that `range` starts with.
    #[inline(always)]
    #[expect(unsafe_code, reason = "checking each line again is what this type spares")]
    pub fn lines_in(&mut self, range: Range<usize>) -> &str {
        if !self.checked.contains(&range.start) || self.checked.end > range.end {
            self.check(range.clone());
        }
        let lines = &self.bytes[range.start..self.checked.end];
        let is_within_character = lines.first().is_some_and(|byte| byte & 0xC0 == 0x80);
        // SAFETY: `lines` are the end of the checked bytes, and start at a character.
        if is_within_character { "" } else { unsafe { str::from_utf8_unchecked(lines) } }
    }

    #[inline(never)]
    fn check(&mut self, range: Range<usize>) {
        let whole_lines = |bytes: &[u8]| memchr::memrchr2(b'\n', b'\r', bytes).map_or(0, |last| last + 1);
        let bytes = &self.bytes[range.clone()];
        let bytes = &bytes[..whole_lines(bytes)];
        let valid = simdutf8::compat::from_utf8(bytes).map_or_else(|error| error.valid_up_to(), str::len);
        self.checked = range.start..range.start + whole_lines(&bytes[..valid]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_lines_of_utf8_are_text() {
        let mut buffer = TextBuffer::default();
        buffer.edit().extend(b"\xC3\xA9\nb\r\nc\xE9\nd\ne");
        let end = buffer.len();
        for (start, lines) in [(0, "\u{E9}\nb\r\n"), (1, ""), (3, "b\r\n"), (6, ""), (9, "d\n"), (11, ""), (end, "")] {
            assert_eq!(buffer.lines_in(start..end), lines, "from {start}");
        }
        assert_eq!(buffer.lines_in(0..end), "\u{E9}\nb\r\n");
        assert_eq!(buffer.lines_in(0..4), "\u{E9}\n");
        buffer.edit()[0] = 0xFF;
        assert_eq!(buffer.lines_in(0..4), "");
    }
}
