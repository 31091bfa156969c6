//! Decodes the rows of one piece of a file, a batch at a time. For an object in S3 this runs off the worker's thread.

use super::batch::{Batch, Decoder};
use super::footer::{Footer, Footers, RowGroup};
use super::pages::guarded;
use crate::files::objects::{Opened, Piece, Producer};
use crate::files::parallel::map_in_parallel;
use crate::{lock, permanent};
use millstream_core::{BoxError, Result};
use millstream_runtime::StageContext;
use parquet::file::metadata::ColumnChunkMetaData;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

/// A job with event time reads a few records of every split, to find where in time it starts.
const FIRST_BATCH_ROWS: u64 = 32;
/// A local batch stays in the processor's cache. One from S3 is larger, since each takes a thread.
const LOCAL_BATCH_ROWS: u64 = 2048;
const REMOTE_BATCH_ROWS: u64 = 32_768;
const BATCH_BYTES: u64 = 2 << 20;
/// A value takes up to so many bytes in a batch, beside its content.
const SLOT_BYTES: u64 = 36;
const COLUMNS_FETCHED_AT_ONCE: usize = 8;

/// The decoders of one row group.
struct Decoders {
    row_group: usize,
    /// The row of the file that they are at.
    next_row: u64,
    columns: Vec<Decoder>,
}

/// For each subtask, the decoders of the last reader that has read only its first batch. They hold a page of each
/// column, so the readers before it, which may wait long for their turn, give theirs up and make them again.
#[derive(Default)]
struct Parked(Mutex<HashMap<usize, (Weak<Opened>, Decoders)>>);

pub struct Batches {
    footers: Arc<Footers>,
    piece: Piece,
    /// Those of the piece that are in earlier batches.
    rows_read: u64,
    /// None before the first batch.
    footer: Option<Arc<Footer>>,
    decoders: Option<Decoders>,
    parked: Arc<Parked>,
    subtask: usize,
}

impl Batches {
    pub fn new(footers: Arc<Footers>, piece: Piece, rows_read: u64, context: &StageContext) -> Batches {
        let (parked, subtask) = (context.shared(), context.subtask().index);
        Batches { footers, piece, rows_read, footer: None, decoders: None, parked, subtask }
    }

    /// Turns to the start of another piece of the file.
    pub fn continue_with(&mut self, piece: Piece) {
        (self.piece, self.rows_read) = (piece, 0);
    }

    fn unpark(&self, opened: &Arc<Opened>) -> Option<Decoders> {
        let mut parked = lock(&self.parked.0);
        let is_own = parked.get(&self.subtask)?.0.as_ptr() == Arc::as_ptr(opened);
        is_own.then(|| parked.remove(&self.subtask))?.map(|(_, decoders)| decoders)
    }
}

fn damage(opened: &Opened, row_group: usize, chunk: &ColumnChunkMetaData, cause: String) -> BoxError {
    let (address, column) = (&opened.object.address, chunk.column_path().string());
    permanent(format!("{address}: the column `{column}` of row group {row_group} is damaged: {cause}"))
}

impl Decoders {
    fn open(opened: &Arc<Opened>, footer: &Footer, row_group: usize) -> Result<Decoders> {
        let group = &footer.row_groups[row_group];
        let leaves = Vec::from_iter(group.chunks.iter().zip(&footer.projection.leaves));
        let threads = if opened.object.is_remote() { COLUMNS_FETCHED_AT_ONCE } else { 1 };
        let columns = map_in_parallel(&leaves, threads, |&(chunk, &(_, column_type))| {
            let open = || Decoder::open(opened, chunk, column_type, (group.rows, leaves.len()));
            guarded(open).map_err(|cause| damage(opened, row_group, chunk, cause))
        })?;
        Ok(Decoders { row_group, next_row: group.first_row, columns })
    }

    fn read(&mut self, opened: &Opened, group: &RowGroup, first_row: u64, rows: usize) -> Result<Batch> {
        let skipped = (first_row - self.next_row) as usize;
        let column = |(decoder, chunk): (&mut Decoder, _)| {
            let read = || decoder.skip(skipped).and_then(|()| decoder.read(rows));
            guarded(read).map_err(|cause| damage(opened, self.row_group, chunk, cause))
        };
        let columns = self.columns.iter_mut().zip(&group.chunks).map(column).collect::<Result<_>>()?;
        self.next_row = first_row + rows as u64;
        Ok(Batch::new(columns, rows))
    }
}

fn batch_rows(group: &RowGroup, is_remote: bool) -> u64 {
    let sizes = group.chunks.iter().map(|chunk| {
        (chunk.num_values() as u64).saturating_mul(SLOT_BYTES).saturating_add(chunk.uncompressed_size().max(0) as u64)
    });
    let row_bytes = sizes.fold(0, u64::saturating_add) / group.rows.max(1);
    (BATCH_BYTES / row_bytes.max(1)).clamp(1, if is_remote { REMOTE_BATCH_ROWS } else { LOCAL_BATCH_ROWS })
}

impl Producer for Batches {
    type Item = (Arc<Footer>, Batch);

    fn produce(&mut self, opened: &Arc<Opened>) -> Result<Option<Self::Item>> {
        let is_first = self.footer.is_none();
        let footer = self.footer.take().map_or_else(|| self.footers.of(opened), Ok)?;
        self.footer = Some(Arc::clone(&footer));
        let wanted = footer.rows_of(&self.piece);
        let Some(first_row) = wanted.start.checked_add(self.rows_read).filter(|&row| row < wanted.end) else {
            return Ok(None);
        };
        let row_group = footer.row_groups.partition_point(|group| group.first_row <= first_row) - 1;
        let group = &footer.row_groups[row_group];
        let most = batch_rows(group, opened.object.is_remote()).min(if is_first { FIRST_BATCH_ROWS } else { u64::MAX });
        let rows = most.min(wanted.end - first_row).min(group.rows - (first_row - group.first_row));

        let fits = |decoders: &Decoders| decoders.row_group == row_group && decoders.next_row <= first_row;
        let kept = self.decoders.take().or_else(|| self.unpark(opened)).filter(fits);
        let mut decoders = kept.map_or_else(|| Decoders::open(opened, &footer, row_group), Ok)?;
        let mut batch = decoders.read(opened, group, first_row, rows as usize)?;
        self.rows_read += rows;
        if is_first {
            batch.detach();
            lock(&self.parked.0).insert(self.subtask, (Arc::downgrade(opened), decoders));
        } else {
            self.decoders = Some(decoders);
        }
        Ok(Some((footer, batch)))
    }
}
