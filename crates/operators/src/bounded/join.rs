//! A hash join: the right input is put in a table, and the left one waits until that is complete.
//!
//! Both inputs are always read, so two that come from one source cannot block each other.

use super::sorted::ByKey;
use super::staged::Gather;
use super::{Lookups, Table, owns};
use crate::Either;
use crate::same_key::SameKey;
use millstream_core::plan::LoopScope;
use millstream_core::{Data, KeySelector, Result, Stamp, Subtask, prefetch};
use millstream_runtime::StageContext;
use millstream_runtime::chain::Push;
use serde::Serialize;
use smallvec::SmallVec;
use std::collections::VecDeque;

/// How the inputs are spread over the subtasks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Spread {
    ByKey,
    /// Left records are anywhere, and every subtask has all right ones.
    Broadcast,
}

/// Left records that are looked up together.
const PROBED: usize = 64;

/// Most keys have one record, which then needs no allocation.
type Matches<B> = SmallVec<[B; 1]>;

pub(super) struct HashJoin<A, B, L: KeySelector<A>, R, F> {
    keys: (L, R),
    spread: Spread,
    join: F,
    left: VecDeque<A>,
    /// The matches of the first of `left` that are out.
    joined: usize,
    right: Table<L::Key, Matches<B>>,
    waiting: Lookups<B>,
    /// Where the matches of the first few of `left` are, last first.
    places: Vec<Option<usize>>,
    /// The right input comes once, and is kept for every round.
    keeps_right: bool,
    is_right_complete: bool,
}

impl<A, B, L: KeySelector<A>, R: KeySelector<B, Key: SameKey<L::Key>>, F> HashJoin<A, B, L, R, F> {
    pub fn new(keys: (L, R), spread: Spread, join: F, context: &StageContext) -> Self {
        let keeps_right = context.inputs().last().is_some_and(|right| right.loop_scope == LoopScope::Once);
        let (left, right, waiting, places) = Default::default();
        HashJoin { keys, spread, join, left, joined: 0, right, waiting, places, keeps_right, is_right_complete: false }
    }

    #[inline]
    fn add_right(&mut self, record: B) {
        if self.waiting.push(record) {
            self.add_waiting();
        }
    }

    #[inline(never)]
    fn add_waiting(&mut self) {
        for (record, place) in self.waiting.drain(&mut self.right, &mut self.keys.1) {
            match place {
                Some(place) => self.right.at(place).push(record),
                None => self.right.value(self.keys.1.select(&record).as_key(), Matches::new).push(record),
            }
        }
    }

    fn probe(&mut self) {
        self.add_waiting();
        self.right.find_all(self.left.iter().take(PROBED).rev(), &mut self.keys.0, &mut self.places);
        for &place in self.places.iter().flatten() {
            prefetch::fetch(self.right.at(place).as_ptr().addr());
        }
    }
}

impl<A: Data, B: Data, U: 'static, L, R, F> Gather for HashJoin<A, B, L, R, F>
where
    L: KeySelector<A>,
    R: KeySelector<B, Key: SameKey<L::Key>>,
    F: Fn(&A, Option<&B>) -> Option<U> + 'static,
{
    type In = Either<A, B>;
    type Out = U;
    type Contents = (Vec<A>, Vec<Vec<B>>);

    #[inline]
    fn add(&mut self, record: Either<A, B>, _: Stamp) -> Result<bool> {
        match record {
            Either::Left(left) => self.left.push_back(left),
            Either::Right(right) => self.add_right(right),
        }
        Ok(self.is_right_complete && self.left.len() >= PROBED)
    }

    fn seal(&mut self) -> Result {
        self.add_waiting();
        self.is_right_complete = true;
        Ok(())
    }

    fn emit(&mut self, out: &mut impl Push<U>, context: &StageContext) -> Result<bool> {
        let mut budget = context.budget();
        while !self.left.is_empty() {
            if self.places.is_empty() {
                self.probe();
            }
            let (left, place) = (&self.left[0], self.places.last().copied().flatten());
            let matches = place.map_or(&[][..], |place| &self.right.entries()[place].1);
            // A record with no match takes one turn, with `None`.
            while self.joined < matches.len().max(1) {
                if !out.has_room() || !budget.spend() {
                    return Ok(false);
                }
                if let Some(result) = (self.join)(left, matches.get(self.joined)) {
                    out.push(result, Stamp::NONE);
                }
                self.joined += 1;
            }
            self.left.pop_front();
            self.places.pop();
            self.joined = 0;
        }
        Ok(true)
    }

    fn reset(&mut self, is_last: bool) {
        if is_last {
            self.left = VecDeque::new();
            // A subtask that has not finished may be restored from this one's copy of a broadcast input.
            if self.spread == Spread::ByKey {
                self.right = Table::default();
            }
        } else if !self.keeps_right {
            self.right = Table::with_room_for(self.right.len());
            self.is_right_complete = false;
        }
    }

    fn contents(&mut self) -> impl Serialize {
        self.add_waiting();
        (&self.left, Vec::from_iter(self.right.entries().iter().map(|(_, matches)| matches.as_slice())))
    }

    fn restore(&mut self, (mut left, right): Self::Contents, saver: usize, subtask: Subtask) {
        let mut right = Vec::from_iter(right.into_iter().flatten());
        match self.spread {
            Spread::ByKey => {
                left.retain(|record| owns(subtask, self.keys.0.select(record)));
                right.retain(|record| owns(subtask, self.keys.1.select(record)));
            }
            Spread::Broadcast => {
                left.retain(|_| saver % subtask.count == subtask.index);
                right.retain(|_| saver == 0);
            }
        }
        self.left.extend(left);
        for record in right {
            self.add_right(record);
        }
    }
}

impl<A: Data, B: Data, U: 'static, L, R, F> ByKey for HashJoin<A, B, L, R, F>
where
    L: KeySelector<A>,
    R: KeySelector<B, Key: SameKey<L::Key>>,
    F: Fn(&A, Option<&B>) -> Option<U> + 'static,
{
    type Key = L::Key;

    /// Right records come first, so that left ones need not wait in memory.
    fn place<'a>(&'a mut self, record: &'a Either<A, B>, _: Stamp) -> (&'a L::Key, Stamp) {
        match record {
            Either::Right(right) => (self.keys.1.select(right).as_key(), Stamp::at(0)),
            Either::Left(left) => (self.keys.0.select(left), Stamp::at(1)),
        }
    }
}
