//! Turns UTF-16 into UTF-8 as it is read.

use encoding_rs::{Decoder, DecoderResult, UTF_16BE, UTF_16LE};
use std::io::{self, Read};

const BLOCK_BYTES: usize = 16 << 10;

pub struct Utf16<R> {
    stored: R,
    decoder: Decoder,
    text: io::Cursor<Vec<u8>>,
    /// What follows `text`, once the decoder is finished.
    end: Option<DecoderResult>,
}

impl<R> Utf16<R> {
    pub fn new(stored: R, is_big_endian: bool) -> Self {
        let decoder = if is_big_endian { UTF_16BE } else { UTF_16LE }.new_decoder_without_bom_handling();
        Utf16 { stored, decoder, text: io::Cursor::default(), end: None }
    }
}

impl<R: Read> Read for Utf16<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match (self.text.read(buffer)?, &self.end) {
                (0, None) => {}
                (0, Some(DecoderResult::Malformed(..))) => {
                    return Err(io::Error::new(io::ErrorKind::InvalidData, "the UTF-16 text is cut short or damaged"));
                }
                (count, _) => return Ok(count),
            }
            let mut block = [0; BLOCK_BYTES];
            let count = self.stored.read(&mut block)?;
            self.text.set_position(0);
            // Two bytes of UTF-16 are at most three of UTF-8.
            let text = self.text.get_mut();
            text.resize(2 * BLOCK_BYTES, 0);
            let (result, _, written) =
                self.decoder.decode_to_utf8_without_replacement(&block[..count], text, count == 0);
            text.truncate(written);
            self.end = (count == 0 || result != DecoderResult::InputEmpty).then_some(result);
        }
    }
}
