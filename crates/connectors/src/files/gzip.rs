//! Reads all members of a gzip stream, and passes over the zeros with which tapes and block devices pad them.

use flate2::bufread::GzDecoder;
use std::io::{self, BufRead, BufReader, Read};

const BLOCK_BYTES: usize = 32 << 10;

pub struct Members<R> {
    // Invariant: it is none only while one member gives way to the next.
    member: Option<GzDecoder<BufReader<R>>>,
}

impl<R: Read> Members<R> {
    pub fn new(stored: R) -> Self {
        Members { member: Some(GzDecoder::new(BufReader::with_capacity(BLOCK_BYTES, stored))) }
    }
}

impl<R: Read> Read for Members<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.member {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() || !skip_zeros(member.get_mut())? {
                return Ok(count);
            }
            self.member = self.member.take().map(|ended| GzDecoder::new(ended.into_inner()));
        }
        Ok(0)
    }
}

/// Returns whether anything follows them.
fn skip_zeros(stored: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let bytes = stored.fill_buf()?;
        match bytes.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(!bytes.is_empty()),
            zeros => stored.consume(zeros),
        }
    }
}
