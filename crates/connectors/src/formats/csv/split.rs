//! The fast path for reading CSV: finds a row's end and its delimiters in one pass, 64 bytes at a time.
//!
//! It takes only rows whose quotes all open at the start of a cell and close at its end.

use crate::formats::scan::Scanner;

const BLOCK_BYTES: usize = 64;

/// A row that has been found.
#[derive(Clone, Copy)]
pub struct Found {
    /// The place of its line ending, or of the end of the bytes.
    pub end: usize,
    pub quoting: Quoting,
}

/// What the cells of a row need before they are text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quoting {
    None,
    /// The quotes at the ends of some cells are dropped.
    Around,
    /// A cell also has a quote or a line break within it.
    Within,
}

/// Finds the row that `bytes` start with.
#[inline]
pub fn find_row(bytes: &[u8], delimiter: u8) -> Option<Found> {
    Scanner::with(
        #[inline(always)]
        move |scanner| scan_row(scanner, bytes, delimiter, |_, _| {}),
    )
}

/// `note` gets the place of each block, and a bit for each delimiter in it.
#[inline(always)]
fn scan_row(scanner: Scanner, bytes: &[u8], delimiter: u8, mut note: impl FnMut(usize, u64)) -> Option<Found> {
    let (mut at, mut padded) = (0, None);
    let mut quotes = Quotes { quoting: Quoting::None, is_inside: false, has_just_closed: false, starts_cell: true };
    loop {
        let rest = bytes.get(at..)?;
        let block: &[u8; BLOCK_BYTES] = rest.first_chunk().unwrap_or_else(|| pad(rest, &mut padded));
        let mut delimiters = scanner.any_of(block, [delimiter]);
        let mut breaks = scanner.any_of(block, *b"\n\r\"");
        if quotes.quoting != Quoting::None || block.get(breaks.trailing_zeros() as usize) == Some(&b'"') {
            (delimiters, breaks) = quotes.follow(scanner, block, delimiters, breaks)?;
        }
        if breaks != 0 {
            note(at, delimiters & (breaks ^ (breaks - 1)));
            return Some(Found { end: at + breaks.trailing_zeros() as usize, quoting: quotes.quoting });
        }
        note(at, delimiters);
        quotes.starts_cell = delimiters >> 63 == 1;
        at += BLOCK_BYTES;
    }
}

#[cold]
fn pad<'a>(rest: &[u8], padded: &'a mut Option<[u8; BLOCK_BYTES]>) -> &'a [u8; BLOCK_BYTES] {
    let block = padded.insert([b'\n'; _]);
    block[..rest.len()].copy_from_slice(rest);
    block
}

/// What the blocks so far have shown. The flags tell of the last byte.
struct Quotes {
    quoting: Quoting,
    is_inside: bool,
    has_just_closed: bool,
    starts_cell: bool,
}

impl Quotes {
    /// Gives the delimiters and line breaks of a block that are outside quotes, or none for a stray quote.
    #[inline(always)]
    fn follow(
        &mut self,
        scanner: Scanner,
        block: &[u8; BLOCK_BYTES],
        delimiters: u64,
        quotes_and_breaks: u64,
    ) -> Option<(u64, u64)> {
        let quotes = scanner.any_of(block, *b"\"");
        let all_breaks = quotes_and_breaks & !quotes;
        // A byte is inside if the quotes up to it, itself included, are odd in number.
        let parity = [1, 2, 4, 8, 16, 32].into_iter().fold(quotes, |bits, shift| bits ^ bits << shift);
        let inside = parity ^ u64::from(self.is_inside).wrapping_neg();
        let (delimiters, breaks) = (delimiters & !inside, all_breaks & !inside);
        let (opening, closing) = (quotes & inside, quotes & !inside);
        let after_closing = closing << 1 | u64::from(self.has_just_closed);
        let cell_starts = delimiters << 1 | u64::from(self.starts_cell);
        let stray = opening & !(cell_starts | after_closing) | after_closing & !(delimiters | breaks | opening);
        let row = breaks ^ breaks.wrapping_sub(1);
        if (opening & after_closing | all_breaks & inside) & row != 0 {
            self.quoting = Quoting::Within;
        } else if self.quoting == Quoting::None {
            self.quoting = Quoting::Around;
        }
        (self.is_inside, self.has_just_closed) = (inside >> 63 == 1, closing >> 63 == 1);
        (stray & row == 0).then_some((delimiters, breaks))
    }
}

/// Finds the row that `bytes` start with, and its number of cells, whose ends it puts at the start of `ends`.
#[inline]
pub fn split_row(bytes: &[u8], delimiter: u8, ends: &mut Vec<usize>) -> Option<(Found, usize)> {
    Scanner::with(
        #[inline(always)]
        move |scanner| split(scanner, bytes, delimiter, ends),
    )
}

#[inline(always)]
fn split(scanner: Scanner, bytes: &[u8], delimiter: u8, ends: &mut Vec<usize>) -> Option<(Found, usize)> {
    let mut width = 0;
    let found = scan_row(
        scanner,
        bytes,
        delimiter,
        #[inline(always)]
        |at, mut delimiters| {
            if ends.len() <= width + BLOCK_BYTES {
                std::hint::cold_path();
                ends.resize(2 * (width + BLOCK_BYTES), 0);
            }
            let count = delimiters.count_ones() as usize;
            // It writes eight at a time, whether or not there are as many, since their number is hard to predict.
            for group in ends[width..][..BLOCK_BYTES].as_chunks_mut::<8>().0 {
                for end in group {
                    *end = at + delimiters.trailing_zeros() as usize;
                    delimiters &= delimiters.wrapping_sub(1);
                }
                if delimiters == 0 {
                    break;
                }
            }
            width += count;
        },
    )?;
    ends[width] = found.end;
    Some((found, width + 1))
}
