//! Reads a file's footer, which has its schema and the places of its row groups, and keeps the last few.

use super::pages::guarded;
use super::projection::Projection;
use crate::files::objects::{Object, Opened, Piece, Unfinished};
use crate::files::parquet::shape::Shape;
use crate::{lock, permanent};
use millstream_core::{Permanent, Result};
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};

/// Most footers are within so many bytes of the end, and so take one request.
const TAIL_BYTES: u64 = 64 << 10;
const LARGEST_FOOTER: u64 = 256 << 20;
/// A row is in memory as a whole, at up to 36 bytes for each value.
const MOST_VALUES_IN_ROW: u64 = 1 << 24;
const MOST_KEPT_FILES: usize = 256;
/// Each takes about 400 bytes.
const MOST_KEPT_CHUNKS: usize = 50_000;

pub struct RowGroup {
    /// The rows of the file before it.
    pub first_row: u64,
    pub rows: u64,
    /// One for each leaf of the projection.
    pub chunks: Vec<ColumnChunkMetaData>,
}

pub struct Footer {
    pub projection: Projection,
    pub row_groups: Vec<RowGroup>,
}

impl Footer {
    pub fn rows(&self) -> u64 {
        self.row_groups.last().map_or(0, |last| last.first_row.saturating_add(last.rows))
    }

    /// A file that has as many pieces as row groups is cut at those, and any other into equal blocks.
    pub fn rows_of(&self, Piece { index, count, .. }: &Piece) -> Range<u64> {
        if let Some(group) = self.row_groups.get(*index as usize).filter(|_| self.row_groups.len() as u64 == *count) {
            return group.first_row..group.first_row.saturating_add(group.rows);
        }
        let start = |index: u64| (u128::from(self.rows()) * u128::from(index) / u128::from(*count)) as u64;
        start(*index)..start(index + 1)
    }
}

/// The footers of one source, so that the row groups of a file do not each read it again.
pub struct Footers {
    shape: Shape,
    /// The newest is first.
    kept: Mutex<VecDeque<(Object, Arc<Footer>)>>,
}

impl Footers {
    pub fn new(shape: Shape) -> Footers {
        Footers { shape, kept: Mutex::default() }
    }

    pub fn of(&self, opened: &Opened) -> Result<Arc<Footer>> {
        if let Some((_, footer)) = lock(&self.kept).iter().find(|(object, _)| *object == opened.object) {
            return Ok(Arc::clone(footer));
        }
        let footer = Arc::new(self.read(opened)?);
        let (mut kept, mut chunks) = (lock(&self.kept), 0);
        kept.push_front((opened.object.clone(), Arc::clone(&footer)));
        let fitting = kept.iter().take(MOST_KEPT_FILES).take_while(|(_, footer)| {
            chunks += footer.row_groups.len() * footer.projection.leaves.len();
            chunks <= MOST_KEPT_CHUNKS
        });
        let count = fitting.count().max(1);
        kept.truncate(count);
        Ok(footer)
    }

    fn read(&self, opened: &Opened) -> Result<Footer> {
        let Object { address, length, .. } = &opened.object;
        let refuse = |cause: String| permanent(format!("{address}: {cause}"));
        let tail = opened.read(length.saturating_sub(TAIL_BYTES)..*length)?;
        let size = match tail.last_chunk::<8>() {
            Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) => u64::from(u32::from_le_bytes([a, b, c, d])),
            Some([.., b'P', b'A', b'R', b'E']) => return Err(refuse("it is encrypted".into())),
            _ => {
                let cause = Unfinished(format!("{address}: it is cut short, or is not a Parquet file"));
                return Err(Permanent(cause.into()).into());
            }
        };
        let Some(start) = length.checked_sub(size + 8).filter(|_| size <= LARGEST_FOOTER) else {
            return Err(refuse(format!("it is damaged: it has {length} bytes, and claims a footer of {size}")));
        };
        let bytes = match (tail.len() - 8).checked_sub(size as usize) {
            Some(from) => tail.slice(from..tail.len() - 8),
            None => opened.read(start..length - 8)?,
        };
        let options = ParquetMetaDataOptions::new()
            .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
            .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
        let metadata = guarded(|| ParquetMetaDataReader::decode_metadata_with_options(&bytes, Some(&options)))
            .map_err(|cause| refuse(format!("its footer is damaged: {cause}")))?;
        let projection =
            Projection::new(metadata.file_metadata().schema_descr(), &self.shape, address).map_err(refuse)?;

        let (mut row_groups, mut first_row) = (Vec::new(), 0u64);
        for (index, group) in metadata.row_groups().iter().enumerate() {
            let damage = |cause: String| refuse(format!("row group {index} is damaged: {cause}"));
            let rows =
                u64::try_from(group.num_rows()).map_err(|_| damage(format!("it claims {} rows", group.num_rows())))?;
            let chunk = |&(leaf, _): &(usize, _)| {
                let chunk = group.columns().get(leaf).ok_or_else(|| damage("it lacks a column".into()))?;
                check(chunk, rows, start)
                    .map_err(|cause| damage(format!("the column `{}` {cause}", chunk.column_path().string())))?;
                Ok(chunk.clone())
            };
            row_groups.push(RowGroup {
                first_row,
                rows,
                chunks: projection.leaves.iter().map(chunk).collect::<Result<_>>()?,
            });
            first_row = first_row.saturating_add(rows);
        }
        Ok(Footer { projection, row_groups })
    }
}

/// Refuses sizes that cannot be true of a chunk of `rows` in the first `data_bytes` of a file.
fn check(chunk: &ColumnChunkMetaData, rows: u64, data_bytes: u64) -> Result<(), String> {
    let (start, length) = (chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()), chunk.compressed_size());
    let end = u64::try_from(start).ok().zip(u64::try_from(length).ok()).map(|(start, length)| start + length);
    let most_values =
        if chunk.column_descr().max_rep_level() > 0 { rows.saturating_mul(MOST_VALUES_IN_ROW) } else { rows };
    if chunk.file_path().is_some() {
        Err("is in another file".into())
    } else if end.is_none_or(|end| end > data_bytes) {
        Err(format!("claims {length} bytes from byte {start}"))
    } else if !u64::try_from(chunk.num_values()).is_ok_and(|values| (rows..=most_values).contains(&values)) {
        Err(format!("claims {} values in {rows} rows", chunk.num_values()))
    } else {
        Ok(())
    }
}
