//! Lines of text.

use super::{Format, Input, ReadError};
use std::io::Read;

/// A record for each line, without its ending.
#[derive(Clone, Copy, Debug, Default)]
pub struct TextLines {
    /// Whether lines with nothing but white space are records too.
    pub keeps_blank_lines: bool,
}

impl Format for TextLines {
    type Record = String;
    const NAME: &'static str = "text";

    fn read_record(&mut self, input: &mut Input<impl Read>) -> Result<Option<String>, ReadError> {
        while let Some(line) = input.line()? {
            if self.keeps_blank_lines || !line.is_blank() {
                return Ok(Some(line.text.to_owned()));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::read_all;

    #[test]
    fn blank_lines_are_skipped_unless_they_are_wanted() {
        assert_eq!(read_all(TextLines::default(), b" a\n \nb\n").unwrap(), [" a", "b"]);
        assert_eq!(read_all(TextLines { keeps_blank_lines: true }, b" a\n \nb\n").unwrap(), [" a", " ", "b"]);
    }

    #[test]
    fn other_encodings_are_named() {
        let error = |bytes| read_all(TextLines::default(), bytes).unwrap_err();
        assert_eq!(error(b"ok\ncaf\xE9\n"), "2: byte 4 of the line is not UTF-8; save the file as UTF-8");
        assert!(error(b"\xFF\xFEa\0").contains("UTF-16"));
        assert!(error(b"a\0b\0").contains("UTF-16"));
        assert!(error(b"\x1F\x8B\x08").contains("compressed"));
    }
}
