//! JSON Lines.

use super::{Format, Input, Line, ReadError, shortened};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::Read;
use std::marker::PhantomData;

/// A JSON value on each line that is not blank.
pub struct JsonLines<T>(PhantomData<fn() -> T>);

impl<T> Default for JsonLines<T> {
    fn default() -> Self {
        JsonLines(PhantomData)
    }
}

impl<T> Clone for JsonLines<T> {
    fn clone(&self) -> Self {
        JsonLines::default()
    }
}

impl<T: DeserializeOwned + 'static> Format for JsonLines<T> {
    type Record = T;
    const NAME: &'static str = "JSON Lines";

    #[inline]
    fn read_record(&mut self, input: &mut Input<impl Read>) -> Result<Option<T>, ReadError> {
        while let Some(line) = input.line()? {
            if !line.is_blank() {
                return serde_json::from_str(line.text).map(Some).map_err(|error| explain(&error, &line));
            }
        }
        Ok(None)
    }
}

#[cold]
fn explain(error: &serde_json::Error, line: &Line) -> ReadError {
    // serde_json was given one line, so the line number in its message is always 1.
    let message = error.to_string();
    let cause = shortened(message.rsplit_once(" at line ").map_or(&message, |(cause, _)| cause), 300);
    let is_document = error.is_eof() || (line.number == 1 && line.text.trim_start().starts_with('['));
    let hint = if is_document { "; each line must hold one whole record" } else { "" };
    line.unreadable(format!("{cause} (column {}){hint}", error.column()))
}

/// Appends `record` and a newline to `bytes`, or nothing if it has no JSON form.
pub fn append_json_line(record: &impl Serialize, bytes: &mut Vec<u8>) -> millstream_runtime::Result {
    let start = bytes.len();
    if let Err(error) = serde_json::to_writer(&mut *bytes, record) {
        bytes.truncate(start);
        return Err(crate::permanent(format!("a record cannot be written as JSON: {error}")));
    }
    bytes.push(b'\n');
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::read_all;
    use std::collections::BTreeMap;

    #[test]
    fn an_error_has_the_line_in_the_file_and_the_column() {
        let error = read_all(JsonLines::<Vec<u8>>::default(), b"[1]\n\n[2, x]\n").unwrap_err();
        assert_eq!(error, "3: expected value (column 5)");
    }

    #[test]
    fn a_record_with_no_json_form_leaves_no_half_line() {
        let mut bytes = b"1\n".to_vec();
        assert!(append_json_line(&BTreeMap::from([((1, 2), 3)]), &mut bytes).is_err());
        assert_eq!(bytes, b"1\n");
    }
}
