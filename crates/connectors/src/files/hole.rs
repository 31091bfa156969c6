//! Passes over the zeros at the start of a log that was truncated under a writer without `O_APPEND`.

use std::io::{self, Read};

pub struct AfterHole<R> {
    stored: R,
    is_in_hole: bool,
}

impl<R> AfterHole<R> {
    pub fn new(stored: R) -> Self {
        AfterHole { stored, is_in_hole: true }
    }
}

impl<R: Read> Read for AfterHole<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.is_in_hole && !buffer.is_empty() {
            let count = self.stored.read(buffer)?;
            if count == 0 {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "it holds nothing but zero bytes"));
            }
            if let Some(start) = buffer[..count].iter().position(|&byte| byte != 0) {
                self.is_in_hole = false;
                buffer.copy_within(start..count, 0);
                return Ok(count - start);
            }
        }
        self.stored.read(buffer)
    }
}
