//! Reads one piece of a file: a [`Feed`] decodes batches of rows, and the worker makes records of them.

use super::batch::Batch;
use super::batches::Batches;
use super::cell::{Cell, row_as_json};
use super::footer::{Footer, Footers};
use super::misread::Misread;
use crate::files::objects::{Feed, Opened, Piece};
use crate::permanent;
use millstream_core::{BadRecord, BoxError, RecordPlace, Result};
use millstream_io::source::{Read, SplitId, SplitReader};
use millstream_runtime::StageContext;
use serde::de::DeserializeOwned;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;
use std::task::Poll;

pub struct ParquetReader<T> {
    feed: Feed<Batches>,
    piece: Piece,
    /// None before the first batch.
    footer: Option<Arc<Footer>>,
    batch: Batch,
    /// The rows of the piece before `batch`.
    rows_before: u64,
    next_row: usize,
    record: PhantomData<fn() -> T>,
}

impl<T> ParquetReader<T> {
    pub(super) fn open(
        (opened, piece): (Opened, Piece),
        footers: Arc<Footers>,
        rows_before: u64,
        context: &StageContext,
    ) -> Self {
        let feed = Feed::new(opened, Batches::new(footers, piece.clone(), rows_before, context), context);
        ParquetReader {
            feed,
            piece,
            footer: None,
            batch: Batch::default(),
            rows_before,
            next_row: 0,
            record: PhantomData,
        }
    }

    /// The rows of the file that are the piece's, once they are known.
    fn rows(&self) -> Option<Range<u64>> {
        Some(self.footer.as_ref()?.rows_of(&self.piece))
    }

    /// Gives [`Read::Record`] if a new batch has come.
    #[inline(never)]
    fn next_batch(&mut self) -> Result<Read<()>> {
        if self.rows().is_some_and(|rows| rows.end - rows.start <= self.rows_before + self.next_row as u64) {
            return Ok(Read::End);
        }
        let Poll::Ready(next) = self.feed.poll()? else { return Ok(Read::Pending) };
        let Some((footer, batch)) = next else { return Ok(Read::End) };
        if self.footer.is_some() {
            self.feed.prefetch()?;
        } else {
            for warning in &footer.projection.warnings {
                warning.clone().give(&self.piece.object.address, &self.feed.context);
            }
        }
        self.rows_before += self.batch.rows as u64;
        (self.footer, self.batch, self.next_row) = (Some(footer), batch, 0);
        Ok(Read::Record(()))
    }

    #[cold]
    fn refuse(&self, footer: &Footer, row: usize, misread: Misread) -> BoxError {
        let address = &self.piece.object.address;
        if misread.is_of_schema() {
            return permanent(format!("{address}: {misread}"));
        }
        let before = footer.rows_of(&self.piece).start + self.rows_before + row as u64;
        let json = row_as_json(Cell::of_row(&footer.projection.root, &self.batch, row));
        let place = RecordPlace::Row { file: address.clone(), row: before + 1 };
        BadRecord::new(place, json.to_string(), misread.to_string()).into()
    }
}

impl<T: DeserializeOwned + 'static> SplitReader for ParquetReader<T> {
    type Record = T;
    type Position = u64;

    fn read(&mut self) -> Result<Read<T>> {
        let mut taken = None;
        let (_, last) = self.read_many(1, |record| taken.replace(record).is_none())?;
        Ok(taken.map_or(if last == Read::End { Read::End } else { Read::Pending }, Read::Record))
    }

    #[inline(always)]
    fn read_many(&mut self, limit: usize, mut take: impl FnMut(T) -> bool) -> Result<(usize, Read<()>)> {
        let mut count = 0;
        while count < limit {
            let Some(footer) = self.footer.as_deref().filter(|_| self.next_row < self.batch.rows) else {
                match self.next_batch()? {
                    Read::Record(()) => continue,
                    last => return Ok((count, last)),
                }
            };
            for row in self.next_row..self.batch.rows.min(self.next_row.saturating_add(limit - count)) {
                (self.next_row, count) = (row + 1, count + 1);
                match Cell::of_row(&footer.projection.root, &self.batch, row).require(PhantomData) {
                    Ok(record) => {
                        if !take(record) {
                            return Ok((count, Read::Record(())));
                        }
                    }
                    Err(misread) => return Err(self.refuse(footer, row, misread)),
                }
            }
        }
        Ok((count, Read::Record(())))
    }

    fn position(&self) -> u64 {
        self.rows_before + self.next_row as u64
    }

    fn continue_with(&mut self, split: &SplitId) -> Result<bool> {
        let next = Piece::of(split).filter(|next| next.object == self.piece.object && !next.object.is_remote());
        let (Some(next), Some(batches)) = (next, self.feed.producer()) else { return Ok(false) };
        batches.continue_with(next.clone());
        (self.piece, self.batch, self.rows_before, self.next_row) = (next, Batch::default(), 0, 0);
        Ok(true)
    }

    fn is_fetching(&self) -> bool {
        true
    }

    fn size_read(&self) -> u64 {
        let share = self.rows().map_or(0.0, |rows| self.position() as f64 / (rows.end - rows.start) as f64);
        (self.piece.size() as f64 * share) as u64
    }
}
