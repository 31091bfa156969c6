//! How bytes become records, whatever they are read from.

mod csv;
mod input;
mod json;
mod text;

pub use csv::Csv;
pub use input::{Input, Line, Place};
pub use json::{JsonLines, append_json_line};
pub use text::TextLines;

use std::io::{self, Read};

/// Reads records from bytes. Each input gets a clone of its own, which may keep what it learns from the header.
pub trait Format: Clone + Send + Sync + 'static {
    /// The type of the records.
    type Record: 'static;
    /// What people call the format.
    const NAME: &'static str;

    /// Reads whatever comes before the first record. It is called also when reading resumes further on.
    fn read_header(&mut self, _input: &mut Input<impl Read>) -> Result<(), ReadError> {
        Ok(())
    }

    /// Reads the next record, and nothing after it.
    fn read_record(&mut self, input: &mut Input<impl Read>) -> Result<Option<Self::Record>, ReadError>;
}

/// Why a record could not be read.
#[derive(Debug)]
pub enum ReadError {
    /// The transport failed.
    Io(io::Error),
    /// The bytes are wrong.
    Unreadable {
        /// The line on which the record starts, from 1.
        line: u64,
        /// What is wrong.
        cause: String,
    },
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> ReadError {
        ReadError::Io(error)
    }
}

/// Quotes the start of a value for an error message.
pub(crate) fn excerpt(text: &str) -> String {
    format!("{:?}", shortened(text, 60))
}

fn shortened(text: &str, most_chars: usize) -> String {
    text.char_indices().nth(most_chars).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

#[cfg(test)]
fn read_all<F: Format>(mut format: F, bytes: &[u8]) -> Result<Vec<F::Record>, String> {
    let mut read = || -> Result<_, ReadError> {
        let mut input = Input::new(bytes, 100)?;
        format.read_header(&mut input)?;
        std::iter::from_fn(|| format.read_record(&mut input).transpose()).collect()
    };
    read().map_err(|error| match error {
        ReadError::Io(error) => error.to_string(),
        ReadError::Unreadable { line, cause } => format!("{line}: {cause}"),
    })
}
