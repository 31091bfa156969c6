//! A source that reads collections or iterators.

use crate::{lock, permanent};
use millstream_core::Result;
use millstream_core::plan::SourceProperties;
use millstream_io::source::{Read, Source, SplitId, SplitReader};
use millstream_runtime::StageContext;
use std::sync::Mutex;

/// See [`iter`] and [`iter_splits`].
pub struct Iter<C> {
    // The lock spares the collections from being `Sync`.
    splits: Mutex<Vec<C>>,
    is_bounded: bool,
}

/// Reads a collection or an iterator in order, on one worker.
///
/// Each run reads a clone, and a restored one skips what it had read, so every clone must give the same records.
/// `next` runs on the worker and must not wait; for records that arrive over time, use a channel.
pub fn iter<C: IntoIterator<Item: 'static, IntoIter: 'static> + Clone + Send + 'static>(records: C) -> Iter<C> {
    iter_splits([records])
}

/// Like [`iter`], with a split for each collection: they are read in parallel, and each has its own watermark.
pub fn iter_splits<C>(splits: impl IntoIterator<Item = C>) -> Iter<C>
where
    C: IntoIterator<Item: 'static, IntoIter: 'static> + Clone + Send + 'static,
{
    Iter { splits: Mutex::new(splits.into_iter().collect()), is_bounded: true }
}

impl<C> Iter<C> {
    /// Says that the iterators never end, so that whatever needs bounded input refuses them.
    pub fn endless(self) -> Self {
        Iter { is_bounded: false, ..self }
    }
}

impl<C: IntoIterator<Item: 'static, IntoIter: 'static> + Clone + Send + 'static> Source for Iter<C> {
    type Record = C::Item;
    type Reader = IterReader<C::IntoIter>;

    fn properties(&self) -> SourceProperties {
        SourceProperties::new("iterator").bounded(self.is_bounded).replayable(true)
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        Ok((0..lock(&self.splits).len()).map(|index| SplitId(index.to_string())).collect())
    }

    fn open(&self, split: &SplitId, position: Option<usize>, _: &StageContext) -> Result<Self::Reader> {
        let collection = split.0.parse().ok().and_then(|index: usize| lock(&self.splits).get(index).cloned());
        let mut records = collection.ok_or_else(|| permanent(format!("it has no split {split}")))?.into_iter();
        let taken = position.unwrap_or(0);
        if taken > 0 && records.nth(taken - 1).is_none() {
            return Err(permanent(format!("split {split} has fewer than the {taken} records already read")));
        }
        Ok(IterReader { records: Some(records), taken })
    }
}

pub struct IterReader<I> {
    /// None once it has ended. A loop takes it out, so that the compiler can keep it in registers.
    records: Option<I>,
    taken: usize,
}

impl<I: Iterator + 'static> SplitReader for IterReader<I> {
    type Record = I::Item;
    type Position = usize;

    #[inline(always)]
    fn read(&mut self) -> Result<Read<I::Item>> {
        let Some(record) = self.records.as_mut().and_then(I::next) else { return Ok(Read::End) };
        self.taken += 1;
        Ok(Read::Record(record))
    }

    #[inline(always)]
    fn read_many(&mut self, limit: usize, mut take: impl FnMut(I::Item) -> bool) -> Result<(usize, Read<()>)> {
        let Some(mut records) = self.records.take() else { return Ok((0, Read::End)) };
        let mut left = limit;
        let last = loop {
            if left == 0 {
                break Read::Record(());
            }
            let Some(record) = records.next() else { break Read::End };
            left -= 1;
            if !take(record) {
                break Read::Record(());
            }
        };
        self.taken += limit - left;
        self.records = (last != Read::End).then_some(records);
        Ok((limit - left, last))
    }

    fn position(&self) -> usize {
        self.taken
    }
}
