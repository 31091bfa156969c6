//! Shortens the values that messages quote.

/// Quotes the start of a value for an error message.
pub fn excerpt(text: &str) -> String {
    format!("{:?}", shortened(text, 60))
}

pub(crate) fn shortened(text: &str, most_chars: usize) -> String {
    text.char_indices().nth(most_chars).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
