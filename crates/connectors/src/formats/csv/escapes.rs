//! Rows with backslash escapes, or with no quoting.
//!
//! `csv_core` would drop the backslash of `C:\data` and of `\N`, and would keep that of `\"` outside quotes.

use super::dialect::{Dialect, QuoteStyle};

#[derive(Clone, Copy)]
pub enum BadQuote {
    Unclosed,
    TextFollows,
}

impl BadQuote {
    pub fn cause(self) -> &'static str {
        match self {
            BadQuote::Unclosed => "a quote is not closed; see `no_quoting` and `backslash_escapes`",
            BadQuote::TextFollows => {
                "a quote is not closed at the end of its cell; see `no_quoting` and `backslash_escapes`"
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    StartOfCell,
    InBareCell,
    InQuotes,
    AfterQuotes,
}

/// The place of the row's line ending, or else the end of `unread`.
pub fn end_of_row(dialect: Dialect, unread: &[u8]) -> Result<usize, BadQuote> {
    walk(dialect, unread, |_| {})
}

/// Puts the text of the cells in `cells`, one after another, and where each ends in `ends`.
pub fn parse(dialect: Dialect, row: &[u8], cells: &mut Vec<u8>, ends: &mut Vec<usize>) -> Result<(), BadQuote> {
    cells.clear();
    ends.clear();
    walk(dialect, row, |byte| match byte {
        Some(byte) => cells.push(byte),
        None => ends.push(cells.len()),
    })?;
    ends.push(cells.len());
    Ok(())
}

/// Gives `take` each byte of the cells' text, and none for each delimiter. Returns where the row ends.
fn walk(dialect: Dialect, bytes: &[u8], mut take: impl FnMut(Option<u8>)) -> Result<usize, BadQuote> {
    let has_quotes = dialect.quote_style != QuoteStyle::Unquoted;
    let (mut place, mut at) = (Place::StartOfCell, 0);
    while let Some(&byte) = bytes.get(at) {
        let escaped = bytes.get(at + 1).filter(|&&next| match byte {
            b'\\' => has_quotes && place != Place::AfterQuotes && [b'"', b'\\', dialect.delimiter].contains(&next),
            b'"' => place == Place::InQuotes && next == b'"',
            _ => false,
        });
        match (place, byte) {
            (Place::InQuotes, b'"') if escaped.is_none() => place = Place::AfterQuotes,
            (Place::InQuotes, _) => take(Some(*escaped.unwrap_or(&byte))),
            (_, b'\n' | b'\r') => return Ok(at),
            (Place::StartOfCell, b' ') if dialect.is_spaced => {}
            _ if byte == dialect.delimiter && escaped.is_none() => {
                take(None);
                place = Place::StartOfCell;
            }
            (Place::StartOfCell, b'"') if has_quotes => place = Place::InQuotes,
            (Place::AfterQuotes, b' ') => take(Some(byte)),
            (Place::AfterQuotes, _) => return Err(BadQuote::TextFollows),
            (Place::StartOfCell | Place::InBareCell, _) => {
                take(Some(*escaped.unwrap_or(&byte)));
                place = Place::InBareCell;
            }
        }
        at += 1 + usize::from(escaped.is_some());
    }
    if place == Place::InQuotes { Err(BadQuote::Unclosed) } else { Ok(at) }
}
