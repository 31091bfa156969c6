//! The panes of one key, with the totals of aligned blocks of them, so that a window of many panes takes few merges.
//!
//! A block is eight times as long as those of the level below. Its total is made when a window that holds it fires, and
//! is not saved. The totals of one level are together no larger than the panes, even for an aggregate that keeps values.

use super::Window;
use super::small_list::SmallList;
use crate::aggregate::Aggregate;
use millstream_core::{Result, Timestamp};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Each level adds this many bits to the length of a block.
const LEVEL_BITS: u32 = 3;
/// A window of up to this many panes merges them one by one.
const MOST_PANES_UNBLOCKED: usize = 32;
/// A block with fewer panes keeps no total.
const FEWEST_PANES_IN_BLOCK: usize = 4;

/// The moments whose timestamps differ only in their lowest `bits`. A pane belongs to the blocks that hold its start.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Block {
    first: Timestamp,
    bits: u32,
}

impl Block {
    fn around(time: Timestamp, bits: u32) -> Block {
        Block { first: time >> bits << bits, bits }
    }

    fn last(self) -> Timestamp {
        self.first | !(-1 << self.bits)
    }
}

struct Totals<Acc> {
    // Invariant: each is the merge of all panes of its block, and has their number.
    by_block: BTreeMap<Block, (Acc, usize)>,
    /// No block reaches beyond this.
    last: Timestamp,
    /// The bits of the blocks of the lowest level and of the highest.
    levels: (u32, u32),
}

#[derive(Serialize, Deserialize)]
#[serde(transparent, bound(deserialize = "Acc: Deserialize<'de>"))]
pub(super) struct Panes<Acc> {
    /// By their starts, in order.
    list: SmallList<(Timestamp, Acc)>,
    #[serde(skip)]
    totals: Option<Box<Totals<Acc>>>,
}

impl<Acc> Default for Panes<Acc> {
    #[inline]
    fn default() -> Self {
        Panes { list: SmallList::default(), totals: None }
    }
}

impl<Acc> Panes<Acc> {
    #[inline(always)]
    pub fn list(&self) -> &SmallList<(Timestamp, Acc)> {
        &self.list
    }

    pub fn into_list(self) -> SmallList<(Timestamp, Acc)> {
        self.list
    }

    #[inline(always)]
    pub fn start_at(&self, place: usize) -> Option<Timestamp> {
        self.list.get(place).map(|(start, _)| *start)
    }

    /// The place of the first pane that does not start before `time`.
    #[inline]
    pub fn place_from(&self, time: Timestamp) -> usize {
        self.list.partition_point(|(start, _)| *start < time)
    }

    /// The latest pane, if it starts at `start` and no total holds it.
    #[inline(always)]
    pub fn latest_mut(&mut self, start: Timestamp) -> Option<&mut Acc> {
        if self.totals.as_ref().is_some_and(|totals| start <= totals.last) {
            return None;
        }
        self.list.last_mut().filter(|(own, _)| *own == start).map(|(_, accumulator)| accumulator)
    }

    /// The pane at `start`, which is added if it is new, and its place in that case.
    #[inline]
    pub fn open(&mut self, start: Timestamp, create: impl FnOnce() -> Acc) -> (&mut Acc, Option<usize>) {
        if let Some(totals) = self.totals.as_mut().filter(|totals| start <= totals.last) {
            for bits in (totals.levels.0..=totals.levels.1).step_by(LEVEL_BITS as usize) {
                totals.by_block.remove(&Block::around(start, bits));
            }
        }
        let found = self.list.search(start, |(own, _)| *own);
        let place = found.unwrap_or_else(|place| {
            self.list.insert(place, (start, create()));
            place
        });
        (&mut self.list[place].1, found.err())
    }

    /// Drops the panes that start before `time`.
    #[inline(always)]
    pub fn drop_before(&mut self, time: Timestamp) {
        while self.start_at(0).is_some_and(|start| start < time) {
            self.list.remove(0);
        }
        if let Some(totals) = &mut self.totals {
            while let Some(stale) = totals.by_block.first_entry().filter(|entry| entry.key().first < time) {
                stale.remove();
            }
            self.totals.take_if(|totals| totals.by_block.is_empty());
        }
    }

    /// The result of `window`, whose panes begin at `place`. It must have at least one.
    #[inline(always)]
    pub fn finish<T, A>(&mut self, aggregate: &A, window: Window, slide: i64, place: usize) -> Result<A::Output>
    where
        A: Aggregate<T, Accumulator = Acc>,
    {
        if self.start_at(place + 1).is_none_or(|second| second >= window.end) {
            return aggregate.finish(&self.list[place].1);
        }
        let mut total = aggregate.create();
        self.merge_into(&mut total, aggregate, window, slide, place);
        aggregate.finish(&total)
    }

    /// Merges the panes of `window`, which begin at `place`, into `total` in their order.
    #[inline]
    pub fn merge_into<T, A>(&mut self, total: &mut Acc, aggregate: &A, window: Window, slide: i64, place: usize)
    where
        A: Aggregate<T, Accumulator = Acc>,
    {
        if self.start_at(place + MOST_PANES_UNBLOCKED).is_none_or(|start| start >= window.end) {
            let inside = self.list.starting_at(place).take_while(|(start, _)| *start < window.end);
            return inside.for_each(|(_, pane)| aggregate.merge(total, pane));
        }
        let totals = self.totals.get_or_insert_with(|| {
            // The window has many panes, so it is longer than a block of the lowest level.
            let lowest = slide.ilog2() + LEVEL_BITS;
            let highest = lowest + (window.size().as_millis().ilog2() - lowest) / LEVEL_BITS * LEVEL_BITS;
            Box::new(Totals { by_block: BTreeMap::new(), last: Timestamp::MIN, levels: (lowest, highest) })
        });
        totals.last = totals.last.max(window.last());
        totals.merge_range(total, aggregate, &self.list, place, (window.start, window.last()), totals.levels.1);
    }
}

impl<Acc> Totals<Acc> {
    /// Merges the panes from `first` to `last`, which begin at `place`, by blocks of up to `most_bits`. Returns the place
    /// after them.
    #[inline(never)]
    fn merge_range<T, A: Aggregate<T, Accumulator = Acc>>(
        &mut self,
        total: &mut Acc,
        aggregate: &A,
        panes: &SmallList<(Timestamp, Acc)>,
        mut place: usize,
        (first, last): (Timestamp, Timestamp),
        most_bits: u32,
    ) -> usize {
        while let Some((start, pane)) = panes.get(place).filter(|(start, _)| *start <= last) {
            // Blocks nest, so the largest one in the range holds no pane that has been merged, unless it was too sparse.
            let blocks =
                (self.levels.0..=most_bits).step_by(LEVEL_BITS as usize).map(|bits| Block::around(*start, bits));
            let largest = blocks.take_while(|block| first <= block.first && block.last() <= last).last();
            let is_worth_a_total = |block: &Block| {
                panes.get(place + FEWEST_PANES_IN_BLOCK - 1).is_some_and(|(start, _)| *start <= block.last())
            };
            let Some(block) = largest.filter(is_worth_a_total) else {
                aggregate.merge(total, pane);
                place += 1;
                continue;
            };
            if let Some((known, count)) = self.by_block.get(&block) {
                aggregate.merge(total, known);
                place += count;
            } else {
                let (mut new, range) = (aggregate.create(), (block.first, block.last()));
                let end = self.merge_range(&mut new, aggregate, panes, place, range, block.bits - LEVEL_BITS);
                aggregate.merge(total, &new);
                self.by_block.insert(block, (new, end - place));
                place = end;
            }
        }
        place
    }
}
