//! A hash join: the right input is put in a table, and the left one waits until that is complete.
//!
//! Both inputs are always read, so two that come from one source cannot block each other.

use super::staged::Gather;
use super::{Table, owns};
use crate::Either;
use crate::join::SameKey;
use millstream_runtime::chain::Push;
use millstream_runtime::plan::Cadence;
use millstream_runtime::{Data, KeySelector, StageContext, Stamp, Subtask};
use serde::Serialize;
use std::collections::VecDeque;

/// How the inputs are spread over the subtasks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Spread {
    ByKey,
    /// Left records are anywhere, and every subtask has all right ones.
    Broadcast,
}

pub(super) struct HashJoin<A, B, L: KeySelector<A>, R, F> {
    keys: (L, R),
    spread: Spread,
    join: F,
    left: VecDeque<A>,
    /// The matches of the first of `left` that are out.
    joined: usize,
    right: Table<L::Key, Vec<B>>,
    /// The right input comes once, and is kept for every round.
    keeps_right: bool,
    is_right_complete: bool,
}

impl<A, B, L: KeySelector<A>, R: KeySelector<B, Key: SameKey<L::Key>>, F> HashJoin<A, B, L, R, F> {
    pub fn new(keys: (L, R), spread: Spread, join: F, context: &StageContext) -> Self {
        let keeps_right = context.inputs().last().is_some_and(|right| right.cadence == Cadence::Once);
        let (left, right) = Default::default();
        HashJoin { keys, spread, join, left, joined: 0, right, keeps_right, is_right_complete: false }
    }

    fn add_right(&mut self, record: B) {
        let key = self.keys.1.select(&record).as_key();
        let place = self.right.find(key).unwrap_or_else(|| self.right.insert(key.clone(), Vec::with_capacity(1)));
        self.right.values[place].push(record);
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
    fn add(&mut self, record: Either<A, B>) -> bool {
        match record {
            Either::Left(left) => self.left.push_back(left),
            Either::Right(right) => self.add_right(right),
        }
        self.is_right_complete
    }

    fn seal(&mut self) {
        self.is_right_complete = true;
    }

    fn emit(&mut self, out: &mut impl Push<U>, context: &StageContext) -> bool {
        let mut budget = context.budget();
        while let Some(left) = self.left.front() {
            let matches = self.right.find(self.keys.0.select(left)).map_or(&[][..], |place| &self.right.values[place]);
            // A record with no match takes one turn, with `None`.
            while self.joined < matches.len().max(1) {
                if !out.has_room() || !budget.spend() {
                    return false;
                }
                if let Some(result) = (self.join)(left, matches.get(self.joined)) {
                    out.push(result, Stamp::NONE);
                }
                self.joined += 1;
            }
            self.left.pop_front();
            self.joined = 0;
        }
        true
    }

    fn reset(&mut self, is_last: bool) {
        if is_last {
            self.left = VecDeque::new();
            // A subtask that has not finished may be restored from this one's copy of a broadcast input.
            if self.spread == Spread::ByKey {
                self.right = Table::default();
            }
        } else if !self.keeps_right {
            self.right.take();
            self.is_right_complete = false;
        }
    }

    fn contents(&self) -> impl Serialize {
        (&self.left, &self.right.values)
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
        right.into_iter().for_each(|record| self.add_right(record));
    }
}
