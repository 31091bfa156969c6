//! What the readers of one file's blocks have found out about it. It only saves work: each could find the same alone.

use super::records::frame_with;
use crate::formats::{Format, Frame, count_lines};
use crate::lock;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Mutex;

/// Lines are counted in steps of so many bytes.
const STEP_BYTES: u64 = 64 << 10;

#[derive(Default)]
pub struct BlockIndex {
    /// Offsets at which a row starts. Only framing from an earlier one can tell whether a line is within quotes.
    row_starts: Mutex<BTreeSet<u64>>,
    /// The line endings up to the end of each step, for as far as an error has needed them.
    lines: Mutex<Vec<u64>>,
}

impl BlockIndex {
    pub fn note_row_start(&self, offset: u64) {
        lock(&self.row_starts).insert(offset);
    }

    /// The last known start of a row that is not after `offset`.
    pub fn row_start_up_to(&self, offset: u64) -> Option<u64> {
        lock(&self.row_starts).range(..=offset).next_back().copied()
    }

    /// The line endings in the file before `offset`.
    pub fn lines_before(&self, path: &Path, offset: u64) -> io::Result<u64> {
        let (mut file, mut bytes, mut lines) = (File::open(path)?, Vec::new(), lock(&self.lines));
        let mut count = |start: u64, end: u64| -> io::Result<u64> {
            // The byte before tells whether an LF at the start belongs to an ending that has been counted.
            let from = file.seek(SeekFrom::Start(start.saturating_sub(1)))?;
            bytes.clear();
            (&file).take(end - from).read_to_end(&mut bytes)?;
            Ok(count_lines(&bytes) - count_lines(&bytes[..bytes.len().min((start - from) as usize)]))
        };
        let steps = offset / STEP_BYTES;
        for step in lines.len() as u64..steps {
            let total = lines.last().unwrap_or(&0) + count(step * STEP_BYTES, (step + 1) * STEP_BYTES)?;
            lines.push(total);
        }
        Ok(steps.checked_sub(1).map_or(0, |last| lines[last as usize]) + count(steps * STEP_BYTES, offset)?)
    }
}

/// The length of the whole rows that `bytes` begin with, up to any that is unusual or longer than `limit`.
pub fn whole_rows<F: Format>(format: &F, bytes: &[u8], limit: usize) -> usize {
    let mut length = 0;
    loop {
        let rest = &bytes[length..];
        // The last byte is left out, since the next may turn a CR into a CRLF.
        let single_lines = &rest[..format.single_line_prefix(rest).min(rest.len()).saturating_sub(1)];
        if let Some(ending) = memchr::memrchr2(b'\n', b'\r', single_lines) {
            length += ending + if rest[ending..].starts_with(b"\r\n") { 2 } else { 1 };
        }
        let window = &bytes[length..bytes.len().min(length.saturating_add(limit))];
        match (!window.is_empty()).then(|| frame_with(format, window, false)) {
            Some(Frame::Record(row) | Frame::Skip(row)) if row.length > 0 => length += row.length,
            _ => return length,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::Csv;

    #[test]
    fn whole_rows_end_outside_quotes_and_after_a_whole_line_ending() {
        let rows = |text: &str| whole_rows(&Csv::<(u8, String)>::default(), text.as_bytes(), 100);
        assert_eq!(["1,a\n2,b\n3", "1,a\n2,\"b\nc", "1,a\r\n2,b\r", "1,\"a\n\"\n2,b\r\n"].map(rows), [8, 4, 5, 12]);
    }

    #[test]
    fn a_line_ending_across_two_steps_is_counted_once() {
        let (file, index) = (tempfile::NamedTempFile::new().unwrap(), BlockIndex::default());
        std::fs::write(&file, "x\r\n".repeat(100_000)).unwrap();
        for lines in [100_000, 0, 43_691, 21_846, 1] {
            assert_eq!(index.lines_before(file.path(), 3 * lines).unwrap(), lines);
        }
    }
}
