//! The source. A split is a row group, or a block of rows in a sorted file, and its position is a number of rows.

mod batch;
mod batches;
mod cell;
mod column_type;
mod dictionary;
mod folders;
mod footer;
mod misread;
mod pages;
mod projection;
mod reader;
mod value;

use super::probe::ask;
use super::shape::Shape;
use crate::files::Paths;
use crate::files::objects::{Object, Objects, Piece, watch_methods};
use footer::Footers;
use millstream_core::Result;
use millstream_core::plan::SourceProperties;
use millstream_io::source::{ListContext, SavedSplit, Source, SplitId};
use millstream_runtime::StageContext;
use reader::ParquetReader;
use serde::de::DeserializeOwned;
use std::marker::PhantomData;
use std::sync::Arc;

/// A row group can span months. In blocks of about so many rows, the workers stay close together in event time.
const BLOCK_ROWS: u64 = 8192;
/// Checkpoints name every block that has been started, so blocks grow to keep a file within this number.
const MOST_BLOCKS: u64 = 4096;

/// Reads a record from each row of some Parquet files and folders, and only the columns that `T` has fields for.
///
/// A field with no column is filled from a folder such as `day=2025-03-01` in the file's path.
pub fn parquet<T: DeserializeOwned + 'static>(paths: impl Paths) -> ParquetFiles<T> {
    let footers = Arc::new(Footers::new(Shape::of(ask::<T>)));
    ParquetFiles { objects: Objects::new(paths.to_paths()), footers, is_sorted: false, record: PhantomData }
}

/// Parquet files to read to their ends; see [`parquet()`]. All workers share the row groups of each file.
pub struct ParquetFiles<T> {
    objects: Objects,
    footers: Arc<Footers>,
    is_sorted: bool,
    record: PhantomData<fn() -> T>,
}

impl<T> Clone for ParquetFiles<T> {
    fn clone(&self) -> Self {
        ParquetFiles { objects: self.objects.clone(), footers: Arc::clone(&self.footers), ..*self }
    }
}

impl<T> ParquetFiles<T> {
    /// Says that each file as a whole is in order of time, as far as its watermarks require. The workers then take
    /// its rows in order, a block at a time, which keeps them close together in event time.
    ///
    /// Without it, each row group has a watermark of its own, and only needs to be in order within itself.
    pub fn sorted_by_time(self) -> Self {
        ParquetFiles { is_sorted: true, ..self }
    }

    watch_methods!();
    s3_setting!(objects.buckets);

    /// Workers that share a row group each unpack its pages, so those of an object in S3 are not cut.
    fn count_pieces(&self, object: &Object) -> Result<u64> {
        let opened = self.objects.open(object)?;
        let footer = self.footers.of(&opened).map_err(|error| opened.explain(error))?;
        let blocks =
            if self.is_sorted && !object.is_remote() { (footer.rows() / BLOCK_ROWS).min(MOST_BLOCKS) } else { 0 };
        Ok(blocks.max(footer.row_groups.len() as u64))
    }
}

impl<T: DeserializeOwned + 'static> Source for ParquetFiles<T> {
    type Record = T;
    type Reader = ParquetReader<T>;

    fn properties(&self) -> SourceProperties {
        self.objects.properties("Parquet")
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        self.objects.splits(None, |object| self.count_pieces(object))
    }

    fn list_splits(&self, context: ListContext<'_>) -> Result<Vec<SplitId>> {
        self.objects.splits(Some(context), |object| self.count_pieces(object))
    }

    fn relocate(&self, saved: &[SavedSplit<u64>], _: &StageContext) -> Result<Option<Vec<SavedSplit<u64>>>> {
        self.objects.relocate(saved).map(Some)
    }

    fn sequence_of<'a>(&self, split: &'a SplitId) -> Option<&'a str> {
        Piece::sequence_of(split).filter(|_| self.is_sorted)
    }

    fn home_of(&self, split: &SplitId) -> u64 {
        Piece::home_of(split)
    }

    fn size_of(&self, split: &SplitId) -> u64 {
        Piece::of(split).map_or(0, |piece| piece.size())
    }

    fn open(&self, split: &SplitId, rows_read: Option<u64>, context: &StageContext) -> Result<ParquetReader<T>> {
        let piece = Piece::require(split)?;
        let opened = self.objects.open(&piece.object)?;
        Ok(ParquetReader::open((opened, piece), Arc::clone(&self.footers), rows_read.unwrap_or(0), context))
    }
}
