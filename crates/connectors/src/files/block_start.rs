//! Finds the first record of a block in a stream that is read in blocks.

use super::block_index::{BlockIndex, whole_rows};
use super::records::{Fault, Next, Records};
use crate::formats::{Format, Layout};
use std::ops::Range;

/// Looking for the first row of a block passes over this much at a time.
const STRIDE_BYTES: u64 = 2 << 20;

impl<F: Format> Records<F> {
    /// Whether reading can start in the middle of the stream.
    pub fn can_be_cut(&self) -> bool {
        self.input.is_plain() && self.layout() != Layout::Document
    }

    /// Sets where reading ends, and returns whether the block's records come after those of another.
    pub fn enter_block(&mut self, bytes: &Range<u64>) -> bool {
        // What cannot be cut into blocks is all read with the first.
        let can_be_cut = self.can_be_cut();
        self.until = match bytes.start {
            _ if can_be_cut => bytes.end,
            0 => u64::MAX,
            _ => 0,
        };
        can_be_cut && bytes.start > 0
    }

    /// Works towards the first record at or after `start`, and returns whether it is there. Lines count from it.
    #[cold]
    pub fn approach(&mut self, start: u64, index: &BlockIndex) -> Result<bool, Box<Fault>> {
        if self.layout() == Layout::Rows {
            if !self.frame_towards(start, index)? {
                return Ok(false);
            }
        } else if start > self.input.offset {
            // The line that holds the byte before the block is not the block's. Its ending is not counted either.
            self.input.skip_to(start - 1)?;
            self.input.is_in_refused_line = true;
            let until = std::mem::replace(&mut self.until, 0);
            while let Next::Busy = self.next()? {}
            self.until = until;
        }
        self.input.lines = 0;
        // The rows on the way belong to other blocks, whose readers warn of them.
        self.warnings.clear();
        Ok(true)
    }

    /// Passes over rows from the nearest that is known, and returns whether it has got to the first at or after `start`.
    fn frame_towards(&mut self, start: u64, index: &BlockIndex) -> Result<bool, Box<Fault>> {
        if let Some(known) = index.row_start_up_to(start).filter(|&known| known > self.input.offset) {
            self.input.skip_to(known)?;
            self.input.is_in_refused_line = false;
        }
        let pause_at = self.input.offset + STRIDE_BYTES;
        let until = std::mem::replace(&mut self.until, start);
        let has_arrived = loop {
            let length = self.whole_rows_before(start);
            self.input.advance(length, 0);
            match self.next_with(|_, _| Ok(())) {
                Ok(Next::End) => break true,
                Err(fault) if !matches!(*fault, Fault::Record { .. }) => return Err(fault),
                _ if self.input.offset > pause_at => break false,
                _ => {}
            }
        };
        self.until = until;
        self.note_row_start(index);
        Ok(has_arrived)
    }

    /// The length of the rows in the buffer that end before `end`.
    pub fn whole_rows_before(&self, end: u64) -> usize {
        let (input, (format, limit)) = (&self.input, self.framing());
        let length = end.saturating_sub(input.offset).min(input.unread().len() as u64) as usize;
        if input.is_in_refused_line { 0 } else { whole_rows(format, &input.unread()[..length], limit) }
    }

    pub fn note_row_start(&self, index: &BlockIndex) {
        if self.input.is_plain() && !self.input.is_in_refused_line {
            index.note_row_start(self.input.offset);
        }
    }
}
