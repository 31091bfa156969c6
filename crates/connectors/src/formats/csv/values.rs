//! How the cells of one file are read, and what a row leaves for the general path to look into.

use super::numbers::Decimal;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// Columns beyond this one are not looked into, which bounds the work for a row.
const MOST_CHECKED: usize = 1024;
const NO_COLUMN: usize = usize::MAX;

// One thread uses it. The atomics only keep the format `Sync`.
pub struct Values {
    pub decimal: Decimal,
    /// The user's words for a missing value.
    pub missing: Option<Vec<String>>,
    /// In a trial, this column's word for a missing value is text.
    pub column_as_text: Option<usize>,
    /// In a second attempt, the cells under `flatten` are read without the types that were found for them.
    pub ignores_types: bool,
    /// For each column, whether it is yet to be found out if its field would take such a word as text.
    unchecked: Vec<bool>,
    column_to_check: AtomicUsize,
    has_doubt: AtomicBool,
}

impl Values {
    pub fn new(decimal: Decimal, missing: Option<Vec<String>>) -> Values {
        Values {
            decimal,
            unchecked: vec![true; if missing.is_none() { MOST_CHECKED } else { 0 }],
            missing,
            column_as_text: None,
            ignores_types: false,
            column_to_check: NO_COLUMN.into(),
            has_doubt: false.into(),
        }
    }

    /// Notes that a word such as `NA` was read as a missing value.
    #[inline]
    pub fn note_word(&self, column: usize) {
        if self.unchecked.get(column) == Some(&true) {
            std::hint::cold_path();
            self.column_to_check.store(column, Relaxed);
            self.note_doubt();
        }
    }

    /// A column that has had such a word. Each is given once.
    pub fn take_column_to_check(&mut self) -> Option<usize> {
        let column = std::mem::replace(self.column_to_check.get_mut(), NO_COLUMN);
        *self.unchecked.get_mut(column)? = false;
        Some(column)
    }

    pub fn stop_checking(&mut self) {
        self.unchecked.clear();
    }

    pub fn note_doubt(&self) {
        self.has_doubt.store(true, Relaxed);
    }

    /// Whether the last row may deserve a warning.
    #[inline(always)]
    pub fn has_doubt(&self) -> bool {
        self.has_doubt.load(Relaxed)
    }

    pub fn clear_doubt(&mut self) {
        (*self.has_doubt.get_mut(), *self.column_to_check.get_mut()) = (false, NO_COLUMN);
    }
}
