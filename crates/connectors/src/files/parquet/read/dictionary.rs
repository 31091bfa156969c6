//! Reads a column of text as the numbers of its dictionary's entries, which are checked for UTF-8 only once.
//!
//! The crate would give each value as a counted reference to its page. So it is shown a column of integers instead, whose
//! dictionary is 0, 1, 2 and so on. The data pages are the same for both.

use super::column_type::ColumnType;
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::Page;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor, Type};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

#[derive(Default)]
pub struct Dictionary {
    text: String,
    /// Where each entry is in `text`. That of one which is not UTF-8 is beyond its end.
    entries: Vec<Range<u32>>,
}

/// It is set when the chunk's first page has been read.
pub type SharedDictionary = Arc<OnceLock<Arc<Dictionary>>>;

impl Dictionary {
    /// None if the entry is not UTF-8.
    #[inline(always)]
    pub fn get(&self, number: i32) -> Option<&str> {
        let entry = self.entries.get(number as usize)?;
        self.text.get(entry.start as usize..entry.end as usize)
    }

    /// An entry that is not UTF-8 is given as one such byte.
    pub fn bytes(&self, number: i32) -> &[u8] {
        self.get(number).map_or(&[0xFF], str::as_bytes)
    }

    /// Each entry comes after its length in 4 bytes.
    fn parse(mut page: &[u8], count: u32) -> Option<Dictionary> {
        let mut dictionary = Dictionary { text: String::with_capacity(page.len()), entries: Vec::new() };
        for _ in 0..count {
            let length = u32::from_le_bytes(page.split_off(..4)?.try_into().ok()?);
            let (entry, start) = (str::from_utf8(page.split_off(..length as usize)?), dictionary.text.len() as u32);
            dictionary.text += entry.unwrap_or_default();
            dictionary.entries.push(if entry.is_ok() { start..start + length } else { u32::MAX..u32::MAX });
        }
        Some(dictionary)
    }
}

/// The column to show to the crate, if `chunk` is text and all its pages use its dictionary.
pub fn as_numbers(chunk: &ColumnChunkMetaData, column_type: ColumnType) -> Result<Option<ColumnDescPtr>> {
    let is_for_numbers = |encoding| matches!(encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY);
    // Without a count of its pages, a chunk's encodings also have those of its levels, and may have its dictionary's.
    let is_wholly_coded = match chunk.page_encoding_stats_mask() {
        Some(of_data_pages) => of_data_pages.encodings().all(is_for_numbers),
        None => chunk.encodings().all(|encoding| is_for_numbers(encoding) || encoding == Encoding::RLE),
    };
    if column_type != ColumnType::Text || !is_wholly_coded || !chunk.encodings().any(is_for_numbers) {
        return Ok(None);
    }
    let (column, numbers) = (chunk.column_descr(), Type::primitive_type_builder("entry", Physical::INT32).build()?);
    let numbers =
        ColumnDescriptor::new(numbers.into(), column.max_def_level(), column.max_rep_level(), column.path().clone());
    Ok(Some(numbers.into()))
}

/// Keeps the entries of a dictionary page, and gives their numbers in its place.
pub fn substitute(page: Page, shared: &SharedDictionary) -> Result<Page> {
    let damage = |cause: &str| ParquetError::General(cause.into());
    match page {
        Page::DictionaryPage { buf, num_values, encoding, is_sorted } => {
            let dictionary =
                Dictionary::parse(&buf, num_values).ok_or_else(|| damage("its dictionary is cut short"))?;
            shared.get_or_init(|| dictionary.into());
            let buf = (0..num_values).flat_map(u32::to_le_bytes).collect();
            Ok(Page::DictionaryPage { buf, num_values, encoding, is_sorted })
        }
        page if matches!(page.encoding(), Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY) => Ok(page),
        _ => Err(damage("a page has an encoding that the footer does not name")),
    }
}
