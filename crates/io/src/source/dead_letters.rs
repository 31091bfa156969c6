//! Turns the bad records of any source from errors into records. Every dead letter passes through here.

use super::splits::Position;
use super::{Read, SavedSplit, Source, SplitId, SplitReader, Timing, WatermarkPolicy};
use millstream_core::plan::SourceProperties;
use millstream_core::{BadRecord, BoxError, Result, Stamp, Timestamp};
use millstream_runtime::StageContext;

/// A source, its reader or its timing, for records of type `Result<T, BadRecord>`. `try_source` is built on it.
#[derive(Clone, Debug)]
pub struct DeadLetters<Inner>(pub Inner);

impl<S: Source> Source for DeadLetters<S> {
    type Record = Result<S::Record, BadRecord>;
    type Reader = DeadLetters<S::Reader>;

    forward_source!();

    fn begin(&self, is_new: bool, context: &StageContext) -> Result<Vec<(SplitId, Position<S>)>> {
        self.0.begin(is_new, context)
    }

    fn relocate(
        &self,
        saved: &[SavedSplit<Position<S>>],
        context: &StageContext,
    ) -> Result<Option<Vec<SavedSplit<Position<S>>>>> {
        self.0.relocate(saved, context)
    }

    fn open(&self, split: &SplitId, position: Option<Position<S>>, context: &StageContext) -> Result<Self::Reader> {
        self.0.open(split, position, context).map(DeadLetters)
    }
}

impl<R: SplitReader> SplitReader for DeadLetters<R> {
    type Record = Result<R::Record, BadRecord>;
    type Position = R::Position;

    #[inline]
    fn read(&mut self) -> Result<Read<Self::Record>> {
        Ok(match self.0.read() {
            Ok(Read::Record(record)) => Read::Record(Ok(record)),
            Ok(Read::Pending) => Read::Pending,
            Ok(Read::End) => Read::End,
            Err(error) => Read::Record(Err(divert(error)?)),
        })
    }

    fn position(&self) -> R::Position {
        self.0.position()
    }

    forward_reader!();
}

#[cold]
fn divert(error: BoxError) -> Result<BadRecord> {
    error.downcast().map(|bad| *bad)
}

impl<T, W: Timing<T>> Timing<Result<T, BadRecord>> for DeadLetters<W> {
    fn policy(&self) -> Option<&WatermarkPolicy> {
        self.0.policy()
    }

    fn set_clock(&mut self, now: Timestamp) {
        self.0.set_clock(now);
    }

    #[inline]
    fn stamp(&mut self, record: &Result<T, BadRecord>) -> Stamp {
        record.as_ref().map_or(Stamp::NONE, |record| self.0.stamp(record))
    }

    fn watermark(&mut self, now: Timestamp) -> Timestamp {
        self.0.watermark(now)
    }

    fn future_records(&self) -> u64 {
        self.0.future_records()
    }
}
