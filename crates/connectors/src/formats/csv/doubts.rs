//! Decodes a row on the general path, and warns where it could have been read in another way.

use super::keys::try_row;
use super::record::{Header, Record};
use super::rows::Row;
use crate::formats::{Warning, excerpt};
use serde::de::DeserializeOwned;

/// Each is warned of once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    EmptyRow,
    SeveralRows,
    MissingWord,
    UnusedColumn,
    DroppedError,
}

/// The warnings of one file.
#[derive(Default)]
pub struct Doubts {
    /// A bit for each doubt.
    closed: u8,
    warnings: Vec<Warning>,
}

impl Doubts {
    /// Whether it has been neither warned of nor settled by an option.
    pub fn is_open(&self, doubt: Doubt) -> bool {
        self.closed & 1 << doubt as u8 == 0
    }

    pub fn close(&mut self, doubt: Doubt) {
        self.closed |= 1 << doubt as u8;
    }

    pub fn warn(&mut self, doubt: Doubt, cause: impl Into<String>) {
        self.close(doubt);
        self.warnings.push(Warning::new(format!("{doubt:?}"), cause));
    }

    pub fn take_warning(&mut self) -> Option<Warning> {
        self.warnings.pop()
    }

    pub fn decode<T: DeserializeOwned>(&mut self, header: &mut Header, row: &Row) -> Result<T, String> {
        header.values.clear_doubt();
        let record = Record::decode(header, row).or_else(|cause| decode_without_types(header, row).ok_or(cause));
        if record.is_ok() && header.values.has_doubt() {
            self.check_words::<T>(header, row);
            self.check_keys::<T>(header, row);
        }
        header.values.clear_doubt();
        record
    }

    /// A word such as `NA` is in doubt if its field would also take it as text.
    #[cold]
    fn check_words<T: DeserializeOwned>(&mut self, header: &mut Header, row: &Row) {
        while let Some(column) = header.values.take_column_to_check() {
            header.values.column_as_text = Some(column);
            let is_text = Record::decode::<T>(header, row).is_ok();
            header.values.column_as_text = None;
            if is_text {
                let (column, word) = (header.column_name(column), excerpt(row.cell(column)));
                self.warn(
                    Doubt::MissingWord,
                    format!("{column}: {word} is read as missing, but could be text; see `missing`"),
                );
                header.values.stop_checking();
            }
        }
    }

    fn check_keys<T: DeserializeOwned>(&mut self, header: &mut Header, row: &Row) {
        let Some(keys) = header.keys.get() else { return };
        if let Some(cause) = keys.doubt.as_ref().filter(|_| self.is_open(Doubt::UnusedColumn)) {
            self.warn(Doubt::UnusedColumn, cause);
        }
        if self.is_open(Doubt::DroppedError)
            && let Some(error) = keys.dropped_error(&header.cells(row), try_row::<T>)
        {
            self.warn(Doubt::DroppedError, error.as_dropped());
        }
        header.watches_keys = !keys.lenient.is_empty() && self.is_open(Doubt::DroppedError);
    }
}

/// The types of the fields under `flatten` were found with one row. With an enum among them, others may differ.
#[cold]
fn decode_without_types<T: DeserializeOwned>(header: &mut Header, row: &Row) -> Option<T> {
    header.keys.get().filter(|keys| keys.has_types())?;
    header.values.ignores_types = true;
    let record = Record::decode(header, row).ok();
    header.values.ignores_types = false;
    record
}
