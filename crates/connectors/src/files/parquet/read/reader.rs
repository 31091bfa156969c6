//! Reads one row group: a [`Feed`] decodes batches of rows, and the worker makes records of them.

use super::batch::{Batch, Decoder};
use super::cell::{Cell, row_as_json};
use super::footer::{Footer, Footers, RowGroup};
use super::misread::Misread;
use super::pages::{guarded, open_column};
use crate::files::objects::{Feed, Opened, Piece, Producer};
use crate::files::parallel::map_in_parallel;
use crate::{lock, permanent};
use millstream_core::{BadRecord, BoxError, RecordPlace, Result};
use millstream_io::source::{Read, SplitReader};
use millstream_runtime::StageContext;
use parquet::file::metadata::ColumnChunkMetaData;
use serde::de::DeserializeOwned;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, Weak};
use std::task::Poll;

/// A job with event time reads a few records of every split, to find where in time it starts.
const FIRST_BATCH_ROWS: u64 = 32;
/// A local batch stays in the processor's cache. One from S3 is larger, since each takes a thread.
const LOCAL_BATCH_ROWS: u64 = 1024;
const REMOTE_BATCH_ROWS: u64 = 32_768;
const BATCH_BYTES: u64 = 2 << 20;
/// A value takes up to so many bytes in a batch, beside its content.
const SLOT_BYTES: u64 = 36;
const COLUMNS_FETCHED_AT_ONCE: usize = 8;

/// For each subtask, the decoders of the last reader that has read only its first batch. They hold a page of each
/// column, so the readers before it, which may wait long for their turn, give theirs up and make them again.
#[derive(Default)]
struct Parked(Mutex<HashMap<usize, (Weak<Opened>, Vec<Decoder>)>>);

struct Batches {
    footers: Arc<Footers>,
    row_group: usize,
    next_row: u64,
    /// None before the first batch.
    footer: Option<Arc<Footer>>,
    decoders: Option<Vec<Decoder>>,
    parked: Arc<Parked>,
    subtask: usize,
}

fn damage(opened: &Opened, row_group: usize, chunk: &ColumnChunkMetaData, cause: String) -> BoxError {
    let (address, column) = (&opened.object.address, chunk.column_path().string());
    permanent(format!("{address}: the column `{column}` of row group {row_group} is damaged: {cause}"))
}

impl Batches {
    fn open_decoders(&self, opened: &Arc<Opened>, footer: &Footer, group: &RowGroup) -> Result<Vec<Decoder>> {
        let (leaves, index, next_row) = (Vec::from_iter(0..group.chunks.len()), self.row_group, self.next_row);
        map_in_parallel(&leaves, if opened.object.is_remote() { COLUMNS_FETCHED_AT_ONCE } else { 1 }, |&leaf| {
            let (chunk, (_, column_type)) = (&group.chunks[leaf], footer.projection.leaves[leaf]);
            let open = || {
                let reader = open_column(opened, chunk, group.rows, leaves.len())?;
                let mut decoder = Decoder { reader, column_type, present_at: chunk.column_descr().max_def_level() };
                decoder.skip(next_row as usize).map(|()| decoder)
            };
            guarded(open).map_err(|cause| damage(opened, index, chunk, cause))
        })
    }

    fn unpark(&self, opened: &Arc<Opened>) -> Option<Vec<Decoder>> {
        let mut parked = lock(&self.parked.0);
        let is_own = parked.get(&self.subtask)?.0.as_ptr() == Arc::as_ptr(opened);
        is_own.then(|| parked.remove(&self.subtask))?.map(|(_, decoders)| decoders)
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
        let Some(group) = footer.row_groups.get(self.row_group).filter(|group| group.rows > self.next_row) else {
            return Ok(None);
        };
        let most = batch_rows(group, opened.object.is_remote()).min(if is_first { FIRST_BATCH_ROWS } else { u64::MAX });
        let rows = most.min(group.rows - self.next_row) as usize;
        let mut decoders = match self.decoders.take().or_else(|| self.unpark(opened)) {
            Some(decoders) => decoders,
            None => self.open_decoders(opened, &footer, group)?,
        };
        let column = |(leaf, decoder): (usize, &mut Decoder)| {
            guarded(|| decoder.read(rows)).map_err(|cause| damage(opened, self.row_group, &group.chunks[leaf], cause))
        };
        let mut batch = Batch::new(decoders.iter_mut().enumerate().map(column).collect::<Result<_>>()?, rows);
        self.next_row += rows as u64;
        if is_first {
            batch.detach();
            lock(&self.parked.0).insert(self.subtask, (Arc::downgrade(opened), decoders));
        } else {
            self.decoders = Some(decoders);
        }
        Ok(Some((footer, batch)))
    }
}

pub struct ParquetReader<T> {
    feed: Feed<Batches>,
    row_group: usize,
    /// Its share of the file's bytes.
    size: u64,
    footer: Option<Arc<Footer>>,
    batch: Batch,
    /// The rows of the row group before `batch`.
    rows_before: u64,
    next_row: usize,
    record: PhantomData<fn() -> T>,
}

impl<T> ParquetReader<T> {
    pub(super) fn open(
        (opened, piece): (Opened, &Piece),
        footers: Arc<Footers>,
        rows_before: u64,
        context: &StageContext,
    ) -> Self {
        let (row_group, parked, subtask) = (piece.index as usize, context.shared(), context.subtask().index);
        let batches =
            Batches { footers, row_group, next_row: rows_before, footer: None, decoders: None, parked, subtask };
        let (feed, batch) = (Feed::new(opened, batches, context), Batch::default());
        ParquetReader {
            feed,
            row_group,
            size: piece.size(),
            footer: None,
            batch,
            rows_before,
            next_row: 0,
            record: PhantomData,
        }
    }

    fn group(&self) -> Option<&RowGroup> {
        self.footer.as_ref()?.row_groups.get(self.row_group)
    }

    /// Gives [`Read::Record`] if a new batch has come.
    #[inline(never)]
    fn next_batch(&mut self) -> Result<Read<()>> {
        if self.group().is_some_and(|group| group.rows <= self.rows_before + self.next_row as u64) {
            return Ok(Read::End);
        }
        let Poll::Ready(next) = self.feed.poll()? else { return Ok(Read::Pending) };
        let Some((footer, batch)) = next else { return Ok(Read::End) };
        if self.footer.is_some() {
            self.feed.prefetch()?;
        } else {
            for warning in &footer.projection.warnings {
                warning.clone().give(&self.feed.opened().object.address, &self.feed.context);
            }
        }
        self.rows_before += self.batch.rows as u64;
        (self.footer, self.batch, self.next_row) = (Some(footer), batch, 0);
        Ok(Read::Record(()))
    }

    #[cold]
    fn refuse(&self, cell: Cell<'_>, misread: Misread) -> BoxError {
        let address = &self.feed.opened().object.address;
        if misread.is_of_schema() {
            return permanent(format!("{address}: {misread}"));
        }
        let offset = self.group().map_or(0, |group| group.first_row) + self.rows_before + cell.row as u64;
        self.batch.turn_to(cell.row);
        let place = RecordPlace::Offset { partition: address.clone(), offset };
        BadRecord::new(place, row_as_json(cell).to_string(), misread.to_string()).into()
    }
}

impl<T: DeserializeOwned + 'static> SplitReader for ParquetReader<T> {
    type Record = T;
    type Position = u64;

    #[inline(always)]
    fn read(&mut self) -> Result<Read<T>> {
        let footer = loop {
            match &self.footer {
                Some(footer) if self.next_row < self.batch.rows => break footer,
                _ => match self.next_batch()? {
                    Read::Record(()) => {}
                    Read::Pending => return Ok(Read::Pending),
                    Read::End => return Ok(Read::End),
                },
            }
        };
        let cell = Cell { node: &footer.projection.root, batch: &self.batch, row: self.next_row };
        self.batch.turn_to(cell.row);
        self.next_row += 1;
        cell.require(PhantomData).map(Read::Record).map_err(|misread| self.refuse(cell, misread))
    }

    fn position(&self) -> u64 {
        self.rows_before + self.next_row as u64
    }

    fn keeps_turn(&self) -> bool {
        true
    }

    fn size_read(&self) -> u64 {
        self.group().map_or(0, |group| (self.size as f64 * self.position() as f64 / group.rows as f64) as u64)
    }
}
